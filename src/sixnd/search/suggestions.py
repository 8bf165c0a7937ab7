"""When no layout fits: what is in the way, and the cheapest changes that a search confirms."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from sixnd.errors import InputError
from sixnd.frameworks.registry import default_framework
from sixnd.job.job import Job, Layout, name_layout
from sixnd.job.methods import METHODS
from sixnd.messages import Message, flag, joined
from sixnd.scenario.layout import MAX_GPUS, LayoutConstraints
from sixnd.scenario.resolve import changed, constraints_in
from sixnd.search.candidates import Batch, divisors
from sixnd.search.search import search
from sixnd.step.inputs.constants import Constants
from sixnd.step.predict import MEMORY_PARTS, describe
from sixnd.units import COUNT, GPU_BYTES, lower_first

Changes = dict[str, Any]  # inputs and their new values; None leaves one out

MAX_SUGGESTIONS = 6
MIN_SEQ_LEN = 512
_NEARBY = 8  # sizes or batches tried on each side
_MAX_DOUBLINGS = 12
_MUCH_FASTER = 1.25


@dataclass(frozen=True)
class Suggestion:
    """Changes to the inputs, and the best layout after them."""

    changes: Changes
    layout: Layout
    tokens_per_s_per_gpu: float
    host_bytes: float  # for each GPU, where something is offloaded

    def outruns(self, other: "Suggestion") -> bool:
        return self.tokens_per_s_per_gpu > _MUCH_FASTER * other.tokens_per_s_per_gpu

    @property
    def message(self) -> Message:
        words = joined(flag(name, value) for name, value in self.changes.items())
        speed = COUNT.show(self.tokens_per_s_per_gpu)
        host = (
            f", with {GPU_BYTES.show(self.host_bytes)} of host memory each"
            if self.host_bytes
            else ""
        )
        return words + f": {speed} tokens/s per GPU{host} ({name_layout(self.layout)})"


@dataclass(frozen=True)
class Shortfall:
    """`leanest` is the layout that overflows least; None when no layout is even legal."""

    reason: str
    leanest: Layout | None
    overflow_bytes: float | None
    remedies: tuple[Suggestion, ...]

    @property
    def message(self) -> str:
        if not self.remedies:
            return f"{self.reason}\nNo single change of the inputs is enough."
        lines = ("  " + suggestion.message for suggestion in self.remedies)
        return joined([self.reason, "Each of these would do, the cheapest first:", *lines], "\n")


def shortfall(
    job: Job,
    gpus: int,
    batch: Batch,
    constraints: LayoutConstraints,
    constants: Constants,
) -> Shortfall:
    problem = _Problem(job, gpus, batch, constraints, constants)
    ranking = search(job, gpus, batch, constraints, constants)
    found = islice(filter(None, _suggestions(problem, not ranking.violation)), MAX_SUGGESTIONS)
    remedies = tuple({suggestion.message: suggestion for suggestion in found}.values())
    remedies = remedies or _with_constraints_released(problem, not ranking.violation)
    cluster = f"{gpus:,} x {job.machine.gpu.name}"
    if ranking.leanest is None:
        rule = ranking.violation.sentence if ranking.violation else ""
        return Shortfall(f"no layout is legal on {cluster}: {rule}.", None, None, remedies)
    step, usable = describe(job, ranking.leanest, constants), job.machine.usable_bytes
    largest = sorted(step.parts_bytes, key=lambda part: -step.parts_bytes[part])[:3]
    parts = ", ".join(
        f"{lower_first(MEMORY_PARTS[part])} {GPU_BYTES.show(step.parts_bytes[part])}"
        for part in largest
    )
    overflow_bytes = step.peak_bytes - usable
    subject = "This layout" if ranking.searched == 1 else "The leanest layout"
    reason = (
        f"nothing fits on {cluster}: the fullest GPU needs at least "
        f"{GPU_BYTES.show(step.peak_bytes)}, {GPU_BYTES.show(overflow_bytes)} more than its "
        f"{GPU_BYTES.show(usable)}.\n{subject} is {name_layout(ranking.leanest)}.\n"
        f"Its largest parts are {parts}."
    )
    return Shortfall(reason, ranking.leanest, overflow_bytes, remedies)


@dataclass(frozen=True)
class _Problem:
    job: Job
    gpus: int
    batch: Batch
    constraints: LayoutConstraints
    constants: Constants

    @property
    def pinned(self) -> list[str]:
        return [
            name
            for name in LayoutConstraints.model_fields
            if getattr(self.constraints, name) is not None
        ]

    def tried(self, changes: Changes) -> Suggestion | None:
        job, batch = self.job, self.batch
        seq_len = changes.get("seq_len", job.seq_len)
        if "global_batch" in changes:
            batch = Batch(changes["global_batch"], exact=True)
        elif not batch.exact:  # a default batch is a number of tokens
            batch = Batch(batch.sequences * job.seq_len // seq_len, exact=False)
        try:
            job = changed(job, **changes)
            constraints = constraints_in(dict(self.constraints) | changes)
            ranking = search(
                job, changes.get("gpus", self.gpus), batch, constraints, self.constants
            )
        except InputError:
            return None
        best = ranking.best
        if best is None:
            return None
        # A released pin is reported as the value to use instead.
        released = {name: getattr(best, name) for name, value in changes.items() if value is None}
        made = {
            name: value
            for name, value in (changes | released).items()
            if name not in released or value != getattr(self.constraints, name)
        }
        host_bytes = describe(job, best, self.constants).host_bytes
        return Suggestion(made, best, ranking.tokens_per_s_per_gpu, host_bytes)

    def first(self, options: Iterable[Changes]) -> Suggestion | None:
        return next(filter(None, map(self.tried, options)), None)

    def on_first(self, sizes: Iterable[int]) -> Suggestion | None:
        return self.first({"gpus": gpus} for gpus in sizes)


def _suggestions(problem: _Problem, overflows: bool) -> Iterator[Suggestion | None]:
    """Free changes first, then those that cost speed or money, then those that change the run."""
    job = problem.job
    if overflows and problem.constraints.micro_batch:
        smaller = reversed(divisors(problem.constraints.micro_batch).tolist()[:-1])
        yield problem.first({"micro_batch": size} for size in smaller)
    yield from _released_constraints(problem)
    if problem.batch.exact or not overflows:
        yield problem.first({"global_batch": size} for size in _nearby_batches(problem))
    halved = (1 << shift for shift in reversed(range((problem.gpus - 1).bit_length())))
    yield problem.on_first([*_sizes_from(problem, -1), *(() if overflows else halved)])
    if (
        overflows
        and job.software.loss_kernel != "chunked"
        and job.framework.capabilities.chunked_loss
    ):
        yield problem.tried({"loss_kernel": "chunked"})
    yield _more_gpus(problem)
    if (usual := default_framework(job.machine.gpu, False)) != job.framework.name:
        yield problem.tried({"framework": usual})
    if not overflows:
        return
    offloads = [{"optimizer_offload": True}, {"activation_offload": True}]
    yield problem.first([*offloads, offloads[0] | offloads[1]])
    shorter = (problem.job.seq_len >> shift for shift in range(1, _MAX_DOUBLINGS))
    yield problem.first({"seq_len": length} for length in shorter if length >= MIN_SEQ_LEN)
    cheaper = list(METHODS)[list(METHODS).index(job.method.name) + 1 :]
    yield problem.first({"method": method} for method in cheaper)


def _released_constraints(problem: _Problem) -> Iterator[Suggestion]:
    """The best pin to release alone; and all of them, if that is needed or much faster."""
    pinned = problem.pinned
    singly = filter(None, (problem.tried({name: None}) for name in pinned))
    best = max(singly, key=lambda suggestion: suggestion.tokens_per_s_per_gpu, default=None)
    if best:
        yield best
    together = problem.tried(dict.fromkeys(pinned)) if len(pinned) > 1 else None
    if together and (not best or together.outruns(best)):
        yield together


def _with_constraints_released(problem: _Problem, overflows: bool) -> tuple[Suggestion, ...]:
    """Where no one change is enough: a change that works once the pins give way too."""
    if not problem.pinned:
        return ()
    found = islice(
        filter(None, _suggestions(replace(problem, constraints=LayoutConstraints()), overflows)), 2
    )
    moved = (
        problem.tried(suggestion.changes | dict.fromkeys(problem.pinned)) for suggestion in found
    )
    return tuple(filter(None, moved))


def _nearby_batches(problem: _Problem) -> list[int]:
    """Batches that the cluster's larger factors divide, the nearest first."""
    sequences, factors = problem.batch.sequences, divisors(problem.gpus).tolist()
    units = {factor * (problem.constraints.micro_batch or 1) for factor in factors[-_NEARBY:]}
    sizes = {
        max(1, rounded(sequences / unit)) * unit
        for unit in units
        for rounded in (math.floor, math.ceil)
    }
    return sorted(sizes - {sequences}, key=lambda size: (abs(size - sequences), size))


