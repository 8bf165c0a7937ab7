"""A plan as a DeepSpeed config. What belongs to the training script goes under "_sixnd"."""

import json
from collections.abc import Iterator
from typing import Any

from sixnd.errors import printable
from sixnd.launchers.launch import LaunchSpec, Written, summary
from sixnd.launchers.racks import placement_notes
from sixnd.launchers.settings import ANY, Table, assumed, only
from sixnd.messages import Message
from sixnd.scenario.shape import MODEL_AND_SIZES

SOFTWARE = "deepspeed 0.20.3"

_SETTINGS = {
    # In the config.
    "precision": only("bf16", "fp16", advice="It has no FP8 or FP4, only bf16 and fp16."),
    "pipeline_schedule": only("1f1b", advice="It runs 1f1b."),
    "compile": ANY,
    "tp_overlap": ANY,
    "ep_overlap": only(False, advice="Export it for Megatron."),
    "cuda_graphs": only(False),
    "routing": only("real"),
    "dispatcher": only("alltoall", "deepep"),
    "grad_bytes": only(2, 4),
    "activation_offload": ANY,
    "optimizer_offload": ANY,
    "param_offload": ANY,
    "sequence_parallel": only(False, advice=Message("Its own kind is what sixnd calls {--cp}.")),
    # Among the duties of the training script.
    "method": only("full", "lora", "qlora"),
    "attention": only("flash", "unfused"),
    "fused_layers": ANY,
    "loss_kernel": only("plain", "fused", "chunked"),
    "lora_rank": ANY,
    "lora_targets": ANY,
    "train_embeddings": ANY,
    "frozen_dtype": ANY,
    "double_quant": ANY,
    "objective": only("pretrain", "sft", "dpo"),
    "packed": ANY,
    "optimizer": ANY,
}


def settings(launch: LaunchSpec) -> Table:
    table = dict(_SETTINGS)
    if launch.layout.tp > 1:
        advice = "Only Megatron-DeepSpeed combines a pipeline with TP. Export it for Megatron."
        table["pp"] = only(1, advice=advice)
    elif launch.layout.ep > 1:
        table["pp"] = only(1, advice="It would find no experts there, and run without EP.")
    if launch.job.software.optimizer_offload:
        table["optimizer"] = only("adamw", advice="It offloads only AdamW.")
    if launch.job.software.activation_offload:
        table["recompute"] = only("full", advice="It offloads only what recomputation keeps.")
    return table


def write(launch: LaunchSpec) -> Written:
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
        "steps_per_print": launch.log_interval,
        "log_level": "info",  # or it prints no steps
    }
    if _miscounts_batch(launch):
        del config["train_batch_size"]
    if software.optimizer_offload:
        config["zero_optimization"]["offload_optimizer"] = {"device": "cpu", "pin_memory": True}
    if software.param_offload:
        config["zero_optimization"]["offload_param"] = {"device": "cpu", "pin_memory": True}
    if launch.job.optimizer.name != "adamw":
        config["zero_allow_untested_optimizer"] = True
    if software.activation_offload:
        config["activation_checkpointing"] = {"cpu_checkpointing": True}
    if software.compile:
        config["compile"] = {"deepcompile": True}
    config |= _degrees(launch)
    duties = tuple(_duties(launch))
    notes = (*launch.notes, *_notes(launch), *placement_notes(launch.plan))
    config["_sixnd"] = {
        "written_for": SOFTWARE,
        "plan": list(map(printable, summary(launch.plan))),
        "gpus": layout.gpus,
        "seq_len": launch.job.seq_len,
        "steps": launch.plan.work.steps,
        "save_interval_steps": launch.save_interval,
        "checkpoints_kept": launch.plan.scenario.checkpoints_kept,
        "recompute": layout.recompute,
        "inputs": _inputs(launch),
        "the_training_script_must": duties,
        "notes": notes,
    }
    note = "DeepSpeed's config has no keys for the rest. The training script must: "
    text = json.dumps(config, indent=2) + "\n"
    return Written(SOFTWARE, text, (*notes, note + "; ".join(duties) + "."))


