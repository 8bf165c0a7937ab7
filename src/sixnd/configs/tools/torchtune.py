"""torchtune's YAML and overrides. The recipe is named on the command line alone."""

import re
from collections.abc import Mapping

from sixnd.architecture.presets import find_preset, preset_at
from sixnd.configs.keys import Keys, Setting, first_on
from sixnd.configs.recipe import Recipe, Settings, Tool, fixed
from sixnd.configs.tools import accelerate, trainer
from sixnd.configs.unknown import known_end

DEFAULTS = {
    "model.lora_rank": 8,
    "model.apply_lora_to_mlp": False,
    "dataset.packed": False,
    "gradient_accumulation_steps": 1,
    "optimizer_in_bwd": False,
    "enable_activation_checkpointing": False,
    "enable_activation_offloading": False,
    "compile": False,
    "fsdp_cpu_offload": False,
    "fsdp_reshard_after_forward": True,
    "tensor_parallel_dim": 1,
    "context_parallel_dim": 1,
}
_OPTIMIZERS = {
    **dict.fromkeys(("adamw", "adam", "cpuoffloadoptimizer"), "adamw"),
    "adamw8bit": "adamw-8bit",
    "pagedadamw": "paged-adamw",
    "pagedadamw32bit": "paged-adamw",
    "pagedadamw8bit": "paged-adamw-8bit",
    **{name: name for name in ("sgd", "adafactor", "muon")},
}
_CHUNKED_LOSSES = ("linearcrossentropyloss", "cewithchunkedoutputloss")
_OBJECTIVES = ("dpo", "ppo", "grpo", "distillation")
# Builders whose names are not a preset's.
_PRESETS = {
    "llama4_scout_17b_16e": "llama-4-scout",
    "llama4_maverick_17b_128e": "llama-4-maverick",
    "qwen3_moe_30b_a3b": "qwen3-30b-a3b",
    "qwen3_moe_235b_a22b": "qwen3-235b-a22b",
    "phi4_14b": "phi-4",
}


def _component(keys: Keys, name: str) -> Setting:
    return keys.word(f"{name}._component_", *[name] * _is_overridden(keys, name)).then(
        lambda path: path.rpartition(".")[2]
    )


def _is_overridden(keys: Keys, name: str) -> bool:
    """`optimizer=torch.optim.SGD` on the command line stands for its `_component_`."""
    return isinstance(keys.raw(name).held, str)


def _read(recipe: Recipe) -> Settings:
    keys = recipe.keys
    builder, loss = _component(keys, "model"), _component(keys, "loss")
    optimizer, dtype = _component(keys, "optimizer"), keys.word("dtype")
    compiles = keys.switch(
        "compile.model" if isinstance(keys.raw("compile").held, Mapping) else "compile"
    )
    cap, epochs = keys.whole("max_steps_per_epoch"), keys.number("epochs")
    settings = {
        "framework": fixed("torchtune"),
        "model": _model(recipe, builder),
        "objective": _objective(recipe, loss),
        "seq_len": keys.whole("tokenizer.max_seq_len", "dataset.max_seq_len"),
        "packed": _packed(keys),
        "micro_batch": keys.whole("batch_size"),
        "grad_accum": keys.whole("gradient_accumulation_steps"),
        "epochs": epochs,
        "max_steps": cap.then(lambda steps: round(steps * (epochs.value or 1))),
        "precision": first_on(keys.switch("enable_fp8_training").then({True: "fp8"}.get), dtype),
        "recompute": trainer.recompute(keys.switch("enable_activation_checkpointing")),
        "activation_offload": keys.switch("enable_activation_offloading"),
        "optimizer": recipe.choice(optimizer, _OPTIMIZERS, "adamw"),
        "optimizer_offload": optimizer.then(lambda name: name == "cpuoffloadoptimizer"),
        "step_in_backward": keys.switch("optimizer_in_bwd"),
        "loss_kernel": loss.then(lambda name: "chunked" if name in _CHUNKED_LOSSES else "plain"),
        "compile": compiles,
        **_method(keys, builder),
    }
    return settings | _spread(recipe)


