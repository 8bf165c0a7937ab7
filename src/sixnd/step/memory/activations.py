"""What the forward pass keeps for the backward pass (after Korthikanti et al. 2022, section 4)."""

from dataclasses import dataclass, replace
from typing import Self

from sixnd.job.software import FLOAT_BYTES, HALF_BYTES
from sixnd.step.inputs.arrays import Values, blend
from sixnd.step.inputs.constants import Constants
from sixnd.step.inputs.step_inputs import StepInputs

_SCORE_BYTES = 5  # the softmax's output, its dropout mask and the dropout's output
_SCAN_COPIES = 2.5  # a recurrence's projections, their convolution, and its output at half width
_IN_PLACE_LOGIT_BYTES = 2 * HALF_BYTES + FLOAT_BYTES  # logits, their gradient and one FP32 copy
_LOSS_CHUNKS = 8  # TorchTitan's default


@dataclass(frozen=True, kw_only=True)
class Activations:
    """Bytes of one micro-batch on one GPU."""

    kept: Values  # by each block, until its backward pass
    in_experts: Values  # the part of that which recomputing the experts would free
    lingering: Values  # by each block, for the latest micro-batch only
    working: Values  # once, by the block that is in its backward pass
    logits: Values  # once, on the last stage

    def without_experts(self, where: Values) -> Self:
        freed = where * self.in_experts
        return replace(self, kept=self.kept - freed, working=self.working + freed)


def activations_of(inputs: StepInputs, constants: Constants) -> Activations:
    shape, software = inputs.shape, inputs.software
    stream = shape.sublayers * shape.hidden * inputs.sequence_share
    # The other ranks' part of each sublayer's input, under sequence parallelism.
    gathered = software.operand_bytes * (shape.sublayers * shape.hidden - stream)
    fused = _fused_bytes(inputs, stream) + software.keeps_gathered_inputs * gathered
    scores = (1 - software.flash) * _SCORE_BYTES * shape.heads * shape.seq_len * inputs.tp_share
    everything = fused + scores + _unfused_bytes(inputs)
    block_input = HALF_BYTES * shape.hidden * inputs.sequence_share
    selective = blend(
        software.recomputes_matmuls,
        constants.selective_kept_share * _matmul_output_bytes(inputs) + block_input,
        fused - software.flash * _cheap_bytes(inputs, stream),
    )
    kept = blend(inputs.checkpointed, block_input, blend(inputs.selective, selective, everything))
    rebuilt = blend(inputs.checkpointed > 0, everything, everything - kept)
    return Activations(
        kept=inputs.tokens * kept,
        in_experts=inputs.tokens * _expert_bytes(inputs) if inputs.has_experts else 0.0,
        lingering=software.frees_gathers_late * inputs.tokens * gathered,
        working=inputs.tokens * (rebuilt + constants.backward_working_share * everything),
        logits=inputs.logits * _logit_bytes(inputs, constants) * (1 + shape.mtp_layers),
    )


def _fused_bytes(inputs: StepInputs, stream: Values) -> Values:
    """For each token, with fused kernels. A matmul keeps its input in its own format."""
    shape, operand = inputs.shape, inputs.software.operand_bytes
    mlp, gate = shape.mlp_width + shape.expert_width, shape.gate_width + shape.expert_gate_width
    dispatched = shape.moe * shape.active_experts * shape.dispatch_width
    inner = HALF_BYTES * (shape.query_width + mlp + gate + _SCAN_COPIES * shape.scan_width)
    inner = inner + operand * (mlp + dispatched)
    keys = HALF_BYTES * shape.key_width * inputs.key_share
    return (HALF_BYTES + operand + shape.dropout) * stream + inner * inputs.tp_share + keys


def _unfused_bytes(inputs: StepInputs) -> Values:
    """Plain PyTorch also saves an FP32 copy in each RMSNorm, and the gate after its activation."""
    shape, software = inputs.shape, inputs.software
    unfused = software.eager + software.partly_fused / 2
    norms = unfused * FLOAT_BYTES * shape.rms_norms * shape.hidden
    gates = unfused * HALF_BYTES * (shape.gate_width + shape.expert_gate_width)
    return norms * inputs.sequence_share + gates * inputs.tp_share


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


def _logit_bytes(inputs: StepInputs, constants: Constants) -> Values:
    software = inputs.software
    plain = blend(software.in_place_loss, _IN_PLACE_LOGIT_BYTES, constants.plain_logit_bytes)
    each = blend(software.plain_loss, plain, constants.fused_logit_bytes)
    each = blend(software.chunked_loss, constants.plain_logit_bytes / _LOSS_CHUNKS, each)
    # Gathering makes a copy of the other ranks' logits, and of their gradients.
    return each + software.gathers_logits * 2 * HALF_BYTES * (1 - inputs.tp_share)
