"""Memory-bound work: the bytes that kernels other than matmuls and attention read and write."""

import numpy as np

from sixnd.job.software import FLOAT_BYTES, HALF_BYTES
from sixnd.step.inputs.arrays import Values, blend
from sixnd.step.inputs.constants import Constants
from sixnd.step.inputs.step_inputs import StepInputs

# Reads and writes of each element by one fused kernel for each operation: forward + backward.
_NORM_TOUCHES = 2 + 3
_RESIDUAL_TOUCHES = 3 + 3
_ACTIVATION_TOUCHES = 2 + 3
_GATE_TOUCHES = 1 + 2
_ROTARY_TOUCHES = 2 + 2
_DROPOUT_TOUCHES = 2 + 2


def token_bytes(inputs: StepInputs, constants: Constants) -> Values:
    """For one token in one block, on one GPU."""
    shape, software = inputs.shape, inputs.software
    # Unfused, an RMSNorm, a rotation or a gate is a chain of kernels, partly in FP32.
    unfused = software.eager + constants.partly_fused_share * software.partly_fused
    chain = 1 + constants.eager_traffic * unfused
    stream = (_NORM_TOUCHES + _RESIDUAL_TOUCHES) * (shape.sublayers + (chain - 1) * shape.rms_norms)
    stream = stream + _DROPOUT_TOUCHES * shape.dropout * shape.sublayers
    inner = _ACTIVATION_TOUCHES * (shape.mlp_width + shape.expert_width) + chain * (
        _GATE_TOUCHES * (shape.gate_width + shape.expert_gate_width)
        + _ROTARY_TOUCHES * (shape.rotary_width + shape.latent_width)
    )
    vintage = np.exp(constants.fusion_gain_per_year * software.age_years)
    element_bytes = HALF_BYTES * (1 + software.fp32_activations) * constants.fused_traffic * vintage

    # Casts pass over the inputs and outputs of every matmul, and adapters over those of theirs.
    cast = _cast_bytes(inputs, chain, constants)
    adapted = software.adapters * _adapter_bytes(inputs, constants)
    expert_cast = cast * blend(software.sync_free_experts, constants.fused_expert_cast_share, 1.0)
    deepep = software.deepep * (inputs.ep > 1)  # a lone rank dispatches nothing
    shuffle = blend(deepep, constants.deepep_shuffle_traffic, constants.shuffle_traffic)
    in_experts = constants.expert_bias_traffic * shape.expert_bias_width + shape.active_experts * (
        (expert_cast + adapted * (shape.body.routed_adapters > 0))
        * (shape.expert.split_width + shape.expert.whole_width)
        + shuffle * chain * shape.moe * shape.dispatch_width
    )
    whole = element_bytes * stream * shape.hidden + cast * shape.dense.whole_width
    split = element_bytes * inner + cast * shape.dense.split_width + in_experts
    split = split + adapted * (shape.trained_inputs + shape.trained_outputs)
    return whole * inputs.sequence_share + split * inputs.tp_share


def weight_bytes(inputs: StepInputs, constants: Constants) -> Values:
    """What one micro-batch does to a block's weights, however few its tokens.

    It adds to their gradients, with a read and a write in place of one 16-bit write. If they are
    quantized, it unpacks them for each pass; under autocast it casts FP32 ones.
    """
    shape, software = inputs.shape, inputs.software
    params = shape.dense.params * inputs.tp_share
    if inputs.has_experts:
        params = params + shape.expert.params * shape.experts * inputs.expert_share
    accumulate = (2 * software.reduced_bytes - HALF_BYTES) * constants.accumulation_factor
    if not np.any(software.adapters + software.casts_weights):
        return params * accumulate
    forwards = 1 + inputs.checkpointed + software.pairs
    unpack = blend(
        software.torch_dequantizes, constants.torch_unpack_traffic, constants.unpack_traffic
    )
    casts = software.casts_weights * forwards * (FLOAT_BYTES + HALF_BYTES)
    return params * (
        casts + blend(software.adapters, software.dequantizes * (forwards + 1) * unpack, accumulate)
    )


def loss_bytes(inputs: StepInputs, constants: Constants) -> Values:
    """For one micro-batch."""
    plain = inputs.software.plain_loss
    return inputs.logits * blend(plain, constants.plain_loss_traffic, constants.loss_traffic)


def _adapter_bytes(inputs: StepInputs, constants: Constants) -> Values:
    """For each element of an adapted matrix's inputs and outputs."""
    software = inputs.software
    in_fp32 = np.maximum(software.fp32_adapters, software.input_copy_bytes > 0)
    unfused = blend(in_fp32, constants.fp32_adapter_traffic, constants.adapter_traffic)
    return blend(software.fused_adapters, constants.fused_adapter_traffic, unfused)


def _cast_bytes(inputs: StepInputs, chain: Values, constants: Constants) -> Values:
    """For each element of a matmul's inputs and outputs: finding its scale, and quantizing it."""
    software = inputs.software
    many_scales = software.block_scaled + software.fine_scaled
    cast = blend(many_scales, constants.block_cast_traffic, constants.cast_traffic)
    cast = cast * np.exp(constants.cast_gain_per_year * software.age_years)
    in_pytorch = blend(software.torch_casts, constants.torch_cast_factor * chain, 1.0)
    return software.quantized * cast * in_pytorch
