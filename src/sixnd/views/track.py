"""A tracked run: its pace in a sentence, the figures, why launches ended, and what is normal."""

from collections.abc import Callable, Iterator
from datetime import datetime

from sixnd.step.predict import TIME_PARTS
from sixnd.step.ranking import name_layout
from sixnd.tracking.measured import Measured
from sixnd.tracking.outlook import Forecast, Standing
from sixnd.tracking.tracker import Ending, TrackReport
from sixnd.tracking.yardstick import Predicted
from sixnd.units import COUNT, DAYS, HOURS, MWH, SECONDS, SHARE, USD, WHOLE, three_digits
from sixnd.views.document import (
    Document,
    Fact,
    Facts,
    Headline,
    Paragraph,
    Section,
    Table,
    notes_section,
)

_MAX_ENDINGS = 12
_SMALL_PART = 0.002
_WORTH_ASKING_FOR = {
    "tokens_per_s_per_gpu": "tokens/s per GPU",
    "mfu": "MFU",
    "predicted": "whether the speed is normal",
    "forecast": "the finish",
    "spent_usd": "the money spent",
}


def describe(report: TrackReport) -> Document:
    if report.by_run:
        return [_runs(report), *notes_section(report.notes)]
    facts = [fact for fact in _facts(report) if fact.value]
    document = [Section("", [Headline(_headline(report))])]
    document += [Section("", [Facts(facts)])] if facts else []
    if report.against_plan:
        document.append(Section("Against the plan", [Facts(list(_standing(report.against_plan)))]))
    if report.endings:
        document.append(_endings(report.endings))
    if report.predicted:
        document.append(_normal(report.predicted))
    return [*document, *notes_section(report.notes), *_hints(report)]


def _shown(value: float | None, show: Callable[[float], str], form: str = "{}") -> str:
    return "" if value is None else form.format(show(value))


def _listed(*words: str, between: str = "; ") -> str:
    return between.join(filter(None, words))


def _counted(count: int | None, one: str, many: str = "") -> str:
    return "" if count is None else f"{count:,} {one if count == 1 else many or one + 's'}"


def _fact(label: str, *figures: str) -> Fact:
    """The first figure that is known, with the others as its remark."""
    first, *rest = [figure for figure in figures if figure] or [""]
    return Fact(label, first, _listed(*rest))


def _headline(report: TrackReport) -> str:
    measured, ahead = report.measured, report.forecast
    pace = (
        _shown(measured.tokens_per_s_per_gpu, COUNT.show, "{} tokens/s per GPU")
        or _shown(measured.step_time_s, SECONDS.show, "{} a step")
        or _shown(measured.samples_per_s, COUNT.show, "{} samples/s")
    )
    if not pace:
        return _without_pace(report)
    pace += _shown(measured.mfu, SHARE.show, " ({} MFU)")
    if ahead and not ahead.step_time_days:
        return f"The run is complete. It ran at {pace}."
    finish = ""
    if ahead:
        date = f", on {ahead.finish:%Y-%m-%d}" if ahead.finish else ""
        finish = f", and finishes in {DAYS.show(ahead.days_left)}{_range(ahead)}{date}"
    return _listed(
        f"Training runs at {pace}{finish}.", *_verdicts(report.against_plan), between=" "
    )


def _without_pace(report: TrackReport) -> str:
    measured = report.measured
    if measured.jobs_run:
        used = _shown(measured.gpu_hours, COUNT.show, "{} GPU-hours")
        used = used or _shown(measured.node_hours, COUNT.show, "{} node-hours")
        used = (f" used {used}" if used else " ran") + _shown(measured.spent_usd, USD.show, " ({})")
        jobs = f"{_counted(measured.jobs_run, 'job')}{used}."
        return _listed(jobs, *_verdicts(report.against_plan), between=" ")
    if causes := [ending for ending in report.endings if ending.description]:
        return f"The files give no speed, but show {_cause(causes[-1])}."
    reached = _shown(measured.last_step, WHOLE.show, "The run is at step {}, but the")
    return f"{reached or 'The'} files give no speed."


def _range(ahead: Forecast) -> str:
    low, high = DAYS.show(ahead.days_left_p10), DAYS.show(ahead.days_left_p90)
    if low == high:
        return ""
    same_unit = low.split()[-1] == high.split()[-1] == DAYS.show(ahead.days_left).split()[-1]
    return f" (P10-P90: {' to '.join(end.split()[0] if same_unit else end for end in (low, high))})"


def _verdicts(standing: Standing | None) -> Iterator[str]:
    if standing and standing.margin_days is not None:
        outcome = "holds" if standing.meets_deadline else "is missed"
        yield f"The deadline {outcome} by {DAYS.show(abs(standing.margin_days))}."
    if standing and standing.margin_usd is not None:
        outcome = "holds" if standing.meets_budget else "is passed"
        yield f"The budget {outcome} by {USD.show(abs(standing.margin_usd))}."


