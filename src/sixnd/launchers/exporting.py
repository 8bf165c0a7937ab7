"""`export`: the launch file of a plan."""

from dataclasses import dataclass, replace
from typing import Any, Literal

from sixnd.errors import InputError, SixndError, for_input
from sixnd.launchers import deepspeed, megatron, slurm, torchtitan
from sixnd.launchers.launch import LaunchSpec, Written
from sixnd.launchers.own_script import own_script_notes
from sixnd.launchers.phases import PhaseFolders, phase_folders
from sixnd.launchers.replanning import as_launched, size_of, with_layout
from sixnd.launchers.settings import Table, only, replacements, unmapped_notes
from sixnd.messages import Message, flag, joined
from sixnd.planner.commands.plan import run_of
from sixnd.planner.commands.single_run import plan_run
from sixnd.planner.results.plan import Plan
from sixnd.records import Record
from sixnd.scenario.fields import Choice
from sixnd.scenario.inputs import Scenario
from sixnd.scenario.plan_file import Source, load_plan_file
from sixnd.scenario.resolve import changed

Target = Literal["megatron", "torchtitan", "deepspeed", "slurm"]

_TARGET = Choice("Target", "Software to write for", of=Target)
_FRAMEWORKS = {"megatron": megatron, "torchtitan": torchtitan, "deepspeed": deepspeed}
_FILE_NAMES = {
    "megatron": "train.sh",
    "torchtitan": f"{torchtitan.MODULE}.py",
    "deepspeed": "ds_config.json",
    "slurm": "train.sbatch",
}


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
    plan_file = load_plan_file(source, inputs)
    scenario = run_of(plan_file, phase)
    folders = phase_folders(plan_file, scenario.name)
    if target == "slurm":
        written = _batch_script(scenario, folders)
    else:
        written = _FRAMEWORKS[target].write(_planned_for(target, scenario, folders))
    return Export(target, written.software, _FILE_NAMES[target], written.text, written.notes)


def _planned_for(framework: str, scenario: Scenario, folders: PhaseFolders) -> LaunchSpec:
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
    launch = _launchable(*as_launched(scenario.overridden(framework=framework)), folders)
    if (
        scenario.framework is None
        and changed(launch.job, framework=None).framework.name != framework
    ):
        note = f"The plan names no framework, so it was planned for {framework}: "
        return replace(launch, notes=(*launch.notes, f"{note}{size_of(launch.plan)}."))
    return launch


def _launchable(plan: Plan, notes: tuple[str, ...], folders: PhaseFolders) -> LaunchSpec:
    """The plan or, if it chose what its framework's file cannot hold, the best that it can."""
    writer = _FRAMEWORKS[plan.job.framework.name]
    first, notes = with_layout(plan, notes)
    launch = LaunchSpec.of(first, writer.SOFTWARE, folders)
    changes: dict[str, object] = {}
    # This ends: what is changed in one round counts as given, and is refused, in the next.
    while more := replacements(launch, table := _on_this_gpu(launch, writer.settings(launch))):
        changes |= more
        plan = plan_run(first.scenario.overridden(**changes))
        launch = LaunchSpec.of(plan, writer.SOFTWARE, folders)
    if changes:
        notes += (
            Message(
                "Here {} needs {}, so the run was planned again: {}, in place of {}.",
                writer.SOFTWARE,
                joined((flag(name, value) for name, value in changes.items()), " "),
                size_of(launch.plan),
                size_of(first),
            ),
        )
    return replace(launch, notes=(*notes, *unmapped_notes(launch, table)))


def _on_this_gpu(launch: LaunchSpec, table: Table) -> Table:
    """On AMD, what takes one of NVIDIA's libraries is written only on request."""
    if launch.job.machine.gpu.vendor != "AMD":
        return table
    given = launch.plan.scenario.given()
    without = _FRAMEWORKS[launch.job.framework.name].WITHOUT_NVIDIA
    return {**table, **{name: only(without[name]) for name in without if name not in given}}


def _batch_script(scenario: Scenario, folders: PhaseFolders) -> Written:
    """With the framework's own command where it can be exported; else for a user's script."""
    plan, notes = as_launched(scenario)
    framework = plan.job.framework.name
    if framework in ("megatron", "torchtitan"):
        try:
            launch = _launchable(plan, notes, folders)
            return slurm.write(launch.plan, _FRAMEWORKS[framework].program(launch))
        except SixndError as error:
            notes += (Message("No training command is included: {}", error),)
    if plan.chosen_layout:
        notes += tuple(own_script_notes(LaunchSpec.of(plan, slurm.SOFTWARE, folders)))
    return slurm.write_for_own_script(plan, folders, notes)
