"""A tracked run: its pace in a sentence, the figures, why launches ended, and what is normal."""

from collections.abc import Callable, Iterator

from sixnd.job.job import name_layout
from sixnd.messages import Message, joined
from sixnd.step.predict import TIME_PARTS
from sixnd.tracking.expected_speed import ExpectedSpeed
from sixnd.tracking.measured import Measured
from sixnd.tracking.outlook import Forecast, Standing
from sixnd.tracking.tracker import Ending, TrackReport
from sixnd.units import COUNT, DAYS, SECONDS, SHARE, USD, WHOLE, counted, three_digits
from sixnd.views.render.document import (
    Document,
    Facts,
    Headline,
    Paragraph,
    Section,
    Table,
    notes_section,
)
from sixnd.views.render.wording import or_dash, span
from sixnd.views.results.track_facts import listed, run_facts, shown, standing_facts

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
    facts = [fact for fact in run_facts(report) if fact.value]
    document = [Section("", [Headline(_headline(report))])]
    document += [Section("", [Facts(facts)])] if facts else []
    if report.against_plan:
        document.append(
            Section("Against the plan", [Facts(list(standing_facts(report.against_plan)))])
        )
    if report.endings:
        document.append(_endings(report.endings))
    if report.predicted:
        document.append(_normal(report.predicted))
    return [*document, *notes_section(report.notes), *_hints(report)]


def live_line(report: TrackReport) -> str:
    """How a run that is followed stands now."""
    assert report.live
    m, ahead, live = report.measured, report.forecast, report.live
    quiet, step = SECONDS.show(live.quiet_s), shown(m.last_step, WHOLE.show, "step {}")
    slower = shown(live.slowdown, lambda ratio: f"{1 - 1 / ratio:.0%}")
    last = report.endings[-1] if report.endings else None
    cause = f" by {_cause(last)}" if last and last.cause and last.launch == m.launches else ""
    state = {
        "waiting": "Waiting for the first step" + " after a restart" * bool(m.restarts),
        "running": "Running",
        "slowed": f"Slowed: the latest steps are {slower} below the run's best speed",
        "stalled": f"Stalled: no new step for {quiet}",
        "stopped": f"Stopped{cause}; waiting for a restart",
        "complete": "Complete",
    }[live.state]
    finish = live.finish_if_slowed or (ahead.finish if ahead and ahead.step_time_days else None)
    return listed(
        state,
        step and step + shown(m.total_steps, WHOLE.show, " of {}"),
        _pace(m),
        f"finish {finish:%Y-%m-%d %H:%M}" + " at this pace" * bool(live.finish_if_slowed)
        if finish
        else "",
        shown(m.spent_usd, USD.show, "{} spent") or shown(m.gpu_hours, COUNT.show, "{} GPU-hours"),
        counted(m.restarts, "restart") if m.restarts else "",
        between=" | ",
    )


def _pace(measured: Measured) -> str:
    return (
        shown(measured.tokens_per_s_per_gpu, COUNT.show, "{} tokens/s per GPU")
        or shown(measured.step_time_s, SECONDS.show, "{} a step")
        or shown(measured.samples_per_s, COUNT.show, "{} samples/s")
    )


def _headline(report: TrackReport) -> str:
    measured, ahead = report.measured, report.forecast
    if not (pace := _pace(measured)):
        return _without_pace(report)
    pace += shown(measured.mfu, SHARE.show, " ({} MFU)")
    if ahead and not ahead.step_time_days:
        return f"The run is complete. It ran at {pace}."
    finish = ""
    if ahead:
        date = f", on {ahead.finish:%Y-%m-%d}" if ahead.finish else ""
        finish = f", and finishes in {DAYS.show(ahead.days_left)}{_range(ahead)}{date}"
    return listed(f"Training runs at {pace}{finish}.", *_verdicts(report.against_plan), between=" ")


