"""TorchTitan's TOML, up to 0.2.2, with the older names of its keys; and its Python recipes."""

import re

from sixnd.configs.keys import Keys, Setting, first_on
from sixnd.configs.launch import Launch
from sixnd.configs.recipe import Recipe, Settings, Tool, fixed
from sixnd.configs.tools import trainer

DEFAULTS = {
    "training.local_batch_size": 8,
    "training.global_batch_size": -1,
    "training.seq_len": 2048,
    "training.steps": 10_000,
    "training.mixed_precision_param": "bfloat16",
    "training.mixed_precision_reduce": "float32",
    "training.enable_cpu_offload": False,
    "parallelism.data_parallel_shard_degree": -1,
    "parallelism.data_parallel_replicate_degree": 1,
    "parallelism.tensor_parallel_degree": 1,
    "parallelism.pipeline_parallel_degree": 1,
    "parallelism.context_parallel_degree": 1,
    "parallelism.expert_parallel_degree": 1,
    "parallelism.pipeline_parallel_microbatch_size": 1,
    "parallelism.pipeline_parallel_schedule": "1F1B",
    "parallelism.fsdp_reshard_after_forward": "default",
    "activation_checkpoint.mode": "selective",
    "activation_checkpoint.selective_ac_option": "2",
    "compile.enable": False,
    "optimizer.name": "AdamW",
}
# By `model.name` and `flavor`, where those do not spell a preset's name.
_PRESETS = {
    "llama3 1b": "llama-3.2-1b",
    "llama3 3b": "llama-3.2-3b",
    "deepseek_v3 16b": "deepseek-v2-lite",
    "deepseek_v3 671b": "deepseek-v3",
    "llama4 17bx16e": "llama-4-scout",
    "llama4 17bx128e": "llama-4-maverick",
}
_DEGREES = {"tp": "tensor", "pp": "pipeline", "cp": "context", "ep": "expert"}
_YEAR_OF_TOML = 2026.0  # so that the defaults are those of 0.2, and not of later releases
_LOOPED_STAGES = 2  # on each rank, unless the config says otherwise


def _parallelism(name: str) -> tuple[str, ...]:
    """Until early 2025, these were in two other tables."""
    return tuple(f"{table}.{name}" for table in ("parallelism", "training", "experimental"))


def _model(name: Setting, flavor: Setting) -> Setting:
    return flavor.then(lambda size: _PRESETS.get(f"{name.value} {size}", f"{name.value}-{size}"))


