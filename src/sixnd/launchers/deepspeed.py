"""A plan as a DeepSpeed config. What belongs to the training script goes under "_sixnd"."""

import json
from collections.abc import Iterator
from typing import Any

from sixnd.errors import printable
from sixnd.launchers.launch import LaunchSpec, Written, summary

SOFTWARE = "deepspeed 0.20.3"


def write(launch: LaunchSpec) -> Written:
    _check_recipe(launch)
    layout, recipe = launch.layout, launch.job.recipe
    is_fp16 = recipe.precision == "fp16"
    config: dict[str, Any] = {
        "train_batch_size": layout.global_batch,
        "train_micro_batch_size_per_gpu": layout.micro_batch,
        "gradient_accumulation_steps": layout.micro_batches,
        recipe.precision: {"enabled": True},
        "data_types": {
            "grad_accum_dtype": "fp32" if recipe.grad_bytes == 4 else "fp16" if is_fp16 else "bf16"
        },
        "zero_optimization": {"stage": layout.zero, "overlap_comm": layout.pp == 1},
    }
    if recipe.optimizer_offload:
        config["zero_optimization"]["offload_optimizer"] = {"device": "cpu", "pin_memory": True}
    if recipe.activation_offload:
        config["activation_checkpointing"] = {"cpu_checkpointing": True}
    if recipe.compile:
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
    recipe, layout = launch.job.recipe, launch.layout
    if recipe.precision not in ("bf16", "fp16"):
        launch.refuse(
            f"training in {recipe.precision.upper()}", "It has bf16 and fp16.", "precision"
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
    if recipe.activation_offload and layout.recompute == "none":
        advice = "Add --recompute full."
        launch.refuse("activation offload without recomputation", advice, "activation_offload")


def _degrees(launch: LaunchSpec) -> dict[str, Any]:
    layout, recipe = launch.layout, launch.job.recipe
    degrees: dict[str, Any] = {}
    if layout.tp > 1:
        degrees["tensor_parallel"] = {
            "autotp_size": layout.tp,
            "tp_overlap_comm": bool(recipe.tp_overlap),
        }
    if layout.pp > 1:
        degrees["pipeline"] = {"stages": layout.pp}
    if layout.cp > 1:
        degrees["sequence_parallel_size"] = layout.cp
    if layout.ep > 1:
        degrees["expert_parallel"] = {"enabled": True, "autoep_size": layout.ep}
        if recipe.dispatcher == "deepep":
            tokens = layout.micro_batch * launch.job.seq_len
            degrees["expert_parallel"] |= {
                "comm_backend": "deepep",
                "comm_max_tokens_per_rank": tokens,
            }
    return degrees


def _duties(launch: LaunchSpec) -> Iterator[str]:
    job, layout, recipe = launch.job, launch.layout, launch.job.recipe
    attention = "a fused attention kernel" if recipe.attention == "flash" else "unfused attention"
    yield (
        f"build {printable(job.architecture.name)} with {attention} and a {recipe.loss_kernel} "
        f"loss, on sequences of {job.seq_len:,} tokens"
    )
    if recipe.method != "full":
        weights = " over 4-bit weights" if recipe.method == "qlora" else ""
        targets = printable(recipe.lora_targets)
        yield f"add rank {recipe.lora_rank} adapters (targets: {targets}){weights}"
    if layout.zero == 3:
        yield "create it under deepspeed.zero.Init, so that no GPU holds all of it"
    if layout.cp > 1:
        yield f"split each sequence over {layout.cp} GPUs with Ulysses attention"
    if layout.pp > 1:
        sizes = ", ".join(map(str, launch.layers_per_chunk))
        yield f"make it a PipelineModule of {layout.pp} stages, with {sizes} layers"
    if layout.recompute != "none":
        yield f"turn on {layout.recompute} recomputation (activation checkpointing)"
    yield "create the optimizer" + (" (DeepSpeedCPUAdam)" if recipe.optimizer_offload else "")
    if recipe.compile:
        yield "call engine.compile()"
    yield f"run {launch.plan.work.steps:,} steps"
    mode, kept = launch.plan.scenario.checkpoint_mode, launch.plan.scenario.checkpoints_kept
    yield f"save every {launch.save_interval:,} steps ({mode}), and keep {kept:,} of the saves"
