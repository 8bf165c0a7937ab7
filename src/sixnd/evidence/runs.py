"""Tables of measured runs, shipped or a user's, as jobs and layouts with their measurements."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from sixnd.architecture.blocks import Architecture
from sixnd.architecture.config import CONFIG_FILE
from sixnd.architecture.load import load_architecture, load_preset
from sixnd.architecture.presets import find_preset
from sixnd.errors import InputError, did_you_mean, quoted
from sixnd.frameworks.registry import FRAMEWORKS
from sixnd.frameworks.rules import violation_of
from sixnd.hardware.accelerators import Accelerator
from sixnd.hardware.find import find_accelerator
from sixnd.hardware.machine import Machine, machine_for
from sixnd.job.adapters import trainable_params
from sixnd.job.job import Job, Layout
from sixnd.messages import Message
from sixnd.scenario.fields import Choice, Number, declarations
from sixnd.scenario.layout import MAX_GPUS, LayoutConstraints, SoftwareInputs
from sixnd.scenario.resolve import JobSpec, layout_as_run, resolve
from sixnd.scenario.tuning import TuningInputs
from sixnd.step.memory.peak import MEMORY_KINDS
from sixnd.tables import Column, Row, read_table
from sixnd.units import COUNT, GBPS, RATIO, TOKEN_LENGTH, WHOLE, Unit, three_digits

DATA = Path(__file__).with_name("data")
RUNS_FILE, TUNING_FILE, MODELS = DATA / "runs.csv", DATA / "tuning.csv", DATA / "models"
MAX_SEQ_LEN, MAX_BATCH = 2**24, 10**9

_SETTINGS = (
    declarations(SoftwareInputs) | declarations(TuningInputs) | declarations(LayoutConstraints)
)
_REQUIRED = ("model", "gpu", "gpus", "seq_len", "global_batch")
_OPTIONAL = (
    *(
        "id",
        "team",
        "trust",
        "kind",
        "assumed",
        "group",
        "source",
        "notes",
        "domain_size",
        "nic_gbps",
        *_SETTINGS,
    ),
    *("outcome", "tokens_per_s_per_gpu", "peak_memory_gib", "memory_kind"),
)
_COLUMNS = [Column(name, required=name in _REQUIRED) for name in (*_REQUIRED, *_OPTIONAL)]
_MOST_NAMED = 8
_WIDER = ("nvfp4", "mxfp8", "fp8", "bf16")
_SYNONYMS = {
    "framework": {alias: each.name for each in FRAMEWORKS.values() for alias in each.aliases},
    "outcome": {"out of memory": "oom"},
}
_SPEED = replace(COUNT, example="3500 or 3.5k")
_MEMORY = replace(RATIO, example="71.5")
_NIC = replace(GBPS, show=lambda value: f"{three_digits(value)} Gbit/s")
_Value = TypeVar("_Value")

Complaint = Callable[[str, str, str], None]  # the column, its fault, and what is done instead


@dataclass(frozen=True, kw_only=True)
class Run:
    """One row. Only `job`, and `layout` go into a prediction."""

    id: str
    team: str  # its publisher
    trust: str = ""  # in its settings, from A to C
    group: str
    source: str
    notes: str
    model: str
    job: Job
    layout: Layout
    outcome: str | None  # ok or oom; None if the row measured nothing
    tokens_per_s_per_gpu: float | None
    peak_memory_gib: float | None
    memory_kind: str
    stand_ins: tuple[str, ...] = ()  # a sentence for each odd cell or layout, and how it is taken


@cache
def shipped_runs() -> tuple[Run, ...]:
    return read_runs(RUNS_FILE) + read_runs(TUNING_FILE, lenient=True)


def read_runs(path: Path, models: Path | None = None, *, lenient: bool = False) -> tuple[Run, ...]:
    """A model is looked for in `models` (by default the folder of that name beside the table),
    then among the presets, and last among the shipped shapes.

    A row that cannot have run as written is an error or, if `lenient`, takes the nearest settings
    that can. A layout that merely breaks a rule is taken as written, and if `lenient` noted.
    """
    if models is not None and not os.path.isdir(models):  # noqa: PTH112
        raise InputError(f"{models} is not a folder of model shapes.", "models")
    architecture = cache(lambda name: _architecture(name, models or path.parent / "models"))
    return tuple(_run(row, architecture, lenient) for row in read_table(path, _COLUMNS))


def unread_columns(path: Path) -> tuple[str, ...]:
    """A note, if the table has columns that no prediction looks at."""
    table, known = read_table(path, _COLUMNS), [column.name for column in _COLUMNS]
    read = {table.header(name) for name in known if name in table}
    unread = [header for header in table.headers if header.strip() and header not in read]
    if not unread:
        return ()
    names = ", ".join(map(quoted, unread[:_MOST_NAMED])) + ", ..." * (len(unread) > _MOST_NAMED)
    hint = next(filter(None, (did_you_mean(header, known) for header in unread)), "")
    return (f"{path.name} has columns that sixnd does not know, and leaves out: {names}.{hint}",)


def _run(row: Row, architecture: Callable[[str], Architecture], lenient: bool) -> Run:
    stand_ins = []

    def impossible(column: str, fault: str, instead: str) -> None:
        if not lenient:
            raise row.error(column, f"{fault}.")
        stand_ins.append(f"Line {row.line}: {fault}, so {instead}.")

    model = _in_column(row, "model", lambda: architecture(row.text("model")))
    machine = _machine(row, impossible)
    cells = {name: _setting(row, name, impossible) for name in _SETTINGS}
    given = {name: value for name, value in cells.items() if value is not None}
    given["precision"] = _precision(given.get("precision", "bf16"), machine.gpu, impossible)
    given["seq_len"] = _whole(row, "seq_len", TOKEN_LENGTH, MAX_SEQ_LEN)
    given.pop("mean_len", None)  # a row's speed counts padding too
    given = _empty_cells(row, given) | given
    job = resolve(JobSpec(given, model, machine))
    _in_column(row, "lora_targets", lambda: trainable_params(job))
    speed = _positive(row, "tokens_per_s_per_gpu", _SPEED, (1e-3, 1e9), impossible)
    memory = _positive(row, "peak_memory_gib", _MEMORY, (1e-3, 1e4), impossible)
    outcome = _word_or(row, "outcome", ("ok", "oom"), None, impossible)
    if outcome == "oom" and speed:
        raise row.error("outcome", "a run that ran out of memory has no speed. Remove one of them.")
    layout = _layout(row, given, job, impossible)
    if lenient and (violation := violation_of(job, layout)):
        stand_ins.append(f"Line {row.line}: {violation}, so its prediction is of no real run.")
    return Run(
        id=row.text("id") or f"line {row.line}",
        team=row.text("team"),
        trust=row.text("trust"),
        group=row.text("group"),
        source=row.text("source"),
        notes=row.text("notes"),
        model=row.text("model"),
        job=job,
        layout=layout,
        outcome=outcome or ("ok" if speed or memory else None),
        tokens_per_s_per_gpu=speed,
        peak_memory_gib=memory,
        memory_kind=_word(row, "memory_kind", MEMORY_KINDS) or "device",
        stand_ins=tuple(stand_ins),
    )


def _precision(typed: str, gpu: Accelerator, impossible: Complaint) -> str:
    """The format typed, or else the next wider one that the GPU has."""
    if typed in (*gpu.peaks_tflops, "fp32"):
        return typed
    wider = next(name for name in _WIDER[_WIDER.index(typed) :] if name in gpu.peaks_tflops)
    impossible(
        "precision", f"the {gpu.name} does not support {typed}", f"it is predicted in {wider}"
    )
    return wider


def _empty_cells(row: Row, given: dict[str, Any]) -> dict[str, Any]:
    """An empty cell is as in the framework's published runs; a missing column as in a plan."""
    usual = FRAMEWORKS[given["framework"]].empty_cells(given) if "framework" in given else {}
    return {name: value for name, value in usual.items() if name in row.table}


