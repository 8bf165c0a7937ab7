"""What the forward pass keeps for the backward pass (after Korthikanti et al. 2022, section 4)."""

from dataclasses import dataclass

import numpy as np

from sixnd.step.arrays import Values, blend
from sixnd.step.case import Case
from sixnd.step.constants import Constants
from sixnd.step.recipe import FLOAT_BYTES, HALF_BYTES

_SCORE_BYTES = 5  # the softmax's output, its dropout mask and the dropout's output


@dataclass(frozen=True)
class Activations:
    """Bytes of one micro-batch on one GPU."""

    kept: Values  # by each block, until its backward pass
    working: Values  # once, by the block that is in its backward pass
    logits: Values  # once, on the last stage


def activations_of(case: Case, constants: Constants) -> Activations:
    shape, software = case.shape, case.software
    whole, cheap, scores = _saved_per_token(case, constants)
    block_input = HALF_BYTES * shape.hidden * case.sequence_share
    selective = blend(
        software.recomputes_matmuls,
        constants.selective_kept_share * _matmul_outputs(case) + block_input,
        whole - software.flash * cheap,
    )
    everything = whole + scores + _unfused_extras(case, constants)
    kept = everything + case.selective * (selective - everything)
    kept = kept + case.checkpointed * (block_input - kept)
    rebuilt = np.where(case.checkpointed > 0, everything, everything - kept)
    logit_bytes = blend(software.plain_loss, constants.plain_logit_bytes, constants.logit_bytes)
    logit_bytes = blend(software.chunked_loss, constants.chunked_logit_bytes, logit_bytes)
    return Activations(
        kept=case.tokens * kept,
        working=case.tokens * (rebuilt + constants.backward_working_share * everything),
        logits=case.tokens * case.tp_share * (logit_bytes * shape.vocab * (1 + shape.mtp_layers)),
    )


def _saved_per_token(case: Case, constants: Constants) -> tuple[Values, Values, Values]:
    """All that fused kernels save; the part that is cheap to rebuild; and attention's scores."""
    shape, software = case.shape, case.software
    # A quantized matmul keeps its input in the narrow format, in place of the 16-bit one.
    operand = HALF_BYTES - constants.quantized_saving * (HALF_BYTES - software.operand_bytes)
    stream = shape.sublayers * shape.hidden * case.sequence_share
    mlp, gate = shape.mlp_width + shape.expert_width, shape.gate_width + shape.expert_gate_width
    inner = HALF_BYTES * (shape.query_width + mlp + gate) + operand * mlp
    inner = inner + constants.scan_saved_bytes * shape.scan_width
    dispatched = shape.moe * shape.active_experts * shape.dispatch_width
    inner = inner + constants.dispatch_saved_copies * operand * dispatched
    whole = (HALF_BYTES + operand + shape.dropout) * stream + inner * case.tp_share
    whole = whole + HALF_BYTES * shape.key_width * case.key_share
    cheap = operand * stream + (operand * mlp + HALF_BYTES * shape.latent_width) * case.tp_share
    scores = (1 - software.flash) * _SCORE_BYTES * shape.heads * shape.seq_len * case.tp_share
    return whole, cheap, scores


def _unfused_extras(case: Case, constants: Constants) -> Values:
    """Plain PyTorch also saves an FP32 copy in each RMSNorm, and the gate after its activation."""
    shape, software = case.shape, case.software
    norms = FLOAT_BYTES * shape.rms_norms * shape.hidden * case.sequence_share
    gates = HALF_BYTES * (shape.gate_width + shape.expert_gate_width) * case.tp_share
    return (software.eager + constants.partly_fused_saved * software.partly_fused) * (norms + gates)


def _matmul_outputs(case: Case) -> Values:
    shape = case.shape
    split = shape.dense.split_width - shape.dense.split_inputs + shape.query_width / 2
    split = split + shape.active_experts * (shape.expert.split_width + shape.expert.whole_inputs)
    whole = shape.dense.whole_width - shape.dense.whole_inputs
    return HALF_BYTES * (split * case.tp_share + whole * case.sequence_share)
