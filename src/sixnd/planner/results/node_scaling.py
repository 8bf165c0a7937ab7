"""One run at several node counts, as proposals for computing time ask for it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class NodeCount:
    """The step is a benchmark's. The days and node-hours are those of the whole run."""

    nodes: int
    gpus: int
    step_s: float
    speed_up: float  # over the fewest nodes
    efficiency: float
    days: float
    node_hours: float


@dataclass(frozen=True)
class NodeScaling:
    name: str
    global_batch: int
    planned_gpus: int
    is_calibrated: bool
    counts: tuple[NodeCount, ...]
