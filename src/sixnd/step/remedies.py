"""When no layout fits: what is in the way, and the cheapest changes that a search confirms."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from sixnd.errors import InputError, flag
from sixnd.scenario.layout import MAX_GPUS, Pins, Recipe
from sixnd.step.candidates import Batch, divisors
from sixnd.step.constants import Constants
from sixnd.step.job import Job, Layout
from sixnd.step.predict import MEMORY_PARTS, describe
from sixnd.step.ranking import Ranking, lower_first, name_layout
from sixnd.step.recipe import settle
from sixnd.step.search import search
from sixnd.units import COUNT, GPU_BYTES

Changes = dict[str, Any]  # inputs and their new values; None leaves one out

MAX_REMEDIES = 5
MIN_SEQ_LEN = 512
_NEARBY = 8  # sizes or batches tried on each side
_MAX_DOUBLINGS = 12


@dataclass(frozen=True)
class Remedy:
    """Changes to the inputs, and the best layout after them."""

    changes: Changes
    layout: Layout
    tokens_per_s_per_gpu: float

    def __str__(self) -> str:
        words = " ".join(_as_flag(name, value) for name, value in self.changes.items())
        speed = COUNT.show(self.tokens_per_s_per_gpu)
        return f"{words}: {name_layout(self.layout)}; {speed} tokens/s per GPU"


@dataclass(frozen=True)
class Shortfall:
    """`leanest` is the layout that overflows least; None when no layout is even legal."""

    reason: str
    leanest: Layout | None
    overflow_bytes: float | None
    remedies: tuple[Remedy, ...]

    def __str__(self) -> str:
        if not self.remedies:
            return f"{self.reason}\nNo single change of the inputs is enough."
        lines = (f"  {remedy}" for remedy in self.remedies)
        return "\n".join([self.reason, "Each of these would do, the cheapest first:", *lines])


def why_nothing_fits(
    job: Job, gpus: int, batch: Batch, pins: Pins, constants: Constants, asked: Recipe | None = None
) -> str:
    """The message for a search without a best layout."""
    return str(shortfall(job, gpus, batch, pins, constants, asked))


def shortfall(
    job: Job, gpus: int, batch: Batch, pins: Pins, constants: Constants, asked: Recipe | None = None
) -> Shortfall:
    """`asked` is the recipe before it was settled, as a change can move its defaults."""
    problem = _Problem(job, gpus, batch, pins, constants, asked or job.recipe)
    ranking = search(job, gpus, batch, pins, constants)
    remedies = tuple(islice(filter(None, _remedies(problem, ranking)), MAX_REMEDIES))
    cluster = f"{gpus:,} x {job.machine.gpu.name}"
    if ranking.leanest is None:
        rule = ranking.breach.sentence if ranking.breach else ""
        return Shortfall(f"no layout is legal on {cluster}: {rule}.", None, None, remedies)
    step, usable = describe(job, ranking.leanest, constants), job.machine.usable_bytes
    largest = sorted(step.parts_bytes, key=lambda part: -step.parts_bytes[part])[:3]
    parts = ", ".join(
        f"{lower_first(MEMORY_PARTS[part])} {GPU_BYTES.show(step.parts_bytes[part])}"
        for part in largest
    )
    layout = name_layout(ranking.leanest)
    subject = "The layout" if ranking.searched == 1 else "The leanest layout"
    reason = (
        f"nothing fits on {cluster}. {subject} ({layout}) needs "
        f"{GPU_BYTES.show(step.peak_bytes)} on a GPU, {GPU_BYTES.show(step.peak_bytes - usable)} "
        f"more than its {GPU_BYTES.show(usable)}. The largest parts: {parts}."
    )
    return Shortfall(reason, ranking.leanest, step.peak_bytes - usable, remedies)


@dataclass(frozen=True)
class _Problem:
    job: Job
    gpus: int
    batch: Batch
    pins: Pins
    constants: Constants
    asked: Recipe

    def tried(self, changes: Changes) -> Remedy | None:
        def among(group: type[Pins] | type[Recipe]) -> Changes:
            return {name: value for name, value in changes.items() if name in group.model_fields}

        job, batch = self.job, self.batch
        seq_len = changes.get("seq_len", job.seq_len)
        if "global_batch" in changes:
            batch = Batch(changes["global_batch"], exact=True)
        elif not batch.exact:  # a default batch is a number of tokens
            batch = Batch(batch.sequences * job.seq_len // seq_len, exact=False)
        try:
            asked = self.asked.model_copy(update=among(Recipe))
            recipe = settle(asked, job.machine.gpu, job.architecture)
            job, pins = (
                replace(job, seq_len=seq_len, recipe=recipe),
                self.pins.model_copy(update=among(Pins)),
            )
            ranking = search(job, changes.get("gpus", self.gpus), batch, pins, self.constants)
        except InputError:
            return None
        best = ranking.best
        if best is None:
            return None
        # A released pin is reported as the value to use instead.
        values = {name: getattr(best, name) for name, value in changes.items() if value is None}
        return Remedy(changes | values, best, ranking.tokens_per_s_per_gpu)

    def first(self, options: Iterable[Changes]) -> Remedy | None:
        return next(filter(None, map(self.tried, options)), None)


def _remedies(problem: _Problem, ranking: Ranking) -> Iterator[Remedy | None]:
    """Free changes first, then those that cost speed or money, then those that change the run."""
    recipe = problem.job.recipe
    yield from _released_pins(problem)
    if ranking.breach and problem.batch.exact:
        yield problem.first({"global_batch": size} for size in _nearby_batches(problem))
    if ranking.breach:
        node = problem.job.machine.gpus_per_node
        step = node if problem.gpus > node else 1
        below = range((problem.gpus - 1) // step * step, 0, -step)
        yield problem.first({"gpus": gpus} for gpus in below[:_NEARBY])
    if ranking.leanest and recipe.loss_kernel != "chunked" and recipe.framework != "megatron":
        yield problem.tried({"loss_kernel": "chunked"})
    yield _more_gpus(problem, nearby=bool(ranking.breach))
    if recipe.framework != "megatron" and problem.job.machine.gpu.vendor != "Google":
        yield problem.tried({"framework": "megatron"})
    if ranking.breach:
        return
    offloads = [
        {name: True}
        for name in ("optimizer_offload", "activation_offload")
        if not getattr(recipe, name)
    ]
    yield problem.first([*offloads, {name: True for one in offloads for name in one}])
    halved = (problem.job.seq_len >> shift for shift in range(1, _MAX_DOUBLINGS))
    yield problem.first({"seq_len": length} for length in halved if length >= MIN_SEQ_LEN)
    cheaper = {"full": ("lora", "qlora"), "lora": ("qlora",), "qlora": ()}[recipe.method]
    yield problem.first({"method": method} for method in cheaper)


def _released_pins(problem: _Problem) -> list[Remedy]:
    """The pins that are each enough to release, fastest first; failing that, all together."""
    pinned = [name for name in Pins.model_fields if getattr(problem.pins, name) is not None]
    singly = [remedy for name in pinned if (remedy := problem.tried({name: None}))]
    if singly or len(pinned) < 2:
        return sorted(singly, key=lambda remedy: -remedy.tokens_per_s_per_gpu)[:2]
    together = problem.tried(dict.fromkeys(pinned))
    if not together:
        return []
    moved = {
        name: value
        for name, value in together.changes.items()
        if value != getattr(problem.pins, name)
    }
    return [replace(together, changes=moved)]


def _nearby_batches(problem: _Problem) -> list[int]:
    """Batches that the cluster's larger factors divide, the nearest first."""
    sequences, factors = problem.batch.sequences, divisors(problem.gpus).tolist()
    units = {factor * (problem.pins.micro_batch or 1) for factor in factors[-_NEARBY:]}
    sizes = {
        max(1, rounded(sequences / unit)) * unit
        for unit in units
        for rounded in (math.floor, math.ceil)
    }
    return sorted(sizes - {sequences}, key=lambda size: (abs(size - sequences), size))


