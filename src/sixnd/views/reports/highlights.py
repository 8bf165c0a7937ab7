"""The few figures that head the page and the report, with the one that was solved first."""

from sixnd.planner.results.phases import PhasedPlan
from sixnd.planner.results.plan import Plan
from sixnd.site.allocation import in_units, unit_name
from sixnd.units import COUNT, DAYS, KW, MWH, SHARE, USD, WHOLE, counted
from sixnd.views.render.document import Fact
from sixnd.views.render.wording import rough_share, span

_MOST = 5


def highlights(plan: Plan, *, with_speed: bool = True) -> list[Fact]:
    work, cluster, schedule, cost = plan.work, plan.cluster, plan.schedule, plan.cost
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
    if plan.allocation:
        facts.append(
            Fact("Request", COUNT.show(plan.allocation.amount), unit_name(plan.allocation.unit))
        )
    if cost.has_terms and cost.invoice_usd is not None:
        facts.append(Fact("Invoice", USD.show(cost.invoice_usd), "with storage, as billed"))
    elif cost.rental_usd is not None:
        spread = span(cost.rental_usd_p10, cost.rental_usd_p90, USD.show)
        facts.append(Fact("Rent", USD.show(cost.rental_usd), spread))
    if gpus not in facts:
        facts.append(gpus)
    if with_speed:
        spread = span(speed.mfu_p10, speed.mfu_p90, rough_share)
        facts.append(Fact(f"MFU, {speed.origin}", SHARE.show(speed.mfu), spread))
    if power.facility_kw is not None and power.energy_mwh is not None:
        used = f"{MWH.show(power.energy_mwh)} used"
        facts.append(Fact("Power", KW.show(power.facility_kw), used))
    return facts[:_MOST]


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
