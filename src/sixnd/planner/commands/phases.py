"""A run in phases (ablations, the main run, an extension), and what they come to together."""

from collections.abc import Callable, Iterator, Sequence

from sixnd.errors import NoPlanError
from sixnd.messages import Message, flags
from sixnd.planner.assembly.verdict import margin_of
from sixnd.planner.commands.shared_cluster import on_shared_cluster, solve_phase
from sixnd.planner.results.phases import GrantRow, PhasedPlan, Totals, broken_limits
from sixnd.planner.results.plan import Plan
from sixnd.reliability.finish import date_after
from sixnd.scenario.plan_file import Phase, PlanFile, stored_form
from sixnd.units import DAYS, HOURS_PER_DAY

_WASTEFUL = 0.5  # of the best phase's utilisation


def plan_phases(plan_file: PlanFile) -> PhasedPlan:
    placed = on_shared_cluster(plan_file)
    plans = tuple(map(solve_phase, placed.phases))
    rows = tuple(map(_grant_row, placed.phases, plans))
    totals = _totals(plans, rows, plan_file)
    notes = (*broken_limits(totals), *_doubts(plan_file, plans))
    name, inputs = plan_file.scenario.name, stored_form(plan_file)
    phased = PhasedPlan(name, plans, rows, totals, notes, inputs, plan_file)
    deadline_days = plan_file.scenario.days
    if placed is not plan_file and deadline_days and totals.days > deadline_days:
        raise NoPlanError(
            f"no shared cluster finishes the phases in {DAYS.show(deadline_days)}. The nearest "
            f"plan takes {DAYS.show(totals.days)} on {totals.gpus:,} GPUs.",
            phased,
        )
    return phased


def _grant_row(phase: Phase, plan: Plan) -> GrantRow:
    hours, rental_usd = plan.schedule.days * HOURS_PER_DAY, plan.cost.rental_usd
    return GrantRow(
        phase=phase.name,
        gpu_name=plan.cluster.gpu_name,
        runs=phase.runs,
        nodes=plan.cluster.nodes,
        gpus=plan.cluster.gpus,
        hours_per_run=hours,
        node_hours=phase.runs * plan.cluster.nodes * hours,
        gpu_hours=phase.runs * plan.schedule.gpu_hours,
        storage_bytes=phase.runs * plan.reliability.checkpoint_storage_bytes,
        rental_usd=rental_usd and phase.runs * rental_usd,
    )


def _totals(plans: Sequence[Plan], rows: Sequence[GrantRow], plan_file: PlanFile) -> Totals:
    margin, limits = plan_file.margin, plan_file.scenario

    def summed(of: Callable[[Plan], float]) -> float:
        return sum(row.runs * of(plan) for row, plan in zip(rows, plans, strict=True))

    def if_known(of: Callable[[Plan], float | None]) -> float | None:
        if any(of(plan) is None for plan in plans):
            return None
        return summed(lambda plan: of(plan) or 0) * (1 + margin)

    days = summed(lambda plan: plan.schedule.days) * (1 + margin)
    rental_usd = if_known(lambda plan: plan.cost.rental_usd)
    # One team's phases are fast or slow together, so their percentiles add.
    return Totals(
        runs=sum(row.runs for row in rows),
        gpus=max(row.gpus for row in rows),
        tokens=summed(lambda plan: plan.work.tokens),
        flops=summed(lambda plan: plan.work.flops),
        margin=margin,
        days=days,
        finish_date=date_after(limits.start, days),
        margin_days=margin_of(limits.days, days),
        margin_usd=margin_of(limits.budget, rental_usd),
        days_p10=summed(lambda plan: plan.schedule.days_p10) * (1 + margin),
        days_p90=summed(lambda plan: plan.schedule.days_p90) * (1 + margin),
        node_hours=sum(row.node_hours for row in rows) * (1 + margin),
        gpu_hours=sum(row.gpu_hours for row in rows) * (1 + margin),
        storage_bytes=sum(row.storage_bytes for row in rows) * (1 + margin),
        energy_mwh=if_known(lambda plan: plan.power.energy_mwh),
        rental_usd=rental_usd,
    )


def _doubts(plan_file: PlanFile, plans: Sequence[Plan]) -> Iterator[str]:
    best = max(plan.speed.mfu_causal_attention for plan in plans)
    for phase, plan in zip(plan_file.phases, plans, strict=True):
        if kept := [name for name in plan_file.overrides if name in phase.overrides]:
            yield Message(
                "{} keeps its own {}; add {--phase} to override that.", phase.name, flags(kept)
            )
        is_slow = plan.layout and plan.speed.mfu_causal_attention < _WASTEFUL * best
        if is_slow and "gpus" not in phase.overrides:
            yield (
                f"{phase.name} reaches only {plan.speed.mfu:.0%} MFU on the shared "
                f"{plan.cluster.gpus:,} GPUs. It may cost far less with fewer `gpus` of its own."
            )
