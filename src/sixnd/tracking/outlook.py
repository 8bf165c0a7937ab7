"""When the run will finish, and how that stands against the plan."""

import math
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from typing import Literal

from sixnd.errors import InputError
from sixnd.measurements.speed import product, ratio
from sixnd.messages import Message
from sixnd.planner.problem import Problem
from sixnd.planner.solve.candidate import cluster_sheet
from sixnd.planner.workload import enter_work
from sixnd.reliability.finish import Z90
from sixnd.reliability.goodput import Reliability, reliability
from sixnd.scenario.work import MAX_DAYS
from sixnd.tracking.measured import Measured
from sixnd.tracking.tracked_run import TrackedRun, is_of_size
from sixnd.units import COUNT, DAYS, HOURS, HOURS_PER_DAY, SECONDS_PER_DAY, SECONDS_PER_HOUR

_SAME_WORK_WITHIN = 0.02
_LEAST_STALLS = 0.02  # unsourced: a log that shows no stall has not seen them all
_NEARLY_DONE_DAYS = 1
_MTBFS_TO_BELIEVE = 3  # so long without a restart has a chance of 5% under the failure model

GoodputOrigin = Literal["given", "measured", "modelled", "unknown"]


@dataclass(frozen=True)
class Forecast:
    """From the log's last line on. Dates are on the log's own clock."""

    tokens: float | None
    share_done: float
    step_time_days: float
    goodput: float
    goodput_origin: GoodputOrigin
    days_left: float
    days_left_p10: float
    days_left_p90: float
    finish: datetime | None
    finish_p10: datetime | None
    finish_p90: datetime | None
    usd_left: float | None


@dataclass(frozen=True, kw_only=True)
class Standing:
    """The whole run against the plan and the limits. A margin is what is left over."""

    is_same_model: bool  # as far as the log tells
    planned_days: float | None
    planned_tokens_per_s_per_gpu: float | None
    planned_goodput: float | None
    days_so_far: float | None
    days: float | None
    days_p10: float | None
    days_p90: float | None
    slip_days: float | None
    deadline_days: float | None
    meets_deadline: bool | None
    margin_days: float | None
    usd_so_far: float | None
    rental_usd: float | None
    budget_usd: float | None
    meets_budget: bool | None
    margin_usd: float | None


def forecast(measured: Measured, run: TrackedRun, notes: list[str]) -> Forecast | None:
    tokens, share_done, step_days = _work_left(measured, run, notes)
    if step_days is None or share_done is None:
        return None
    modelled = _modelled(run, step_days)
    goodput, origin = _goodput(run, step_days, modelled, notes)
    days = step_days / goodput
    fast, slow = run.log.spread
    few, many = _stall_range(max(1, measured.restarts or 0))
    stalls = max(1 - goodput, _LEAST_STALLS) if origin != "given" else 0
    low = days * max(0.0, 1 - math.hypot(1 - fast, min(stalls, 1 - goodput) * (1 - few)))
    high = days * (1 + math.hypot(slow - 1, stalls * (many - 1)))
    if modelled and (run.log.span_s or 0) < step_days * SECONDS_PER_DAY and origin != "given":
        high = max(high, step_days / modelled.goodput)  # the rest may go as a typical campaign's

    def date_in(days: float) -> datetime | None:
        seen = run.log.last_seen
        if not seen or days > MAX_DAYS:
            return None
        return seen + timedelta(seconds=round(days * SECONDS_PER_DAY))

    return Forecast(
        tokens=tokens,
        share_done=share_done,
        step_time_days=step_days,
        goodput=goodput,
        goodput_origin=origin,
        days_left=days,
        days_left_p10=low,
        days_left_p90=high,
        finish=date_in(days),
        finish_p10=date_in(low),
        finish_p90=date_in(high),
        usd_left=product(days, _usd_per_day(run)),
    )


def _work_left(
    measured: Measured, run: TrackedRun, notes: list[str]
) -> tuple[float | None, float | None, float | None]:
    """The tokens in all, the share done, and the days inside steps that are left.

    Only the present speed counts, never all the work over the last launch's time.
    """
    plan, seen = run.options.plan, measured.tokens_seen
    own_days = measured.remaining_step_time_days
    own_tokens = product(own_days, SECONDS_PER_DAY, measured.tokens_per_s)
    own_tokens = seen + own_tokens if seen and own_tokens is not None else None
    target = run.options.scenario.tokens
    if not target and plan and own_days is None:
        target = plan.work.tokens
    if target and seen and measured.tokens_per_s:
        if own_tokens and abs(own_tokens / target - 1) > _SAME_WORK_WITHIN:
            notes.append(
                f"The forecast is for {COUNT.show(target)} tokens, but the program's own schedule "
                f"ends at {COUNT.show(own_tokens)}."
            )
        left_s = max(0, target - seen) / measured.tokens_per_s
        return target, min(1, seen / target), left_s / SECONDS_PER_DAY
    share = ratio(seen, own_tokens) or ratio(measured.last_step, measured.total_steps)
    return own_tokens, share and min(1, share), own_days


