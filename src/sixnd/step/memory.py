"""The memory of one GPU of a pipeline stage, by part."""

from dataclasses import dataclass

import numpy as np

from sixnd.step.activations import Activations
from sixnd.step.arrays import Values, blend
from sixnd.step.case import Case
from sixnd.step.constants import Constants
from sixnd.step.recipe import HALF_BYTES
from sixnd.step.stages import Stage
from sixnd.units import GIB

MEMORY_PARTS = {
    "weights": "Weights",
    "gradients": "Gradients",
    "optimizer": "Optimizer state",
    "activations": "Activations in flight",
    "logits": "Logits",
    "buffers": "Gather and communication buffers",
    "slack": "Allocator slack",
    "context": "Context and process groups",
}
MEMORY_KINDS = ("allocated", "reserved", "device")
_GATHERED_BLOCKS = 2  # the one at work and the one being fetched


@dataclass(frozen=True)
class Memory:
    parts_bytes: dict[str, Values]
    allocated: Values  # live tensors
    reserved: Values  # by the allocator
    device: Values  # as the driver reports it
    host_bytes: Values
    offloaded_activations: Values


def memory_of(case: Case, stage: Stage, saved: Activations, constants: Constants) -> Memory:
    software = case.software
    parts, host_bytes = _state(case, stage)
    parts["activations"] = saved.kept * stage.blocks * in_flight(case, stage) + saved.working
    parts["logits"] = stage.is_last * saved.logits
    parts["buffers"] = _buffers(case, stage, constants)
    slack_share = blend(software.megatron, constants.megatron_slack, constants.allocator_slack)
    context = _context(case, constants)
    allocated = sum(parts.values())
    offloaded = 0.0
    if np.any(software.activation_offload):
        room = (case.device.usable_bytes * constants.offload_fill - context) / (1 + slack_share)
        movable = np.maximum(parts["activations"] - saved.working - saved.kept, 0)
        offloaded = software.activation_offload * np.clip(allocated - room, 0, movable)
        parts["activations"] = parts["activations"] - offloaded
        allocated = allocated - offloaded
    parts["slack"] = slack_share * allocated
    parts["context"] = context
    reserved = allocated + parts["slack"]
    return Memory(parts, allocated, reserved, reserved + context, host_bytes + offloaded, offloaded)


def in_flight(case: Case, stage: Stage) -> Values:
    """Micro-batches whose activations the stage holds at its peak.

    1F1B and its interleaved form: Narayanan et al. 2021. The others: deepseek-ai/DualPipe.
    """
    pp, vp, software = case.pp, case.vp, case.software
    later_ranks = pp - 1 - stage.rank
    held = np.where(vp > 1, pp + (2 * later_ranks + 1 - pp) / vp, later_ranks + 1)
    if np.any(software.zero_bubble + software.dualpipe):
        held = blend(software.zero_bubble, np.maximum(held, pp), held)
        held = blend(software.dualpipe, pp + case.pipelined, held)
    return np.minimum(held, case.micro_batches)


def optimizer_params(case: Case, stage: Stage) -> Values:
    """The parameters that this GPU updates."""
    sharded = stage.trained_dense / case.shards
    return sharded + stage.trained_routed / case.expert_shards if case.has_experts else sharded


def _state(case: Case, stage: Stage) -> tuple[dict[str, Values], Values]:
    """Weights, gradients and optimizer on the GPU (Rajbhandari et al. 2020), and on the host."""
    software, zero = case.software, case.zero
    held, sharded = stage.trained_dense + stage.trained_routed, optimizer_params(case, stage)
    # FSDP shards its FP32 weights from stage 2 on, and keeps a gathered 16-bit copy there.
    weights = software.weight_bytes * np.where(zero >= 3 - software.fp32_weights, sharded, held)
    gradients = software.gradient_bytes * np.where(zero >= 2, sharded, held)
    optimizer = software.optimizer_bytes * sharded
    if np.any(software.fp32_weights):
        weights = weights + software.fp32_weights * HALF_BYTES * (zero == 2) * held
    if np.any(software.adapters):
        weights = weights + software.adapters * _frozen_bytes(case, stage)
    if np.any(software.dualpipe):
        copies = 1 + software.dualpipe * case.pipelined
        weights, gradients = copies * weights, copies * gradients
    host_bytes = 0.0
    if np.any(offload := software.optimizer_offload):
        host_bytes = offload * (optimizer + software.gradient_bytes * sharded)
        optimizer, gradients = (1 - offload) * optimizer, (1 - offload * (zero >= 2)) * gradients
    return {"weights": weights, "gradients": gradients, "optimizer": optimizer}, host_bytes


def _frozen_bytes(case: Case, stage: Stage) -> Values:
    """The base model under adapters. Its embedding and head stay in 16 bits."""
    each = case.software.frozen_bytes
    dense = each * stage.dense_params + (HALF_BYTES - each) * stage.table_params
    routed = each * stage.routed_params
    return np.where(
        case.zero == 3, dense / case.shards + routed / case.expert_shards, dense + routed
    )


def _buffers(case: Case, stage: Stage, constants: Constants) -> Values:
    software, body = case.software, case.shape.body
    block = body.split * case.tp_share + body.whole + body.routed / (case.ep * case.etp)
    # With sharded gradients, a block's whole gradient exists until it is reduced.
    reduced = (HALF_BYTES + software.reduced_bytes) * (1 - software.adapters) * block
    gathered = HALF_BYTES * (_GATHERED_BLOCKS * block + stage.table_params)
    buffers = constants.gather_buffers * ((case.zero == 3) * gathered + (case.zero >= 2) * reduced)
    # FSDP under a pipeline accumulates whole gradients, and reduces them once in a step.
    held = stage.trained_dense + stage.trained_routed
    accumulates = software.fp32_weights * case.pipelined * (case.zero == 2)
    buffers = buffers + accumulates * software.reduced_bytes * held
    # Transformer Engine keeps a scratch gradient of each shape, and quantized weights twice over.
    scratch = HALF_BYTES * (case.shape.dense.params * case.tp_share + stage.table_params)
    buffers = buffers + software.megatron * constants.gradient_scratch * scratch
    return buffers + software.quantized * constants.quantized_weight_bytes * (case.zero < 3) * held


def _context(case: Case, constants: Constants) -> Values:
    groups = sum(np.minimum(size - 1, 1) for size in (case.tp, case.pp, case.cp, case.ep))
    groups = groups + np.minimum(case.replicas - 1, 1)
    return GIB * (constants.context_gib + constants.process_group_gib * groups)
