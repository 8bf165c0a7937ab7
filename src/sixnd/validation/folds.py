"""The ways in which runs are held out of a fit, so that it is scored on runs it has not seen."""

from collections.abc import Callable, Sequence
from hashlib import sha256

from sixnd.evidence.runs import Run

FOLDS = 5


def configuration(run: Run) -> str:
    """Runs that share this are near copies, so they stay in one fold."""
    job, layout = run.job, run.layout
    degrees = (layout.tp, layout.pp, layout.cp, layout.ep, layout.micro_batch)
    parts = (run.model, job.machine.gpu.id, job.software.precision, job.seq_len, *degrees)
    return "|".join(map(str, parts))


def series(run: Run) -> str:
    """One team's runs of one model on one kind of cluster: what a calibration is made from."""
    return "|".join((run.group, run.model, run.job.machine.gpu.id, run.job.software.precision))


def _fold_of(key: str) -> str:
    """By hash, so that a run keeps its fold when others are added, and nobody chooses it."""
    return str(int(sha256(key.encode()).hexdigest(), 16) % FOLDS)


SPLITS: dict[str, Callable[[Run], str]] = {
    "five_fold": lambda run: _fold_of(configuration(run)),
    "family_out": lambda run: run.family,
    "series_out": lambda run: _fold_of(series(run)),
}


def folds_of(runs: Sequence[Run], split: str) -> list[str]:
    """The name of each run's fold."""
    return [SPLITS[split](run) for run in runs]
