"""ms-swift's flags, or a YAML file with the same keys. Version 2's names are read too."""

import math
from dataclasses import replace

from sixnd.configs.keys import Keys, Setting
from sixnd.configs.launch import Launch
from sixnd.configs.recipe import WHOLE_CONTEXT, Recipe, Settings, Sharding, Tool, fixed
from sixnd.configs.tools import accelerate, trainer
from sixnd.messages import Message

DEFAULTS = trainer.DEFAULTS | {
    "tuner_type": "lora",
    "lora_rank": 8,
    "target_modules": "all-linear",
    "per_device_train_batch_size": 1,
    "gradient_accumulation_steps": None,
    "gradient_checkpointing": True,
    "packing": False,
    "sequence_parallel_size": 1,
    "rlhf_type": "dpo",
    "bnb_4bit_use_double_quant": True,
}
_VERSION_2 = {"num_train_epochs": 1, "max_length": 2048}
_ONLY_IN_2 = ("sft_type", "model_id_or_path", "batch_size", "quantization_bit")
_SAMPLES_PER_STEP = 16  # what the default accumulation comes to
_SHIPPED = {f"zero{stage}": Sharding(stage) for stage in range(4)} | {
    "zero2_offload": Sharding(2, optimizer_offload=True),
    "zero3_offload": Sharding(3, optimizer_offload=True, param_offload=True),
}
_COMMANDS = ("sft", "pt", "rlhf")
_PRECISIONS = {"bfloat16": "bf16", "bf16": "bf16"}
_PRECISIONS |= dict.fromkeys(("float16", "float32", "fp16", "fp32"), "fp16")


def _command(launch: Launch) -> str:
    """`swift sft`, or torchrun on `swift/cli/sft.py` or `swift.cli.sft`."""
    return (
        launch.subcommand
        if launch.program == "swift"
        else launch.program.removeprefix("swift.cli.")
    )


def _read(recipe: Recipe) -> Settings:
    keys, launch = recipe.keys, recipe.launch
    if keys.has(*_ONLY_IN_2) or (keys.has("model_type") and not keys.has("model")):
        keys = recipe.keys = keys.with_defaults(_VERSION_2)
    if variables := recipe.nested(keys, "ENV"):  # it sets those that the shell has not
        launch = replace(launch, environment=launch.environment.over(variables))
    command = _command(launch)
    goal = (
        Setting(command, f"swift {command}", launch.file) if command in _COMMANDS else fixed("sft")
    )
    if command == "rlhf" or keys.has("rlhf_type"):
        goal = keys.word("rlhf_type")
    packs = keys.switch("packing")
    length = keys.whole(*["packing_length"] * bool(packs), "max_length")
    dtype = keys.word("torch_dtype", "dtype")
    settings = trainer.settings(recipe) | {
        "model": recipe.model("model", "model_id_or_path", "model_type"),
        "objective": recipe.objective(goal),
        "micro_batch": keys.whole("per_device_train_batch_size", "batch_size"),
        "seq_len": length
        if length.unknown or (length.held or 0) > 0
        else length.means(WHOLE_CONTEXT),
        "packed": packs,
        "cp": keys.whole("sequence_parallel_size"),
        "attention": trainer.attention(keys.word("attn_impl")),
        "gpus": launch.gpus_by_environment(
            Setting(1, "NPROC_PER_NODE") if launch.file else fixed(None)
        ),
        **_method(recipe),
    }
    if not settings["precision"].held:
        settings["precision"] = dtype.means(_PRECISIONS.get(dtype.value, "bf16"))
    if settings["objective"].value == "dpo":  # Liger's loss is for the next token
        settings["loss_kernel"] = fixed("plain")
    settings = trainer.launched(recipe, settings, _SHIPPED) | _fsdp(recipe)
    if settings["grad_accum"].held is None and not settings["grad_accum"].unknown:
        samples = math.prod(recipe.size(name, settings[name]) for name in ("gpus", "micro_batch"))
        rounds = math.ceil(_SAMPLES_PER_STEP / samples)
        settings["grad_accum"] = replace(settings["grad_accum"], held=rounds, written=rounds)
    visible = launch.visible_gpus()
    if not settings["gpus"].file and not visible.unknown and (visible.held or 1) > 1:
        recipe.notes.append(
            Message(
                "Without NPROC_PER_NODE, one process spreads the layers over the {} visible GPUs, "
                "and one works at a time. This is planned as one GPU with the memory of one.",
                visible.held,
            )
        )
    return settings | trainer.weights(settings, dtype)


