"""The same work planned again: on other cluster sizes, other networks, other assumptions."""

from collections.abc import Sequence
from dataclasses import replace

from sixnd.errors import InputError
from sixnd.formula import Figure, recalculate
from sixnd.job.job import name_layout
from sixnd.planner.assembly.plan import build_plan
from sixnd.planner.assembly.speed import hfu_and_network_gbps
from sixnd.planner.results.plan import (
    ExecutionSummary,
    Indicative,
    NetworkOption,
    OwnershipOption,
    Plan,
    Sensitivity,
    SizeOption,
)
from sixnd.planner.solve.candidate import Solution, try_cluster
from sixnd.planner.solve.clusters import ClusterSizes
from sixnd.scenario.layout import MAX_GPUS
from sixnd.search.ranking import sped_up
from sixnd.search.search import best_layout
from sixnd.step.predict import describe

_SIZE_FACTORS = (1 / 4, 1 / 2, 1, 2, 4, 8)
_SIZES_SHOWN = 5
_NIC_GBPS = (100, 200, 400, 800)
_OVERSUBSCRIPTIONS = (2, 4)
_AS_QUICK = 1.02
_UTILIZATIONS = tuple(percent / 100 for percent in range(10, 101, 5))

# How far each input is moved, as factors. These are spans to explore, not measured errors.
_SWINGS = {
    "mtbf_hours": (1 / 2, 2),
    "restart_seconds": (1 / 2, 2),
    "checkpoint_seconds": (1 / 2, 2),
    "price_per_gpu_hour": (3 / 4, 5 / 4),
    "tokens": (0.9, 1.1),
}
_GIVEN_SPEED_SWING = (0.9, 1.1)
_GOODPUT_SWING = 1.05


def with_expert(plan: Plan) -> ExecutionSummary:
    """The plan's execution, with what an expert team would need on the same cluster."""
    if plan.execution.level != "typical":
        return plan.execution
    problem = plan.problem.overridden(execution="expert")
    candidate = try_cluster(problem, plan.workload, plan.cluster.gpus)
    assert candidate  # the same layouts fit
    days = candidate.sheet["days"].value
    figures = recalculate(plan.figures, {"days": days})
    return replace(
        plan.execution,
        expert_days=days,
        expert_rental_usd=figures.get("rental_usd"),
        expert_invoice_usd=figures.get("invoice_usd"),
    )


def indicative(plan: Plan) -> Indicative | None:
    """For a given speed: what the best layout would hold and send. None if there is none."""
    problem, workload = plan.problem, plan.workload
    try:
        best = best_layout(
            plan.job, plan.cluster.gpus, workload.batch, problem.constraints, problem.constants
        )
    except InputError:
        return None
    if best is None:
        return None
    step = describe(best.job, best.layout, problem.constants)
    step = sped_up(step, plan.speed.tokens_per_s_per_gpu / step.tokens_per_s_per_gpu)
    hfu, network_gbps = hfu_and_network_gbps(best.job, step)
    activations = step.parts_bytes["activations"]
    return Indicative(name_layout(best.layout), step.peak_bytes, activations, hfu, network_gbps)


def cluster_sizes(plan: Plan) -> tuple[SizeOption, ...]:
    """Days and cost at a quarter of the size and upward, where a layout fits."""
    problem = plan.problem.overridden(gpus=None)
    sizes, options = ClusterSizes.of(problem), list[SizeOption]()
    counts = {
        plan.cluster.gpus if factor == 1 else sizes.within(gpus)
        for factor in _SIZE_FACTORS
        if 1 <= (gpus := round(plan.cluster.gpus * factor)) <= MAX_GPUS
    }
    for gpus in sorted(counts):
        if len(options) == _SIZES_SHOWN:
            break
        candidate = try_cluster(problem, plan.workload, gpus)
        other = candidate and build_plan(Solution(candidate, "days"))
        if other and (other.memory.fits or gpus >= plan.cluster.gpus):
            options.append(
                SizeOption(
                    gpus=gpus,
                    nodes=other.cluster.nodes,
                    days=other.schedule.days,
                    days_p10=other.schedule.days_p10,
                    days_p90=other.schedule.days_p90,
                    mfu=other.speed.mfu,
                    goodput=other.reliability.goodput,
                    rental_usd=other.cost.rental_usd,
                    facility_kw=other.power.facility_kw,
                    invoice_usd=other.cost.invoice_usd,
                    global_batch=other.work.global_batch,
                )
            )
    return tuple(options)


