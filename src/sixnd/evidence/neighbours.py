"""The published runs that are most like a plan, so that a reader can check it."""

from collections.abc import Mapping

import numpy as np

from sixnd.evidence.published import PublishedRun, published
from sixnd.evidence.traits import JOB_WEIGHTS, Traits, job_traits
from sixnd.step.job import Job

PEERS = 12
# A reader compares models and sizes first. A given MFU names no software, and may be any team's.
_CITING = JOB_WEIGHTS | {"year": 0.25, "framework": 0.5, "gpu": 1.0, "gpus": 0.25, "moe": 4.0}
_CITING |= {"params": 0.4, "active_params": 0.4, "precision": 0.5}
_JUDGING = _CITING | {"year": 0.0, "framework": 0.0, "gpu": 0.25, "moe": 100.0, "bits": 100.0}
_JUDGING |= {"precision": 0.0, "gpus": 0.4, "seq_len": 0.5}


def nearest_runs(job: Job, gpus: int, count: int = 3) -> tuple[PublishedRun, ...]:
    """Nearest first. Of the repeats of a job in several releases, only the nearest is listed."""
    return _nearest(job, gpus, count, _CITING)


def doubt_about_mfu(job: Job, gpus: int, mfu: float) -> str | None:
    """A note when published runs of this kind and scale do not support the MFU."""
    peers = _nearest(job, gpus, PEERS, _JUDGING)
    known = published().columns
    same = np.logical_or.reduce([_same_job(known, run) for run in peers])
    least, most = known["mfu"][same].min(), known["mfu"][same].max()
    sizes = sorted({run.gpus for run in peers})
    kind = "mixtures of experts" if job.architecture.is_moe else "dense models"
    span = f"{sizes[0]:,} to {sizes[-1]:,}" if len(sizes) > 1 else f"{sizes[0]:,}"
    record = (
        f"the {same.sum()} nearest published runs ({kind} in "
        f"{' or '.join(sorted({run.precision.upper() for run in peers}))}, on {span} GPUs), "
        f"which reached {least:.0%} to {most:.0%}"
    )
    advice = "Leave the speed out to get a prediction."
    if round(mfu, 2) > round(most, 2):
        return f"An MFU of {mfu:.0%} is above all of {record}. {advice}"
    if mfu < least / 2:
        return f"An MFU of {mfu:.0%} is far below {record}. {advice}"
    largest = known["gpus"].argmax()
    if gpus > 2 * known["gpus"][largest] and mfu > np.median(known["mfu"][same]):
        return (
            f"No published run supports an MFU of {mfu:.0%} on {gpus:,} GPUs: the largest has "
            f"{known['gpus'][largest]:,}, and reached {known['mfu'][largest]:.0%}. {advice}"
        )
    return None


_JOB = ("model", "gpu", "gpus", "precision", "seq_len")


def _nearest(
    job: Job, gpus: int, count: int, weights: Mapping[str, float]
) -> tuple[PublishedRun, ...]:
    known = published()
    (distance,) = Traits.of([job_traits(job, gpus)]).distance(known.traits, weights)
    runs: dict[tuple[object, ...], PublishedRun] = {}
    for index in np.lexsort((-known.columns["mfu"], distance)):
        if len(runs) >= count:
            break
        run = known.run(index)
        runs.setdefault(tuple(getattr(run, name) for name in _JOB), run)
    return tuple(runs.values())


def _same_job(columns: Mapping[str, np.ndarray], run: PublishedRun) -> np.ndarray:
    return np.asarray(np.logical_and.reduce([columns[name] == getattr(run, name) for name in _JOB]))
