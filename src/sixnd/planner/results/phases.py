"""A run in phases, and what they come to together."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import date
from typing import Any

from sixnd.planner.results.plan import Plan
from sixnd.records import NOT_IN_JSON, Record
from sixnd.scenario.plan_file import PlanFile
from sixnd.units import DAYS, USD


@dataclass(frozen=True)
class GrantRow:
    """A phase as allocation committees ask for it. Hours are calendar hours, before the margin."""

    phase: str
    gpu_name: str
    runs: int
    nodes: int
    gpus: int
    hours_per_run: float
    node_hours: float
    gpu_hours: float
    storage_bytes: float
    rental_usd: float | None


@dataclass(frozen=True)
class Totals:
    """All runs, one after the other. The margin is in every figure but runs, GPUs and the work."""

    runs: int
    gpus: int  # of the largest phase
    tokens: float
    flops: float
    margin: float
    days: float
    days_p10: float
    days_p90: float
    finish_date: date | None
    margin_days: float | None  # what is left of the deadline, and of the budget
    margin_usd: float | None
    node_hours: float
    gpu_hours: float
    storage_bytes: float
    energy_mwh: float | None
    rental_usd: float | None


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