def _layout(recipe: Recipe) -> Settings:
    keys, launch = recipe.keys, recipe.launch
    settings = {
        name: keys.whole(*_parallelism(f"{kind}_parallel_degree"))
        for name, kind in _DEGREES.items()
    }
    tp, pp, cp = (recipe.size(name, settings[name]) for name in ("tp", "pp", "cp"))
    shards = keys.whole(
        *_parallelism("data_parallel_shard_degree"), "training.data_parallel_degree"
    )
    copies = max(1, keys.whole(*_parallelism("data_parallel_replicate_degree")).value)
    counts = [launch.gpus(), launch.environment.whole("NGPU"), launch.allocated_gpus()]
    if shards.value > 0:
        counts.insert(2, shards.means(copies * shards.value * tp * pp * cp))
    gpus = next((each for each in counts if each.held and not each.unknown), counts[0])
    total = recipe.flags.get("gpus") or gpus.value or copies * tp * pp * cp
    group = max(1, total // (copies * tp * pp))
    if shards.value > 0 and shards.value * cp != group:
        raise shards.fault(
            f"is {shards.value}, so the degrees come to {copies * shards.value * tp * pp * cp:,} "
            f"GPUs, not {total:,}. Write -1 to take what is left."
        )
    reshards = keys.word(*_parallelism("fsdp_reshard_after_forward"))
    schedule = keys.word(*_parallelism("pipeline_parallel_schedule"))
    looped = schedule.then(
        lambda name: _LOOPED_STAGES if re.search("interleaved|looped|v", name) and pp > 1 else 1
    )
    return settings | {
        "gpus": gpus if gpus.held else Setting(total if copies > 1 else None),
        "zero": reshards.means(2)
        if reshards.value == "never" and group > 1
        else shards.means(3 if group > 1 else 0),
        "shard_size": shards.means(group if copies > 1 and group > 1 else None),
        "vp": looped,
        "pipeline_schedule": schedule.then(_schedule) if pp > 1 else fixed(None),
        "sequence_parallel": fixed(tp > 1),
    }


def _schedule(name: str) -> str:
    return "dualpipe" if "dualpipe" in name else "zero-bubble" if "zero" in name else "1f1b"


def _read(recipe: Recipe) -> Settings:
    keys = recipe.keys
    if keys.has("build_model_config"):
        return _read_python(recipe)
    settings = _layout(recipe)
    local, whole = (
        keys.whole("training.local_batch_size", "training.batch_size"),
        keys.whole("training.global_batch_size"),
    )
    is_piped = recipe.size("pp", settings["pp"]) > 1
    micro = keys.whole(*_parallelism("pipeline_parallel_microbatch_size")) if is_piped else local
    offloads = keys.switch("training.enable_cpu_offload")
    converters = keys.words("model.converters")
    is_fp8 = first_on(
        converters.then(lambda names: any(name.endswith("float8") for name in names)),
        keys.switch("float8.enable_float8_linear"),
    )
    is_mx = converters.then(lambda names: any(name.endswith("mx") for name in names))
    dtype = keys.word("training.mixed_precision_param").then(
        {"bfloat16": "bf16", "float32": "fp32"}.get
    )
    recipe_name = keys.word("quantize.linear.float8.recipe_name", "float8.recipe_name")
    return settings | {
        "framework": fixed("torchtitan"),
        "model": _model(keys.word("model.name"), keys.word("model.flavor")),
        "objective": fixed("pretrain"),
        "seq_len": keys.whole("training.seq_len"),
        "steps": keys.whole("training.steps"),
        "micro_batch": micro,
        "global_batch": whole.then(lambda size: size if size > 0 else None),
        "grad_accum": fixed(None if whole.value > 0 else local.value // max(1, micro.value)),
        "precision": is_fp8.means("fp8") if is_fp8 else is_mx.means("mxfp8") if is_mx else dtype,
        "fp8_recipe": recipe_name.then(
            lambda name: "rowwise" if is_fp8 and "rowwise" in name else None
        ),
        "weight_dtype": keys.word("training.dtype").then({"bfloat16": "bf16"}.get),
        "recompute": _recompute(recipe),
        "optimizer": recipe.choice(
            keys.word("optimizer.name"), {"adamw": "adamw", "adam": "adamw"}, "adamw"
        ),
        "optimizer_offload": offloads,
        "param_offload": offloads,
        "step_in_backward": keys.switch("optimizer.early_step_in_backward"),
        "compile": keys.switch("compile.enable", "training.compile"),
        "tp_overlap": keys.switch(*_parallelism("enable_async_tensor_parallel")),
        "dispatcher": keys.word("parallelism.expert_parallel_comm_backend").means(
            "deepep"
            if keys.word("parallelism.expert_parallel_comm_backend").value == "deepep"
            else "alltoall"
        ),
        "year": fixed(_YEAR_OF_TOML),
    }


def _recompute(recipe: Recipe) -> Setting:
    mode = recipe.keys.word("activation_checkpoint.mode")
    if mode.value != "selective":
        return recipe.choice(mode, {"none": "none", "full": "full"}, "selective")
    option = recipe.keys.word("activation_checkpoint.selective_ac_option")
    return recipe.choice(option, {"op": "selective", "1": "full", "2": "half"}, "half")


def _read_python(recipe: Recipe) -> Settings:
    """The arguments of the calls in a recipe, under the name of what is called."""
    keys = recipe.keys
    settings = _layout(recipe)
    length = keys.whole("training.max_context_length", "build_model_config.seq_len")
    if not length:
        raise length.fault("is missing.")

    def sequences(name: str) -> Setting:
        return keys.whole(f"training.{name}").then(
            lambda tokens: tokens // length.value if tokens > 0 else None
        )

    def first_called(**meanings: str) -> Setting:
        return next(
            (keys.raw(name).means(each) for name, each in meanings.items() if keys.has(name)),
            fixed(None),
        )

    regions = keys.raw("local_compile_regions")
    compiles_loss = (
        "loss" in keys.words("local_compile_regions").value
        if regions.file
        else not keys.has("remove")
    )
    chunks = keys.raw("depths")
    is_split = keys.with_defaults({"parallelism.enable_sequence_parallel": True})
    offloads = keys.switch("training.enable_cpu_offload")
    settings |= {
        "framework": fixed("torchtitan"),
        "model": _model(keys.word("models"), keys.word("build_model_config.flavor")),
        "objective": fixed(None if keys.has("LoRATransform") else "pretrain"),
        "seq_len": length,
        "steps": keys.whole("training.steps"),
        "micro_batch": sequences("num_tokens_per_microbatch_per_dp_rank"),
        "global_batch": sequences("num_tokens_per_train_step"),
        "sequence_parallel": is_split.switch("parallelism.enable_sequence_parallel").then(
            lambda is_on: is_on and settings["tp"].value > 1
        ),
        "precision": first_called(
            MXFP8LinearConverter="mxfp8", NVFP4LinearConverter="nvfp4", Float8LinearConverter="fp8"
        ),
        "grad_bytes": keys.word("training.mixed_precision_reduce").then(
            {"bfloat16": 2, "float32": 4}.get
        ),
        "recompute": first_called(
            FullActivationRematConfig="full",
            ActivationRematConfig="selective",
            DefaultActivationRematConfig="selective",
        ),
        "optimizer_offload": offloads,
        "param_offload": offloads,
        "cuda_graphs": keys.switch("training.disable_cuda_graphs").then(lambda is_off: not is_off),
        "compile": regions.means(not regions.file),
        "loss_kernel": first_on(
            first_called(ChunkedLossWrapper="chunked"),
            regions.means("fused" if compiles_loss else "plain"),
        ),
        "tp_overlap": keys.raw("AsyncTensorParallelTransform").means(
            keys.has("AsyncTensorParallelTransform")
        ),
        "dispatcher": first_on(first_called(TokenDispatcherTransform="deepep"), fixed("alltoall")),
    }
    if isinstance(chunks.held, list):
        settings["vp"] = chunks.means(max(1, len(chunks.held) // max(1, settings["pp"].value)))
    if keys.has("LoRATransform"):
        halves = {"wqkv": "q k v", "wo": "o", "w13": "gate up", "w2": "down"}
        targets = keys.words("LoRATransform.target_modules").then(
            lambda names: [halves.get(name, name) for name in names]
        )
        method = keys.raw("LoRATransform").means("lora")
        settings |= trainer.adapters(method, keys.whole("LoRATransform.rank"), targets, fixed([]))
    return settings


def _starts(launch: Launch) -> bool:
    return launch.program in (
        "torchtitan.train",
        "run_train.sh",
        "run_llama_train.sh",
    ) or launch.flags.has("job.config_file")


def _signs(keys: Keys) -> bool:
    return (keys.has("training") and keys.has("model.flavor")) or keys.has("build_model_config")


TORCHTITAN = Tool(
    name="torchtitan",
    title="TorchTitan",
    release="torchtitan 0.2.2",
    starts=_starts,
    signs=_signs,
    read=_read,
    defaults=DEFAULTS,
    not_modelled=(
        *("parallelism.disable_loss_parallel", "parallelism.pipeline_parallel_layers_per_stage"),
        *(
            "parallelism.pipeline_parallel_split_points",
            "experimental.pipeline_parallel_split_points",
        ),
        *(
            "fault_tolerance.enable",
            "validation.enable",
            "training.deterministic",
            "debug.deterministic",
        ),
    ),
    edits={
        "recompute=none": {"activation_checkpoint.mode": "none"},
        "recompute=full": {"activation_checkpoint.mode": "full"},
        "recompute=selective": {
            "activation_checkpoint.mode": "selective",
            "activation_checkpoint.selective_ac_option": "op",
        },
        "recompute=half": {
            "activation_checkpoint.mode": "selective",
            "activation_checkpoint.selective_ac_option": "2",
        },
        "zero=2": {"parallelism.fsdp_reshard_after_forward": "never"},
        "zero=3": {"parallelism.fsdp_reshard_after_forward": "always"},
        "fused_layers=True": {"compile.enable|training.compile": True},
        "sequence_parallel=True": {},  # it comes with tensor parallelism
    },
)
