"""Accelerate's config, and the FSDP settings that it shares with the Trainer and Axolotl."""

from collections.abc import Mapping

from sixnd.configs.keys import Keys, Setting, first_on, spelling_of
from sixnd.configs.recipe import ONE_NODE, Recipe, Settings, Sharding
from sixnd.configs.tools import deepspeed
from sixnd.errors import quoted

DEFAULTS = {"zero_stage": 2, "reshard_after_forward": True}
# A strategy's name, in the order of its number, and its ZeRO stage.
STRATEGIES = {
    "full_shard": 3,
    "shard_grad_op": 2,
    "no_shard": 0,
    "hybrid_shard": 3,
    "hybrid_shard_zero2": 2,
}
_STRATEGY_NAMES = {str(number): name for number, name in enumerate(STRATEGIES, 1)}
_STRATEGY_NAMES |= {"true": "full_shard", "false": "shard_grad_op"}  # of reshard_after_forward
# What `trl --accelerate_config` takes by name.
_BUILT_IN: dict[str, Mapping[str, object]] = {
    **{
        f"zero{stage}": {"distributed_type": "DEEPSPEED", "zero_stage": stage}
        for stage in (1, 2, 3)
    },
    **{name: {"distributed_type": "FSDP"} for name in ("fsdp1", "fsdp2")},
    "multi_gpu": {"distributed_type": "MULTI_GPU"},
    "single_gpu": {"distributed_type": "NO"},
}
_BUILT_IN_PROCESSES = 8


def is_config(keys: Keys) -> bool:
    return keys.has("distributed_type", "compute_environment")


def config_of(recipe: Recipe) -> Keys:
    """The launch flags over the file, with its blocks laid flat as the flags are."""
    launch, file = recipe.launch, recipe.companions.get("accelerate")
    is_its_launcher = launch.launcher == "accelerate" or launch.program in ("trl", "axolotl")
    flags = launch.options if is_its_launcher else Keys()
    holder = flags if flags.has("config_file") else recipe.keys
    name = "config_file" if holder is flags else "accelerate_config"
    if holder.has(name):
        named = holder.raw(name)
        text = spelling_of(named.held, 200)
        file = recipe.nested(holder, name, "YAML") or file
        if file is None and text in _BUILT_IN:
            values = {"num_processes": _BUILT_IN_PROCESSES}
            file = Keys.of(
                {**_BUILT_IN[text], **values, "mixed_precision": "bf16"}, f"TRL's {text}"
            )
        if file is None:
            raise named.fault(
                f"names {quoted(text, 200)}, which was not found. Give that file too."
            )
    file = file or Keys()
    names = ("deepspeed_config", "fsdp_config", "parallelism_config", "dynamo_config")
    blocks = (
        recipe.nested(file, name) for name in names if isinstance(file.raw(name).held, Mapping)
    )
    return flags.over(*filter(None, blocks), file).with_defaults(DEFAULTS)


def sharding(recipe: Recipe, config: Keys, shipped: Mapping[str, Sharding]) -> Settings:
    kind = config.word("distributed_type")
    degrees = {name: config.whole(f"parallelism_config_{name}_size") for name in ("tp", "cp")}
    degrees = {name: degree for name, degree in degrees.items() if degree.file}
    if config.switch("use_fsdp") or kind.value == "fsdp":
        replicas = config.whole("parallelism_config_dp_shard_size")
        settings = degrees | fsdp(config, first_on(config.switch("use_fsdp"), kind))
        return settings | shard_group(replicas, degrees.get("cp"))
    if not (config.switch("use_deepspeed") or kind.value == "deepspeed"):
        return degrees
    if config.has("deepspeed_config_file"):
        return deepspeed.named_by(recipe, config, "deepspeed_config_file", shipped)
    stage = config.whole("zero_stage")
    optimizer, weights = (
        deepspeed.offload(recipe, config.word(f"offload_{part}_device"))
        for part in ("optimizer", "param")
    )
    return degrees | {
        "backend": kind.means("deepspeed"),
        "zero": stage,
        "optimizer_offload": optimizer,
        "param_offload": weights.then(lambda is_on: is_on and stage.held == 3),
    }


def fsdp(config: Keys, turned_on: Setting, words: Setting | None = None) -> Settings:
    """Each key may start with `fsdp_`. `words` are those of the Trainer's own `fsdp`."""

    def spellings(*names: str) -> list[str]:
        return [prefix + name for name in names for prefix in ("", "fsdp_")]

    config = config.with_defaults(DEFAULTS)
    listed = [word.lower() for word in words.value] if words else []
    named = (words.means(word) for word in listed if words and word in STRATEGIES)
    stated = (
        config.word(*spellings(name)) for name in ("sharding_strategy", "reshard_after_forward")
    )
    candidates = [*named, *(each for each in stated if each.file)] or [
        turned_on.means("full_shard")
    ]
    strategies = [each.means(_STRATEGY_NAMES.get(each.value, each.value)) for each in candidates]
    strategy = next((each for each in strategies if each.value != "full_shard"), strategies[0])
    if strategy.value not in STRATEGIES:
        raise strategy.fault(
            f"must be one of {', '.join(STRATEGIES)}, not {quoted(strategy.value)}."
        )
    offloads = config.switch(*spellings("offload_params", "cpu_offload"))
    offloads = words.means(True) if words and "offload" in listed else offloads
    settings = {
        "backend": turned_on.means("fsdp"),
        "zero": strategy.then(STRATEGIES.get),
        "optimizer_offload": offloads,
        "param_offload": offloads,
    }
    if strategy.value.startswith("hybrid"):
        settings["shard_size"] = strategy.means(ONE_NODE)
    if checkpoints := config.switch(*spellings("activation_checkpointing")):
        settings["recompute"] = checkpoints.means("full")
    return settings


def shard_group(replicas: Setting, cp: Setting | None) -> Settings:
    """A shard size that counts data ranks. The ranks of one sequence shard too."""
    if not replicas.file or (not replicas.unknown and replicas.held < 1):
        return {}
    ranks = (cp.value or 1) if cp is not None else 1
    return {"shard_size": replicas.then(lambda size: size * ranks)}
