"""When the run may finish: a seeded simulation of the speed's error, failures and luck."""

import math
from dataclasses import dataclass, field
from datetime import date, timedelta
from functools import cache
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from sixnd.formula import Worksheet
from sixnd.records import NOT_IN_JSON
from sixnd.reliability.checkpoints import MAX_EXPONENT
from sixnd.reliability.goodput import Reliability
from sixnd.units import DAYS, HOURS_PER_DAY, RATIO, SECONDS_PER_DAY, SECONDS_PER_HOUR

Floats = NDArray[np.float64]

SAMPLES = 4000
HISTOGRAM_BINS = 40
Z90 = NormalDist().inv_cdf(0.9)
_TOO_MANY_TO_DRAW = 1e12  # failures; their count is then as good as certain
_ROUNDING = 1e-9


@dataclass(frozen=True, kw_only=True)
class Finish:
    days_p10: float
    days_p50: float
    days_p90: float
    days_mean: float = field(metadata=NOT_IN_JSON)  # of the samples: a check on the formula
    deadline_days: float | None
    chance_of_deadline: float | None
    confidence: float | None
    days_at_confidence: float | None
    start: date | None
    date_p10: date | None
    date_p50: date | None
    date_p90: date | None
    failures: float | None  # expected; None when a given goodput replaces the failure model
    lost_hours: dict[str, float]
    histogram_edges_days: tuple[float, ...]
    histogram_shares: tuple[float, ...]


def finish(
    days: float,
    reliability: Reliability,
    *,
    speed_p10: float = 1.0,
    speed_p90: float = 1.0,
    deadline_days: float | None = None,
    confidence: float | None = None,
    start: date | None = None,
    seed: int = 0,
) -> Finish:
    """The spread around the expected `days`. The speeds are factors on the planned one."""
    runs = simulate_days(days, reliability, speed_p10, speed_p90, seed)
    p10, p50, p90 = map(float, _quantiles(runs, (0.1, 0.5, 0.9)))
    # When fewer than one run in ten meets a failure, the mean lies above the 90th percentile.
    p10, p90 = min(p10, days), max(p90, days)

    hours = days * HOURS_PER_DAY
    running_hours = hours * (1 - reliability.planned_pauses) * reliability.campaign_factor
    edges, shares = _histogram(runs)
    return Finish(
        days_p10=p10,
        days_p50=p50,
        days_p90=p90,
        days_mean=float(runs.mean()),
        deadline_days=deadline_days,
        chance_of_deadline=_chance(runs, deadline_days) if deadline_days else None,
        confidence=confidence,
        days_at_confidence=(
            float(np.quantile(runs, confidence, method="higher")) if confidence else None
        ),
        start=start,
        date_p10=date_after(start, p10),
        date_p50=date_after(start, p50),
        date_p90=date_after(start, p90),
        failures=None if reliability.goodput_is_given else running_hours / reliability.mtbf_hours,
        lost_hours={cause: share * hours for cause, share in reliability.lost_shares.items()},
        histogram_edges_days=edges,
        histogram_shares=shares,
    )


def enter_percentiles(sheet: Worksheet, finish: Finish) -> None:
    """Define `days_p10`, `days_p50` and `days_p90`, as multiples of `days`."""
    days = sheet["days"]
    for name in ("p10", "p50", "p90"):
        ratio = sheet.enter(
            f"days_{name}_ratio",
            getattr(finish, f"days_{name}") / days.value,
            RATIO,
            f"{name.upper()} over the expected days",
            "predicted",
            f"{SAMPLES:,} simulated runs",
        )
        sheet.derive(f"days_{name}", days * ratio, DAYS, f"Days, {name.upper()}")


def simulate_days(
    days: float, reliability: Reliability, speed_p10: float, speed_p90: float, seed: int
) -> Floats:
    """Calendar days of many runs, of which the median one expects to take `days`."""
    z, speeds = _normal_quantiles(), (speed_p10, speed_p90)
    paces = _spread(z, *combined(speeds, reliability.campaign_range))
    # However well a campaign goes, its steps take their time.
    expected_days = days * np.maximum(1 / paces, reliability.campaign_factor / _spread(z, *speeds))
    if reliability.goodput_is_given:
        return expected_days
    random = np.random.default_rng(seed)
    return expected_days * _luck(expected_days * reliability.goodput, reliability, random)