def _sizes_from(problem: _Problem, direction: int) -> Iterator[int]:
    """The nearest sizes below or above: any count within a server, whole servers beyond it."""
    node = problem.job.machine.gpus_per_node
    counts = range(problem.gpus + direction, MAX_GPUS + 1 if direction > 0 else 0, direction)
    return islice((gpus for gpus in counts if gpus < node or gpus % node == 0), _NEARBY)


def _more_gpus(problem: _Problem) -> Suggestion | None:
    """The smallest cluster on which the job runs well, not one that it barely squeezes into."""
    constraints, node = problem.constraints, problem.job.machine.gpus_per_node
    unit = math.lcm(
        (constraints.tp or 1) * (constraints.cp or 1),
        (constraints.ep or 1) * (constraints.etp or 1),
    )
    doubled = (unit * (constraints.pp or 1) << shift for shift in range(MAX_GPUS.bit_length()))
    whole = {gpus if gpus <= node else math.lcm(gpus, node) for gpus in doubled}
    roomy = None
    for gpus in sorted(gpus for gpus in whole if problem.gpus < gpus <= MAX_GPUS)[:_MAX_DOUBLINGS]:
        larger = problem.tried({"gpus": gpus})
        if roomy and not (larger and larger.outruns(roomy)):
            break
        roomy = larger
    most = roomy.layout.gpus if roomy else MAX_GPUS
    between = [most * eighths // 8 for eighths in (5, 6, 7)] if roomy else []
    for gpus in sorted({*_sizes_from(problem, 1), *(gpus for gpus in between if gpus % node == 0)}):
        suggestion = problem.tried({"gpus": gpus}) if problem.gpus < gpus < most else None
        if suggestion and not (roomy and roomy.outruns(suggestion)):
            return suggestion
    return roomy
