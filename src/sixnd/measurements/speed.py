"""From whichever rate a program prints to all the others."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sixnd.measurements.batches import tokens_per_sample

# Both unsourced. A timer that can miss work gives way to a clock this much slower.
CLOCK_WINS_FROM = 4 / 3
SAME_TOKENS_WITHIN = 0.05


@dataclass(frozen=True)
class LoggedSpeed:
    step_time_s: float | None
    samples_per_s: float | None
    tokens_per_step: float | None
    tokens_per_s: float | None
    tokens_per_s_per_gpu: float | None
    own_step_time_s: float | None  # by the program's timer or rate, even where the clock won


def product(*factors: float | None) -> float | None:
    result: float = 1
    for factor in factors:
        if factor is None:
            return None
        result *= factor
    return result


def ratio(top: float | None, bottom: float | None) -> float | None:
    return top / bottom if top is not None and bottom else None


def roundest(value: float, within: float) -> int:
    """The count that a rounded figure stands for: the one with the most factors of two near it."""
    multiples = (round(value / 2**power) * 2**power for power in range(40, 0, -1))
    return next((n for n in multiples if abs(n - value) <= within * value), max(1, round(value)))


def speed_of(rates: Mapping[str, float], facts: Mapping[str, Any]) -> LoggedSpeed:
    """What the program timed comes first, unless the clock shows that it missed much of a step.

    A step's tokens are those counted, or else the global batch times a sample's length, whatever
    the layout and the accumulation.
    """
    gpus, batch, length = facts.get("gpus"), facts.get("global_batch"), tokens_per_sample(facts)
    timed_s, clock_s = rates.get("step_time_s"), rates.get("clock_step_time_s")
    per_gpu, samples_per_s = rates.get("tokens_per_s_per_gpu"), rates.get("samples_per_s")
    tokens_per_s = product(per_gpu, gpus) or rates.get("tokens_per_s")
    per_step = rates.get("tokens_per_step") or facts.get("tokens_per_step")
    sized = ratio(facts.get("tokens_per_step"), timed_s)
    if not per_gpu and tokens_per_s and sized and tokens_per_s < sized * (1 - SAME_TOKENS_WITHIN):
        tokens_per_s = sized  # the printed rate leaves out the accumulation
    per_step = per_step or _tokens_per_step(product(batch, length), product(tokens_per_s, timed_s))
    own_s = timed_s or ratio(per_step, tokens_per_s) or ratio(batch, samples_per_s)
    step_time_s = own_s or clock_s
    if own_s and clock_s and facts.get("partial_timer") and clock_s > CLOCK_WINS_FROM * own_s:
        step_time_s = clock_s
        per_gpu, samples_per_s, tokens_per_s = (
            product(rate, own_s / clock_s) for rate in (per_gpu, samples_per_s, tokens_per_s)
        )
    tokens_per_s = tokens_per_s or ratio(per_step, step_time_s) or product(samples_per_s, length)
    return LoggedSpeed(
        step_time_s=step_time_s,
        samples_per_s=samples_per_s or ratio(batch, step_time_s),
        tokens_per_step=per_step,
        tokens_per_s=tokens_per_s,
        tokens_per_s_per_gpu=per_gpu or ratio(tokens_per_s, gpus),
        own_step_time_s=own_s,
    )


def _tokens_per_step(by_sizes: float | None, by_rate: float | None) -> float | None:
    """The sizes are exact, and so stand unless the printed rate and time contradict them."""
    agree = abs((ratio(by_sizes, by_rate) or 1) - 1) <= SAME_TOKENS_WITHIN
    return by_sizes if by_sizes and agree else by_rate
