"""Megatron-LM, and NeMo, Megatron Bridge and Primus on top of it. Rules: megatron-core 0.21.0."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from sixnd.architecture.blocks import Attention, Experts, Recurrence
from sixnd.frameworks.attention import flash_attention, flash_attention_2
from sixnd.frameworks.rules import divides, fused_attention_for_cp, layers_of, unless_pinned
from sixnd.hardware.machine import Machine
from sixnd.job.framework import DEGREES, RECOMPUTE, Capabilities, Framework, Option, Release, Rule
from sixnd.job.job import Job

# DeepEP, deep_ep/buffers/legacy.py. It takes each 8 consecutive ranks to share NVLink.
_DEEPEP_GROUPS = (2, 4, 8, 16, 24, 32, 48, 64, 96, 128, 144, 160)
DEEPEP_PEERS = 8


def deepep_groups(machine: Machine) -> list[int]:
    """The values of EP x ETP that DeepEP takes. Racks use HybridEP, which has no such list."""
    return [size for size in _DEEPEP_GROUPS if machine.domain_size % min(size, DEEPEP_PEERS) == 0]


def has_mamba(job: Job) -> bool:
    return any(mixer.kind == "mamba2" for mixer in layers_of(job.architecture, Recurrence))


def _rules(job: Job) -> Iterator[Rule]:
    yield from _context(job)
    yield from _deepep(job)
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
        if has_mamba(job):
            yield Rule(lambda ep: ep == 1, "Megatron cannot overlap EP {ep} in a Mamba hybrid")
        if job.software.cuda_graphs:
            yield Rule(
                lambda zero, ep: (ep == 1) | (zero < 2),
                "Megatron cannot combine ZeRO {zero} with both EP overlap and CUDA graphs",
            )
    if any(experts.expert.bias for experts in layers_of(job.architecture, Experts)):
        yield Rule(lambda etp: etp == 1, "Megatron cannot split experts with biases (ETP {etp})")
    if job.software.optimizer_offload:
        yield Rule(lambda zero: zero > 0, "Megatron offloads only a sharded optimizer (ZeRO 1)")
    if job.optimizer.name == "muon":
        yield Rule(lambda zero: unless_pinned(zero < 2), "Megatron's FSDP does not take Muon")
    if job.software.activation_offload:
        yield Rule(
            lambda pp: unless_pinned(pp == 1), "Megatron cannot offload whole layers with PP {pp}"
        )


def _context(job: Job) -> Iterator[Rule]:
    """Transformer Engine takes sinks only with all-to-alls, which divide the KV heads."""

    def with_cp(rule: Rule) -> Rule:
        return Rule(lambda tp, cp: (cp == 1) | rule.holds(tp, cp), rule.violation)

    heads = {layer.kv_heads for layer in layers_of(job.architecture, Attention) if layer.sinks}
    yield from map(with_cp, divides("TP {tp} x CP {cp}", heads, "{} KV heads that have sinks"))
    yield from fused_attention_for_cp(job)


def _deepep(job: Job) -> Iterator[Rule]:
    """Groups that DeepEP refuses would be ranked by a speed that they do not reach."""
    machine = job.machine
    if job.software.dispatcher != "deepep" or machine.is_rack_scale:
        return
    if machine.domain_size % DEEPEP_PEERS:  # so few groups are left that alltoall does better
        return
    groups = deepep_groups(machine)
    violation = f"DeepEP takes groups of {', '.join(map(str, groups))} ranks, not EP {{ep}}"
    yield Rule(lambda ep: unless_pinned(np.isin(ep, [1, *groups])), violation)
    yield Rule(
        lambda ep, etp: unless_pinned((ep == 1) | (etp == 1) | np.isin(ep * etp, groups)),
        violation + " x ETP {etp}",
    )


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
