"""A checked job: the verdict, what to change, and what its files were read as."""

from collections.abc import Iterator
from itertools import groupby

from sixnd.planner.results.check import Advice, Check, Read, Source
from sixnd.scenario.inputs import INPUTS
from sixnd.units import DAYS, GPU_BYTES, SECONDS, USD, shown_in, spelt
from sixnd.views.render.document import (
    Bullets,
    Document,
    Fact,
    Facts,
    Headline,
    Paragraph,
    Section,
    Table,
    notes_section,
)
from sixnd.views.results.plan import headline, key_facts

_ALWAYS_SHOWN = (
    *("model", "method", "lora_rank", "lora_targets", "seq_len", "packed", "micro_batch"),
    *("grad_accum", "global_batch", "gpu", "gpus", "steps", "epochs", "recompute", "optimizer"),
    *("loss_kernel", "precision"),
)
# Shown unless they have this value.
_PLAIN = {
    "objective": "sft",
    **dict.fromkeys(("backend", "weight_dtype", "frozen_dtype", "shard_size")),
    "zero": 0,
    **dict.fromkeys(("tp", "pp", "vp", "cp", "ep"), 1),
    **dict.fromkeys(("optimizer_offload", "param_offload", "activation_offload"), False),
    **dict.fromkeys(("sequence_parallel", "tp_overlap", "compile", "fused_layers"), False),
    **dict.fromkeys(("train_embeddings", "step_in_backward", "cuda_graphs"), False),
    "attention": "flash",
}
_FACTS_OF_A_STEP = ("Fits", "Room for", "Batch", "Speed", "Memory", "Layout")
_FACTS_OF_THE_RUN = ("Time", "Finish", "Rent", "Invoice", "Allocation")
_LONGEST_VALUE = 36


def describe(check: Check) -> Document:
    with shown_in(check.scenario.money):
        return [
            Section("", list(_verdict(check))),
            *_facts(check),
            *_advice(check),
            *_reading(check.read),
            *notes_section(check.notes),
        ]


def _verdict(check: Check) -> Iterator[Headline | Paragraph]:
    plan, step, model = check.plan, check.per_step, check.read.model[:60]
    cluster = f"{check.read.gpus:,} x {check.gpu_name}"
    if plan and (check.knows_length or not check.fits):
        yield Headline(f"{'It fits' if check.fits else 'It does not fit'}. {headline(plan)}")
    elif step:
        usd = step.rental_usd_per_1000_steps
        rent = f", and 1,000 steps cost {USD.show(usd)} in rent" if usd else ""
        time = SECONDS.show(step.step_s)
        yield Headline(f"It fits. A step of {model} takes {time} on {cluster}{rent}.")
    elif check.peak_bytes and check.peak_bytes > check.usable_bytes:
        peak, usable = GPU_BYTES.show(check.peak_bytes), GPU_BYTES.show(check.usable_bytes)
        yield Headline(f"It does not fit. On {cluster}, {model} needs {peak} of a GPU's {usable}.")
        yield Paragraph((check.error or "").splitlines()[-1])
    else:
        yield Headline(f"It cannot run: {check.error}")


def _facts(check: Check) -> Iterator[Section]:
    labels = (*_FACTS_OF_A_STEP, *(_FACTS_OF_THE_RUN if check.knows_length else ()))
    if check.plan:
        yield Section("", [Facts([fact for fact in key_facts(check.plan) if fact.label in labels])])


def _advice(check: Check) -> Iterator[Section]:
    rows = []
    for number, advice in enumerate(check.advice, 1):
        first, *rest = _diff(advice, check.read)
        time = DAYS.show(advice.days) if advice.days else SECONDS.show(advice.step_s)
        gain = f" ({advice.speedup:.2f} x)" if advice.speedup else ""
        rows.append([f"{number}.", first, GPU_BYTES.show(advice.peak_bytes), time + gain])
        rows += [["", line, "", ""] for line in rest]
    table = Table(["", "Change", "Peak", "Run" if check.knows_length else "Step"], rows, "llrr")
    if rows and check.fits:
        yield Section("Each of these makes it faster", [table])
    elif rows:
        yield Section("Each of these makes it fit, the least harmful first", [table])
    elif check.peak_bytes and not check.fits:
        yield Section("", [Paragraph("No small change to these files is enough.")])


def _diff(advice: Advice, read: Read) -> Iterator[str]:
    for file, edits in groupby(advice.edits, lambda edit: edit.file):
        is_named = bool(file) and read.files != (file,)
        if file and is_named:
            yield f"In {'a new ' * (file not in read.files)}{file.rpartition('/')[2]}:"
        yield from ("  " * is_named + edit.text for edit in edits)
    if advice.host_bytes_per_node:
        yield f"({GPU_BYTES.show(advice.host_bytes_per_node)} of host memory in each node)"


def _reading(read: Read) -> Iterator[Section]:
    """A section for each file, and one for the defaults."""
    facts: dict[str | None, list[Fact]] = {}
    for name in (*_ALWAYS_SHOWN, *_PLAIN):
        value, source = read.inputs.get(name), read.sources.get(name)
        is_unused = getattr(read, name, value) is None or value == _PLAIN.get(name)
        if source and source.origin != "flag" and not is_unused:
            label = INPUTS[name].label if name in INPUTS else name.capitalize()
            facts.setdefault(source.file, []).append(Fact(label, _shown(value), _cited(source)))
    defaults = facts.pop(None, [])
    for number, (file, rows) in enumerate(facts.items()):
        yield Section(f"Read from {file}" + f", as {read.tool}" * (number == 0), [Facts(rows)])
    if defaults:
        yield Section(f"Defaults of {read.defaults_of}", [Facts(defaults)])
    if read.not_modelled:
        keys = Bullets([_cited(each) for each in read.not_modelled])
        yield Section("Not modelled, though they change memory or time", [keys])


def _shown(value: object) -> str:
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    text = f"{value:,.12g}" if is_number else spelt(value)
    return text if len(text) <= _LONGEST_VALUE else "..." + text[-_LONGEST_VALUE:]


def _cited(source: Source) -> str:
    key = source.key or ""
    is_flag = key.startswith("--")
    if not source.file or source.written in (None, "{...}", key, is_flag and "true"):
        return key
    return f"{key} {source.written}" if is_flag else f"{key}: {source.written}"
