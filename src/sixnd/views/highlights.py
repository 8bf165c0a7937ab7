"""The few figures that head the page and the report, with the one that was solved first."""

from collections.abc import Callable

from sixnd.planner.phases import PhasedPlan
from sixnd.planner.result import Plan
from sixnd.units import COUNT, DAYS, KW, MWH, SHARE, USD, WHOLE
from sixnd.views.document import Fact

_MOST = 5


def highlights(plan: Plan) -> list[Fact]:
    work, cluster, schedule, cost = plan.work, plan.cluster, plan.schedule, plan.cost
    speed, power = plan.speed, plan.power
    gpus = Fact(
        "GPUs",
        WHOLE.show(cluster.gpus),
        f"{cluster.nodes:,} {'node' if cluster.nodes == 1 else 'nodes'}"
        + (f", {cluster.spare_nodes:,} spare" if cluster.spare_nodes else ""),
    )
    time = Fact(
        "Time", DAYS.show(schedule.days), span(DAYS.show, schedule.days_p10, schedule.days_p90)
    )
    model = Fact("Model", COUNT.show(work.params), "parameters")
    tokens = Fact("Tokens", COUNT.show(work.tokens), f"{work.steps:,} steps")
    facts = {
        "gpus": [gpus, time],
        "tokens": [tokens, gpus, time],
        "params": [model, gpus, time],
        "params and tokens": [model, tokens, time],
    }.get(plan.solved_for, [time, gpus])
    if cost.rental_usd is not None:
        spread = span(USD.show, cost.rental_usd_p10 or 0, cost.rental_usd_p90 or 0)
        facts.append(Fact("Rent", USD.show(cost.rental_usd), spread))
    spread = span("{:.0%}".format, speed.mfu_p10, speed.mfu_p90)
    facts.append(Fact(f"MFU, {speed.origin}", SHARE.show(speed.mfu), spread))
    if power.facility_kw is not None and power.energy_mwh is not None:
        facts.append(
            Fact("Power", KW.show(power.facility_kw), f"{MWH.show(power.energy_mwh)} used")
        )
    return facts[:_MOST]


def phased_highlights(phased: PhasedPlan) -> list[Fact]:
    totals = phased.totals
    margin = f"with a margin of {SHARE.show(totals.margin)}" if totals.margin else ""
    facts = [
        Fact("GPU-hours", COUNT.show(totals.gpu_hours), margin),
        Fact("Time", DAYS.show(totals.days), span(DAYS.show, totals.days_p10, totals.days_p90)),
        Fact("GPUs", WHOLE.show(totals.gpus), "in the largest phase"),
        Fact("Runs", WHOLE.show(totals.runs), f"{COUNT.show(totals.tokens)} tokens in all"),
    ]
    if totals.rental_usd is not None:
        facts.append(Fact("Rent", USD.show(totals.rental_usd), margin))
    return facts


def span(show: Callable[[float], str], low: float, high: float) -> str:
    """A range with its unit said once, or nothing where the two ends read the same."""
    start, end = show(low), show(high)
    if start == end:
        return ""
    number, _, unit = start.partition(" ")
    return f"{number if unit and end.endswith(unit) else start} to {end}"
