"""Optimizers, and what a trained parameter takes under them."""

from dataclasses import dataclass

from sixnd.job.software import FLOAT_BYTES, HALF_BYTES, Software

_EIGHT_BIT_BYTES = 1 + FLOAT_BYTES / 256  # bitsandbytes keeps an FP32 scale for every 256
_MUON_FLOPS = 5 * 6  # five Newton-Schulz steps, each three products of a square matrix


@dataclass(frozen=True)
class Optimizer:
    name: str
    moments: int  # tensors of state for each weight
    moment_bytes: float | None = None  # by default those of the weights that it updates
    paged: bool = False  # its state is in unified memory, and spills to the host
    adamw_for_tables: bool = False  # the embedding and the head are left to AdamW
    flops_per_width: float = 0  # for each weight, and each unit of the model's width


OPTIMIZERS = {
    optimizer.name: optimizer
    for optimizer in (
        Optimizer("adamw", 2),
        Optimizer("adamw-8bit", 2, _EIGHT_BIT_BYTES),
        Optimizer("paged-adamw", 2, FLOAT_BYTES, paged=True),
        Optimizer("paged-adamw-8bit", 2, _EIGHT_BIT_BYTES, paged=True),
        Optimizer("adafactor", 0),  # a row and a column for each matrix, which round to nothing
        Optimizer("sgd", 0),  # without momentum, as the Trainer has it
        Optimizer("muon", 1, adamw_for_tables=True, flops_per_width=_MUON_FLOPS),
    )
}
ADAMW = OPTIMIZERS["adamw"]
CHECKPOINT_BYTES = ADAMW.moments * FLOAT_BYTES + FLOAT_BYTES + HALF_BYTES


@dataclass(frozen=True)
class BytesPerParam:
    """What one trained parameter takes, before any sharding."""

    weights: float
    gradients: float
    optimizer: float

    @property
    def total(self) -> float:
        return self.weights + self.gradients + self.optimizer


def bytes_per_param(software: Software, optimizer: Optimizer) -> BytesPerParam:
    """Mixed precision: Rajbhandari et al. 2020, and Megatron's dist_optimizer.md."""
    updated_bytes = HALF_BYTES if software.weight_dtype == "bf16" else FLOAT_BYTES
    gradients = software.grad_bytes
    state = optimizer.moments * (optimizer.moment_bytes or updated_bytes)
    if not software.has_master_copy:
        return BytesPerParam(updated_bytes, gradients, state)
    state += FLOAT_BYTES
    if software.separate_accumulator and gradients == FLOAT_BYTES:
        gradients += HALF_BYTES
    if software.precision == "fp16" and gradients == HALF_BYTES:
        state += FLOAT_BYTES  # gradients are unscaled into an FP32 copy
    return BytesPerParam(HALF_BYTES, gradients, state)
