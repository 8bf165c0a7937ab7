"""What each training framework does unless told otherwise, and since when.

Years are decimals, approximate to a release or two, after each project's release notes.
"""

from dataclasses import dataclass
from math import inf

from sixnd.scenario.layout import Framework

NEWEST_YEAR = 2026.6  # the newest software among the measured runs; later years count as this
FLASH_ATTENTION_YEAR = 2022.9
ALWAYS, NEVER = 0.0, inf


@dataclass(frozen=True, kw_only=True)
class Habits:
    """A field named `*_from` is the year from which the framework has had that habit."""

    fused_layers: bool = False  # it ships fused kernels for norms, rotary and activations
    fp32_weights: bool = False  # it shards FP32 weights and casts them, with no second copy
    separate_accumulator: bool = False  # FP32 gradients come on top of 16-bit ones
    recomputes_matmuls: bool = False  # `selective` drops matmul outputs, not only cheap ones
    grad_bytes: int = 4
    compile_from: float = NEVER
    tp_overlap_from: float = NEVER
    dp_overlap_from: float = ALWAYS
    fused_loss_from: float = NEVER
    chunked_loss_from: float = NEVER
    deepep_from: float = NEVER
    sync_free_experts_from: float = NEVER  # under CUDA graphs: one graph, all-to-all overlapped
    flash2_from: float = 2023.55
    vendor_attention_from: float = NEVER  # cuDNN, FlashAttention-3 and their like


HABITS: dict[Framework, Habits] = {
    "megatron": Habits(
        fused_layers=True,
        tp_overlap_from=2023.5,
        dp_overlap_from=2023.5,
        fused_loss_from=2024.4,
        deepep_from=2026.45,
        sync_free_experts_from=2026.45,
        vendor_attention_from=2023.75,
    ),
    "torchtitan": Habits(
        fp32_weights=True,
        recomputes_matmuls=True,
        compile_from=2024.5,
        chunked_loss_from=2026.3,
        deepep_from=2026.45,
        vendor_attention_from=2025.75,
    ),
    "fsdp": Habits(
        fp32_weights=True,
        recomputes_matmuls=True,
        compile_from=2025.0,
        chunked_loss_from=2026.3,
        flash2_from=2024.05,
        vendor_attention_from=2025.75,
    ),
    "deepspeed": Habits(separate_accumulator=True, grad_bytes=2, vendor_attention_from=2025.75),
    "nanotron": Habits(separate_accumulator=True),
    "maxtext": Habits(
        fp32_weights=True,
        recomputes_matmuls=True,
        grad_bytes=2,
        compile_from=ALWAYS,
        tp_overlap_from=ALWAYS,
        fused_loss_from=ALWAYS,
        flash2_from=ALWAYS,
        vendor_attention_from=ALWAYS,
    ),
    "other": Habits(
        grad_bytes=2, tp_overlap_from=2024.0, fused_loss_from=2024.0, vendor_attention_from=2024.25
    ),
}
