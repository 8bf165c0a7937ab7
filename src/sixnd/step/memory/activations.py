"""What the forward pass keeps for the backward pass (after Korthikanti et al. 2022, section 4)."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sixnd.job.software import FLOAT_BYTES, HALF_BYTES
from sixnd.step.inputs.arrays import Values, blend
from sixnd.step.inputs.constants import Constants
from sixnd.step.inputs.step_inputs import StepInputs
from sixnd.step.memory.states import trains_tables

_SCORE_BYTES = 5  # the softmax's output, its dropout mask and the dropout's output
_PEAK_SCORE_BYTES = 4 * FLOAT_BYTES  # an FP32 softmax's output, two gradients and CUDA's temporary
_SCAN_COPIES = 2.5  # a recurrence's projections, their convolution, and its output at half width
_IN_PLACE_LOGIT_BYTES = 2 * HALF_BYTES + FLOAT_BYTES  # logits, their gradient and one FP32 copy
_FORWARD_STREAMS = 4  # the embeddings, the block's input, the residual and the MLP's input
_TILE_TOKENS, _TILE_WORDS = 4096, 32768  # TRL 1.20, kernels/chunked_logprob.py


@dataclass(frozen=True, kw_only=True)
class Activations:
    """Bytes of one micro-batch on one GPU."""

    kept: Values  # by each block, until its backward pass
    in_experts: Values  # the part of that which recomputing the experts would free
    lingering: Values  # by each block, for the latest micro-batch only
    working: Values  # once, by the block that is in its backward pass
    logits: Values  # once, on the last stage
    forward_logits: Values  # the part of them that the forward pass holds
    lingering_logits: Values  # what is left of them after the loss

    def without_experts(self, where: Values) -> Self:
        freed = where * self.in_experts
        return replace(self, kept=self.kept - freed, working=self.working + freed)


def activations_of(inputs: StepInputs, constants: Constants) -> Activations:
    shape, software = inputs.shape, inputs.software
    stream = shape.sublayers * shape.hidden * inputs.sequence_share
    # The other ranks' part of each sublayer's input, under sequence parallelism.
    gathered = software.operand_bytes * (shape.sublayers * shape.hidden - stream)
    fused = _fused_bytes(inputs, stream) + software.keeps_gathered_inputs * gathered
    kept_scores, working_scores = _score_bytes(inputs)
    layers = fused + _unfused_bytes(inputs)
    everything = layers + kept_scores + _attention_copy_bytes(inputs) + _dropout_bytes(inputs)
    block_input = _stream_bytes(inputs) * shape.hidden * inputs.sequence_share
    selective = blend(
        software.recomputes_matmuls,
        constants.selective_kept_share * _matmul_output_bytes(inputs) + block_input,
        fused - software.flash * _cheap_bytes(inputs, stream),
    )
    kept = blend(inputs.checkpointed, block_input, blend(inputs.selective, selective, everything))
    # An FP32 checkpoint is itself what the first norm saves.
    rebuilt = everything - blend(inputs.checkpointed > 0, software.fp32_stream * block_input, kept)
    # By the time that attention's gradients are made, all of the MLP has been freed.
    gradients = np.maximum(
        blend(software.eager, _mlp_gradients(inputs), constants.backward_working_share * layers),
        working_scores - _mlp_bytes(inputs),
    )
    working = np.maximum(rebuilt + gradients, software.pairs * _reference_bytes(inputs))
    unpacked = software.dequantizes * _element_bytes(inputs) * shape.largest_matrix
    logits, lingering_logits = _logit_bytes(inputs, constants)
    return Activations(
        kept=inputs.tokens * kept,
        in_experts=inputs.tokens * _expert_bytes(inputs) if inputs.has_experts else 0.0,
        lingering=software.frees_gathers_late * inputs.tokens * gathered,
        working=inputs.tokens * working + unpacked,
        logits=logits,
        forward_logits=logits - software.plain_loss * FLOAT_BYTES * inputs.logits,
        lingering_logits=lingering_logits,
    )


def _stream_bytes(inputs: StepInputs) -> Values:
    return blend(inputs.software.fp32_stream, FLOAT_BYTES, HALF_BYTES)


def _element_bytes(inputs: StepInputs) -> Values:
    return blend(inputs.software.fp32_activations, FLOAT_BYTES, HALF_BYTES)


def _head_bytes(inputs: StepInputs) -> Values:
    """Of an element of the head's output, and of attention's."""
    return blend(inputs.software.fp32_head, FLOAT_BYTES, HALF_BYTES)


def _operand_bytes(inputs: StepInputs) -> Values:
    return inputs.software.operand_bytes * (1 + inputs.software.fp32_activations)


def _fused_bytes(inputs: StepInputs, stream: Values) -> Values:
    """For each token, with fused kernels."""
    shape, element = inputs.shape, _element_bytes(inputs)
    mlp, gate = shape.mlp_width + shape.expert_width, shape.gate_width + shape.expert_gate_width
    inner = element * (mlp + gate + _SCAN_COPIES * shape.scan_width)
    attention = _head_bytes(inputs) * (
        shape.query_width * inputs.tp_share + shape.key_width * inputs.key_share
    )
    norms = (_stream_bytes(inputs) + shape.dropout) * stream
    return norms + inner * inputs.tp_share + attention + _matmul_input_bytes(inputs, stream)


def _matmul_input_bytes(inputs: StepInputs, stream: Values) -> Values:
    """A matrix that is trained keeps its input, in its own format. A frozen one needs none.
    Attention keeps its output anyway."""
    shape, software, operand = inputs.shape, inputs.software, _operand_bytes(inputs)
    routed = shape.expert_width + shape.moe * shape.active_experts * shape.dispatch_width
    shared = blend(
        software.adapters,
        (shape.shared_inputs - shape.trained_attention_width) * inputs.tp_share,
        stream + shape.mlp_width * inputs.tp_share,
    )
    copied = shape.trained_inputs - (1 - software.widens_inputs) * shape.trained_attention_width
    copies = software.input_copy_bytes * copied * inputs.tp_share
    return operand * routed * inputs.tp_share + blend(
        1.0 * (software.input_copy_bytes > 0), copies, operand * shared
    )


def _unfused_bytes(inputs: StepInputs) -> Values:
    """Plain PyTorch saves an RMSNorm's input in FP32, and its output too if the scale is trained.
    It also saves the gate after its activation."""
    shape, software = inputs.shape, inputs.software
    unfused = software.eager + software.partly_fused / 2
    norm_bytes = FLOAT_BYTES - software.adapters * _stream_bytes(inputs)
    norms = unfused * norm_bytes * shape.rms_norms * shape.hidden
    extra_norms = unfused * (FLOAT_BYTES + (1 - software.adapters) * _element_bytes(inputs))
    gates = unfused * _element_bytes(inputs) * (shape.gate_width + shape.expert_gate_width)
    inner = gates + extra_norms * shape.extra_norm_width
    return norms * inputs.sequence_share + inner * inputs.tp_share


def _down_input_bytes(inputs: StepInputs) -> Values:
    """For each token, the part of `_matmul_input_bytes` that the MLP's last matrix keeps."""
    shape, copy = inputs.shape, inputs.software.input_copy_bytes
    operand = _operand_bytes(inputs)
    dense = blend(1.0 * (copy > 0), copy, operand) * shape.trained_mlp_width
    return (dense + operand * shape.expert_width) * inputs.tp_share


