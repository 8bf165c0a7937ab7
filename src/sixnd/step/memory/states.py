"""Weights, gradients and optimizer on one GPU (Rajbhandari et al. 2020), and their buffers."""

from dataclasses import dataclass

import numpy as np

from sixnd.job.software import HALF_BYTES
from sixnd.step.inputs.arrays import Values, blend
from sixnd.step.inputs.constants import Constants
from sixnd.step.inputs.stages import Stage
from sixnd.step.inputs.step_inputs import StepInputs

_GATHERED_BLOCKS = 2  # the one at work and the one being fetched


@dataclass(frozen=True, kw_only=True)
class ModelStateBytes:
    """Bytes."""

    weights: Values
    frozen: Values  # the part of `weights` that is not trained
    gradients: Values
    optimizer: Values
    buffers: dict[str, Values]
    host: Values


def states_of(inputs: StepInputs, stage: Stage, constants: Constants) -> ModelStateBytes:
    software = inputs.software
    held, updated = stage.trained_dense + stage.trained_routed, updated_params(inputs, stage)
    saving = held - updated
    # FSDP shards its FP32 weights from stage 2 on, and keeps a gathered 16-bit copy there.
    shards_weights = blend(software.fp32_weights, inputs.shards_gradients, inputs.shards_weights)
    weights = software.weight_bytes * (held - shards_weights * saving)
    gradients = software.gradient_bytes * (held - inputs.shards_gradients * saving)
    optimizer = software.optimizer_bytes * updated
    buffers = _buffers(inputs, stage, held, constants)
    if np.any(software.fp32_weights):
        stays_gathered = software.fp32_weights * (inputs.shards_gradients - inputs.shards_weights)
        weights = weights + stays_gathered * HALF_BYTES * held
        # Under a pipeline it accumulates whole gradients, and reduces them once in a step.
        buffers["whole_gradients"] = (
            stays_gathered * inputs.pipelined * software.reduced_bytes * held
        )
    frozen = software.adapters * _frozen_bytes(inputs, stage) if np.any(software.adapters) else 0.0
    weights = weights + frozen
    if np.any(software.dualpipe):
        copies = 1 + software.dualpipe * inputs.pipelined
        weights, gradients = copies * weights, copies * gradients
    host = 0.0
    if np.any(offload := software.optimizer_offload):
        host = offload * (optimizer + software.gradient_bytes * updated)
        optimizer = (1 - offload) * optimizer
        gradients = (1 - offload * inputs.shards_gradients) * gradients
    return ModelStateBytes(
        weights=weights,
        frozen=frozen,
        gradients=gradients,
        optimizer=optimizer,
        buffers=buffers,
        host=host,
    )


def updated_params(inputs: StepInputs, stage: Stage) -> Values:
    """The parameters whose optimizer state this GPU holds."""
    dense = stage.trained_dense / inputs.shards
    return dense + stage.trained_routed / inputs.expert_shards if inputs.has_experts else dense


def _frozen_bytes(inputs: StepInputs, stage: Stage) -> Values:
    """The base model under adapters. Its embedding and head stay in 16 bits."""
    each = inputs.software.frozen_bytes
    dense = each * stage.dense_params + (HALF_BYTES - each) * stage.table_params
    routed = each * stage.routed_params
    sharded = dense / inputs.shards + routed / inputs.expert_shards
    return blend(inputs.shards_weights, sharded, dense + routed)


def _buffers(
    inputs: StepInputs, stage: Stage, held: Values, constants: Constants
) -> dict[str, Values]:
    software, block = inputs.software, inputs.block_params
    gathered = HALF_BYTES * (_GATHERED_BLOCKS * block + stage.table_params)
    # A block's whole gradient exists, twice, until it is scattered.
    scattered = (HALF_BYTES + software.reduced_bytes) * (1 - software.adapters) * block
    buffers = {
        "gathered_weights": inputs.shards_weights * constants.gather_buffers * gathered,
        "block_gradient": inputs.shards_gradients * constants.gather_buffers * scattered,
    }
    if np.any(software.bucket_params):
        buffers["buckets"] = constants.bucket_bytes * np.minimum(software.bucket_params, held)
    # Transformer Engine keeps a scratch gradient of each shape of matrix.
    scratch = inputs.shape.dense.params * inputs.tp_share + stage.table_params
    return buffers | {
        "scratch": software.gradient_scratch * constants.gradient_scratch * HALF_BYTES * scratch
    }
