"""What a plan says of its rent, its invoice and its allocation."""

from collections.abc import Iterator

from sixnd.planner.results.plan import Plan
from sixnd.site.allocation import GPU_HOUR, NODE_HOUR, Allocation, in_units
from sixnd.site.budget import HourBudget
from sixnd.units import COUNT, DAYS, SECONDS, SHARE, USD, counted
from sixnd.views.render.document import Fact
from sixnd.views.render.wording import if_known


def for_what(plan: Plan) -> str:
    """The headline's last clause."""
    cost, offer = plan.cost, plan.scenario.offer
    if offer and offer.billing_unit and plan.allocation:
        return f", for {in_units(plan.allocation.amount, plan.allocation.unit)} on {offer.title}"
    if cost.has_terms:
        return if_known(cost.invoice_usd, lambda usd: f", for an invoice of {USD.show(usd)}")
    return if_known(cost.rental_usd, lambda usd: f", for {USD.show(usd)} in rent")


def counts_its_own_way(plan: Plan) -> bool:
    """Whether the request is in GPU-hours, beside which another count of them would confuse."""
    return plan.allocation is not None and plan.allocation.unit == GPU_HOUR


def exceeded(budget: HourBudget | None) -> list[str]:
    if not budget or budget.margin >= 0:
        return []
    limit = in_units(budget.amount, budget.unit)
    return [f"the budget of {limit} is exceeded by {COUNT.show(-budget.margin)}"]


def payment_facts(plan: Plan) -> Iterator[Fact]:
    if plan.allocation:
        yield from _allocation(plan, plan.allocation)
    cost = plan.cost
    if cost.rental_usd is None:
        return
    amounts = cost.rental_usd, cost.rental_usd_p90, cost.rental_usd_per_hour
    rent, p90, hourly = (if_known(usd, USD.show) for usd in amounts)
    price = f"{if_known(cost.price_per_gpu_hour, USD.show)} per GPU-hour ({_origin(plan)})"
    late = f"; P90 {p90}" if p90 != rent and not cost.has_terms else ""
    yield Fact(
        "Rent, as used" if (cost.idle_usd or 0) >= 0.01 else "Rent",
        rent,
        f"{hourly} an hour{_extra_gpus(plan)} at {price}{late}",
    )
    if cost.has_terms:
        yield from invoice_facts(plan)


def invoice_facts(plan: Plan) -> Iterator[Fact]:
    cost, scenario = plan.cost, plan.scenario
    fees = f", and {USD.show(scenario.fees)} of fees" if scenario.fees else ""
    billed = f"GPUs and storage for {if_known(cost.billed_days, DAYS.show)}{fees}"
    if cost.idle_days and cost.idle_usd and cost.idle_usd >= 0.01:
        billed += f"; idle for {DAYS.show(cost.idle_days)} ({USD.show(cost.idle_usd)})"
    yield Fact("Invoice", if_known(cost.invoice_usd, USD.show), billed)
    if cost.due_at_signing_usd:
        share = f"{SHARE.show(scenario.prepay or 0)} of the invoice"
        yield Fact("At signing", USD.show(cost.due_at_signing_usd), share)
    p90 = f"at P90, {DAYS.show(plan.schedule.days_p90)}"
    if cost.overrun_usd:
        whole = if_known(cost.invoice_usd_p90, USD.show)
        yield Fact("Overrun", USD.show(cost.overrun_usd), f"{p90}, the invoice is {whole}")
    elif plan.schedule.days_p90 > plan.schedule.days:
        yield Fact("Overrun", "none", f"{p90}, the run still ends within the term")


def _origin(plan: Plan) -> str:
    scenario = plan.scenario
    if not scenario.given_price:
        return "default"
    return scenario.supplier_of(scenario.given_price) or "given"


def _extra_gpus(plan: Plan) -> str:
    """Names what is billed and does not train."""
    cluster, billed = plan.cluster, plan.cost.billed_gpus
    spares = cluster.spare_nodes * cluster.gpus_per_node
    extras = {"spare": spares, "unused": billed - cluster.gpus - spares}
    named = " and ".join(f"{count:,} {kind}" for kind, count in extras.items() if count)
    return f" for {billed:,} GPUs, {named}," if named else ""


def _allocation(plan: Plan, allocation: Allocation) -> Iterator[Fact]:
    parts = []
    if allocation.unit != NODE_HOUR:
        rate = allocation.amount / allocation.node_hours
        parts.append(f"{in_units(allocation.node_hours, NODE_HOUR)}, at {rate:g} each")
    if COUNT.show(allocation.amount_p90) != COUNT.show(allocation.amount):
        parts.append(f"ask for {COUNT.show(allocation.amount_p90)} to cover P90")
    yield Fact("Request", in_units(allocation.amount, allocation.unit), "; ".join(parts))
    if allocation.jobs > 1 and allocation.max_job_hours:
        restart = SECONDS.show(plan.reliability.restart_seconds)
        counts = "in the given goodput" if plan.reliability.goodput_is_given else f"of {restart}"
        restarts = f"{counted(allocation.jobs - 1, 'restart')} {counts}"
        about = f"of up to {allocation.max_job_hours:g} h, with {restarts}; queueing comes on top"
        yield Fact("Chain", counted(allocation.jobs, "job"), about)
