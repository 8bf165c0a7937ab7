"""From a scenario to its plan."""

from dataclasses import replace

from sixnd.errors import NoPlanError
from sixnd.planner.assembly.plan import build_plan
from sixnd.planner.assembly.studies import cluster_sizes, indicative, with_expert
from sixnd.planner.problem import Problem
from sixnd.planner.results.plan import Plan
from sixnd.planner.solve.solver import solve
from sixnd.scenario.inputs import Scenario


def plan_run(scenario: Scenario, logged: Scenario | None = None) -> Plan:
    """The plan that answers `scenario`. Raises NoPlanError, with the nearest, if none does.

    `logged` describes the run behind a calibration log, where that is not `scenario`.
    """
    solution = solve(Problem.of(scenario, logged))
    plan = build_plan(solution)
    usual = indicative(plan) if scenario.given_speed else None
    plan = replace(plan, execution=with_expert(plan), indicative=usual)
    if solution.shortfall:
        raise NoPlanError(solution.shortfall, plan)
    return replace(plan, sizes=cluster_sizes(plan)) if plan.solved_for == "sizes" else plan
