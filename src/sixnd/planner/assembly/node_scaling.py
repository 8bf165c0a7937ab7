"""Strong scaling: the same run, with the same batch, on fewer and more nodes."""

from dataclasses import replace

from sixnd.planner.results.node_scaling import NodeCount, NodeScaling
from sixnd.planner.results.plan import Plan
from sixnd.planner.solve.candidate import Candidate, try_cluster
from sixnd.scenario.layout import MAX_GPUS
from sixnd.search.candidates import Batch
from sixnd.units import HOURS_PER_DAY

_FACTORS = (1 / 8, 1 / 4, 1 / 2, 2, 4)


def node_scaling(plan: Plan) -> NodeScaling | None:
    """None for a given speed, which says nothing of other sizes, or where one size alone fits."""
    if not plan.layout:
        return None
    cluster, offer = plan.cluster, plan.scenario.offer
    most = (offer and offer.max_gpus) or MAX_GPUS
    others = (max(1, round(cluster.nodes * factor)) * cluster.gpus_per_node for factor in _FACTORS)
    sizes = sorted({cluster.gpus, *(gpus for gpus in others if gpus <= most)})
    problem = plan.problem.overridden(gpus=None)
    workload = replace(plan.workload, batch=Batch(plan.work.global_batch, exact=True))
    tried = [each for gpus in sizes if (each := try_cluster(problem, workload, gpus))]
    if len(tried) < 2:
        return None
    return NodeScaling(
        name=plan.name or plan.work.model,
        global_batch=plan.work.global_batch,
        planned_gpus=cluster.gpus,
        is_calibrated=plan.problem.calibration.correction is not None,
        counts=tuple(_count(each, tried[0]) for each in tried),
    )


def _count(candidate: Candidate, fewest: Candidate) -> NodeCount:
    nodes, days = candidate.sheet["nodes"].whole, candidate.sheet["days"].value
    speed_up = _step_s(fewest) / _step_s(candidate)
    return NodeCount(
        nodes=nodes,
        gpus=candidate.gpus,
        step_s=_step_s(candidate),
        speed_up=speed_up,
        efficiency=speed_up * fewest.gpus / candidate.gpus,
        days=days,
        node_hours=nodes * days * HOURS_PER_DAY,
    )


def _step_s(candidate: Candidate) -> float:
    """Without what a long campaign loses, which a benchmark would not show."""
    return candidate.sheet["step_seconds"].value * candidate.step_factor
