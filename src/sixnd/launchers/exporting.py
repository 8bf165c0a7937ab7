"""`export`: the launch file of a plan."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from sixnd.errors import InputError, NoPlanError, SixndError, for_input
from sixnd.launchers import axolotl, deepspeed, megatron, slurm, torchtitan, trl
from sixnd.launchers.launch import Companion, LaunchSpec, Written
from sixnd.launchers.own_script import own_script_notes
from sixnd.launchers.phases import PhaseFolders, phase_folders
from sixnd.launchers.replanning import as_launched, size_of, with_changes, with_layout
from sixnd.launchers.settings import Table, only, replacements, unmapped_notes
from sixnd.launchers.shell import Program
from sixnd.messages import Message, flag, joined
from sixnd.planner.commands.plan import run_of
from sixnd.planner.results.plan import Plan
from sixnd.records import NOT_IN_JSON, Record
from sixnd.scenario.fields import Choice
from sixnd.scenario.inputs import Scenario
from sixnd.scenario.plan_file import Source, load_plan_file
from sixnd.scenario.resolve import changed

Target = Literal["trl", "axolotl", "megatron", "torchtitan", "deepspeed", "slurm"]


@dataclass(frozen=True)
class _Writer:
    framework: str
    software: str
    file_name: str
    settings: Callable[[LaunchSpec], Table]
    write: Callable[[LaunchSpec], Written]
    program: Callable[[LaunchSpec], Program] | None = None  # for a batch script to start
    # On AMD, what takes one of NVIDIA's libraries is written only on request.
    without_nvidia: Mapping[str, object] = field(default_factory=dict)
    savings: Mapping[str, object] = field(default_factory=dict)  # of memory, over its framework's


_TARGET = Choice("Target", "Software to write for", of=Target)
_WRITERS = {
    "trl": _Writer("hf", trl.SOFTWARE, "trl.yaml", trl.settings, trl.write, savings=trl.SAVINGS),
    "axolotl": _Writer("hf", axolotl.SOFTWARE, "axolotl.yml", axolotl.settings, axolotl.write),
    "megatron": _Writer(
        "megatron",
        megatron.SOFTWARE,
        "train.sh",
        megatron.settings,
        megatron.write,
        megatron.program,
        megatron.WITHOUT_NVIDIA,
    ),
    "torchtitan": _Writer(
        "torchtitan",
        torchtitan.SOFTWARE,
        f"{torchtitan.MODULE}.py",
        torchtitan.settings,
        torchtitan.write,
        torchtitan.program,
        torchtitan.WITHOUT_NVIDIA,
    ),
    "deepspeed": _Writer(
        "deepspeed", deepspeed.SOFTWARE, "ds_config.json", deepspeed.settings, deepspeed.write
    ),
}


@dataclass(frozen=True)
class Export(Record):
    target: str
    written_for: str  # the software and its version
    file_name: str  # a suggestion
    text: str
    notes: tuple[str, ...]
    companions: tuple[Companion, ...]  # files that `text` names, to be saved beside it
    plan: Plan = field(metadata=NOT_IN_JSON, compare=False)  # the one that `text` holds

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
    """The launch file for trl, axolotl, megatron, torchtitan, deepspeed or slurm.

    `source` is a Plan, or anything that `plan` takes. Raises InputError for what the target
    cannot express.
    """
    with for_input("target"):
        target = _TARGET.read(target)
    plan_file = load_plan_file(source, inputs)
    scenario = run_of(plan_file, phase)
    folders = phase_folders(plan_file, scenario.name)
    if target == "slurm":
        name, (plan, written) = "train.sbatch", _batch_script(scenario, folders)
    else:
        writer = _WRITERS[target]
        launch = _planned_for(writer, scenario, folders)
        name, plan, written = writer.file_name, launch.plan, writer.write(launch)
    return Export(
        target, written.software, name, written.text, written.notes, written.companions, plan
    )


def _planned_for(writer: _Writer, scenario: Scenario, folders: PhaseFolders) -> LaunchSpec:
    framework = writer.framework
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
    launch = _launchable(writer, *_first_plan(writer, scenario), folders)
    usual = changed(launch.job, framework=None).framework
    if scenario.framework is None and usual.name != framework:
        note = f"The plan names no framework, so it was planned for {framework}: "
        return replace(launch, notes=(*launch.notes, f"{note}{size_of(launch.plan)}."))
    return launch


def _first_plan(writer: _Writer, scenario: Scenario) -> tuple[Plan, tuple[str, ...]]:
    """The one that `plan` shows or, if there is none, one that counts on the writer's savings."""
    scenario = scenario.overridden(framework=writer.framework)
    try:
        return as_launched(scenario)
    except NoPlanError:
        if writer.savings.keys() <= scenario.given().keys():
            raise
        return as_launched(Scenario.of({**writer.savings, **scenario.given()}))


def _launchable(
    writer: _Writer, plan: Plan, notes: tuple[str, ...], folders: PhaseFolders
) -> LaunchSpec:
    """The plan or, if it chose what the writer's file cannot hold, the nearest that it can."""
    first, notes = with_layout(plan, notes)
    launch, given = LaunchSpec.of(first, writer.software, folders), first.scenario.given()
    changes: dict[str, object] = {}
    # This ends: what is changed in one round counts as given, and is refused, in the next.
    while more := replacements(launch, table := _table(writer, launch, given), given | changes):
        changes |= more
        launch = LaunchSpec.of(with_changes(first, changes), writer.software, folders)
    if changes:
        notes += (
            Message(
                "Here {} needs {}, so the run was planned again: {}, in place of {}.",
                writer.software,
                joined((flag(name, value) for name, value in changes.items()), " "),
                size_of(launch.plan),
                size_of(first),
            ),
        )
    return replace(launch, notes=(*notes, *unmapped_notes(launch, table)))


def _table(writer: _Writer, launch: LaunchSpec, given: Mapping[str, object]) -> Table:
    without = writer.without_nvidia if launch.job.machine.gpu.vendor == "AMD" else {}
    limits = {name: only(value) for name, value in without.items() if name not in given}
    return {**writer.settings(launch), **limits}


def _batch_script(scenario: Scenario, folders: PhaseFolders) -> tuple[Plan, Written]:
    """With the framework's own command where it can be exported; else for a user's script."""
    plan, notes = as_launched(scenario)
    writer = _WRITERS.get(plan.job.framework.name)
    if writer and writer.program:
        try:
            launch = _launchable(writer, plan, notes, folders)
            return launch.plan, slurm.write(launch.plan, writer.program(launch))
        except SixndError as error:
            notes += (Message("No training command is included: {}", error),)
    if plan.chosen_layout:
        notes += tuple(own_script_notes(LaunchSpec.of(plan, slurm.SOFTWARE, folders)))
    return plan, slurm.write_for_own_script(plan, folders, notes)
