"""Weights, gradients and optimizer on one GPU (Rajbhandari et al. 2020), and their buffers."""

from dataclasses import dataclass

import numpy as np

from sixnd.job.software import FLOAT_BYTES, HALF_BYTES
from sixnd.step.inputs.arrays import Values, blend
from sixnd.step.inputs.constants import Constants
from sixnd.step.inputs.stages import Stage
from sixnd.step.inputs.step_inputs import StepInputs

_GATHERED_BLOCKS = 2  # the one at work and the one being fetched
_LIVE_PARAMS = 1e9  # DeepSpeed's stage3_max_live_parameters


@dataclass(frozen=True, kw_only=True)
class Buffers:
    """Bytes, by when they are held."""

    always: Values
    in_passes: Values  # gathered weights, gradients that wait to be reduced, and `casts`
    casts: Values  # autocast's copies of the weights, until each has been used backward
    cached_casts: Values  # more of them, which autocast holds until the forward pass ends
    in_backward: Values
    in_step: Values  # of the optimizer


@dataclass(frozen=True, kw_only=True)
class ModelStateBytes:
    weights: Values
    frozen: Values  # the part of `weights` that is not trained
    gradients: Values
    optimizer: Values
    buffers: Buffers
    host: Values
    paged: Values  # optimizer state that stays on the GPU only while there is room


def states_of(inputs: StepInputs, stage: Stage, constants: Constants) -> ModelStateBytes:
    software = inputs.software
    held, updated = stage.trained_dense + stage.trained_routed, updated_params(inputs, stage)
    saving = held - updated
    # FSDP shards its weights from stage 2 on, and keeps a gathered 16-bit copy there.
    shards_weights = blend(software.is_fsdp, inputs.shards_gradients, inputs.shards_weights)
    weights = software.weight_bytes * (held - shards_weights * saving)
    gradients = software.gradient_bytes * (held - inputs.shards_gradients * saving)
    optimizer = software.optimizer_bytes * updated + _table_state(inputs, stage)
    if np.any(software.is_fsdp):
        stays_gathered = software.is_fsdp * (inputs.shards_gradients - inputs.shards_weights)
        weights = weights + stays_gathered * HALF_BYTES * held
    if np.any(software.dualpipe):
        copies = 1 + software.dualpipe * inputs.pipelined
        weights, gradients = copies * weights, copies * gradients
    if np.any(software.step_in_backward):  # only the largest tensor's gradient is ever held
        largest = np.minimum(software.gradient_bytes * inputs.shape.head.params, gradients)
        gradients = blend(software.step_in_backward, largest, gradients)
    frozen, host, paged = _frozen_bytes(inputs, stage), 0.0, 0.0
    if np.any(offload := software.optimizer_offload):
        gradient_bytes = blend(software.master_copy, FLOAT_BYTES, software.gradient_bytes)
        host = offload * (optimizer + gradient_bytes * updated)
        optimizer = (1 - offload) * optimizer
        gradients = (1 - offload * inputs.shards_gradients) * gradients
    if np.any(offload := software.param_offload):
        host = host + offload * (weights + frozen)
        weights, frozen = (1 - offload) * weights, (1 - offload) * frozen
    if np.any(software.paged):
        paged = software.paged * np.minimum(software.moment_bytes * updated, optimizer)
    return ModelStateBytes(
        weights=weights + frozen,
        frozen=frozen,
        gradients=gradients,
        optimizer=optimizer - paged,
        buffers=_buffers(inputs, stage, held, gradients, constants),
        host=host,
        paged=paged,
    )


def updated_params(inputs: StepInputs, stage: Stage) -> Values:
    """The parameters whose optimizer state this GPU holds."""
    dense = stage.trained_dense / inputs.shards
    return dense + stage.trained_routed / inputs.expert_shards if inputs.has_experts else dense


def trains_tables(inputs: StepInputs) -> Values:
    return blend(inputs.software.adapters, inputs.software.train_embeddings, 1.0)


