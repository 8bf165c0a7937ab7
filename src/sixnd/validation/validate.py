"""Predictions beside measurements: the shipped runs out of fold, or a user's own table."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from sixnd.calibration.calibration import Calibration
from sixnd.calibration.ranges import calibrated
from sixnd.calibration.user_runs import UserRuns, read_user_runs
from sixnd.errors import InputError, for_input
from sixnd.evidence.campaigns import is_campaign_table, read_campaigns, shipped_campaigns
from sixnd.evidence.published import published
from sixnd.evidence.replay import RunPredictions
from sixnd.evidence.runs import Run, read_runs, shipped_runs, unread_columns
from sixnd.evidence.spread import bands
from sixnd.messages import Message
from sixnd.scenario.resolve import JobSpec, spec_of
from sixnd.step.inputs.constants import shipped_constants
from sixnd.step.inputs.layouts import Floats
from sixnd.validation.campaigns import validate_campaigns
from sixnd.validation.held_out import held_out_bands, held_out_fits, traits_of
from sixnd.validation.results import (
    CampaignValidation,
    RunMeasurement,
    RunPrediction,
    ScoredRun,
    Summary,
    Validation,
)
from sixnd.validation.scores import memory_errors, score, speed_errors

PathLike = str | os.PathLike[str]
_MOST_STAND_INS = 10
_SLICE = 1000  # runs at a time: each is held against every published one


def validate(
    runs: PathLike | None = None,
    models: PathLike | None = None,
    calibration: PathLike | Sequence[PathLike] = (),
) -> Validation:
    """Score the step model on a table of runs, whose shapes are in the folder `models`.

    The table may be of whole campaigns instead. Without one, each shipped run and campaign is
    predicted by constants fitted without its publisher.
    """
    listed = [calibration] if isinstance(calibration, str | os.PathLike) else calibration or ()
    files = [os.fspath(file) for file in listed]
    if models and runs is None and not files:
        raise InputError(
            Message("{--models} is the folder of a table's shapes: name the table too."), "models"
        )
    folder = _path(models) if models else None
    if runs is not None and is_campaign_table(_path(runs)):
        return _of_campaigns(runs, folder, files)
    table = shipped_runs() if runs is None else read_runs(_path(runs), folder, lenient=True)
    with for_input("calibration"):
        own = read_user_runs(files, os.fspath(models) if models else None)
        found = _learned(own, table)
    traits = traits_of(table)
    if runs is None:
        constants = [held_out_fits()[run.team].constants for run in table]
    else:
        constants = [shipped_constants()] * len(table)

    def corrections(rows: slice) -> tuple[Floats, Floats, Floats]:
        if runs is None:
            low, high = (side[rows] for side in held_out_bands(table))
        else:
            low, high = bands(traits.take(rows), published().traits, published().spread)
        return calibrated(traits.take(rows), low, high, found.correction)

    slices = (slice(start, start + _SLICE) for start in range(0, len(table), _SLICE))
    factor, p10, p90 = np.hstack([corrections(rows) for rows in slices])
    plain = own.forecasts(table, constants)
    forecasts = replace(plain, tokens_per_s_per_gpu=plain.tokens_per_s_per_gpu * factor)
    scored = _scored(table, forecasts, p10, p90)
    notes = [*(unread_columns(_path(runs)) if runs else ()), *_stand_ins(table), *found.notes]
    if runs is not None and any(_path(file).resolve() == _path(runs).resolve() for file in files):
        notes.append("The table is scored on the runs it was calibrated on, which proves nothing.")

    def by(key: Callable[[ScoredRun], str]) -> dict[str, Summary]:
        names = np.array([key(run) for run in scored])
        return {
            str(name): _summary(table, forecasts, scored, np.flatnonzero(names == name))
            for name in np.unique(names)
        }

    return Validation(
        table=None if runs is None else os.fspath(runs),
        out_of_fold=runs is None,
        summary=_summary(table, forecasts, scored, np.arange(len(table))),
        by_gpu=by(lambda run: run.gpu),
        by_framework=by(lambda run: run.framework),
        by_kind=by(lambda run: run.kind),
        runs=scored,
        campaigns=None if runs or files else _shipped_campaigns(),
        notes=tuple(notes),
        is_calibrated=bool(files),
    )


@cache
def _shipped_campaigns() -> CampaignValidation:
    return validate_campaigns(shipped_campaigns(), leave_out=True)


def _of_campaigns(table: PathLike, models: Path | None, calibration: Sequence[str]) -> Validation:
    if calibration:
        message = Message("{--calibration} is for a table of runs, and this one has campaigns.")
        raise InputError(message, "calibration")
    nothing = np.empty(0)
    return Validation(
        table=os.fspath(table),
        out_of_fold=False,
        summary=_summary((), RunPredictions(nothing, nothing, nothing > 0), (), np.arange(0)),
        by_gpu={},
        by_framework={},
        by_kind={},
        runs=(),
        campaigns=validate_campaigns(read_campaigns(_path(table), models), leave_out=False),
        notes=(),
    )


def _kind(run: Run) -> str:
    if not (run.job.is_fine_tune or run.trust):
        return "pre-training"
    return "fine-tuning, trust C" if run.trust == "C" else "fine-tuning"


def _path(name: PathLike) -> Path:
    return Path(os.path.expanduser(name))  # noqa: PTH111


def _stand_ins(table: Sequence[Run]) -> list[str]:
    notes = [note for run in table for note in run.stand_ins]
    if (more := len(notes) - _MOST_STAND_INS) > 1:
        return [*notes[:_MOST_STAND_INS], f"{more:,} more notes of this kind."]
    return notes


def _learned(own: UserRuns, table: Sequence[Run]) -> Calibration:
    """A log takes what it lacks from the table, where all its rows agree."""
    first = table[0]
    if any(not log.gpu for log in own.logs) and len({r.job.machine.gpu.id for r in table}) > 1:
        raise InputError(
            "the log does not name its GPU, and the table has several. "
            "Validate the rows of that GPU alone."
        )
    is_one_model = all(run.job.architecture is first.job.architecture for run in table)
    planned = spec_of(first.job) if is_one_model else JobSpec({})
    machine = own.likeliest(run.job.machine for run in table)
    return own.calibration(machine, planned, with_goodput=False)


def _scored(
    table: Sequence[Run], forecasts: RunPredictions, p10: Floats, p90: Floats
) -> tuple[ScoredRun, ...]:
    speed = forecasts.tokens_per_s_per_gpu
    columns = (speed, speed * p10, speed * p90, forecasts.peak_memory_gib, forecasts.fits)
    predictions = (RunPrediction(*row) for row in zip(*(c.tolist() for c in columns), strict=True))
    errors = zip(speed_errors(table, forecasts), memory_errors(table, forecasts), strict=True)
    return tuple(
        ScoredRun(
            id=run.id,
            model=run.model,
            gpu=run.job.machine.gpu.id,
            gpus=run.layout.gpus,
            kind=_kind(run),
            framework=run.job.framework.name,
            precision=run.job.software.precision,
            is_moe=run.job.architecture.is_moe,
            memory_kind=run.memory_kind,
            predicted=predicted,
            measured=RunMeasurement(run.outcome, run.tokens_per_s_per_gpu, run.peak_memory_gib),
            speed_error=float(speed_error) if run.tokens_per_s_per_gpu else None,
            memory_error=float(memory_error) if run.peak_memory_gib else None,
            inside_range=(
                predicted.p10 <= run.tokens_per_s_per_gpu <= predicted.p90
                if run.tokens_per_s_per_gpu
                else None
            ),
        )
        for run, predicted, (speed_error, memory_error) in zip(
            table, predictions, errors, strict=True
        )
    )


def _summary(
    table: Sequence[Run], forecasts: RunPredictions, scored: Sequence[ScoredRun], which: np.ndarray
) -> Summary:
    chosen = RunPredictions(*(column[which] for column in vars(forecasts).values()))
    timed = [scored[at] for at in which if scored[at].speed_error is not None]
    return Summary(
        **vars(score([table[at] for at in which], chosen)),
        runs=len(which),
        inside_range=sum(bool(run.inside_range) for run in timed) / len(timed) if timed else None,
        speed_bias=float(np.median([run.speed_error or 0 for run in timed])) if timed else None,
    )
