"""A job searched again with some of its inputs changed."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import starmap
from typing import Any

from sixnd.errors import InputError
from sixnd.job.job import Job, Layout, name_layout
from sixnd.messages import Message, flag, joined
from sixnd.scenario.layout import LayoutConstraints
from sixnd.search.candidates import Batch
from sixnd.search.ranking import Ranking
from sixnd.search.search import search
from sixnd.step.inputs.constants import Constants
from sixnd.step.predict import describe
from sixnd.units import COUNT, DAYS, GPU_BYTES

Changes = dict[str, Any]  # inputs and their new values; None leaves one out

_MUCH_FASTER = 1.25


@dataclass(frozen=True)
class Suggestion:
    """Changes to the inputs, and the best layout after them."""

    changes: Changes
    layout: Layout
    tokens_per_s_per_gpu: float
    host_bytes: float  # for each GPU, where something is offloaded
    peak_bytes: float
    settings: tuple[str, ...]  # the changes in the framework's own words, where it has them
    days: float | None = None  # of the whole run, where the planner has added them

    def outruns(self, other: "Suggestion") -> bool:
        return self.tokens_per_s_per_gpu > _MUCH_FASTER * other.tokens_per_s_per_gpu

    @property
    def message(self) -> Message:
        words = joined(flag(name, value) for name, value in self.changes.items())
        speed = f"{COUNT.show(self.tokens_per_s_per_gpu)} tokens/s per GPU"
        outcome = [GPU_BYTES.show(self.peak_bytes), DAYS.show(self.days) if self.days else speed]
        if self.host_bytes:
            outcome.append(f"{GPU_BYTES.show(self.host_bytes)} of host memory for each GPU")
        is_split = self.layout.dp < self.layout.gpus
        detail = ", ".join(self.settings) or (name_layout(self.layout) if is_split else "")
        return words + f": {', '.join(outcome)}" + (f" ({detail})" if detail else "")


@dataclass(frozen=True)
class Setup:
    """The arguments of a search."""

    job: Job
    gpus: int
    batch: Batch
    constraints: LayoutConstraints
    constants: Constants
    # The same with other inputs, and with the defaults that follow from those.
    after: Callable[[Changes], "Setup"]

    def ranking(self) -> Ranking:
        return search(self.job, self.gpus, self.batch, self.constraints, self.constants)

    @property
    def pinned(self) -> list[str]:
        return [name for name, value in self.constraints if value is not None]

    def tried(self, changes: Changes) -> Suggestion | None:
        """None where nothing fits, or the framework refuses the change."""
        try:
            ranking = self.after(changes).ranking()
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
        if released and not self.batch.exact:  # a default batch follows the pins
            return self.tried(made)
        if self.batch.exact and self.batch.per_gpu:  # it was given as an accumulation
            before = self.batch.per_gpu * self.constraints.gpus_per_replica
            before /= self.constraints.micro_batch or 1
            made |= {"grad_accum": best.micro_batches} if best.micro_batches != before else {}
            made.pop("global_batch", None)
        step = describe(ranking.job, best, self.constants)
        words = tuple(filter(None, starmap(ranking.job.framework.setting, made.items())))
        speed = ranking.tokens_per_s_per_gpu
        return Suggestion(made, best, speed, step.host_bytes, step.peak_bytes, words)

    def first(self, options: Iterable[Changes]) -> Suggestion | None:
        return next(filter(None, map(self.tried, options)), None)

    def on_first(self, sizes: Iterable[int]) -> Suggestion | None:
        return self.first({"gpus": gpus} for gpus in sizes)
