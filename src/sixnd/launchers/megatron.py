"""A plan as a launch script for Megatron-LM."""

import math
from collections.abc import Iterator
from itertools import groupby

from sixnd.architecture.blocks import Attention
from sixnd.frameworks.rules import layers_of
from sixnd.launchers.launch import LaunchSpec, Written, header, servers
from sixnd.launchers.megatron_limits import check_recipe, context_exchange, notes, settings
from sixnd.launchers.megatron_model import is_hybrid, model_flags
from sixnd.launchers.racks import placement_notes
from sixnd.launchers.shell import Flag, Program, checkpoint_folders, declared, torchrun

__all__ = ["SOFTWARE", "WITHOUT_NVIDIA", "program", "settings", "write"]

SOFTWARE = "megatron-core 0.21.0"
WITHOUT_NVIDIA = {"tp_overlap": False, "dispatcher": "alltoall", "checkpoint_mode": "blocking"}

_GC_INTERVAL_STEPS = 100
_SHARDING = {2: "optim_grads", 3: "optim_grads_params"}


def write(launch: LaunchSpec) -> Written:
    nodes, gpus_per_node = servers(launch.plan)
    host = "${MASTER_ADDR:-localhost}" if nodes == 1 else "${MASTER_ADDR:?name the first node}"
    trainer = program(launch)
    remarks = (*trainer.notes, *placement_notes(launch.plan))
    text = f"""\
#!/usr/bin/env bash
# Written by sixnd for {SOFTWARE}.
{header(launch.plan, ["Run it on every node.", *remarks])}
set -euo pipefail

{declared(trainer)}

exec {torchrun(nodes, gpus_per_node, "${RUN_ID:-sixnd}", host)} \\
  "${{program[@]}}" "$@"
"""
    return Written(SOFTWARE, text, remarks)


def program(launch: LaunchSpec) -> Program:
    check_recipe(launch)
    sections: dict[str, list[Flag]] = {
        "": [("pretrain_hybrid.py" if is_hybrid(launch) else "pretrain_gpt.py",)],
        "Model": model_flags(launch),
        "Layout": [*_degrees(launch), *_pipeline(launch), *_sharding(launch), *_recompute(launch)],
        "Precision and kernels": [
            flag
            for part in (_precision, _kernels, _graphs, _experts, _optimizer, _offload)
            for flag in part(launch)
        ],
        "Batch, length and saving": [*_schedule(launch), *_saving(launch)],
    }
    return Program(
        sections=sections,
        environment=_environment(launch),
        notes=(*launch.notes, *notes(launch)),
        checkpoints=checkpoint_folders(launch.folders)[0],
        newest_checkpoint='cat "$checkpoints/latest_checkpointed_iteration.txt"',
        minutes_flag="--exit-duration-in-mins",
    )


def _environment(launch: LaunchSpec) -> dict[str, str | None]:
    """One queue keeps TP's traffic ahead of the matmuls; FSDP and EP overlap need several."""
    layout = launch.layout
    variables: dict[str, str | None] = {}
    if launch.overlaps_experts:
        variables["CUDA_DEVICE_MAX_CONNECTIONS"] = "32"
    elif layout.zero >= 2:
        variables["CUDA_DEVICE_MAX_CONNECTIONS"] = None
    elif layout.tp * layout.cp > 1:
        variables["CUDA_DEVICE_MAX_CONNECTIONS"] = "1"
    if launch.job.software.cuda_graphs:  # or graphs fail where the allocator's segments expand
        variables["NCCL_GRAPH_REGISTER"] = "0"
    gpu = launch.job.machine.gpu
    has_multicast = gpu.vendor == "NVIDIA" and gpu.fp8_tflops and gpu.topology == "switch"
    if _overlaps_tp(launch) and not has_multicast:  # Hopper or later, behind an NVSwitch
        variables["UB_SKIPMC"] = "1"
    return variables


def _overlaps_tp(launch: LaunchSpec) -> bool:
    job, layout = launch.job, launch.layout
    is_in_domain = layout.tp <= job.machine.domain_size
    return job.software.tp_overlap and layout.sequence_parallel and is_in_domain


