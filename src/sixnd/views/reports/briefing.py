"""What those who pay for a run need first: the question, its limits, and whether to rent or buy."""

from collections.abc import Iterator

from sixnd.planner.results.plan import Plan, Verdict
from sixnd.site.allocation import unit_name
from sixnd.units import COUNT, DAYS, KW, MW, SHARE, USD, three_digits
from sixnd.validation.results import Validation
from sixnd.views.render.document import Document, Paragraph, Section, Table
from sixnd.views.render.wording import DASH, Show, if_known, or_dash, span
from sixnd.views.results.tuning import data_of

_CHOICES = 3
_QUESTIONS = {
    "gpus": "How many GPUs train {model} on {tokens}{limits}?",
    "days": "How long does {model} take to train on {tokens}{limits}?",
    "sizes": "Which cluster should train {model} on {tokens}{limits}?",
    "verdict": "Can we train {model} on {tokens}{limits}?",
    "tokens": "On how many tokens can we train {model}{limits}?",
    "params": "What is the largest model that we can train on {tokens}{limits}?",
    "params and tokens": "What is the best model that we can train{limits}?",
}


def question(plan: Plan) -> str:
    scenario, work = plan.scenario, plan.work
    limits = (
        scenario.gpus and f"with {scenario.gpus:,} x {plan.cluster.gpu_name}",
        scenario.budget and f"for {USD.show(scenario.budget)}",
        scenario.budget_gpu_hours and f"for {COUNT.show(scenario.budget_gpu_hours)} GPU-hours",
        scenario.budget_node_hours and f"for {COUNT.show(scenario.budget_node_hours)} node-hours",
        scenario.days and f"in {DAYS.show(scenario.days)}",
        scenario.power_mw and f"within {MW.show(scenario.power_mw)}",
        scenario.confidence and f"at {SHARE.show(scenario.confidence)} confidence",
    )
    return _QUESTIONS[plan.solved_for].format(
        model=work.model
        if scenario.has_shape
        else f"a model of {COUNT.show(work.params)} parameters",
        tokens=data_of(plan),
        limits="".join(f" {limit}" for limit in limits if limit),
    )


def briefing(plan: Plan) -> Document:
    advice, why = ("", "") if plan.allocation else _rent_or_buy(plan)
    reasons = {"Why this size": _size(plan), f"Rent or buy? {advice}": why}
    return [
        *([_limits(plan, plan.verdict)] if plan.verdict else []),
        *(Section(title, [Paragraph(text)]) for title, text in reasons.items() if text),
    ]


def decision(plan: Plan, record: Validation | None) -> Document:
    """The briefing, with the choices at hand and the ground for trust. Needs the study of sizes."""
    sections = briefing(plan)
    limits = 1 if plan.verdict else 0
    return [*sections[:limits], *_choices(plan), *sections[limits:], *_trust(plan, record)]


def _choices(plan: Plan) -> Document:
    own = next((row for row, size in enumerate(plan.sizes) if size.gpus == plan.cluster.gpus), 0)
    start = max(0, min(own - 1, len(plan.sizes) - _CHOICES))
    rows = [
        {
            "GPUs": f"{size.gpus:,}" + " (this plan)" * (size.gpus == plan.cluster.gpus),
            "Time": DAYS.show(size.days),
            "P10 to P90": span(size.days_p10, size.days_p90, DAYS.show),
            "Rent": if_known(
                size.invoice_usd if plan.cost.has_terms else size.rental_usd, USD.show
            ),
        }
        for size in plan.sizes[start : start + _CHOICES]
    ]
    if len(rows) < 2:
        return []
    return [Section("The same work on other clusters", [Table.of(rows, own - start)])]


def _trust(plan: Plan, record: Validation | None) -> Document:
    scenario, price = plan.scenario, plan.cost.price_per_gpu_hour
    sentences = [_record(plan, record)]
    if price is not None:
        is_typed = scenario.given_price and not scenario.supplier_of(scenario.given_price)
        is_own = scenario.offer and scenario.offer.own
        origin = "as quoted" if is_typed or is_own else "a list price, not a quote"
        sentences.append(f"The rent is {USD.show(price)} per GPU-hour, {origin}.")
    return [Section("How far to trust it", [Paragraph(" ".join(filter(None, sentences)))])]


def _record(plan: Plan, record: Validation | None) -> str:
    """The score that bears on this plan."""
    if plan.scenario.given_speed:
        return "The speed was given, and the ranges do not allow for an error in it."
    if plan.execution.level == "ideal":
        return "This is the textbook sum, with no failures or lost time. Real runs take longer."
    if record is None:
        return ""
    whole = record.campaigns and record.campaigns.whole
    if whole and plan.execution.level == "typical" and not plan.job.is_fine_tune:
        return (
            f"On {whole.campaigns} published campaigns, with their publishers left out of the fit, "
            f"plans like this were off by {whole.error_median:.0%} in GPU-hours at the median, "
            f"and {whole.inside_range:.0%} fell inside their range."
        )
    kind = "fine-tuning" if plan.job.is_fine_tune else "pre-training"
    runs = record.by_kind[kind]
    return (
        f"On {runs.timed_runs:,} published {kind} runs, with their publishers left out of the "
        f"fit, the predicted speed was off by {runs.speed_error_median:.0%} at the median."
    )