def _goodput(
    run: TrackedRun, step_days: float, modelled: Reliability | None, notes: list[str]
) -> tuple[float, GoodputOrigin]:
    """A log without a restart says nothing yet of failures, so the failure model caps it.

    A typical campaign's pace stands in only for one that the log does not measure.
    """
    log, options = run.log, run.options
    if options.flags.goodput:
        return options.flags.goodput, "given"
    if log.goodput and (log.launches != 1 or step_days < _NEARLY_DONE_DAYS):
        return log.goodput, "measured"
    if not step_days:
        return 1.0, "unknown"
    seen = log.goodput
    if seen and run.account:  # the log of one launch does not show the waits between jobs
        seen *= min(1, run.account.allocated_fraction or 1)
    span_hours = (log.span_s or 0) / SECONDS_PER_HOUR
    training = 1 - log.evaluation_share  # a measured goodput has this in it already
    if modelled:
        typical = 1 if options.scenario.campaign_factor else modelled.campaign_factor
        cap = modelled.goodput / typical
        if log.speed_holds_stalls:
            return min(1, cap + modelled.lost_shares.get("checkpoints", 0)) * training, "modelled"
        if seen and (seen <= cap or span_hours > _MTBFS_TO_BELIEVE * modelled.mtbf_hours):
            return seen, "measured"
        if modelled.goodput_is_given:
            return modelled.goodput, "given"
        return cap * (1 if seen else min(training, typical)), "modelled"
    if seen:
        notes.append(
            Message(
                "The log spans {} without a restart, so the forecast allows nothing for "
                "failures. Give {--goodput}, or {--gpus} and {--model}.",
                HOURS.show(span_hours),
            )
        )
        return seen, "measured"
    if options.scenario.goodput:
        return options.scenario.goodput, "given"
    notes.append(
        Message(
            "The forecast allows nothing for failures. Give {--goodput}, or {--gpus} and {--model}."
        )
    )
    return training, "measured" if training < 1 else "unknown"


def _modelled(run: TrackedRun, step_days: float) -> Reliability | None:
    problem, params = run.problem, run.log.facts.get("params")
    if not (problem and step_days and run.gpus and (run.size or params)):
        return None
    try:
        if not run.size:  # only the checkpoint's size depends on the model
            problem = Problem.of(problem.scenario.overridden(params=params))
        sheet = cluster_sheet(problem, run.gpus)
        enter_work(sheet, problem.workload())
        sheet.enter("training_days", step_days, DAYS, "Time inside steps", "measured")
        return reliability(sheet, problem.scenario)
    except InputError:
        return None


def _stall_range(restarts: int) -> tuple[float, float]:
    """P10 and P90 of a rate seen this many times, over its mean.

    A gamma distribution, by the approximation of Wilson and Hilferty (1931).
    """
    variance = 1 / (9 * restarts)
    low, high = ((1 - variance + z * math.sqrt(variance)) ** 3 for z in (-Z90, Z90))
    return low, high


def _usd_per_day(run: TrackedRun) -> float | None:
    """With the plan's spares, which are paid for too."""
    plan = run.options.plan
    spares = plan.cost.billed_gpus - plan.cluster.gpus if plan else 0
    billed = run.gpus and run.gpus + spares
    return product(billed, HOURS_PER_DAY, run.price_per_gpu_hour)


def standing(
    measured: Measured, ahead: Forecast | None, run: TrackedRun, notes: list[str]
) -> Standing | None:
    scenario, plan = run.options.scenario, run.options.plan
    if not (plan or scenario.days or scenario.budget):
        return None
    so_far = _days_so_far(measured, ahead, run, notes)
    usd_so_far = measured.spent_usd if run.account else product(so_far, _usd_per_day(run))
    days = days_p10 = days_p90 = rental = None
    if ahead and so_far is not None:
        left = (ahead.days_left, ahead.days_left_p10, ahead.days_left_p90)
        days, days_p10, days_p90 = (so_far + days_left for days_left in left)
    if ahead and usd_so_far is not None and ahead.usd_left is not None:
        rental = usd_so_far + ahead.usd_left
    margin_days = _margin(scenario.days, days, so_far)
    margin_usd = _margin(scenario.budget, rental, usd_so_far)
    if scenario.days and days and days_p90 and days <= scenario.days < days_p90:
        notes.append("The deadline holds at the expected pace, but not at the slow end (P90).")
    return Standing(
        is_same_model=not plan or is_of_size(run.log, plan.work.params),
        planned_days=plan.schedule.days if plan else None,
        planned_tokens_per_s_per_gpu=plan.speed.tokens_per_s_per_gpu if plan else None,
        planned_goodput=plan.reliability.goodput if plan else None,
        days_so_far=so_far,
        days=days,
        days_p10=days_p10,
        days_p90=days_p90,
        slip_days=days - plan.schedule.days if plan and days is not None else None,
        deadline_days=scenario.days,
        meets_deadline=None if margin_days is None else margin_days >= 0,
        margin_days=margin_days,
        usd_so_far=usd_so_far,
        rental_usd=rental,
        budget_usd=scenario.budget,
        meets_budget=None if margin_usd is None else margin_usd >= 0,
        margin_usd=margin_usd,
    )


def _days_so_far(
    measured: Measured, ahead: Forecast | None, run: TrackedRun, notes: list[str]
) -> float | None:
    log, start, seen = run.log, run.options.scenario.start, measured.last_seen
    if start and seen and seen.date() >= start:
        return (seen - datetime.combine(start, time())) / timedelta(days=1)
    if start and seen:
        notes.append(f"The files end before the start date, {start}, so that date is not used.")
    elapsed = ratio(measured.elapsed_hours, HOURS_PER_DAY)
    if run.account or not (ahead and measured.step_time_s):
        return elapsed
    unseen_steps = (log.began_at_step if elapsed else log.last_step) or 0
    if unseen_steps:
        notes.append(
            Message(
                "The files do not time the first {:,} steps, which are taken to have run at "
                "the present pace. Give {--start}, or sacct's output.",
                unseen_steps,
            )
        )
    return (elapsed or 0) + unseen_steps * measured.step_time_s / ahead.goodput / SECONDS_PER_DAY


def _margin(limit: float | None, expected: float | None, used: float | None) -> float | None:
    """Without a forecast, only a limit that is already passed is known."""
    if limit and expected is not None:
        return limit - expected
    return limit - used if limit and used and used > limit else None
