"""The settings of a job's training software: one field for each mechanism."""

from dataclasses import dataclass
from typing import Literal

Precision = Literal["bf16", "fp16", "fp8", "mxfp8", "nvfp4", "fp32"]
Fp8Recipe = Literal["tensorwise", "rowwise", "blockwise"]
Schedule = Literal["1f1b", "zero-bubble", "dualpipe"]
AttentionKernel = Literal["flash", "unfused"]
Routing = Literal["real", "balanced"]
Dispatcher = Literal["alltoall", "deepep"]
LossKernel = Literal["plain", "fused", "chunked"]
Objective = Literal["pretrain", "sft", "dpo"]
WeightDtype = Literal["mixed", "bf16", "fp32"]
FrozenDtype = Literal["bf16", "fp32", "nf4", "int4", "int8", "fp8", "mxfp4"]
Upcast = Literal["none", "norms", "all"]
Backend = Literal["none", "ddp", "fsdp", "deepspeed"]

HALF_BYTES, FLOAT_BYTES = 2, 4
NEWEST_YEAR = 2026.6  # the newest software among the measured runs; later years count as this


@dataclass(frozen=True, kw_only=True)
class Software:
    """The defaults are those of plain PyTorch. A framework's releases override them."""

    # Inputs, described in scenario/layout.py and scenario/tuning.py.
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
    param_offload: bool = False
    backend: Backend = "fsdp"
    weight_dtype: WeightDtype = "mixed"
    autocast: bool = False
    step_in_backward: bool = False
    objective: Objective = "pretrain"
    mean_len: float | None = None
    packed: bool = True
    lora_rank: int = 16
    lora_targets: str = "all"
    train_embeddings: bool = False
    frozen_dtype: FrozenDtype = "bf16"
    double_quant: bool = False
    upcast: Upcast = "none"

    # Kernels.
    flash2: bool = False  # fused attention is FlashAttention-2 or later
    vendor_attention: bool = False  # or cuDNN, FlashAttention-3 and their like
    partly_fused: bool = False  # without `fused_layers`, some elementwise work is still fused
    compiles_loss: bool = False  # compiling the model fuses a plain loss too
    in_place_loss: bool = False  # a plain loss overwrites the logits, and keeps one FP32 copy
    gathers_logits: bool = False  # a plain loss is not split by tensor parallelism
    torch_casts: bool = False  # FP8 casts are PyTorch operators, not Transformer Engine's
    graphs_experts: bool = False  # CUDA graphs take in the experts, if DeepEP dispatches
    expert_kernels: Literal["grouped", "each", "loop"] = "grouped"  # `loop` is one in Python
    fp32_softmax: bool = False  # unfused attention keeps its scores in FP32
    masks_attention: bool = False  # padding or a window takes a mask, and keys for every head
    joins_qkv: bool = False  # one product makes all three, and grouped keys are then repeated
    adapter_dropout: bool = False  # on each adapter's input
    upcasts_logits: bool = False  # the model hands even a fused loss an FP32 copy
    loss_chunks: float = 8  # of a chunked loss
    tiled_loss: bool = False  # its chunks are TRL's tiles instead, which a kernel overwrites
    chunks_after_head: bool = False  # so it still holds all the 16-bit logits
    fused_adapters: bool = False  # they make no copy of their inputs
    follows_input_dtype: bool = False  # a quantized matmul runs in FP32 if its input is
    torch_dequantizes: bool = False  # with a chain of PyTorch operators, unless compiled

    # Model state.
    master_copy: bool = False  # `mixed` weights are 16-bit, and the optimizer has an FP32 copy
    adapter_dtype: WeightDtype = "mixed"  # the default of `weight_dtype` for adapters
    copies_gradients: bool = False  # into buckets, to reduce them
    unfused_optimizer: bool = False  # its step makes a temporary the size of one moment
    fp32_embedding_state: bool = False  # an 8-bit optimizer leaves out the embedding
    vectorized_host_adam: bool = False  # an offloaded step has its own CPU kernel
    separate_accumulator: bool = False  # FP32 gradients come on top of 16-bit ones
    persistent_gradients: bool = False  # one buffer holds the gradients for the whole run
    gradient_scratch: bool = False  # it keeps a scratch gradient for each shape of matrix
    defers_reduction: bool = False  # FSDP holds whole gradients until the last micro-batch
    unties_head: bool = False  # a tied model is loaded with a head of its own
    bucket_params: float = 0  # gradients that are copied out at a time to be reduced

    # Activations.
    recomputes_matmuls: bool = False  # `selective` drops matmul outputs, not only cheap ones
    recomputes_experts: bool = False  # `selective` can take in whole expert layers
    keeps_gathered_inputs: bool = False  # under sequence parallelism, and not only its own part
    frees_gathers_late: bool = False  # they linger for a micro-batch, on the collectives' stream
    retains_frozen_inputs: bool = False  # and their gradients, until the backward pass ends
    offloads_all_activations: bool = False  # and not only those that do not fit

    # Traffic.
    dp_overlap: bool = True  # gradients are reduced during the backward pass
    pipeline_overlap: bool = True  # so they are under a pipeline, whose sends overlap too
    prefetches_weights: bool = True  # sharded weights are gathered during the block before
    all_reduces: bool = False  # ZeRO-1 reduces whole gradients where a scatter would do
    gathers_quantized: bool = False  # tensor parallelism gathers inputs after quantizing them
    balances_head: bool = False  # embedding and head each count as a block in a pipeline's split

    @property
    def has_master_copy(self) -> bool:
        return self.master_copy and self.weight_dtype == "mixed"

    @property
    def is_fsdp(self) -> bool:
        return self.backend == "fsdp"

    @property
    def offloads(self) -> bool:
        return self.optimizer_offload or self.activation_offload

    @property
    def is_quantized(self) -> bool:
        """Whether the frozen weights are."""
        return self.frozen_dtype not in ("bf16", "fp32")