def _mlp_bytes(inputs: StepInputs) -> Values:
    """For each token, what the MLP keeps at its own width."""
    shape = inputs.shape
    gates = (1 + inputs.software.eager) * (shape.gate_width + shape.expert_gate_width)
    width = (shape.mlp_width + shape.expert_width + gates) * inputs.tp_share
    return _element_bytes(inputs) * width + _down_input_bytes(inputs)


def _mlp_gradients(inputs: StepInputs) -> Values:
    """For each token in plain PyTorch: the gradients of the gate's product and of its two factors,
    in place of that product, and the gradient of the residual stream."""
    shape = inputs.shape
    width = 2 * (shape.mlp_width + shape.expert_width) + shape.gate_width + shape.expert_gate_width
    # An adapter that widens its input peaks sooner, as it runs forward: that input is there in
    # both formats, beside the residual and the MLP's input and output.
    ends = HALF_BYTES * (shape.trained_mlp_width + 3 * shape.hidden)
    widened = inputs.software.widens_inputs * (shape.trained_mlp_width > 0) * ends
    inner = (_element_bytes(inputs) * width + widened) * inputs.tp_share - _down_input_bytes(inputs)
    return inner + _stream_bytes(inputs) * shape.hidden * inputs.sequence_share


def _reference_bytes(inputs: StepInputs) -> Values:
    """For each token, the forward pass of DPO's reference, while the policy's activations wait."""
    stream = _FORWARD_STREAMS * _stream_bytes(inputs) * inputs.shape.hidden * inputs.sequence_share
    return _mlp_bytes(inputs) - _down_input_bytes(inputs) + stream


