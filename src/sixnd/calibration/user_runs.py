"""The files given to --calibration: read once, then held against a machine."""

import os
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from stat import S_ISREG

import numpy as np

from sixnd.calibration.calibration import GOODPUT_REACH, Calibration
from sixnd.calibration.correction import Correction
from sixnd.calibration.diagnostics import adjusted, is_of
from sixnd.calibration.logged import WRITE_A_ROW, LoggedRun, is_above_peak, logged_run
from sixnd.errors import InputError, quoted
from sixnd.evidence.replay import RunPredictions, predict_runs
from sixnd.evidence.runs import Run, read_runs, unread_columns
from sixnd.evidence.similarity import Traits, run_traits
from sixnd.hardware.machine import Machine
from sixnd.measurements.formats.sacct import Accounting
from sixnd.measurements.formats.step_table import HOW_TO
from sixnd.measurements.reading import (
    READABLE,
    Diagnostic,
    Measurement,
    UnknownFormatError,
    read_measurements,
)
from sixnd.measurements.run_log import RunLog
from sixnd.measurements.source import files_of
from sixnd.messages import Message, flag
from sixnd.scenario.resolve import JobSpec
from sixnd.step.inputs.constants import Constants, shipped_constants
from sixnd.step.inputs.layouts import Floats
from sixnd.tables import MissingHeaderError
from sixnd.units import SECONDS, SECONDS_PER_DAY, WHOLE, listed

MAX_RUNS = 2000
# Goodput is made of rare events: a log must hold a few of them, or a long time without.
GOODPUT_DAYS, GOODPUT_RESTARTS, QUIET_GOODPUT_DAYS = 1, 3, 7
# Measured over predicted. Outside these, what the plan supplied is not what the run had.
# The wider range is for a log that lacks only the GPU, and for fine-tunes, which vary more.
PLAUSIBLE, WIDELY_PLAUSIBLE = (0.4, 2.0), (0.1, 2.5)
SAME_GPU = (0.6, 1.5)  # generations of GPU are about twice as fast as each other


@dataclass
class UserRuns:
    logs: list[RunLog] = field(default_factory=list)
    tables: dict[str, list[Run]] = field(default_factory=dict)
    diagnostics: list[Diagnostic] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def calibration(
        self,
        machine: Machine,
        planned: JobSpec,
        with_goodput: bool = True,
    ) -> Calibration:
        moved, constants, notes = adjusted(self.diagnostics, machine, shipped_constants())
        logged = [(log, _logged(log, machine, planned, constants)) for log in self.logs]
        runs, errors = [], []
        for name, table in self.tables.items():
            runs += table
            errors += list(own := self._errors(table))
            notes.append(_table_note(name, own))
        for log, each in logged:
            runs.append(each.run)
            errors += list(own := self._errors([each.run]))
            notes.append(_log_note(log, each, float(np.exp(own[0]))))
        if len(runs) > MAX_RUNS:
            raise InputError(
                Message("{--calibration} takes at most {:,} runs, not {:,}.", MAX_RUNS, len(runs))
            )
        traits = [run_traits(run.job, run.layout) for run in runs]
        correction = Correction(Traits.of(traits), np.array(errors)) if runs else None
        year = max((each.run.job.software.year for _, each in logged), default=None)
        found = Calibration(constants, moved, correction, year, notes=(*self.notes, *notes))
        return _with_goodput(found, logged) if with_goodput else found

    def forecasts(self, runs: Sequence[Run], constants: Sequence[Constants]) -> RunPredictions:
        """Each run under its own constants, as the diagnostics of its GPU move them."""
        batches: dict[tuple[Machine | None, Constants], list[int]] = {}
        for at, (run, each) in enumerate(zip(runs, constants, strict=True)):
            batches.setdefault((run.job.machine if self.diagnostics else None, each), []).append(at)
        found = RunPredictions(np.empty(len(runs)), np.empty(len(runs)), np.empty(len(runs), bool))
        for (machine, each), positions in batches.items():
            batch = [runs[at] for at in positions]
            if machine:
                moved, each, _ = adjusted(self.diagnostics, machine, each)
                batch = [replace(run, job=replace(run.job, machine=moved)) for run in batch]
            for name, column in vars(predict_runs(batch, each)).items():
                getattr(found, name)[positions] = column
        return found

    def likeliest(self, machines: Iterable[Machine]) -> Machine:
        """The first that the diagnostics are of, or else the first."""
        distinct = list(dict.fromkeys(machines))
        return max(distinct, key=lambda one: sum(is_of(each, one) for each in self.diagnostics))

    def _errors(self, runs: Sequence[Run]) -> Floats:
        """What the diagnostics leave unexplained, so that a slow link counts once."""
        predicted = self.forecasts(runs, [shipped_constants()] * len(runs)).tokens_per_s_per_gpu
        return np.asarray(np.log([run.tokens_per_s_per_gpu or 0 for run in runs] / predicted))


def read_user_runs(files: Sequence[str], models: str | None) -> UserRuns:
    own = UserRuns()
    for file in dict.fromkeys(files):
        try:
            measurements = _measurements(file, _version(file))
        except UnknownFormatError as unknown:
            own.tables[file] = _timed_runs(file, models, unknown)
            own.notes += unread_columns(Path(file).expanduser())
            continue
        for each in measurements:
            own.notes += each.notes
            if isinstance(each, Accounting) or (isinstance(each, RunLog) and not each.program):
                own.notes.append(f"{file} holds no speed, so it is not used; sixnd track reads it.")
            elif isinstance(each, RunLog):
                own.logs.append(each)
            else:
                own.diagnostics.append(each)
    return own


