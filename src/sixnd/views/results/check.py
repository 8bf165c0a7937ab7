"""A checked job: the verdict, what to change, and what its files were read as."""

from collections.abc import Iterator
from itertools import groupby

from sixnd.planner.results.check import Advice, Check, Read, Source
from sixnd.scenario.inputs import INPUTS
from sixnd.units import DAYS, GPU_BYTES, SECONDS, USD, listed, spelt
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

# The order of the table. Those after `precision` are shown only where they are in use.
_ALWAYS = (
    *("model", "method", "lora_rank", "lora_targets", "seq_len", "packed", "micro_batch"),
    *("grad_accum", "global_batch", "gpus", "steps", "epochs", "recompute", "optimizer"),
    *("loss_kernel", "precision"),
)
_WHEN_USED = (
    *(
        "objective",
        "backend",
        "zero",
        "shard_size",
        "tp",
        "pp",
        "vp",
        "cp",
        "ep",
        "sequence_parallel",
    ),
    *("optimizer_offload", "param_offload", "activation_offload", "weight_dtype", "frozen_dtype"),
    *("train_embeddings", "compile", "fused_layers", "step_in_backward", "tp_overlap", "gpu"),
)
_OF_A_STEP = ("Fits", "Room for", "Batch", "Speed", "Memory", "Layout")
_OF_THE_RUN = ("Time", "Finish", "Rent", "Invoice", "Allocation")


def describe(check: Check) -> Document:
    read = check.read
    title = (
        "To make it faster"
        if check.fits
        else "Any one of these makes it fit, the least harmful first"
    )
    advice = [Section(title, [_advice_table(check)])] if check.advice else []
    if not (check.fits or check.advice):
        advice = [
            Section(
                "",
                [Paragraph("No small change to these files is enough.")],
            )
        ]
    unmodelled = [_cited(each, read) for each in read.not_modelled]
    return [
        Section("", list(_verdict(check))),
        *([Section("", [Facts(list(_facts(check)))])] if check.plan else []),
        *advice,
        Section(f"Read as {read.tool}, from {listed(read.files)}", [_read_table(read)]),
        *(
            [Section("Not modelled, though they change memory or time", [Bullets(unmodelled)])]
            if unmodelled
            else []
        ),
        *notes_section(check.notes),
    ]


def _verdict(check: Check) -> Iterator[Headline | Paragraph]:
    read, plan, step = check.read, check.plan, check.per_step
    cluster = f"{read.gpus:,} x {check.gpu_name}"
    if plan and check.knows_length:
        yield Headline(f"{'It fits' if check.fits else 'It does not fit'}. {headline(plan)}")
    elif plan and step:
        usd = step.rental_usd_per_1000_steps
        rent = f", and 1,000 steps cost {USD.show(usd)} in rent" if usd else ""
        yield Headline(
            f"It fits. A step of {read.model[:60]} takes {SECONDS.show(step.step_s)} "
            f"on {cluster}{rent}."
        )
    elif check.peak_bytes and check.peak_bytes > check.usable_bytes:
        yield Headline(
            f"It does not fit. On {cluster}, {read.model[:60]} needs "
            f"{GPU_BYTES.show(check.peak_bytes)} of a GPU's {GPU_BYTES.show(check.usable_bytes)}."
        )
        yield Paragraph((check.error or "").splitlines()[-1])
    else:
        yield Headline(f"It cannot run: {check.error}")


def _facts(check: Check) -> Iterator[Fact]:
    assert check.plan
    labels = (*_OF_A_STEP, *(_OF_THE_RUN if check.knows_length else ()))
    return (fact for fact in key_facts(check.plan) if fact.label in labels)


def _advice_table(check: Check) -> Table:
    rows = []
    for number, advice in enumerate(check.advice, 1):
        first, *rest = _diff(advice, check.read)
        rows += [[f"{number}.", first, *_outcome(advice)], *(["", line, "", ""] for line in rest)]
    time = "Run" if check.knows_length else "Step"
    return Table(["", "Change", "Peak", time], rows, "llrr")


def _diff(advice: Advice, read: Read) -> Iterator[str]:
    for file, edits in groupby(advice.edits, lambda edit: edit.file):
        is_named = file and read.files != (file,)
        yield from (f"{edit.text}  # {_short(file)}" if is_named else edit.text for edit in edits)
    if advice.host_bytes_per_node:
        yield f"# needs {GPU_BYTES.show(advice.host_bytes_per_node)} of host memory"


def _outcome(advice: Advice) -> list[str]:
    time = DAYS.show(advice.days) if advice.days else SECONDS.show(advice.step_s)
    gain = f" ({advice.speedup:.2f} x)" if advice.speedup else ""
    return [GPU_BYTES.show(advice.peak_bytes), time + gain]


def _read_table(read: Read) -> Table:
    rows = []
    for name in (*_ALWAYS, *_WHEN_USED):
        value, source = read.inputs.get(name), read.sources.get(name)
        is_idle = value in (False, "sft") or (value == 1 and name.endswith("p") and len(name) == 2)
        if (
            source
            and not (name in _WHEN_USED and is_idle)
            and getattr(read, name, value) is not None
        ):
            label = INPUTS[name].label if name in INPUTS else name.capitalize()
            shown = (
                f"{value:,}"
                if type(value) is int
                else f"{value:g}"
                if type(value) is float
                else spelt(value)
            )
            rows.append([label, shown[-40:], _cited(source, read)])
    return Table(["Input", "Value", "From"], rows, "lll")


def _cited(source: Source, read: Read) -> str:
    if source.origin == "flag":
        return source.key or ""
    if source.origin == "default":
        return f"default of {read.defaults_of} ({source.key})"
    key = source.key or ""
    is_bare = key.startswith("--") and source.written == "true"
    text = (
        key
        if is_bare or source.written in (None, "{...}", key)
        else f"{key}{' ' if key[:2] == '--' else ': '}{source.written}"
    )
    return f"{text}  # {_short(source.file)}" if read.files != (source.file,) else text


def _short(file: str | None) -> str:
    return (file or "").rpartition("/")[2]
