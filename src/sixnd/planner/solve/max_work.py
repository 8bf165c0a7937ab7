"""The most tokens, the largest model, or the best of both, for a cluster and its time."""

import math
from dataclasses import replace

from sixnd.errors import InputError, NoPlanError
from sixnd.messages import Message
from sixnd.planner.problem import Problem
from sixnd.planner.solve.candidate import Candidate, Solution, try_cluster
from sixnd.planner.solve.clusters import DOUBLINGS_TO_FIT, ClusterSizes
from sixnd.planner.solve.limits import (
    days_that_budget_buys,
    most_gpus_for_budget,
    most_gpus_for_power,
)
from sixnd.planner.solve.shortfall import nothing_fits
from sixnd.reliability.goodput import NO_PROGRESS_GOODPUT
from sixnd.units import DAYS, SECONDS_PER_DAY, TERA

_FULL_ENOUGH = 0.85  # of the time; work that takes less is held back by memory
_SPENT_ENOUGH = 0.98  # of the budget
_FIRST_GUESS_MFU = 0.35
_MAX_ROUNDS = 24
_HELD_BY_MEMORY = "Memory, not time, limits the size: no larger model fits this cluster."


def max_work(problem: Problem) -> Solution:
    scenario = problem.scenario
    if scenario.tokens_per_s_per_gpu and not problem.given_size:
        raise InputError(
            Message(
                "{--tokens-per-s-per-gpu} holds for one model, and here the model is to be "
                "solved. Give {--mfu} or {--effective-tflops}, or no speed."
            ),
            "tokens_per_s_per_gpu",
        )
    sizes, candidates = [gpus for gpus in _clusters(problem) if _days(problem, gpus) > 0], []
    if not sizes:
        raise NoPlanError(Message("{--budget} does not pay for the shortest time that is billed."))
    for gpus in sizes:
        if candidate := _fill(problem, gpus):
            candidates.append(candidate)
            if _is_full(candidate) and _spends_enough(candidate):
                break
    if not candidates:
        raise nothing_fits(problem, problem.workload(_first_guess(problem, sizes[-1])), sizes[-1])
    best = max(candidates, key=lambda candidate: candidate.workload.flops)
    if problem.given_size:
        return Solution(best, "tokens", best)
    notes = () if _is_full(best) else (_HELD_BY_MEMORY,)
    if notes and not (scenario.tokens or scenario.tokens_per_param):  # the rest goes to tokens
        best = _fill(replace(problem, given_size=best.workload.size), best.gpus) or best
    return Solution(best, "params" if scenario.tokens else "params and tokens", best, notes=notes)


def _clusters(problem: Problem) -> list[int]:
    """A budget also buys larger clusters for less time, in case the first has too little memory."""
    if problem.scenario.gpus:
        return [problem.scenario.gpus]
    most = most_gpus_for_power(problem)
    first = min(most, most_gpus_for_budget(problem))
    sizes = ClusterSizes.of(problem)
    larger = [gpus for gpus in sizes.doublings(most) if gpus > first][:DOUBLINGS_TO_FIT]
    return sorted({first, *sizes.between(first, min(most, 2 * first))[:1], *larger})


def _days(problem: Problem, gpus: int) -> float:
    return min(problem.scenario.days or math.inf, days_that_budget_buys(problem, gpus))


def _is_full(candidate: Candidate) -> bool:
    return candidate.planned_days >= _FULL_ENOUGH * _days(candidate.problem, candidate.gpus)


def _spends_enough(candidate: Candidate) -> bool:
    """Orderable sizes are far enough apart that the next one, for fewer days, may do more."""
    scenario, days = candidate.problem.scenario, _days(candidate.problem, candidate.gpus)
    if scenario.given_speed or not scenario.has_budget:
        return True
    return days >= _SPENT_ENOUGH * days_that_budget_buys(candidate.problem, candidate.gpus)


def _first_guess(problem: Problem, gpus: int) -> float:
    peak_flops = gpus * problem.machine.gpu.bf16_tflops * TERA * SECONDS_PER_DAY
    return peak_flops * _days(problem, gpus) * (problem.scenario.mfu or _FIRST_GUESS_MFU)


def _fill(problem: Problem, gpus: int) -> Candidate | None:
    """The candidate with the most FLOPs that is on time. Days are close to linear in FLOPs."""
    scenario, days, flops = problem.scenario, _days(problem, gpus), _first_guess(problem, gpus)
    # A new size is a new shape, whose speed jumps; and a simulated percentile is not smooth.
    is_smooth = (scenario.given_speed or problem.given_size) and not scenario.confidence
    tolerance = 1e-10 if is_smooth else 0.02
    best, low, high = None, 0.0, math.inf
    workload = problem.workload(flops)
    for _ in range(_MAX_ROUNDS):
        candidate = try_cluster(problem, workload, gpus)
        if candidate and candidate.meets(days):
            best, low = candidate, flops
        else:
            high = flops
        is_exact = (
            best is candidate and candidate and candidate.planned_days >= days * (1 - tolerance)
        )
        if is_exact or high <= low * (1 + tolerance) or (problem.given_size and not candidate):
            break
        flops *= days / candidate.planned_days * (1 - tolerance / 4) if candidate else 1 / 4
        if not low < flops < high:
            flops = math.sqrt(low * high)
        try:
            workload = problem.workload(flops)
        except InputError:  # the work has left the range that can be planned
            if candidate and not best and candidate.reliability.goodput < NO_PROGRESS_GOODPUT:
                raise NoPlanError(
                    f"{gpus:,} GPUs make no progress in {DAYS.show(days)}: failures come faster "
                    "than recovery. Use fewer GPUs, or restart faster."
                ) from None
            if candidate and not best:
                raise
            break
    return best
