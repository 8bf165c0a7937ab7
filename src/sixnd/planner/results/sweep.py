"""Plans side by side."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sixnd.planner.results.plan import Plan
from sixnd.records import Record


@dataclass(frozen=True)
class SweepPoint:
    """One combination: the index of its plan in `plans`, or why it has none."""

    values: Mapping[str, Any]
    plan_index: int | None
    error: str | None


@dataclass(frozen=True)
class Sweep(Record):
    varied: tuple[str, ...]
    points: tuple[SweepPoint, ...]
    plans: tuple[Plan, ...]

    def plan_at(self, point: SweepPoint) -> Plan | None:
        return None if point.plan_index is None else self.plans[point.plan_index]
