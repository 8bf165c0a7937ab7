"""The steady rates of a launch: those that its lines print, and those between its lines."""

from collections import defaultdict
from collections.abc import Mapping
from math import inf
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sixnd.measurements.sample import Sample

CLOCK = "clock_step_time_s"
TOKENS = "tokens_per_step"
SAME_SPEED_WITHIN = 0.1
# Windows are pooled until they span this long, so that rounding moves a rate by 5% at most, and so
# that steps which a logger writes in one burst count together.
WHOLE_SECONDS_SPAN_S, FINE_SPAN_S = 20, 1
LEAST_SPAN_S = 3  # of a log too short for one such pool
# All unsourced. A window this many times longer than the one before holds a save, unless that
# recurs within a few steps, as generation does.
STALL_FROM, STALL_MARGIN_S, STALLS_APART_STEPS = 3, 2, 20

Floats = NDArray[np.float64]


def _jumps(steps: Any, seconds: Any, steps_before: Any, seconds_before: Any) -> Any:
    """Whether a window took far longer than the short one before it. Of arrays too."""
    longest_s = STALL_FROM * (seconds_before + 1) * steps / steps_before + STALL_MARGIN_S
    return (seconds_before < WHOLE_SECONDS_SPAN_S) & (seconds > longest_s)


class Pace:
    def __init__(self) -> None:
        self.samples: defaultdict[str, Sample] = defaultdict(Sample)
        # Steps, seconds and tokens that are in no sample yet.
        self._pool: tuple[float, ...] = (0, 0.0, 0.0)
        self._has_fine_clock = False
        self._before = (1.0, inf)  # the steps and seconds of the last window
        self._steps_since_jump = 0.0

    def add(self, rates: Mapping[str, float | None]) -> None:
        for name, rate in rates.items():
            if rate and rate > 0:
                self.samples[name].add(rate)

    def advance(self, steps: float, seconds: float | None, tokens: float) -> None:
        """Add what lies between two lines. `tokens` is 0 where they are not counted."""
        if seconds is None:
            self.add({TOKENS: tokens / steps})
            return
        self._has_fine_clock = self._has_fine_clock or seconds % 1 > 0
        before, self._before = self._before, (steps, seconds)
        self._steps_since_jump += steps
        if not self._has_fine_clock and _jumps(steps, seconds, *before):
            apart, self._steps_since_jump = self._steps_since_jump, 0
            if apart >= STALLS_APART_STEPS:  # pooled with others, it would escape the median
                return
        self._pool = (self._pool[0] + steps, self._pool[1] + seconds, self._pool[2] + tokens)
        if self._pool[1] >= self._span_s:
            self.add(self._pooled())
            self._pool = (0, 0.0, 0.0)

    def advance_all(self, steps: Floats, seconds: Floats | None, tokens: Floats) -> None:
        """The same for many lines at once."""
        if seconds is not None:
            self._has_fine_clock = self._has_fine_clock or bool((seconds % 1).any())
            if not self._has_fine_clock:
                kept = self._without_stalls(steps, seconds)
                steps, seconds, tokens = steps * kept, seconds * kept, tokens * kept
            totals = np.cumsum([steps, seconds, tokens], axis=1) + np.c_[list(self._pool)]
            # Where a pool that starts after each line would end, and so where they all do.
            following = np.searchsorted(totals[1], np.r_[0, totals[1]] + self._span_s).tolist()
            ends, end = [], following[0]
            while end < len(seconds):
                ends.append(end)
                end = following[end + 1]
            pools = np.diff(totals[:, [*ends, -1]], prepend=0)
            self._pool = tuple(pools[:, -1].tolist())
            steps, seconds, tokens = pools[:, :-1]
        for name, amounts in ((CLOCK, seconds), (TOKENS, tokens)):
            if amounts is not None and (amounts > 0).any():
                self.samples[name].extend((amounts / steps)[amounts > 0])

    def _without_stalls(self, steps: Floats, seconds: Floats) -> NDArray[np.bool_]:
        jumps = _jumps(steps, seconds, *np.c_[list(self._before), [steps[:-1], seconds[:-1]]])
        counts = np.cumsum(steps) + self._steps_since_jump
        apart = np.diff(np.r_[0, counts[jumps], counts[-1]])
        self._before, self._steps_since_jump = (steps[-1], seconds[-1]), apart[-1]
        kept = np.ones(len(steps), bool)
        kept[jumps] = apart[:-1] < STALLS_APART_STEPS
        return kept

    @property
    def rough_step_time_s(self) -> float | None:
        sample = self.samples.get(CLOCK)
        return sample.rough_median if sample else None

    @property
    def _span_s(self) -> float:
        return FINE_SPAN_S if self._has_fine_clock else WHOLE_SECONDS_SPAN_S

    def _pooled(self) -> dict[str, float]:
        steps, seconds, tokens = self._pool
        return {CLOCK: seconds / steps, TOKENS: tokens / steps}

    @property
    def rates(self) -> dict[str, float]:
        is_needed = self._pool[1] >= LEAST_SPAN_S and "step_time_s" not in self.samples
        pooled = self._pooled() if is_needed else {}
        averaged = () if self._has_fine_clock else (CLOCK, TOKENS)
        return {name: rate for name, rate in pooled.items() if rate > 0} | {
            name: sample.mean_near_median if name in averaged else sample.median
            for name, sample in self.samples.items()
        }

    @property
    def latest_rates(self) -> dict[str, float]:
        return {name: sample.latest_median for name, sample in self.samples.items()}

    @property
    def windows(self) -> int:
        counts = (sample.count for sample in self.samples.values())
        return max(counts, default=int(self._pool[1] >= LEAST_SPAN_S))

    def absorb(self, later: "Pace") -> None:
        for name, sample in later.samples.items():
            self.samples[name].absorb(sample)
        self._pool = max(self._pool, later._pool)
        self._has_fine_clock |= later._has_fine_clock

    def is_like(self, later: "Pace") -> bool:
        return all(
            abs(sample.rough_median / self.samples[name].rough_median - 1) < SAME_SPEED_WITHIN
            for name, sample in later.samples.items()
            if name in self.samples and sample.count >= 3
        )

    @property
    def spread(self) -> tuple[float, float]:
        """P10 and P90 of the step time, over its median."""
        for name in ("step_time_s", "tokens_per_s_per_gpu", "samples_per_s", CLOCK):
            if sample := self.samples.get(name):
                low, high = (sample.quantile(share) / sample.median for share in (0.1, 0.9))
                return (low, high) if name.endswith("time_s") else (1 / high, 1 / low)
        return 1.0, 1.0
