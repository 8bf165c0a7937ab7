"""DeepSpeed's JSON: beside a Trainer's config, or alone with a training script of one's own."""

from collections.abc import Mapping
from pathlib import PurePosixPath

from sixnd.configs.keys import Keys, Setting, first_on, spelling_of
from sixnd.configs.recipe import Recipe, Settings, Sharding, Tool, fixed
from sixnd.configs.unknown import known_end
from sixnd.errors import quoted
from sixnd.scenario.resolve import SOFTWARE
from sixnd.scenario.shape import MODEL_AND_SIZES

DEFAULTS = {"zero_optimization.stage": 0, "zero_optimization.zero_hpz_partition_size": 1}
SHARDING_KEYS = {
    "zero": "zero_optimization.stage",
    "optimizer_offload": "zero_optimization.offload_optimizer.device",
    "param_offload": "zero_optimization.offload_param.device",
}
BATCH_KEYS = {
    "micro_batch": "train_micro_batch_size_per_gpu",
    "grad_accum": "gradient_accumulation_steps",
    "global_batch": "train_batch_size",
}
LEFT_TO_THE_TRAINER = (*BATCH_KEYS.values(), "bf16.enabled", "fp16.enabled")
_OPTIMIZERS = dict.fromkeys(("adam", "adamw", "fusedadam", "cpuadam"), "adamw") | {"muon": "muon"}
_DIVIDE_THE_BATCH = ("gpus", "tp", "pp", "cp", "grad_accum")
_OF_THE_SCRIPT = (*MODEL_AND_SIZES, *SOFTWARE)
_OLD_OFFLOAD_KEYS = {
    "optimizer_offload": ["zero_optimization.cpu_offload"],
    "param_offload": [
        "zero_optimization.cpu_offload_param",
        "zero_optimization.cpu_offload_params",
    ],
}


def is_config(keys: Keys) -> bool:
    return keys.has("zero_optimization", "train_batch_size", "train_micro_batch_size_per_gpu")


def named_by(recipe: Recipe, keys: Keys, name: str, shipped: Mapping[str, Sharding]) -> Settings:
    """Of the config that a key holds or names, or that was given beside the job."""
    named, given = keys.raw(name), recipe.companions.get("deepspeed")
    text = spelling_of(named.held, 200)
    if text.lower() in ("null", "none", "false", "{}"):
        return sharding(recipe, given) if given else {}
    if config := recipe.nested(keys, name) or given:
        return sharding(recipe, config)
    stem = PurePosixPath(known_end(text)).name.removeprefix("default-").replace("-", "_")
    meant = {PurePosixPath(path).name: meaning for path, meaning in shipped.items()}.get(stem)
    if meant is None:
        raise named.fault(f"names {quoted(text, 200)}, which was not found. Give that file too.")
    if "." in stem:
        recipe.notes.append(
            f"{text} was not found, so it is taken to be the one that comes with the tool."
        )
    meanings = {"backend": "deepspeed", **meant._asdict()}
    return {name: named.means(value) for name, value in meanings.items()}


def sharding(recipe: Recipe, config: Keys) -> Settings:
    recipe.deepspeed = config = config.with_defaults(DEFAULTS)
    recipe.not_modelled += config.turned_on(DEEPSPEED.not_modelled)
    stage = _stated(config, SHARDING_KEYS["zero"])
    optimizer, weights = (
        first_on(offload(recipe, config.word(SHARDING_KEYS[name])), config.switch(*old_names))
        for name, old_names in _OLD_OFFLOAD_KEYS.items()
    )
    stated = {
        "tp": _stated(config, "tensor_parallel.autotp_size").then(lambda size: size or None),
        "cp": _stated(config, "sequence_parallel_size"),
        "optimizer": recipe.choice(config.word("optimizer.type"), _OPTIMIZERS, "adamw"),
        "grad_bytes": config.word("data_types.grad_accum_dtype").then({"fp32": 4}.get),
    }
    return {name: each for name, each in stated.items() if each.file} | {
        "backend": Setting("deepspeed", "zero_optimization", config.layers[0].file),
        "zero": stage,
        "optimizer_offload": optimizer.then(lambda is_on: is_on and stage.held != 0),
        "param_offload": weights.then(lambda is_on: is_on and stage.held == 3),
    }


def precision(config: Keys) -> Setting:
    """None if it is left to the trainer."""
    for name, key in (("bf16", "bf16"), ("bf16", "bfloat16"), ("fp16", "fp16")):
        if config.word(f"{key}.enabled").held != "auto" and (on := config.switch(f"{key}.enabled")):
            return on.means(name)
    return fixed(None)


def batch(config: Keys) -> Settings:
    """The sizes that are numbers, and not "auto"."""
    sizes = {name: _stated(config, key) for name, key in BATCH_KEYS.items()}
    return {name: size for name, size in sizes.items() if size.file and size.held is not None}


def offload(recipe: Recipe, device: Setting) -> Setting:
    return recipe.choice(device.means(device.value or "none"), {"none": False, "cpu": True}, True)


def _stated(config: Keys, name: str) -> Setting:
    return config.raw(name).means(None) if config.raw(name).held == "auto" else config.whole(name)


def _read(recipe: Recipe) -> Settings:
    """What the training script does is known only from the `_sixnd` block of an export."""
    keys = recipe.keys
    script = recipe.nested(keys, "_sixnd.inputs") or Keys()
    settings = sharding(recipe, keys) | {
        "framework": fixed("deepspeed"),
        "backend": fixed(None),
        "gpus": first_on(keys.whole("_sixnd.gpus"), recipe.launch.gpus()),
        "seq_len": keys.whole("_sixnd.seq_len"),
        "steps": keys.whole("_sixnd.steps"),
        "recompute": keys.word("_sixnd.recompute"),
        "precision": first_on(precision(keys), fixed("fp32")),
        "pp": _stated(keys, "pipeline.stages"),
        "ep": keys.whole("expert_parallel.autoep_size"),
        "dispatcher": keys.word("expert_parallel.comm_backend").then({"deepep": "deepep"}.get),
        "tp_overlap": keys.switch("tensor_parallel.tp_overlap_comm"),
        "compile": keys.switch("compile.deepcompile"),
        "activation_offload": keys.switch("activation_checkpointing.cpu_checkpointing"),
    }
    settings |= batch(keys)
    if "micro_batch" not in settings and "global_batch" in settings:  # it takes what is left
        sizes = {
            name: recipe.size(name, settings.get(name, fixed(1))) for name in _DIVIDE_THE_BATCH
        }
        replicas = max(1, sizes["gpus"] // (sizes["tp"] * sizes["pp"] * sizes["cp"]))
        settings["micro_batch"] = fixed(
            max(1, settings["global_batch"].value // (replicas * sizes["grad_accum"]))
        )
    return {name: script.raw(name) for name in script.names() if name in _OF_THE_SCRIPT} | settings


DEEPSPEED = Tool(
    name="deepspeed",
    title="DeepSpeed",
    release="DeepSpeed 0.20",
    starts=lambda launch: False,
    signs=is_config,
    read=_read,
    defaults=DEFAULTS,
    not_modelled=tuple(
        f"zero_optimization.{name}"
        for name in (
            *("zero_quantized_weights", "zero_quantized_gradients", "zero_hpz_partition_size"),
            *("mics_shard_size", "zenflow", "offload_optimizer.ratio"),
        )
    ),
    edits={f"zero={stage}": {SHARDING_KEYS["zero"]: stage} for stage in range(4)},
)
