"""The smallest cluster that meets a deadline, among the sizes that people order."""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

from sixnd.planner.problem import Problem
from sixnd.planner.solve.candidate import Candidate, try_cluster
from sixnd.planner.solve.state import min_gpus_for_state
from sixnd.planner.workload import Workload
from sixnd.scenario.layout import MAX_GPUS
from sixnd.units import SECONDS_PER_DAY, TERA

# Between two powers of two there are eight sizes; sixteen once a step is eight servers or more.
_STEPS_PER_DOUBLING = 8
_FINE_STEPS, _FINE_FROM_SHIFT = range(17, 32, 2), 3
_HOPEFUL_MFU = 0.6  # only where the search starts
_WORTH_DOUBLING = 0.97  # a cluster twice the size must need less than this share of the time
_PATIENCE = 2  # doublings without a gain before giving up
DOUBLINGS_TO_FIT = 8
_AS_MUCH = 0.999  # of the most work; then the smaller cluster wins
# How much more efficient a size may be than both powers of two around it. A typed batch can
# suit one size far better than the others.
_UNEVEN, _UNEVEN_FOR_A_BATCH = 1.06, 1.4


@dataclass(frozen=True)
class ClusterSizes:
    """The cluster sizes on offer. Any count of servers will do when no layout has to fit it."""

    unit: int
    any_multiple: bool
    batch_factors: tuple[int, ...] = ()
    within_node: tuple[int, ...] = ()  # for a job that needs less than a server

    @classmethod
    def of(cls, problem: Problem) -> "ClusterSizes":
        node, scenario = problem.machine.gpus_per_node, problem.scenario
        sold_singly = (
            () if scenario.is_sold_by_node else (1 << shift for shift in range(node.bit_length()))
        )
        parts = [gpus for gpus in sold_singly if gpus < node]
        if scenario.given_speed:
            return cls(node, any_multiple=True, within_node=tuple(parts))
        tp, pp, cp, ep, etp, shards = (
            getattr(scenario, name) or 1 for name in ("tp", "pp", "cp", "ep", "etp", "shard_size")
        )
        batch = scenario.global_batch or 1
        odd_part = batch // (batch & -batch)
        factors = tuple(
            factor for factor in range(17, min(odd_part, 999) + 1, 2) if odd_part % factor == 0
        )
        pinned = math.lcm(tp * pp * cp, etp * ep * pp, tp * pp * shards)
        within_node = tuple(gpus for gpus in parts if gpus % pinned == 0)
        return cls(math.lcm(node, pinned), False, factors, within_node)

    def doublings(self, most: int) -> list[int]:
        """The unit, doubled again and again, and last the largest size within `most`."""
        doubled = [*self.within_node, *(self.unit << shift for shift in range(most.bit_length()))]
        return sorted({size for size in doubled if size <= most} | {self.within(most)})

    def between(self, low: float, high: int) -> Sequence[int]:
        """The sizes above `low`, up to and with `high`."""
        if self.any_multiple and low >= max(self.within_node, default=0):
            return range((int(low) // self.unit + 1) * self.unit, high + 1, self.unit)
        if self.any_multiple:
            parts = (gpus for gpus in self.within_node if low < gpus <= high)
            return [*parts, *range(self.unit, high + 1, self.unit)]
        counts = (*range(1, 2 * _STEPS_PER_DOUBLING), *self.batch_factors)
        sizes = {
            self.unit * count << shift for count in counts for shift in range(high.bit_length())
        }
        shifts = range(_FINE_FROM_SHIFT, high.bit_length())
        sizes |= {self.unit * count << shift for count in _FINE_STEPS for shift in shifts}
        return sorted(size for size in sizes.union(self.within_node) if low < size <= high)

    def round_ones(self, most: int) -> list[int]:
        """Four sizes to each doubling."""
        counts = (*range(1, _STEPS_PER_DOUBLING), *self.batch_factors)
        sizes = {
            self.unit * count << shift for count in counts for shift in range(most.bit_length())
        }
        return sorted(size for size in sizes.union(self.within_node) if size <= most)

    def within(self, most: int) -> int:
        """The largest size up to `most`; `most` itself when that is less than the unit."""
        sizes = self._whole_units(most) or self.between(0, most)
        return sizes[-1] if sizes else most

    def largest(self, allowed: Callable[[int], bool]) -> int:
        """The largest size that is allowed, or 0. Smaller sizes must be allowed too."""
        for sizes in (self._whole_units(MAX_GPUS), self.within_node, range(1, self.unit)):
            if sizes and allowed(sizes[0]):
                return sizes[bisect_left(sizes, True, key=lambda gpus: not allowed(gpus)) - 1]
        return 0

    def _whole_units(self, most: int) -> Sequence[int]:
        """The sizes of one unit or more. Joined to smaller ones, a range becomes a huge list."""
        return self.between(self.unit - 1, most)


def doubling_candidates(
    problem: Problem, workload: Workload, days: float, most: int
) -> Iterator[Candidate]:
    """Ever larger clusters, from one too small for `days` until growing no longer helps."""
    least = min(min_gpus_for_state(problem, workload), problem.machine.gpus_per_node, most)
    sizes = ClusterSizes.of(problem).doublings(most)
    sizes = [gpus for gpus in sizes if gpus >= least] or sizes[-1:]
    peak = problem.machine.gpu.peak_tflops(problem.scenario.precision) * TERA
    hopeful = workload.flops / (_HOPEFUL_MFU * peak * days * SECONDS_PER_DAY)
    if not problem.scenario.given_speed:
        hopeful = max(hopeful, min_gpus_for_state(problem, workload))
    attempt = cache(lambda gpus: try_cluster(problem, workload, gpus))

    first = max(bisect_left(sizes, hopeful) - 1, 0)
    while first and _overshoots(attempt, sizes, first, days):
        first -= 1
    best_days, misses = math.inf, 0
    for gpus in sizes[first:]:
        candidate = attempt(gpus)
        if candidate:
            yield candidate
        gained = candidate is not None and candidate.planned_days < best_days * _WORTH_DOUBLING
        best_days, misses = (
            (candidate.planned_days, 0) if candidate and gained else (best_days, misses + 1)
        )
        if misses >= (_PATIENCE if best_days < math.inf else DOUBLINGS_TO_FIT):
            return


def _overshoots(
    attempt: Callable[[int], Candidate | None], sizes: Sequence[int], index: int, days: float
) -> bool:
    """Whether a smaller cluster is worth a look: this one is enough, or is past its best."""
    candidate = attempt(sizes[index])
    if candidate is None:
        return False
    if candidate.meets(days):
        return True
    # Only a cluster that loses most of its time or speed can be slower than half of itself.
    if candidate.sheet["goodput"].value > 0.75 and candidate.sheet["mfu"].value > 0.15:
        return False
    smaller = attempt(sizes[index - 1])
    return smaller is not None and smaller.planned_days * _WORTH_DOUBLING < candidate.planned_days


def fewest_gpus(problem: Problem, workload: Workload, days: float, most: int) -> Candidate | None:
    """The smallest cluster that meets `days`, else the fastest; None if nothing fits at all."""
    tried = []
    for candidate in doubling_candidates(problem, workload, days, most):
        tried.append(candidate)
        if candidate.meets(days):
            return _smallest_below(problem, workload, days, tried[-2:])
    if not tried:
        return None
    near = min(tried, key=lambda candidate: candidate.planned_days).gpus
    attempt = cache(lambda gpus: try_cluster(problem, workload, gpus))

    def runs_per_day(gpus: int) -> float:
        candidate = attempt(gpus)
        return 1 / candidate.planned_days if candidate else 0

    sizes = replace(ClusterSizes.of(problem), any_multiple=False).between(0, most)
    fastest = attempt(best_size(problem, sizes, most, near, runs_per_day, float) or near)
    if fastest and fastest.meets(days):
        return _smallest_below(problem, workload, days, [*tried[-2:], fastest])
    return fastest


def best_size(
    problem: Problem,
    sizes: Iterable[int],
    most: int,
    near: int,
    work: Callable[[int], float],
    gpu_days: Callable[[int], float],
) -> int | None:
    """The size that gets the most `work` done, out of the `gpu_days` that it may use.

    Powers of two are tried outward from `near`, for as long as they keep up. Their efficiency then
    bounds that of the sizes between them, so that few of those need a search.
    """
    doublings, uneven = ClusterSizes.of(problem).doublings(most), _unevenness(problem)
    low = high = min(bisect_left(doublings, near), len(doublings) - 1)
    done = {doublings[high]: work(doublings[high])}

    def keeps_up(index: int) -> bool:
        return done[doublings[index]] * _UNEVEN >= max(done.values())

    while low > 0 and (low == high or keeps_up(low)):
        low -= 1
        done[doublings[low]] = work(doublings[low])
    for index in range(high + 1, min(high + 1 + DOUBLINGS_TO_FIT, len(doublings))):
        if not keeps_up(high):
            break
        done[doublings[index]], high = work(doublings[index]), index
    between = [gpus for gpus in sizes if doublings[low] < gpus < doublings[high]]
    for gpus in sorted(between, key=gpu_days, reverse=True):
        above = bisect_left(doublings, gpus)
        efficiency = max(
            done[each] / (gpu_days(each) or 1) for each in doublings[above - 1 : above + 1]
        )
        if gpus not in done and efficiency * uneven * gpu_days(gpus) > max(done.values()):
            done[gpus] = work(gpus)
    least = _AS_MUCH * max(done.values())
    return min(gpus for gpus in done if done[gpus] >= least) if least else None


def _unevenness(problem: Problem) -> float:
    scenario = problem.scenario
    return 1 if scenario.given_speed else _UNEVEN_FOR_A_BATCH if scenario.global_batch else _UNEVEN


def _smallest_below(
    problem: Problem, workload: Workload, days: float, bracket: Sequence[Candidate]
) -> Candidate:
    """`bracket` ends with a cluster that meets `days`, after the last one that did not."""
    sizes, enough = ClusterSizes.of(problem), bracket[-1]

    def meeting(gpus: int) -> Candidate | None:
        candidate = try_cluster(problem, workload, gpus)
        return candidate if candidate and candidate.meets(days) else None

    if sizes.any_multiple:
        least = min(min_gpus_for_state(problem, workload), sizes.unit)
        candidates = sizes.between(max(enough.gpus / 2, least - 1), enough.gpus - 1)
        first = bisect_left(candidates, True, key=lambda gpus: bool(meeting(gpus)))
        candidates = candidates[first:]
    else:
        # Layouts make the speed uneven from size to size, so each is tried.
        gpu_days = min(candidate.gpus * candidate.planned_days for candidate in bracket)
        fewest = max(gpu_days / days / _unevenness(problem), min(c.gpus for c in bracket) / 2)
        candidates = sizes.between(fewest, enough.gpus - 1)
    smaller = next(filter(None, map(meeting, candidates)), None)
    if smaller and problem.scenario.global_batch and not sizes.any_multiple:
        return _smallest_below(problem, workload, days, [*bracket, smaller])  # a better bound
    return smaller or enough