def _facts(report: TrackReport) -> Iterator[Fact]:
    m, ahead = report.measured, report.forecast
    batch = _shown(m.global_batch_size, WHOLE.show, "batch {}")
    yield _fact(
        "Run",
        m.program or "",
        _shown(m.parameters, COUNT.show, "{} parameters"),
        _counted(m.gpus, "GPU") + (f" ({m.gpu})" if m.gpus and m.gpu else ""),
        m.layout or "",
        batch and batch + _shown(m.sequence_length, WHOLE.show, " x {}"),
    )
    yield _fact(
        "Speed",
        _shown(m.step_time_s, SECONDS.show, "{} a step"),
        _shown(m.tokens_per_s, COUNT.show, "{} tokens/s")
        or _shown(m.tokens_per_s_per_gpu, COUNT.show, "{} tokens/s per GPU")
        or _shown(m.samples_per_s, COUNT.show, "{} samples/s"),
        _shown(m.causal_tflops_per_gpu, three_digits, "{} TFLOP/s per GPU with causal attention"),
    )
    yield _fact(
        "MFU",
        _shown(m.mfu, SHARE.show, "{} by 6N"),
        _shown(m.causal_mfu, SHARE.show, "{} with causal attention"),
        _shown(m.full_attention_mfu, SHARE.show, "{} with full"),
        _shown(m.mfu_of_precision_peak, SHARE.show, "{} of the precision's own peak")
        * (m.mfu_of_precision_peak != m.mfu),
        _shown(report.predicted.hfu if report.predicted else None, SHARE.show, "HFU {}"),
    )
    printed = _listed(
        _shown(m.reported_tflops_per_gpu, three_digits, "{} TFLOP/s per GPU"),
        _shown(m.reported_tflops_total, three_digits, "{} TFLOP/s in all"),
        _shown(m.reported_mfu, SHARE.show, "{} MFU"),
        between=", ",
    )
    yield Fact("As printed", printed, "in the program's own convention")
    yield _fact(
        "Memory",
        _shown(m.peak_reserved_gib, three_digits, "{} GiB reserved"),
        _shown(m.peak_allocated_gib, three_digits, "{} GiB allocated"),
    )
    step = _shown(m.last_step, WHOLE.show, "step {}")
    yield _fact(
        "Done",
        _shown(m.tokens_seen, COUNT.show, "{} tokens"),
        step and step + _shown(m.total_steps, WHOLE.show, " of {}"),
        _shown(ahead.share_done if ahead else None, SHARE.show, "{} of the run"),
        _shown(m.skipped_steps or None, WHOLE.show, "{} skipped"),
    )
    yield from _time_and_money(m, ahead)


def _time_and_money(m: Measured, ahead: Forecast | None) -> Iterator[Fact]:
    yield _fact(
        "Goodput",
        _shown(m.goodput, SHARE.show),
        _shown(m.goodput and m.wall_step_time_s, SECONDS.show, "{} a step by the clock"),
    )
    yield _fact(
        "Checkpoints",
        _shown(m.checkpoint_stall_s, SECONDS.show, "{} stall"),
        _shown(m.checkpoint_load_s, SECONDS.show, "{} to load"),
    )
    yield _fact(
        "Jobs",
        _shown(m.jobs_run, WHOLE.show),
        _counted(m.node_failures, "node failure"),
        _counted(m.other_failures, "other failure"),
        _shown(m.time_limit_ends, WHOLE.show, "{} at the time limit"),
    )
    yield _fact(
        "Restarts",
        _shown(m.restarts or None, WHOLE.show),
        _counted(m.repeated_steps or None, "step lost", "steps lost"),
    )
    yield _fact(
        "MTBF",
        _shown(m.mtbf_hours, HOURS.show),
        _counted(m.failures if m.mtbf_hours else None, "failure"),
    )
    yield _fact(
        "Time",
        _shown(m.elapsed_hours, HOURS.show),
        _shown(m.allocated_fraction, SHARE.show, "allocated for {} of it"),
        _shown(m.queue_wait_hours, HOURS.show, "{} in the queue"),
    )
    yield _fact(
        "Spent",
        _shown(m.spent_usd, USD.show),
        _shown(m.gpu_hours, COUNT.show, "{} GPU-hours"),
        _shown(m.node_hours, COUNT.show, "{} node-hours"),
        _shown(m.energy_mwh, MWH.show),
    )
    if ahead and ahead.step_time_days:
        goodput = f"{ahead.goodput_origin} goodput of {SHARE.show(ahead.goodput)}"
        yield _fact(
            "Left",
            DAYS.show(ahead.days_left),
            f"{DAYS.show(ahead.step_time_days)} inside steps, at a {goodput}"
            * (ahead.goodput_origin != "unknown"),
            _shown(ahead.usd_left, USD.show),
        )
        if ahead.finish and ahead.finish_p10 and ahead.finish_p90:
            dates = f"P10-P90: {_moment(ahead.finish_p10)} to {_moment(ahead.finish_p90)}"
            yield Fact("Finish", _moment(ahead.finish), dates)


def _moment(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M}"