def _table_state(inputs: StepInputs, stage: Stage) -> Values:
    """Some optimizers leave the embedding, or the head too, to a larger one."""
    software = inputs.software
    if not np.any(software.table_extra_bytes + software.embedding_extra_bytes):
        return 0.0
    embedding = np.minimum(stage.table_params, inputs.shape.head.params)
    extra = software.table_extra_bytes * stage.table_params
    return (
        trains_tables(inputs) * (extra + software.embedding_extra_bytes * embedding) / inputs.shards
    )


def _frozen_bytes(inputs: StepInputs, stage: Stage) -> Values:
    """The base model under adapters. Without them, DPO holds a reference model instead."""
    software = inputs.software
    if not np.any(software.adapters + software.pairs):
        return 0.0
    reference = software.pairs * blend(software.fp32_stream, FLOAT_BYTES, HALF_BYTES)
    each = blend(software.adapters, software.frozen_bytes, reference)
    in_tables = blend(software.adapters, software.frozen_table_bytes, reference)
    dense = each * stage.dense_params + (in_tables - each) * stage.table_params
    routed = blend(software.adapters, software.frozen_routed_bytes, reference) * stage.routed_params
    sharded = dense / inputs.shards + routed / inputs.expert_shards
    return blend(inputs.shards_weights, sharded, dense + routed)


def _buffers(
    inputs: StepInputs, stage: Stage, held: Values, gradients: Values, constants: Constants
) -> Buffers:
    software, shape = inputs.software, inputs.shape
    # FSDP gathers and scatters whole blocks; DeepSpeed goes by matrices, and through buckets.
    by_matrix = 1.0 * (software.bucket_params > 0)
    unit = blend(by_matrix, shape.largest_matrix * inputs.tp_share, inputs.block_params)
    live = blend(
        by_matrix,
        np.minimum(_LIVE_PARAMS, stage.dense_params) + unit,
        _GATHERED_BLOCKS * unit + stage.table_params,
    )
    is_spread = np.maximum(inputs.shards > 1, software.optimizer_offload)
    share = is_spread * blend(by_matrix, 1.0, constants.gather_buffers)
    gathered = inputs.shards_weights * share * np.minimum(software.frozen_bytes, HALF_BYTES) * live
    # A whole gradient exists, twice, until it is scattered.
    scattered = share * (HALF_BYTES + software.reduced_bytes) * (1 - software.adapters) * unit
    buckets = constants.bucket_bytes * np.minimum(software.bucket_params, held)
    # Under a pipeline FSDP accumulates whole gradients, and reduces them once in a step.
    stays_gathered = software.is_fsdp * (inputs.shards_gradients - inputs.shards_weights)
    whole = stays_gathered * inputs.pipelined + software.copies_gradients * (inputs.replicas > 1)
    # So it does under `no_sync`, in 16 bits and in place of its shard of them.
    deferred = software.defers_reduction * software.is_fsdp * (inputs.micro_batches > 1)
    unreduced = deferred * np.maximum(HALF_BYTES * held - gradients, 0)
    # Transformer Engine keeps a scratch gradient of each shape of matrix.
    scratch = shape.dense.params * inputs.tp_share + stage.table_params
    casts, cached_casts = 0.0, 0.0
    if np.any(software.casts_weights):
        saved = blend(
            inputs.checkpointed, shape.head.params, stage.dense_params + stage.routed_params
        )
        casts = software.casts_weights * HALF_BYTES * saved
        cached_casts = np.maximum(software.casts_weights * HALF_BYTES * held - casts, 0)
    return Buffers(
        always=whole * software.reduced_bytes * held
        + software.gradient_scratch * constants.gradient_scratch * HALF_BYTES * scratch,
        in_passes=gathered + unreduced + casts,
        casts=casts,
        cached_casts=cached_casts,
        in_backward=inputs.shards_gradients * (scattered + buckets),
        in_step=buckets + software.step_temporary_bytes * updated_params(inputs, stage),
    )