def networks(plan: Plan) -> tuple[NetworkOption, ...]:
    """Days and dollars on other fabrics, each with the layout that suits it."""
    problem, workload, machine = plan.problem, plan.workload, plan.job.machine
    choices = {(float(gbps), 1.0) for gbps in _NIC_GBPS}
    choices |= {
        (machine.nic_gbps, ratio) for ratio in (1, machine.oversubscription, *_OVERSUBSCRIPTIONS)
    }
    options = []
    for gbps, ratio in sorted(choices):
        wired = replace(machine, nic_gbps=gbps, oversubscription=ratio)
        candidate = try_cluster(
            problem.overridden(nic_gbps=gbps, oversubscription=ratio, gpus=None),
            replace(workload, job=replace(workload.job, machine=wired)),
            plan.cluster.gpus,
        )
        if candidate:
            other = build_plan(Solution(candidate, "days"))
            usd = other.cost.rental_usd, other.fabric.fabric_usd
            options.append(NetworkOption(gbps, ratio, other.schedule.days, *usd))
    return tuple(options)


def nic_gbps_needed(options: Sequence[NetworkOption]) -> float | None:
    """The slowest full-bandwidth network on which the run is about as quick as on any."""
    least_days = min((option.days for option in options), default=0)
    enough = (
        each.nic_gbps
        for each in options
        if each.oversubscription == 1 and each.days <= least_days * _AS_QUICK
    )
    return min(enough, default=None)


def ownership(plan: Plan) -> tuple[OwnershipOption, ...]:
    if plan.cost.owned_usd is None:
        return ()
    return tuple(
        OwnershipOption(share, recalculate(plan.figures, {"utilization": share})["owned_usd"])
        for share in _UTILIZATIONS
    )


def sensitivity(plan: Plan) -> tuple[Sensitivity, ...]:
    """What each uncertain input does to days and rent on this cluster, the largest first."""
    figures = {figure.name: figure for figure in plan.figures}
    speed = plan.speed
    factors = {
        plan.scenario.speed_name: (speed.mfu_p10 / speed.mfu, speed.mfu_p90 / speed.mfu)
        if plan.layout
        else _GIVEN_SPEED_SWING
    } | _SWINGS
    if figures["goodput"].origin != "derived":
        factors["goodput"] = (1 / _GOODPUT_SWING, min(_GOODPUT_SWING, 1 / figures["goodput"].value))
    swings = (_swing(plan, figures[name], *factors[name]) for name in factors.keys() & figures)
    return tuple(sorted(filter(_spread, swings), key=lambda swing: (-_spread(swing), swing.name)))


def _swing(plan: Plan, figure: Figure, low_factor: float, high_factor: float) -> Sensitivity:
    low, high = figure.value * low_factor, figure.value * high_factor
    at_low, at_high = (recalculate(plan.figures, {figure.name: value}) for value in (low, high))
    return Sensitivity(
        name=figure.name,
        label=figure.label,
        low=low,
        high=high,
        low_shown=figure.unit.show(low),
        high_shown=figure.unit.show(high),
        days_at_low=at_low["days"],
        days_at_high=at_high["days"],
        rental_usd_at_low=at_low.get("rental_usd"),
        rental_usd_at_high=at_high.get("rental_usd"),
    )


def _spread(swing: Sensitivity) -> float:
    """The larger of the relative changes in days and in rent."""
    pairs = (
        (swing.days_at_low, swing.days_at_high),
        (swing.rental_usd_at_low, swing.rental_usd_at_high),
    )
    return max((abs(high - low) / (high + low) for low, high in pairs if low and high), default=0)
