"""What TRL and Axolotl share: both drive transformers' Trainer from a YAML file."""

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeAlias

import yaml

from sixnd.architecture.blocks import Attention
from sixnd.architecture.targets import adaptable_layers, adapted, short_name, targets_in
from sixnd.frameworks.rules import layers_of
from sixnd.launchers.base_model import CHECKPOINTS
from sixnd.launchers.launch import Companion, LaunchSpec, Written, header, servers
from sixnd.launchers.settings import ANY, Table, Values, default_of, only
from sixnd.launchers.shell import RENDEZVOUS_PORT
from sixnd.units import listed

Keys: TypeAlias = dict[str, Any]

OPTIMIZERS = {
    "adamw": "adamw_torch_fused",
    "adamw-8bit": "adamw_8bit",
    "paged-adamw": "paged_adamw_32bit",
    "paged-adamw-8bit": "paged_adamw_8bit",
    "adafactor": "adafactor",
    "sgd": "sgd",
    "muon": "muon",
}
_EMBEDDINGS = {"gpt2": "wte", "mpt": "wte", "bloom": "word_embeddings", "nemotron_h": "embeddings"}
_SETTINGS = {
    "method": only("full", "lora", "qlora"),
    "attention": only("flash", "unfused"),
    "compile": ANY,
    "fused_layers": ANY,
    "activation_offload": ANY,
    "optimizer_offload": ANY,
    "param_offload": ANY,
    "backend": only("ddp", "fsdp", "deepspeed", "none"),
    "packed": ANY,
    "lora_rank": ANY,
    "lora_targets": ANY,
    "train_embeddings": ANY,
    "double_quant": ANY,
    "upcast": only("none", advice="It keeps the layers beside a quantized base in 16 bits."),
    "recompute": only("full", "none", advice="It recomputes every layer, or none."),
    "ep": only(1, advice="Export it for Megatron."),
    "sequence_parallel": only(False),
}


def shared_settings(launch: LaunchSpec) -> Table:
    return _SETTINGS | dict(_limits(launch))


def _limits(launch: LaunchSpec) -> Iterator[tuple[str, Values]]:
    job, layout, software = launch.job, launch.layout, launch.job.software
    follows = "That follows from the precision, the weights and the backend."
    yield "autocast", only(software.precision != "fp32", advice=follows)
    if software.backend == "deepspeed":
        yield "grad_bytes", only(2, 4)
        yield "shard_size", only(layout.dp * layout.cp, advice="DeepSpeed shards over all GPUs.")
        if software.optimizer_offload:
            yield "optimizer", only("adamw", advice="DeepSpeed offloads only AdamW.")
    else:
        yield "grad_bytes", only(default_of(launch, "grad_bytes"), advice=follows)
    if software.backend == "fsdp":
        yield "zero", only(3, 2, advice="FSDP2 always shards.")
    if software.backend == "none" and layout.gpus > 1:
        yield "backend", only("ddp", advice="It starts a process on each GPU.")
    if software.backend == "none" and software.optimizer_offload:
        yield "backend", only("deepspeed", advice="It offloads only under DeepSpeed or FSDP.")
    if software.objective == "dpo":
        yield "packed", only(False, advice="It does not pack pairs.")
    if launch.save_interval < launch.plan.work.steps:
        yield "checkpoint_mode", only("blocking", advice="The Trainer waits for each save.")
    if stored := stored_dtype(launch):
        yield "frozen_dtype", only(stored, advice=f"The checkpoint is in {stored}.")
    else:
        advice = "It loads bf16, nf4 or int8, or a checkpoint that is already quantized."
        whole = "fp32" if software.precision == "fp32" else "bf16"
        yield "frozen_dtype", only(whole, "nf4", "int8", advice=advice)
    if software.precision == "fp32":
        yield "weight_dtype", only("fp32")
        yield "upcast", only("all")
    elif job.method.trains_adapters and software.backend != "deepspeed":
        yield "weight_dtype", only("fp32", "mixed", advice="PEFT keeps adapters in FP32.")
    elif software.backend in ("fsdp", "deepspeed"):
        yield "weight_dtype", only("mixed", advice="Sharded weights have an FP32 master.")


def stored_dtype(launch: LaunchSpec) -> str | None:
    """Of a checkpoint that is quantized."""
    return dict(launch.job.architecture.settings).get("frozen_dtype")


def loads_in(launch: LaunchSpec) -> Keys:
    """bitsandbytes quantizes the frozen weights as they are loaded."""
    key = {"nf4": "load_in_4bit", "int8": "load_in_8bit"}.get(launch.job.software.frozen_dtype)
    return {key: True} if key else {}


def attention(launch: LaunchSpec) -> str:
    if launch.job.software.attention == "unfused":
        return "eager"
    has_sinks = any(layer.sinks for layer in layers_of(launch.job.architecture, Attention))
    return "flex_attention" if has_sinks else "sdpa"


def optimizer(launch: LaunchSpec) -> str:
    """That of bitsandbytes does not take FSDP2's tensors, and torchao's does."""
    name = launch.job.optimizer.name
    is_torchao = name == "adamw-8bit" and launch.job.software.backend == "fsdp"
    return "adamw_torch_8bit" if is_torchao else OPTIMIZERS[name]


