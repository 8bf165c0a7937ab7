"""The layouts of one job on one cluster, best first."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sixnd.planner.results.plan import LayoutSettings
from sixnd.records import Record
from sixnd.search.suggestions import Shortfall
from sixnd.step.predict import Prediction


@dataclass(frozen=True)
class RankedLayout(LayoutSettings):
    step_s: float
    tokens_per_s_per_gpu: float
    tokens_per_s_per_gpu_p10: float
    tokens_per_s_per_gpu_p90: float
    mfu: float
    peak_memory_gib: float
    headroom: float  # the share of usable memory that stays free
    lost_because: str  # empty for the best


@dataclass(frozen=True, kw_only=True)
class RankedLayouts(Record):
    """`step` explains the first layout or, when nothing fits, the one that overflows least."""

    model: str
    gpu: str
    gpu_name: str
    gpus: int
    seq_len: int
    framework: str
    precision: str
    usable_memory_bytes: float
    options: Mapping[str, Any]  # software inputs that the search turned on
    searched: int
    search_seconds: float
    best: str | None
    layouts: tuple[RankedLayout, ...]
    step: Prediction | None
    shortfall: Shortfall | None = None
    notes: tuple[str, ...] = ()
