"""Optimizers, and what a trained parameter takes under them."""

from dataclasses import dataclass

from sixnd.job.software import FLOAT_BYTES, HALF_BYTES, Software


@dataclass(frozen=True)
class Optimizer:
    name: str
    state_bytes_per_param: float

    @property
    def checkpoint_bytes_per_param(self) -> float:
        """Its state, FP32 weights and their 16-bit copy."""
        return self.state_bytes_per_param + FLOAT_BYTES + HALF_BYTES


ADAMW = Optimizer("adamw", 2 * FLOAT_BYTES)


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
    gradients, state = software.grad_bytes, optimizer.state_bytes_per_param
    if software.fp32_weights:
        return BytesPerParam(FLOAT_BYTES, gradients, state)
    state += FLOAT_BYTES  # the master weights
    if software.separate_accumulator and gradients == FLOAT_BYTES:
        gradients += HALF_BYTES
    if software.precision == "fp16" and gradients == HALF_BYTES:
        state += FLOAT_BYTES  # gradients are unscaled into an FP32 copy
    return BytesPerParam(HALF_BYTES, gradients, state)
