"""TRL's command line and YAML, and scripts of one's own on the Trainer."""

import re
from dataclasses import replace
from itertools import chain

from sixnd.configs.keys import Keys, Setting, first_on
from sixnd.configs.launch import Launch
from sixnd.configs.recipe import Recipe, Settings, Tool, fixed
from sixnd.configs.tools import trainer
from sixnd.configs.unknown import shown

DEFAULTS = trainer.DEFAULTS | {
    "bf16": True,  # unless fp16 is on
    "gradient_checkpointing": True,
    "dtype": "float32",
    "max_length": 1024,
    "packing": False,
    "padding_free": False,
    "activation_offloading": False,
    "use_peft": False,
    "lora_r": 16,
    "lora_target_modules": ["q_proj", "v_proj"],  # PEFT's, for Llama, Mistral and Qwen
    "load_in_4bit": False,
    "load_in_8bit": False,
    "use_bnb_nested_quant": False,
}
_MODEL = ("model_name_or_path", "model_name", "model_id", "model_path", "model", "base_model")
_OWN_LENGTHS = ("model_max_length", "block_size", "max_seq_length", "max_length", "max_seq_len")
_OWN_LORA = ("use_lora", "lora_enable", "use_peft_lora")
_ONLY_IN_TRL = (
    "max_length",
    *("use_peft", "packing", "padding_free", "dataset_text_field", "dataset_num_proc", "beta"),
    *("activation_offloading", "loss_type", "max_prompt_length", "assistant_only_loss"),
    *("completion_only_loss", "num_generations", "reward_funcs", "reward_model_path"),
)
_OBJECTIVES = (
    *("online_dpo", "sft", "dpo", "grpo", "ppo", "rloo", "kto", "orpo", "cpo", "bco", "xpo"),
    *("reward", "gkd", "distillation"),
)
_IMPLIED_BY = {
    "num_generations": "grpo",
    "reward_funcs": "grpo",
    "reward_model_path": "ppo",
    "teacher_model_name_or_path": "distillation",
    "desirable_weight": "kto",
    "beta": "dpo",
}


def _objective(recipe: Recipe) -> Setting:
    """No key gives it, so it is the subcommand, the script's name, or what the keys imply."""
    keys, launch = recipe.keys, recipe.launch
    name = launch.subcommand if launch.program == "trl" else launch.program
    named = (each for each in _OBJECTIVES if re.search(f"(?<![a-z]){each}(?![a-z])", name.lower()))
    stated = (Setting(each, shown(name), launch.file) for each in named)
    implied = (keys.raw(key).means(each) for key, each in _IMPLIED_BY.items() if keys.has(key))
    return recipe.objective(next(chain(stated, implied), fixed("sft")))


def _read(recipe: Recipe) -> Settings:
    keys = recipe.keys
    processes = keys.whole("num_processes", "nproc_per_node")  # it hands these to its launcher
    settings = trainer.settings(recipe) | {
        "model": recipe.model(*_MODEL),
        "objective": _objective(recipe),
        "seq_len": _length(keys),
        "packed": keys.switch("packing"),
        "gpus": processes if processes.file else recipe.launch.allocated_gpus(),
        "loss_kernel": Setting("chunked", "its loss"),
        "attention": trainer.attention(keys.word("attn_implementation")),
        "activation_offload": keys.switch("activation_offloading"),
        **_method(keys, keys.switch("use_peft")),
    }
    settings = trainer.launched(recipe, settings, {})
    engine = settings.get("backend", fixed(None)).held
    is_quantized = "double_quant" in settings or "frozen_dtype" in settings
    if is_quantized and settings["precision"].held == "bf16" and engine != "deepspeed":
        settings["weight_dtype"] = fixed("bf16")  # it casts the adapters
    return settings | trainer.weights(settings, keys.word("dtype", "torch_dtype"))


def _length(keys: Keys) -> Setting:
    """`max_length: null` is not the default: it turns truncation off."""
    length = keys.whole("max_length", *_OWN_LENGTHS)
    is_null = any(layer.get("max_length") is None for layer in keys.layers)
    return length.means(None) if is_null and not length.file else length


