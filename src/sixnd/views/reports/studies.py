"""What a report shows beyond its plan."""

from dataclasses import dataclass

from sixnd.planner.results.layouts import RankedLayout
from sixnd.planner.results.node_scaling import NodeScaling
from sixnd.validation.results import Validation


@dataclass(frozen=True)
class Studies:
    layouts: tuple[RankedLayout, ...] = ()
    accuracy: Validation | None = None
    node_scaling: NodeScaling | None = None
