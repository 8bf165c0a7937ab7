"""What a spreadsheet cannot work out: the prediction at each cluster size, and how far it holds."""

import math
from collections.abc import Iterator
from dataclasses import replace

from sixnd.formula import recalculate
from sixnd.job.job import name_layout
from sixnd.planner.assembly.plan import build_plan
from sixnd.planner.batch import batch_of
from sixnd.planner.results.plan import Plan
from sixnd.planner.results.resized import Resized, SizePrediction
from sixnd.planner.solve.candidate import Solution, try_cluster
from sixnd.planner.solve.clusters import ClusterSizes
from sixnd.scenario.layout import MAX_GPUS

_FEWER, _MORE = 8, 8  # times the plan's GPUs
_TOKEN_FACTORS = (10, 4, 2, 1.25)
_SAME = 1e-6


def resized(plan: Plan) -> Resized:
    """Needs the study of sizes, which are among its own."""
    plans = list(_on_other_sizes(plan))
    values = [{figure.name: figure.value for figure in each.figures} for each in plans]
    carried = [
        figure.name
        for figure in plan.figures
        if not figure.definition
        and figure.name != "gpus"
        and any(own.get(figure.name, figure.value) != figure.value for own in values)
    ]
    sizes = []
    for other, own in zip(plans, values, strict=True):
        known = {name: own[name] for name in ("gpus", *carried) if name in own}
        followed = recalculate(plan.figures, known)
        unlike = frozenset(
            name
            for name in followed.keys() & own.keys()
            if not math.isclose(followed[name], own[name], rel_tol=_SAME)
        )
        layout = name_layout(other.chosen_layout) if other.chosen_layout else ""
        sizes.append(
            SizePrediction(other.cluster.gpus, layout, followed | own, unlike, _token_range(other))
        )
    return Resized(tuple(sizes), tuple(carried))


def _on_other_sizes(plan: Plan) -> Iterator[Plan]:
    problem, gpus = plan.problem.overridden(gpus=None), plan.cluster.gpus
    usual = ClusterSizes.of(problem).round_ones(min(gpus * _MORE, MAX_GPUS))
    counts = {gpus, *(size.gpus for size in plan.sizes), *(n for n in usual if n * _FEWER >= gpus)}
    for count in sorted(counts):
        if count == gpus:
            yield plan
        elif candidate := try_cluster(problem, plan.workload, count):
            yield build_plan(Solution(candidate, "days"))


def _token_range(plan: Plan) -> tuple[float, float]:
    """More tokens may bring a larger default batch, and a longer run a slower typical step."""
    workload, speed = plan.workload, plan.speed.tokens_per_s_per_gpu

    def holds(tokens: float) -> bool:
        batch = batch_of(plan.scenario, workload.job, workload.size.active_params, tokens)
        if batch != workload.batch or tokens <= workload.tokens_done:
            return False
        candidate = try_cluster(plan.problem, replace(workload, tokens=tokens), plan.cluster.gpus)
        return bool(
            candidate and math.isclose(candidate.sheet["tokens_per_s_per_gpu"].value, speed)
        )

    fewer = filter(holds, (workload.tokens / factor for factor in _TOKEN_FACTORS))
    more = filter(holds, (workload.tokens * factor for factor in _TOKEN_FACTORS))
    return next(fewer, workload.tokens), next(more, workload.tokens)