def _degrees(launch: LaunchSpec) -> Iterator[Flag]:
    layout = launch.layout
    yield "--tensor-model-parallel-size", layout.tp
    if layout.sequence_parallel:
        yield ("--sequence-parallel",)
    if _overlaps_tp(launch):
        yield ("--tp-comm-overlap",)
    yield "--context-parallel-size", layout.cp
    if exchange := context_exchange(launch):
        yield "--cp-comm-type", exchange
    if launch.job.architecture.is_moe:
        yield "--expert-model-parallel-size", layout.ep
        yield "--expert-tensor-parallel-size", layout.etp  # left out, it would follow TP
    yield "--pipeline-model-parallel-size", layout.pp


def _pipeline(launch: LaunchSpec) -> Iterator[Flag]:
    layout, chunks = launch.layout, launch.layers_per_chunk
    predictors = len(launch.job.architecture.mtp_blocks)
    if layout.pp == 1 or is_hybrid(launch):  # a hybrid's pattern holds its stages
        return
    if len(set(chunks)) == 1:
        if layout.vp > 1:
            yield "--num-layers-per-virtual-pipeline-stage", chunks[0]
        return
    stages = [f"t*{size}" if size > 1 else "t" * size for size in chunks]
    first, last = f"E{stages[0]}|", ",".join(filter(None, [stages[-1], "m" * predictors + "L"]))
    runs = ((stage, len(list(run))) for stage, run in groupby(stages[1:-1]))
    middle = "".join(f"({stage}|)*{count}," if count > 1 else f"{stage}|" for stage, count in runs)
    yield "--pipeline-model-parallel-layout", first + middle + last


