"""Axolotl's YAML, and the flags that override it."""

from functools import partial

from sixnd.configs.keys import Keys, Setting, first_on
from sixnd.configs.launch import Launch
from sixnd.configs.recipe import NewKeys, Recipe, Settings, Sharding, Tool, fixed, held
from sixnd.configs.tools import accelerate, trainer

DEFAULTS = {
    "sequence_len": 512,
    "micro_batch_size": 1,
    "gradient_accumulation_steps": 1,
    "num_epochs": 1,
    "sample_packing": False,
    "gradient_checkpointing": False,
    "optimizer": "adamw_torch_fused",
    "bf16": "auto",
    "tensor_parallel_size": 1,
    "context_parallel_size": 1,
    "expert_parallel_size": 1,
    "peft_autocast_adapter_dtype": True,
    "load_in_8bit": False,
    "chunked_cross_entropy": False,
    "liger_cross_entropy": False,
    "cut_cross_entropy": True,  # with its plugin
    "bnb_config_kwargs.bnb_4bit_use_double_quant": True,
}
_SHIPPED = {
    "deepspeed_configs/zero1.json": Sharding(1),
    "deepspeed_configs/zero1_torch_compile.json": Sharding(1),
    "deepspeed_configs/zero2.json": Sharding(2, optimizer_offload=True),
    "deepspeed_configs/zero3_bf16.json": Sharding(3),
    "deepspeed_configs/zero3.json": Sharding(3),
    "deepspeed_configs/zero3_bf16_cpuoffload_params.json": Sharding(3, param_offload=True),
    "deepspeed_configs/zero3_bf16_cpuoffload_all.json": Sharding(
        3, optimizer_offload=True, param_offload=True
    ),
}
_LIGER = "axolotl.integrations.liger.LigerPlugin"
_LIGER_LAYERS = ("liger_rms_norm", "liger_glu_activation", "liger_swiglu", "liger_rope")


def _read(recipe: Recipe) -> Settings:
    keys = recipe.keys
    checkpoints = keys.word("gradient_checkpointing")
    is_on = (
        checkpoints.means(True) if _offloads(checkpoints) else keys.switch("gradient_checkpointing")
    )
    offloads = first_on(
        _chosen(keys, "activation_offloading"), checkpoints.then(lambda _: _offloads(checkpoints))
    )
    cp = keys.whole("context_parallel_size", "sequence_parallel_degree")
    settings = {
        "framework": fixed("hf"),
        "model": recipe.model("base_model"),
        "objective": _objective(recipe),
        "seq_len": keys.whole("sequence_len"),
        "packed": keys.switch("sample_packing"),
        "micro_batch": keys.whole("micro_batch_size"),
        "grad_accum": keys.whole("gradient_accumulation_steps"),
        "epochs": keys.number("num_epochs"),
        "steps": keys.whole("max_steps"),
        "precision": _precision(keys),
        "recompute": trainer.recompute(is_on),
        "activation_offload": offloads,
        "optimizer": recipe.choice(keys.word("optimizer"), trainer.OPTIMIZERS, "adamw"),
        "compile": _chosen(keys, "torch_compile"),
        "attention": first_on(
            trainer.attention(keys.word("attn_implementation")),
            keys.switch("eager_attention").then({True: "unfused"}.get),
        ),
        "tp": keys.whole("tensor_parallel_size"),
        "cp": cp,
        "ep": keys.whole("expert_parallel_size"),
        "shard_copies": keys.whole("dp_replicate_size"),
        **accelerate.shard_group(keys.whole("dp_shard_size"), cp),
        **trainer.ray_workers(keys, keys.switch("use_ray")),
        **_kernels(keys),
        **_method(recipe),
    }
    settings = trainer.launched(recipe, settings, _SHIPPED, "fsdp_config")
    is_half = settings["precision"].held != "fp32"
    return settings | (
        {} if is_half else trainer.weights(settings, keys.raw("bf16").means("float32"))
    )


def _offloads(checkpoints: Setting) -> bool:
    return str(checkpoints.value).startswith(("offload", "unsloth"))


def _chosen(keys: Keys, name: str) -> Setting:
    """Of a key that is a switch, or names a way to be on."""
    return keys.word(name).then(lambda word: word not in ("false", "no", "off", "0", "none"))


def _objective(recipe: Recipe) -> Setting:
    keys = recipe.keys
    for name in ("reward_model", "process_reward_model"):
        if keys.switch(name):
            return recipe.objective(keys.raw(name).means("reward"))
    if keys.switch("kd_trainer"):
        return recipe.objective(keys.raw("kd_trainer").means("distillation"))
    if _chosen(keys, "rl"):
        return recipe.objective(keys.word("rl"))
    data = keys.raw("pretraining_dataset")
    return data.means("pretrain") if data.file and data.held else fixed("sft")


def _precision(keys: Keys) -> Setting:
    """None leaves it to the launcher."""
    if fp8 := keys.switch("fp8"):
        return fp8.means("fp8")
    bf16 = keys.word("bf16")
    fp16 = first_on(keys.switch("fp16"), keys.switch("float16")).then({True: "fp16"}.get)
    if bf16.value == "auto":
        return fp16 if keys.switch("fp16") else bf16.means("bf16")
    stated = first_on(keys.switch("bf16"), keys.switch("bfloat16"))
    return first_on(stated.then({True: "bf16"}.get), fp16)


