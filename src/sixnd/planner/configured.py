"""The scenario of a job that training configs describe."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from sixnd.configs.opening import ConfigSource, files_of
from sixnd.configs.reading import FLAG, Reading, read_files
from sixnd.configs.recipe import ONE_NODE, WHOLE_CONTEXT
from sixnd.errors import InputError
from sixnd.job.job import Job
from sixnd.messages import Message
from sixnd.planner.problem import Problem
from sixnd.scenario.inputs import INPUTS, Scenario
from sixnd.scenario.work import MIN_TOKENS

_OF_THE_DATA = ("tokens", "examples", "epochs", "tokens_per_param", "flops")
_OF_THE_CLUSTER = ("gpu", "gpus", "gpus_per_node", "shard_size")


@dataclass(frozen=True)
class Configured:
    """Every part of the layout is given, so that a plan of it searches nothing."""

    reading: Reading
    scenario: Scenario
    job: Job
    knows_length: bool  # of the run; if not, only a step's figures mean anything

    @classmethod
    def of(cls, reading: Reading) -> Self:
        inputs = {name: each.held for name, each in reading.settings.items() if name in INPUTS}
        del inputs["grad_accum"]
        data = {name: inputs.pop(name) for name in _OF_THE_DATA if name in inputs}
        group, length = inputs.pop("shard_size", None), inputs.pop("seq_len")
        bare = _looked_up(reading, inputs | {"calibration": None, "tokens": MIN_TOKENS})
        model, machine = bare.workload().job.architecture, bare.machine
        if length == WHOLE_CONTEXT:
            length = model.max_seq_len or model.default_seq_len
        ranks = inputs["gpus"] // (inputs["tp"] * inputs["pp"])
        group = min(ranks, machine.gpus_per_node) if group == ONE_NODE else group
        inputs |= {
            "seq_len": length,
            "shard_size": (inputs["zero"] and group)
            or ranks // max(1, reading.value("shard_copies") or 1),
        }
        inputs.setdefault("etp", inputs["tp"] if model.is_moe and inputs["ep"] == 1 else 1)
        if not model.is_moe:
            inputs["etp"] = 1
        if (
            inputs["gpus"] <= inputs.get("gpus_per_node", 0)
            and reading.settings["gpus_per_node"].file != FLAG
        ):
            del inputs["gpus_per_node"]  # a job on part of a server says nothing of the server
        job = bare.overridden(seq_len=length).workload().job
        work = _work(reading, job, data)
        knows_length = bool(work.keys() - {"epochs"})
        return cls(reading, Scenario.of(inputs | work), job, knows_length)


def configured(sources: Iterable[ConfigSource], flags: Mapping[str, Any]) -> Configured:
    return Configured.of(read_files(files_of(sources), flags))


def portable_inputs(sources: Iterable[ConfigSource], flags: Mapping[str, Any]) -> dict[str, Any]:
    """The job's inputs for planning it on other hardware.

    The GPU and the node are left out, and so is a count that neither files nor flags give.
    """
    found = configured(sources, flags)
    settings, inputs = found.reading.settings, found.scenario.given()
    for name in _OF_THE_CLUSTER:
        is_stated = name in settings and (settings[name].file == FLAG or name == "gpus")
        if not is_stated or (name == "gpus" and found.reading.assumes_gpus):
            inputs.pop(name, None)
    return inputs


def _looked_up(reading: Reading, inputs: Mapping[str, Any]) -> Problem:
    """An error about a value from the files names its key there, not a flag."""
    try:
        problem = Problem.of(Scenario.of(inputs))
        problem.workload()
    except InputError as error:
        setting = reading.settings.get(error.field or "")
        if setting is None or setting.file in ("", FLAG):
            raise
        reason = getattr(error, "reason", error)
        advice = Message(" Or give {--model}.") if error.field == "model" else ""
        raise InputError(
            Message("{}: {}: {}{}", setting.file, setting.key, reason, advice), error.field
        ) from None
    return problem


def _work(reading: Reading, job: Job, data: dict[str, Any]) -> dict[str, Any]:
    """A step limit outranks the data."""
    if steps := reading.value("steps"):
        samples = steps * reading.value("global_batch")
    elif job.is_fine_tune or not data.keys() <= {"examples", "epochs"}:
        return data
    elif "examples" in data:
        samples = data["examples"] * data.get("epochs", 1) * job.example_len / job.tokens_per_sample
    else:
        return {}
    return {"tokens": max(MIN_TOKENS, samples * job.tokens_per_sample)}
