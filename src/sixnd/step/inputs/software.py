"""A job's software reduced to numbers. Switches are 0 or 1."""

from dataclasses import dataclass, fields

from sixnd.job.job import Job
from sixnd.job.optimizers import bytes_per_param
from sixnd.job.software import HALF_BYTES, NEWEST_YEAR
from sixnd.step.inputs.arrays import Values

_OPERAND_BYTES = {"bf16": 2.0, "fp16": 2.0, "fp8": 1.0, "mxfp8": 1.0, "nvfp4": 0.5}


@dataclass(frozen=True, kw_only=True)
class SoftwareArrays:
    """A field that `software_arrays` does not compute is that of Software, of the same name."""

    year: Values
    age_years: Values  # behind the newest software

    operand_bytes: Values  # of the inputs of a block's matmuls
    quantized: Values
    block_scaled: Values  # in hardware: MXFP8 and NVFP4
    fine_scaled: Values  # FP8 with a scale for each row or block, applied in software

    eager: Values  # layers run as chains of plain PyTorch operators
    partly_fused: Values
    torch_casts: Values
    in_place_loss: Values
    flash: Values
    flash2: Values
    vendor_attention: Values
    plain_loss: Values
    chunked_loss: Values
    gathers_logits: Values
    keeps_gathered_inputs: Values
    cuda_graphs: Values
    recomputes_matmuls: Values
    recomputes_experts: Values

    tp_overlap: Values
    dp_overlap: Values
    pipeline_overlap: Values
    prefetches_weights: Values
    gathers_quantized: Values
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
    persistent_gradients: Values
    gradient_scratch: Values
    adapters: Values
    frozen_bytes: Values
    activation_offload: Values
    optimizer_offload: Values


def software_arrays(job: Job) -> SoftwareArrays:
    software, state = job.software, bytes_per_param(job.software, job.optimizer)
    year, operand_bytes = min(software.year, NEWEST_YEAR), _OPERAND_BYTES[software.precision]
    unfused = not (software.fused_layers or software.compile)
    deepep = software.dispatcher == "deepep"
    values = vars(software) | {
        "year": year,
        "age_years": NEWEST_YEAR - year,
        "operand_bytes": operand_bytes,
        "quantized": operand_bytes < HALF_BYTES,
        "block_scaled": software.precision in ("mxfp8", "nvfp4"),
        "fine_scaled": software.precision == "fp8" and software.fp8_recipe != "tensorwise",
        "eager": unfused and not software.partly_fused,
        "partly_fused": unfused and software.partly_fused,
        "flash": software.attention == "flash",
        "plain_loss": software.loss_kernel == "plain",
        "chunked_loss": software.loss_kernel == "chunked",
        "gathers_logits": software.gathers_logits and software.loss_kernel == "plain",
        "zero_bubble": software.pipeline_schedule == "zero-bubble",
        "dualpipe": software.pipeline_schedule == "dualpipe",
        "real_routing": software.routing == "real",
        "deepep": deepep,
        "sync_free_experts": deepep and software.cuda_graphs and software.graphs_experts,
        "weight_bytes": state.weights,
        "gradient_bytes": state.gradients,
        "optimizer_bytes": state.optimizer,
        "reduced_bytes": software.grad_bytes,
        "adapters": job.method.trains_adapters,
        "frozen_bytes": job.method.frozen_bytes_per_param,
    }
    return SoftwareArrays(
        **{each.name: float(values[each.name]) for each in fields(SoftwareArrays)}
    )
