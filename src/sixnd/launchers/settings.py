"""The settings that a prediction assumes, held against those that a launcher can write.

Each launcher has a table of what it writes. An input that is missing from the table, as a new one
will be, is refused if the user gave it and noted if it is a default. It is never dropped.
"""

from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from sixnd.job.job import Job
from sixnd.job.optimizers import ADAMW
from sixnd.job.software import Software
from sixnd.launchers.launch import LaunchSpec
from sixnd.messages import Message, flag, joined
from sixnd.scenario.inputs import INPUTS, Scenario
from sixnd.scenario.layout import LayoutConstraints, SoftwareInputs

SOFTWARE_INPUTS = tuple(
    name
    for name in INPUTS
    if (name in SoftwareInputs.model_fields or hasattr(Software, name))
    and name not in ("framework", "year")  # these choose the defaults of the others
    and name != "mean_len"  # a fact about the data
)


@dataclass(frozen=True)
class Values:
    """What a launcher can write for one input. `advice` goes with the refusal of anything else."""

    allowed: tuple[object, ...] | None
    advice: str = ""

    def __contains__(self, value: object) -> bool:
        return self.allowed is None or value in self.allowed


Table: TypeAlias = Mapping[str, Values]

ANY = Values(None)  # for switches and numbers. A choice lists its values, as it may gain one


def only(*allowed: object, advice: str = "") -> Values:
    """A default that is not among them gives way to the first."""
    return Values(allowed, advice)


def assumed(launch: LaunchSpec) -> dict[str, Any]:
    """The software inputs that bear on this layout's prediction."""
    job, layout = launch.job, launch.layout
    adapters = job.method.trains_adapters
    applies = {
        "fp8_recipe": job.software.precision == "fp8",
        "pipeline_schedule": layout.pp > 1,
        "tp_overlap": layout.tp > 1,
        "ep_overlap": layout.ep > 1,
        "dispatcher": layout.ep > 1,
        "routing": job.architecture.is_moe,
        "backend": bool(job.framework.backends),
        "lora_rank": adapters,
        "lora_targets": adapters,
        "train_embeddings": adapters,
        "frozen_dtype": adapters,
        "double_quant": adapters and job.software.frozen_dtype == "nf4",
        "upcast": adapters and job.software.is_quantized,
    }
    return {name: _value(job, name) for name in SOFTWARE_INPUTS if applies.get(name, True)}


def default_of(launch: LaunchSpec, name: str) -> object:
    """What the input would be, had it been left open."""
    return _value(launch.job_with(**{name: None}), name)


def is_plain(name: str, value: object) -> bool:
    """Whether plain PyTorch runs so without being told."""
    plain = ADAMW.name if name == "optimizer" else Scenario.model_fields[name].default
    return bool(value == getattr(Software, name, plain))


def replacements(launch: LaunchSpec, table: Table, given: Container[str]) -> dict[str, object]:
    """The inputs to plan again with, so that the file can hold the plan. Refuses given ones."""
    found = {}
    for name, value in _unwritten(launch, table):
        values = table.get(name, only(advice="sixnd writes nothing for it."))
        if name in given:
            launch.refuse(flag(name, value), values.advice or "Change it, and export again.", name)
        if values.allowed:
            found[name] = values.allowed[0]
    return found


def unmapped_notes(launch: LaunchSpec, table: Table) -> Iterator[str]:
    if missing := [flag(name, value) for name, value in _unwritten(launch, table)]:
        yield Message("The plan assumes {}, which this file does not set.", joined(missing, ", "))
    job = launch.job
    if job.release is not job.framework.releases[-1]:
        yield Message(
            "With {--year} {:g} the plan assumes {}, and this file is for {}.",
            job.software.year,
            job.release.name,
            launch.target,
        )


def _unwritten(launch: LaunchSpec, table: Table) -> Iterator[tuple[str, object]]:
    """A table may also limit the layout, and how checkpoints are saved."""
    software = assumed(launch)
    for name, value in software.items():
        if name not in table and not (is_plain(name, value) and value == default_of(launch, name)):
            yield name, value
    for name, values in table.items():
        if name in SOFTWARE_INPUTS and name not in software:
            continue
        source = launch.layout if name in LayoutConstraints.model_fields else launch.plan.scenario
        if (value := software.get(name, getattr(source, name))) not in values:
            yield name, value


def _value(job: Job, name: str) -> object:
    """Some inputs, such as the method, become a record on the job."""
    value = getattr(job.software if hasattr(Software, name) else job, name)
    return getattr(value, "name", value)
