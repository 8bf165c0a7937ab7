"""The published runs that are most like a plan, so that a reader can check it."""

from collections.abc import Mapping

import numpy as np

from sixnd.evidence.published import PublishedRun, published
from sixnd.evidence.similarity import JOB_WEIGHTS, Traits, job_traits
from sixnd.job.job import Job
from sixnd.messages import Message

PEER_JOBS = 10
RARE = 0.1  # an MFU that at most this share of its peers reached is doubted
_JOB = ("model", "gpu", "gpus", "precision")
# A reader looks for the same model on the same GPU, whatever the software.
_CITING = JOB_WEIGHTS | {
    **{"shape": 1.0, "params": 0.4, "active_params": 0.4, "moe": 4.0},
    **{"gpu": 1.0, "gpus": 0.25, "bits": 1.5, "precision": 0.5, "year": 0.25, "framework": 0.5},
}
# A given MFU names no software, and only runs of the same kind and number format bear on it.
_JUDGING = _CITING | {
    **{"moe": 100.0, "bits": 100.0, "gpus": 0.4, "seq_len": 0.5},
    **{"gpu": 0.25, "precision": 0.0, "year": 0.0, "framework": 0.0},
}
_CONFIRM = Message("Confirm it with a short run ({--calibration}).")
_ADVICE = "Leave the speed out to get a prediction."


def nearest_runs(job: Job, gpus: int, count: int = 3) -> tuple[PublishedRun, ...]:
    """Nearest first. Of the repeats of one job, only the nearest is listed."""
    return tuple(published().run(repeats[0]) for repeats in _nearest(job, gpus, count, _CITING))


def doubt_about_mfu(job: Job, gpus: int, mfu: float, is_predicted: bool = False) -> str | None:
    """A note when published runs of this kind and scale do not support the MFU."""
    known = published().columns
    peers = np.concatenate(_nearest(job, gpus, PEER_JOBS, _JUDGING))
    reached, sizes = known["mfu"][peers], known["gpus"][peers]
    kind = "mixtures of experts" if job.architecture.is_moe else "dense models"
    formats = " or ".join(sorted({name.upper() for name in known["precision"][peers]}))
    span = " to ".join(f"{size:,}" for size in sorted({sizes.min(), sizes.max()}))
    record = (
        f"the {len(peers)} nearest published runs ({kind} in {formats} on {span} GPUs), which "
        f"range from {reached.min():.0%} to {reached.max():.0%}."
    )
    as_fast = int((reached.round(2) >= round(mfu, 2)).sum())
    if is_predicted:  # its range already allows for size, and a slow layout is no surprise
        return None if as_fast else f"The predicted MFU is above all of {record} {_CONFIRM}"
    record += f" {_ADVICE}"
    if as_fast <= RARE * len(peers):
        return f"An MFU of {mfu:.0%} is above all {f'but {as_fast} ' if as_fast else ''}of {record}"
    if mfu < reached.min() / 2:
        return f"An MFU of {mfu:.0%} is far below {record}"
    largest = published().run(int(np.lexsort((known["mfu"], known["gpus"]))[-1]))
    if gpus > 2 * largest.gpus and mfu > np.median(reached):
        return (
            f"No published run supports an MFU of {mfu:.0%} on {gpus:,} GPUs: the largest has "
            f"{largest.gpus:,}, and reached {largest.mfu:.0%}. {_ADVICE}"
        )
    return None


def _nearest(job: Job, gpus: int, count: int, weights: Mapping[str, float]) -> list[list[int]]:
    """The positions of the runs of the nearest `count` jobs, as far out as the last of them."""
    known = published()
    (distance,) = Traits.of([job_traits(job, gpus)]).distance(known.traits, weights)
    jobs: dict[tuple[object, ...], list[int]] = {}
    for at in np.lexsort((-known.columns["mfu"], distance)).tolist():
        key = tuple(known.columns[name][at] for name in _JOB)
        if key not in jobs and len(jobs) >= count:
            break
        jobs.setdefault(key, []).append(at)
    return list(jobs.values())
