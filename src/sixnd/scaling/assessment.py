"""What a scaling law says about one run."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from sixnd.messages import Message
from sixnd.records import NOT_IN_JSON
from sixnd.scaling.batch import critical_batch_tokens, wasted_tokens
from sixnd.scaling.estimate import loss_range, p10_and_p90
from sixnd.scaling.forms import Law, Reach, SizeRule, training_flops
from sixnd.scaling.optimum import compute_overhead, optimal_split, predicted_loss
from sixnd.scaling.repeats import token_returns
from sixnd.units import COUNT, FLOPS, SHARE, three_digits

NOTABLE_IMBALANCE = 2  # times the optimum's tokens per parameter, either way
SPENT_EPOCHS = 40  # by then a repeated token is worth 8% of a fresh one
FAR_REACH = 100  # times the compute of the largest run in the user's own fit
WIDE_RANGE = 2  # P90 over P10 of the best size
_EXPERTS_NOTE = (
    "The scaling law describes dense models. It sees only the active parameters, "
    "so it gives the experts no credit."
)


@dataclass(frozen=True)
class Scaling:
    """A run beside the optimum for the same compute. None is what the law does not say."""

    law: str
    law_source: str
    loss: float | None
    loss_p10: float | None  # from the bootstrap samples of a fitted law
    loss_p90: float | None
    tokens_per_param: float
    optimal_params: float
    optimal_tokens: float
    optimal_loss: float | None
    loss_penalty: float | None  # below zero only where the optimum gives up loss to serve cheaply
    compute_overhead: float | None  # lifetime FLOPs, as a share above the least for this loss
    epochs: float | None
    effective_tokens: float
    reach: Reach
    critical_batch_tokens: float
    wasted_tokens: float
    notes: tuple[str, ...] = field(default=(), metadata=NOT_IN_JSON)
    warnings: tuple[str, ...] = field(default=(), metadata=NOT_IN_JSON)  # those to act on


def assess(
    law: Law,
    params: float,
    tokens: float,
    batch_tokens: float | None = None,
    unique_tokens: float | None = None,
    inference_tokens: float | None = None,
    *,
    has_experts: bool = False,
    warns_of_batch: bool = True,
) -> Scaling:
    """`params` is the N of 6 N D."""
    optimum = optimal_split(law, training_flops(params, tokens), unique_tokens, inference_tokens)
    loss = predicted_loss(law, params, tokens, unique_tokens)
    optimal_loss = predicted_loss(law, *optimum, unique_tokens)
    loss_p10, loss_p90 = loss_range(law, params, tokens, unique_tokens)
    scaling = Scaling(
        law=law.name,
        law_source=law.source,
        loss=loss,
        loss_p10=loss_p10,
        loss_p90=loss_p90,
        tokens_per_param=tokens / params,
        optimal_params=optimum[0],
        optimal_tokens=optimum[1],
        optimal_loss=optimal_loss,
        loss_penalty=None if loss is None or optimal_loss is None else loss - optimal_loss,
        compute_overhead=compute_overhead(law, params, tokens, unique_tokens, inference_tokens),
        epochs=tokens / unique_tokens if unique_tokens else None,
        effective_tokens=token_returns(unique_tokens).effective(tokens),
        reach=law.reach(params, tokens),
        critical_batch_tokens=critical_batch_tokens(tokens),
        wasted_tokens=wasted_tokens(tokens, batch_tokens or 0),
    )
    balance = tuple(_balance_notes(scaling, inference_tokens))
    batch = tuple(_batch_notes(scaling, tokens, batch_tokens or 0))
    # Most models are over-trained on purpose, so that is no warning.
    is_deliberate = tokens > scaling.optimal_tokens and not inference_tokens
    warnings = (
        *(() if is_deliberate else balance),
        *_repeat_notes(scaling, tokens),
        *(batch if warns_of_batch else ()),
        *_law_notes(law, unique_tokens, inference_tokens),
        *extrapolation_notes(law, params, tokens),
    )
    notes = (*balance, *([_EXPERTS_NOTE] if has_experts else []), *batch, *warnings)
    return replace(scaling, notes=tuple(dict.fromkeys(notes)), warnings=warnings)


def extrapolation_notes(law: Law, params: float, tokens: float) -> Iterator[str]:
    """Doubts about a fitted law at this run's scale."""
    flops, reach = training_flops(params, tokens), law.reach(params, tokens)
    low, high = p10_and_p90([sample.optimal_params(flops) for sample in law.samples])
    if low is None or high is None:
        return
    if high > WIDE_RANGE * low:
        yield (
            f"Warning: the fitted runs cannot support an extrapolation to {FLOPS.show(flops)} "
            f"FLOPs. They leave the best size anywhere from {COUNT.show(low)} to "
            f"{COUNT.show(high)} parameters (P10-P90). Add larger runs."
        )
    if round(reach.flops or 1) > FAR_REACH:
        yield (
            f"Warning: this extrapolates to {reach}. The ranges cover the noise in the runs, "
            "but not the chance that the law stops holding so far from them."
        )


