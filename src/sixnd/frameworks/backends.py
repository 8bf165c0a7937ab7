"""How a trainer that is one process at heart spreads over GPUs: DDP, FSDP or DeepSpeed."""

from collections.abc import Iterator
from typing import Any

from sixnd.frameworks.rules import unless_pinned
from sixnd.job.framework import Option, Rule
from sixnd.job.job import Job

# What each changes in Software, as Accelerate 1.16 sets it up. Both of the last two keep FP32
# weights for the optimizer, whatever the model was loaded in.
BACKENDS: dict[str, dict[str, Any]] = {
    "none": {},
    "ddp": {"copies_gradients": True},
    # Adapter runs under FSDP measure twice their checkpoints. The cause is not confirmed.
    "fsdp": {"weight_dtype": "mixed", "retains_frozen_inputs": True},
    "deepspeed": {
        "weight_dtype": "mixed",
        "master_copy": True,
        "separate_accumulator": True,
        "persistent_gradients": True,
        "bucket_params": 4096**2,  # "auto" is the square of the model's width
        "dp_overlap": False,
        "prefetches_weights": False,
        "all_reduces": True,
        "vectorized_host_adam": True,
        "unfused_optimizer": False,
    },
}
SHARDING = (
    Option({"backend": "fsdp"}, least_gpus=2),
    Option({"backend": "deepspeed"}, least_gpus=2, only_if_needed=True),
)


def backend_rules(job: Job) -> Iterator[Rule]:
    software = job.software
    if software.backend in ("none", "ddp"):
        yield Rule(
            lambda zero: zero == 0, "DDP shards nothing, so ZeRO {zero} needs another backend"
        )
    if software.backend == "fsdp":
        yield Rule(lambda zero: zero != 1, "FSDP has no ZeRO stage 1")
        yield Rule(lambda zero: unless_pinned(zero > 0), "FSDP2 always shards")
    if software.backend == "fsdp" and software.optimizer_offload and not software.param_offload:
        yield Rule(lambda zero: zero < 0, "FSDP offloads the optimizer only with the weights")
    if software.backend == "deepspeed":
        yield Rule(
            lambda shard_size, dp, cp: unless_pinned(shard_size == dp * cp),
            "DeepSpeed shards across all of DP {dp:,} x CP {cp}, not groups of {shard_size:,}",
        )
    if software.param_offload and software.backend != "none":
        yield Rule(lambda zero: zero == 3, "weights are offloaded only in ZeRO 3, not {zero}")
    if software.optimizer_offload and software.backend != "none":
        yield Rule(lambda zero: zero > 0, "the optimizer is offloaded only under FSDP or DeepSpeed")
