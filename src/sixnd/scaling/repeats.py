"""What repeated data is worth (Muennighoff et al. 2023, huggingface/datablations)."""

import math
from dataclasses import dataclass

from sixnd.scaling.forms import LossCurve

TOKEN_DECAY = 15.387756  # R_D*, in repeats
PARAM_DECAY = 5.309743  # R_N*, in multiples of the size that the data supports


@dataclass(frozen=True)
class Diminishing:
    """An amount that counts in full up to `fresh`, and exponentially less beyond it."""

    fresh: float
    decay: float

    def effective(self, amount: float) -> float:
        if amount <= self.fresh:
            return amount
        return self.fresh * (1 - self.decay * math.expm1(self._log_slope(amount)))

    def log_elasticity(self, amount: float) -> float:
        """ln of the percent that `effective` gains from one percent more; it cannot underflow."""
        return math.log(amount / self.effective(amount)) + self._log_slope(amount)

    def _log_slope(self, amount: float) -> float:
        return -max(amount / self.fresh - 1, 0) / self.decay


def token_returns(unique_tokens: float | None) -> Diminishing:
    return Diminishing(unique_tokens or math.inf, TOKEN_DECAY)


def param_returns(curve: LossCurve, unique_tokens: float | None) -> Diminishing:
    supported = curve.params_supported_by(unique_tokens) if unique_tokens else math.inf
    return Diminishing(supported, PARAM_DECAY)


def loss_with_repeats(
    curve: LossCurve, params: float, tokens: float, unique_tokens: float | None
) -> float:
    return curve.loss(
        param_returns(curve, unique_tokens).effective(params),
        token_returns(unique_tokens).effective(tokens),
    )
