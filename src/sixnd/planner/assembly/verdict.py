"""A plan held against its deadline, its budget and its power cap."""

from sixnd.formula import Expr, Worksheet, ceil
from sixnd.planner.results.plan import Verdict
from sixnd.planner.solve.candidate import FLOAT_NOISE, Candidate
from sixnd.site.budget import charged_per_hour, hour_budget, usd_against_budget
from sixnd.units import HOURS_PER_DAY, WHOLE


def gpus_needed(sheet: Worksheet, candidate: Candidate, enough: Candidate | None) -> int | None:
    """The whole GPUs that the deadline asks for, at the speed of a cluster that meets it."""
    deadline_days = candidate.problem.scenario.days
    if not deadline_days:
        return None
    label = "GPUs that the deadline needs"
    basis = enough if enough and enough.meets(deadline_days) else candidate
    if basis.gpus == candidate.gpus and not candidate.problem.scenario.confidence:
        needed = ceil(sheet["gpus"] * sheet["days"] / sheet["deadline_days"])
        return sheet.derive("gpus_needed", needed, WHOLE, label).whole
    needed = ceil(Expr(basis.gpus * basis.planned_days / deadline_days))
    return sheet.enter("gpus_needed", needed.value, WHOLE, label, "solved").whole


def verdict_on(candidate: Candidate) -> Verdict | None:
    scenario, sheet, days = candidate.problem.scenario, candidate.sheet, candidate.planned_days
    cap_kw = scenario.power_mw and scenario.power_mw * 1000
    if not (scenario.days or scenario.has_budget or cap_kw):
        return None

    hours = hour_budget(scenario, charged_per_hour(sheet, scenario) * HOURS_PER_DAY, days)
    margin_days = margin_of(scenario.days, days)
    margin_usd = margin_of(scenario.budget, usd_against_budget(sheet, days))
    margin_kw = margin_of(cap_kw, sheet.known("facility_kw"))
    margins = (margin_days, margin_usd, margin_kw, hours.margin if hours else None)
    speed_up = scenario.days and days / scenario.days
    return Verdict(
        holds=all((margin or 0) >= 0 for margin in margins),
        deadline_days=scenario.days,
        meets_deadline=None if margin_days is None else margin_days >= 0,
        margin_days=margin_days,
        mfu_needed=speed_up and speed_up * sheet["mfu"].value,
        effective_tflops_needed=speed_up and speed_up * sheet["effective_tflops"].value,
        budget_usd=scenario.budget,
        margin_usd=margin_usd,
        hour_budget=hours,
        power_cap_kw=cap_kw,
        margin_kw=margin_kw,
    )


def margin_of(limit: float | None, used: float | None) -> float | None:
    if limit is None or used is None:
        return None
    return 0.0 if abs(limit - used) <= 2 * FLOAT_NOISE * limit else limit - used
