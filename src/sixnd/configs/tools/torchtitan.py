"""TorchTitan's TOML, up to 0.2.2, with the older names of its keys."""

import re

from sixnd.configs.keys import Keys, Setting, first_on
from sixnd.configs.launch import Launch
from sixnd.configs.recipe import Recipe, Settings, Tool, fixed

DEFAULTS = {
    "model.name": "llama3",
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
    "parallelism.expert_tensor_parallel_degree": 1,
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


def model(name: Setting, flavor: Setting) -> Setting:
    size = flavor.then(lambda text: re.sub("_(flex|varlen).*", "", text))  # kernels, not shapes
    return size.then(lambda text: _PRESETS.get(f"{name.value} {text}", f"{name.value}-{text}"))


def layout(recipe: Recipe) -> Settings:
    keys = recipe.keys
    settings = {
        name: keys.whole(*_parallelism(f"{kind}_parallel_degree"))
        for name, kind in _DEGREES.items()
    }
    tp, pp, cp = (recipe.size(name, settings[name]) for name in ("tp", "pp", "cp"))
    schedule = keys.word(*_parallelism("pipeline_parallel_schedule"))
    if pp > 1:
        is_looped = re.search("interleaved|looped|v", schedule.value)
        settings["vp"] = schedule.means(_LOOPED_STAGES if is_looped else 1)
        settings["pipeline_schedule"] = schedule.then(_schedule)
    return settings | _sharding(recipe, tp * pp, cp) | {"sequence_parallel": fixed(tp > 1)}


def _sharding(recipe: Recipe, tp_by_pp: int, cp: int) -> Settings:
    """GPUs = replicate x shard x cp x tp x pp, and a shard degree of -1 takes what is left."""
    keys, launch = recipe.keys, recipe.launch
    shards = keys.whole(
        *_parallelism("data_parallel_shard_degree"), "training.data_parallel_degree"
    )
    copies = max(1, keys.whole(*_parallelism("data_parallel_replicate_degree")).value)
    least = copies * max(1, shards.value) * cp * tp_by_pp
    by_degrees = shards.means(least if shards.value > 0 else None)
    counts = (launch.gpus(), launch.environment.whole("NGPU"), by_degrees, launch.allocated_gpus())
    gpus = next((each for each in counts if not each.unknown and each.held), counts[0])
    total = (
        max(least, recipe.size("gpus", gpus)) if shards.value <= 0 else recipe.size("gpus", gpus)
    )
    if shards.value > 0 and total != least:
        raise shards.fault(
            f"is {shards.value}, so the degrees come to {least:,} GPUs, not {total:,}. "
            "Write -1 to take what is left."
        )
    group = total // (copies * tp_by_pp)
    reshards = keys.word(*_parallelism("fsdp_reshard_after_forward"))
    zero = reshards.means(2) if reshards.value == "never" else shards.means(3)
    return {
        "gpus": gpus,
        "zero": zero if group > 1 else shards.means(0),
        "shard_copies": fixed(copies),
    }


def _schedule(name: str) -> str:
    return "dualpipe" if "dualpipe" in name else "zero-bubble" if "zero" in name else "1f1b"


def _read(recipe: Recipe) -> Settings:
    keys = recipe.keys
    settings = layout(recipe)
    local, whole = (
        keys.whole("training.local_batch_size", "training.batch_size"),
        keys.whole("training.global_batch_size"),
    )
    is_piped = recipe.size("pp", settings["pp"]) > 1
    micro = keys.whole(*_parallelism("pipeline_parallel_microbatch_size")) if is_piped else local
    parts = keys.whole(*_parallelism("pipeline_parallel_microbatches"))  # the older key
    if is_piped and not micro.file and parts:
        micro = fixed(max(1, local.value // parts.value))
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
    exchange = keys.word("parallelism.expert_parallel_comm_backend")
    recipe_name = keys.word("quantize.linear.float8.recipe_name", "float8.recipe_name")
    return settings | {
        "framework": fixed("torchtitan"),
        "model": model(keys.word("model.name"), keys.word("model.flavor")),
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
        **_compiled(keys),
        "tp_overlap": keys.switch(*_parallelism("enable_async_tensor_parallel")),
        "dispatcher": exchange.means("deepep" if exchange.value == "deepep" else "alltoall"),
        "year": fixed(_YEAR_OF_TOML),
    }


def _compiled(keys: Keys) -> Settings:
    compiles = keys.switch("compile.enable", "training.compile")
    parts = keys.words("compile.components")
    if not (parts.file and compiles):
        return {"compile": compiles}
    return {
        "compile": compiles if "model" in parts.value else parts.means(False),
        "loss_kernel": parts.means("fused" if "loss" in parts.value else "plain"),
    }


def _recompute(recipe: Recipe) -> Setting:
    mode = recipe.keys.word("activation_checkpoint.mode")
    if mode.value != "selective":
        return recipe.choice(mode, {"none": "none", "full": "full"}, "selective")
    option = recipe.keys.word("activation_checkpoint.selective_ac_option")
    return recipe.choice(option, {"op": "selective", "1": "full", "2": "half"}, "half")


def _starts(launch: Launch) -> bool:
    programs = ("torchtitan.train", "run_train.sh", "run_llama_train.sh")
    return launch.program in programs or launch.flags.has("job.config_file")


TORCHTITAN = Tool(
    name="torchtitan",
    title="TorchTitan",
    release="torchtitan 0.2.2",
    starts=_starts,
    signs=lambda keys: keys.has("training") and keys.has("model.flavor"),
    read=_read,
    defaults=DEFAULTS,
    not_modelled=(
        *_parallelism("pipeline_parallel_split_points"),
        *_parallelism("pipeline_parallel_layers_per_stage"),
        *_parallelism("disable_loss_parallel"),
        "parallelism.expert_tensor_parallel_degree",
        *("fault_tolerance.enable", "validation.enable", "debug.deterministic"),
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