def _sharding(launch: LaunchSpec) -> Iterator[Flag]:
    layout = launch.layout
    yield ("--overlap-grad-reduce",)
    if layout.zero == 0:
        return
    yield ("--use-distributed-optimizer",)
    yield ("--overlap-param-gather",)
    if (copies := layout.dp * layout.cp // layout.shard_size) > 1:
        yield "--num-distributed-optimizer-instances", copies
    if layout.zero in _SHARDING:
        yield ("--use-megatron-fsdp",)
        yield "--data-parallel-sharding-strategy", _SHARDING[layout.zero]
        if launch.job.software.grad_bytes == 4:
            yield "--megatron-fsdp-main-grads-dtype", "fp32"
    if layout.zero == 3:  # or each GPU would first build the unsharded model
        yield ("--init-model-with-meta-device",)


def _recompute(launch: LaunchSpec) -> Iterator[Flag]:
    recompute, model = launch.layout.recompute, launch.job.architecture
    if recompute == "selective":
        modules = ["layernorm"] if launch.job.software.attention == "flash" else ["core_attn"]
        if any(layer.latent for layer in layers_of(model, Attention)):
            modules.append("mla_up_proj")
        if model.is_moe:
            modules.append("moe" if launch.recomputes_experts else "moe_act")
        yield "--recompute-granularity", "selective"
        yield "--recompute-modules", *modules
    elif recompute != "none":
        is_half = recompute == "half"
        yield "--recompute-granularity", "full"
        yield "--recompute-method", "block" if is_half else "uniform"
        layers = math.ceil(max(launch.layers_per_chunk) / 2) if is_half else 1
        yield "--recompute-num-layers", layers


def _precision(launch: LaunchSpec) -> Iterator[Flag]:
    software = launch.job.software
    if software.precision == "fp16":
        yield ("--fp16",)
        if software.grad_bytes == 4:
            yield ("--accumulate-allreduce-grads-in-fp32",)
        return
    yield ("--bf16",)
    if software.grad_bytes == 2:
        yield ("--grad-reduce-in-bf16",)
    if software.precision == "fp8":
        yield "--fp8-format", "e4m3" if software.fp8_recipe == "blockwise" else "hybrid"
        yield "--fp8-recipe", software.fp8_recipe or "tensorwise"
    elif software.precision == "mxfp8":
        yield "--fp8-format", "e4m3"
        yield "--fp8-recipe", "mxfp8"
    elif software.precision == "nvfp4":
        yield "--fp4-format", "e2m1"
        yield "--fp4-recipe", "nvfp4"
    # Without it, the FP8 weights are a further copy beside the 16-bit ones.
    if "fp8" in software.precision and launch.layout.zero and not software.optimizer_offload:
        yield ("--fp8-param-gather",)


def _kernels(launch: LaunchSpec) -> Iterator[Flag]:
    job = launch.job
    if job.software.attention == "unfused":
        yield "--attention-backend", "unfused"
    else:  # a fused kernel never reads the mask, whose size is the square of the sequence
        yield ("--no-create-attention-mask-in-dataloader",)
    if job.software.loss_kernel == "fused":
        yield ("--cross-entropy-loss-fusion",)
    yield ("--manual-gc",)  # all ranks collect at the same step, so that none waits for another
    yield "--manual-gc-interval", _GC_INTERVAL_STEPS


def _graphs(launch: LaunchSpec) -> Iterator[Flag]:
    job = launch.job
    if not job.software.cuda_graphs:
        return
    if launch.layout.recompute in ("half", "full"):
        yield "--cuda-graph-impl", "full_iteration"  # a layer's own graph cannot be recomputed
        yield ("--no-check-for-nan-in-loss-and-grad",)  # a graph cannot wait for the answer
        return
    yield "--cuda-graph-impl", "transformer_engine"
    if job.architecture.is_moe:  # the experts' shapes change from step to step
        scans = ("mamba",) if is_hybrid(launch) else ()
        router = () if launch.recomputes_experts else ("moe_router", "moe_preprocess")
        yield "--cuda-graph-modules", "attn", *scans, *router


def _experts(launch: LaunchSpec) -> Iterator[Flag]:
    job = launch.job
    if not job.architecture.is_moe:
        return
    yield ("--moe-permute-fusion",)
    yield ("--moe-router-fusion",)
    if job.software.dispatcher == "deepep" and launch.layout.ep > 1:
        yield "--moe-token-dispatcher-type", "flex"
        yield "--moe-flex-dispatcher-backend", "hybridep" if job.machine.is_rack_scale else "deepep"
        yield "--moe-router-dtype", "fp32"
    else:
        yield "--moe-token-dispatcher-type", "alltoall"
    if launch.overlaps_experts:
        yield ("--overlap-moe-expert-parallel-comm",)
    if job.software.routing == "balanced":
        yield ("--moe-router-force-load-balancing",)


def _optimizer(launch: LaunchSpec) -> Iterator[Flag]:
    if launch.job.optimizer.name == "muon":
        yield "--optimizer", "muon"
    if launch.job.software.optimizer_offload:
        yield ("--optimizer-cpu-offload",)
        yield ("--use-precision-aware-optimizer",)


def _offload(launch: LaunchSpec) -> Iterator[Flag]:
    if launch.job.software.activation_offload:
        yield "--cpu-offloading-num-layers", len(launch.job.architecture.blocks) - 1


def _schedule(launch: LaunchSpec) -> Iterator[Flag]:
    yield "--micro-batch-size", launch.layout.micro_batch
    yield "--global-batch-size", launch.layout.global_batch
    yield "--train-iters", launch.plan.work.steps
    yield "--log-interval", launch.log_interval
    yield ("--log-throughput",)


def _saving(launch: LaunchSpec) -> Iterator[Flag]:
    own, earlier = checkpoint_folders(launch.folders)
    yield "--save", own
    yield "--load", own
    if earlier:  # read only while --load is empty, so a restart resumes; --finetune would not
        yield "--pretrained-checkpoint", earlier
    yield "--save-interval", launch.save_interval
    yield "--save-retain-interval", _retain_interval(launch)
    yield "--ckpt-format", "fsdp_dtensor" if launch.layout.zero >= 2 else "torch_dist"
    if launch.saves_in_background:
        yield ("--async-save",)
        yield ("--use-persistent-ckpt-worker",)
    else:  # the signal would kill the worker above, and the trainer would wait for it for ever
        yield ("--exit-signal-handler",)


def _retain_interval(launch: LaunchSpec) -> int:
    """Megatron keeps the checkpoints at multiples of this many steps, and the latest."""
    saves = launch.plan.work.steps // launch.save_interval
    return launch.save_interval * (saves // launch.plan.scenario.checkpoints_kept + 1)
