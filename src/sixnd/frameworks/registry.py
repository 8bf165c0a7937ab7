"""What each training framework does unless told otherwise, and since when.

Years are decimals. They are unsourced estimates, good to a release or two, and were checked only
against the measured runs.
"""

from dataclasses import dataclass
from math import inf

from sixnd.scenario.layout import Framework, LossKernel

NEWEST_YEAR = 2026.6  # the newest software among the measured runs; later years count as this
FLASH_ATTENTION_YEAR = 2022.9
ALWAYS, NEVER = 0.0, inf


@dataclass(frozen=True, kw_only=True)
class FrameworkDefaults:
    """A field named `*_from` is the year from which the framework has had that habit."""

    fused_layers: bool = False  # it ships fused kernels for norms, rotary and activations
    fp32_weights: bool = False  # it shards FP32 weights and casts them, with no second copy
    separate_accumulator: bool = False  # FP32 gradients come on top of 16-bit ones
    recomputes_matmuls: bool = False  # `selective` drops matmul outputs, not only cheap ones
    frees_gathers_late: bool = False  # they linger for a micro-batch, on the collectives' stream
    gathers_logits: bool = False  # its plain loss is not split by tensor parallelism
    all_reduces: bool = False  # ZeRO-1 reduces whole gradients where a scatter would do
    balances_head: bool = False  # embedding and head each count as a block in the split
    bucket_params: float = 0  # gradients that are copied out at a time to be reduced
    grad_bytes: int = 4
    losses: tuple[tuple[float, LossKernel], ...] = ((ALWAYS, "plain"),)  # each with its first year
    compile_from: float = NEVER
    tp_overlap_from: float = NEVER
    dp_overlap_from: float = ALWAYS
    regather_from: float = ALWAYS  # sequence parallelism keeps a part of an input, not all of it
    compiled_loss_from: float = NEVER
    deepep_from: float = NEVER
    sync_free_experts_from: float = NEVER  # graphs take in the experts, and come with EP overlap
    flash2_from: float = 2023.55
    vendor_attention_from: float = NEVER  # cuDNN, FlashAttention-3 and their like


HABITS: dict[Framework, FrameworkDefaults] = {
    "megatron": FrameworkDefaults(
        fused_layers=True,
        tp_overlap_from=2023.5,
        dp_overlap_from=2023.5,
        losses=((ALWAYS, "plain"), (2024.4, "fused")),
        deepep_from=2026.45,
        sync_free_experts_from=2026.45,
        vendor_attention_from=2023.75,
    ),
    "torchtitan": FrameworkDefaults(
        fp32_weights=True,
        recomputes_matmuls=True,
        regather_from=NEVER,
        balances_head=True,
        compile_from=2024.5,
        compiled_loss_from=2025.5,
        losses=((ALWAYS, "plain"), (2026.3, "chunked")),
        deepep_from=2026.45,
        vendor_attention_from=2025.75,
    ),
    "fsdp": FrameworkDefaults(
        fp32_weights=True,
        recomputes_matmuls=True,
        compile_from=2025.0,
        regather_from=NEVER,
        compiled_loss_from=2025.5,
        # The trainers of 2023 (LLM Foundry, Lit-GPT) took FlashAttention's fused loss.
        losses=((ALWAYS, "fused"), (2024.0, "plain"), (2026.3, "chunked")),
        flash2_from=2024.05,
        vendor_attention_from=2025.75,
    ),
    "deepspeed": FrameworkDefaults(
        separate_accumulator=True,
        all_reduces=True,
        bucket_params=5e8,
        grad_bytes=2,
        vendor_attention_from=2025.75,
    ),
    "nanotron": FrameworkDefaults(
        separate_accumulator=True, frees_gathers_late=True, all_reduces=True, balances_head=True
    ),
    "maxtext": FrameworkDefaults(
        fp32_weights=True,
        recomputes_matmuls=True,
        grad_bytes=2,
        compile_from=ALWAYS,
        tp_overlap_from=ALWAYS,
        losses=((ALWAYS, "fused"),),
        flash2_from=ALWAYS,
        vendor_attention_from=ALWAYS,
    ),
    "other": FrameworkDefaults(
        gathers_logits=True,
        balances_head=True,
        grad_bytes=2,
        losses=((ALWAYS, "plain"), (2024.0, "fused")),
        tp_overlap_from=2024.0,
        dp_overlap_from=2024.0,
        regather_from=2024.0,
        vendor_attention_from=2024.25,
    ),
}
