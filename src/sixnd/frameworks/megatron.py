"""Megatron-LM, and NeMo, Megatron Bridge and Primus on top of it. Rules: megatron-core 0.21.0."""

from collections.abc import Iterator, Mapping
from typing import Any

from sixnd.architecture.blocks import Experts
from sixnd.frameworks.attention import flash_attention, flash_attention_2
from sixnd.frameworks.rules import layers_of
from sixnd.job.framework import DEGREES, RECOMPUTE, Capabilities, Framework, Option, Release, Rule
from sixnd.job.job import Job


def _rules(job: Job) -> Iterator[Rule]:
    if job.architecture.is_moe:
        yield Rule(
            lambda tp, sequence_parallel: (tp == 1) | sequence_parallel,
            "Megatron needs sequence parallelism for experts with TP {tp}",
        )
    if job.architecture.is_moe and job.software.ep_overlap:
        yield Rule(
            lambda vp, pp, ep: (ep == 1) | (pp == 1) | (vp > 1),
            "Megatron's EP overlap needs virtual stages with PP {pp}, but VP is 1",
        )
        if job.software.cuda_graphs:
            yield Rule(
                lambda zero, ep: (ep == 1) | (zero < 2),
                "Megatron cannot combine ZeRO {zero} with both EP overlap and CUDA graphs",
            )
    if any(experts.expert.bias for experts in layers_of(job.architecture, Experts)):
        yield Rule(lambda etp: etp == 1, "Megatron cannot split experts with biases (ETP {etp})")
    if job.software.optimizer_offload:
        yield Rule(lambda zero: zero > 0, "Megatron offloads only a sharded optimizer (ZeRO 1)")


def _empty_cells(row: Mapping[str, Any]) -> dict[str, Any]:
    """Runs in FP8 or FP4 follow NeMo's recipes, which reduce gradients in 16 bits."""
    nemo = {} if row["precision"] == "bf16" else {"grad_bytes": 2}
    return nemo | {"routing": "balanced", "dispatcher": "alltoall"}


MEGATRON = Framework(
    name="megatron",
    title="Megatron",
    aliases=(
        "megatron-lm",
        "megatron-core",
        "mcore",
        "megatron-bridge",
        "bridge",
        "nemo",
        "primus",
    ),
    capabilities=Capabilities(
        degrees=DEGREES,
        zero_stages=(1, 3, 2, 0),
        recompute=RECOMPUTE,
        replicates_kv_heads=True,
        chunked_loss=False,
        graphs_whole_layers=False,
    ),
    rules=_rules,
    options=(
        Option({"ep_overlap": True}, since_year=2025.77, needs_experts=True),  # megatron-core 0.14
        Option({"cuda_graphs": True}, since_year=2025.34, shortens=("launch",)),  # 0.12
    ),
    empty_cells=_empty_cells,
    releases=(
        Release(
            "Megatron-LM of 2021",
            2021.3,
            "Narayanan et al. 2021",
            {
                "fused_layers": True,
                "backend": "ddp",
                "master_copy": True,
                "vectorized_host_adam": True,
                "expert_kernels": "each",
                "in_place_loss": True,
                "persistent_gradients": True,
                "gradient_scratch": True,
                "recomputes_experts": True,
                "gathers_quantized": True,
                "dp_overlap": False,
                "pipeline_overlap": False,
                "all_reduces": True,
            },
        ),
        flash_attention("Megatron-LM"),
        flash_attention_2("Megatron-LM"),
        Release(
            "megatron-core 0.3",
            2023.79,
            "released on 18 October 2023 with Transformer Engine's attention; the overlaps are "
            "those of its MLPerf Training 3.1 runs",
            {
                "vendor_attention": True,
                "tp_overlap": True,
                "dp_overlap": True,
                "pipeline_overlap": True,
                "all_reduces": False,
            },
        ),
        Release(
            "megatron-core 0.8",
            2024.62,
            "released on 13 August 2024 with cross_entropy_loss_fusion",
            {"loss_kernel": "fused"},
        ),
        Release(
            "megatron-core 0.12",
            2025.34,
            "released on 6 May 2025 with moe_enable_deepep",
            {"dispatcher": "deepep"},
        ),
        Release(
            "Megatron Bridge 26.06",
            2026.42,
            "its recipes of June 2026, which graph the fused grouped MLP",
            {"graphs_experts": True},
        ),
        Release("megatron-core 0.21", 2026.96, "released on 17 December 2026"),
    ),
)
