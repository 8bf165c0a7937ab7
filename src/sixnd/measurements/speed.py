"""From whichever rate a program prints to all the others."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class LoggedSpeed:
    step_time_s: float | None
    samples_per_s: float | None
    tokens_per_step: float | None
    tokens_per_s: float | None
    tokens_per_s_per_gpu: float | None


def product(*factors: float | None) -> float | None:
    result: float = 1
    for factor in factors:
        if factor is None:
            return None
        result *= factor
    return result


def ratio(top: float | None, bottom: float | None) -> float | None:
    return top / bottom if top is not None and bottom else None


def speed_of(rates: Mapping[str, float], facts: Mapping[str, Any]) -> LoggedSpeed:
    """What the program timed comes first, and the clock between its lines last.

    A step's tokens are the global batch times the sequence length, whatever the layout and the
    accumulation.
    """
    gpus, batch, seq_len = (facts.get(name) for name in ("gpus", "global_batch", "seq_len"))
    per_step = rates.get("tokens_per_step") or facts.get("tokens_per_step")
    per_step = per_step or product(batch, seq_len)
    per_gpu, samples_per_s = rates.get("tokens_per_s_per_gpu"), rates.get("samples_per_s")
    tokens_per_s = product(per_gpu, gpus) or product(samples_per_s, seq_len)
    step_time_s = (
        rates.get("step_time_s")
        or ratio(per_step, tokens_per_s)
        or ratio(batch, samples_per_s)
        or rates.get("clock_step_time_s")
    )
    tokens_per_s = tokens_per_s or ratio(per_step, step_time_s)
    return LoggedSpeed(
        step_time_s=step_time_s,
        samples_per_s=samples_per_s or ratio(batch, step_time_s),
        tokens_per_step=per_step,
        tokens_per_s=tokens_per_s,
        tokens_per_s_per_gpu=per_gpu or ratio(tokens_per_s, gpus),
    )