def _model(recipe: Recipe, builder: Setting) -> Setting:
    """The builder's name is a preset's. Failing that, the checkpoint's folder may tell."""
    name = re.sub(r"^q?lora_", "", builder.value or "")
    name = _PRESETS.get(name, name.replace("qwen2_5_", "qwen2.5-"))
    if "model" not in recipe.companions and (preset := find_preset(name)):
        return builder.means(preset.name)
    folder = recipe.model("checkpointer.checkpoint_dir")
    is_found = folder.held != folder.written or preset_at(known_end(folder.held or ""))
    return folder if is_found else builder.means(name or builder.value)


def _objective(recipe: Recipe, loss: Setting) -> Setting:
    keys, launch = recipe.keys, recipe.launch
    signs = (
        Setting(launch.program, launch.program, launch.file),
        loss,
        keys.raw("teacher_model").then(lambda _: "distillation"),
    )
    for sign in signs:
        if name := next((name for name in _OBJECTIVES if name in (sign.value or "")), None):
            return recipe.objective(sign.means(name))
    return fixed("sft")


def _packed(keys: Keys) -> Setting:
    data = keys.raw("dataset")
    if keys.has("dataset.packed") or not isinstance(data.held, list) or not data.held:
        return keys.switch("dataset.packed")
    first = data.held[0] if isinstance(data.held[0], Mapping) else {}
    return Keys.of(first, data.file, "dataset.0.").over(keys).switch("packed")


def _method(keys: Keys, builder: Setting) -> Settings:
    if not re.match("q?lora_", builder.value or ""):
        return {"method": builder.means("full")}
    is_quantized = builder.value.startswith("q") or keys.switch("model.quantize_base")
    mlp = ["mlp"] * bool(keys.switch("model.apply_lora_to_mlp"))
    return trainer.adapters(
        builder.means("qlora" if is_quantized else "lora"),
        keys.whole("model.lora_rank"),
        keys.words("model.lora_attn_modules").then(lambda names: names + mlp),
        fixed([]),
    )


def _spread(recipe: Recipe) -> Settings:
    keys, launch = recipe.keys, recipe.launch
    gpus = launch.gpus()
    count = recipe.flags.get("gpus") or (2 if gpus.unknown else gpus.held)
    is_named = "distributed" in launch.program or "single_device" in launch.program
    has_fsdp_keys = keys.has("fsdp_cpu_offload", "custom_sharded_layers", "tensor_parallel_dim")
    if not ("distributed" in launch.program if is_named else has_fsdp_keys or (count or 1) > 1):
        return {"gpus": gpus, "zero": fixed(0)}
    cp, offloads = keys.whole("context_parallel_dim"), keys.switch("fsdp_cpu_offload")
    return {
        "gpus": gpus,
        "zero": keys.switch("fsdp_reshard_after_forward").then(lambda is_on: 3 if is_on else 2),
        "tp": keys.whole("tensor_parallel_dim"),
        "cp": cp,
        "shard_copies": keys.whole("data_parallel_replicate_dim"),
        **accelerate.shard_group(keys.whole("data_parallel_shard_dim"), cp),
        **dict.fromkeys(("optimizer_offload", "param_offload")[not offloads :], offloads),
    }


TORCHTUNE = Tool(
    name="torchtune",
    title="torchtune",
    release="torchtune 0.6",
    starts=lambda launch: (
        launch.launcher == "tune" and not re.search("eval|generate|quantize", launch.program)
    ),
    signs=lambda keys: keys.has("model._component_", "policy_model._component_"),
    read=_read,
    defaults=DEFAULTS,
    not_modelled=(
        "model.use_dora",
        "model.apply_lora_to_output",
        "quantizer",
        "ac_mode",
        "optimizer.offload_gradients",
    ),
    edits={
        "loss_kernel=chunked": {
            "loss._component_": "torchtune.modules.loss.LinearCrossEntropyLoss"
        },
        "optimizer=adamw-8bit": {
            "optimizer._component_": "bitsandbytes.optim.AdamW8bit",
            "optimizer.fused": None,
        },
        "fused_layers=True": {"compile": True},
        "method=qlora": {"model.quantize_base": True},
    },
    uses_omegaconf=True,
    follows_references=True,
)