def _more_gpus(problem: _Problem, nearby: bool) -> Remedy | None:
    """The next sizes up if any is legal, else the first power of two that fits, less a little."""
    gpus, node = problem.gpus, problem.job.machine.gpus_per_node
    step = node if gpus >= node else 1
    above = range((gpus // step + 1) * step, MAX_GPUS + 1, step)[: _NEARBY if nearby else 0]
    if remedy := problem.first(
        {"gpus": size} for size in above if size <= node or size % node == 0
    ):
        return remedy
    pins = problem.pins
    unit = math.lcm((pins.tp or 1) * (pins.cp or 1), (pins.ep or 1) * (pins.etp or 1)) * (
        pins.pp or 1
    )
    doubled = [unit << shift for shift in range(MAX_GPUS.bit_length())]
    larger = [size if size <= node else math.lcm(size, node) for size in doubled if size > gpus]
    remedy = problem.first({"gpus": size} for size in larger[:_MAX_DOUBLINGS] if size <= MAX_GPUS)
    if remedy is None:
        return None
    smaller = (remedy.layout.gpus * eighths // 8 for eighths in (5, 6, 7))
    return (
        problem.first({"gpus": size} for size in smaller if size > gpus and size % node == 0)
        or remedy
    )


def _as_flag(name: str, value: object) -> str:
    if isinstance(value, bool):
        return flag(name if value else f"no_{name}")
    return f"{flag(name)} {value}"