def combined(first: tuple[float, float], second: tuple[float, float]) -> tuple[float, float]:
    """P10 and P90 of the product of two independent factors, whose logarithms add in squares."""
    if second == (1, 1):
        return first
    low, high = (math.hypot(math.log(a), math.log(b)) for a, b in zip(first, second, strict=True))
    return math.exp(-low), math.exp(high)


def date_after(start: date | None, days: float) -> date | None:
    """The day in which the run ends; None if that is past the calendar's end."""
    if start is None or days > (date.max - start).days:
        return None
    return start + timedelta(days=math.floor(days))


@cache
def _normal_quantiles() -> Floats:
    """Evenly spaced, so that the speed adds no sampling noise."""
    return np.array([NormalDist().inv_cdf((i + 0.5) / SAMPLES) for i in range(SAMPLES)])


def _spread(z: Floats, p10: float, p90: float) -> Floats:
    """Factors with these percentiles, log-normal on each side of the median."""
    median = 1.0 if p10 <= 1 <= p90 else math.sqrt(p10 * p90)
    width = np.where(z < 0, math.log(median / p10), math.log(p90 / median)) / Z90
    return median * np.exp(width * z)


def _luck(training_days: Floats, reliability: Reliability, random: np.random.Generator) -> Floats:
    """Each run's time under failures, over what the formula expects. Times are in MTBFs.

    A stretch between two checkpoints is tried until it succeeds, so the failed tries of a run are
    negative binomial. Each costs the time up to its failure and a recovery, which can fail too;
    their sum is drawn from a gamma distribution with the exact mean and variance.
    """
    mtbf_s = reliability.mtbf_hours * SECONDS_PER_HOUR
    interval_s = reliability.checkpoint_interval_s
    stretch = min((interval_s + reliability.checkpoint_seconds) / mtbf_s, MAX_EXPONENT)
    recovery = min(reliability.recovery_s / mtbf_s, MAX_EXPONENT)
    odds = math.expm1(stretch)
    mean = 1 - stretch / odds + math.expm1(recovery)
    variance = _variance_until_failure(stretch) + _variance_of_recovery(recovery)

    stretches = training_days * SECONDS_PER_DAY / interval_s
    rate = random.gamma(stretches, odds)
    drawn = random.poisson(np.minimum(rate, _TOO_MANY_TO_DRAW))
    failed = np.where(rate < _TOO_MANY_TO_DRAW, drawn, rate)
    lost = random.gamma(failed * mean**2 / variance, variance / mean)
    return (stretches * stretch + lost) / (stretches * (stretch + odds * mean))


def _variance_until_failure(stretch: float) -> float:
    """Of an exponential time that is known to fall within `stretch`."""
    if stretch < 1e-3:
        return stretch**2 / 12
    return 1 - (stretch / (2 * math.sinh(stretch / 2))) ** 2


def _variance_of_recovery(recovery: float) -> float:
    """Of the wait for a spell of length `recovery` without a failure."""
    return max(0.0, 2 * math.exp(recovery) * (math.sinh(recovery) - recovery))


def _quantiles(runs: Floats, shares: tuple[float, ...]) -> Floats:
    """As `np.quantile`, which would import masked arrays and so slow every command's start."""
    return np.asarray(np.interp(shares, np.linspace(0, 1, len(runs)), np.sort(runs)))


def _chance(runs: Floats, deadline_days: float) -> float:
    return float(np.mean(runs <= deadline_days * (1 + _ROUNDING)))


def _histogram(runs: Floats) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """Bin edges and the share of runs in each bin, less the outer 1%. Empty without a spread."""
    low, high = _quantiles(runs, (0.005, 0.995))
    if high - low < _ROUNDING * high:
        return (), ()
    counts, edges = np.histogram(runs, HISTOGRAM_BINS, (low, high))
    return tuple(edges.tolist()), tuple((counts / len(runs)).tolist())
