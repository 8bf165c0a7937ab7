"""The settings of a job's training software: one field for each mechanism."""

from dataclasses import dataclass
from typing import Literal

Precision = Literal["bf16", "fp16", "fp8", "mxfp8", "nvfp4"]
Fp8Recipe = Literal["tensorwise", "rowwise", "blockwise"]
Schedule = Literal["1f1b", "zero-bubble", "dualpipe"]
AttentionKernel = Literal["flash", "unfused"]
Routing = Literal["real", "balanced"]
Dispatcher = Literal["alltoall", "deepep"]
LossKernel = Literal["plain", "fused", "chunked"]

HALF_BYTES, FLOAT_BYTES = 2, 4
NEWEST_YEAR = 2026.6  # the newest software among the measured runs; later years count as this


@dataclass(frozen=True, kw_only=True)
class Software:
    """The defaults are those of plain PyTorch. A framework's releases override them."""

    # Inputs, described in scenario/layout.py.
    year: float = NEWEST_YEAR
    precision: Precision = "bf16"
    fp8_recipe: Fp8Recipe = "tensorwise"
    pipeline_schedule: Schedule = "1f1b"
    attention: AttentionKernel = "unfused"
    compile: bool = False
    fused_layers: bool = False
    tp_overlap: bool = False
    ep_overlap: bool = False
    cuda_graphs: bool = False
    routing: Routing = "real"
    dispatcher: Dispatcher = "alltoall"
    grad_bytes: int = FLOAT_BYTES
    loss_kernel: LossKernel = "plain"
    activation_offload: bool = False
    optimizer_offload: bool = False
    lora_rank: int = 16
    lora_targets: str = "all"

    # Kernels.
    flash2: bool = False  # fused attention is FlashAttention-2 or later
    vendor_attention: bool = False  # or cuDNN, FlashAttention-3 and their like
    partly_fused: bool = False  # without `fused_layers`, some elementwise work is still fused
    compiles_loss: bool = False  # compiling the model fuses a plain loss too
    in_place_loss: bool = False  # a plain loss overwrites the logits, and keeps one FP32 copy
    gathers_logits: bool = False  # a plain loss is not split by tensor parallelism
    torch_casts: bool = False  # FP8 casts are PyTorch operators, not Transformer Engine's
    graphs_experts: bool = False  # CUDA graphs take in the experts, if DeepEP dispatches

    # Model state.
    fp32_weights: bool = False  # it shards FP32 weights and casts them, with no second copy
    separate_accumulator: bool = False  # FP32 gradients come on top of 16-bit ones
    persistent_gradients: bool = False  # one buffer holds the gradients for the whole run
    gradient_scratch: bool = False  # it keeps a scratch gradient for each shape of matrix
    bucket_params: float = 0  # gradients that are copied out at a time to be reduced

    # Activations.
    recomputes_matmuls: bool = False  # `selective` drops matmul outputs, not only cheap ones
    recomputes_experts: bool = False  # `selective` can take in whole expert layers
    keeps_gathered_inputs: bool = False  # under sequence parallelism, and not only its own part
    frees_gathers_late: bool = False  # they linger for a micro-batch, on the collectives' stream

    # Traffic.
    dp_overlap: bool = True  # gradients are reduced during the backward pass
    pipeline_overlap: bool = True  # so they are under a pipeline, whose sends overlap too
    prefetches_weights: bool = True  # sharded weights are gathered during the block before
    all_reduces: bool = False  # ZeRO-1 reduces whole gradients where a scatter would do
    gathers_quantized: bool = False  # tensor parallelism gathers inputs after quantizing them
    balances_head: bool = False  # embedding and head each count as a block in a pipeline's split
