"""DeepSpeed's JSON: beside a Trainer's config, or alone with a training script of one's own."""

import re
from collections.abc import Mapping
from pathlib import PurePosixPath

from sixnd.configs.keys import Keys, Setting, first_on, spelling_of
from sixnd.configs.recipe import Recipe, Settings, Tool, fixed
from sixnd.configs.unknown import known_end
from sixnd.errors import quoted

DEFAULTS = {"zero_optimization.stage": 0}
BATCH_KEYS = {
    "micro_batch": "train_micro_batch_size_per_gpu",
    "grad_accum": "gradient_accumulation_steps",
    "global_batch": "train_batch_size",
}
_OPTIMIZERS = dict.fromkeys(("adam", "adamw", "fusedadam", "cpuadam"), "adamw") | {"muon": "muon"}
_NOT_MODELLED = (
    "zero_optimization.zero_quantized_weights",
    "zero_optimization.zero_quantized_gradients",
    "zero_optimization.zenflow",
    "zero_optimization.mics_shard_size",
    "zero_optimization.offload_optimizer.ratio",
)


def is_config(keys: Keys) -> bool:
    return keys.has("zero_optimization", *BATCH_KEYS.values()) and keys.has(
        "zero_optimization", "train_batch_size", "train_micro_batch_size_per_gpu"
    )


def named_by(recipe: Recipe, keys: Keys, name: str, shipped: Mapping[str, str]) -> Settings:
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
    return {
        "backend": named.means("deepspeed"),
        "zero": named.means(int(meant[0])),
        "optimizer_offload": named.means("optimizer" in meant),
        "param_offload": named.means("weights" in meant),
    }


def sharding(recipe: Recipe, config: Keys) -> Settings:
    recipe.deepspeed = config = config.with_defaults(DEFAULTS)
    recipe.not_modelled += config.turned_on(_NOT_MODELLED)
    stage = _stated(config, "zero_optimization.stage")
    optimizer, weights = (
        first_on(
            offload(recipe, config.word(f"zero_optimization.offload_{part}.device")),
            config.switch(*(f"zero_optimization.cpu_offload{each}" for each in old)),
        )
        for part, old in (("optimizer", [""]), ("param", ["_param", "_params"]))
    )
    settings = {
        "backend": Setting("deepspeed", "zero_optimization", config.layers[0].file),
        "zero": stage.then(lambda stage: stage)
        if stage.held is not None or stage.unknown
        else fixed(0),
        "optimizer_offload": optimizer.then(lambda is_on: is_on and stage.held != 0),
        "param_offload": weights.then(lambda is_on: is_on and stage.held == 3),
        "tp": _stated(config, "tensor_parallel.autotp_size").then(lambda size: size or None),
        "cp": _stated(config, "sequence_parallel_size"),
        "optimizer": recipe.choice(config.word("optimizer.type"), _OPTIMIZERS, "adamw"),
        "grad_bytes": config.word("data_types.grad_accum_dtype").then({"fp32": 4}.get),
    }
    recipe.not_modelled += [
        each
        for each in [_stated(config, "zero_optimization.zero_hpz_partition_size")]
        if (each.held or 1) != 1
    ]
    return {name: each for name, each in settings.items() if each.file or name == "zero"}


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
    return recipe.choice(device, {"none": False, "cpu": True}, True)


def _stated(config: Keys, name: str) -> Setting:
    return config.raw(name).means(None) if config.raw(name).held == "auto" else config.whole(name)


def _read(recipe: Recipe) -> Settings:
    """What the training script does is known only from the `_sixnd` block of an export."""
    keys = recipe.keys
    sizes = {"micro_batch": fixed(1), **batch(keys)}
    if "micro_batch" not in batch(keys) and "global_batch" in sizes:  # it takes what is left
        del sizes["micro_batch"]
    stated_precision = precision(keys)
    dispatcher = keys.word("expert_parallel.comm_backend").then({"deepep": "deepep"}.get)
    inputs = recipe.nested(keys, "_sixnd.inputs") or Keys()
    return {
        **sharding(recipe, keys),
        **sizes,
        "framework": fixed("deepspeed"),
        "backend": fixed(None),
        "model": keys.words("_sixnd.plan").then(lambda words: words[1] if words[1:] else None),
        "gpus": keys.whole("_sixnd.gpus"),
        "seq_len": keys.whole("_sixnd.seq_len"),
        "steps": keys.whole("_sixnd.steps"),
        "recompute": keys.word("_sixnd.recompute"),
        "precision": stated_precision if stated_precision.file else fixed("fp32"),
        "pp": keys.whole("pipeline.stages")
        if re.fullmatch(r"\d+", str(keys.raw("pipeline.stages").held))
        else fixed(1),
        "ep": keys.whole("expert_parallel.autoep_size"),
        "dispatcher": dispatcher,
        "tp_overlap": keys.switch("tensor_parallel.tp_overlap_comm"),
        "compile": keys.switch("compile.deepcompile"),
        "activation_offload": keys.switch("activation_checkpointing.cpu_checkpointing"),
        **{name: inputs.raw(name) for name in inputs.names()},
    }


DEEPSPEED = Tool(
    name="deepspeed",
    title="DeepSpeed",
    release="DeepSpeed 0.20",
    starts=lambda launch: False,
    signs=is_config,
    read=_read,
    defaults=DEFAULTS,
)
