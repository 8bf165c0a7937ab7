"""LLaMA-Factory's YAML, overrides and flags."""

from sixnd.configs.keys import Keys, first_on
from sixnd.configs.recipe import NewKeys, Recipe, Settings, Sharding, Tool, fixed, held
from sixnd.configs.tools import trainer

DEFAULTS = trainer.DEFAULTS | {
    "stage": "sft",
    "finetuning_type": "lora",
    "lora_rank": 8,
    "lora_target": "all",
    "double_quantization": True,
    "upcast_layernorm": False,
    "cutoff_len": 2048,
    "neat_packing": False,
    "disable_gradient_checkpointing": False,
    "enable_liger_kernel": False,
    "pure_bf16": False,
    "pref_loss": "sigmoid",
}
_SHIPPED = {
    "examples/deepspeed/ds_z0_config.json": Sharding(0),
    "examples/deepspeed/ds_z2_config.json": Sharding(2),
    "examples/deepspeed/ds_z3_config.json": Sharding(3),
    "examples/deepspeed/ds_z2_offload_config.json": Sharding(2, optimizer_offload=True),
    "examples/deepspeed/ds_z3_offload_config.json": Sharding(
        3, optimizer_offload=True, param_offload=True
    ),
}


def _read(recipe: Recipe) -> Settings:
    keys, launch = recipe.keys, recipe.launch
    goal = recipe.objective(keys.word("stage"))
    if goal.value == "dpo" and keys.word("pref_loss").value in ("orpo", "simpo"):
        recipe.objective(keys.word("pref_loss"))
    packs = keys.with_defaults({"packing": goal.value == "pretrain"}).switch("packing")
    kernels = first_on(keys.switch("enable_liger_kernel"), keys.switch("use_liger_kernel"))
    settings = trainer.settings(recipe) | {
        "model": recipe.model("model_name_or_path"),
        "objective": goal,
        "seq_len": keys.whole("cutoff_len"),
        "packed": first_on(packs, keys.switch("neat_packing")),
        "recompute": trainer.recompute(
            keys.switch("disable_gradient_checkpointing").then(lambda off: not off)
        ),
        "attention": trainer.attention(keys.word("flash_attn")),
        "gpus": launch.gpus_by_environment(launch.visible_gpus()),
        "max_examples": keys.whole("max_samples").then(  # of each data set
            lambda cap: cap * max(1, len(keys.words("dataset").held))
        ),
        **trainer.ray_workers(keys, fixed(not launch.file or launch.environment.has("USE_RAY"))),
        **trainer.liger(kernels, "fused" if goal.value == "dpo" else "chunked"),
        **_method(recipe),
    }
    if muon := keys.switch("use_muon"):
        settings["optimizer"] = muon.means("muon")
    pure = keys.switch("pure_bf16")
    if stated := first_on(
        keys.switch("fp8").then({True: "fp8"}.get), pure.then({True: "bf16"}.get)
    ):
        settings["precision"] = stated
    settings = trainer.launched(recipe, settings, _SHIPPED)
    if pure and "backend" not in settings:
        return settings | {"weight_dtype": pure.means("bf16")}
    is_full = settings["method"].value == "full"  # it casts what it trains to FP32
    return settings | (trainer.weights(settings, pure.means("float32")) if is_full else {})


def _method(recipe: Recipe) -> Settings:
    keys = recipe.keys
    method = recipe.choice(keys.word("finetuning_type"), {"lora": "lora", "full": "full"}, "full")
    if method.written == "oft":
        method = method.means("lora")
    if method.value == "full":
        return {"method": method}
    bits = keys.whole("quantization_bit")
    settings = trainer.adapters(
        bits.means("qlora") if bits.value == 4 else method,
        keys.whole("lora_rank"),
        keys.words("lora_target"),
        keys.words("additional_target"),
    )
    if bits.value == 4:
        settings["double_quant"] = keys.switch("double_quantization")
        settings["upcast"] = keys.switch("upcast_layernorm").then(
            {True: "norms", False: "none"}.get
        )
    elif bits:
        settings["frozen_dtype"] = recipe.choice(bits, {8: "int8"}, "int8")
    return settings


def _signs(keys: Keys) -> bool:
    """Both of the first two have defaults, so a file may leave them out."""
    has_its_data = keys.has("model_name_or_path") and keys.has("template") and keys.has("dataset")
    return keys.has("stage", "finetuning_type") or (has_its_data and not keys.has("max_length"))


def _needs(recipe: Recipe, settings: Settings) -> NewKeys | None:
    """From the checks of its parser."""
    refused = ["fp8"] * (held(settings, "method") == "qlora")
    if held(settings, "backend") == "deepspeed":
        refused += ["use_galore", "use_apollo"]
        refused += ["pure_bf16", "use_unsloth", "pissa_init"] * (held(settings, "zero") == 3)
    return None if list(recipe.keys.turned_on(refused)) else trainer.needs(recipe, settings)


LLAMA_FACTORY = Tool(
    name="llama-factory",
    title="LLaMA-Factory",
    release="llamafactory 0.9.5",
    starts=lambda launch: (
        launch.program in ("llamafactory-cli", "lmf", "llamafactory.cli")
        and launch.subcommand == "train"
    ),
    signs=_signs,
    read=_read,
    defaults=DEFAULTS,
    not_modelled=(
        *trainer.NOT_MODELLED,
        *(
            "use_unsloth",
            "use_unsloth_gc",
            "use_galore",
            "use_badam",
            "use_apollo",
            "use_adam_mini",
        ),
        *("use_llama_pro", "use_kt", "use_mca", "shift_attn", "mixture_of_depths", "ref_model"),
        *("image_max_pixels", "video_max_pixels", "upcast_lmhead_output"),
    ),
    edits=trainer.EDITS
    | {
        "loss_kernel=chunked": {"enable_liger_kernel": True},
        "fused_layers=True": {"enable_liger_kernel": True},
        "attention=flash": {"flash_attn": "sdpa"},
        "upcast=none": {"upcast_layernorm": False},
        "weight_dtype=bf16": {"pure_bf16": True},
        "method=lora": {"finetuning_type": "lora"},
        "method=qlora": {"finetuning_type": "lora", "quantization_bit": 4},
    },
    needs=_needs,
    fsdp=trainer.fsdp_words,
    shipped=_SHIPPED,
    uses_omegaconf=True,
)
