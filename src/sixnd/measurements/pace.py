"""The steady rates of a launch: those that its lines print, and those between its lines."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from sixnd.measurements.sample import Sample

CLOCK = "clock_step_time_s"
TOKENS = "tokens_per_step"
SAME_SPEED_WITHIN = 0.1
# Windows are pooled until they span this long, so that rounding moves a rate by 5% at most.
WHOLE_SECONDS_SPAN_S, FINE_SPAN_S = 20, 0.05
LEAST_SPAN_S = 3  # of a log too short for one such pool


class Pace:
    def __init__(self) -> None:
        self.samples: defaultdict[str, Sample] = defaultdict(Sample)
        self._pool = (0, 0.0, 0.0)  # steps, seconds and tokens that are in no sample yet
        self._has_fine_clock = False

    def add(self, rates: Mapping[str, float | None]) -> None:
        for name, rate in rates.items():
            if rate and rate > 0:
                self.samples[name].add(rate)

    def advance(self, gains: Iterable[tuple[int, float | None, float]]) -> None:
        """Add the steps, seconds and tokens from line to line. Tokens are 0 where not counted."""
        paces, counts = [], []
        (all_steps, all_s, all_tokens), is_fine = self._pool, self._has_fine_clock
        for steps, seconds, tokens in gains:
            if seconds is None:
                counts.append(tokens / steps)
                continue
            is_fine = is_fine or seconds % 1 > 0
            all_steps, all_s, all_tokens = all_steps + steps, all_s + seconds, all_tokens + tokens
            if all_s >= (FINE_SPAN_S if is_fine else WHOLE_SECONDS_SPAN_S):
                paces.append(all_s / all_steps)
                counts.append(all_tokens / all_steps)
                all_steps, all_s, all_tokens = 0, 0.0, 0.0
        self._pool, self._has_fine_clock = (all_steps, all_s, all_tokens), is_fine
        for name, rates in ((CLOCK, paces), (TOKENS, [count for count in counts if count > 0])):
            if rates:
                self.samples[name].extend(rates)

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