def _fsdp(recipe: Recipe) -> Settings:
    """Its `fsdp` names a JSON file that holds the Trainer's two keys, or the one that it ships."""
    named = recipe.keys.words("fsdp")
    if named.held == ["fsdp2"]:
        return {"recompute": named.means("full")}  # by that file's activation_checkpointing
    if not (config := recipe.nested(recipe.keys, "fsdp")):
        return {}
    block = recipe.nested(config, "fsdp_config") or Keys()
    return accelerate.fsdp(block, named, config.words("fsdp"))


def _method(recipe: Recipe) -> Settings:
    keys = recipe.keys
    tuner = keys.word("tuner_type", "train_type", "sft_type")
    method = recipe.choice(tuner, {"lora": "lora", "full": "full"}, "lora")
    if method.value == "full":
        return {"method": method}
    bits = keys.whole("quant_bits", "quantization_bit")
    targets = keys.words("target_modules", "lora_target_modules")
    settings = trainer.adapters(
        bits.means("qlora") if bits.value == 4 else method,
        keys.whole("lora_rank"),
        targets.then(
            lambda names: [{"ALL": "all", "DEFAULT": "q k v"}.get(name, name) for name in names]
        ),
        keys.words("modules_to_save", "lora_modules_to_save"),
    )
    if bits.value == 4:
        settings["double_quant"] = keys.switch("bnb_4bit_use_double_quant")
    elif bits:
        settings["frozen_dtype"] = bits.means("int8")
    return settings


def _signs(keys: Keys) -> bool:
    """A file may leave the tuner to its default."""
    has_tuner = keys.has("tuner_type", "train_type", "sft_type", "rlhf_type")
    is_its_file = keys.has("dataset") and keys.has("target_modules", "attn_impl", "ENV")
    is_its_file = is_its_file and not keys.raw("dataset").key.startswith("--")
    return keys.has("model", "model_id_or_path") and (has_tuner or is_its_file)


SWIFT = Tool(
    name="swift",
    title="ms-swift",
    release="ms-swift 4.6",
    starts=lambda launch: launch.program.startswith("swift") and _command(launch) in _COMMANDS,
    signs=_signs,
    read=_read,
    defaults=DEFAULTS,
    not_modelled=(
        *trainer.NOT_MODELLED,
        *(
            "padding_free",
            "use_galore",
            "freeze_parameters*",
            "trainable_parameters*",
            "device_map",
        ),
        *("lisa_activated_layers", "tuner_backend", "deepspeed_autotp_size", "max_pixels"),
    ),
    edits=trainer.EDITS
    | {
        "loss_kernel=chunked": {"use_liger_kernel": True},
        "fused_layers=True": {"use_liger_kernel": True},
        "attention=flash": {"attn_impl": "sdpa"},
        "frozen_dtype=bf16": {"torch_dtype": "bfloat16"},
        "method=lora": {"tuner_type|train_type|sft_type": "lora"},
        "method=qlora": {
            "tuner_type|train_type|sft_type": "lora",
            "quant_method": "bnb",
            "quant_bits": 4,
        },
    },
    needs=trainer.needs,
    fsdp=lambda sharding: {"fsdp": "fsdp2"},
    shipped=_SHIPPED,
)
