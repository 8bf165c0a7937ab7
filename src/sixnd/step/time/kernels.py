"""The time that one block's kernels take for one micro-batch, forward and backward."""

from dataclasses import dataclass

import numpy as np

from sixnd.architecture.flops import FLOPS_PER_WEIGHT
from sixnd.job.software import HALF_BYTES
from sixnd.step.inputs.arrays import Values, blend
from sixnd.step.inputs.constants import Constants
from sixnd.step.inputs.shape import Matmuls
from sixnd.step.inputs.step_inputs import StepInputs
from sixnd.step.memory.states import trains_tables
from sixnd.step.time.elementwise import loss_bytes, token_bytes, weight_bytes
from sixnd.step.time.rates import Rates

FORWARD_SHARE = 1 / 3  # of a forward and a backward pass
SELECTIVE_MATMUL_SHARE = 1 / 2  # PyTorch's selective recomputation keeps every second product
_FLASH_PASSES = 3.5  # the backward pass rebuilds the scores, and so takes 2.5 forward passes
_FULL_SPEED_HEAD_DIM = 128


@dataclass(frozen=True, kw_only=True)
class Kernels:
    """Seconds, and the work behind them. `routed` is the routed experts' part of `matmuls`."""

    matmuls: Values
    routed: Values
    attention: Values
    memory_bound: Values
    recompute: Values
    head_matmul: Values  # these two once in the model, not in each block
    loss: Values
    matmul_flops: Values
    attention_flops: Values
    memory_bytes: Values


def kernels_of(
    inputs: StepInputs, rates: Rates, recomputes_experts: Values, constants: Constants
) -> Kernels:
    shape, operand_bytes = inputs.shape, inputs.software.operand_bytes
    passes = 3 - inputs.software.adapters  # frozen weights need no gradient

    def matmul_s(work: Matmuls, rows: Values, share: Values, flops: Values, size: Values) -> Values:
        """Arithmetic, plus what thin shapes lose: a last wave of tiles that leaves processors
        idle, and operands that it fails to hide. Never faster than memory can feed it."""
        params, width = work.params * share, work.split_width * share + work.whole_width
        idle = (width + rows * work.count) * constants.idle_tile_outputs
        arithmetic_s = (passes * rows * params + idle) * (2 / flops)
        traffic_s = (rows * width + params) * (passes * size / rates.memory_bytes_s)
        return np.maximum(arithmetic_s + constants.exposed_operand_share * traffic_s, traffic_s)

    matmuls = matmul_s(
        shape.dense, inputs.tokens, inputs.tp_share, rates.block_flops, operand_bytes
    )
    routed = 0.0
    if inputs.has_experts:
        local_experts = shape.experts / inputs.ep
        rows = inputs.split_tokens * inputs.etp * shape.active_experts / local_experts
        flops = rates.block_flops * constants.grouped_matmul_share
        routed = local_experts * matmul_s(shape.expert, rows, 1 / inputs.etp, flops, operand_bytes)
        matmuls = matmuls + routed
    if np.any(inputs.software.adapters):
        flops = blend(inputs.software.fp32_adapters, rates.fp32_flops, rates.matmul_flops)
        matmuls = matmuls + inputs.split_tokens * (FLOPS_PER_WEIGHT * shape.body.adapters / flops)
    attention = _attention_s(inputs, rates, constants)
    memory_bound = inputs.tokens * token_bytes(inputs, constants) / rates.memory_bytes_s
    memory_bytes = memory_bound * rates.memory_bytes_s + weight_bytes(inputs, constants)
    head_passes = 2 + trains_tables(inputs) + inputs.software.pairs
    active_params = shape.dense.params + shape.active_experts * shape.expert.params
    recompute = _recompute_s(inputs, matmuls / passes, attention, memory_bound, rates)
    return Kernels(
        matmuls=matmuls,
        routed=routed,
        attention=attention,
        memory_bound=memory_bytes / rates.memory_bytes_s,
        recompute=recompute + recomputes_experts * routed / passes,
        head_matmul=head_passes
        / passes
        * matmul_s(shape.head, inputs.tokens, inputs.tp_share, rates.matmul_flops, HALF_BYTES),
        loss=loss_bytes(inputs, constants) / rates.memory_bytes_s,
        matmul_flops=inputs.split_tokens * (2 * passes * active_params),
        attention_flops=inputs.split_tokens * (shape.attention_flops + shape.scan_flops),
        memory_bytes=memory_bytes,
    )


def _attention_s(inputs: StepInputs, rates: Rates, constants: Constants) -> Values:
    """Attention, and the scans that take its place in hybrids."""
    shape, software = inputs.shape, inputs.software
    narrow = np.maximum(_FULL_SPEED_HEAD_DIM / shape.head_dim, 1) ** constants.narrow_head_exponent
    seconds = shape.attention_flops * _FLASH_PASSES * FORWARD_SHARE * narrow / rates.attention_flops
    # Short rows of keys amortise a kernel's prologue badly, and a ring cuts them shorter.
    seconds = seconds * (1 + constants.attention_half_keys / shape.mean_keys * inputs.cp)
    if not np.all(software.flash):
        square_flops = FLOPS_PER_WEIGHT * shape.query_width * shape.seq_len
        each = blend(
            software.fp32_softmax, constants.eager_score_traffic, constants.unfused_score_traffic
        )
        score_bytes = each * shape.heads * shape.seq_len
        unfused = square_flops / rates.matmul_flops + score_bytes / rates.memory_bytes_s
        seconds = blend(software.flash, seconds, unfused)
    scan = shape.scan_flops / rates.matmul_flops
    scan = scan + constants.scan_traffic * shape.scan_width / rates.memory_bytes_s
    return inputs.split_tokens * (seconds + scan)


def _recompute_s(
    inputs: StepInputs,
    forward_matmuls: Values,
    attention: Values,
    memory_bound: Values,
    rates: Rates,
) -> Values:
    software = inputs.software
    attention = attention * blend(software.flash, 1 / _FLASH_PASSES, FORWARD_SHARE)
    memory_bound = memory_bound * FORWARD_SHARE
    latent = inputs.split_tokens * (2 * inputs.shape.latent_params / rates.block_flops)
    selective = (1 - software.flash) * attention + blend(
        software.recomputes_matmuls,
        SELECTIVE_MATMUL_SHARE * forward_matmuls + memory_bound,
        software.flash * (latent + memory_bound),
    )
    whole = forward_matmuls + attention + memory_bound
    # DPO's reference model runs forward once more.
    return (inputs.checkpointed + software.pairs) * whole + inputs.selective * selective
