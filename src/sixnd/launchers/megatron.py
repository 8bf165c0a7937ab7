"""A plan as a launch script for Megatron-LM."""

import math
from collections.abc import Iterator
from itertools import groupby

from sixnd.architecture.blocks import Attention
from sixnd.launchers.launch import Launch, Written, header, servers
from sixnd.launchers.megatron_model import is_hybrid, model_flags
from sixnd.launchers.shell import Flag, Overridable, Program, declared, torchrun
from sixnd.step.rules import layers_of

SOFTWARE = "megatron-core 0.21.0"
LEFT_TO_YOU = (
    "Add your data, tokenizer and learning rate as arguments: --data-path, --split, "
    "--tokenizer-type, --lr. A plan also says nothing of RoPE scaling, or of how a router "
    "scores and balances."
)

_CHECKPOINTS = Overridable("CHECKPOINT_DIR", "checkpoints")
_SHARDING = {2: "optim_grads", 3: "optim_grads_params"}


def write(launch: Launch) -> Written:
    nodes, gpus_per_node = servers(launch.plan)
    host = "${MASTER_ADDR:-localhost}" if nodes == 1 else "${MASTER_ADDR:?name the first node}"
    usage = "Run it on every node, in a checkout of Megatron-LM."
    text = f"""\
#!/usr/bin/env bash
# Written by sixnd for {SOFTWARE}.
{header(launch.plan, [usage, LEFT_TO_YOU])}
set -euo pipefail

{declared(program(launch))}

exec {torchrun(nodes, gpus_per_node, "${RUN_ID:-sixnd}", host)} \\
  "${{program[@]}}" "$@"
"""
    return Written(text, (LEFT_TO_YOU,))


def program(launch: Launch) -> Program:
    _check_recipe(launch)
    layout = launch.layout
    sections: dict[str, list[Flag]] = {
        "": [("pretrain_hybrid.py" if is_hybrid(launch) else "pretrain_gpt.py",)],
        "Model": model_flags(launch),
        "Layout": [*_degrees(launch), *_pipeline(launch), *_sharding(launch), *_recompute(launch)],
        "Precision and kernels": [*_precision(launch), *_kernels(launch), *_offload(launch)],
        "Batch, length and saving": list(_schedule(launch)),
    }
    # One queue keeps traffic ahead of the matmuls before Blackwell; FSDP needs several.
    connections: dict[str, str | None] = {}
    if layout.zero >= 2:
        connections["CUDA_DEVICE_MAX_CONNECTIONS"] = None
    elif layout.tp * layout.cp > 1:
        connections["CUDA_DEVICE_MAX_CONNECTIONS"] = "1"
    return Program(sections, connections)


def _check_recipe(launch: Launch) -> None:
    recipe, layout = launch.job.recipe, launch.layout
    if recipe.method != "full":
        launch.refuse(
            f"--method {recipe.method}", "Export it for TorchTitan or DeepSpeed.", "method"
        )
    launch.refuse_settings({"compile": True, "loss_kernel": "chunked"})
    if recipe.precision == "fp8":
        launch.refuse_settings({"fp8_recipe": "rowwise"}, "It has tensorwise and blockwise.")
    if layout.pp > 1 and recipe.pipeline_schedule != "1f1b":
        launch.refuse_settings({"pipeline_schedule": recipe.pipeline_schedule}, "It runs 1f1b.")
    if launch.plan.scenario.tp_overlap and layout.tp > 1 and not layout.sequence_parallel:
        launch.refuse("--tp-overlap without sequence parallelism", field="tp_overlap")


def _degrees(launch: Launch) -> Iterator[Flag]:
    layout = launch.layout
    yield "--tensor-model-parallel-size", layout.tp
    if layout.sequence_parallel:
        yield ("--sequence-parallel",)
        if launch.job.recipe.tp_overlap:
            yield ("--tp-comm-overlap",)
    yield "--context-parallel-size", layout.cp
    if launch.job.architecture.is_moe:
        yield "--expert-model-parallel-size", layout.ep
        yield "--expert-tensor-parallel-size", layout.etp  # left out, it would follow TP
    yield "--pipeline-model-parallel-size", layout.pp


