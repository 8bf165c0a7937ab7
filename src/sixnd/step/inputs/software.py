"""A settled recipe reduced to numbers. Switches are 0 or 1."""

from dataclasses import dataclass

from sixnd.frameworks.registry import NEWEST_YEAR
from sixnd.job.adapters import frozen_bytes_per_param
from sixnd.job.software import HALF_BYTES, bytes_per_param, habits_of
from sixnd.scenario.layout import SoftwareInputs
from sixnd.step.inputs.arrays import Values

_OPERAND_BYTES = {"bf16": 2.0, "fp16": 2.0, "fp8": 1.0, "mxfp8": 1.0, "nvfp4": 0.5}


@dataclass(frozen=True, kw_only=True)
class SoftwareArrays:
    year: Values
    age_years: Values  # behind the newest software

    operand_bytes: Values  # of the inputs of a block's matmuls
    quantized: Values
    block_scaled: Values  # in hardware: MXFP8 and NVFP4
    fine_scaled: Values  # FP8 with a scale for each row or block, applied in software

    megatron: Values
    eager: Values  # layers run as chains of plain PyTorch operators
    partly_fused: Values
    flash: Values
    flash2: Values
    vendor_attention: Values
    plain_loss: Values
    chunked_loss: Values
    gathers_logits: Values
    keeps_gathered_inputs: Values
    cuda_graphs: Values
    recomputes_matmuls: Values

    tp_overlap: Values
    dp_overlap: Values
    deep_overlap: Values  # also of gradients under a pipeline, of sends, and of sharded weights
    all_reduces: Values
    bucket_params: Values
    balances_head: Values
    frees_gathers_late: Values
    zero_bubble: Values
    dualpipe: Values
    real_routing: Values
    deepep: Values
    ep_overlap: Values
    sync_free_experts: Values  # fused, and inside the CUDA graph

    weight_bytes: Values
    gradient_bytes: Values
    optimizer_bytes: Values
    reduced_bytes: Values  # of a gradient on the wire
    fp32_weights: Values
    adapters: Values
    frozen_bytes: Values
    activation_offload: Values
    optimizer_offload: Values


def software_arrays(recipe: SoftwareInputs) -> SoftwareArrays:
    habits, state = habits_of(recipe), bytes_per_param(recipe)
    year = min(recipe.year or NEWEST_YEAR, NEWEST_YEAR)
    # Whoever fuses the loss by hand has done the same for norms and activations.
    unfused = not (habits.fused_layers or recipe.compile or recipe.loss_kernel == "fused")
    deepep = recipe.dispatcher == "deepep"
    settings = {
        "year": year,
        "age_years": NEWEST_YEAR - year,
        "operand_bytes": _OPERAND_BYTES[recipe.precision],
        "quantized": _OPERAND_BYTES[recipe.precision] < HALF_BYTES,
        "block_scaled": recipe.precision in ("mxfp8", "nvfp4"),
        "fine_scaled": recipe.precision == "fp8" and recipe.fp8_recipe != "tensorwise",
        "megatron": habits.fused_layers,
        "eager": unfused and habits.fp32_weights,
        "partly_fused": unfused and not habits.fp32_weights,
        "flash": recipe.attention == "flash",
        "flash2": year >= habits.flash2_from,
        "vendor_attention": year >= habits.vendor_attention_from,
        "plain_loss": recipe.loss_kernel == "plain",
        "chunked_loss": recipe.loss_kernel == "chunked",
        "gathers_logits": habits.gathers_logits and recipe.loss_kernel == "plain",
        "keeps_gathered_inputs": year < habits.regather_from,
        "all_reduces": habits.all_reduces or year < habits.dp_overlap_from,
        "bucket_params": habits.bucket_params,
        "balances_head": habits.balances_head,
        "frees_gathers_late": habits.frees_gathers_late,
        "cuda_graphs": recipe.cuda_graphs or recipe.framework == "maxtext",
        "recomputes_matmuls": habits.recomputes_matmuls,
        "tp_overlap": recipe.tp_overlap,
        "dp_overlap": year >= habits.dp_overlap_from,
        "deep_overlap": year >= habits.dp_overlap_from and not habits.separate_accumulator,
        "zero_bubble": recipe.pipeline_schedule == "zero-bubble",
        "dualpipe": recipe.pipeline_schedule == "dualpipe",
        "real_routing": recipe.routing == "real",
        "deepep": deepep,
        "ep_overlap": recipe.ep_overlap,
        "sync_free_experts": deepep
        and recipe.ep_overlap
        and recipe.cuda_graphs
        and year >= habits.sync_free_experts_from,
        "weight_bytes": state.weights,
        "gradient_bytes": state.gradients,
        "optimizer_bytes": state.optimizer,
        "reduced_bytes": recipe.grad_bytes,
        "fp32_weights": habits.fp32_weights,
        "adapters": recipe.method != "full",
        "frozen_bytes": frozen_bytes_per_param(recipe),
        "activation_offload": recipe.activation_offload,
        "optimizer_offload": recipe.optimizer_offload,
    }
    return SoftwareArrays(**{name: float(value or 0) for name, value in settings.items()})
