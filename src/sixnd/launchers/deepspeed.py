"""A plan as a DeepSpeed config. What belongs to the training script goes under "_sixnd"."""

import json
from collections.abc import Iterator
from typing import Any

from sixnd.errors import printable
from sixnd.launchers.launch import LaunchSpec, Written, summary

SOFTWARE = "deepspeed 0.20.3"


def write(launch: LaunchSpec) -> Written:
    _check_recipe(launch)
    layout, software = launch.layout, launch.job.software
    is_fp16 = software.precision == "fp16"
    config: dict[str, Any] = {
        "train_batch_size": layout.global_batch,
        "train_micro_batch_size_per_gpu": layout.micro_batch,
        "gradient_accumulation_steps": layout.micro_batches,
        software.precision: {"enabled": True},
        "data_types": {
            "grad_accum_dtype": "fp32"
            if software.grad_bytes == 4
            else "fp16"
            if is_fp16
            else "bf16"
        },
        "zero_optimization": {"stage": layout.zero, "overlap_comm": layout.pp == 1},
    }
    if software.optimizer_offload:
        config["zero_optimization"]["offload_optimizer"] = {"device": "cpu", "pin_memory": True}
    if software.activation_offload:
        config["activation_checkpointing"] = {"cpu_checkpointing": True}
    if software.compile:
        config["compile"] = {"deepcompile": True}
    config |= _degrees(launch)
    duties = tuple(_duties(launch))
    config["_sixnd"] = {
        "written_for": SOFTWARE,
        "plan": list(map(printable, summary(launch.plan))),
        "gpus": layout.gpus,
        "seq_len": launch.job.seq_len,
        "steps": launch.plan.work.steps,
        "save_interval_steps": launch.save_interval,
        "checkpoints_kept": launch.plan.scenario.checkpoints_kept,
        "recompute": layout.recompute,
        "the_training_script_must": duties,
    }
    note = "DeepSpeed's config has no keys for the rest. The training script must: "
    return Written(json.dumps(config, indent=2) + "\n", (note + "; ".join(duties) + ".",))


def _check_recipe(launch: LaunchSpec) -> None:
    software, layout = launch.job.software, launch.layout
    if software.precision not in ("bf16", "fp16"):
        launch.refuse(
            f"training in {software.precision.upper()}", "It has bf16 and fp16.", "precision"
        )
    launch.refuse_settings({"cuda_graphs": True})
    launch.refuse_schedules_but_1f1b()
    if launch.job.architecture.is_moe:
        launch.refuse_settings({"routing": "balanced"})
    if layout.ep > 1:
        launch.refuse_settings({"ep_overlap": True}, "Export it for Megatron.")
    if layout.zero == 0:
        launch.refuse_settings({"grad_bytes": 4}, "FP32 gradients need --zero 1 or more.")
    if layout.sequence_parallel:
        advice = "Its own sequence parallelism is what sixnd calls --cp."
        launch.refuse("sequence parallelism within TP", advice, "sequence_parallel")
    if software.activation_offload and layout.recompute == "none":
        advice = "Add --recompute full."
        launch.refuse("activation offload without recomputation", advice, "activation_offload")


def _degrees(launch: LaunchSpec) -> dict[str, Any]:
    layout, software = launch.layout, launch.job.software
    degrees: dict[str, Any] = {}
    if layout.tp > 1:
        degrees["tensor_parallel"] = {
            "autotp_size": layout.tp,
            "tp_overlap_comm": bool(software.tp_overlap),
        }
    if layout.pp > 1:
        degrees["pipeline"] = {"stages": layout.pp}
    if layout.cp > 1:
        degrees["sequence_parallel_size"] = layout.cp
    if layout.ep > 1:
        degrees["expert_parallel"] = {"enabled": True, "autoep_size": layout.ep}
        if software.dispatcher == "deepep":
            tokens = layout.micro_batch * launch.job.seq_len
            degrees["expert_parallel"] |= {
                "comm_backend": "deepep",
                "comm_max_tokens_per_rank": tokens,
            }
    return degrees


def _duties(launch: LaunchSpec) -> Iterator[str]:
    job, layout, software = launch.job, launch.layout, launch.job.software
    attention = "a fused attention kernel" if software.attention == "flash" else "unfused attention"
    yield (
        f"build {printable(job.architecture.name)} with {attention} and a {software.loss_kernel} "
        f"loss, on sequences of {job.seq_len:,} tokens"
    )
    if job.method.trains_adapters:
        weights = " over 4-bit weights" if software.is_quantized else ""
        targets = printable(software.lora_targets)
        yield f"add rank {software.lora_rank} adapters (targets: {targets}){weights}"
    if layout.zero == 3:
        yield "create it under deepspeed.zero.Init, so that no GPU holds all of it"
    if layout.cp > 1:
        yield f"split each sequence over {layout.cp} GPUs with Ulysses attention"
    if layout.pp > 1:
        sizes = ", ".join(map(str, launch.layers_per_chunk))
        yield f"make it a PipelineModule of {layout.pp} stages, with {sizes} layers"
    if layout.recompute != "none":
        yield f"turn on {layout.recompute} recomputation (activation checkpointing)"
    yield "create the optimizer" + (" (DeepSpeedCPUAdam)" if software.optimizer_offload else "")
    if software.compile:
        yield "call engine.compile()"
    yield f"run {launch.plan.work.steps:,} steps"
    mode, kept = launch.plan.scenario.checkpoint_mode, launch.plan.scenario.checkpoints_kept
    yield f"save every {launch.save_interval:,} steps ({mode}), and keep {kept:,} of the saves"
