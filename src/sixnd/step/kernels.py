"""The time that one block's kernels take for one micro-batch, forward and backward."""

from dataclasses import dataclass

import numpy as np

from sixnd.step.arrays import Values, blend, slower_of
from sixnd.step.case import Case
from sixnd.step.constants import Constants
from sixnd.step.recipe import FLOAT_BYTES, HALF_BYTES
from sixnd.step.shape import Matmuls

MICRO = 1e-6
FORWARD_SHARE = 1 / 3  # of a forward and a backward pass
_FLASH_PASSES = 3.5  # the backward pass rebuilds the scores: 2.5 forward passes
_REFERENCE_HEAD_DIM = 128

# Reads and writes of each element by fused kernels, forward and backward together.
_STREAM_TOUCHES = 11  # norm 2 + 3, residual addition 3 + 3
_ACTIVATION_TOUCHES = 5  # 2 + 3
_GATE_TOUCHES = 3  # 1 + 2 more
_ROTARY_TOUCHES = 4
_DROPOUT_TOUCHES = 4


@dataclass(frozen=True)
class Rates:
    """What the device sustains in a long run."""

    matmul_flops: Values
    layer_flops: Values
    attention_flops: Values
    memory_bytes_s: Values


@dataclass(frozen=True, kw_only=True)
class Kernels:
    """Seconds. `routed` is the part of `matmuls` that the routed experts take."""

    matmuls: Values
    routed: Values
    attention: Values
    memory_bound: Values
    recompute: Values
    head_matmul: Values
    loss: Values


def rates_of(case: Case, constants: Constants) -> Rates:
    device, software = case.device, case.software
    sustained = constants.sustained_share
    for name in ("hopper", "blackwell", "amd", "tpu"):
        sustained = blend(getattr(device, name), getattr(constants, f"sustained_{name}"), sustained)
    clock = device.power_share**constants.power_exponent
    # Kernels for a new part take a while to be tuned.
    tuned = 1 - constants.new_part_loss * np.exp(np.minimum(device.year - software.year, 0))
    sustained = sustained * clock * tuned
    quantized = constants.quantized_matmul_share * blend(
        software.fine_scaled, constants.fine_scaling_share, 1.0
    )
    quantized = quantized * blend(software.nvfp4, constants.nvfp4_share, 1.0)
    portable = device.flash2_flops * blend(software.flash2, 1.0, constants.flash1_share)
    vendor = device.vendor_attention_flops * constants.vendor_attention_share
    vendor = vendor * np.exp(-constants.attention_gain_per_year * software.age_years)
    attention = np.maximum(software.vendor_attention * vendor, portable * constants.flash2_share)
    return Rates(
        matmul_flops=device.matmul_flops * sustained,
        layer_flops=device.layer_flops * sustained * blend(software.quantized, quantized, 1.0),
        attention_flops=attention * clock * tuned,
        memory_bytes_s=device.memory_bytes_s * constants.memory_bandwidth_share,
    )


def kernels_of(case: Case, rates: Rates, constants: Constants) -> Kernels:
    shape, software = case.shape, case.software
    operand = software.operand_bytes

    def seconds(work: Matmuls, rows: Values, share: Values, flops: Values, size: Values) -> Values:
        return _matmul_s(case, work, rows, share, flops, size, rates, constants)

    dense = seconds(shape.dense, case.tokens, case.tp_share, rates.layer_flops, operand)
    routed = 0.0
    if case.has_experts:
        local_experts = shape.experts / case.ep
        rows = case.tokens * case.tp_share * case.etp * shape.active_experts / local_experts
        flops = rates.layer_flops * constants.grouped_matmul_share
        routed = local_experts * seconds(shape.expert, rows, 1 / case.etp, flops, operand)
    attention = _attention_s(case, rates, constants)
    memory_bound = case.tokens * _memory_bound_bytes(case, constants) / rates.memory_bytes_s
    logit_bytes = blend(software.plain_loss, constants.plain_loss_traffic, constants.loss_traffic)
    return Kernels(
        matmuls=dense + routed,
        routed=routed,
        attention=attention,
        memory_bound=memory_bound + _weight_traffic_s(case, rates, constants),
        recompute=_recompute_s(case, dense + routed, attention, memory_bound, rates, constants),
        head_matmul=seconds(shape.head, case.tokens, case.tp_share, rates.matmul_flops, HALF_BYTES),
        loss=case.tokens * case.tp_share * (shape.vocab * logit_bytes / rates.memory_bytes_s),
    )


def matmul_passes(case: Case) -> Values:
    """Forward, the input's gradient and, unless they are frozen, the weights' gradient."""
    return 3 - case.software.adapters


def _matmul_s(
    case: Case,
    work: Matmuls,
    rows: Values,
    share: Values,
    flops: Values,
    operand_bytes: Values,
    rates: Rates,
    constants: Constants,
) -> Values:
    """Arithmetic, plus what thin shapes lose: operands that it fails to hide, and a last wave of
    tiles that leaves processors idle. Never faster than memory can feed it."""
    passes = matmul_passes(case)
    params, width = work.params * share, work.split_width * share + work.whole_width
    traffic_s = (rows * width + params) * (passes * operand_bytes / rates.memory_bytes_s)
    idle = (width + rows * work.count) * constants.idle_tile_outputs
    arithmetic_s = (passes * rows * params + idle) * (2 / flops)
    return np.maximum(arithmetic_s + constants.exposed_operand_share * traffic_s, traffic_s)


