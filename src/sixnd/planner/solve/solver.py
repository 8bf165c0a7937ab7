"""From what is given to what is asked: each question of a Scenario, answered."""

from sixnd.messages import Message
from sixnd.planner.problem import Problem
from sixnd.planner.solve.candidate import Candidate, Solution, try_cluster
from sixnd.planner.solve.clusters import ClusterSizes, doubling_candidates, fewest_gpus
from sixnd.planner.solve.limits import (
    HORIZON_DAYS,
    days_that_budget_buys,
    most_gpus_to_have,
)
from sixnd.planner.solve.max_work import max_work
from sixnd.planner.solve.shortfall import nothing_fits
from sixnd.planner.solve.state import min_gpus_for_state
from sixnd.planner.workload import Workload
from sixnd.scenario.layout import MAX_GPUS
from sixnd.site.rent import size_limit
from sixnd.units import DAYS, MW

_HALVINGS_FOR_BUDGET = 3
_TUNING_HORIZON_DAYS = 7  # a fine-tune without a deadline gets the fewest GPUs that take no longer
_AT_ONCE_DAYS = 1e-9  # a deadline that nothing meets, so the fastest cluster is chosen


def solve(problem: Problem) -> Solution:
    """Raises NoPlanError if no cluster can run the job at all."""
    scenario = problem.scenario
    if problem.solves_work:
        return max_work(problem)
    workload = problem.workload()
    if scenario.gpus:
        return _on_given_cluster(problem, workload, scenario.gpus)
    if scenario.days:
        return _for_deadline(problem, workload, scenario.days)
    return _without_deadline(problem, workload)


def _on_given_cluster(problem: Problem, workload: Workload, gpus: int) -> Solution:
    candidate = try_cluster(problem, workload, gpus)
    if candidate is None:
        raise nothing_fits(problem, workload, gpus)
    days = problem.scenario.days
    if not days:
        return Solution(candidate, "days")
    enough = fewest_gpus(problem.overridden(gpus=None), workload, days, MAX_GPUS)
    return Solution(candidate, "verdict", enough)


def _for_deadline(problem: Problem, workload: Workload, days: float) -> Solution:
    most = most_gpus_to_have(problem)
    candidate = fewest_gpus(problem, workload, days, most)
    if candidate is None:
        raise nothing_fits(problem, workload, _roomy_cluster(problem, workload, most))
    if candidate.meets(days):
        return Solution(candidate, "gpus", candidate)
    scenario = problem.scenario
    if candidate.gpus > most / 2 and scenario.offer and most == scenario.offer.max_gpus:
        limit = size_limit(scenario.offer, problem.machine)
        cause = Message("{}. Allow more {--days}, or choose another {--machine}.", limit)
    elif candidate.gpus > most / 2 and scenario.power_mw:
        cause = Message(
            "{} powers no more. Raise {--power-mw} or {--days}.", MW.show(scenario.power_mw)
        )
    elif candidate.gpus > most / 2:
        cause = Message("sixnd plans for up to {:,} GPUs. Allow more {--days}.", MAX_GPUS)
    elif scenario.given_speed or not workload.batch.exact or candidate.reliability.goodput < 0.5:
        cause = Message(
            "More GPUs lose more to failures than they add. Allow more {--days}, or restart faster."
        )
    else:
        cause = Message(
            "A batch of {:,} sequences cannot keep more GPUs busy. Allow more {--days}, or "
            "try a larger {--global-batch} or a lower {--precision}.",
            workload.batch.on(candidate.gpus).sequences,
        )
    shortfall = (
        f"no cluster finishes in {DAYS.show(days)}. The fastest plan takes "
        f"{DAYS.show(candidate.planned_days)} on {candidate.gpus:,} GPUs.\n"
    ) + cause
    return Solution(candidate, "gpus", candidate, shortfall)


def _without_deadline(problem: Problem, workload: Workload) -> Solution:
    """All that a power cap allows; else a table of sizes, around one of about 90 days."""
    most, is_capped = most_gpus_to_have(problem), bool(problem.scenario.power_mw)
    if is_capped:
        chosen = fewest_gpus(problem, workload, _AT_ONCE_DAYS, most)
    else:
        chosen = _default_cluster(problem, workload)
    if chosen is None:
        raise nothing_fits(problem, workload, _roomy_cluster(problem, workload, most))
    chosen = _within_budget(chosen)
    return Solution(chosen, "days" if is_capped else "sizes")


def _default_cluster(problem: Problem, workload: Workload) -> Candidate | None:
    is_fine_tune, tried = workload.job.is_fine_tune, []
    days = _TUNING_HORIZON_DAYS if is_fine_tune else HORIZON_DAYS
    least = min_gpus_for_state(problem, workload)
    least = least if is_fine_tune else max(least, problem.machine.gpus_per_node)
    for candidate in doubling_candidates(problem, workload, days, most_gpus_to_have(problem)):
        tried.append(candidate)
        if candidate.meets(days) and candidate.gpus >= least:
            return candidate
    return min(tried, key=lambda candidate: candidate.planned_days, default=None)


def _within_budget(candidate: Candidate) -> Candidate:
    """Smaller clusters waste less. The largest that the budget pays for, else the nearest to it."""
    problem, workload, tried = candidate.problem, candidate.workload, [candidate]

    def share_paid(each: Candidate) -> float:
        return days_that_budget_buys(problem, each.gpus) / each.planned_days

    for gpus in ClusterSizes.of(problem).doublings(candidate.gpus)[-2::-1][:_HALVINGS_FOR_BUDGET]:
        is_paid = tried[-1].meets(days_that_budget_buys(problem, tried[-1].gpus))
        if is_paid or gpus < min_gpus_for_state(problem, workload):
            break
        tried += filter(None, [try_cluster(problem, workload, gpus)])
    return max(tried, key=share_paid)


def _roomy_cluster(problem: Problem, workload: Workload, most: int) -> int:
    """A size on which the model's state is not what stands in the way."""
    sizes = ClusterSizes.of(problem).doublings(most)
    return next(
        (size for size in sizes if size >= 4 * min_gpus_for_state(problem, workload)), sizes[-1]
    )
