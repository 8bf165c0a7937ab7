"""TorchTitan. Rules: torchtitan 0.4.0."""

from collections.abc import Iterator

from sixnd.job.framework import Capabilities, Framework, Release, Rule
from sixnd.job.job import Job


def _rules(job: Job) -> Iterator[Rule]:
    model = job.architecture
    if model.is_moe and job.release.year > 2026:  # its TOML releases split experts by TP
        yield Rule(lambda ep, tp: ep >= tp, "TorchTitan needs EP {ep} to be at least TP {tp}")
    if model.tied_embeddings or model.mtp_blocks:
        reason = "tied embeddings" if model.tied_embeddings else "multi-token prediction"
        yield Rule(lambda pp: pp == 1, f"TorchTitan cannot pipeline (PP {{pp}}) with {reason}")
    yield Rule(
        lambda zero, shard_size, cp: (zero == 0) | (shard_size % cp == 0),
        "TorchTitan shards across CP, so CP {cp} must divide the shard size {shard_size:,}",
    )
    yield Rule(
        lambda zero, cp, ep, tp: (zero > 0) | ((cp == 1) & (tp % ep == 0)),
        "TorchTitan needs ZeRO 2 or 3 for CP {cp} and EP {ep}",
    )
    yield Rule(
        lambda micro_batches, pp: micro_batches >= pp,
        "TorchTitan needs a micro-batch for each of its {pp} stages, "
        "and a step has {micro_batches:,}",
    )
    if job.software.pipeline_schedule == "zero-bubble":
        yield Rule(
            lambda pp, vp: (pp == 1) | (vp > 1),
            "TorchTitan's zero-bubble schedule needs virtual stages with PP {pp}, but VP is 1",
        )
    if job.software.tp_overlap:
        yield Rule(
            lambda tp, sequence_parallel: (tp == 1) | sequence_parallel,
            "TorchTitan overlaps TP {tp} only with sequence parallelism",
        )


TORCHTITAN = Framework(
    name="torchtitan",
    title="TorchTitan",
    capabilities=Capabilities(degrees=("tp", "pp", "vp", "cp", "ep"), zero_stages=(3, 2, 0)),
    rules=_rules,
    empty_cells=lambda row: {"dispatcher": "alltoall"},
    releases=(
        Release(
            "torchtitan 0.0.2",
            2024.29,
            "released on 16 April 2024",
            {
                "attention": "flash",
                "flash2": True,
                "torch_casts": True,
                "recomputes_matmuls": True,
                "keeps_gathered_inputs": True,
                "balances_head": True,
            },
        ),
        Release(
            "torchtitan 0.1",
            2025.46,
            "released on 18 June 2025; its recipes compile the model and its loss",
            {"compile": True, "compiles_loss": True},
        ),
        Release(
            "torchtitan 0.2",
            2025.79,
            "released on 18 October 2025, for a PyTorch with cuDNN attention",
            {"vendor_attention": True},
        ),
        Release(
            "torchtitan 0.2.1",
            2025.98,
            "released on 26 December 2025 with DeepEP",
            {"dispatcher": "deepep"},
        ),
        Release(
            "torchtitan 0.3 in development",
            2026.4,
            "the runs of its commit 27aa49077 have the chunked loss",
            {"loss_kernel": "chunked"},
        ),
        Release("torchtitan 0.4", 2026.82, "released on 28 October 2026"),
    ),
)
