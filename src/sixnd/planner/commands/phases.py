"""A run in phases (ablations, the main run, an extension), and what they come to together."""

import math
from collections.abc import Callable, Iterator, Sequence

from sixnd.errors import NoPlanError
from sixnd.messages import Message, flags
from sixnd.planner.assembly.programme import held_cluster, runs_at_once
from sixnd.planner.assembly.verdict import margin_of
from sixnd.planner.commands.shared_cluster import on_shared_cluster, solve_phase
from sixnd.planner.results.phases import GrantRow, PhasedPlan, Totals, broken_limits
from sixnd.planner.results.plan import Plan
from sixnd.reliability.finish import date_after
from sixnd.scenario.inputs import Scenario
from sixnd.scenario.plan_file import Phase, PlanFile, stored_form
from sixnd.site.allocation import GPU_HOUR
from sixnd.site.budget import hour_budget, usd_against_budget
from sixnd.units import DAYS, HOURS_PER_DAY, shown_in

_WASTEFUL = 0.5  # of the best phase's utilisation


def plan_phases(plan_file: PlanFile) -> PhasedPlan:
    placed = on_shared_cluster(plan_file)
    plans = tuple(map(solve_phase, placed.phases))
    rows = tuple(
        _grant_row(phase, plan, plan_file.scenario)
        for phase, plan in zip(placed.phases, plans, strict=True)
    )
    totals = _totals(plans, rows, plan_file)
    with shown_in(plan_file.scenario.money):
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


def _grant_row(phase: Phase, plan: Plan, shared: Scenario) -> GrantRow:
    hours, rental_usd = plan.schedule.days * HOURS_PER_DAY, plan.cost.rental_usd
    at_once = runs_at_once(plan, phase.runs, shared)
    return GrantRow(
        phase=phase.name,
        gpu_name=plan.cluster.gpu_name,
        runs=phase.runs,
        at_once=at_once,
        waves=math.ceil(phase.runs / at_once),
        nodes=plan.cluster.nodes,
        gpus=plan.cluster.gpus,
        hours_per_run=hours,
        node_hours=phase.runs * plan.cluster.nodes * hours,
        gpu_hours=phase.runs * plan.schedule.gpu_hours,
        allocation=plan.allocation.amount * phase.runs if plan.allocation else None,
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

    def calendar(name: str) -> float:
        """One team's phases are fast or slow together, so their percentiles add."""
        waves = zip(rows, plans, strict=True)
        return sum(row.waves * float(getattr(plan.schedule, name)) for row, plan in waves) * (
            1 + margin
        )

    days, p10, p50, p90 = map(calendar, ("days", "days_p10", "days_p50", "days_p90"))
    storage_tb = summed(lambda plan: plan.cost.storage_tb or 0)
    held = held_cluster(plans, limits, (days, p10, p50, p90), storage_tb)
    has_terms = any(plan.cost.has_terms for plan in plans)
    rental_usd = if_known(lambda plan: plan.cost.rental_usd)
    budgeted_usd = usd_against_budget(held, days) if held and has_terms else rental_usd
    units = {plan.allocation.unit if plan.allocation else None for plan in plans}
    unit = units.pop() if len(units) == 1 else None
    node_hours = sum(row.node_hours for row in rows) * (1 + margin)
    gpu_hours = sum(row.gpu_hours for row in rows) * (1 + margin)
    allocation = sum(row.allocation or 0 for row in rows) * (1 + margin) if unit else None
    charged_gpu_hours = allocation if allocation and unit == GPU_HOUR else gpu_hours
    budgeted_hours = charged_gpu_hours if limits.budget_gpu_hours else node_hours
    return Totals(
        runs=sum(row.runs for row in rows),
        gpus=max(row.gpus * row.at_once for row in rows),
        tokens=summed(lambda plan: plan.work.tokens - plan.workload.tokens_done),
        flops=summed(lambda plan: plan.work.flops),
        margin=margin,
        days=days,
        finish_date=date_after(limits.start, days),
        margin_days=margin_of(limits.days, days),
        margin_usd=margin_of(limits.budget, budgeted_usd),
        hour_budget=hour_budget(limits, budgeted_hours / days, days),
        days_p10=p10,
        days_p90=p90,
        node_hours=node_hours,
        gpu_hours=gpu_hours,
        allocation_unit=unit,
        allocation=allocation,
        storage_bytes=sum(row.storage_bytes for row in rows) * (1 + margin),
        energy_mwh=if_known(lambda plan: plan.power.energy_mwh),
        rental_usd=rental_usd,
        has_terms=has_terms,
        held_gpus=held["billed_gpus"].whole if held else None,
        billed_days=held.known("billed_days") if held else None,
        invoice_usd=held.known("invoice_usd")
        if held
        else if_known(lambda plan: plan.cost.invoice_usd),
        due_at_signing_usd=held.known("due_at_signing_usd") if held else None,
    )


def _doubts(plan_file: PlanFile, plans: Sequence[Plan]) -> Iterator[str]:
    best = max(plan.speed.mfu_causal_attention for plan in plans)
    for phase, plan in zip(plan_file.phases, plans, strict=True):
        if kept := [name for name in plan_file.overrides if name in phase.overrides]:
            yield Message(
                "{} keeps its own {}; add {--phase} to override that.", phase.name, flags(kept)
            )
        if plan.cluster.gpus > (plan_file.scenario.gpus or math.inf):
            yield f"{phase.name} has more GPUs than the cluster's {plan_file.scenario.gpus:,}."
        is_slow = plan.layout and plan.speed.mfu_causal_attention < _WASTEFUL * best
        if is_slow and "gpus" not in phase.overrides:
            yield (
                f"{phase.name} reaches only {plan.speed.mfu:.0%} MFU on the shared "
                f"{plan.cluster.gpus:,} GPUs. It may cost far less with fewer `gpus` of its own."
            )
