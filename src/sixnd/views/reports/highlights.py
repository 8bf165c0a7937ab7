"""The few figures that head the page and the report, with the one that was solved first."""

from dataclasses import replace

from sixnd.planner.results.phases import PhasedPlan
from sixnd.planner.results.plan import Plan
from sixnd.reliability.goodput import NO_PROGRESS_GOODPUT
from sixnd.site.allocation import in_units, unit_name
from sixnd.units import COUNT, DAYS, GPU_BYTES, KW, MWH, SHARE, USD, WHOLE, counted
from sixnd.views.render.document import Fact
from sixnd.views.render.wording import if_known, rough_share, span

_MOST = 5


def is_bad_news(plan: Plan) -> bool:
    breaks_limit = plan.verdict is not None and not plan.verdict.holds
    return breaks_limit or not plan.memory.fits or plan.reliability.goodput < NO_PROGRESS_GOODPUT


def highlights(plan: Plan, *, with_speed: bool = True) -> list[Fact]:
    work, cluster, schedule = plan.work, plan.cluster, plan.schedule
    speed, power = plan.speed, plan.power
    spare = f", {cluster.spare_nodes:,} spare" if cluster.spare_nodes else ""
    gpus = Fact("GPUs", WHOLE.show(cluster.gpus), counted(cluster.nodes, "node") + spare)
    time = Fact(
        "Time", DAYS.show(schedule.days), span(schedule.days_p10, schedule.days_p90, DAYS.show)
    )
    model = Fact("Model", COUNT.show(work.params), "parameters")
    tokens = Fact("Tokens", COUNT.show(work.tokens), f"{work.steps:,} steps")
    facts = {
        "gpus": [gpus, time],
        "tokens": [tokens, gpus, time],
        "params": [model, gpus, time],
        "params and tokens": [model, tokens, time],
    }.get(plan.solved_for, [time, gpus])
    if plan.job.is_fine_tune and (peak := plan.memory.peak_bytes):
        room = f"of {GPU_BYTES.show(plan.memory.usable_bytes)} on each GPU"
        gpus = replace(gpus, remark=cluster.gpu_name)
        facts = [Fact("Memory", GPU_BYTES.show(peak), room), time, gpus]
    facts += _payment(plan)
    if gpus not in facts:
        facts.append(gpus)
    if plan.job.is_fine_tune:
        return facts
    if with_speed:
        spread = span(speed.mfu_p10, speed.mfu_p90, rough_share)
        facts.append(Fact(f"MFU, {speed.origin}", SHARE.show(speed.mfu), spread))
    if power.facility_kw is not None and power.energy_mwh is not None:
        used = f"{MWH.show(power.energy_mwh)} used"
        facts.append(Fact("Power", KW.show(power.facility_kw), used))
    return facts[:_MOST]


def _payment(plan: Plan) -> list[Fact]:
    """What the headline gives as the price."""
    cost, allocation, offer = plan.cost, plan.allocation, plan.scenario.offer
    if allocation and offer and offer.billing_unit:
        late = f"{unit_name(allocation.unit)}; P90 {COUNT.show(allocation.amount_p90)}"
        return [Fact("Request", COUNT.show(allocation.amount), late)]
    if cost.has_terms and cost.invoice_usd is not None:
        late = if_known(cost.invoice_usd_p90, lambda usd: f"P90 {USD.show(usd)}")
        return [Fact("Invoice", USD.show(cost.invoice_usd), late)]
    spread = span(cost.rental_usd_p10, cost.rental_usd_p90, USD.show)
    return [] if cost.rental_usd is None else [Fact("Rent", USD.show(cost.rental_usd), spread)]


def phased_highlights(phased: PhasedPlan) -> list[Fact]:
    totals = phased.totals
    margin = f"with a margin of {SHARE.show(totals.margin)}" if totals.margin else ""
    facts = [
        Fact("Request", in_units(totals.allocation, totals.allocation_unit), margin)
        if totals.allocation and totals.allocation_unit
        else Fact("GPU-hours", COUNT.show(totals.gpu_hours), margin),
        Fact("Time", DAYS.show(totals.days), span(totals.days_p10, totals.days_p90, DAYS.show)),
        Fact("GPUs", WHOLE.show(totals.gpus), "at most"),
        Fact("Runs", WHOLE.show(totals.runs), f"{COUNT.show(totals.tokens)} tokens in all"),
    ]
    if totals.has_terms and totals.invoice_usd is not None:
        facts.append(Fact("Invoice", USD.show(totals.invoice_usd), margin))
    elif totals.rental_usd is not None:
        facts.append(Fact("Rent", USD.show(totals.rental_usd), margin))
    return facts
