"""DeepSpeed, with Megatron-DeepSpeed and GPT-NeoX. Rules: deepspeed 0.20.3."""

from collections.abc import Iterator

from sixnd.frameworks.attention import flash_attention, flash_attention_2
from sixnd.frameworks.backends import BACKENDS
from sixnd.frameworks.rules import divides, query_heads
from sixnd.job.framework import Capabilities, Framework, Release, Rule
from sixnd.job.job import Job


def _rules(job: Job) -> Iterator[Rule]:
    # Its context parallelism is Ulysses, which divides the heads.
    yield from divides("TP {tp} x CP {cp}", query_heads(job.architecture), "{} attention heads")
    yield Rule(
        lambda pp, zero: (pp == 1) | (zero <= 1),
        "DeepSpeed's pipeline (PP {pp}) takes ZeRO 0 or 1, not {zero}",
    )
    yield Rule(
        lambda zero, ep, cp: (zero < 3) | (ep == 1) | (cp == 1),
        "DeepSpeed's ZeRO 3 cannot combine EP {ep} with CP {cp}",
    )
    yield Rule(
        lambda ep, tp, pp, cp: (ep == 1) | (tp == 1) | (pp * cp == 1),
        "with EP {ep} and TP {tp}, DeepSpeed takes neither PP ({pp}) nor CP ({cp})",
    )
    if job.software.optimizer_offload:
        yield Rule(lambda zero: zero > 0, "DeepSpeed offloads the optimizer only from ZeRO 1 on")
        yield Rule(
            lambda zero, ep, tp: (zero == 3) | (ep == 1) | (tp == 1),
            "with EP {ep} and TP {tp}, DeepSpeed offloads the optimizer only in ZeRO 3",
        )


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
