"""Which nodes must share a rack, where one fast domain spans many nodes."""

import math
from collections.abc import Iterator

from sixnd.job.job import Layout
from sixnd.planner.results.plan import Plan


def segment_nodes(plan: Plan) -> int:
    """Nodes of the widest group that the plan keeps in one domain. Its ranks are consecutive."""
    machine, layout = plan.job.machine, plan.chosen_layout
    if not (machine.is_rack_scale and layout):
        return 1
    if layout.gpus <= machine.domain_size:
        return plan.cluster.nodes
    gpus = machine.gpus_per_node
    for group in _groups(layout, machine.domain_size):
        if (both := math.lcm(gpus, group)) <= machine.domain_size:
            gpus = both
    return gpus // machine.gpus_per_node


def _groups(layout: Layout, domain_size: int) -> Iterator[int]:
    """The most pressing first. HybridEP needs equal parts of a group that no rack can hold."""
    experts = layout.ep * layout.etp
    yield max(part for part in range(1, domain_size + 1) if experts % part == 0)
    yield layout.tp
    yield layout.tp * layout.cp
    if layout.zero:
        yield layout.tp * layout.shard_size


def placement_notes(plan: Plan) -> Iterator[str]:
    segment, machine = segment_nodes(plan), plan.job.machine
    if segment == 1:
        return
    rack = machine.domain_size // machine.gpus_per_node
    if segment == plan.cluster.nodes:
        yield f"All {segment} nodes must be in one rack."
    elif unused := rack % segment:
        yield (
            f"Each {segment} consecutive nodes must be in one rack, so the job can use only "
            f"{rack - unused} of a rack's {rack} nodes."
        )
    else:
        yield f"Each {segment} consecutive nodes must be in one rack."
