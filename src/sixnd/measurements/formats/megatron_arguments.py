"""The layout and the software in Megatron-LM's argument dump, and in GPT-NeoX's."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from sixnd.architecture.megatron import Arguments, shape_of
from sixnd.measurements.speed import product

_SIZES = {
    "world_size": "gpus",
    "seq_length": "seq_len",
    "global_batch_size": "global_batch",
    "micro_batch_size": "micro_batch",
    "tensor_model_parallel_size": "tp",
    "pipeline_model_parallel_size": "pp",
    "virtual_pipeline_model_parallel_size": "vp",
    "context_parallel_size": "cp",
    "expert_model_parallel_size": "ep",
    "train_samples": "total_samples",
}
_NEOX_NAMES = {
    "global_num_gpus": "world_size",
    "train_batch_size": "global_batch_size",
    "train_micro_batch_size_per_gpu": "micro_batch_size",
    "model_parallel_size": "tensor_model_parallel_size",
    "pipe_parallel_size": "pipeline_model_parallel_size",
    "intermediate_size": "ffn_hidden_size",
    "num_kv_heads": "num_key_value_heads",
    "no_weight_tying": "untie_embeddings_and_output_weights",
}


def from_neox(printed: Mapping[str, str]) -> dict[str, str]:
    """GPT-NeoX's arguments under Megatron-LM's names."""
    args = Arguments(printed)
    renamed = {_NEOX_NAMES.get(name, name): value for name, value in printed.items()}
    if "glu" in args.text("activation") or (args.size("moe_num_experts") or 1) > 1:
        renamed.pop("hidden_size", None)  # the widths of these differ from version to version
    is_learned = args.text("pos_emb") in ("", "learned")
    return renamed | {
        "deepspeed": "True",
        "num_experts": "None",
        "pipeline_model_parallel_size": str(args.size("pipe_parallel_size") or 1),  # 0 is off
        "bf16": str(args.text("precision") == "bfloat16"),
        "fp16": str(args.text("precision") == "fp16"),
        "use_flash_attn": str("flash" in args.text("attention_config")),
        "normalization": "RMSNorm" if "rms" in args.text("norm") else "LayerNorm",
        "position_embedding_type": "learned_absolute" if is_learned else "rope",
    }


def facts_of(printed: Mapping[str, str]) -> dict[str, Any]:
    return dict(_facts(tuple(printed.items())))


@lru_cache(maxsize=4)  # every launch repeats the dump
def _facts(printed: tuple[tuple[str, str], ...]) -> dict[str, Any]:
    args = Arguments(dict(printed))
    facts: dict[str, Any] = {name: args.size(printed) for printed, name in _SIZES.items()}
    if facts["tp"] and facts["pp"]:
        facts |= {name: facts[name] or 1 for name in ("vp", "cp", "ep")}
        weight_shards = args.size("gtp_weight_remat_size") or 1
        replica = facts["tp"] * facts["pp"] * facts["cp"] * weight_shards
        replicas = args.size("data_parallel_size")
        facts["gpus"] = facts["gpus"] or product(replica, replicas)
        if (facts["gpus"] or 0) % (replica * (replicas or 1)):
            facts["gpus"] = None
        facts |= _layout(args)
        shards = facts["tp"] * facts["pp"] * facts["ep"] * weight_shards
        facts["has_one_shard"] = shards == 1 and facts["zero"] < 3
    facts |= _recipe(args)
    if args.size("num_experts"):
        facts |= _expert_settings(args)
        facts["etp"] = args.size("expert_tensor_parallel_size") or facts["tp"]
    facts["shape"] = shape_of(args)
    facts["has_unknown_layers"] = bool(args.size("num_layers") and not facts["shape"]) or None
    return {name: fact for name, fact in facts.items() if fact is not None}


def _layout(args: Arguments) -> dict[str, Any]:
    zero = 1 if args.switch("use_distributed_optimizer") else 0
    if any(map(args.switch, ("use_torch_fsdp2", "use_custom_fsdp", "use_megatron_fsdp"))):
        strategies = {"no_shard": 0, "optim": 1, "optim_grads": 2}
        is_torch = args.switch("use_torch_fsdp2")
        zero = 3 if is_torch else strategies.get(args.text("data_parallel_sharding_strategy"), 3)
    elif args.switch("deepspeed"):
        zero = min(args.size("zero_stage") or 0, 3)
    granularity = args.text("recompute_granularity")
    recompute = granularity if granularity in ("full", "selective") else "none"
    if args.text("checkpoint_activations") or args.text("activations_checkpoint_method"):
        recompute = "full"
    if recompute == "full" and args.text("recompute_method") == "block":
        chunks = args.size("pipeline_model_parallel_size") or 1
        chunks *= args.size("virtual_pipeline_model_parallel_size") or 1
        share = (args.size("recompute_num_layers") or 1) * chunks / (args.size("num_layers") or 1)
        recompute = "full" if share > 0.75 else "half" if share >= 0.25 else "none"
    return {
        "zero": zero,
        "recompute": recompute,
        "sequence_parallel": bool(args.switch("sequence_parallel")),
    }


def _recipe(args: Arguments) -> dict[str, Any]:
    precision = "fp16" if args.switch("fp16") else "bf16" if args.switch("bf16") else None
    scaling = args.text("fp8_recipe")
    if args.text("fp4"):
        precision = "nvfp4"
    elif args.text("fp8") or args.text("fp8_hybrid") or args.text("fp8_e4m3"):
        precision = "mxfp8" if scaling == "mxfp8" else "fp8"
    is_fused = args.switch("use_flash_attn") or args.switch("use_flash_attn_v2")
    if args.text("transformer_impl") == "transformer_engine":
        is_fused = "unfused" not in args.text("attention_backend")
    has_graphs = args.switch("enable_cuda_graph") or args.text("cuda_graph_impl") not in (
        "",
        "none",
    )
    fp32_gradients = args.switch("accumulate_allreduce_grads_in_fp32")
    return {
        "framework": "deepspeed" if args.switch("deepspeed") else "megatron",
        "precision": precision,
        "fp8_recipe": "blockwise" if precision == "fp8" and scaling == "blockwise" else None,
        "attention": "flash" if is_fused else None,
        "tp_overlap": args.switch("tp_comm_overlap"),
        "cuda_graphs": has_graphs or None,
        "grad_bytes": None if fp32_gradients is None else 4 if fp32_gradients else 2,
        "loss_kernel": "fused" if args.switch("cross_entropy_loss_fusion") else None,
        "optimizer_offload": args.switch("optimizer_cpu_offload") or None,
    }


def _expert_settings(args: Arguments) -> dict[str, Any]:
    dispatchers = {"flex": "deepep", "alltoall": "alltoall"}
    return {
        "routing": "balanced" if args.switch("moe_router_force_load_balancing") else "real",
        "dispatcher": dispatchers.get(args.text("moe_token_dispatcher_type")),
        "ep_overlap": args.switch("overlap_moe_expert_parallel_comm"),
    }
