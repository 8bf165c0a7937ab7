"""Checks of the search and of calibration against the shipped runs, publishers left out."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cache

import numpy as np

from sixnd.calibration.correction import Correction
from sixnd.calibration.ranges import calibrated
from sixnd.calibration.user_runs import UserRuns
from sixnd.evidence.runs import shipped_runs
from sixnd.scenario.layout import LayoutConstraints
from sixnd.search.search import Batch, search
from sixnd.validation.held_out import held_out_bands, held_out_fits, traits_of

_LAYOUT = ("seq_len", "tp", "pp", "vp", "cp", "ep", "micro_batch", "zero", "recompute")


def predict_without_team(runs, constants_without):
    return UserRuns().forecasts(runs, [constants_without[run.team] for run in runs])


@cache
def held_out():
    constants = {team: fit.constants for team, fit in held_out_fits().items()}
    return predict_without_team(shipped_runs(), constants)


def log_errors(runs, predictions):
    """log(measured / predicted); NaN for a run that was not timed."""
    measured = np.array([run.tokens_per_s_per_gpu for run in runs], dtype=float)
    return np.log(measured / predictions.tokens_per_s_per_gpu)


def first_ranked_losses(runs, predictions):
    """For each job that was timed in several layouts: how much slower than the fastest of them
    the one predicted to be fastest was."""
    jobs = defaultdict(list)
    for run, predicted in zip(runs, predictions.tokens_per_s_per_gpu, strict=True):
        if run.tokens_per_s_per_gpu:
            job, layout = run.job, run.layout
            key = (run.group, run.model, layout.gpus, layout.global_batch, job.seq_len)
            jobs[*key, job.machine, job.software].append(
                (predicted, run.tokens_per_s_per_gpu, layout)
            )
    return np.array(
        [
            1 - max(timed, key=lambda one: one[0])[1] / max(one[1] for one in timed)
            for timed in jobs.values()
            if len({one[2] for one in timed}) > 1
        ]
    )


def is_tuned_recipe(run):
    tuned = run.group.split("-")[0] in ("bridge", "dgxc", "mlm", "nemo")
    return tuned and run.team == "NVIDIA" and bool(run.tokens_per_s_per_gpu)


def searched_over_measured(runs, constants):
    """The speed of the search's best layout for each run's job, cluster and batch, over the
    measured speed. Far above 1 on tuned runs, the search lives off the model's errors."""

    def best(run):
        batch = Batch(run.layout.global_batch, exact=True)
        ranking = search(run.job, run.layout.gpus, batch, LayoutConstraints(), constants)
        return ranking.tokens_per_s_per_gpu

    return np.array([best(run) / run.tokens_per_s_per_gpu for run in runs])


@dataclass(frozen=True, eq=False)
class CalibrationTrial:
    """An entry for each run that was predicted from the smallest run of its series."""

    series: int
    errors_before: np.ndarray  # |predicted / measured - 1|
    errors: np.ndarray
    inside: np.ndarray
    same_layout: np.ndarray  # only the cluster and the batch differ


def calibration_trial():
    """A series is one table's runs of one model, GPU and precision. Its smallest run is the one
    on the fewest GPUs; of several, the first in the table."""
    runs = shipped_runs()
    traits, errors, (low, high) = (
        traits_of(runs),
        log_errors(runs, held_out()),
        held_out_bands(runs),
    )
    series = defaultdict(list)
    for at in sorted(np.flatnonzero(np.isfinite(errors)), key=lambda at: runs[at].layout.gpus):
        run = runs[at]
        series[run.group, run.model, run.job.machine.gpu.id, run.job.software.precision].append(at)
    trials = []
    for smallest, *rest in (each for each in series.values() if len(each) > 1):
        given, others = np.array([smallest]), np.array(rest)
        correction = Correction(traits.take(given), errors[given])
        factor, p10, p90 = calibrated(traits.take(others), low[others], high[others], correction)
        ratio = np.exp(errors[others]) / factor
        same = [traits[name][others] == traits[name][smallest] for name in _LAYOUT]
        inside = (p10 <= ratio) & (ratio <= p90)
        trials.append((abs(np.expm1(-errors[others])), abs(1 / ratio - 1), inside, np.all(same, 0)))
    return CalibrationTrial(len(trials), *map(np.concatenate, zip(*trials, strict=True)))
