"""What the phases of a programme are billed, when one quote covers them all."""

from collections.abc import Sequence

from sixnd.formula import Worksheet
from sixnd.planner.problem import Problem
from sixnd.planner.results.plan import Plan
from sixnd.planner.solve.candidate import cluster_sheet
from sixnd.scenario.inputs import Scenario
from sixnd.scenario.quote import PRICES, TERMS
from sixnd.site.cost import invoice
from sixnd.units import DAYS, unit_of

_PLACE = ("machine", "gpu", "gpus_per_node", "spot", *PRICES, *TERMS)


def is_on_cluster(plan: Plan, shared: Scenario) -> bool:
    """Whether a phase runs where the shared inputs say, and not in a place of its own."""
    return all(getattr(plan.scenario, name) == getattr(shared, name) for name in _PLACE)


def runs_at_once(plan: Plan, runs: int, shared: Scenario) -> int:
    """Repeats of a phase share a fixed cluster side by side."""
    if not shared.gpus or not is_on_cluster(plan, shared):
        return 1
    return max(1, min(runs, shared.gpus // plan.cluster.gpus))


def held_cluster(
    plans: Sequence[Plan], shared: Scenario, days: Sequence[float], storage_tb: float
) -> Worksheet | None:
    """The invoice for one cluster that is held throughout: a fixed one, or one under a contract.

    `days` are the expected ones, P10, P50 and P90. None where each run is rented on its own.
    """
    is_held = shared.gpus or plans[0].cost.has_terms
    is_priced = plans[0].cost.invoice_usd is not None
    if not (is_held and is_priced and all(is_on_cluster(plan, shared) for plan in plans)):
        return None
    gpus = max(shared.gpus or 0, *(plan.cluster.gpus for plan in plans))
    sheet = cluster_sheet(Problem.of(shared.overridden(gpus=gpus, calibration=None)), gpus)
    for name, value in zip(("days", "days_p10", "days_p50", "days_p90"), days, strict=True):
        sheet.enter(name, value, DAYS, "Time", "derived")
    sheet.assume("storage_tb", storage_tb, unit_of("TB"), "Storage", "that of all the runs")
    invoice(sheet)
    return sheet
