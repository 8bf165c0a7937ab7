"""A TorchTitan recipe in Python, as `sixnd export torchtitan` writes it.

Its keys are the arguments of its calls, under the name of what is called.
"""

from collections.abc import Mapping
from dataclasses import replace

from sixnd.configs.keys import Keys, Setting, first_on
from sixnd.configs.recipe import Recipe, Settings, fixed
from sixnd.configs.tools import trainer
from sixnd.configs.tools.torchtitan import TORCHTITAN, layout, model

_PRECISIONS = {
    "MXFP8LinearConverter": "mxfp8",
    "NVFP4LinearConverter": "nvfp4",
    "Float8LinearConverter": "fp8",
}
_RECOMPUTATIONS = {
    "FullActivationRematConfig": "full",
    "ActivationRematConfig": "selective",
    "DefaultActivationRematConfig": "selective",
}
_MATRICES = {"wqkv": "q k v", "wo": "o", "w13": "gate up", "w2": "down"}


def _read(recipe: Recipe) -> Settings:
    keys, settings = recipe.keys, layout(recipe)
    length = keys.whole("training.max_context_length", "build_model_config.seq_len")
    tp, pp = (recipe.size(name, settings[name]) for name in ("tp", "pp"))

    def sequences(name: str) -> Setting:
        tokens = keys.whole(f"training.{name}")
        return tokens.then(lambda count: max(0, count) // max(1, length.value or 1) or None)

    chunks, offloads = keys.raw("depths"), keys.switch("training.enable_cpu_offload")
    if isinstance(chunks.held, list):
        settings["vp"] = chunks.means(max(1, len(chunks.held) // pp))
    splits_norms = keys.switch("parallelism.enable_sequence_parallel")
    reduces_in = keys.word("training.mixed_precision_reduce")
    return settings | {
        "framework": fixed("torchtitan"),
        "model": model(keys.word("models"), keys.word("build_model_config.flavor")),
        "seq_len": length,
        "steps": keys.whole("training.steps"),
        "micro_batch": sequences("num_tokens_per_microbatch_per_dp_rank"),
        "global_batch": sequences("num_tokens_per_train_step"),
        "sequence_parallel": splits_norms.then(lambda is_on: is_on and tp > 1),
        "precision": _called(keys, _PRECISIONS),
        "grad_bytes": reduces_in.then({"bfloat16": 2, "float32": 4}.get),
        "recompute": _called(keys, _RECOMPUTATIONS),
        "optimizer_offload": offloads,
        "param_offload": offloads,
        "cuda_graphs": keys.switch("training.disable_cuda_graphs").then(lambda is_off: not is_off),
        "tp_overlap": _called(keys, {"AsyncTensorParallelTransform": True}, False),
        "dispatcher": _called(keys, {"TokenDispatcherTransform": "deepep"}, "alltoall"),
        **_kernels(keys),
        **_adapters(keys),
    }


def _called(keys: Keys, meanings: Mapping[str, object], otherwise: object = None) -> Setting:
    calls = (keys.raw(name).means(each) for name, each in meanings.items() if keys.has(name))
    return next(calls, fixed(otherwise))


def _kernels(keys: Keys) -> Settings:
    """All regions are compiled, unless the recipe lists some or removes the loss."""
    regions = keys.words("local_compile_regions")
    compiles_loss = "loss" in regions.value if regions.file else not keys.has("remove")
    loss = regions.means("fused" if compiles_loss else "plain")
    return {
        "compile": regions.means(not regions.file),
        "loss_kernel": first_on(_called(keys, {"ChunkedLossWrapper": "chunked"}), loss),
    }


def _adapters(keys: Keys) -> Settings:
    if not keys.has("LoRATransform"):
        return {"objective": fixed("pretrain")}
    targets = keys.words("LoRATransform.target_modules")
    return trainer.adapters(
        keys.raw("LoRATransform").means("lora"),
        keys.whole("LoRATransform.rank"),
        targets.then(lambda names: [_MATRICES.get(name, name) for name in names]),
        fixed([]),
    )


TORCHTITAN_RECIPE = replace(
    TORCHTITAN,
    release="torchtitan 0.4",
    starts=lambda launch: launch.program == "torchtitan.train" and launch.flags.has("module"),
    signs=lambda keys: keys.has("build_model_config"),
    read=_read,
    defaults={**TORCHTITAN.defaults, "parallelism.enable_sequence_parallel": True},
    edits={name: keys for name, keys in TORCHTITAN.edits.items() if name.startswith("zero")},
)
