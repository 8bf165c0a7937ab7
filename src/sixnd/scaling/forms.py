"""The forms a scaling law takes. N is parameters, D training tokens, and C = 6 N D."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from sixnd.architecture.flops import FLOPS_PER_WEIGHT
from sixnd.units import listed, three_digits

SERVING_FLOPS_PER_PARAM_TOKEN = 2
_LOG_OF_NO_LIMIT = 100


def training_flops(params: float, tokens: float) -> float:
    return FLOPS_PER_WEIGHT * params * tokens


def tokens_within(flops: float, params: float) -> float:
    return flops / training_flops(params, 1)


@dataclass(frozen=True)
class LossCurve:
    """L = E + A / N^alpha + B / D^beta, in nats per token (Hoffmann et al. 2022, equation 2)."""

    E: float
    A: float
    B: float
    alpha: float
    beta: float

    def params_term(self, params: float) -> float:
        return float(self.A / params**self.alpha)

    def tokens_term(self, tokens: float) -> float:
        return float(self.B / tokens**self.beta)

    def loss(self, params: float, tokens: float) -> float:
        return self.E + self.params_term(params) + self.tokens_term(tokens)

    def optimal_params(self, flops: float) -> float:
        """The size at which alpha A / N^alpha = beta B / D^beta, so that the loss is least."""
        log_product = math.log(flops / FLOPS_PER_WEIGHT)
        log_params = (self._log_balance + self.beta * log_product) / (self.alpha + self.beta)
        return math.exp(min(max(log_params, 0), log_product))  # at least one of N and of D

    def params_supported_by(self, tokens: float) -> float:
        """The size for which `tokens` is the optimal number."""
        log_params = (self._log_balance + self.beta * math.log(tokens)) / self.alpha
        return math.exp(min(max(log_params, 0), _LOG_OF_NO_LIMIT))

    @property
    def params_exponent(self) -> float:
        """The optimal size grows as C to this power."""
        return self.beta / (self.alpha + self.beta)

    @property
    def _log_balance(self) -> float:
        return math.log(self.alpha * self.A / (self.beta * self.B))


@dataclass(frozen=True)
class PowerLaw:
    """A quantity that is `value` at `flops` and grows as C to the `exponent`."""

    value: float
    flops: float
    exponent: float

    def at(self, flops: float) -> float:
        return float(self.value * (flops / self.flops) ** self.exponent)


@dataclass(frozen=True)
class SizeRule:
    """A law that gives the best size, and perhaps its loss, but no loss for other sizes."""

    params: PowerLaw
    loss: PowerLaw | None = None

    def optimal_params(self, flops: float) -> float:
        return self.params.at(flops)


@dataclass(frozen=True)
class Reach:
    """A run as a multiple of the nearest edge of the fitted runs: 1 inside, None if unknown."""

    flops: float | None = None
    params: float | None = None
    tokens_per_param: float | None = None

    @property
    def is_outside(self) -> bool | None:
        known = [factor for factor in vars(self).values() if factor]
        return any(factor != 1 for factor in known) if known else None

    def __str__(self) -> str:
        factors = {
            "compute": self.flops,
            "size": self.params,
            "tokens per parameter": self.tokens_per_param,
        }
        if self.is_outside is None:
            return "the range of the fitted runs is not known"
        beyond = [
            f"{three_digits(factor)}x the highest {name}"
            if factor > 1
            else f"1/{three_digits(1 / factor)} of the lowest {name}"
            for name, factor in factors.items()
            if factor and factor != 1
        ]
        if not beyond:
            return "within the range of the fitted runs"
        return f"{listed(beyond)} fitted"


def extents(params: float, tokens: float) -> dict[str, float]:
    """The measures, named as in `Reach`, by which a run lies inside or outside a fit."""
    return {
        "flops": training_flops(params, tokens),
        "params": params,
        "tokens_per_param": tokens / params,
    }


@dataclass(frozen=True)
class Law:
    """A form with its constants, and what is known of the runs behind them."""

    name: str
    source: str
    form: LossCurve | SizeRule
    fitted: Mapping[str, tuple[float, float]] = field(default_factory=dict)  # by `extents`
    samples: tuple[LossCurve, ...] = field(default=(), repr=False)  # bootstrap refits
    warnings: tuple[str, ...] = ()

    def reach(self, params: float, tokens: float) -> Reach:
        run = extents(params, tokens)
        return Reach(
            **{
                name: run[name] / min(max(run[name], low), high)
                for name, (low, high) in self.fitted.items()
            }
        )
