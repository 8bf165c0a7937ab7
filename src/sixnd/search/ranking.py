"""The result of a search: which layout to recommend, and why the others lost."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from sixnd.frameworks.rules import pipeline_slots
from sixnd.job.framework import DEGREES
from sixnd.job.job import Job, Layout
from sixnd.search.candidates import Batch, Violation
from sixnd.step.inputs.layouts import Bools, Floats, Ints, Layouts
from sixnd.step.predict import TIME_PARTS, Prediction, Predictions
from sixnd.units import lower_first

NEAR_TIE = 0.01  # a gain in predicted speed that is not worth a more intricate layout
WITHIN_ERROR = 0.05  # one that is not worth an unusual layout, or a nearly full GPU
COMFORTABLE_HEADROOM = 0.1
_MAX_USUAL_VP = 8
_WORTH_NAMING = 0.4  # of the largest loss
_SHORT_NAMES = {
    degree: f"{degree.upper()} traffic" for degree in ("tp", "cp", "ep", "pp", "dp")
} | {
    "matmuls": "matmuls",
    "attention": "attention",
    "memory_bound": "memory-bound",
    "bubble": "bubble",
    "routing": "routing",
    "launch": "launches",
}


@dataclass(frozen=True)
class Timed:
    """Layouts that fit, and their predictions."""

    layouts: Layouts
    predictions: Predictions

    @property
    def speeds(self) -> Floats:
        return self.predictions.tokens_per_s_per_gpu


@dataclass(frozen=True)
class Ranked:
    layout: Layout
    step_s: float
    tokens_per_s_per_gpu: float
    peak_bytes: float
    headroom: float  # the share of usable memory that stays free
    lost_because: str  # empty for the best


@dataclass(frozen=True)
class Ranking:
    """`violation` is set when no layout is legal; else `leanest` needs the least memory."""

    job: Job
    batch: Batch
    searched: int = 0
    seconds: float = 0
    timed: Timed | None = None
    leanest: Layout | None = None
    least_bytes: float = math.inf  # the peak of `leanest`
    violation: Violation | None = None
    options: Mapping[str, Any] = field(default_factory=dict)  # those of `job` that were searched

    @property
    def best(self) -> Layout | None:
        return self.timed.layouts[self._best_index] if self.timed else None

    @property
    def tokens_per_s_per_gpu(self) -> float:
        """Of the best layout; 0 when there is none."""
        return float(self.timed.speeds[self._best_index]) if self.timed else 0.0

    @property
    def fastest(self) -> Ranked | None:
        """The fastest layout, where it is more than a near tie ahead of the best."""
        if not self.timed or self.tokens_per_s_per_gpu >= (1 - NEAR_TIE) * self.timed.speeds.max():
            return None
        return self._ranked(self.timed, int(self.timed.speeds.argmax()))

    def share_of_step(self, parts: Iterable[str]) -> float:
        """In the best layout; 0 when there is none."""
        if not self.timed:
            return 0.0
        steps, best = self.timed.predictions, self._best_index
        return float(sum(steps.parts_s[part][best] for part in parts) / steps.step_s[best])

    def top(self, count: int) -> list[Ranked]:
        """The best layout, then the runners-up by speed.

        Layouts that share TP, PP, CP, EP and ZeRO stage are variants of one another, and only
        the fastest is listed, unless there would be fewer than `count`.
        """
        if not self.timed:
            return []
        layouts, by_speed = self.timed.layouts, np.argsort(-self.timed.speeds, kind="stable")
        order = np.concatenate([[self._best_index], by_speed[by_speed != self._best_index]])
        kinds = np.stack([layouts.tp, layouts.pp, layouts.cp, layouts.ep, layouts.zero], axis=1)
        is_variant = np.ones(len(order), bool)
        is_variant[np.unique(kinds[order], axis=0, return_index=True)[1]] = False
        places = np.sort(np.argsort(is_variant, kind="stable")[:count])
        return [self._ranked(self.timed, int(index)) for index in order[places]]

    @cached_property
    def _best_index(self) -> int:
        assert self.timed
        speeds = self.timed.speeds
        close = np.flatnonzero(speeds >= (1 - WITHIN_ERROR) * speeds.max())
        oddities = np.sum(list(self._oddities(self.timed, close).values()), axis=0)
        usual = close[oddities == oddities.min()]
        tied = usual[speeds[usual] >= (1 - NEAR_TIE) * speeds[usual].max()]
        layouts = self.timed.layouts.take(tied)
        is_trimmed = layouts.global_batch < self.batch.sequences
        return int(tied[np.lexsort((-speeds[tied], self._intricacy(layouts), is_trimmed))[0]])

    def _oddities(self, timed: Timed, indices: Ints) -> dict[str, Bools]:
        """What would make an engineer pass over each of these layouts, by its description."""
        layouts, job = timed.layouts.take(indices), self.job
        sizes = np.stack([layouts.tp, layouts.pp, layouts.cp, layouts.ep, layouts.micro_batch])
        layers, chunks = len(job.architecture.blocks), layouts.pp * layouts.vp
        is_even = layers % chunks == 0
        if job.software.balances_head:
            is_even |= pipeline_slots(job.architecture) % chunks == 0
        full_bytes = (1 - COMFORTABLE_HEADROOM) * job.machine.memory_bytes
        return {
            "unusual degrees": (sizes & (sizes - 1)).any(axis=0) | (layouts.vp > _MAX_USUAL_VP),
            "uneven stages": ~is_even,
            "little memory free": timed.predictions.peak_bytes[indices] > full_bytes,
        }

    def _intricacy(self, layouts: Layouts) -> Ints:
        """How many features a layout needs beyond the framework's plain data parallelism."""
        features = [getattr(layouts, degree) > 1 for degree in DEGREES] + [
            layouts.recompute > 0,
            layouts.zero != self.job.framework.capabilities.zero_stages[0],
            layouts.shard_size < layouts.dp * layouts.cp,
        ]
        return np.asarray(np.sum(features, axis=0))

    def _ranked(self, timed: Timed, index: int) -> Ranked:
        peak = float(timed.predictions.peak_bytes[index])
        return Ranked(
            layout=timed.layouts[index],
            step_s=float(timed.predictions.step_s[index]),
            tokens_per_s_per_gpu=float(timed.speeds[index]),
            peak_bytes=peak,
            headroom=1 - peak / self.job.machine.usable_bytes,
            lost_because="" if index == self._best_index else self._why_lost(timed, index),
        )

    def _why_lost(self, timed: Timed, index: int) -> str:
        best, batches = self._best_index, timed.layouts.global_batch
        if timed.speeds[index] >= timed.speeds[best]:
            oddities = self._oddities(timed, np.array([index, best]))
            if odd := [name for name, (this, chosen) in oddities.items() if this and not chosen]:
                gain = timed.speeds[index] / timed.speeds[best] - 1
                return f"{gain:.1%} faster, but {' and '.join(odd)}"
            if batches[index] < batches[best]:
                return "as fast, but trims the batch"
            intricacy = self._intricacy(timed.layouts.take(np.array([index, best])))
            return "as fast, but less simple" if intricacy[0] > intricacy[1] else "as fast"
        # Time per sequence, as the batches may differ, in shares of the best layout's.
        best_s = timed.predictions.step_s[best] / batches[best]
        losses = {
            name: (seconds[index] / batches[index] - seconds[best] / batches[best]) / best_s
            for name, seconds in timed.predictions.parts_s.items()
        }
        worst = sorted(losses, key=lambda name: -losses[name])[:2]
        return ", ".join(
            f"{_SHORT_NAMES.get(name, lower_first(TIME_PARTS[name]))} {losses[name]:+.1%}"
            for name in worst
            if losses[name] >= _WORTH_NAMING * losses[worst[0]]
        )


def sped_up(step: Prediction, factor: float) -> Prediction:
    """The step under a calibration, which cannot tell its parts apart and scales them all."""
    return replace(
        step,
        step_s=step.step_s / factor,
        tokens_per_s_per_gpu=step.tokens_per_s_per_gpu * factor,
        parts_s={name: seconds / factor for name, seconds in step.parts_s.items()},
    )
