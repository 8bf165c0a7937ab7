"""The figures of a tracked run, each left out where it is unknown."""

from collections.abc import Callable, Iterator
from datetime import datetime

from sixnd.tracking.measured import Measured
from sixnd.tracking.outlook import Forecast, Standing
from sixnd.tracking.tracker import TrackReport
from sixnd.units import COUNT, DAYS, HOURS, MWH, SECONDS, SHARE, USD, WHOLE, counted, three_digits
from sixnd.views.render.document import Fact


def shown(value: float | None, show: Callable[[float], str], form: str = "{}") -> str:
    return "" if value is None else form.format(show(value))


def listed(*words: str, between: str = "; ") -> str:
    return between.join(filter(None, words))


def _counted(count: int | None, noun: str, form: str = "{}") -> str:
    return shown(count, lambda number: counted(number, noun), form)


def _fact(label: str, *figures: str) -> Fact:
    """The first figure that is known, with the others as its remark."""
    first, *rest = [figure for figure in figures if figure] or [""]
    return Fact(label, first, listed(*rest))


def run_facts(report: TrackReport) -> Iterator[Fact]:
    m, ahead = report.measured, report.forecast
    batch = shown(m.global_batch_size, WHOLE.show, "batch {}")
    yield _fact(
        "Run",
        m.program or "",
        shown(m.parameters, COUNT.show, "{} parameters"),
        _counted(m.gpus, "GPU") + (f" ({m.gpu})" if m.gpus and m.gpu else ""),
        m.layout or "",
        batch and batch + shown(m.sequence_length, WHOLE.show, " x {}"),
    )
    yield _fact(
        "Speed",
        shown(m.step_time_s, SECONDS.show, "{} a step"),
        shown(m.tokens_per_s, COUNT.show, "{} tokens/s")
        or shown(m.tokens_per_s_per_gpu, COUNT.show, "{} tokens/s per GPU")
        or shown(m.samples_per_s, COUNT.show, "{} samples/s"),
        shown(m.causal_tflops_per_gpu, three_digits, "{} TFLOP/s per GPU with causal attention"),
    )
    yield _fact(
        "MFU",
        shown(m.mfu, SHARE.show, "{} by 6N"),
        shown(m.causal_mfu, SHARE.show, "{} with causal attention"),
        shown(m.full_attention_mfu, SHARE.show, "{} with full"),
        shown(m.mfu_of_precision_peak, SHARE.show, "{} of the precision's own peak")
        * (m.mfu_of_precision_peak != m.mfu),
        shown(report.predicted.hfu if report.predicted else None, SHARE.show, "HFU {}"),
    )
    printed = listed(
        shown(m.reported_tflops_per_gpu, three_digits, "{} TFLOP/s per GPU"),
        shown(m.reported_tflops_total, three_digits, "{} TFLOP/s in all"),
        shown(m.reported_mfu, SHARE.show, "{} MFU"),
        between=", ",
    )
    yield Fact("As printed", printed, "in the program's own convention")
    yield _fact(
        "Memory",
        shown(m.peak_reserved_gib, three_digits, "{} GiB reserved"),
        shown(m.peak_allocated_gib, three_digits, "{} GiB allocated"),
    )
    step = shown(m.last_step, WHOLE.show, "step {}")
    yield _fact(
        "Done",
        shown(m.tokens_seen, COUNT.show, "{} tokens"),
        step and step + shown(m.total_steps, WHOLE.show, " of {}"),
        shown(ahead.share_done if ahead else None, SHARE.show, "{} of the run"),
        shown(m.skipped_steps or None, WHOLE.show, "{} skipped"),
    )
    yield from _time_and_money(m, ahead)


def _time_and_money(m: Measured, ahead: Forecast | None) -> Iterator[Fact]:
    yield _fact(
        "Goodput",
        shown(m.goodput, SHARE.show),
        shown(m.goodput and m.wall_step_time_s, SECONDS.show, "{} a step by the clock"),
    )
    yield _fact(
        "Checkpoints",
        shown(m.checkpoint_stall_s, SECONDS.show, "{} stall"),
        shown(m.checkpoint_load_s, SECONDS.show, "{} to load"),
    )
    yield _fact("Evaluation", shown(m.evaluation_s, SECONDS.show, "{} each"))
    yield _fact(
        "Jobs",
        shown(m.jobs_run, WHOLE.show),
        _counted(m.node_failures, "node failure"),
        _counted(m.other_failures, "other failure"),
        shown(m.time_limit_ends, WHOLE.show, "{} at the time limit"),
        shown(m.requeues or None, WHOLE.show, "{} requeued"),
    )
    yield _fact(
        "Restarts",
        shown(m.restarts or None, WHOLE.show),
        _counted(m.repeated_steps or None, "step", "{} lost"),
    )
    yield _fact(
        "MTBF",
        shown(m.mtbf_hours, HOURS.show),
        _counted(m.failures if m.mtbf_hours else None, "failure"),
    )
    yield _fact(
        "Time",
        shown(m.elapsed_hours, HOURS.show),
        shown(m.allocated_fraction, SHARE.show, "allocated for {} of it"),
        shown(m.queue_wait_hours, HOURS.show, "{} in the queue"),
    )
    yield _fact(
        "Spent",
        shown(m.spent_usd, USD.show),
        shown(m.gpu_hours, COUNT.show, "{} GPU-hours"),
        shown(m.node_hours, COUNT.show, "{} node-hours"),
        shown(m.energy_mwh, MWH.show),
    )
    if ahead and ahead.step_time_days:
        goodput = f"{ahead.goodput_origin} goodput of {SHARE.show(ahead.goodput)}"
        yield _fact(
            "Left",
            DAYS.show(ahead.days_left),
            f"{DAYS.show(ahead.step_time_days)} inside steps, at a {goodput}"
            * (ahead.goodput_origin != "unknown"),
            shown(ahead.usd_left, USD.show),
        )
        if ahead.finish and ahead.finish_p10 and ahead.finish_p90:
            dates = f"P10-P90: {_moment(ahead.finish_p10)} to {_moment(ahead.finish_p90)}"
            yield Fact("Finish", _moment(ahead.finish), dates)


def _moment(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M}"


def standing_facts(s: Standing) -> Iterator[Fact]:
    so_far = shown(s.days_so_far, DAYS.show, "{} so far")
    yield _fact("Whole run", shown(s.days, DAYS.show), so_far, "" if so_far else "unknown")
    if s.planned_days:
        yield _fact(
            "Planned",
            DAYS.show(s.planned_days),
            shown(s.planned_tokens_per_s_per_gpu, COUNT.show, "{} tokens/s per GPU"),
            shown(s.planned_goodput, SHARE.show, "goodput {}"),
        )
    if s.slip_days is not None:
        yield Fact(
            "Slip", f"{DAYS.show(abs(s.slip_days))} {'late' if s.slip_days > 0 else 'early'}"
        )
    outcomes = {True: "holds", False: "does not hold", None: "cannot be judged from these files"}
    if s.deadline_days:
        yield Fact("Deadline", DAYS.show(s.deadline_days), outcomes[s.meets_deadline])
    if s.usd_so_far is not None:
        spent = f"{USD.show(s.usd_so_far)} from the start until now"
        yield _fact("Rent", shown(s.rental_usd, USD.show), spent)
    if s.budget_usd:
        yield Fact("Budget", USD.show(s.budget_usd), outcomes[s.meets_budget])
