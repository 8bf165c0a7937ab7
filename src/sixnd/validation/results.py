"""Predictions beside measurements."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from sixnd.records import NOT_IN_JSON, Record
from sixnd.validation.scores import Scores


@dataclass(frozen=True)
class RunPrediction:
    tokens_per_s_per_gpu: float
    p10: float
    p90: float
    peak_memory_gib: float  # of the run's `memory_kind`
    fits: bool


@dataclass(frozen=True)
class RunMeasurement:
    outcome: str | None
    tokens_per_s_per_gpu: float | None
    peak_memory_gib: float | None


@dataclass(frozen=True, kw_only=True)
class ScoredRun:
    """An error is predicted / measured - 1, and None where nothing was measured."""

    id: str
    model: str
    gpu: str
    gpus: int
    kind: str
    framework: str
    precision: str
    is_moe: bool
    memory_kind: str
    predicted: RunPrediction
    measured: RunMeasurement
    speed_error: float | None
    memory_error: float | None
    inside_range: bool | None


@dataclass(frozen=True, kw_only=True)
class Summary(Scores):
    runs: int
    inside_range: float | None
    speed_bias: float | None  # the median signed error: above 0, predictions are too fast


@dataclass(frozen=True)
class Hours:
    """A plan's GPU-hours against the published ones."""

    gpu_hours: float
    p10: float
    p90: float
    error: float
    inside_range: bool


@dataclass(frozen=True, kw_only=True)
class ScoredCampaign:
    id: str
    team: str
    gpus: int
    basis: str
    is_whole: bool  # its hours are sound, and hold the time lost between steps
    gpu_hours: float
    predicted: Hours | None  # None where there is no plan
    given_speed: Hours | None  # planned with its own steady speed


@dataclass(frozen=True, kw_only=True)
class CampaignScores:
    campaigns: int
    error_median: float
    bias: float  # below 0, plans have too few hours
    inside_range: float
    p90_over_p10: float  # the median width of a range


@dataclass(frozen=True, kw_only=True)
class CampaignValidation:
    """The scores are over the whole campaigns."""

    whole: CampaignScores | None
    given_speed: CampaignScores | None
    campaigns: tuple[ScoredCampaign, ...]


@dataclass(frozen=True, kw_only=True)
class Validation(Record):
    table: str | None  # None for the shipped one
    out_of_fold: bool
    summary: Summary
    by_gpu: Mapping[str, Summary]
    by_framework: Mapping[str, Summary]
    by_kind: Mapping[str, Summary]  # pre-training, and fine-tuning by the trust in its rows
    runs: tuple[ScoredRun, ...]
    campaigns: CampaignValidation | None
    notes: tuple[str, ...]
    is_calibrated: bool = field(default=False, metadata=NOT_IN_JSON)

    @property
    def points(self) -> tuple[ScoredRun, ...]:
        """The runs that have both a predicted and a measured speed."""
        return tuple(run for run in self.runs if run.speed_error is not None)
