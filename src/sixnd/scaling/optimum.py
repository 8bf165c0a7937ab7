"""The best way to spend a given compute, and what another way costs."""

import math
from collections.abc import Callable

from sixnd.scaling.forms import (
    SERVING_FLOPS_PER_PARAM_TOKEN,
    Law,
    LossCurve,
    SizeRule,
    tokens_within,
    training_flops,
)
from sixnd.scaling.repeats import loss_with_repeats, param_returns, token_returns

_MOST_FLOPS = 1e40
_HALVINGS = 44  # narrows 40 orders of magnitude to 11 digits


def optimal_split(
    law: Law,
    flops: float,
    unique_tokens: float | None = None,
    inference_tokens: float | None = None,
) -> tuple[float, float]:
    """The parameters and tokens, with 6 N D = `flops`, whose loss no cheaper model reaches.

    Cheaper counts serving too (Sardana et al. 2024). A `SizeRule` weighs neither that nor repeats.
    """
    if isinstance(law.form, LossCurve) and (unique_tokens or inference_tokens):
        params = _balanced_params(law.form, flops, unique_tokens, inference_tokens)
    else:
        params = law.form.optimal_params(flops)
    return params, tokens_within(flops, params)


def budget_where(
    is_enough: Callable[[float, float], bool],
    law: Law,
    unique_tokens: float | None = None,
    inference_tokens: float | None = None,
) -> float:
    """The fewest FLOPs whose optimal parameters and tokens are enough."""
    return _least(
        lambda flops: is_enough(*optimal_split(law, flops, unique_tokens, inference_tokens)),
        training_flops(1, 1),
        _MOST_FLOPS,
    )


def predicted_loss(
    law: Law, params: float, tokens: float, unique_tokens: float | None = None
) -> float | None:
    """None where the law does not say: a `SizeRule` knows at most the loss of its own optimum."""
    if isinstance(law.form, LossCurve):
        return loss_with_repeats(law.form, params, tokens, unique_tokens)
    flops = training_flops(params, tokens)
    is_optimal = math.isclose(params, law.form.optimal_params(flops), rel_tol=1e-3)
    is_fresh = tokens <= (unique_tokens or math.inf)
    return law.form.loss.at(flops) if law.form.loss and is_optimal and is_fresh else None


def lifetime_flops(params: float, tokens: float, inference_tokens: float | None) -> float:
    """6 N D to train, and 2 N for each token served."""
    serving = SERVING_FLOPS_PER_PARAM_TOKEN * params * (inference_tokens or 0)
    return training_flops(params, tokens) + serving


def cheapest_equal(
    law: Law,
    params: float,
    tokens: float,
    unique_tokens: float | None = None,
    inference_tokens: float | None = None,
) -> tuple[float, float] | None:
    """The parameters and tokens that reach this run's loss with the fewest `lifetime_flops`."""
    curve = law.form
    if isinstance(curve, SizeRule):
        return None
    target = loss_with_repeats(curve, params, tokens, unique_tokens)

    def reaches(params: float, tokens: float) -> bool:
        return loss_with_repeats(curve, params, tokens, unique_tokens) <= target

    flops = budget_where(reaches, law, unique_tokens, inference_tokens)
    return optimal_split(law, flops, unique_tokens, inference_tokens)


def compute_overhead(
    law: Law,
    params: float,
    tokens: float,
    unique_tokens: float | None,
    inference_tokens: float | None,
) -> float | None:
    """The run's lifetime FLOPs, as a share above the least that reach its loss."""
    cheapest = cheapest_equal(law, params, tokens, unique_tokens, inference_tokens)
    if cheapest is None:
        return None
    spent = lifetime_flops(params, tokens, inference_tokens)
    return max(0.0, round(spent / lifetime_flops(*cheapest, inference_tokens) - 1, 8))


def _balanced_params(
    curve: LossCurve, flops: float, unique_tokens: float | None, inference_tokens: float | None
) -> float:
    """The size at which a FLOP lowers the loss as much through N as through D."""
    of_params, of_tokens = param_returns(curve, unique_tokens), token_returns(unique_tokens)

    def is_too_large(params: float) -> bool:
        tokens = tokens_within(flops, params)
        params_gain = curve.alpha * curve.params_term(of_params.effective(params))
        tokens_gain = curve.beta * curve.tokens_term(of_tokens.effective(tokens))
        # One percent more tokens costs 1% of training; more parameters, 1% of serving as well.
        price_ratio = lifetime_flops(params, tokens, inference_tokens) / flops
        return math.log(params_gain / tokens_gain / price_ratio) < (
            of_tokens.log_elasticity(tokens) - of_params.log_elasticity(params)
        )

    return _least(is_too_large, 1, tokens_within(flops, 1))


def _least(holds: Callable[[float], bool], low: float, high: float) -> float:
    """Where `holds` turns true. Bisection, as importing SciPy would take longer than a plan."""
    for _ in range(_HALVINGS):
        middle = math.sqrt(low * high)
        low, high = (low, middle) if holds(middle) else (middle, high)
    return high
