"""Quantiles of any number of values, in little memory."""

import statistics
from array import array
from collections import deque

import numpy as np
from numpy.typing import NDArray

EXACT_UP_TO = 2048
LATEST = 5
NEAR_MEDIAN = 1.25  # a factor


class Sample:
    """Exact for short runs; beyond that, ranks are off by a fraction of a percent.

    A full level is sorted and every second value moves up a level, where it counts twice
    (Manku, Rajagopalan and Lindsay 1998).
    """

    __slots__ = ("_latest", "_levels", "_median", "count", "total")

    def __init__(self) -> None:
        self._levels = [array("d")]
        self._median = (0, 0.0)  # with the count at which it was found
        self._latest: deque[float] = deque(maxlen=LATEST)
        self.count = 0
        self.total = 0.0

    def add(self, value: float) -> None:
        self.count += 1
        self.total += value
        self._latest.append(value)
        self._levels[0].append(value)
        if len(self._levels[0]) > EXACT_UP_TO:
            self._thin()

    def extend(self, values: NDArray[np.float64]) -> None:
        self.count += len(values)
        self.total += float(values.sum())
        self._latest.extend(values[-LATEST:].tolist())
        self._levels[0].frombytes(values.tobytes())
        if len(self._levels[0]) > EXACT_UP_TO:
            self._thin()

    def absorb(self, other: "Sample") -> None:
        self.count += other.count
        self.total += other.total
        self._latest.extend(other._latest)
        self._levels += [array("d") for _ in other._levels[len(self._levels) :]]
        for mine, theirs in zip(self._levels, other._levels, strict=False):
            mine.extend(theirs)
        self._thin()

    def quantile(self, share: float) -> float:
        if len(self._levels) == 1:
            values = sorted(self._levels[0])
            below, part = divmod(share * (len(values) - 1), 1)
            pair = values[int(below) : int(below) + 2]
            return pair[0] + part * (pair[-1] - pair[0])
        kept, weights = self._weighted()
        return float(np.quantile(kept, share, weights=weights, method="inverted_cdf"))

    @property
    def median(self) -> float:
        return self.quantile(0.5)

    @property
    def rough_median(self) -> float:
        """The median of at least half of the values: cheap to ask for again and again."""
        if self.count > 2 * self._median[0]:
            self._median = (self.count, self.median)
        return self._median[1]

    @property
    def mean_near_median(self) -> float:
        """Blind to stalls as the median is, but finer than the values where those are rounded."""
        kept, weights = self._weighted()
        middle = np.quantile(kept, 0.5, weights=weights, method="inverted_cdf")
        near = (kept >= middle / NEAR_MEDIAN) & (kept <= middle * NEAR_MEDIAN)
        return float(np.average(kept[near], weights=weights[near]))

    @property
    def latest_median(self) -> float:
        return statistics.median(self._latest)

    def _weighted(self) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
        weights = np.repeat(2 ** np.arange(len(self._levels)), list(map(len, self._levels)))
        return np.concatenate(self._levels), weights

    def _thin(self) -> None:
        for height, level in enumerate(self._levels):
            if len(level) > EXACT_UP_TO:
                if height + 1 == len(self._levels):
                    self._levels.append(array("d"))
                values, middle, odd = np.sort(level), len(level) // 2, len(level) % 2
                paired = np.delete(values, middle) if odd else values
                self._levels[height + 1].frombytes(paired[height % 2 :: 2].tobytes())
                self._levels[height] = array("d", values[middle : middle + odd])
