"""The one cluster that the phases of a run share."""

from dataclasses import replace

from sixnd.errors import NoPlanError, quoted, within
from sixnd.planner.commands.single_run import plan_run
from sixnd.planner.problem import Problem
from sixnd.planner.results.plan import Plan
from sixnd.scenario.plan_file import Phase, PlanFile

_MAX_ROUNDS = 6


def on_shared_cluster(plan_file: PlanFile) -> PlanFile:
    """Give the phases that name no cluster the same one: the smallest that meets the deadline."""
    sharing = [
        phase for phase in plan_file.phases if not phase.scenario.gpus and not phase.scenario.days
    ]
    if not sharing:
        return plan_file
    largest = max(sharing, key=lambda phase: phase.runs * _flops(phase))

    def placed_for(days_of_largest: float | None) -> PlanFile:
        sized = replace(largest, scenario=largest.scenario.overridden(days=days_of_largest))
        try:
            gpus = solve_phase(sized).cluster.gpus
        except NoPlanError as error:  # out of reach: the fastest cluster is the nearest
            if error.nearest is None:
                raise
            gpus = error.nearest.cluster.gpus
        phases = (
            replace(phase, scenario=phase.scenario.overridden(gpus=gpus))
            if phase in sharing
            else phase
            for phase in plan_file.phases
        )
        return replace(plan_file, phases=tuple(phases))

    if not plan_file.scenario.days:
        return placed_for(None)
    allowed = plan_file.scenario.days / (1 + plan_file.margin)
    placed = placed_for(allowed / largest.runs)
    for _ in range(_MAX_ROUNDS):
        days = {phase.name: solve_phase(phase).schedule.days for phase in placed.phases}
        shared = sum(days[phase.name] * phase.runs for phase in sharing)
        left = allowed - sum(days[phase.name] * phase.runs for phase in placed.phases) + shared
        if shared <= left or left <= 0:
            break
        placed = placed_for(days[largest.name] * left / shared)
    return placed


def solve_phase(phase: Phase) -> Plan:
    with within(f"phase {quoted(phase.name)}"):
        return plan_run(phase.scenario)


def _flops(phase: Phase) -> float:
    with within(f"phase {quoted(phase.name)}"):
        return Problem.of(phase.scenario).workload().flops
