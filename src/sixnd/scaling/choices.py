"""The other ways to spend a budget, side by side."""

from dataclasses import dataclass

from sixnd.scaling.forms import Law, SizeRule, tokens_within, training_flops
from sixnd.scaling.laws import PUBLISHED_LAWS
from sixnd.scaling.optimum import (
    cheapest_equal,
    compute_overhead,
    lifetime_flops,
    optimal_split,
)
from sixnd.scaling.repeats import loss_with_repeats

SIZE_FACTORS = (1 / 4, 1 / 2, 1, 2, 4)


@dataclass(frozen=True)
class SizeChoice:
    """A size trained with the whole budget. The fields are those of `Scaling`."""

    params: float
    tokens: float
    tokens_per_param: float
    loss: float
    loss_penalty: float
    compute_overhead: float | None


@dataclass(frozen=True)
class LawChoice:
    """One law's optimum. It has no loss, since each law's belongs to its own data and tokenizer."""

    law: str
    params: float
    tokens: float
    tokens_per_param: float


@dataclass(frozen=True)
class Serving:
    """The optimum beside the model of equal loss that is cheapest to train."""

    inference_tokens: float
    inference_flops: float
    lifetime_flops: float
    training_optimal_params: float
    training_optimal_tokens: float
    compute_saved: float  # share of that model's lifetime FLOPs


def size_choices(
    law: Law, flops: float, unique_tokens: float | None, inference_tokens: float | None
) -> tuple[SizeChoice, ...]:
    """Sizes around the optimum; none if the law has no loss for them."""
    best = optimal_split(law, flops, unique_tokens, inference_tokens)
    if isinstance(curve := law.form, SizeRule):
        return ()
    optimal_loss = loss_with_repeats(curve, *best, unique_tokens)

    def choice(params: float) -> SizeChoice:
        tokens = tokens_within(flops, params)
        loss = loss_with_repeats(curve, params, tokens, unique_tokens)
        overhead = compute_overhead(law, params, tokens, unique_tokens, inference_tokens)
        return SizeChoice(params, tokens, tokens / params, loss, loss - optimal_loss, overhead)

    return tuple(choice(best[0] * factor) for factor in SIZE_FACTORS)


def law_choices(law: Law, flops: float) -> tuple[LawChoice, ...]:
    """The optimum with ample data and no serving, by this law and by every published one."""
    splits = {
        name: optimal_split(each, flops)
        for name, each in ({law.name: law} | PUBLISHED_LAWS).items()
    }
    return tuple(
        LawChoice(name, params, tokens, tokens / params)
        for name, (params, tokens) in splits.items()
    )


def serving(
    law: Law, flops: float, unique_tokens: float | None, inference_tokens: float | None
) -> Serving | None:
    best = optimal_split(law, flops, unique_tokens, inference_tokens)
    if not inference_tokens or not (rival := cheapest_equal(law, *best, unique_tokens)):
        return None
    lifetime = lifetime_flops(*best, inference_tokens)
    return Serving(
        inference_tokens=inference_tokens,
        inference_flops=lifetime - training_flops(*best),
        lifetime_flops=lifetime,
        training_optimal_params=rival[0],
        training_optimal_tokens=rival[1],
        compute_saved=max(1 - lifetime / lifetime_flops(*rival, inference_tokens), 0),
    )
