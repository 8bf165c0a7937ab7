"""The keys of Transformers' Trainer, which TRL, LLaMA-Factory, ms-swift and Axolotl share."""

import re
from collections.abc import Mapping

from sixnd.architecture.presets import preset_at
from sixnd.architecture.targets import short_name
from sixnd.configs.keys import Keys, Setting, first_on, spelling_of
from sixnd.configs.recipe import NewKeys, Recipe, Settings, Sharding, fixed, held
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
    **dict.fromkeys(("adamw_torch", "adamw_torch_fused", "adamw_hf"), "adamw"),
    **dict.fromkeys(("adamw_8bit", "adamw_bnb_8bit", "adamw_torch_8bit"), "adamw-8bit"),
    "paged_adamw_32bit": "paged-adamw",
    "paged_adamw_8bit": "paged-adamw-8bit",
    **{name: name for name in ("adafactor", "sgd", "muon")},
}
NOT_MODELLED = ("auto_find_batch_size", "group_by_length", "torch_empty_cache_steps", "use_dora")
EDITS = {"optimizer=adamw-8bit": {"optim": "adamw_8bit"}}
_MATRICES = {"q", "k", "v", "o", "gate", "up", "down"}
_TABLES = {"embed_tokens", "wte", "word_embeddings", "embed_in", "lm_head"}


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


def ray_workers(keys: Keys, uses_ray: Setting) -> Settings:
    """Ray starts the processes in place of a launcher."""
    return (
        {"gpus": keys.whole("ray_num_workers")} if uses_ray and keys.has("ray_num_workers") else {}
    )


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
    text = " ".join(targets.value)
    names = [name.rpartition(".")[2] for name in targets.value]
    if "|" in text:  # a regular expression, which is read and never run
        words = re.findall(r"[A-Za-z]\w*", re.sub(r"\(\?![^)]*\)", "", text))
        names = [word for word in words if short_name(word) in _MATRICES] or ["all"]
    return {
        "method": method,
        "lora_rank": rank,
        "lora_targets": targets.means(", ".join(names) or None),
        "train_embeddings": saved.then(lambda modules: bool(_TABLES.intersection(modules)) or None),
    }


def launched(
    recipe: Recipe, own: Settings, shipped: Mapping[str, Sharding], fsdp_key: str = "fsdp"
) -> Settings:
    """`own` with what Accelerate, DeepSpeed and FSDP add. `fsdp_key` turns the last one on."""
    keys, config = recipe.keys, accelerate.config_of(recipe)
    added = accelerate.sharding(recipe, config, shipped)
    turned_on = next(keys.turned_on([fsdp_key, "fsdp"]), None)
    if turned_on is not None:
        block = recipe.nested(keys, "fsdp_config")
        if block is None and (named := next(keys.turned_on(["fsdp_config"]), None)) is not None:
            recipe.notes.append(
                f"{spelling_of(named.held, 200)} was not found, so FSDP's defaults are assumed."
            )
        added |= accelerate.fsdp((block or Keys()).over(config), turned_on, keys.words("fsdp"))
    if keys.has("deepspeed") or "backend" not in added:
        # DeepSpeed's own flags are `--deepspeed --deepspeed_config F`.
        name = "deepspeed_config" if keys.raw("deepspeed").held == () else "deepspeed"
        added |= deepspeed.named_by(recipe, keys, name, shipped)
        if "backend" not in added and name != "deepspeed":
            raise keys.raw("deepspeed").fault("names no config. Give that file too.")
    merged = own | {name: each for name, each in added.items() if each.file or name not in own}
    if recipe.deepspeed:
        merged |= _agreeing_batch(recipe, merged, deepspeed.batch(recipe.deepspeed))
    if (backend := config.word("dynamo_backend")).held not in (None, "no", "false"):
        merged["compile"] = backend.means(True)
    merged["precision"] = first_on(
        own["precision"],
        deepspeed.precision(recipe.deepspeed or Keys()),
        config.word("mixed_precision").then({name: name for name in ("bf16", "fp16", "fp8")}.get),
        own["precision"].means("fp32"),
    )
    return merged | _gpus(recipe, config, own.get("gpus", recipe.launch.allocated_gpus()))


def _gpus(recipe: Recipe, config: Keys, otherwise: Setting) -> Settings:
    """The launcher's count, else Accelerate's, else the tool's own way."""
    launched = recipe.launch.gpus()
    if launched.unknown or launched.held:
        return {"gpus": launched}
    if not config.has("num_processes"):
        return {"gpus": otherwise}
    gpus, machines = config.whole("num_processes"), config.whole("num_machines")
    if machines.unknown or not machines:
        return {"gpus": gpus}
    return {"gpus": gpus, "gpus_per_node": gpus.then(lambda all_: all_ // machines.value or None)}


def needs(recipe: Recipe, settings: Settings, optimizer_key: str = "optim") -> NewKeys:
    """The 8-bit AdamW of bitsandbytes does not take FSDP2's tensors, and torchao's does."""
    is_of_bitsandbytes = recipe.keys.word(optimizer_key).held in ("adamw_8bit", "adamw_bnb_8bit")
    is_fsdp = held(settings, "backend") == "fsdp"
    return {optimizer_key: "adamw_torch_8bit"} if is_of_bitsandbytes and is_fsdp else {}


def fsdp_words(sharding: Sharding) -> NewKeys:
    strategy = "full_shard" if sharding.zero == 3 else "shard_grad_op"
    return {"fsdp": f"{strategy} auto_wrap" + " offload" * sharding.param_offload}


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
    model = settings["model"].held
    preset = preset_at(model) if isinstance(model, str) else None
    is_quantized = "quantization_config" in (preset.config if preset else {})
    if is_quantized or settings["method"].value == "qlora" or "frozen_dtype" in settings:
        return {"upcast": loaded_in.means("all")}
    return {"frozen_dtype": loaded_in.means("fp32")}
