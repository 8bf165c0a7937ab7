"""The ranges and the calibration, each measured on runs that had no part in making it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from sixnd.calibration.correction import Correction
from sixnd.calibration.ranges import calibrated
from sixnd.evidence.runs import Run, shipped_runs
from sixnd.evidence.similarity import Traits, run_traits
from sixnd.evidence.spread import Spread, bands, fit_spread
from sixnd.step.inputs.layouts import Bools, Floats
from sixnd.validation.folds import folds_of, series
from sixnd.validation.held_out import stored_held_out

# A user's run is partly like a known team's next release, and partly like a new team's.
POOLED_SPLITS = ("five_fold", "family_out")


def traits_of(runs: Sequence[Run]) -> Traits:
    return Traits.of(run_traits(run.job, run.layout) for run in runs)


@cache
def shipped_traits() -> Traits:
    return traits_of(shipped_runs())


@cache
def log_errors(split: str) -> Floats:
    """Held-out log(measured / predicted) of each shipped run; NaN if it was not timed."""
    measured = np.array([run.tokens_per_s_per_gpu for run in shipped_runs()], dtype=float)
    return np.asarray(np.log(measured / stored_held_out(split).tokens_per_s_per_gpu))


@cache
def _folds(split: str) -> np.ndarray:
    return np.array(folds_of(shipped_runs(), split))


def timed() -> Bools:
    return np.isfinite(log_errors("five_fold"))


def spread_from(which: Bools) -> Spread:
    """Fitted to the errors of these timed runs alone."""
    held_out = [(_folds(split)[which], log_errors(split)[which]) for split in POOLED_SPLITS]
    return fit_spread(shipped_traits().take(which), held_out)


@cache
def held_out_bands(split: str) -> tuple[Floats, Floats]:
    """Each shipped run's band, from the errors and the neighbours outside its fold."""
    traits, folds = shipped_traits(), _folds(split)
    low, high = np.empty((2, len(traits)))
    for fold in np.unique(folds):
        inside, known = folds == fold, (folds != fold) & timed()
        low[inside], high[inside] = bands(
            traits.take(inside), traits.take(known), spread_from(known)
        )
    return low, high


def coverage(split: str) -> float:
    """The share of timed runs inside their P10-P90."""
    (low, high), errors = held_out_bands(split), log_errors(split)
    return float(((low <= errors) & (errors <= high))[timed()].mean())


@dataclass(frozen=True, eq=False)
class CalibrationTrial:
    """An entry for each run that was predicted from the smallest run of its series."""

    series: int
    errors_before: Floats  # |predicted / measured - 1|
    errors: Floats
    inside: Bools
    same_layout: Bools  # only the cluster and the batch differ


def calibration_trial() -> CalibrationTrial:
    """The smallest run is the one on the fewest GPUs; of several, the first in the table."""
    runs, traits, errors = shipped_runs(), shipped_traits(), log_errors("series_out")
    low, high = held_out_bands("series_out")
    members: dict[str, list[int]] = {}
    for position in sorted(np.flatnonzero(timed()).tolist(), key=lambda at: runs[at].layout.gpus):
        members.setdefault(series(runs[position]), []).append(position)
    trials = []
    for smallest, *rest in (each for each in members.values() if len(each) > 1):
        given, others = np.array([smallest]), np.array(rest)
        correction = Correction(traits.take(given), errors[given])
        factor, p10, p90 = calibrated(traits.take(others), low[others], high[others], correction)
        ratio = np.exp(errors[others]) / factor
        same = [traits[name][others] == traits[name][smallest] for name in _LAYOUT]
        inside = (p10 <= ratio) & (ratio <= p90)
        trials.append((abs(np.expm1(-errors[others])), abs(1 / ratio - 1), inside, np.all(same, 0)))
    return CalibrationTrial(len(trials), *map(np.concatenate, zip(*trials, strict=True)))


_LAYOUT = ("seq_len", "tp", "pp", "vp", "cp", "ep", "micro_batch", "zero", "recompute")