def _limits(plan: Plan, verdict: Verdict) -> Section:
    cost, schedule, confidence = plan.cost, plan.schedule, plan.finish.confidence
    rows = []

    def add(label: str, show: Show, limit: float | None, *figures: float | None) -> None:
        if limit:
            *amounts, margin = figures
            shown = [or_dash(amount, show) for amount in amounts]
            rows.append((label, show(limit), *shown, _left_over(margin, show)))

    rents, days = (cost.rental_usd, cost.rental_usd_p90), (schedule.days, schedule.days_p90)
    rents = (cost.billed_rent_usd, cost.billed_rent_usd_p90) if cost.has_terms else rents
    add("Budget", USD.show, verdict.budget_usd, *rents, verdict.margin_usd)
    if hours := verdict.hour_budget:
        used = (each * hours.per_day for each in days)
        add(f"Budget, {unit_name(hours.unit)}", COUNT.show, hours.amount, *used, hours.margin)
    add("Deadline", DAYS.show, verdict.deadline_days, *days, verdict.margin_days)
    add("Power", KW.show, verdict.power_cap_kw, plan.power.facility_kw, None, verdict.margin_kw)
    judged = f"At {SHARE.show(confidence)} confidence" if confidence else "As expected"
    table = Table(("Limit", "Given", "Expected", "P90", judged), rows)
    text = " ".join(_on_margins(plan, verdict))
    return Section("Against the limits", [table, *([Paragraph(text)] if text else [])])


def _left_over(margin: float | None, show: Show) -> str:
    if margin is None:
        return DASH
    if margin == 0:
        return "just met"
    return f"{show(abs(margin))} {'to spare' if margin > 0 else 'over'}"


def _on_margins(plan: Plan, verdict: Verdict) -> Iterator[str]:
    finish, rent = plan.finish, plan.cost.rental_usd
    expected = [USD.show(rent)] if verdict.budget_usd and rent else []
    expected += [DAYS.show(plan.schedule.days)] if verdict.deadline_days else []
    if not expected:
        return
    if not finish.confidence:
        if finish.days_p90 > finish.days_p10:
            yield "The plan is judged by its expected run, and about half of all runs take longer."
    elif verdict.holds and (finish.days_at_confidence or 0) > plan.schedule.days:
        share = SHARE.show(finish.confidence)
        is_sized = plan.solved_for not in ("days", "verdict")
        yield (
            f"The plan is sized so that {share} of runs fit, and not only the average one. So it "
            f"expects to use only {' and '.join(expected)}, and keeps the rest in reserve for slow "
            "training and failures."
            if is_sized
            else f"The limits hold for at least {share} of runs, and not only the average one."
        )
    if finish.chance_of_deadline is not None:
        yield f"The chance of meeting the deadline is {finish.chance_of_deadline:.0%}."
    if verdict.budget_usd:
        yield "The budget covers the GPUs as they are billed, spares included, and no storage."


def _size(plan: Plan) -> str:
    scenario, scaling = plan.scenario, plan.scaling
    if plan.solved_for != "params and tokens" or scaling is None or scenario.tokens_per_param:
        return ""
    best = f"the best size is {COUNT.show(scaling.optimal_params)} parameters"
    balance = f"{three_digits(scaling.tokens_per_param)} tokens per parameter"
    if scenario.inference_tokens and scaling.compute_overhead is not None:
        reason = (
            f"The model is to serve {COUNT.show(scenario.inference_tokens)} tokens, and a smaller "
            "one serves them for less. So it is smaller than the optimum for training compute "
            f"alone, and trains for longer: {balance}. With serving counted, {best}"
        )
    else:
        reason = f"The model gets {balance}. For this compute, {best}"
    return f"{reason}, by the scaling law of {scaling.law_source}."


def _rent_or_buy(plan: Plan) -> tuple[str, str]:
    """The advice and its reasons, or nothing where a price is unknown."""
    cost, scenario = plan.cost, plan.scenario
    if plan.job.is_fine_tune or scenario.offer:
        return "", ""
    if cost.total_usd is None or cost.capex_usd is None or cost.owned_usd is None:
        return "", ""
    even, busy = cost.break_even_utilization, SHARE.show(scenario.utilization)
    capital = f"Buying the cluster takes {USD.show(cost.capex_usd)} up front"
    if even is None or even > 1:
        return "Rent", f"{capital}, and at these prices never pays, however busy it is."
    pays = (
        f"It pays only with work for over {SHARE.show(even)} of its "
        f"{scenario.depreciation_years:g}-year life"
    )
    if even > scenario.utilization:
        return "Rent", f"{capital}. {pays}, and this plan assumes {busy}."
    is_beyond_budget = scenario.budget and cost.capex_usd > scenario.budget
    advice = "Rent, on this budget" if is_beyond_budget else "Buy only if more runs will follow"
    months = cost.break_even_months
    repaid = f", and the capital would be repaid in {three_digits(months)} months" if months else ""
    return advice, (
        f"{capital}. {pays}. At the {busy} assumed, this run would cost "
        f"{USD.show(cost.owned_usd)} against {USD.show(cost.total_usd)} rented with storage"
        f"{repaid}."
    )