def _attention_s(case: Case, rates: Rates, constants: Constants) -> Values:
    shape, software = case.shape, case.software
    # Short rows of keys amortise a kernel's prologue badly, and a ring cuts them shorter.
    ramp = 1 + constants.attention_half_keys * case.cp / shape.mean_keys
    narrow = np.maximum(_REFERENCE_HEAD_DIM / shape.head_dim, 1) ** constants.narrow_head_exponent
    seconds = shape.attention_flops * (_FLASH_PASSES / 3) * narrow / rates.attention_flops * ramp
    if not np.all(software.flash):
        square_flops = 6 * shape.query_width * shape.seq_len
        score_bytes = constants.unfused_score_traffic * shape.heads * shape.seq_len
        unfused = square_flops / rates.matmul_flops + score_bytes / rates.memory_bytes_s
        seconds = blend(software.flash, seconds, unfused)
    scan = shape.scan_flops / rates.matmul_flops
    scan = scan + constants.scan_traffic * shape.scan_width / rates.memory_bytes_s
    return case.tokens * case.tp_share * (seconds + scan)


def _memory_bound_bytes(case: Case, constants: Constants) -> Values:
    """For each token: norms, residuals, activations, rotary, casts and the experts' shuffles."""
    shape, software = case.shape, case.software
    # Unfused, an RMSNorm, a rotation or a gate is a chain of kernels, partly in FP32.
    unfused = software.eager + constants.partly_fused_share * software.partly_fused
    chain = 1 + constants.eager_traffic * unfused
    norms = shape.sublayers + (chain - 1) * shape.rms_norms
    stream = _STREAM_TOUCHES * norms + _DROPOUT_TOUCHES * shape.dropout * shape.sublayers
    inner = _ACTIVATION_TOUCHES * (shape.mlp_width + shape.expert_width) + chain * (
        _GATE_TOUCHES * (shape.gate_width + shape.expert_gate_width)
        + _ROTARY_TOUCHES * (shape.rotary_width + shape.latent_width)
    )
    vintage = np.exp(constants.fusion_gain_per_year * software.age_years)
    element_bytes = HALF_BYTES * constants.fused_traffic * vintage
    whole, split = element_bytes * stream * shape.hidden, element_bytes * inner

    cast = constants.cast_traffic * software.quantized * vintage
    cast = cast * blend(software.block_scaled, constants.block_cast_factor, 1.0)
    cast = cast * blend(software.fp32_weights, constants.torch_cast_factor * chain, 1.0)
    expert_width = shape.active_experts * (shape.expert.split_width + shape.expert.whole_width)
    cast_in_experts = expert_width * blend(software.sync_free_experts, constants.fused_experts, 1.0)
    whole = whole + cast * shape.dense.whole_width
    split = split + cast * (shape.dense.split_width + cast_in_experts)

    shuffle = blend(software.deepep, constants.deepep_shuffle_traffic, constants.shuffle_traffic)
    split = split + shuffle * chain * shape.moe * shape.active_experts * shape.dispatch_width
    adapted = software.adapters * constants.adapter_traffic
    whole = whole + adapted * shape.dense.whole_width
    split = split + adapted * (shape.dense.split_width + expert_width)
    return whole * case.sequence_share + split * case.tp_share


def _weight_traffic_s(case: Case, rates: Rates, constants: Constants) -> Values:
    """What a micro-batch does to every weight, however few its tokens: add to its gradient, or
    unpack it from 4 bits for each pass."""
    shape, software = case.shape, case.software
    params = shape.dense.params * case.tp_share
    params = params + shape.expert.params * shape.experts / (case.ep * case.etp)
    accumulate = 2 * np.minimum(software.gradient_bytes, FLOAT_BYTES)
    accumulate = accumulate * blend(software.megatron, constants.fused_accumulation, 1.5)
    unpack = (software.frozen_bytes < HALF_BYTES) * 2 * (software.frozen_bytes + HALF_BYTES)
    return params * (blend(software.adapters, unpack, accumulate) / rates.memory_bytes_s)


def _recompute_s(
    case: Case,
    matmuls: Values,
    attention: Values,
    memory_bound: Values,
    rates: Rates,
    constants: Constants,
) -> Values:
    software = case.software
    matmuls = matmuls / matmul_passes(case)
    attention = attention * blend(software.flash, 1 / _FLASH_PASSES, FORWARD_SHARE)
    memory_bound = memory_bound * FORWARD_SHARE
    latent = case.tokens * case.tp_share * (2 * case.shape.latent_params / rates.layer_flops)
    selective = blend(
        software.recomputes_matmuls,
        constants.selective_matmul_share * matmuls + memory_bound,
        software.flash * (latent + memory_bound),
    )
    selective = selective + (1 - software.flash) * attention
    return case.checkpointed * (matmuls + attention + memory_bound) + case.selective * selective


def launch_wait_s(case: Case, busy_s: Values, constants: Constants) -> Values:
    """How long the GPU waits, in a block, for a host that cannot issue its kernels fast enough."""
    shape, software = case.shape, case.software
    sublayers = shape.sublayers * blend(software.quantized, constants.quantized_launches, 1.0)
    sublayers = sublayers + constants.ring_launches * shape.attentions * (case.cp - 1)
    sublayers = sublayers + constants.tp_launches * shape.tp_exchanges * np.minimum(case.tp - 1, 1)
    host_us = constants.sublayer_launch_us * sublayers
    host_us = host_us * blend(software.cuda_graphs, constants.graph_launch_share, 1.0)
    if case.has_experts:
        experts_us = constants.moe_launch_us + constants.expert_launch_us * shape.experts / case.ep
        graphed = blend(software.sync_free_experts, constants.graph_launch_share, 1.0)
        host_us = host_us + shape.moe * graphed * experts_us
    host_s = host_us * (MICRO + MICRO * FORWARD_SHARE * case.checkpointed)
    return slower_of(busy_s, host_s) - busy_s
