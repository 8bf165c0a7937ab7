"""How far a run's speed may lie from its prediction."""

from dataclasses import dataclass

from sixnd.evidence.calibration import Calibration
from sixnd.step.job import Job, Layout


@dataclass(frozen=True)
class Forecast:
    factor: float  # multiplies the predicted speed
    p10: float  # these two multiply the speed after that
    p90: float
    notes: tuple[str, ...] = ()


def forecast(job: Job, layout: Layout, calibration: Calibration) -> Forecast:
    """A prior, until cross-validated errors exist."""
    width = 1.25 if job.architecture.is_moe else 1.15
    return Forecast(1.0, 1 / width, width)
