"""A run in phases, and what they come to together."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import date
from typing import Any

from sixnd.planner.results.plan import Plan
from sixnd.records import NOT_IN_JSON, Record
from sixnd.scenario.plan_file import PlanFile
from sixnd.site.allocation import in_units
from sixnd.site.budget import HourBudget
from sixnd.units import DAYS, USD


@dataclass(frozen=True)
class GrantRow:
    """A phase as allocation committees ask for it. Hours are calendar hours, before the margin."""

    phase: str
    gpu_name: str
    runs: int
    at_once: int  # side by side on a fixed cluster
    waves: int  # of such runs, one after the other
    nodes: int
    gpus: int
    hours_per_run: float
    node_hours: float
    gpu_hours: float
    allocation: float | None  # in the unit of its supercomputer
    storage_bytes: float
    rental_usd: float | None


@dataclass(frozen=True)
class Totals:
    """The phases, one after the other. The margin is in all but the runs, GPUs and work."""

    runs: int
    gpus: int  # the most that are in use at once
    tokens: float
    flops: float
    margin: float
    days: float
    days_p10: float
    days_p90: float
    finish_date: date | None
    margin_days: float | None  # what is left of the deadline, and of the budget
    margin_usd: float | None
    hour_budget: HourBudget | None
    node_hours: float
    gpu_hours: float
    allocation_unit: str | None
    allocation: float | None
    storage_bytes: float
    energy_mwh: float | None
    rental_usd: float | None  # of the GPUs while they train
    has_terms: bool = field(metadata=NOT_IN_JSON)
    held_gpus: int | None  # where one cluster is billed throughout, busy or not
    billed_days: float | None
    invoice_usd: float | None
    due_at_signing_usd: float | None


@dataclass(frozen=True)
class PhasedPlan(Record):
    name: str | None
    phases: tuple[Plan, ...]
    grant: tuple[GrantRow, ...]
    totals: Totals
    notes: tuple[str, ...]
    inputs: Mapping[str, Any]
    plan_file: PlanFile = field(metadata=NOT_IN_JSON, repr=False)


def broken_limits(totals: Totals) -> Iterator[str]:
    if totals.margin_days and totals.margin_days < 0:
        yield (
            "One after the other, the phases miss the deadline by "
            f"{DAYS.show(-totals.margin_days)}."
        )
    if totals.margin_usd and totals.margin_usd < 0:
        yield f"The phases exceed the budget by {USD.show(-totals.margin_usd)}."
    if (hours := totals.hour_budget) and hours.margin < 0:
        yield f"The phases exceed the budget by {in_units(-hours.margin, hours.unit)}."
