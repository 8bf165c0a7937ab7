"""Inputs about fine-tuning: its data, its adapters and the number formats of its weights."""

from collections.abc import Iterable
from typing import Annotated, get_args

from sixnd.job.methods import METHODS
from sixnd.job.software import FrozenDtype, Objective, Software, Upcast
from sixnd.messages import Message, flag
from sixnd.scenario.fields import UNSOURCED, Choice, Input, Inputs, Number
from sixnd.units import COUNT, RATIO, WHOLE

_NOT_PLANNED = {
    name: f"{name.upper()} is reinforcement learning, whose time goes to generating text; sixnd "
    "does not plan it."
    for name in ("grpo", "ppo", "rloo", "gspo", "dapo", "rlhf", "rl", "reinforce")
} | {
    name: f"{name.upper()} is not modelled; only SFT and DPO are."
    for name in ("kto", "orpo", "rm", "reward", "distillation")
}


def _belonging_to(name: str, values: Iterable[str]) -> dict[str, str]:
    """Tools differ on which of method and objective they call what."""
    return {value: Message("{} is given as {}.", value, flag(name, value)) for value in values}


class DataInputs(Inputs):
    """The work of a fine-tune, in place of `tokens`."""

    examples: Annotated[
        float | None,
        Number(
            "Examples",
            "Examples in the data set, such as 50k; pairs for DPO",
            unit=COUNT,
            low=1,
            high=1e12,
        ),
    ] = None
    epochs: Annotated[
        float | None,
        Number("Epochs", "Passes over the examples; 1 by default", unit=RATIO, low=1e-4, high=1e4),
    ] = None
    grad_accum: Annotated[
        int | None,
        Number(
            "Gradient accumulation",
            "Micro-batches in a step on each GPU; with the micro-batch, gives the global batch",
            unit=WHOLE,
            low=1,
            high=1e6,
        ),
    ] = None


class TuningInputs(Inputs):
    method: Annotated[
        str,
        Choice(
            "Method",
            "Train all weights, or adapters on 16-bit or 4-bit ones",
            of=METHODS,
            refused=_NOT_PLANNED | _belonging_to("objective", get_args(Objective)),
        ),
    ] = "full"
    objective: Annotated[
        Objective | None,
        Choice(
            "Objective",
            "sft is any fine-tuning on the next token",
            of=Objective,
            refused=_NOT_PLANNED | _belonging_to("method", METHODS),
        ),
    ] = None
    mean_len: Annotated[
        float | None,
        Number(
            "Mean length",
            "Mean tokens in an example; the sequence length is the cap",
            unit=RATIO,
            low=1,
            high=2**24,
        ),
    ] = None
    packed: Annotated[
        bool | None, Input("Packed", "Examples are joined into full sequences, not padded")
    ] = None
    lora_rank: Annotated[
        int, Number("LoRA rank", "Rank of the adapters", UNSOURCED, unit=WHOLE, low=1, high=4096)
    ] = Software.lora_rank
    lora_targets: Annotated[
        str,
        Input("LoRA targets", "Matrices with adapters: all, attention, mlp, qv, or modules"),
    ] = Software.lora_targets
    train_embeddings: Annotated[
        bool | None,
        Input("Train embeddings", "The embedding and the head are trained beside the adapters"),
    ] = None
    frozen_dtype: Annotated[
        FrozenDtype | None,
        Choice(
            "Frozen weights",
            "Format of the base under adapters; int4 is GPTQ or AWQ",
            of=FrozenDtype,
        ),
    ] = None
    double_quant: Annotated[
        bool | None, Input("Double quantization", "The scales of NF4 are quantized too")
    ] = None
    upcast: Annotated[
        Upcast | None, Choice("Upcast", "What is cast to FP32 beside a quantized base", of=Upcast)
    ] = None