def _balance_notes(scaling: Scaling, inference_tokens: float | None) -> Iterator[str]:
    imbalance = scaling.tokens_per_param * scaling.optimal_params / scaling.optimal_tokens
    if 1 / NOTABLE_IMBALANCE <= imbalance <= NOTABLE_IMBALANCE:
        return
    if scaling.tokens_per_param < 1:
        yield (
            "With under one token per parameter this looks like fine-tuning, of which the scaling "
            "law says nothing. From scratch, the model would be badly under-trained."
        )
        return
    verdict = "over-trained" if imbalance > 1 else "under-trained"
    note = (
        f"At {three_digits(scaling.tokens_per_param)} tokens per parameter the model is {verdict}: "
        f"from scratch, the optimum for this compute is {COUNT.show(scaling.optimal_params)} "
        "parameters on "
        f"{COUNT.show(scaling.optimal_tokens)} tokens"
    )
    if inference_tokens and scaling.compute_overhead is not None:
        note += (
            f". Training and serving take {SHARE.show(scaling.compute_overhead)} more compute "
            "than this loss needs"
        )
    elif scaling.loss_penalty is not None:
        note += f", with a loss {scaling.loss_penalty:.3f} lower"
    if imbalance > 1 and not inference_tokens:
        note += Message(". A smaller model is cheaper to serve; {--inference-tokens} weighs that")
    yield note + "."


def _repeat_notes(scaling: Scaling, tokens: float) -> Iterator[str]:
    if scaling.epochs and scaling.epochs > 1:
        yield (
            f"The data is repeated for {three_digits(scaling.epochs)} epochs, so "
            f"{COUNT.show(tokens)} tokens are worth {COUNT.show(scaling.effective_tokens)} fresh "
            f"ones ({SHARE.show(scaling.effective_tokens / tokens)})."
        )
    if scaling.epochs and scaling.epochs > SPENT_EPOCHS:
        yield (
            f"After {SPENT_EPOCHS} epochs more compute adds almost nothing. "
            "Find more data, or spend less."
        )


def _batch_notes(scaling: Scaling, tokens: float, batch_tokens: float) -> Iterator[str]:
    if scaling.wasted_tokens:
        yield (
            f"The batch of {COUNT.show(batch_tokens)} tokens is beyond the critical batch of about "
            f"{COUNT.show(scaling.critical_batch_tokens)}, which wastes roughly "
            f"{COUNT.show(scaling.wasted_tokens)} tokens "
            f"({SHARE.show(scaling.wasted_tokens / tokens)}). "
            "That limit was measured on models of up to 1.2B parameters."
        )


def _law_notes(
    law: Law, unique_tokens: float | None, inference_tokens: float | None
) -> Iterator[str]:
    if isinstance(law.form, SizeRule) and (unique_tokens or inference_tokens):
        yield (
            Message(
                "The {} law has no loss for other sizes, so its optimum takes no account of "
                "{--unique-tokens} or {--inference-tokens}. Those of besiroglu and hoffmann "
                "do.",
                law.name,
            )
        )
    yield from law.warnings
