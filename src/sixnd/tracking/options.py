"""What the user says beside the files: flags, and perhaps a plan."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias, cast

from sixnd.errors import InputError, NoPlanError
from sixnd.messages import Message
from sixnd.planner.assembly.read import cluster_notes
from sixnd.planner.commands.plan import run_of
from sixnd.planner.commands.single_run import plan_run
from sixnd.planner.configured import configured
from sixnd.planner.results.plan import Plan
from sixnd.scenario.inputs import Scenario
from sixnd.scenario.plan_file import Source, TrainingConfigError, load_plan_file

File: TypeAlias = str | os.PathLike[str]
PlanSource: TypeAlias = "Source | Plan | Sequence[File]"


@dataclass(frozen=True)
class TrackOptions:
    """`flags` is what was typed; `scenario` is the plan's inputs under those."""

    flags: Scenario
    scenario: Scenario
    has_plan: bool
    plan: Plan | None = None
    notes: tuple[str, ...] = ()

    @property
    def names_gpu(self) -> bool:
        """A plan is for its GPU even by default; without one, no GPU is assumed."""
        return self.has_plan or self.flags.names_gpu


def track_options(
    source: PlanSource, phase: str | None, inputs: Mapping[str, Any], *, always_plan: bool = False
) -> TrackOptions:
    """`always_plan` makes a plan of the flags alone, if they say what to train."""
    flags = Scenario.of(inputs)
    if isinstance(source, Plan):
        if not flags.given():
            return TrackOptions(flags, source.scenario, True, source)
        source = source.scenario
    if isinstance(source, Sequence) and not isinstance(source, str):
        if len(source) > 1:
            return _of_configs(source, flags, inputs)
        source = source[0] if source else None
    try:
        scenario = run_of(load_plan_file(source, inputs), phase)
    except TrainingConfigError:
        return _of_configs([cast("File", source)], flags, inputs)
    has_plan = source is not None
    if not (has_plan or (always_plan and (flags.has_shape or flags.params))):
        return TrackOptions(flags, scenario, has_plan)
    try:
        return TrackOptions(flags, scenario, True, plan_run(scenario))
    except NoPlanError as error:
        nearest = error.nearest if isinstance(error.nearest, Plan) else None
        outcome = "the nearest one is used" if nearest else "only its inputs are used"
        return TrackOptions(
            flags,
            scenario,
            True,
            nearest,
            (f"The plan fails, so {outcome}. `sixnd plan` says why.",),
        )
    except InputError:
        if scenario.has_shape or scenario.params or scenario.flops:
            raise
        return TrackOptions(flags, scenario, True)  # it only describes a cluster


def _of_configs(files: Sequence[File], flags: Scenario, inputs: Mapping[str, Any]) -> TrackOptions:
    """The job that `check` reads. Without a length, it has no finish to hold the run against."""
    found = configured(files, inputs)
    options = track_options(found.scenario, None, {})
    plan = options.plan if found.knows_length else None
    return replace(options, flags=flags, plan=plan, notes=(*cluster_notes(found), *options.notes))


def plan_among(files: Sequence[File], plan: PlanSource) -> tuple[list[File], PlanSource]:
    """The other files and the plan, which may be among the files, as `sixnd plan` takes it."""
    plans = [file for file in files if os.fspath(file).lower().endswith(".toml")]
    if len(plans) + (plan is not None) > 1:
        raise InputError(Message("more than one plan is given. Give one, with {--plan}."), "plan")
    return [file for file in files if file not in plans], plans[0] if plans else plan
