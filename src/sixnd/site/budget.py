"""A budget in dollars, GPU-hours or node-hours, against a cluster."""

import math
from dataclasses import dataclass

from sixnd.errors import InputError
from sixnd.formula import Expr, Worksheet, floor
from sixnd.messages import Message
from sixnd.scenario.inputs import Scenario
from sixnd.site.allocation import GPU_HOUR, NODE_HOUR
from sixnd.site.cost import as_billed, billed_rent
from sixnd.units import HOURS_PER_DAY


@dataclass(frozen=True)
class HourBudget:
    unit: str
    amount: float
    per_day: float  # what the run uses
    margin: float  # what is left over


def days_that_budget_buys(sheet: Worksheet, scenario: Scenario) -> float:
    """Zero where it does not pay for the minimum term."""
    if hours := scenario.budget_gpu_hours or scenario.budget_node_hours:
        return hours / charged_per_hour(sheet, scenario) / HOURS_PER_DAY
    if not scenario.budget:
        return math.inf
    if not (hourly_usd := sheet.known("rental_usd_per_hour")):
        raise InputError(
            Message(
                "{--budget} needs a price above zero: give {--price-per-gpu-hour}, or the budget "
                "as {--budget-gpu-hours} or {--budget-node-hours}."
            ),
            "price_per_gpu_hour",
        )
    days = (scenario.budget - (scenario.fees or 0)) / hourly_usd / HOURS_PER_DAY
    if scenario.billing_days:
        days = scenario.billing_days * floor(days / scenario.billing_days).value
    return days if days >= (scenario.min_term_days or 0) else 0


def usd_against_budget(sheet: Worksheet, days: float) -> float | None:
    """The GPUs as they are billed, and the fees. Storage is outside a budget."""
    if "rental_usd_per_hour" not in sheet:
        return None
    return billed_rent(sheet, as_billed(sheet, Expr(days))).value


def hour_budget(scenario: Scenario, per_day: float, days: float) -> HourBudget | None:
    amount = scenario.budget_gpu_hours or scenario.budget_node_hours
    if not amount:
        return None
    margin = 0 if math.isclose(amount, per_day * days) else amount - per_day * days
    return HourBudget(GPU_HOUR if scenario.budget_gpu_hours else NODE_HOUR, amount, per_day, margin)


def charged_per_hour(sheet: Worksheet, scenario: Scenario) -> float:
    """In the unit of a budget in hours. A site that charges in GPU-hours counts them its way."""
    offer, nodes = scenario.offer, sheet["nodes"].value
    if not scenario.budget_gpu_hours:
        return nodes
    if offer and offer.billing_unit == GPU_HOUR:
        return nodes * offer.units_per_node_hour
    return sheet["gpus"].value
