"""The scenario of a job that training configs describe."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from sixnd.architecture.targets import GROUPS, target_names, targets_in
from sixnd.configs.opening import ConfigSource, files_of
from sixnd.configs.reading import FLAG, Reading, read_files
from sixnd.configs.recipe import ONE_NODE, WHOLE_CONTEXT
from sixnd.errors import InputError
from sixnd.frameworks.rules import violation_of
from sixnd.job.job import Job
from sixnd.messages import Message
from sixnd.planner.problem import Problem
from sixnd.scenario.inputs import INPUTS, Scenario
from sixnd.scenario.resolve import changed, layout_as_run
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
        del inputs["grad_accum"]  # the global batch has it
        data = {name: inputs.pop(name) for name in _OF_THE_DATA if name in inputs}
        group, length = inputs.pop("shard_size", None), inputs.pop("seq_len")
        if (
            inputs["gpus"] <= inputs.get("gpus_per_node", 0)
            and "gpus_per_node" not in reading.flags
        ):
            del inputs["gpus_per_node"]  # a job on part of a server says nothing of the server
        if keeps_offloaded_weights(reading):
            inputs |= {
                "param_offload": False,
                "backend": "deepspeed" if "backend" in inputs else None,
            }
        job = _job(reading, inputs)
        if length == WHOLE_CONTEXT:
            length = job.architecture.max_seq_len or job.architecture.default_seq_len
        inputs |= {"seq_len": length} | _rest_of_the_layout(reading, job, group)
        if absent := absent_targets(reading, job):
            targets = (each for each in inputs["lora_targets"].split(", ") if each not in absent)
            inputs["lora_targets"] = ", ".join(targets) or inputs["lora_targets"]
        job = changed(job, seq_len=length, lora_targets=inputs.get("lora_targets"))
        work = _work(reading, job, data)
        return cls(reading, Scenario.of(inputs | work), job, bool(work.keys() - {"epochs"}))

    @property
    def violation(self) -> str | None:
        """The rule of its framework that the layout breaks."""
        layout = layout_as_run(self.job, self.scenario.given())
        return violation_of(self.job, layout) or self.reading.recipe.cannot_start


def keeps_offloaded_weights(reading: Reading) -> bool:
    """FSDP offloads the shards, and without resharding it holds the gathered weights."""
    return bool(reading.value("param_offload") and reading.value("zero") < 3)


def absent_targets(reading: Reading, job: Job) -> list[str]:
    """Those that are no matrix of a block. PEFT passes over what a model lacks."""
    if "lora_targets" in reading.flags or not reading.value("lora_targets"):
        return []
    known = {*GROUPS, *target_names(job.architecture)}
    names = reading.value("lora_targets").split(", ")
    return [name for name in names if not targets_in(name).keys() <= known]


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


def _job(reading: Reading, inputs: Mapping[str, Any]) -> Job:
    """An error about a value from the files names its key there, not a flag."""
    try:
        scenario = Scenario.of({**inputs, "calibration": None, "tokens": MIN_TOKENS})
        return Problem.of(scenario).workload().job
    except InputError as error:
        setting = reading.settings.get(error.field or "")
        if setting is None or setting.file in ("", FLAG):
            raise
        reason = getattr(error, "reason", error)
        advice = Message(" Or give {--model}.") if error.field == "model" else ""
        raise InputError(
            Message("{}: {}: {}{}", setting.file, setting.key, reason, advice), error.field
        ) from None


def _rest_of_the_layout(reading: Reading, job: Job, group: int | str | None) -> dict[str, Any]:
    ranks = reading.value("gpus") // (reading.value("tp") * reading.value("pp"))
    if group == ONE_NODE:
        group = min(ranks, job.machine.gpus_per_node)
    whole = max(1, ranks // max(1, reading.value("shard_copies") or 1))
    return {
        "shard_size": (group or whole) if reading.value("zero") else ranks,
        "etp": (reading.value("etp") or 1) if job.architecture.is_moe else 1,
        "backend": job.software.backend if job.framework.backends else None,
    }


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