def _layout(row: Row, given: dict[str, Any], job: Job, impossible: Complaint) -> Layout:
    gpus = _whole(row, "gpus", WHOLE, MAX_GPUS)
    tp, pp, cp = (given.get(name, 1) for name in ("tp", "pp", "cp"))
    if (least := tp * pp * cp) > gpus:
        fault = f"{gpus:,} GPUs are too few for TP {tp} x PP {pp} x CP {cp}"
        impossible("gpus", fault, f"it is predicted on {least:,}")
        gpus = least
    batch, micro_batch = _whole(row, "global_batch", WHOLE, MAX_BATCH), given.get("micro_batch", 1)
    if (dp := gpus // least) * micro_batch > batch:
        fault = f"a global batch of {batch:,} is below DP {dp:,} x micro-batch {micro_batch}"
        impossible("global_batch", fault, "it is predicted with one micro-batch in a step")
        batch = dp * micro_batch
    return layout_as_run(job, given | {"gpus": gpus, "global_batch": batch})


def _machine(row: Row, impossible: Complaint) -> Machine:
    gpu = _in_column(row, "gpu", lambda: find_accelerator(row.text("gpu")))
    domain_size = row.optional_number("domain_size", WHOLE, 1, MAX_GPUS)
    return machine_for(
        gpu,
        domain_size=round(domain_size) if domain_size else None,
        nic_gbps=_positive(row, "nic_gbps", _NIC, (0.1, 1e6), impossible),
    )


def shape_file(name: str, folder: Path) -> Path | None:
    paths = (folder / f"{name}.json", folder / name / CONFIG_FILE, folder / name)
    return next((path for path in paths if os.path.isfile(path)), None)  # noqa: PTH113


def _architecture(name: str, folder: Path) -> Architecture:
    if not name:
        raise InputError("has no value. Fill it in, or remove the row.")
    if path := shape_file(name, folder):
        return load_architecture(path)
    if find_preset(name):  # a name means what it means to `plan`
        return load_preset(name)
    if path := shape_file(name, MODELS):
        return load_architecture(path)
    known = {path.stem for each in (folder, MODELS) for path in each.glob("*.json")}
    raise InputError(
        f"{quoted(name)} is neither a preset nor a file in {folder}."
        + (did_you_mean(name, known) or Message(" Give the folder of its shape with {--models}."))
    )


def _setting(row: Row, name: str, impossible: Complaint) -> Any:
    declared = _SETTINGS[name]
    if not row.text(name):
        return None
    if isinstance(declared, Number):
        value = row.optional_number(name, declared.unit, declared.low, declared.high)
        if name == "grad_bytes" and value not in (None, 2, 4):
            raise row.error(name, f"must be 2 or 4, not {quoted(row.text(name))}.")
        return None if value is None else _in_column(row, name, lambda: declared.read(value))
    if name == "pipeline_schedule" and "interleaved" in row.text(name).lower():
        return "1f1b"
    if isinstance(declared, Choice) and name == "framework":
        return _word_or(row, name, declared.choices, "other", impossible)
    if isinstance(declared, Choice):
        return _word(row, name, declared.choices)
    return row.text(name) if name == "lora_targets" else row.switch(name)


def _word(row: Row, name: str, choices: tuple[str, ...]) -> str | None:
    def refuse(column: str, fault: str, _instead: str) -> None:
        raise row.error(column, f"{fault}.")

    return _word_or(row, name, choices, None, refuse)


def _word_or(
    row: Row, name: str, choices: tuple[str, ...], otherwise: str | None, impossible: Complaint
) -> str | None:
    def squeezed(text: str) -> str:
        return "".join(filter(str.isalnum, text.lower()))

    meanings = dict.fromkeys(("", "na", "nan", "null", "none"))
    meanings |= {squeezed(alias): word for alias, word in _SYNONYMS.get(name, {}).items()}
    meanings |= {squeezed(choice): choice for choice in choices}
    if (typed := squeezed(row.text(name))) in meanings:
        return meanings[typed]
    fault = f"{quoted(row.text(name))} is not one of {', '.join(choices)}"
    impossible(name, fault, f"the {name} is taken as {otherwise or 'blank'}")
    return otherwise


def _positive(
    row: Row, name: str, unit: Unit, limits: tuple[float, float], impossible: Complaint
) -> float | None:
    """Tables often have a 0 for what was not measured."""
    if row.optional_number(name, unit, high=limits[1]) == 0:
        impossible(name, f"{name} cannot be 0", "it is taken as blank")
        return None
    return row.optional_number(name, unit, *limits)


def _whole(row: Row, name: str, unit: Unit, high: int) -> int:
    value = row.number(name, unit, 1, high)
    if value != round(value):
        raise row.error(name, f"must be a whole number, not {quoted(row.text(name))}.")
    return round(value)


def _in_column(row: Row, name: str, read: Callable[[], _Value]) -> _Value:
    try:
        return read()
    except InputError as error:
        raise row.error(name, error.message) from None