@lru_cache(maxsize=32)
def _measurements(file: str, _version: object) -> tuple[Measurement, ...]:
    """A sweep makes many plans from one log, which may be large or come through a pipe."""
    return read_measurements(file)


def _version(name: str) -> object:
    return tuple(map(_file_version, files_of(name)))


def _file_version(file: str) -> object:
    try:
        status = os.fstat(sys.stdin.fileno()) if file == "-" else Path(file).expanduser().stat()
    except (OSError, ValueError, RuntimeError, AttributeError):
        return object()
    return (
        status.st_dev,
        status.st_ino,
        S_ISREG(status.st_mode) and (status.st_size, status.st_mtime_ns),
    )


def _timed_runs(file: str, models: str | None, unknown: InputError) -> list[Run]:
    try:
        runs = read_runs(Path(file).expanduser(), Path(models).expanduser() if models else None)
    except MissingHeaderError:
        raise InputError(
            Message(
                "{} is not a table of runs, and holds no measurement. {--calibration} also "
                "reads {}.\n{}",
                file,
                READABLE,
                HOW_TO,
            )
        ) from None
    except InputError as error:
        raise unknown if file == "-" else error from None
    timed = [run for run in runs if run.tokens_per_s_per_gpu]
    if not timed:
        raise InputError(f"{file} has no row with a tokens_per_s_per_gpu to calibrate on.")
    if run := next(filter(is_above_peak, timed), None):
        raise InputError(
            f"{file}, {quoted(run.id)}: its speed is above the peak of the "
            f"{run.job.machine.gpu.name}. Is it that of the whole cluster, not of one GPU?"
        )
    return timed


def _name(log: RunLog) -> str:
    return ", ".join(log.files) + (f" ({log.label})" if log.label else "")


def _logged(
    log: RunLog,
    machine: Machine,
    planned: JobSpec,
    constants: Constants,
) -> LoggedRun:
    try:
        return logged_run(log, machine, planned, constants)
    except InputError as error:
        raise InputError(
            Message("cannot calibrate on {}: {}", _name(log), error), "calibration"
        ) from None


def _table_note(name: str, errors: Floats) -> str:
    ratios = np.exp(errors)
    if len(ratios) == 1:
        return f"The run in {name} reached {ratios[0]:.0%} of its predicted speed."
    return (
        f"The {len(ratios):,} timed runs in {name} reached {np.median(ratios):.0%} of their "
        f"predicted speed at the median ({ratios.min():.0%} to {ratios.max():.0%})."
    )


def _log_note(log: RunLog, logged: LoggedRun, ratio: float) -> str:
    run = logged.run
    note = (
        f"{_name(log)} ran at {WHOLE.show(run.tokens_per_s_per_gpu or 0)} tokens/s per GPU on "
        f"{run.layout.gpus:,} x {run.job.machine.gpu.name}, {ratio:.0%} of its predicted speed."
    )
    if logged.borrowed:
        borrowed = ", ".join(map(flag, logged.borrowed))
        is_wide = logged.borrowed == ("gpu",) or log.facts.get("uneven_samples")
        low, high = WIDELY_PLAUSIBLE if is_wide else PLAUSIBLE
        if not low <= ratio <= high:
            raise InputError(
                f"{note} The log does not give {borrowed}, and the plan's cannot be the run's. "
                f"To calibrate on it, {WRITE_A_ROW}.",
                "calibration",
            )
        note += f" It does not give {borrowed}, so the plan's is taken."
        if "gpu" in logged.borrowed and not SAME_GPU[0] <= ratio <= SAME_GPU[1]:
            note += " A run on another kind of GPU would look like this: check that it was not."
    if logged.assumed:
        note += f" It is taken to have run with {listed(logged.assumed)}."
    if log.speed_holds_stalls:
        note += " Its speed includes saving, so the plan errs on the slow side."
    return note


def _with_goodput(found: Calibration, logged: Sequence[tuple[RunLog, LoggedRun]]) -> Calibration:
    """A log's goodput is the share of its span that its steady speed accounts for."""
    telling = [(log, each) for log, each in logged if log.goodput and _is_long(log)]
    if not telling or any(log.speed_holds_stalls for log, _ in logged):
        return found
    log, each = max(telling, key=lambda pair: pair[0].span_s or 0)
    gpus = each.run.layout.gpus
    note = (
        f"{_name(log)} shows a goodput of {log.goodput:.1%} over {SECONDS.show(log.span_s or 0)}. "
        f"It replaces the failure model from {-(-gpus // GOODPUT_REACH):,} to "
        f"{gpus * GOODPUT_REACH:,} GPUs."
    )
    return replace(found, goodput=log.goodput, goodput_gpus=gpus, notes=(*found.notes, note))


def _is_long(log: RunLog) -> bool:
    days, restarts = (log.span_s or 0) / SECONDS_PER_DAY, (log.launches or 1) - 1
    return days >= (GOODPUT_DAYS if restarts >= GOODPUT_RESTARTS else QUIET_GOODPUT_DAYS)
