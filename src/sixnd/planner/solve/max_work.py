"""The most tokens, the largest model, or the best of both, for a cluster and its time.

A limit is a ceiling. The answer is the best of a set of clusters and models that does not depend
on the limits, so a looser limit never gives less.
"""

import math
from dataclasses import replace
from functools import cache
from itertools import takewhile

from sixnd.errors import InputError, NoPlanError
from sixnd.messages import Message
from sixnd.planner.problem import Problem
from sixnd.planner.solve.candidate import Candidate, Solution, try_cluster
from sixnd.planner.solve.clusters import ClusterSizes, best_size
from sixnd.planner.solve.limits import (
    HORIZON_DAYS,
    days_that_budget_buys,
    most_gpus_for_budget,
    most_gpus_to_have,
)
from sixnd.planner.solve.shortfall import nothing_fits
from sixnd.reliability.goodput import NO_PROGRESS_GOODPUT
from sixnd.units import DAYS, SECONDS_PER_DAY, TERA

_FIRST_GUESS_MFU = 0.3
_MAX_ROUNDS = 24
_MAX_HALVINGS = 24  # of the FLOPs, in search of a model that fits
_EXACT, _TO_COMPARE = 1e-10, 1e-3  # tolerances on the days
# Models to each doubling of the FLOPs. Few will do where tokens can fill the time that is left.
_MODELS, _MODELS_WITH_TIED_TOKENS = 4, 24
_UNEVEN = 1.05  # how much more efficient a model's shape may be than the one before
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
    limits = _Limits(problem)
    if not limits.days(limits.near):
        raise NoPlanError(Message("{--budget} does not pay for the shortest time that is billed."))
    notes: tuple[str, ...] = ()
    if problem.given_size or scenario.given_speed:
        best = limits.most_flops(problem)
        best = best and (_fill(problem, best.gpus, limits.days(best.gpus), _EXACT) or best)
    else:
        best, notes = _largest_model(problem, limits)
    if best is None:
        flops = _first_guess(problem, limits.near, limits.days(limits.near))
        raise nothing_fits(problem, problem.workload(flops), limits.near)
    if problem.given_size:
        return Solution(best, "tokens", best)
    return Solution(best, "params" if scenario.tokens else "params and tokens", best, notes=notes)


class _Limits:
    """The clusters that the limits allow, and how long each may run."""

    def __init__(self, problem: Problem) -> None:
        scenario, sizes = problem.scenario, ClusterSizes.of(problem)
        deadline = scenario.days or (math.inf if scenario.gpus else HORIZON_DAYS)
        self.days = cache(lambda gpus: min(deadline, days_that_budget_buys(problem, gpus)))
        self.most = scenario.gpus or most_gpus_to_have(problem)
        self.near = scenario.gpus or min(self.most, most_gpus_for_budget(problem))
        self.sizes = set(sizes.round_ones(self.most))
        if scenario.given_speed:  # the work is smooth in the size, and peaks where a limit binds
            self.sizes |= {self.near, self.near + sizes.unit}
        elif self.near == self.most:
            self.sizes |= set(sizes.between(self.most / 2, self.most))

    def most_flops(self, problem: Problem) -> Candidate | None:
        filled = cache(lambda gpus: _fill(problem, gpus, self.days(gpus), _TO_COMPARE))
        if problem.scenario.gpus:
            return filled(self.near)

        def flops(gpus: int) -> float:
            try:
                candidate = filled(gpus) if self.days(gpus) else None
            except NoPlanError:  # a smaller cluster does make progress
                return 0
            return candidate.workload.flops if candidate else 0

        def gpu_days(gpus: int) -> float:
            return gpus * self.days(gpus)

        best = best_size(problem, self.sizes, self.most, self.near, flops, gpu_days)
        return filled(best) if best else None


