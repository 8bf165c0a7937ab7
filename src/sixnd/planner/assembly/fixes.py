"""What to change in a scenario so that it fits, or runs faster."""

from sixnd.planner.problem import Problem
from sixnd.planner.solve.shortfall import setup_of, shortfall_of, with_days
from sixnd.scenario.inputs import Scenario
from sixnd.search import speedups as search
from sixnd.search.trials import Suggestion


def fixes(scenario: Scenario) -> tuple[Suggestion, ...]:
    """For a job that does not fit its `gpus`, from the least to the most harmful."""
    problem = Problem.of(scenario)
    return shortfall_of(problem, problem.workload(), scenario.gpus or 1).remedies


def speedups(scenario: Scenario) -> tuple[Suggestion, ...]:
    """For a job that fits its `gpus`, the largest gain first."""
    problem = Problem.of(scenario)
    found = search.speedups(setup_of(problem, problem.workload(), scenario.gpus or 1))
    return tuple(with_days(problem, each) for each in found)
