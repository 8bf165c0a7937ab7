"""Plans that no launcher can start as they are, planned again for the same work."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from sixnd.errors import InputError, SixndError
from sixnd.messages import Message, flag
from sixnd.planner.commands.single_run import plan_run
from sixnd.planner.results.plan import Plan
from sixnd.scenario.inputs import Scenario
from sixnd.scenario.layout import LayoutConstraints
from sixnd.units import DAYS, GPU_BYTES

_WITHOUT_CUDA = ("Google", "AWS", "Intel")  # XLA, or Gaudi's own stack; ROCm passes for CUDA
_ONE_DIE = {"mi250x": "mi250x-gcd"}
_DIES = 2
_COUNTS_OF_GPUS = ("gpus_per_node", "domain_size")
_FOR_EACH_GPU = ("nic_gbps", "gpu_memory", "effective_tflops", "tokens_per_s_per_gpu")


def as_launched(scenario: Scenario) -> tuple[Plan, tuple[str, ...]]:
    """The plan, on the GPUs that the software sees, with a note if those are others."""
    plan = plan_run(scenario)
    gpu = plan.job.machine.gpu
    if gpu.vendor in _WITHOUT_CUDA:
        raise InputError(f"none of these launchers runs on a {gpu.name}.", "gpu")
    if gpu.id not in _ONE_DIE:
        return plan, ()
    given = scenario.given()
    dies = _again(
        plan,
        gpu=_ONE_DIE[gpu.id],
        gpus=plan.cluster.gpus * _DIES,
        **{name: getattr(scenario, name) * _DIES for name in _COUNTS_OF_GPUS if name in given},
        **{name: getattr(scenario, name) / _DIES for name in _FOR_EACH_GPU if name in given},
    )
    note = Message(
        "Slurm and ROCm see each {} as two GPUs with half the memory, so the run was planned "
        "again with {}: {}, in place of {}.",
        *(gpu.name, flag("gpu", _ONE_DIE[gpu.id]), size_of(dies), size_of(plan)),
    )
    return dies, (note + _other_batch(plan, dies),)


def with_layout(plan: Plan, notes: tuple[str, ...]) -> tuple[Plan, tuple[str, ...]]:
    """A plan with a given speed has no layout, so one is searched for its work and cluster."""
    speed = plan.scenario.given_speed
    if not speed:
        return plan, notes
    predicted = _again(plan, **{speed: None})
    note = Message(
        "{} implies no layout, so the best one for the plan's {:,} GPUs was searched. It "
        "is predicted to take {}, not {}.",
        flag(speed),
        plan.cluster.gpus,
        DAYS.show(predicted.schedule.days),
        DAYS.show(plan.schedule.days),
    )
    return predicted, (*notes, note + _other_batch(plan, predicted))


def with_changes(plan: Plan, changes: Mapping[str, object]) -> Plan:
    """A fine-tune's batch is part of its recipe, so it keeps its GPUs and layout if it can."""
    layout, pins = plan.chosen_layout, LayoutConstraints.model_fields
    if plan.job.is_fine_tune and layout and changes.keys().isdisjoint(["backend", *pins]):
        assert plan.layout
        kept = {name: getattr(layout, name) for name in ("global_batch", *pins)}
        with suppress(SixndError):
            return _again(plan, **{**kept, **plan.layout.options, **changes})
    return plan_run(plan.scenario.overridden(**changes))


def size_of(plan: Plan) -> str:
    gpus, peak = plan.cluster.gpus, plan.memory.peak_bytes
    size = f"{gpus:,} GPU{'s' * (gpus > 1)} for {DAYS.show(plan.schedule.days)}"
    return f"{size} at {GPU_BYTES.show(peak)}" if peak and plan.job.is_fine_tune else size


def _again(plan: Plan, **changes: Any) -> Plan:
    """What the plan solved for is now given, and its limits are dropped."""
    scenario = plan.scenario
    solved: dict[str, Any] = {"gpus": plan.cluster.gpus}
    if plan.work.examples is None:
        solved["tokens"] = plan.work.tokens
    if not (scenario.has_shape or scenario.params):
        solved["params"] = plan.work.params
    limits = dict.fromkeys(["days", "budget", "confidence", "flops"])
    return plan_run(scenario.overridden(**limits | solved | changes))


def _other_batch(before: Plan, after: Plan) -> str:
    old, new = before.work, after.work
    if new.global_batch == old.global_batch:
        return ""
    return Message(
        " It has {:,} steps of {:,} sequences, not {:,} of {:,}; {--global-batch} fixes them.",
        *(new.steps, new.global_batch, old.steps, old.global_batch),
    )
