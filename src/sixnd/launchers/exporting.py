"""`export`: the launch file of a plan."""

from dataclasses import dataclass
from typing import Any, Literal

from sixnd.errors import InputError, SixndError, for_input
from sixnd.launchers import deepspeed, megatron, megatron_limits, slurm, torchtitan
from sixnd.launchers.launch import LaunchSpec, Written
from sixnd.messages import Message, flag
from sixnd.planner.commands.plan import run_of
from sixnd.planner.commands.single_run import plan_run
from sixnd.planner.results.plan import Plan
from sixnd.records import Record
from sixnd.scenario.fields import Choice
from sixnd.scenario.inputs import Scenario
from sixnd.scenario.plan_file import Source, load_plan_file
from sixnd.units import DAYS

Target = Literal["megatron", "torchtitan", "deepspeed", "slurm"]

_TARGET = Choice("Target", "Software to write for", of=Target)
_FRAMEWORKS = {"megatron": megatron, "torchtitan": torchtitan, "deepspeed": deepspeed}
_FILE_NAMES = {
    "megatron": "train.sh",
    "torchtitan": f"{torchtitan.MODULE}.py",
    "deepspeed": "ds_config.json",
    "slurm": "train.sbatch",
}
_WITHOUT_TORCHRUN = ("Google", "AWS")  # their accelerators run XLA


@dataclass(frozen=True)
class Export(Record):
    target: str
    written_for: str  # the software and its version
    file_name: str  # a suggestion
    text: str
    notes: tuple[str, ...]

    def __str__(self) -> str:
        return self.text


def export(
    target: str,
    source: Source = None,
    /,
    *,
    phase: str | None = None,
    **inputs: Any,
) -> Export:
    """The launch file for megatron, torchtitan, deepspeed or slurm: `export("slurm", plan)`.

    `source` is a Plan, or anything that `plan` takes. Raises InputError for what the target
    cannot express.
    """
    with for_input("target"):
        target = _TARGET.read(target)
    scenario = run_of(load_plan_file(source, inputs), phase)
    if target == "slurm":
        software, written = slurm.SOFTWARE, _batch_script(scenario)
    else:
        software = _FRAMEWORKS[target].SOFTWARE
        plan, notes = _planned_for(target, scenario)
        written = _FRAMEWORKS[target].write(LaunchSpec.of(plan, software))
        written = Written(written.text, notes + written.notes)
    return Export(target, software, _FILE_NAMES[target], written.text, written.notes)


def _planned_for(framework: str, scenario: Scenario) -> tuple[Plan, tuple[str, ...]]:
    if scenario.framework not in (None, framework):
        raise InputError(
            Message(
                "this plan is for {}, and its layout and speed do not carry over. Add "
                "{--framework} {} to plan it again.",
                scenario.framework,
                framework,
            ),
            "framework",
        )
    plan, notes = _with_layout(_solved(scenario.overridden(framework=framework)))
    if scenario.framework is None and framework != "megatron":
        notes += (
            f"The plan names no framework, so it was planned for {framework}: "
            f"{plan.cluster.gpus:,} GPUs, {DAYS.show(plan.schedule.days)}.",
        )
    return plan, notes


def _solved(scenario: Scenario) -> Plan:
    plan = plan_run(scenario)
    if plan.job.machine.gpu.vendor in _WITHOUT_TORCHRUN:
        raise InputError(f"none of these launchers runs on a {plan.cluster.gpu_name}.", "gpu")
    return plan


def _with_layout(plan: Plan) -> tuple[Plan, tuple[str, ...]]:
    """A plan with a given speed has no layout, so one is searched for its work and cluster."""
    scenario = plan.scenario
    if not scenario.given_speed:
        return plan, ()
    solved = {"gpus": plan.cluster.gpus, "tokens": plan.work.tokens}
    if not (scenario.has_shape or scenario.params):
        solved["params"] = plan.work.params
    dropped = dict.fromkeys([scenario.given_speed, "days", "budget", "confidence", "flops"])
    predicted = plan_run(scenario.overridden(**dropped | solved))
    return predicted, (
        Message(
            "{} implies no layout, so the best one for the plan's {:,} GPUs was searched. It "
            "is predicted to take {}, not {}.",
            flag(scenario.given_speed),
            plan.cluster.gpus,
            DAYS.show(predicted.schedule.days),
            DAYS.show(plan.schedule.days),
        ),
    )


def _batch_script(scenario: Scenario) -> Written:
    """With the framework's own command where it can be exported; else for a user's script."""
    plan = _solved(scenario)
    framework = plan.job.framework.name
    own_script = (
        "Give your training script and its arguments after the file: sbatch FILE train.py ..."
    )
    saving = (
        "The trainer must save on SIGTERM, or a requeued job repeats the steps since its last save."
    )
    if framework not in ("megatron", "torchtitan"):
        return slurm.write(plan, None, (own_script, saving))
    writer = _FRAMEWORKS[framework]
    try:
        predicted, notes = _with_layout(plan)
        launch = LaunchSpec.of(predicted, writer.SOFTWARE)
        program = writer.program(launch)
    except SixndError as error:
        reason = Message("No training command is included: {}", error)
        return slurm.write(plan, None, (reason, own_script, saving))
    if framework == "megatron":
        notes += (
            f"Submit it from a checkout of Megatron-LM ({megatron.SOFTWARE}).",
            *megatron_limits.notes(launch),
        )
    else:
        notes += (
            f"It runs the recipe from `sixnd export torchtitan -o {_FILE_NAMES[framework]}`. "
            "TorchTitan does not save on a signal, so a requeued job starts from its last save.",
        )
    return slurm.write(predicted, program, notes)
