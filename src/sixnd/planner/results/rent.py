"""The places that can run one job, the cheapest first."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from sixnd.records import NOT_IN_JSON, Record
from sixnd.scenario.plan_file import PlanFile

Cause: TypeAlias = Literal[
    "memory", "deadline", "budget", "size", "network", "software", "price", "dear"
]


@dataclass(frozen=True, kw_only=True)
class RankedOffer:
    """The job on one machine. `plan` with this `machine`, `gpus` and `spot` gives it in full."""

    machine: str
    provider: str
    gpu: str
    gpu_name: str
    gpus: int
    nodes: int
    billed_gpus: int
    spot: bool
    own: bool
    framework: str
    mfu: float
    days: float
    days_p90: float
    billed_days: float
    evictions: float | None  # expected, on spot nodes
    price_per_gpu_hour: float
    price_date: str | None
    invoice_usd: float
    invoice_usd_p90: float
    due_at_signing_usd: float | None
    marks: tuple[str, ...]  # why the price or the speed may not hold


@dataclass(frozen=True)
class Exclusion:
    machine: str
    provider: str
    spot: bool
    own: bool
    cause: Cause
    reason: str


@dataclass(frozen=True, kw_only=True)
class Rentals(Record):
    model: str
    method: str
    tokens: float
    deadline_days: float | None
    offers: tuple[RankedOffer, ...]
    faster: tuple[RankedOffer, ...]  # than the cheapest; none of them is beaten in both ways
    excluded: tuple[Exclusion, ...]
    notes: tuple[str, ...]
    inputs: Mapping[str, Any]
    top: int = field(metadata=NOT_IN_JSON)  # how many a screen shows
    plan_file: PlanFile = field(metadata=NOT_IN_JSON, repr=False)
