"""A job's software reduced to numbers. Switches are 0 or 1."""

from dataclasses import dataclass, fields

from sixnd.job.job import Job
from sixnd.job.methods import frozen_bytes_per_param
from sixnd.job.optimizers import ADAMW, OPTIMIZERS, bytes_per_param
from sixnd.job.software import FLOAT_BYTES, HALF_BYTES, NEWEST_YEAR
from sixnd.step.inputs.arrays import Values

_OPERAND_BYTES = {"bf16": 2.0, "fp16": 2.0, "fp8": 1.0, "mxfp8": 1.0, "nvfp4": 0.5, "fp32": 2.0}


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
    upcasts_logits: Values
    loss_chunks: Values
    tiled_loss: Values
    chunks_after_head: Values
    fp32_softmax: Values
    fp16_scores: Values
    masks_attention: Values
    joins_qkv: Values
    adapter_dropout: Values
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
    launches_experts: Values
    loops_over_experts: Values
    ep_overlap: Values
    sync_free_experts: Values  # fused, and inside the CUDA graph

    weight_bytes: Values
    gradient_bytes: Values
    optimizer_bytes: Values
    reduced_bytes: Values  # of a gradient on the wire
    moment_bytes: Values  # the part of `optimizer_bytes` that is not a copy of the weights
    table_extra_bytes: Values  # of state for the embedding and the head, over `optimizer_bytes`
    embedding_extra_bytes: Values
    optimizer_flops: Values
    paged: Values
    is_fsdp: Values
    master_copy: Values
    copies_gradients: Values
    defers_reduction: Values
    step_temporary_bytes: Values
    step_in_backward: Values
    vectorized_host_adam: Values
    param_offload: Values
    offloads_all_activations: Values
    retains_frozen_inputs: Values
    persistent_gradients: Values
    gradient_scratch: Values
    adapters: Values
    frozen_bytes: Values
    frozen_routed_bytes: Values
    frozen_table_bytes: Values
    dequantizes: Values
    torch_dequantizes: Values
    train_embeddings: Values
    fused_adapters: Values
    fp32_adapters: Values  # which multiply in FP32 too
    widens_inputs: Values  # each adapter casts its 16-bit input to FP32
    input_copy_bytes: Values  # of each element, where every trained matrix keeps its own copy

    fp32_stream: Values  # the residual stream, and so each checkpoint
    fp32_activations: Values  # all of them
    fp32_head: Values  # its matmul, and those of attention
    fp32_matmuls: Values  # the blocks' matrices too
    casts_weights: Values  # autocast makes 16-bit copies of FP32 weights

    pairs: Values  # DPO
    padded: Values
    activation_offload: Values
    optimizer_offload: Values


def software_arrays(job: Job) -> SoftwareArrays:
    software = job.software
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
        # A graph needs fixed shapes, which only balanced routing has.
        "sync_free_experts": deepep
        and software.cuda_graphs
        and software.graphs_experts
        and software.routing == "balanced",
        "reduced_bytes": software.grad_bytes,
        "adapters": job.method.trains_adapters,
        "launches_experts": software.expert_kernels == "each",
        "loops_over_experts": software.expert_kernels == "loop",
        "pairs": job.sequences_per_example - 1,
        "padded": not software.packed,
        **_optimizer(job),
        **_formats(job),
    }
    return SoftwareArrays(
        **{each.name: float(values[each.name]) for each in fields(SoftwareArrays)}
    )


def _optimizer(job: Job) -> dict[str, float]:
    software, optimizer = job.software, job.optimizer
    state, adamw = bytes_per_param(software, optimizer), bytes_per_param(software, ADAMW)
    moment_bytes = state.optimizer - bytes_per_param(software, OPTIMIZERS["sgd"]).optimizer
    is_torch_adamw = optimizer is ADAMW and not (
        software.optimizer_offload or software.step_in_backward
    )
    return {
        "weight_bytes": state.weights,
        "gradient_bytes": state.gradients,
        "optimizer_bytes": state.optimizer,
        "moment_bytes": moment_bytes,
        "table_extra_bytes": optimizer.adamw_for_tables * (adamw.optimizer - state.optimizer),
        "embedding_extra_bytes": (software.fp32_embedding_state and bool(optimizer.moment_bytes))
        * (ADAMW.moments * FLOAT_BYTES - moment_bytes),
        "step_temporary_bytes": (software.unfused_optimizer and is_torch_adamw)
        * moment_bytes
        / ADAMW.moments,
        "optimizer_flops": optimizer.flops_per_width * job.architecture.hidden,
        "paged": optimizer.paged,
        "master_copy": software.has_master_copy,
        "is_fsdp": software.is_fsdp,
    }


def _formats(job: Job) -> dict[str, float]:
    """What runs in FP32. The stream has the embedding's format, unless a layer widens it."""
    software, adapters = job.software, job.method.trains_adapters
    quantized = adapters and software.is_quantized
    # Sharding backends hand `mixed` weights to the model in 16 bits; DDP leaves them in FP32.
    is_cast = software.weight_dtype == "mixed" and (software.master_copy or software.is_fsdp)
    fp32_trained = software.weight_dtype != "bf16" and not is_cast
    fp32_tables = software.upcast == "all" if quantized else software.frozen_dtype == "fp32"
    # A quantized layer returns its input's format, which an FP32 norm has set.
    widened = quantized and software.upcast != "none" and not is_cast
    fp32_stream = widened or (fp32_tables and not is_cast if adapters else fp32_trained)
    autocast = software.autocast or (software.precision != "fp32" and not adapters)
    fp32_head = fp32_stream and not autocast
    # PEFT casts each adapter's input to the adapter's format, and autocast casts it back.
    casts_input = adapters and fp32_trained and not (quantized and autocast)
    copies = (fp32_stream or casts_input) and not (fp32_head or software.fused_adapters)
    follows_input = not quantized or software.follows_input_dtype or software.precision == "fp32"
    frozen_bytes = frozen_bytes_per_param(software) if adapters else HALF_BYTES
    return {
        "frozen_bytes": HALF_BYTES if software.frozen_dtype == "mxfp4" else frozen_bytes,
        "frozen_routed_bytes": frozen_bytes,  # MXFP4 checkpoints quantize only the experts
        "frozen_table_bytes": FLOAT_BYTES if adapters and fp32_tables else HALF_BYTES,
        "dequantizes": quantized,
        "torch_dequantizes": software.torch_dequantizes and not software.compile,
        "fused_adapters": software.fused_adapters or software.compile,
        "fp32_adapters": adapters and fp32_trained and not (autocast or software.fused_adapters),
        "widens_inputs": casts_input and copies and not widened,
        "input_copy_bytes": copies * (HALF_BYTES if autocast else FLOAT_BYTES),
        "fp32_stream": fp32_stream,
        "fp32_activations": fp32_head or widened,
        "fp32_head": fp32_head,
        "fp16_scores": software.precision == "fp16" and not fp32_head,
        "fp32_matmuls": fp32_head and follows_input,
        "casts_weights": fp32_stream and autocast and not quantized,
    }
