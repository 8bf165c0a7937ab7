"""DeepSpeed, with Megatron-DeepSpeed and GPT-NeoX. Rules: deepspeed 0.20.3."""

from collections.abc import Iterator

from sixnd.frameworks.attention import flash_attention, flash_attention_2
from sixnd.frameworks.backends import BACKENDS
from sixnd.frameworks.rules import (
    divides,
    fused_attention_for_cp,
    kv_heads,
    query_heads,
    unless_pinned,
)
from sixnd.job.framework import Capabilities, Framework, Release, Rule
from sixnd.job.job import Job
from sixnd.job.software import FLOAT_BYTES

_LAST_YEAR_OF_MEGATRON_DEEPSPEED = 2025  # as the usual way to run DeepSpeed at scale; unsourced


def _rules(job: Job) -> Iterator[Rule]:
    # The engine learns DP from one object, and each of the three brings its own.
    yield Rule(
        lambda tp, pp, cp: (cp == 1) | (tp * pp == 1),
        "DeepSpeed cannot combine CP {cp} with TP ({tp}) or PP ({pp})",
    )
    if job.software.year >= _LAST_YEAR_OF_MEGATRON_DEEPSPEED:  # whose layers do TP themselves
        yield Rule(
            lambda tp, pp: unless_pinned((tp == 1) | (pp == 1)),
            "only Megatron-DeepSpeed combines TP {tp} with PP {pp}; to plan for it, fix both",
        )
    yield from _ulysses(job)
    yield Rule(
        lambda pp, zero: (pp == 1) | (zero <= 1),
        "DeepSpeed's pipeline (PP {pp}) takes ZeRO 0 or 1, not {zero}",
    )
    yield Rule(
        lambda ep, cp: (ep == 1) | (cp == 1), "DeepSpeed cannot combine EP {ep} with CP {cp}"
    )
    yield Rule(
        lambda ep, pp: unless_pinned((ep == 1) | (pp == 1)),
        "DeepSpeed does not find the experts (EP {ep}) in a pipeline (PP {pp})",
    )
    yield Rule(
        lambda ep, tp, pp: (ep == 1) | (tp == 1) | (pp == 1),
        "with EP {ep} and TP {tp}, DeepSpeed takes no PP ({pp})",
    )
    if job.software.compile:
        yield Rule(
            lambda ep, tp: (ep == 1) | (tp == 1), "DeepSpeed cannot compile EP {ep} with TP {tp}"
        )
    if job.software.grad_bytes == FLOAT_BYTES:
        yield Rule(lambda zero: zero > 0, "DeepSpeed keeps FP32 gradients only from ZeRO 1 on")
    if job.software.param_offload:
        yield Rule(lambda zero: zero == 3, "DeepSpeed offloads weights only in ZeRO 3")
    if job.software.optimizer_offload:
        yield Rule(lambda zero: zero > 0, "DeepSpeed offloads the optimizer only from ZeRO 1 on")
        yield Rule(
            lambda zero, ep, tp: (zero == 3) | (ep == 1) | (tp == 1),
            "with EP {ep} and TP {tp}, DeepSpeed offloads the optimizer only in ZeRO 3",
        )


def _ulysses(job: Job) -> Iterator[Rule]:
    """Its context parallelism divides the heads."""

    def shared(heads: int) -> Rule:
        return Rule(
            lambda cp: (heads % cp == 0) | (cp % heads == 0),
            f"CP {{cp}} must divide the {heads} KV heads, or be a multiple of them",
        )

    yield from divides("TP {tp} x CP {cp}", query_heads(job.architecture), "{} attention heads")
    yield from map(shared, sorted(kv_heads(job.architecture)))
    yield from fused_attention_for_cp(job)


DEEPSPEED = Framework(
    name="deepspeed",
    title="DeepSpeed",
    capabilities=Capabilities(
        degrees=("tp", "pp", "cp", "ep"),
        zero_stages=(1, 2, 3, 0),
        recompute=("none", "full"),
        sequence_parallel=False,
        shards_in_groups=False,
    ),
    rules=_rules,
    releases=(
        Release(
            "deepspeed 0.4",
            2021.43,
            "released on 8 June 2021",
            {
                **BACKENDS["deepspeed"],
                "backend": "deepspeed",
                "bucket_params": 5e8,
                "grad_bytes": 2,
                "partly_fused": True,
                "pipeline_overlap": False,
                "expert_kernels": "loop",
            },
        ),
        flash_attention("DeepSpeed"),
        flash_attention_2("DeepSpeed"),
        Release("deepspeed 0.20.3", 2026.98, "current on 25 December 2026"),
    ),
)
