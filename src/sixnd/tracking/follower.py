"""`track --follow`: a new report whenever the run makes a step, stalls or stops."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from datetime import datetime, timedelta
from os import fspath
from typing import Any

from sixnd.measurements.following import GrowingFiles
from sixnd.measurements.reading import Measurement
from sixnd.measurements.run_log import RunLog
from sixnd.measurements.source import Progress
from sixnd.measurements.speed import product, ratio
from sixnd.tracking.gaps import SLOWED_FROM
from sixnd.tracking.measured import Measured
from sixnd.tracking.options import File, PlanSource, TrackOptions
from sixnd.tracking.tracker import Live, State, TrackReport, files_and_options, one_run, report_of
from sixnd.units import SECONDS_PER_DAY

POLL_S = 1.0
# All unsourced. A run has stalled after this many of its usual gaps between lines, plus its saves
# and evaluations; and never sooner than the least, or than the other where the gap is unknown.
STALLED_AFTER_GAPS, LEAST_STALL_S, UNTIMED_STALL_S = 3, 30, 600
REMIND_EVERY_S = 60  # while no step is made
PREDICT_AGAIN_FROM = 0.02  # a change of speed; the search takes about a second


def follow_files(
    files: Sequence[File],
    plan: PlanSource,
    phase: str | None,
    run: str | None,
    inputs: Mapping[str, Any],
    progress: Progress | None = None,
    *,
    now: Callable[[], float] = time.time,
    sleep: Callable[[float], None] = time.sleep,
) -> Iterator[TrackReport]:
    """Ends when the run is complete. A run that stops short is waited for, since it may restart."""
    paths, options = files_and_options(files, plan, phase, inputs)
    with closing(GrowingFiles([fspath(path) for path in paths], progress)) as growing:
        follower = _Follower(options, run, now(), min(now(), growing.modified_s))
        found = growing.measurements()
        while True:
            if report := follower.news(found, now()):
                yield report
                if report.live and report.live.state == "complete":
                    return
            sleep(POLL_S)
            if growing.poll():
                found = growing.measurements()


class _Follower:
    def __init__(
        self, options: TrackOptions, run: str | None, began_s: float, stepped_s: float
    ) -> None:
        self._options, self._run = options, run
        self._stepped_s = stepped_s  # when the last step was seen, on this machine's clock
        self._progress: object = None
        self._dated: tuple[datetime | None, float] = (
            None,
            began_s,
        )  # the last date, and since when
        self._fastest = 0.0  # the best usual rate so far
        self._told: tuple[object, float] = (None, 0)
        self._predicted: TrackReport | None = None

    def news(self, found: Sequence[Measurement], now_s: float) -> TrackReport | None:
        """A report, if there is anything new to say."""
        log = one_run(found, self._run)
        progress = (log.last_step, log.steps_logged, log.launches) if log else ()
        if self._progress not in (None, progress):
            self._stepped_s = now_s
        self._progress = progress
        quiet_s, slowdown = now_s - self._stepped_s, self._slowdown(log) if log else None
        state = _state(log, quiet_s, slowdown)
        if log and log.last_seen != self._dated[0]:
            self._dated = log.last_seen, now_s
        is_held_up = bool(log) and state in ("stalled", "stopped", "waiting")
        news, told_s = (progress, state), self._told[1]
        if news == self._told[0] and not (is_held_up and now_s - told_s >= REMIND_EVERY_S):
            return None
        self._told = news, now_s
        if not log:
            return TrackReport(files=(), measured=Measured(), live=Live(state, quiet_s))
        # A log that was dead before this began has cost nothing since.
        waited_s = min(quiet_s, now_s - self._dated[1]) if is_held_up else 0
        others = [each for each in found if not isinstance(each, RunLog)]
        report = self._report([self._at_present(log, waited_s), *others])
        ahead, finish = report.forecast, None
        if state == "slowed" and slowdown and ahead and ahead.finish:
            latest = ratio(log.latest_step_time_s, log.speed.step_time_s) or 1
            finish = ahead.finish + timedelta(
                seconds=round((latest - 1) * ahead.days_left * SECONDS_PER_DAY)
            )
        return replace(report, live=Live(state, quiet_s, slowdown, finish))

    def _slowdown(self, log: RunLog) -> float | None:
        """Against the run's best, so that a restart at a lower speed shows too."""
        speed = log.speed
        rate = speed.tokens_per_s or speed.samples_per_s or ratio(1, speed.step_time_s)
        latest = product(rate, ratio(speed.step_time_s, log.latest_step_time_s))
        if rate and latest:
            self._fastest = max(self._fastest, rate)
        return ratio(self._fastest, latest)

    def _at_present(self, log: RunLog, waited_s: float) -> RunLog:
        """A log without dates gets them from this machine. A stall costs time and money."""
        seen = log.last_seen or datetime.fromtimestamp(round(self._stepped_s))
        return replace(
            log,
            last_seen=seen + timedelta(seconds=round(waited_s)),
            elapsed_s=log.elapsed_s and log.elapsed_s + waited_s,
            running_s=log.running_s and log.running_s + waited_s,
        )

    def _report(self, found: Sequence[Measurement]) -> TrackReport:
        report, known = report_of(found, self._options, predict=False), self._predicted
        rates = (each.measured.tokens_per_s_per_gpu for each in (report, known) if each)
        change = ratio(*rates) if known else None
        if known and change and abs(change - 1) < PREDICT_AGAIN_FROM:
            return replace(report, predicted=known.predicted)
        self._predicted = report_of(found, self._options)
        return self._predicted


def _state(log: RunLog | None, quiet_s: float, slowdown: float | None) -> State:
    if not log:
        return "waiting"
    may_go_on = log.facts.get("has_guessed_steps") and quiet_s <= LEAST_STALL_S  # to another bar
    if log.total_steps and (log.last_step or 0) >= log.total_steps and not may_go_on:
        return "complete"
    if log.has_stopped:
        return "complete" if log.facts.get("is_finished") else "stopped"
    gap_s = product(log.interval, log.speed.step_time_s)
    known_stalls_s = (log.checkpoint_stall_s or 0) + (log.evaluation_s or 0)
    limit_s = max(LEAST_STALL_S, STALLED_AFTER_GAPS * gap_s + known_stalls_s) if gap_s else 0
    if quiet_s > (UNTIMED_STALL_S if log.is_starting else limit_s or UNTIMED_STALL_S):
        return "stalled"
    if log.is_starting:
        return "waiting"
    return "slowed" if (slowdown or 1) > SLOWED_FROM else "running"
