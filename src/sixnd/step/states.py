"""Weights, gradients and optimizer on one GPU (Rajbhandari et al. 2020), and their buffers."""

from dataclasses import dataclass

import numpy as np

from sixnd.step.arrays import Values, blend
from sixnd.step.case import Case
from sixnd.step.constants import Constants
from sixnd.step.recipe import HALF_BYTES
from sixnd.step.stages import Stage

_GATHERED_BLOCKS = 2  # the one at work and the one being fetched


@dataclass(frozen=True, kw_only=True)
class States:
    """Bytes."""

    weights: Values
    gradients: Values
    optimizer: Values
    buffers: Values
    host: Values


def states_of(case: Case, stage: Stage, constants: Constants) -> States:
    software = case.software
    held, updated = stage.trained_dense + stage.trained_routed, updated_params(case, stage)
    saving = held - updated
    # FSDP shards its FP32 weights from stage 2 on, and keeps a gathered 16-bit copy there.
    shards_weights = blend(software.fp32_weights, case.shards_gradients, case.shards_weights)
    weights = software.weight_bytes * (held - shards_weights * saving)
    gradients = software.gradient_bytes * (held - case.shards_gradients * saving)
    optimizer = software.optimizer_bytes * updated
    buffers = _buffers(case, stage, held, constants)
    if np.any(software.fp32_weights):
        stays_gathered = software.fp32_weights * (case.shards_gradients - case.shards_weights)
        weights = weights + stays_gathered * HALF_BYTES * held
        # Under a pipeline it accumulates whole gradients, and reduces them once in a step.
        buffers = buffers + stays_gathered * case.pipelined * software.reduced_bytes * held
    if np.any(software.adapters):
        weights = weights + software.adapters * _frozen_bytes(case, stage)
    if np.any(software.dualpipe):
        copies = 1 + software.dualpipe * case.pipelined
        weights, gradients = copies * weights, copies * gradients
    host = 0.0
    if np.any(offload := software.optimizer_offload):
        host = offload * (optimizer + software.gradient_bytes * updated)
        optimizer = (1 - offload) * optimizer
        gradients = (1 - offload * case.shards_gradients) * gradients
    return States(
        weights=weights, gradients=gradients, optimizer=optimizer, buffers=buffers, host=host
    )


def updated_params(case: Case, stage: Stage) -> Values:
    """The parameters whose optimizer state this GPU holds."""
    dense = stage.trained_dense / case.shards
    return dense + stage.trained_routed / case.expert_shards if case.has_experts else dense


def _frozen_bytes(case: Case, stage: Stage) -> Values:
    """The base model under adapters. Its embedding and head stay in 16 bits."""
    each = case.software.frozen_bytes
    dense = each * stage.dense_params + (HALF_BYTES - each) * stage.table_params
    routed = each * stage.routed_params
    sharded = dense / case.shards + routed / case.expert_shards
    return blend(case.shards_weights, sharded, dense + routed)


def _buffers(case: Case, stage: Stage, held: Values, constants: Constants) -> Values:
    software, block = case.software, case.block_params
    gathered = HALF_BYTES * (_GATHERED_BLOCKS * block + stage.table_params)
    # A block's whole gradient exists, twice, until it is scattered.
    scattered = (HALF_BYTES + software.reduced_bytes) * (1 - software.adapters) * block
    buffers = case.shards_weights * gathered + case.shards_gradients * scattered
    buffers = constants.gather_buffers * buffers
    if np.any(software.bucket_params):
        buffers = buffers + constants.bucket_bytes * np.minimum(software.bucket_params, held)
    # Transformer Engine keeps a scratch gradient of each shape of matrix.
    scratch = case.shape.dense.params * case.tp_share + stage.table_params
    return buffers + software.megatron * constants.gradient_scratch * HALF_BYTES * scratch
