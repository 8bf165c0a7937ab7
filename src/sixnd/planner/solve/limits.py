"""What a power cap, a budget and memory allow."""

from sixnd.errors import InputError, NoPlanError
from sixnd.messages import Message
from sixnd.planner.problem import Problem
from sixnd.planner.solve.candidate import cluster_sheet
from sixnd.planner.solve.clusters import ClusterSizes
from sixnd.scenario.layout import MAX_GPUS
from sixnd.site import budget
from sixnd.units import KW, MW

HORIZON_DAYS = 90  # stands in for a deadline where a cluster must be chosen without one


def most_gpus_to_have(problem: Problem) -> int:
    """What the power cap allows and the supplier has. A site's limit only gets a note."""
    offer, most = problem.scenario.offer, _most_gpus_for_power(problem)
    return min(most, offer.max_gpus or most) if offer and not offer.billing_unit else most


def _most_gpus_for_power(problem: Problem) -> int:
    cap_mw = problem.scenario.power_mw
    if not cap_mw:
        return MAX_GPUS

    def facility_kw(gpus: int) -> float:
        missing = InputError(
            Message("{--power-mw} needs the GPU's power: give {--tdp-w}."), "tdp_w"
        )
        return _needed(problem, gpus, "facility_kw", missing)

    most = ClusterSizes.of(problem).largest(lambda gpus: facility_kw(gpus) <= cap_mw * 1000)
    if not most:
        raise NoPlanError(
            f"{MW.show(cap_mw)} is less than the {KW.show(facility_kw(1))} of one GPU."
        )
    return most


def most_gpus_for_budget(problem: Problem) -> int:
    if not problem.scenario.has_budget:
        return MAX_GPUS
    days = problem.scenario.days or HORIZON_DAYS
    return (
        ClusterSizes.of(problem).largest(lambda gpus: days_that_budget_buys(problem, gpus) >= days)
        or 1
    )


def days_that_budget_buys(problem: Problem, gpus: int) -> float:
    return budget.days_that_budget_buys(cluster_sheet(problem, gpus), problem.scenario)


def _needed(problem: Problem, gpus: int, name: str, missing: InputError) -> float:
    if value := cluster_sheet(problem, gpus).known(name):
        return value
    raise missing