def _score_bytes(inputs: StepInputs) -> tuple[Values, Values]:
    """For each token of unfused attention: what a block keeps, and its gradients."""
    software = inputs.software
    if np.all(software.flash):
        return 0.0, 0.0
    scores = (1 - software.flash) * inputs.shape.heads * inputs.shape.seq_len * inputs.tp_share
    in_fp32 = FLOAT_BYTES + HALF_BYTES * (1 - software.fp32_head)
    kept = blend(software.fp32_softmax, in_fp32, _SCORE_BYTES)
    # CUDA's FP32 softmax returns the gradient of FP16 scores in FP16, and of any others in FP32.
    peak = _PEAK_SCORE_BYTES - software.fp16_scores * HALF_BYTES
    return scores * kept, scores * blend(software.fp32_softmax, peak - kept, 2 * HALF_BYTES)


def _attention_copy_bytes(inputs: StepInputs) -> Values:
    """For each token. With a mask SDPA keeps a copy of it, and keys and values for every head."""
    shape, software = inputs.shape, inputs.software
    if not np.any(software.masks_attention + software.joins_qkv):
        return 0.0
    is_padded = software.padded * (inputs.micro_batch * (1 + software.pairs) > 1)
    masked = software.masks_attention * software.flash * blend(is_padded, 1.0, shape.windowed)
    repeated = (masked + software.joins_qkv) * (shape.query_width - shape.key_width)
    # Values that need no repeating are a view, which keeps the unrotated queries and keys alive.
    viewed = software.joins_qkv * (shape.query_width == shape.key_width) * shape.rotary_width
    mask = masked * shape.attentions * shape.seq_len
    return _head_bytes(inputs) * ((repeated + viewed) * inputs.tp_share + mask)


def _dropout_bytes(inputs: StepInputs) -> Values:
    """For each token: a byte of mask for each input, and attention's output a second time."""
    shape, software = inputs.shape, inputs.software
    each = shape.shared_inputs + _operand_bytes(inputs) * shape.trained_attention_width
    return software.adapters * software.adapter_dropout * each * inputs.tp_share


def _cheap_bytes(inputs: StepInputs, stream: Values) -> Values:
    """The outputs of Megatron's modules layernorm, moe_act and mla_up_proj."""
    shape, operand = inputs.shape, inputs.software.operand_bytes
    inner = operand * shape.expert_width + HALF_BYTES * shape.latent_width
    return operand * stream + inner * inputs.tp_share


def _expert_bytes(inputs: StepInputs) -> Values:
    """What those modules leave in the routed experts, and the module moe frees."""
    shape, software = inputs.shape, inputs.software
    dispatched = software.operand_bytes * shape.moe * shape.active_experts * shape.dispatch_width
    inner = dispatched + HALF_BYTES * (shape.expert_width + shape.expert_gate_width)
    return software.recomputes_experts * software.flash * inner * inputs.selective * inputs.tp_share


def _matmul_output_bytes(inputs: StepInputs) -> Values:
    """What PyTorch's selective recomputation chooses from: dense products, and attention."""
    shape = inputs.shape
    split = shape.dense.split_width - shape.dense.split_inputs + shape.query_width / 2
    whole = shape.dense.whole_width - shape.dense.whole_inputs
    return HALF_BYTES * split * inputs.tp_share + HALF_BYTES * whole * inputs.sequence_share


def _logit_bytes(inputs: StepInputs, constants: Constants) -> tuple[Values, Values]:
    """At the peak of the loss, and through the rest of the backward pass."""
    software, logits = inputs.software, inputs.logits * (1 + inputs.shape.mtp_layers)
    returned = (
        software.plain_loss
        * (1 - software.in_place_loss)
        * (1 - software.pairs)  # DPO keeps only their sums
        * _head_bytes(inputs)
    )
    plain = blend(software.in_place_loss, _IN_PLACE_LOGIT_BYTES, constants.plain_logit_bytes)
    fused = constants.fused_logit_bytes + software.upcasts_logits * (FLOAT_BYTES + HALF_BYTES)
    each = blend(software.plain_loss, plain + returned, fused)
    # Gathering makes a copy of the other ranks' logits, and of their gradients.
    each = each + software.gathers_logits * 2 * HALF_BYTES * (1 - inputs.tp_share)
    chunk = constants.chunk_logit_bytes * logits / software.loss_chunks
    chunked = blend(software.tiled_loss, _tile_bytes(inputs), chunk)
    chunked = chunked + software.chunks_after_head * HALF_BYTES * logits
    return blend(software.chunked_loss, chunked, each * logits), returned * logits


def _tile_bytes(inputs: StepInputs) -> Values:
    """One tile, and the gradients of the head and of its input: summed in FP32, then cast."""
    shape = inputs.shape
    tile = np.minimum(inputs.tokens, _TILE_TOKENS) * _TILE_WORDS
    summed = inputs.tokens * shape.hidden + trains_tables(inputs) * shape.head.params
    cast = (1 - inputs.software.fp32_stream) * HALF_BYTES
    return _head_bytes(inputs) * tile + (FLOAT_BYTES + cast) * summed
