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

    @property
    def cheapest(self) -> SweepPoint | None:
        """By invoice, where points differ in that, do the same work, and keep their limits."""
        if len({(plan.work.model, plan.work.params, plan.work.tokens) for plan in self.plans}) > 1:
            return None
        invoices = {
            index: plan.cost.invoice_usd
            for index, plan in enumerate(self.plans)
            if plan.cost.invoice_usd
            and plan.memory.fits
            and (not plan.verdict or plan.verdict.holds)
        }
        if len(set(invoices.values())) < 2:
            return None
        least = min(invoices, key=lambda index: invoices[index])
        return next(point for point in self.points if point.plan_index == least)