class _Ladder:
    """Each shape has its own speed, so solved models are those of fixed steps in FLOPs."""

    def __init__(self, problem: Problem, limits: _Limits) -> None:
        self.problem, self.limits = problem, limits
        self.is_tied = bool(problem.scenario.tokens or problem.scenario.tokens_per_param)
        self.per_doubling = _MODELS_WITH_TIED_TOKENS if self.is_tied else _MODELS
        self.reach = 0 if self.is_tied else 0.5  # of a model to either side of its step
        self.filled = cache(self._filled)

    def flops_at(self, step: float) -> float:
        return math.pow(2, step / self.per_doubling)

    def step_of(self, flops: float) -> int:
        return math.floor(self.per_doubling * math.log2(flops) + self.reach)

    def most_flops(self, step: int) -> float:
        """That the limits allow the model of this step; 0 if it fits nowhere."""
        candidate = self.filled(step)
        return candidate.workload.flops if candidate else 0

    def is_reached(self, step: int) -> bool:
        return self.most_flops(step) >= self.flops_at(step - self.reach)

    def highest(self, first: int) -> int | None:
        """The last step whose model gets the FLOPs that it was chosen for."""
        step, missed = first, math.inf
        while not self.is_reached(step):
            if step < first - _MAX_HALVINGS * self.per_doubling:
                return None
            most, missed = self.most_flops(step), step
            step = self.step_of(most) if most else step - 2 * self.per_doubling
        while missed > step + 1 and (aim := self.step_of(self.most_flops(step))) > step:
            aim = aim if aim < missed else (step + int(missed)) // 2
            step, missed = (aim, missed) if self.is_reached(aim) else (step, aim)
        hoped = range(step + 1, self.step_of(self.most_flops(step) * _UNEVEN) + 1)
        return max(filter(self.is_reached, takewhile(self.most_flops, hoped)), default=step)

    def _filled(self, step: int) -> Candidate | None:
        try:
            size = self.problem.workload(self.flops_at(step)).size
        except InputError:  # the model is out of the range that can be planned
            return None
        untied = self.problem.overridden(tokens=None, tokens_per_param=None)
        return self.limits.most_flops(replace(untied, given_size=size))


def _largest_model(problem: Problem, limits: _Limits) -> tuple[Candidate | None, tuple[str, ...]]:
    ladder, guess = (
        _Ladder(problem, limits),
        _first_guess(problem, limits.near, limits.days(limits.near)),
    )
    problem.workload(guess)  # refuses limits that are far out of range
    step = ladder.highest(ladder.step_of(guess))
    if step is None or not (best := ladder.filled(step)):
        return None, ()
    has_time_left = ladder.step_of(best.workload.flops) > step
    is_held = has_time_left and not ladder.most_flops(step + 1)
    notes = (_HELD_BY_MEMORY,) * is_held
    if ladder.is_tied or (has_time_left and not is_held):
        chosen = problem if ladder.is_tied else best.problem
        workload = chosen.workload(ladder.flops_at(step + ladder.reach))
        return try_cluster(chosen, workload, best.gpus), notes
    return _fill(best.problem, best.gpus, limits.days(best.gpus), _EXACT) or best, notes


def _first_guess(problem: Problem, gpus: int, days: float) -> float:
    peak_flops = gpus * problem.machine.gpu.bf16_tflops * TERA * SECONDS_PER_DAY
    return peak_flops * days * (problem.scenario.mfu or _FIRST_GUESS_MFU)


def _fill(problem: Problem, gpus: int, days: float, tolerance: float) -> Candidate | None:
    """The candidate with the most FLOPs that is on time. Days are close to linear in FLOPs."""
    flops = _first_guess(problem, gpus, days)
    if problem.scenario.confidence:  # a simulated percentile is not smooth
        tolerance = _TO_COMPARE
    best, low, high = None, 0.0, math.inf
    workload = problem.workload(flops)
    for _ in range(_MAX_ROUNDS):
        if not (candidate := try_cluster(problem, workload, gpus)):
            break
        if candidate.meets(days):
            best, low = candidate, flops
        else:
            high = flops
        is_exact = best is candidate and candidate.planned_days >= days * (1 - tolerance)
        if is_exact or high <= low * (1 + tolerance):
            break
        flops *= days / candidate.planned_days * (1 - tolerance / 4)
        if not low < flops < high:
            flops = math.sqrt(low * high)
        try:
            workload = problem.workload(flops)
        except InputError:  # the work has left the range that can be planned
            if not best and candidate.reliability.goodput < NO_PROGRESS_GOODPUT:
                raise NoPlanError(
                    f"{gpus:,} GPUs make no progress in {DAYS.show(days)}: failures come faster "
                    "than recovery. Use fewer GPUs, or restart faster."
                ) from None
            if not best:
                raise
            break
    return best