def _method(keys: Keys, uses_peft: Setting) -> Settings:
    if not uses_peft:
        return {"method": uses_peft.means("full")}
    bits = keys.whole("bits")  # as in the scripts of QLoRA and LLaVA
    four_bits = first_on(
        keys.switch("load_in_4bit", "use_4bit_quantization"),
        keys.switch("q_lora", "use_qlora"),
        bits.then(lambda count: count == 4),
    )
    settings = trainer.adapters(
        four_bits.means("qlora") if four_bits else uses_peft.means("lora"),
        keys.whole("lora_r", "lora_rank"),
        keys.words("lora_target_modules", "target_modules", "lora_modules"),
        keys.words("lora_modules_to_save", "modules_to_save"),
    )
    if four_bits:
        settings["double_quant"] = keys.switch(
            "use_bnb_nested_quant", "use_nested_quant", "double_quant"
        )
    elif eight_bits := first_on(keys.switch("load_in_8bit"), bits.then(lambda count: count == 8)):
        settings["frozen_dtype"] = eight_bits.means("int8")
    return settings


def _starts(launch: Launch) -> bool:
    is_trainer = launch.program == "trl" and launch.subcommand not in ("env", "vllm-serve")
    return is_trainer or launch.program.startswith("trl.scripts.")


def _is_own_script(keys: Keys, launch: Launch) -> bool:
    """One with its own key for LoRA, or with flags, none of which is TRL's alone."""
    has_only_flags = all(layer.style == "flag" for layer in keys.layers)
    is_plain = has_only_flags and not keys.has(*_ONLY_IN_TRL)
    return not _starts(launch) and (is_plain or keys.has(*_OWN_LORA))


def _read_own_script(recipe: Recipe) -> Settings:
    keys = recipe.keys
    uses_peft = keys.switch(*_OWN_LORA)
    if not uses_peft.file and keys.has("lora_r", "lora_rank"):
        uses_peft = keys.raw("lora_r", "lora_rank").means(True)
    recipe.notes.append(
        f"Only the code of {recipe.launch.program or 'the script'} knows whether it packs "
        "examples, and in which format it loads the model."
    )
    settings = trainer.settings(recipe) | {
        "model": recipe.model(*_MODEL),
        "objective": _objective(recipe),
        "seq_len": keys.whole(*_OWN_LENGTHS),
        **({"packed": keys.switch("packing")} if keys.has("packing") else {}),
        "attention": trainer.attention(keys.word("attn_implementation")),
        **_method(keys, uses_peft),
    }
    settings = trainer.launched(recipe, settings, {})
    return settings | trainer.weights(settings, keys.word("dtype", "torch_dtype"))


TRL = Tool(
    name="trl",
    title="TRL",
    release="trl 1.20",
    starts=_starts,
    signs=lambda keys: keys.has("model_name_or_path", "per_device_train_batch_size"),
    read=_read,
    defaults=DEFAULTS,
    needs=trainer.needs,
    fsdp=trainer.fsdp_words,
    not_modelled=(
        *trainer.NOT_MODELLED,
        *("padding_free", "precompute_ref_log_probs", "lora_target_parameters", "use_unsloth"),
    ),
    edits=trainer.EDITS
    | {
        "loss_kernel=chunked": {"use_liger_kernel": True},
        "fused_layers=True": {"use_liger_kernel": True},
        "attention=flash": {"attn_implementation": "sdpa"},
        "frozen_dtype=bf16": {"dtype": "bfloat16"},
        "upcast=none": {"dtype": "bfloat16"},
        "weight_dtype=bf16": {"dtype": "bfloat16"},
        "method=lora": {"use_peft": True, "lora_target_modules": "all-linear"},
        "method=qlora": {"use_peft": True, "load_in_4bit": True, "load_in_8bit": False},
    },
)
OWN_SCRIPT = replace(
    TRL,
    title="a script on the Trainer",
    release="transformers 5.27",
    read=_read_own_script,
    defaults=trainer.DEFAULTS | {"lora_r": 8, "lora_target_modules": ["q_proj", "v_proj"]},
    edits=trainer.EDITS
    | {name: TRL.edits[name] for name in ("loss_kernel=chunked", "fused_layers=True")},
)


def variant(keys: Keys, launch: Launch) -> Tool:
    return OWN_SCRIPT if _is_own_script(keys, launch) else TRL
