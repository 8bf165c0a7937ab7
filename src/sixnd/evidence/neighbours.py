"""The published runs that are most like a plan, so that a reader can check it."""

from dataclasses import dataclass

from sixnd.step.job import Job


@dataclass(frozen=True)
class PublishedRun:
    id: str
    model: str
    gpu: str
    gpus: int
    precision: str
    seq_len: int
    framework: str
    year: float
    tokens_per_s_per_gpu: float
    mfu: float
    source: str


def nearest_runs(job: Job, gpus: int, count: int = 3) -> tuple[PublishedRun, ...]:
    return ()


def doubt_about_mfu(job: Job, gpus: int, mfu: float) -> str | None:
    return None
