"""`track`: a run's speed, goodput, cost and finish, from its logs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Literal

from sixnd.errors import InputError, did_you_mean, quoted
from sixnd.measurements.faults import Cause
from sixnd.measurements.formats.sacct import Accounting
from sixnd.measurements.formats.step_table import HOW_TO
from sixnd.measurements.launch import End
from sixnd.measurements.reading import Measurement, read_measurements
from sixnd.measurements.run_log import RunLog
from sixnd.measurements.source import Progress
from sixnd.measurements.text import moment_of
from sixnd.messages import Message, flag
from sixnd.records import NOT_IN_JSON, Record
from sixnd.tracking.expected_speed import NEEDS, ExpectedSpeed, expected_speed
from sixnd.tracking.gaps import doubts, missing
from sixnd.tracking.measured import Measured, measure
from sixnd.tracking.options import File, PlanSource, TrackOptions, plan_among, track_options
from sixnd.tracking.outlook import Forecast, Standing, forecast, standing
from sixnd.tracking.tracked_run import tracked_run

_OF_EACH_RUN = (
    *("step_time_s", "wall_step_time_s", "tokens_per_s", "tokens_per_s_per_gpu", "mfu"),
    *("reported_tflops_per_gpu", "reported_mfu", "last_step"),
    *("peak_reserved_gib", "peak_allocated_gib"),
)


@dataclass(frozen=True, kw_only=True)
class Ending:
    """Why a launch ended. Without a `launch`, it is a fault that cannot be tied to an end."""

    launch: int | None
    last_step: int | None
    lost_steps: int | None
    cause: Cause | None = None
    description: str | None = None
    xid: int | None = None
    rank: int | None = None  # the first to report it
    host: str | None = None
    pci_address: str | None = None
    time: datetime | None = None


State = Literal["waiting", "running", "slowed", "stalled", "stopped", "complete"]


@dataclass(frozen=True)
class Live:
    """How a run that is followed stands now."""

    state: State
    quiet_s: float  # since the last step was seen
    slowdown: float | None = None  # the run's best usual speed over its latest
    finish_if_slowed: datetime | None = None


@dataclass(frozen=True, kw_only=True)
class TrackReport(Record):
    files: tuple[str, ...]
    measured: Measured
    missing: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # flags, by figure
    endings: tuple[Ending, ...] = ()
    forecast: Forecast | None = None
    against_plan: Standing | None = None
    predicted: ExpectedSpeed | None = None
    unread_lines: int = 0
    live: Live | None = None
    notes: tuple[str, ...] = ()
    by_run: Mapping[str, Measured] = field(default_factory=dict, metadata=NOT_IN_JSON)

    def to_dict(self) -> dict[str, Any]:
        """With several runs, a figure is given by run, and also as "figure[run]"."""
        content = super().to_dict()
        for name in _OF_EACH_RUN:
            values = {run: getattr(measured, name) for run, measured in self.by_run.items()}
            if any(value is not None for value in values.values()):
                content["measured"][name] = values
                content["measured"] |= {f"{name}[{run}]": value for run, value in values.items()}
        return content


def track(
    *files: File,
    plan: PlanSource = None,
    phase: str | None = None,
    run: str | None = None,
    **inputs: Any,
) -> TrackReport:
    """Read the files of one run: `track("train.log", plan="plan.toml", gpu="h100")`.

    `inputs` supply or replace what the files say; `plan` supplies what is still unknown, and is
    what the run is held against. `run` picks one run of a W&B export or a TensorBoard folder.
    """
    return track_files(files, plan, phase, run, inputs)


def track_files(
    files: Sequence[File],
    plan: PlanSource,
    phase: str | None,
    run: str | None,
    inputs: Mapping[str, Any],
    progress: Progress | None = None,
) -> TrackReport:
    paths, options = files_and_options(files, plan, phase, inputs)
    return report_of(read_measurements(*paths, progress=progress), options, run)


def files_and_options(
    files: Sequence[File], plan: PlanSource, phase: str | None, inputs: Mapping[str, Any]
) -> tuple[list[File], TrackOptions]:
    paths, plan = plan_among(files, plan)
    if not paths:
        raise InputError("name a log to read, or - for standard input.")
    return paths, track_options(plan, phase, inputs)


def report_of(
    found: Sequence[Measurement],
    options: TrackOptions,
    run: str | None = None,
    *,
    predict: bool = True,
) -> TrackReport:
    logs = [each for each in found if isinstance(each, RunLog)]
    account = next((each for each in found if isinstance(each, Accounting)), None)
    others = [each for each in found if not isinstance(each, RunLog | Accounting)]
    if not (logs or account):
        raise InputError(
            f"{others[0].files[0]} holds a cluster diagnostic, and no step that sixnd knows. "
            f"Give it to `sixnd audit`.\n{HOW_TO}"
        )
    files = dict.fromkeys(each.files[0] for each in others)
    notes = [f"{file} holds a diagnostic, for `sixnd audit`." for file in files]
    if run is not None:
        logs = [_named(logs, run)]
    if len(logs) > 1:
        return _side_by_side(logs, options, notes)
    return _report(logs[0] if logs else None, account, options, notes, predict=predict)


def one_run(found: Sequence[Measurement], run: str | None) -> RunLog | None:
    logs = [each for each in found if isinstance(each, RunLog)]
    if logs and run is not None:
        return _named(logs, run)
    if len(logs) > 1:
        raise InputError(Message("the files hold {} runs. Choose one with {--run}.", len(logs)))
    return logs[0] if logs else None


def _named(logs: Sequence[RunLog], run: str) -> RunLog:
    by_name = {log.label: log for log in logs if log.label}
    if run not in by_name:
        known = f" Its runs are {', '.join(map(quoted, list(by_name)[:10]))}." if by_name else ""
        hint = did_you_mean(run, by_name) or known
        raise InputError(
            Message("{--run}: the files hold no run named {}.{}", quoted(run), hint), "run"
        )
    return by_name[run]


def _side_by_side(logs: Sequence[RunLog], options: TrackOptions, notes: list[str]) -> TrackReport:
    return TrackReport(
        files=tuple(dict.fromkeys(file for log in logs for file in log.files)),
        measured=Measured(program=logs[0].program, runs=len(logs)),
        by_run={log.label or "": measure(tracked_run(log, None, options)) for log in logs},
        notes=(*logs[0].notes, *notes, Message("Choose one run with {--run}, to track it.")),
    )


def _report(
    log: RunLog | None,
    account: Accounting | None,
    options: TrackOptions,
    notes: list[str],
    *,
    predict: bool,
) -> TrackReport:
    run = tracked_run(log, account, options)
    measured, log = measure(run), run.log
    notes = [
        *doubts(measured, run),
        *run.notes,
        *log.notes,
        *(account.notes if account else ()),
        *options.notes,
        *notes,
    ]
    ahead = forecast(measured, run, notes)
    against_plan = standing(measured, ahead, run, notes)
    predicted = expected_speed(measured, run, notes) if predict else None
    lacking = missing(measured, run)
    if measured.step_time_s or measured.tokens_per_s_per_gpu:
        if flags := run.lacks(*NEEDS, as_run=True):
            lacking["predicted"] = flags
        if not ahead and measured.last_step:
            sizes = lacking.get("tokens_seen", ()) + lacking.get("tokens_per_s", ())
            target = () if options.scenario.tokens or measured.total_steps else (flag("tokens"),)
            lacking["forecast"] = (*target, *dict.fromkeys(sizes))
    strays = (End(None, None, None, fault) for fault in log.other_faults)
    return TrackReport(
        files=(*log.files, *(account.files if account else ())),
        measured=measured,
        missing=lacking,
        endings=tuple(map(_ending, (*log.ends, *strays))),
        forecast=ahead,
        against_plan=against_plan,
        predicted=predicted,
        unread_lines=log.unread_lines + (account.unread_lines if account else 0),
        notes=tuple(dict.fromkeys(notes)),
    )


def _ending(end: End) -> Ending:
    ending = Ending(launch=end.launch, last_step=end.last_step, lost_steps=end.lost_steps)
    if not (fault := end.fault):
        return ending
    return replace(
        ending,
        cause=fault.cause,
        description=fault.description,
        xid=fault.xid,
        rank=fault.rank,
        host=fault.host,
        pci_address=fault.pci_address,
        time=moment_of(fault.clock_s) if fault.clock_s else None,
    )
