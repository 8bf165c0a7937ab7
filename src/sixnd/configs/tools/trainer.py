"""The keys of Transformers' Trainer, which TRL, LLaMA-Factory, ms-swift and Axolotl share."""

from collections.abc import Mapping

from sixnd.configs.keys import Keys, Setting, first_on
from sixnd.configs.recipe import Recipe, Settings, fixed
from sixnd.configs.tools import accelerate, deepspeed

DEFAULTS = {
    "per_device_train_batch_size": 8,
    "gradient_accumulation_steps": 1,
    "num_train_epochs": 3,
    "max_steps": -1,
    "bf16": False,
    "fp16": False,
    "torch_compile": False,
    "use_liger_kernel": False,
    "gradient_checkpointing": False,
    "optim": "adamw_torch_fused",
}
OPTIMIZERS = {
    **dict.fromkeys(("adamw_torch", "adamw_torch_fused", "adamw_hf", "adamw_apex_fused"), "adamw"),
    **dict.fromkeys(("adamw_8bit", "adamw_bnb_8bit", "adamw_torch_8bit"), "adamw-8bit"),
    "paged_adamw_32bit": "paged-adamw",
    "paged_adamw_8bit": "paged-adamw-8bit",
    **{name: name for name in ("adafactor", "sgd", "muon")},
}
NOT_MODELLED = ("auto_find_batch_size", "group_by_length", "torch_empty_cache_steps", "use_dora")
EDITS = {
    "optimizer=adamw-8bit": {"optim": "adamw_8bit"},
    "backend=fsdp": {"fsdp": "full_shard auto_wrap"},
}
_TABLES = {"embed_tokens", "lm_head"}


def settings(recipe: Recipe) -> Settings:
    keys = recipe.keys
    checkpoints = keys.switch("activation_checkpointing", "gradient_checkpointing")
    return {
        "framework": fixed("hf"),
        "micro_batch": keys.whole("per_device_train_batch_size"),
        "grad_accum": keys.whole("gradient_accumulation_steps"),
        "epochs": keys.number("num_train_epochs"),
        "steps": keys.whole("max_steps"),
        "precision": precision(keys),
        "recompute": recompute(checkpoints),
        "optimizer": recipe.choice(keys.word("optim"), OPTIMIZERS, "adamw"),
        "compile": keys.switch("torch_compile"),
        **liger(keys.switch("use_liger_kernel")),
    }


def precision(keys: Keys) -> Setting:
    """None if neither flag is on, which leaves it to the launcher."""
    stated = [keys.switch(name).then({True: name}.get) for name in ("bf16", "fp16")]
    return first_on(*sorted(stated, key=lambda each: not each.file))


def recompute(checkpoints: Setting) -> Setting:
    return checkpoints.then(lambda is_on: "full" if is_on else "none")


def liger(kernels: Setting, loss: str = "chunked") -> Settings:
    return {
        "fused_layers": kernels,
        "loss_kernel": kernels.then(lambda is_on: loss if is_on else "plain"),
    }


def attention(implementation: Setting) -> Setting:
    return implementation.then(lambda name: "unfused" if name in ("eager", "disabled") else "flash")


def adapters(method: Setting, rank: Setting, targets: Setting, saved: Setting) -> Settings:
    """`saved` are the modules that are trained whole beside the adapters."""
    names = [name.rpartition(".")[2] for name in targets.value]
    linear = ", ".join(name for name in names if name not in _TABLES)
    return {
        "method": method,
        "lora_rank": rank,
        "lora_targets": targets.means(linear or None),
        "train_embeddings": saved.then(lambda modules: bool(_TABLES.intersection(modules)) or None),
    }


def launched(recipe: Recipe, own: Settings, shipped: Mapping[str, str]) -> Settings:
    """`own` with what Accelerate, DeepSpeed and FSDP add, and the GPUs."""
    keys, launch, config = recipe.keys, recipe.launch, accelerate.config_of(recipe)
    added = accelerate.sharding(recipe, config, shipped)
    words, block = keys.words("fsdp"), recipe.nested(keys, "fsdp_config")
    is_off = [word.lower() for word in words.value] in ([], ["false"], ["none"])
    is_bare = words.file and words.written == ()
    if is_bare or not is_off or (block and block.names() and own.pop("fsdp_by_block", None)):
        turned_on = words if words.file else keys.raw("fsdp_config")
        added |= accelerate.fsdp((block or Keys()).over(config), turned_on, words)
    if keys.has("deepspeed") or "backend" not in added:
        added |= deepspeed.named_by(recipe, keys, "deepspeed", shipped)
    merged = own | {name: each for name, each in added.items() if each.file or name not in own}
    merged.pop("fsdp_by_block", None)

    launcher_precision = config.word("mixed_precision").then(
        {"bf16": "bf16", "fp16": "fp16", "fp8": "fp8"}.get
    )
    engine_precision = deepspeed.precision(recipe.deepspeed) if recipe.deepspeed else fixed(None)
    precisions = (own["precision"], engine_precision, launcher_precision)
    merged["precision"] = next(
        (each for each in precisions if each.held), own["precision"].means("fp32")
    )
    if config.word("dynamo_backend").held not in (None, "no"):
        merged["compile"] = config.word("dynamo_backend").means(True)
    if recipe.deepspeed:
        merged |= _agreeing_batch(recipe, merged, deepspeed.batch(recipe.deepspeed))
    counts = (
        launch.gpus(),
        config.whole("num_processes"),
        own.get("gpus", launch.allocated_gpus()),
    )
    if launch.launcher in ("torchrun", "deepspeed") or not config.has("num_processes"):
        counts = (counts[0], counts[0], counts[2])
    merged["gpus"] = next((each for each in counts if each.unknown or each.held), counts[-1])
    if config.has("num_machines") and config.has("num_processes"):
        machines = config.whole("num_machines")
        if not machines.unknown and machines.held > 0:
            merged["gpus_per_node"] = counts[1].then(lambda gpus: gpus // machines.held or None)
    return merged


def _agreeing_batch(recipe: Recipe, own: Settings, engine: Settings) -> Settings:
    for name in ("micro_batch", "grad_accum"):
        ours, theirs = own[name], engine.get(name)
        if theirs is not None and ours.held not in (theirs.held, None) and name not in recipe.flags:
            raise theirs.fault(
                f"is {theirs.value}, and {ours.key} is {ours.value}. The Trainer stops when they "
                'differ: write "auto" in the DeepSpeed config.'
            )
    return {name: engine[name] for name in engine.keys() & {"global_batch"}}


def weights(settings: Settings, loaded_in: Setting) -> Settings:
    """What follows from the format that the model is loaded in, where no engine casts it."""
    backend = settings["backend"].held if "backend" in settings else None
    if loaded_in.value != "float32" or backend == "deepspeed":
        return {}
    if settings["method"].value == "full":
        return {"weight_dtype": loaded_in.means("mixed" if backend else "fp32")}
    if settings["method"].value == "qlora" or "frozen_dtype" in settings:
        return {"upcast": loaded_in.means("all")}
    return {"frozen_dtype": loaded_in.means("fp32")}
