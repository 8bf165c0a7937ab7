"""A plan as a config for `axolotl train`."""

from collections.abc import Iterator

from sixnd.launchers import trainer
from sixnd.launchers.base_model import base_model
from sixnd.launchers.launch import Companion, LaunchSpec, Written
from sixnd.launchers.settings import Table, Values, only
from sixnd.launchers.trainer import Keys

SOFTWARE = "axolotl 0.21.0"

_SETTINGS = {
    "objective": only("sft", "dpo", "pretrain"),
    "precision": only("bf16", "fp16", "fp32", "fp8", advice="It has bf16, fp16, fp32 and fp8."),
    "fp8_recipe": only("tensorwise"),
    "loss_kernel": only("plain", "fused", "chunked"),
    "optimizer": only(*trainer.OPTIMIZERS),
    "weight_dtype": only("bf16", advice="Unless it shards them, it trains weights in 16 bits."),
}
_DATA: dict[str, Keys] = {
    "sft": {"datasets": [{"path": "data.jsonl", "type": "chat_template"}]},
    "dpo": {"rl": "dpo", "datasets": [{"path": "data.jsonl", "type": "chat_template.default"}]},
    "pretrain": {"pretraining_dataset": [{"path": "data", "type": "pretrain"}]},
}
_LIGER_LAYERS = ("liger_rope", "liger_rms_norm", "liger_glu_activation")
_LIGER_LOSSES = {"fused": "liger_cross_entropy", "chunked": "liger_fused_linear_cross_entropy"}
_LEARNING_RATE = 2e-5  # a placeholder, unsourced: Axolotl does not start without one


def settings(launch: LaunchSpec) -> Table:
    return _SETTINGS | dict(trainer.shared_settings(launch)) | dict(_limits(launch))


def _limits(launch: LaunchSpec) -> Iterator[tuple[str, Values]]:
    job, software = launch.job, launch.job.software
    is_ddp = software.backend in ("ddp", "none")
    if job.method.trains_adapters and is_ddp and software.precision in ("bf16", "fp8"):
        yield "weight_dtype", only("fp32", "mixed", "bf16")
    if not job.method.trains_adapters and is_ddp and software.precision == "fp16":
        yield "weight_dtype", only("mixed")
        yield "backend", only("deepspeed", advice="It would load FP16 weights with no master.")
    if software.activation_offload:
        yield "recompute", only("full", advice="It offloads only what recomputation keeps.")
    if software.objective == "dpo":
        yield "loss_kernel", only("plain", advice="Liger's losses are for the next token.")
        if trainer.loads_in(launch) and software.backend == "fsdp":
            yield "backend", only("deepspeed", advice="Its FSDP has no DPO on a quantized base.")
    if job.optimizer.name == "muon" and software.backend == "deepspeed":
        yield "backend", only("fsdp", advice="It has no Muon under DeepSpeed.")
    if "8bit" in job.optimizer.name:
        yield "tp", only(1, advice="It has no TP with an 8-bit optimizer.")
    if software.attention == "unfused" or launch.layout.shard_size % launch.layout.cp:
        yield "cp", only(1, advice="It needs fused attention, and shards across all of CP.")


def write(launch: LaunchSpec) -> Written:
    job, layout, software = launch.job, launch.layout, launch.job.software
    model, model_notes = base_model(launch)
    sharding, companions = _sharding(launch)
    steps = {"max_steps": launch.plan.work.steps}  # a stream of text has no epochs
    sections: dict[str, Keys] = {
        "Model": {"base_model": model, "attn_implementation": trainer.attention(launch)},
        "Adapters": _adapters(launch) if job.method.trains_adapters else {},
        "Data": {
            **_DATA[software.objective],
            "sequence_len": job.seq_len,
            "sample_packing": software.packed,
            "pad_to_sequence_len": software.packed,
        },
        "Batch and length": {
            "micro_batch_size": layout.micro_batch,
            "gradient_accumulation_steps": layout.micro_batches,
            **(trainer.length(launch, "num_epochs") if job.is_fine_tune else steps),
            "learning_rate": _LEARNING_RATE,
        },
        "Memory and speed": {
            "bf16": software.precision in ("bf16", "fp8"),
            "fp16": software.precision == "fp16",
            **({"fp8": True} if software.precision == "fp8" else {}),
            "optimizer": trainer.optimizer(launch),
            "gradient_checkpointing": layout.recompute == "full",
            "activation_offloading": software.activation_offload,
            "torch_compile": software.compile,
            **_liger(launch),
        },
        "Sharding": sharding | _degrees(launch),
        "Saving": trainer.saving(launch),
    }
    command = f"axolotl train FILE --launcher torchrun -- {trainer.torchrun_flags(launch)}"
    notes = (
        *model_notes,
        "The data and the learning rate are placeholders: set yours.",
        *(["Install Axolotl with its deepspeed extra."] if companions else []),
    )
    return trainer.recipe(launch, command, notes, sections, companions)


def _adapters(launch: LaunchSpec) -> Keys:
    software, ranks = launch.job.software, trainer.adapter_ranks(launch)
    keys: Keys = {
        "adapter": "qlora" if software.frozen_dtype == "nf4" else "lora",
        "lora_r": software.lora_rank,
        "lora_alpha": software.lora_rank,  # a scale of 1
        **trainer.trained_tables(launch),
        **trainer.loads_in(launch),
    }
    if trainer.adapts_everything(launch):
        keys["lora_target_linear"] = True
    else:
        keys["lora_target_modules"] = list(ranks)
    if others := {name: rank for name, rank in ranks.items() if rank != software.lora_rank}:
        keys["lora_rank_pattern"] = others
    if software.weight_dtype == "bf16":
        keys["peft_autocast_adapter_dtype"] = False
    if software.frozen_dtype == "nf4":
        keys["bnb_config_kwargs"] = {"bnb_4bit_use_double_quant": software.double_quant}
        keys["embeddings_skip_upcast"] = True
    if software.frozen_dtype == "int4":
        keys["gptq"] = True
    return keys


def _liger(launch: LaunchSpec) -> Keys:
    software = launch.job.software
    kernels = [*_LIGER_LAYERS * software.fused_layers]
    if software.loss_kernel in _LIGER_LOSSES:
        kernels.append(_LIGER_LOSSES[software.loss_kernel])
    plugin = {"plugins": ["axolotl.integrations.liger.LigerPlugin"]}
    return plugin | dict.fromkeys(kernels, True) if kernels else {}


def _sharding(launch: LaunchSpec) -> tuple[Keys, tuple[Companion, ...]]:
    software = launch.job.software
    if software.backend == "deepspeed":
        file = trainer.deepspeed_file(launch)
        return {"deepspeed": file.file_name}, (file,)
    if software.backend != "fsdp":
        return {}, ()
    config = {
        "auto_wrap_policy": "TRANSFORMER_BASED_WRAP",
        "reshard_after_forward": launch.layout.zero == 3,
        "offload_params": software.param_offload,
        "cpu_ram_efficient_loading": software.frozen_dtype in ("bf16", "fp32", "nf4"),
    }
    return {"fsdp_version": 2, "fsdp_config": config, **trainer.shard_groups(launch)}, ()


def _degrees(launch: LaunchSpec) -> Keys:
    sizes = {"tensor_parallel_size": launch.layout.tp, "context_parallel_size": launch.layout.cp}
    return {key: size for key, size in sizes.items() if size > 1}