def _kernels(keys: Keys) -> Settings:
    plugins = keys.words("plugins")
    has_liger, has_cut = (
        any(plugin.endswith(name) for plugin in plugins.value)
        for name in ("LigerPlugin", "CutCrossEntropyPlugin")
    )
    losses = [(keys.switch("chunked_cross_entropy"), "chunked")]
    if has_cut:
        losses.append((plugins.means(keys.switch("cut_cross_entropy").value), "chunked"))
    if has_liger:
        losses.append((keys.switch("liger_fused_linear_cross_entropy"), "chunked"))
        losses.append((keys.switch("liger_cross_entropy"), "fused"))
    if _chosen(keys, "rl"):  # those are losses for the next token
        losses = [(keys.switch("dpo_use_liger_kernel"), "chunked")]
    layers = first_on(*map(keys.switch, _LIGER_LAYERS))
    return {
        "loss_kernel": next(
            (key.means(loss) for key, loss in losses if key), losses[0][0].means("plain")
        ),
        "fused_layers": layers if has_liger else fixed(False),
    }


def _method(recipe: Recipe) -> Settings:
    keys = recipe.keys
    adapter = recipe.choice(
        keys.word("adapter"), {"lora": "lora", "qlora": "qlora", "none": None}, "lora"
    )
    if not adapter:
        return {"method": adapter.means("full")}
    four_bits, every = keys.switch("load_in_4bit"), keys.switch("lora_target_linear")
    targets = keys.with_defaults({"lora_target_modules": "q_proj v_proj"}).words(
        "lora_target_modules"
    )
    settings = trainer.adapters(
        adapter.means("qlora") if four_bits else adapter,
        keys.whole("lora_r"),
        every.means(["all"]) if every else targets,
        keys.words("lora_modules_to_save"),
    )
    if settings["method"].value == "qlora":
        settings["double_quant"] = keys.switch("bnb_config_kwargs.bnb_4bit_use_double_quant")
    elif eight_bits := keys.switch("load_in_8bit"):
        settings["frozen_dtype"] = eight_bits.means("int8")
    elif gptq := keys.switch("gptq"):
        settings["frozen_dtype"] = gptq.means("int4")
    if not (widens := keys.switch("peft_autocast_adapter_dtype")):
        settings["weight_dtype"] = widens.means("bf16")
    if ranks := recipe.nested(keys, "lora_rank_pattern"):
        ranked = (f"{name}:{ranks.whole(name).value}" for name in ranks.names())
        settings["lora_targets"] = settings["lora_targets"].then(
            lambda names: ", ".join([names, *ranked])
        )
    return settings


def _needs(recipe: Recipe, settings: Settings) -> NewKeys | None:
    """From the checks of Axolotl's schema."""
    keys, value = recipe.keys, partial(held, settings)
    is_fsdp, is_8_bit = value("backend") == "fsdp", "8bit" in value("optimizer")
    is_quantized = value("method") == "qlora" or value("frozen_dtype") == "int8"
    is_fsdp2 = keys.raw("fsdp_version", "fsdp_config.fsdp_version").held in (2, "2")
    is_refused = (
        value("activation_offload") and not _chosen(keys, "gradient_checkpointing"),
        is_8_bit and (value("tp") > 1 or (is_fsdp and not is_fsdp2 and value("param_offload"))),
        is_fsdp and is_fsdp2 and is_quantized and value("objective") == "dpo",
        value("optimizer") == "muon" and value("backend") == "deepspeed",
    )
    if any(is_refused):
        return None
    return trainer.needs(recipe, settings, "optimizer") if is_fsdp2 else {}


def _fsdp(sharding: Sharding) -> NewKeys:
    return {
        "fsdp_version": 2,
        "fsdp_config.auto_wrap_policy": "TRANSFORMER_BASED_WRAP",
        "fsdp_config.reshard_after_forward": sharding.zero == 3,
        "fsdp_config.offload_params": sharding.param_offload or None,
    }


def _starts(launch: Launch) -> bool:
    is_train = launch.program == "axolotl" and launch.subcommand == "train"
    return is_train or launch.program == "axolotl.cli.train"


AXOLOTL = Tool(
    name="axolotl",
    title="Axolotl",
    release="axolotl 0.21",
    starts=_starts,
    signs=lambda keys: keys.has("base_model") and not keys.raw("base_model").key.startswith("--"),
    read=_read,
    defaults=DEFAULTS,
    not_modelled=(
        *("unfrozen_parameters", "selective_checkpointing", "batch_size", "auto_find_batch_size"),
        *("lora_*_kernel", "lora_target_parameters", "peft_use_dora", "peft_layers_to_transform"),
        *("tiled_mlp", "qat", "relora*", "lisa_n_layers", "spectrum_*", "group_by_length"),
        *(
            "layer_offloading",
            "quantize_moe_experts",
            "unsloth_*",
            "overrides_of_model_config",
            "flash_attn_cross_entropy",
        ),
    ),
    edits={
        "loss_kernel=chunked": {"chunked_cross_entropy": True, "liger_cross_entropy": False},
        "fused_layers=True": {
            "plugins": [_LIGER],
            **dict.fromkeys(_LIGER_LAYERS[:2], True),
            "liger_rope": True,
        },
        "attention=flash": {"attn_implementation": "sdpa"},
        "activation_offload=True": {"activation_offloading": True},
        "optimizer=adamw-8bit": {"optimizer": "adamw_8bit"},
        "method=lora": {
            "adapter": "lora",
            "lora_r": 16,
            "lora_alpha": 32,
            "lora_target_linear": True,
        },
        "method=qlora": {"adapter": "qlora", "load_in_4bit": True, "load_in_8bit": False},
    },
    needs=_needs,
    fsdp=_fsdp,
    shipped=_SHIPPED,
)