def _standing(s: Standing) -> Iterator[Fact]:
    so_far = _shown(s.days_so_far, DAYS.show, "{} so far")
    yield _fact("Whole run", _shown(s.days, DAYS.show), so_far, "" if so_far else "unknown")
    if s.planned_days:
        yield _fact(
            "Planned",
            DAYS.show(s.planned_days),
            _shown(s.planned_tokens_per_s_per_gpu, COUNT.show, "{} tokens/s per GPU"),
            _shown(s.planned_goodput, SHARE.show, "goodput {}"),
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
        yield _fact("Rent", _shown(s.rental_usd, USD.show), spent)
    if s.budget_usd:
        yield Fact("Budget", USD.show(s.budget_usd), outcomes[s.meets_budget])


def _cause(ending: Ending) -> str:
    place = _listed(ending.pci_address or "", ending.host or "", between=" of ")
    reporter = "" if ending.rank is None else f", first reported by rank {ending.rank}"
    cause = ending.description or "no cause in the log"
    return cause + (f" on {place}" if place and ending.cause != "time_limit" else "") + reporter


def _endings(endings: tuple[Ending, ...]) -> Section:
    rows = [
        [
            *(_shown(n, WHOLE.show) or "-" for n in (end.launch, end.last_step, end.lost_steps)),
            _cause(end),
        ]
        for end in endings[-_MAX_ENDINGS:]
    ]
    remarks = [
        f"--json lists {len(endings) - len(rows)} earlier ones." * (len(endings) > len(rows)),
        "A timeout is a symptom: the ranks that report it are the ones that waited. "
        "The nodes' kernel logs (dmesg) may show the cause."
        * any(end.cause == "nccl_timeout" for end in endings),
    ]
    table = Table(["Launch", "Last step", "Steps lost", "Cause"], rows, align="rrrl")
    footer = [Paragraph(remark, quiet=True) for remark in remarks if remark]
    return Section("Why launches ended", [table, *footer])


def _normal(predicted: Predicted) -> Section:
    low, high = predicted.tokens_per_s_per_gpu_p10, predicted.tokens_per_s_per_gpu_p90
    answer = {"normal": "Yes", "slow": "No, it is slow", "fast": "It is faster than expected"}
    verdict = (
        f"{answer[predicted.verdict]}: {SHARE.show(predicted.measured_over_predicted)} of the "
        f"{COUNT.show(predicted.tokens_per_s_per_gpu)} tokens/s per GPU (P10-P90: "
        f"{COUNT.show(low)} to {COUNT.show(high)}) predicted for {name_layout(predicted.layout)}."
    )
    step_s = predicted.step_s / predicted.measured_over_predicted
    labels = {**TIME_PARTS, "unexplained": "Unexplained"}
    rows = [
        [labels[name], "-" * (part_s < 0) + SECONDS.show(abs(part_s)), f"{part_s / step_s:.1%}"]
        for name, part_s in predicted.parts_s.items()
        if abs(part_s) > _SMALL_PART * step_s
    ]
    advice = "No other layout of this batch is predicted to be clearly faster."
    if better := predicted.better:
        advice = (
            f"{name_layout(better.layout)} is predicted to be {better.gain:.0%} faster: about "
            f"{COUNT.show(better.tokens_per_s_per_gpu)} tokens/s per GPU, in "
            f"{three_digits(better.peak_memory_gib)} GiB."
        )
    table = Table(["Part of the measured step", "Time", "Share"], rows)
    return Section("Is the speed normal?", [Paragraph(verdict), table, Paragraph(advice)])


def _hints(report: TrackReport) -> list[Section]:
    asked: dict[tuple[str, ...], list[str]] = {}
    for name, figure in _WORTH_ASKING_FOR.items():
        if flags := report.missing.get(name):
            asked.setdefault(flags, []).append(figure)
    hints, named = [], set[str]()
    for flags, figures in asked.items():
        further = [flag for flag in flags if flag not in named]
        verb = "add" if 0 < len(further) < len(flags) else "give"
        hints.append(f"For {' and '.join(figures)}, {verb} {' '.join(further or flags)}.")
        named.update(flags)
    return [Section("", [Paragraph(" ".join(hints), quiet=True)])] if hints else []


def _runs(report: TrackReport) -> Section:
    columns: dict[str, Callable[[Measured], str]] = {
        "Last step": lambda m: _shown(m.last_step, WHOLE.show),
        "Step time": lambda m: _shown(m.step_time_s, SECONDS.show),
        "Tokens/s per GPU": lambda m: _shown(m.tokens_per_s_per_gpu, COUNT.show),
        "MFU": lambda m: _shown(m.mfu, SHARE.show),
        "Printed TFLOP/s": lambda m: _shown(m.reported_tflops_per_gpu, three_digits),
        "Printed MFU": lambda m: _shown(m.reported_mfu, SHARE.show),
        "Reserved GiB": lambda m: _shown(m.peak_reserved_gib, three_digits),
    }
    runs = report.by_run
    known = {title: cell for title, cell in columns.items() if any(map(cell, runs.values()))}
    rows = [[run[:60], *(cell(runs[run]) for cell in known.values())] for run in runs]
    headline = Headline(f"The export holds {len(runs)} runs.")
    return Section("", [headline, Table(["Run", *known], rows)])
