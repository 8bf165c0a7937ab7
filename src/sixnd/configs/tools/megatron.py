"""Megatron-LM's flags, made into the arguments that it prints at start, and read as a log's are."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

from sixnd.architecture import megatron as shapes
from sixnd.architecture.load import load_preset
from sixnd.architecture.presets import preset_at
from sixnd.configs.keys import FlagValues, Keys, Setting
from sixnd.configs.recipe import NewKeys, Recipe, Settings, Tool, fixed, held
from sixnd.configs.tools import deepspeed
from sixnd.configs.unknown import known_end
from sixnd.measurements.formats.megatron_arguments import facts_of
from sixnd.messages import Message

DEFAULTS = {
    "tensor_model_parallel_size": 1,
    "pipeline_model_parallel_size": 1,
    "context_parallel_size": 1,
    "expert_model_parallel_size": 1,
    "normalization": "LayerNorm",
    "position_embedding_type": "learned_absolute",
    "attention_dropout": 0.1,
    "hidden_dropout": 0.1,
    "num_query_groups": 1,
    "kv_lora_rank": 32,
    "qk_head_dim": 128,
    "qk_pos_emb_head_dim": 64,
    "v_head_dim": 128,
    "transformer_impl": "transformer_engine",
    "moe_token_dispatcher_type": "alltoall",
    "optimizer": "adam",
}
_SIZES = {
    "seq_len": ("seq_length", "encoder_seq_length"),
    "micro_batch": ("micro_batch_size",),
    "global_batch": ("global_batch_size",),
    "tp": ("tensor_model_parallel_size",),
    "pp": ("pipeline_model_parallel_size",),
    "cp": ("context_parallel_size", "ds_sequence_parallel_size"),
    "ep": ("expert_model_parallel_size", "moe_expert_parallel_size"),
}
# The flags that decide each of the other inputs. The first that is there is named as its source.
_DECIDED_BY = {
    "zero": (
        "use_megatron_fsdp",
        "use_torch_fsdp2",
        "use_custom_fsdp",
        "zero_stage",
        "use_distributed_optimizer",
        "data_parallel_sharding_strategy",
    ),
    "recompute": (
        "recompute_granularity",
        "recompute_activations",
        "checkpoint_activations",
        "activations_checkpoint_method",
        "recompute_method",
        "recompute_num_layers",
    ),
    "sequence_parallel": ("sequence_parallel",),
    "precision": ("fp4_format", "fp8_format", "fp8_hybrid", "fp8_e4m3", "bf16", "fp16"),
    "fp8_recipe": ("fp8_recipe",),
    "attention": ("attention_backend", "use_flash_attn", "use_flash_attn_v2", "transformer_impl"),
    "tp_overlap": ("tp_comm_overlap",),
    "cuda_graphs": ("cuda_graph_impl", "enable_cuda_graph"),
    "grad_bytes": ("grad_reduce_in_bf16", "accumulate_allreduce_grads_in_fp32"),
    "loss_kernel": ("cross_entropy_loss_fusion",),
    "optimizer_offload": ("optimizer_cpu_offload",),
    "routing": ("moe_router_force_load_balancing",),
    "dispatcher": ("moe_token_dispatcher_type",),
    "ep_overlap": ("overlap_moe_expert_parallel_comm",),
    "etp": ("expert_tensor_parallel_size",),
    "framework": ("deepspeed",),
}
_WITHOUT_A_FLAG = {
    "precision": "fp32",
    "attention": "unfused",
    "loss_kernel": "plain",
    "dispatcher": "alltoall",
    **dict.fromkeys(("tp_overlap", "cuda_graphs", "optimizer_offload", "ep_overlap"), False),
}
_VOCABULARIES = {
    "GPT2BPETokenizer": "gpt-2",
    "Llama2Tokenizer": "llama-2-7b",
    "Llama3Tokenizer": "llama-3.1-8b",
    "MistralTokenizer": "mistral-7b",
}
_USUAL_VOCABULARY = "llama-3.1-8b"
_OPTIMIZERS = {"adam": "adamw", "sgd": "sgd", "muon": "muon", "dist_muon": "muon"}
# Flags that take no value, so that an unknown word after one is not its own.
_SWITCHES = re.compile(
    r"(use|no|disable|enable|untie|add|overlap|accumulate)_\w+|\w+_(activations|attention|fusion)"
    r"|bf16|fp16|swiglu|squared_relu|qk_layernorm|sequence_parallel|tp_comm_overlap|deepspeed"
    r"|optimizer_cpu_offload|grad_reduce_in_bf16|moe_router_force_load_balancing"
)
# With those of the forks.
_ASSIGNS_LAYERS = re.compile(
    "layout|pattern|_list$|pipeline_(num_)?layers|standalone_embedding|noop_layers|^deepspeed$"
)
_QUEUES = "CUDA_DEVICE_MAX_CONNECTIONS"
_MAX_LISTED = 10_000


def _read(recipe: Recipe) -> Settings:
    keys = recipe.keys = recipe.keys.with_bare_flags(_SWITCHES)
    settings = {name: keys.whole(*flags) for name, flags in _SIZES.items()}
    sizes = {
        shapes.OF_INPUTS[name]: str(size)
        for name, size in recipe.flags.items()
        if name in shapes.OF_INPUTS
    }
    printed = _as_printed(keys, sizes)
    degrees = {name: recipe.size(name, settings[name]) for name in ("tp", "pp")}
    settings["vp"] = _virtual_stages(keys, printed, degrees["pp"])
    printed |= {_SIZES[name][0]: str(degree) for name, degree in degrees.items()}
    printed["virtual_pipeline_model_parallel_size"] = str(recipe.size("vp", settings["vp"]))
    recipe.cannot_start = _uneven_stages(recipe, printed, degrees["pp"], settings["vp"])

    facts = _WITHOUT_A_FLAG | facts_of(printed)
    for name, flags in _DECIDED_BY.items():
        stated = [keys.raw(flag) for flag in flags]
        source = next((each for each in stated if each.unknown), None)
        settings[name] = source if source is not None else keys.raw(*flags).means(facts.get(name))
    if config := recipe.nested(keys, "deepspeed_config") or recipe.companions.get("deepspeed"):
        settings |= deepspeed.sharding(recipe, config) | {"backend": fixed(None)}
    elif keys.has("deepspeed_config"):
        recipe.notes.append("The DeepSpeed config was not found, so only the flags are read.")
    copies = keys.whole("num_distributed_optimizer_instances")
    return settings | {
        "model": _model(recipe, printed),
        "objective": fixed("pretrain"),
        "sequence_parallel": settings["sequence_parallel"].then(
            lambda on: on and degrees["tp"] > 1
        ),
        "optimizer": recipe.choice(keys.word("optimizer"), _OPTIMIZERS, "adamw"),
        "activation_offload": keys.whole("cpu_offloading_num_layers").then(bool),
        "shard_copies": copies,
        "gpus": recipe.launch.gpus(),
        "steps": keys.whole("train_iters"),
        "samples": keys.whole("train_samples"),
        "tokens": keys.whole("train_tokens"),
    }


def _as_printed(keys: Keys, sizes: Mapping[str, str]) -> dict[str, str]:
    """The known flags under the names, and with the derived values, of Megatron's own dump."""
    printed = {name: str(value) for name, value in DEFAULTS.items()}
    for name in keys.names():
        setting = keys.raw(name)
        if isinstance(setting.held, FlagValues) and not setting.unknown:
            text = setting.held[0] if setting.held else "True"
            printed[name] = text.replace("_", "") if re.fullmatch(r"[\d_]+", text) else text
    printed |= sizes
    if pattern := printed.get("hybrid_layer_pattern"):
        printed["num_layers"] = str(len(re.sub(r"/.*|\|", "", pattern)))
    printed.setdefault("num_layers", printed.get("encoder_num_layers", ""))
    printed["add_bias_linear"] = str("disable_bias_linear" not in printed)
    printed["fp8"], printed["fp4"] = (printed.get(f"{name}_format", "") for name in ("fp8", "fp4"))
    reduces_in_16_bits = "fp16" in printed or "grad_reduce_in_bf16" in printed
    printed.setdefault("accumulate_allreduce_grads_in_fp32", str(not reduces_in_16_bits))
    if "recompute_activations" in printed:
        printed["recompute_granularity"] = "selective"
    if "swiglu" in printed and printed.get("hidden_size", "").isdecimal():
        printed.setdefault("ffn_hidden_size", str(int(printed["hidden_size"]) * 8 // 3 // 64 * 64))
    for name in ("moe_layer_freq", "linear_attention_freq", "window_attn_skip_freq"):
        if "[" in printed.get(name, ""):
            printed[name] = _written_out(printed[name], r"\[([01, ]*)\]")
    return printed


def _written_out(pattern: str, item: str) -> str:
    """`([0]*3+[1]*58)` or `(tt|)*4` with each repeat spelt out, from the inside."""
    pattern = pattern.replace(" ", "")[:_MAX_LISTED]
    repeat = re.compile(rf"(?:{item}|\(([^()]*)\))\*(\d{{1,3}})")
    while (found := repeat.search(pattern)) and len(pattern) < _MAX_LISTED:
        repeated = (found[1] or found[2] or "")[:_MAX_LISTED] * int(found[3])
        pattern = pattern[: found.start()] + repeated + pattern[found.end() :]
    return pattern[:_MAX_LISTED]


def _virtual_stages(keys: Keys, printed: dict[str, str], stages: int) -> Setting:
    if (pattern := keys.text("pipeline_model_parallel_layout", "hybrid_layer_pattern")).file:
        chunks = pattern.then(lambda text: _written_out(text, "([Etm])").count("|") + 1)
        return chunks.then(lambda count: max(1, count // stages))
    per_chunk = keys.whole("num_layers_per_virtual_pipeline_stage")
    if per_chunk.unknown or per_chunk:
        chunks = per_chunk.then(lambda layers: max(1, _slots(printed) // (stages * layers)))
        return chunks if stages > 1 else per_chunk.means(1)
    return keys.with_defaults({"num_virtual_stages_per_pipeline_rank": 1}).whole(
        "num_virtual_stages_per_pipeline_rank"
    )


def _slots(printed: dict[str, str]) -> int:
    ends = sum(f"account_for_{end}_in_pipeline_split" in printed for end in ("embedding", "loss"))
    return int(printed["num_layers"]) + ends if printed["num_layers"].isdecimal() else 0


def _uneven_stages(
    recipe: Recipe, printed: dict[str, str], stages: int, chunks: Setting
) -> str | None:
    """A plan may give stages unequal layers. Megatron does so only where a flag says how."""
    if recipe.flags.keys() & {"model", "pp", "vp"} or stages == 1:
        return None
    if any(map(_ASSIGNS_LAYERS.search, recipe.keys.names())):
        return None
    per_chunk = recipe.keys.whole("num_layers_per_virtual_pipeline_stage")
    factor, slots = per_chunk if per_chunk else chunks, _slots(printed)
    if slots % (stages * max(1, factor.value)) == 0:
        return None
    product = f"PP {stages}" + f" x {factor.key} {factor.value}" * bool(factor.file)
    return (
        f"{product} must divide the {slots} layers, unless --pipeline-model-parallel-layout "
        "assigns them"
    )


def _needs(recipe: Recipe, settings: Settings) -> NewKeys:
    """FSDP does not start with the one queue that most scripts set."""
    has_one_queue = recipe.launch.environment.text(_QUEUES).held == "1"
    uses_fsdp = held(settings, "zero") >= 2 and not recipe.keys.has("deepspeed")
    return {_QUEUES: None} if has_one_queue and uses_fsdp else {}


def _model(recipe: Recipe, printed: dict[str, str]) -> Setting:
    keys = recipe.keys
    if "model" in recipe.flags:
        return fixed(None)
    asked = shapes.arguments_read(printed)
    for name in sorted(asked - {"vocab_size"}):
        if not printed.get(name) and keys.raw(name).unknown:
            return keys.raw(name)
    for name in ("num_layers", "hidden_size", "num_attention_heads"):
        if not printed.get(name, "").isdecimal():
            stated = replace(keys.raw(name), file=keys.layers[-1].file if keys.layers else "")
            raise stated.fault("is missing or no whole number, so the model cannot be counted.")
    config: dict[str, Any] = {name: printed[name] for name in sorted(asked) if name in printed}
    if not {"vocab_size", "padded_vocab_size"} & config.keys():
        config["vocab_size"] = str(_vocabulary(recipe))
    source = keys.raw("num_layers", "hybrid_layer_pattern")
    name = f"{PurePosixPath(source.file).name}'s model"
    return source.means({"model_type": shapes.MODEL_TYPE, "_name_or_path": name, **config})


def _vocabulary(recipe: Recipe) -> int:
    """The tokenizer has it, so it is that of the model that the tokenizer is named after."""

    def candidates() -> Iterator[tuple[str | None, str]]:
        path = recipe.keys.text("tokenizer_model")
        place = known_end(path.held or "")
        for each in (place, place.rpartition("/")[0]):
            yield (preset := preset_at(each)) and preset.name, path.key
        kind = recipe.keys.text("tokenizer_type")
        yield _VOCABULARIES.get(kind.held), kind.key
        yield "gpt-2" if recipe.keys.has("merge_file") else None, "--merge-file"

    name, key = next((each for each in candidates() if each[0]), (None, ""))
    vocab = load_preset(name or _USUAL_VOCABULARY).vocab
    reason = f"that of {name}, going by {key}" if name else f"as in {_USUAL_VOCABULARY}"
    recipe.notes.append(
        Message(
            "The flags leave the vocabulary to the tokenizer. {:,} is assumed, {}; give {--vocab}.",
            vocab,
            reason,
        )
    )
    return vocab


_NO_RECOMPUTE = dict.fromkeys(
    (
        "recompute_activations",
        "checkpoint_activations",
        "recompute_granularity",
        "recompute_method",
        "recompute_num_layers",
        "recompute_modules",
    )
)
_NO_VP = dict.fromkeys(
    (
        "num_layers_per_virtual_pipeline_stage",
        "pipeline_model_parallel_layout",
        "num_virtual_stages_per_pipeline_rank",
    )
)
_NO_FSDP = dict.fromkeys(
    ("use_megatron_fsdp", "use_torch_fsdp2", "data_parallel_sharding_strategy")
)
_ONLY_WHEN_SHARDED = ("overlap_param_gather", "fp8_param_gather", "use_precision_aware_optimizer")
_FSDP = {
    "use_distributed_optimizer": True,
    "use_megatron_fsdp": True,
    "ckpt_format": "fsdp_dtensor",
}

MEGATRON = Tool(
    name="megatron",
    title="Megatron-LM",
    release="megatron-core 0.21",
    starts=lambda launch: (
        launch.program in ("pretrain_gpt.py", "pretrain_hybrid.py", "pretrain_mamba.py")
    ),
    signs=lambda keys: keys.has("num_layers") and keys.has("micro_batch_size"),
    read=_read,
    defaults=DEFAULTS,
    not_modelled=(
        *("rampup_batch_size", "step_batch_size_schedule", "decoder_*_pipeline_num_layers"),
        *("distribute_saved_activations", "moe_expert_capacity_factor", "moe_layer_recompute"),
        *("exp_avg*_dtype", "main_grads_dtype", "main_params_dtype", "optimizer_offload_fraction"),
        *("fine_grained_activation_offloading", "deterministic_mode", "no_*_fusion"),
    ),
    edits={
        "recompute=none": _NO_RECOMPUTE,
        "recompute=selective": _NO_RECOMPUTE | {"recompute_granularity": "selective"},
        "recompute=full": _NO_RECOMPUTE
        | {
            "recompute_granularity": "full",
            "recompute_method": "uniform",
            "recompute_num_layers": 1,
        },
        "zero=0": _NO_FSDP | dict.fromkeys(("use_distributed_optimizer", *_ONLY_WHEN_SHARDED)),
        "zero=1": _NO_FSDP | {"use_distributed_optimizer": True},
        "zero=2": _FSDP | {"data_parallel_sharding_strategy": "optim_grads"},
        "zero=3": _FSDP | {"data_parallel_sharding_strategy": "optim_grads_params"},
        "sequence_parallel=True": {"sequence_parallel": True},
        "sequence_parallel=False": {"sequence_parallel": None, "tp_comm_overlap": None},
        "attention=flash": {"transformer_impl": None, "attention_backend": None},
        "optimizer_offload=True": {
            "optimizer_cpu_offload": True,
            "use_precision_aware_optimizer": True,
        },
        "optimizer_offload=False": {"optimizer_cpu_offload": None},
        "activation_offload=False": {"cpu_offloading_num_layers": None},
        "vp=1": _NO_VP,
        "vp": _NO_VP | {"num_virtual_stages_per_pipeline_rank": ...},
    },
    needs=_needs,
    has_bare_flags=True,
)