def adapter_ranks(launch: LaunchSpec) -> dict[str, int]:
    """Each module that gets an adapter, with its rank."""
    software = launch.job.software
    targets = targets_in(software.lora_targets)
    layers = adaptable_layers(launch.job.architecture)
    names = (module.name for layer in layers for module in adapted(layer, targets))
    return {name: targets.get(short_name(name)) or software.lora_rank for name in names}


def adapts_everything(launch: LaunchSpec) -> bool:
    return "all" in targets_in(launch.job.software.lora_targets)


def trained_tables(launch: LaunchSpec) -> Keys:
    embedding = _EMBEDDINGS.get(launch.job.architecture.family, "embed_tokens")
    is_trained = launch.job.software.train_embeddings
    return {"lora_modules_to_save": [embedding, "lm_head"]} if is_trained else {}


def length(launch: LaunchSpec, epochs_key: str) -> Keys:
    """Epochs where the plan counts examples, so that the real data decides the steps."""
    work = launch.plan.work
    if work.epochs is None:
        return {"max_steps": work.steps}
    return {epochs_key: int(work.epochs) if work.epochs % 1 == 0 else work.epochs}


def saving(launch: LaunchSpec) -> Keys:
    return {
        "output_dir": CHECKPOINTS + launch.folders.own,
        "logging_steps": launch.log_interval,
        "save_strategy": "steps",
        "save_steps": launch.save_interval,
        "save_total_limit": launch.plan.scenario.checkpoints_kept,
    }


def shard_groups(launch: LaunchSpec) -> Keys:
    """Accelerate's mesh, in which CP's ranks shard too."""
    layout = launch.layout
    if not layout.zero or layout.shard_size == layout.dp * layout.cp:
        return {}
    shards = layout.shard_size // layout.cp
    return {"dp_replicate_size": layout.dp // shards, "dp_shard_size": shards}


def deepspeed_file(launch: LaunchSpec) -> Companion:
    """The Trainer fills in each "auto". The name tells the contents, so jobs can share it."""
    zero, software = launch.layout.zero, launch.job.software
    sharding: Keys = {"stage": zero, "overlap_comm": False, "reduce_bucket_size": "auto"}
    config: Keys = {"zero_optimization": sharding}
    words = [f"ds_zero{zero}"]
    if zero == 3:
        sharding["stage3_prefetch_bucket_size"] = "auto"
        sharding["stage3_param_persistence_threshold"] = "auto"
        sharding["stage3_gather_16bit_weights_on_model_save"] = True
    for part in ("optimizer", "param"):
        if getattr(software, f"{part}_offload"):
            sharding[f"offload_{part}"] = {"device": "cpu", "pin_memory": True}
            words.append(f"cpu_{part}")
    if software.grad_bytes == 4:
        config["data_types"] = {"grad_accum_dtype": "fp32"}
        words.append("fp32_grads")
    config |= {precision: {"enabled": "auto"} for precision in ("bf16", "fp16")}
    batch = ("train_batch_size", "train_micro_batch_size_per_gpu", "gradient_accumulation_steps")
    config |= dict.fromkeys((*batch, "gradient_clipping"), "auto")
    return Companion("_".join(words) + ".json", json.dumps(config, indent=2) + "\n")


def torchrun_flags(launch: LaunchSpec) -> str:
    nodes, per_node = servers(launch.plan)
    meeting = (
        f" --nnodes {nodes} --rdzv_backend c10d --rdzv_endpoint $MASTER_ADDR:{RENDEZVOUS_PORT}"
    )
    return f"--nproc_per_node {per_node}" + meeting * (nodes > 1)


def package_notes(launch: LaunchSpec, *more: str) -> Iterator[str]:
    software, name = launch.job.software, optimizer(launch)
    needs = {
        "peft": launch.job.method.trains_adapters,
        "bitsandbytes": loads_in(launch) or name.startswith(("paged", "adamw_8bit")),
        "torchao": name == "adamw_torch_8bit",
        "deepspeed": software.backend == "deepspeed",
        "liger-kernel": software.fused_layers,
    }
    if packages := [*filter(needs.get, needs), *more]:
        yield f"Beside {launch.target}, it needs {listed(packages)}."


def as_yaml(keys: Keys) -> str:
    return yaml.safe_dump(keys, sort_keys=False, allow_unicode=True)


def recipe(
    launch: LaunchSpec,
    command: str,
    notes: Iterable[str],
    sections: Mapping[str, Keys],
    companions: tuple[Companion, ...],
) -> Written:
    """`command` starts it, and calls it FILE."""
    start = "Start it" + " on every node" * (launch.plan.cluster.nodes > 1) + ", in its folder:"
    notes = (*launch.notes, *notes)
    parts = [f"# {title}\n{as_yaml(keys)}" for title, keys in sections.items() if keys]
    top = f"""\
# Written by sixnd for {launch.target}.
{header(launch.plan, notes)}
#
# {start}
#   {command}
"""
    return Written(
        launch.target, "\n".join([top, *parts]), (*notes, f"{start} {command}"), companions
    )
