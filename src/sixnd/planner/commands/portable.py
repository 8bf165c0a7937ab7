"""A job apart from the place for which its plan file or training config was written."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from sixnd.errors import InputError
from sixnd.files import read_mapping
from sixnd.messages import Message, flags
from sixnd.planner.problem import Problem
from sixnd.scenario.inputs import INPUTS, Scenario
from sixnd.scenario.plan_file import Source, load_plan_file
from sixnd.scenario.quote import PRICES, TERMS

OF_ONE_GPU = ("tokens_per_s_per_gpu", "effective_tflops", "calibration")
_OF_ONE_PLACE = (
    *("machine", "gpu", "gpus", "gpus_per_node", "domain_size", "nic_gbps", "oversubscription"),
    *("gpu_memory", "host_memory", *PRICES, *TERMS, "billing_gpus", "max_job_hours"),
)
_PLAN_KEYS = {*INPUTS, "format_version", "phases", "margin"}


def portable_job(
    sources: Sequence[Source], phase: str | None, inputs: Mapping[str, Any]
) -> tuple[Scenario, tuple[str, ...]]:
    """The job, and notes on what was left out. `inputs`, and a mapping of them, are all kept."""
    typed = {name: value for name, value in inputs.items() if value is not None}
    paths = [each for each in sources if isinstance(each, str | os.PathLike)]
    if paths and len(paths) == len(sources) and not (len(paths) == 1 and _is_plan(Path(paths[0]))):
        from sixnd.planner.configured import portable_inputs  # its parsers are slow to import

        scenario = load_plan_file(portable_inputs(paths, typed), {}).single(phase)
    elif len(sources) > 1:
        raise InputError("give one plan, or the paths of a training config and its companions.")
    else:
        source = sources[0] if sources else None
        scenario = load_plan_file(source, typed).single(phase)
        if not (paths or hasattr(source, "inputs")):
            return scenario, ()
    return _without_its_place(scenario, typed)


def _is_plan(path: Path) -> bool:
    """Training configs come as TOML and JSON too, but with keys of their own."""
    if path.suffix.lower() not in (".toml", ".json"):
        return not os.path.lexists(path.expanduser())  # whose error knows a model's name
    content = read_mapping(path.expanduser())
    keys = {key.lower().lstrip("-").replace("-", "_") for key in content}
    return bool(keys & {"inputs", "model_type"}) or len(keys & _PLAN_KEYS) > len(keys) / 2


def _without_its_place(
    scenario: Scenario, typed: Mapping[str, Any]
) -> tuple[Scenario, tuple[str, ...]]:
    given = scenario.given()
    changes: dict[str, Any] = {
        name: None for name in _OF_ONE_PLACE if name in given and name not in typed
    }
    if given.keys() & OF_ONE_GPU:
        changes["gpu"] = scenario.gpu
    if scenario.grad_accum and scenario.gpus:  # the batch is part of the job
        changes["global_batch"] = Problem.of(scenario).workload().batch.on(scenario.gpus).sequences
    job, notes = scenario.overridden(**changes), list[str]()
    if left_out := [name for name, value in changes.items() if value is None]:
        notes.append(Message("Left out, so that each machine has its own: {}.", flags(left_out)))
    if job.global_batch and job.micro_batch and not job.gpus:
        notes.append(f"The global batch stays {job.global_batch:,}: set the accumulation to suit.")
    return job, tuple(notes)
