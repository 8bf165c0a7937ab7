"""A law's optimum for one budget, with the range that its bootstrap samples give."""

from dataclasses import dataclass, replace

import numpy as np

from sixnd.scaling.forms import Law, Reach
from sixnd.scaling.optimum import optimal_split, predicted_loss
from sixnd.scaling.repeats import loss_with_repeats

Range = tuple[float, float] | tuple[None, None]


@dataclass(frozen=True)
class Optimum:
    """The ranges are None for a law without samples, and the loss where the law gives none."""

    flops: float
    params: float
    params_p10: float | None
    params_p90: float | None
    tokens: float
    tokens_per_param: float
    loss: float | None
    loss_p10: float | None
    loss_p90: float | None
    reach: Reach


def estimate_optimum(
    law: Law,
    flops: float,
    unique_tokens: float | None = None,
    inference_tokens: float | None = None,
) -> Optimum:
    def split(each: Law) -> tuple[float, float]:
        return optimal_split(each, flops, unique_tokens, inference_tokens)

    params, tokens = split(law)
    params_p10, params_p90 = p10_and_p90([split(replace(law, form=s))[0] for s in law.samples])
    loss_p10, loss_p90 = loss_range(law, params, tokens, unique_tokens)
    return Optimum(
        flops=flops,
        params=params,
        params_p10=params_p10,
        params_p90=params_p90,
        tokens=tokens,
        tokens_per_param=tokens / params,
        loss=predicted_loss(law, params, tokens, unique_tokens),
        loss_p10=loss_p10,
        loss_p90=loss_p90,
        reach=law.reach(params, tokens),
    )


def loss_range(law: Law, params: float, tokens: float, unique_tokens: float | None) -> Range:
    return p10_and_p90(
        [loss_with_repeats(sample, params, tokens, unique_tokens) for sample in law.samples]
    )


def p10_and_p90(values: list[float]) -> Range:
    if not values:
        return None, None
    low, high = np.percentile(values, [10, 90])
    return float(low), float(high)