def _inputs(launch: LaunchSpec) -> dict[str, Any]:
    """The duties below, as `sixnd check` reads them."""
    given = launch.plan.scenario.given()
    model = {name: given[name] for name in MODEL_AND_SIZES if name in given}
    return (model or {"params": launch.plan.work.params}) | assumed(launch)


def _miscounts_batch(launch: LaunchSpec) -> bool:
    """Without an mpu it takes every GPU for a replica, and with EP it refuses one that has TP."""
    return launch.layout.tp > 1 and launch.layout.ep > 1


def _notes(launch: LaunchSpec) -> Iterator[str]:
    if _miscounts_batch(launch):
        yield (
            f"A step has {launch.layout.global_batch:,} sequences. With both TP and EP, "
            f"DeepSpeed's log gives a batch and a rate that are {launch.layout.tp} times too high."
        )
    if launch.layout.ep > 1 and launch.job.software.dispatcher == "deepep":
        yield f"Beside {SOFTWARE}, it needs DeepEP 2."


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
    lengths = "" if software.packed else "at most "
    yield (
        f"build {printable(job.architecture.name)} with {attention} and a {software.loss_kernel} "
        f"loss, on sequences of {lengths}{job.seq_len:,} tokens"
    )
    if software.objective == "dpo":
        yield "train with DPO, where a batch counts pairs"
    if software.fused_layers:
        yield "use fused kernels for its norms, rotary positions and gated activations"
    if launch.folders.earlier:
        yield f"start from the last weights in checkpoints{launch.folders.earlier}"
    if job.method.trains_adapters:
        twice = "double-quantized " * software.double_quant
        weights = f" over {twice}{software.frozen_dtype} weights"
        targets = printable(software.lora_targets)
        yield f"add rank {software.lora_rank} adapters (targets: {targets}){weights}"
        if software.train_embeddings:
            yield "train the embedding and the head too"
    if layout.zero == 3:
        how = " without this config" * (layout.tp > 1)  # Init would miscount the replicas
        yield f"create it under deepspeed.zero.Init{how}, so that no GPU holds all of it"
    if layout.tp > 1 and not _miscounts_batch(launch):
        yield (
            f"call deepspeed.utils.groups._init_tp_mesh_device({layout.tp}), and pass that "
            "module to deepspeed.initialize as mpu"
        )
    if layout.cp > 1:
        yield (
            f"split each sequence over {layout.cp} GPUs, and pass the result of "
            "UlyssesSPAttentionHF.register_with_transformers to deepspeed.initialize as mpu"
        )
    if layout.pp > 1:
        sizes = ", ".join(map(str, launch.layers_per_chunk))
        yield f"make it a PipelineModule of {layout.pp} stages, with {sizes} layers"
    if software.activation_offload:
        yield (
            "call deepspeed.checkpointing.configure with this config, and recompute each layer "
            "with deepspeed.checkpointing.checkpoint, as PyTorch's own would not offload"
        )
    elif layout.recompute != "none":
        yield f"turn on {layout.recompute} recomputation (activation checkpointing)"
    kind = "DeepSpeedCPUAdam" if software.optimizer_offload else job.optimizer.name
    optimizer = f"the optimizer ({kind})"
    if layout.ep > 1:  # the experts' parameters are made during that call
        yield (
            f"pass deepspeed.initialize a function that creates {optimizer} from "
            "deepspeed.moe.utils.configure_moe_param_groups(parameters)"
        )
    else:
        yield f"create {optimizer}"
    if software.compile:
        yield "call engine.compile()"
    yield f"run {launch.plan.work.steps:,} steps"
    mode, kept = launch.plan.scenario.checkpoint_mode, launch.plan.scenario.checkpoints_kept
    where = f" in checkpoints{launch.folders.own}" if launch.folders.own else ""
    yield f"save every {launch.save_interval:,} steps ({mode}){where}, and keep {kept:,} saves"