def _without_pace(report: TrackReport) -> str:
    measured = report.measured
    if measured.jobs_run:
        used = shown(measured.gpu_hours, COUNT.show, "{} GPU-hours")
        used = used or shown(measured.node_hours, COUNT.show, "{} node-hours")
        used = (f" used {used}" if used else " ran") + shown(measured.spent_usd, USD.show, " ({})")
        jobs = f"{counted(measured.jobs_run, 'job')}{used}."
        return listed(jobs, *_verdicts(report.against_plan), between=" ")
    if causes := [ending for ending in report.endings if ending.description]:
        return f"The files give no speed, but show {_cause(causes[-1])}."
    reached = shown(measured.last_step, WHOLE.show, "The run is at step {}, but the")
    return f"{reached or 'The'} files give no speed."


def _range(ahead: Forecast) -> str:
    ends = span(ahead.days_left_p10, ahead.days_left_p90, DAYS.show)
    return ends and f" (P10-P90: {ends})"


def _verdicts(standing: Standing | None) -> Iterator[str]:
    if standing and not standing.is_same_model:
        yield "Its model is not the plan's, so the two may not be the same run."
        return
    if standing and standing.margin_days is not None:
        outcome = "holds" if standing.meets_deadline else "is missed"
        yield f"The deadline {outcome} by {DAYS.show(abs(standing.margin_days))}."
    if standing and standing.margin_usd is not None:
        outcome = "holds" if standing.meets_budget else "is exceeded"
        yield f"The budget {outcome} by {USD.show(abs(standing.margin_usd))}."


def _cause(ending: Ending) -> str:
    place = listed(ending.pci_address or "", ending.host or "", between=" of ")
    reporter = "" if ending.rank is None else f", first reported by rank {ending.rank}"
    cause = ending.description or "no cause in the log"
    return cause + (f" on {place}" if place and ending.cause != "time_limit" else "") + reporter


def _endings(endings: tuple[Ending, ...]) -> Section:
    rows = [
        [
            *(or_dash(n, WHOLE.show) for n in (end.launch, end.last_step, end.lost_steps)),
            _cause(end),
        ]
        for end in endings[-_MAX_ENDINGS:]
    ]
    remarks = [
        f"{len(endings) - len(rows)} earlier ones are in the JSON." * (len(endings) > len(rows)),
        "A timeout is a symptom: the ranks that report it are the ones that waited. "
        "The nodes' kernel logs (dmesg) may show the cause."
        * any(end.cause == "nccl_timeout" for end in endings),
    ]
    table = Table(["Launch", "Last step", "Steps lost", "Cause"], rows, align="rrrl")
    footer = [Paragraph(remark, quiet=True) for remark in remarks if remark]
    return Section("Why launches ended", [table, *footer])


def _normal(predicted: ExpectedSpeed) -> Section:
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
        hints.append(
            Message("For {}, {} {}.", " and ".join(figures), verb, joined(further or flags))
        )
        named.update(flags)
    return [Section("", [Paragraph(joined(hints), quiet=True)])] if hints else []


def _runs(report: TrackReport) -> Section:
    columns: dict[str, Callable[[Measured], str]] = {
        "Last step": lambda m: shown(m.last_step, WHOLE.show),
        "Step time": lambda m: shown(m.step_time_s, SECONDS.show),
        "Tokens/s per GPU": lambda m: shown(m.tokens_per_s_per_gpu, COUNT.show),
        "MFU": lambda m: shown(m.mfu, SHARE.show),
        "Printed TFLOP/s": lambda m: shown(m.reported_tflops_per_gpu, three_digits),
        "Printed MFU": lambda m: shown(m.reported_mfu, SHARE.show),
        "Reserved GiB": lambda m: shown(m.peak_reserved_gib, three_digits),
    }
    runs = report.by_run
    known = {title: cell for title, cell in columns.items() if any(map(cell, runs.values()))}
    rows = [[run[:60], *(cell(runs[run]) for cell in known.values())] for run in runs]
    headline = Headline(f"The files hold {len(runs)} runs.")
    return Section("", [headline, Table(["Run", *known], rows)])
