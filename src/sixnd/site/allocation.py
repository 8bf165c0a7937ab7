"""What to ask of a supercomputer: time in the site's own unit, as a chain of jobs."""

from dataclasses import dataclass

from sixnd.formula import Expr, Worksheet, ceil
from sixnd.scenario.inputs import Scenario
from sixnd.site.installed import billed_nodes
from sixnd.units import COUNT, HOURS_PER_DAY, RATIO, WHOLE, listed, unit_of

NODE_HOUR, GPU_HOUR = "node-hour", "gpu-hour"


@dataclass(frozen=True, kw_only=True)
class Allocation:
    """Nodes are charged while they are held, busy or not. Waits in the queue are not included."""

    unit: str
    amount: float
    amount_p90: float
    node_hours: float
    jobs: int
    max_job_hours: float | None


def unit_name(unit: str) -> str:
    """In the plural, as prose has it."""
    return unit.replace("gpu", "GPU") + "s"


def in_units(amount: float, unit: str) -> str:
    return f"{COUNT.show(amount)} {unit_name(unit)}"


def allocation(sheet: Worksheet, scenario: Scenario) -> Allocation | None:
    """On a supercomputer, or under any scheduler's time limit."""
    offer = scenario.offer
    if not (offer and offer.billing_unit) and not scenario.max_job_hours:
        return None
    unit = (offer and offer.billing_unit) or NODE_HOUR
    hours = sheet["days"] * HOURS_PER_DAY
    node_hours = sheet.derive(
        "node_hours", billed_nodes(sheet) * hours, unit_of("node-hours"), "Node-hours"
    )
    charged: Expr = node_hours
    if offer and offer.billing_unit:
        label, source = "Charge for a node-hour", offer.cited("units_per_node_hour")
        rate = offer.units_per_node_hour
        charged *= sheet.enter("units_per_node_hour", rate, RATIO, label, "default", source)
    shown = unit_of(unit_name(unit))
    amount = sheet.derive("allocation", charged, shown, "Request")
    p90 = sheet.derive("allocation_p90", amount * sheet["days_p90_ratio"], shown, "Request, P90")
    jobs = 1
    if "max_job_hours" in sheet:
        jobs = sheet.derive("jobs", ceil(hours / sheet["max_job_hours"]), WHOLE, "Jobs").whole
    return Allocation(
        unit=unit,
        amount=amount.value,
        amount_p90=p90.value,
        node_hours=node_hours.value,
        jobs=max(jobs, 1),
        max_job_hours=sheet.known("max_job_hours"),
    )


def allocation_notes(scenario: Scenario) -> tuple[str, ...]:
    offer = scenario.offer
    if not offer or not offer.billing_unit:
        return ()
    figures = {
        "unit of charge": ("billing_unit", "units_per_node_hour"),
        "time limit": ("max_job_hours",) if scenario.supplier_of("max_job_hours") else (),
        "node limit": ("max_nodes",),
    }
    doubts = [label for label, names in figures.items() if set(names) & set(offer.unverified)]
    if not doubts:
        return ()
    return (f"For {offer.title}, sixnd has not verified the {listed(doubts)}. Ask the site.",)