def _pipeline(launch: Launch) -> Iterator[Flag]:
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


def _sharding(launch: Launch) -> Iterator[Flag]:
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


def _recompute(launch: Launch) -> Iterator[Flag]:
    recompute, model = launch.layout.recompute, launch.job.architecture
    if recompute == "selective":
        modules = ["layernorm"] if launch.job.recipe.attention == "flash" else ["core_attn"]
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


def _precision(launch: Launch) -> Iterator[Flag]:
    recipe = launch.job.recipe
    if recipe.precision == "fp16":
        yield ("--fp16",)
        if recipe.grad_bytes == 4:
            yield ("--accumulate-allreduce-grads-in-fp32",)
        return
    yield ("--bf16",)
    if recipe.grad_bytes == 2:
        yield ("--grad-reduce-in-bf16",)
    if recipe.precision == "fp8":
        yield "--fp8-format", "e4m3" if recipe.fp8_recipe == "blockwise" else "hybrid"
        yield "--fp8-recipe", recipe.fp8_recipe or "tensorwise"
    elif recipe.precision == "mxfp8":
        yield "--fp8-format", "e4m3"
        yield "--fp8-recipe", "mxfp8"
    elif recipe.precision == "nvfp4":
        yield "--fp4-format", "e2m1"
        yield "--fp4-recipe", "nvfp4"


def _kernels(launch: Launch) -> Iterator[Flag]:
    job, layout = launch.job, launch.layout
    if job.recipe.attention == "unfused":
        yield "--attention-backend", "unfused"
    if job.recipe.loss_kernel == "fused":
        yield ("--cross-entropy-loss-fusion",)
    if job.recipe.cuda_graphs:
        yield "--cuda-graph-impl", "transformer_engine"
        if job.architecture.is_moe:  # the experts' shapes change from step to step
            router = () if launch.recomputes_experts else ("moe_router",)  # Megatron refuses both
            yield "--cuda-graph-modules", "attn", *router
    if not job.architecture.is_moe:
        return
    if job.recipe.dispatcher == "deepep" and layout.ep > 1:
        yield "--moe-token-dispatcher-type", "flex"
        yield "--moe-flex-dispatcher-backend", "hybridep" if job.machine.is_rack_scale else "deepep"
        yield "--moe-router-dtype", "fp32"
    else:
        yield "--moe-token-dispatcher-type", "alltoall"
    if job.recipe.routing == "balanced":
        yield ("--moe-router-force-load-balancing",)


def _offload(launch: Launch) -> Iterator[Flag]:
    if launch.job.recipe.optimizer_offload:
        yield ("--optimizer-cpu-offload",)
        yield ("--use-precision-aware-optimizer",)
    if launch.job.recipe.activation_offload:
        if launch.layout.pp > 1 or launch.layout.recompute != "none":
            launch.refuse(
                "the offload of whole layers' activations with a pipeline or recomputation",
                "Add --pp 1 --recompute none, or leave the offload out.",
                "activation_offload",
            )
        yield "--cpu-offloading-num-layers", len(launch.job.architecture.blocks) - 1


def _schedule(launch: Launch) -> Iterator[Flag]:
    yield "--micro-batch-size", launch.layout.micro_batch
    yield "--global-batch-size", launch.layout.global_batch
    yield "--train-iters", launch.plan.work.steps
    yield "--save", _CHECKPOINTS
    yield "--load", _CHECKPOINTS
    yield "--save-interval", launch.save_interval
    yield "--ckpt-format", "fsdp_dtensor" if launch.layout.zero >= 2 else "torch_dist"
    if launch.saves_in_background:
        yield ("--async-save",)
    yield ("--exit-signal-handler",)
    yield ("--log-throughput",)
