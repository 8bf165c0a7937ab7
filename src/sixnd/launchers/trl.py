"""A plan as a config for TRL's `trl sft` or `trl dpo`."""

from sixnd.launchers import trainer
from sixnd.launchers.base_model import base_model
from sixnd.launchers.launch import Companion, LaunchSpec, Written, servers
from sixnd.launchers.settings import Table, only
from sixnd.launchers.trainer import Keys

SOFTWARE = "trl 1.20.0"
SAVINGS = {"loss_kernel": "chunked"}

_ELSEWHERE = "Export it for Axolotl."
_SETTINGS = {
    "objective": only("sft", "dpo", advice=_ELSEWHERE),
    "precision": only("bf16", "fp16", "fp32", advice="It has bf16, fp16 and fp32."),
    "loss_kernel": only("chunked", advice="It always computes the loss in chunks."),
    "optimizer": only(*(name for name in trainer.OPTIMIZERS if name != "muon"), advice=_ELSEWHERE),
    "weight_dtype": only("bf16", "mixed", "fp32"),
    "tp": only(1, advice=_ELSEWHERE),
    "cp": only(1, advice=_ELSEWHERE),
}


def settings(launch: LaunchSpec) -> Table:
    software = launch.job.software
    table = _SETTINGS | dict(trainer.shared_settings(launch))
    if software.is_quantized and software.precision == "bf16" and software.backend != "deepspeed":
        table["weight_dtype"] = only("bf16", advice="On a quantized base its adapters are in bf16.")
    return table


def write(launch: LaunchSpec) -> Written:
    layout, software = launch.layout, launch.job.software
    model, model_notes = base_model(launch)
    sharding, companions = _sharding(launch)
    sections: dict[str, Keys] = {
        "Model": {
            "model_name_or_path": model,
            "dtype": _dtype(launch),
            "attn_implementation": _attention(launch),
        },
        "Adapters": _adapters(launch) if launch.job.method.trains_adapters else {},
        "Data": {"dataset_name": "data", "max_length": launch.job.seq_len}
        | ({"packing": software.packed} if software.objective == "sft" else {"beta": 0.1}),
        "Batch and length": {
            "per_device_train_batch_size": layout.micro_batch,
            "gradient_accumulation_steps": layout.micro_batches,
            **trainer.length(launch, "num_train_epochs"),
        },
        "Memory and speed": {
            "bf16": software.precision == "bf16",
            "fp16": software.precision == "fp16",
            "optim": trainer.optimizer(launch),
            "gradient_checkpointing": layout.recompute == "full",
            "activation_offloading": software.activation_offload,
            "use_liger_kernel": software.fused_layers,
            "torch_compile": software.compile,
        },
        "Sharding": sharding,
        "Saving": trainer.saving(launch) | _token_count(launch),
    }
    packages = ["flash-attn"] * (_attention(launch) == "flash_attention_2")
    notes = (
        *model_notes,
        "Set dataset_name to your data, and add a learning_rate.",
        *trainer.package_notes(launch, *packages),
    )
    return trainer.recipe(launch, _command(launch), notes, sections, companions)


def _command(launch: LaunchSpec) -> str:
    """TRL starts torchrun with the flags that it does not know."""
    command = f"trl {launch.job.software.objective} --config FILE"
    if not trainer.shard_groups(launch):
        return f"{command} {trainer.torchrun_flags(launch)}"
    command += f" --accelerate_config {_accelerate_file(launch).file_name}"
    meeting = " --main_process_ip $MASTER_ADDR --machine_rank $NODE_RANK"
    return command + meeting * (launch.plan.cluster.nodes > 1)


def _dtype(launch: LaunchSpec) -> str:
    """To load in. The sharding backends make their own FP32 master."""
    software = launch.job.software
    trains_loaded = not launch.job.method.trains_adapters and software.backend in ("ddp", "none")
    if software.precision == "fp32" or (trains_loaded and software.weight_dtype != "bf16"):
        return "float32"
    return "float16" if software.precision == "fp16" else "bfloat16"


def _attention(launch: LaunchSpec) -> str:
    """Between packed examples SDPA needs a mask, which its fast kernel does not take."""
    usual, job = trainer.attention(launch), launch.job
    has_flash = "bf16" not in job.machine.gpu.lacks and job.software.precision != "fp32"
    return "flash_attention_2" if usual == "sdpa" and job.software.packed and has_flash else usual


def _token_count(launch: LaunchSpec) -> Keys:
    """It puts the time in each log line too. It counts padding, which a plan's tokens do not."""
    job = launch.job
    is_padded = not job.software.packed and job.example_len < job.seq_len
    return {} if is_padded else {"include_num_input_tokens_seen": True}


def _adapters(launch: LaunchSpec) -> Keys:
    software, ranks = launch.job.software, trainer.adapter_ranks(launch)
    if set(ranks.values()) != {software.lora_rank}:
        launch.refuse("adapters of several ranks", _ELSEWHERE, "lora_targets")
    keys: Keys = {
        "use_peft": True,
        "lora_r": software.lora_rank,
        "lora_target_modules": "all-linear" if trainer.adapts_everything(launch) else list(ranks),
        "lora_dropout": 0.0,  # or each adapter keeps a mask and a copy of its input
        **trainer.trained_tables(launch),
        **trainer.loads_in(launch),
    }
    if software.frozen_dtype == "nf4":
        keys["use_bnb_nested_quant"] = software.double_quant
        if launch.layout.zero >= 2:  # only floats can be sharded
            keys["bnb_4bit_quant_storage"] = _dtype(launch)
    return keys


def _sharding(launch: LaunchSpec) -> tuple[Keys, tuple[Companion, ...]]:
    backend = launch.job.software.backend
    if backend == "deepspeed":
        file = trainer.deepspeed_file(launch)
        return {"deepspeed": file.file_name}, (file,)
    if backend != "fsdp":
        return {}, ()
    config = {
        "reshard_after_forward": launch.layout.zero == 3,
        "cpu_offload": launch.job.software.param_offload,
        "cpu_ram_efficient_loading": not launch.job.software.is_quantized,
    }
    files = (_accelerate_file(launch),) if trainer.shard_groups(launch) else ()
    return {"fsdp": True, "fsdp_config": config}, files


def _accelerate_file(launch: LaunchSpec) -> Companion:
    """Only it can ask for sharding in groups. The rest of FSDP's settings are the recipe's."""
    (nodes, per_node), groups = servers(launch.plan), trainer.shard_groups(launch)
    config = {
        "compute_environment": "LOCAL_MACHINE",
        "distributed_type": "FSDP",
        "num_machines": nodes,
        "num_processes": launch.layout.gpus,
        "fsdp_config": {
            "fsdp_version": 2,
            "fsdp_reshard_after_forward": launch.layout.zero == 3,
        },
        "parallelism_config": {f"parallelism_config_{key}": size for key, size in groups.items()},
    }
    name = f"accelerate_{nodes}x{per_node}_zero{launch.layout.zero}_in_{groups['dp_shard_size']}"
    return Companion(f"{name}.yaml", trainer.as_yaml(config))
