"""A model by its sizes, or another model with some of its sizes changed."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from sixnd.architecture import layers
from sixnd.architecture.blocks import Architecture, Attention, Block, Mlp
from sixnd.architecture.config import MAX_PARAMS, Config
from sixnd.architecture.conventional import MLP_RATIO, ROPE_BASE, usual_head_dim, usual_kv_heads
from sixnd.architecture.families.parts import Family
from sixnd.errors import InputError
from sixnd.messages import Message, flag, joined
from sixnd.units import COUNT

Shape = Mapping[str, int]  # by the names of inputs

# The key of a config.json that each input stands for.
KEYS = {
    "layers": "num_hidden_layers",
    "hidden": "hidden_size",
    "heads": "num_attention_heads",
    "kv_heads": "num_key_value_heads",
    "ffn": "intermediate_size",
    "vocab": "vocab_size",
    "experts": "num_experts",
    "top_k": "num_experts_per_tok",
}
# `ffn` is the first of these that the model has: an expert's width before a dense layer's.
_WIDTH_KEYS = ("moe_intermediate_size", "intermediate_size", "shared_intermediate_size")
_MAY_BE_DERIVED = (
    "head_dim",
    "intermediate_size",
    "word_embed_proj_dim",
    "mamba_d_head",
    "mamba_dt_rank",
)
_OF_A_MIXTURE = ("experts", "top_k")
_MIXTRAL_TOP_K = 2
_LLAMA_3_VOCAB = 128_256


def config_of_shape(shape: Shape) -> tuple[dict[str, Any], tuple[str, ...]]:
    """The config of a dense Llama with these sizes, and a note on those that were filled in."""
    for name in ("layers", "hidden"):
        if name not in shape:
            raise InputError(
                Message(
                    "{} needs {--model} to change, or both {--layers} and {--hidden}.",
                    flag(next(iter(shape))),
                ),
                name,
            )
    hidden = shape["hidden"]
    head_dim = next((size for size in (usual_head_dim(hidden), 64) if not hidden % size), None)
    if not (head_dim or "heads" in shape):
        raise InputError(
            Message("{--hidden} {:,} is no multiple of a usual head. Give {--heads}.", hidden),
            "heads",
        )
    heads = shape.get("heads") or hidden // (head_dim or 1)
    usual = {
        "heads": heads,
        "kv_heads": usual_kv_heads(heads),
        "ffn": round(MLP_RATIO * hidden),
        "vocab": _LLAMA_3_VOCAB,
    }
    assumed = {name: size for name, size in usual.items() if name not in shape}
    sizes = {KEYS[n]: size for n, size in (assumed | dict(shape)).items() if n not in _OF_A_MIXTURE}
    style = {"model_type": "llama", "rms_norm_eps": 1e-5, "rope_theta": ROPE_BASE}
    note = Message("Sizes that were not given follow Llama 3: {}.", _as_flags(assumed))
    return sizes | style | {"max_position_embeddings": None}, (note,) if assumed else ()


def reshaped(
    family: Family, config: Config, model: Architecture, shape: Shape
) -> tuple[Architecture, Config]:
    """`model`, which was built from `config`, with other sizes; and the config as changed."""
    keys = KEYS | {"ffn": next(filter(config.asked.__contains__, _WIDTH_KEYS), KEYS["ffn"])}
    edits = {
        name: size for name, size in shape.items() if model.is_moe or name not in _OF_A_MIXTURE
    }
    sizes = {keys[name]: size for name, size in edits.items()}
    changed = config.changed(_following(family, config, model, shape) | sizes)
    new = family.build(changed)
    if unused := next((name for name in edits if keys[name] not in changed.asked), None):
        raise InputError(
            Message("this {} model has no size that {} could change.", model.family, flag(unused)),
            unused,
        )
    if not model.is_moe and shape.keys() & _OF_A_MIXTURE:
        new = _with_experts(new, shape, changed)
    if (head_dim := _head_dim(new)) != _head_dim(model) and head_dim and _head_dim(model):
        changed.note(
            Message(
                "Each head is now {:,} wide, not {:,}: it is {--hidden} over {--heads}.",
                head_dim,
                _head_dim(model),
            )
        )
    return new, changed


def check_size(model: Architecture, config: Config) -> None:
    if model.params > MAX_PARAMS:
        size, limit = COUNT.show(model.params), COUNT.show(MAX_PARAMS)
        config.refuse(f"the model has {size} parameters; the limit is {limit}.")


def blamed_on(shape: Shape, error: InputError) -> InputError:
    """A model that was sound until it was changed is not the input at fault."""
    if error.field != "model":
        return error
    return InputError(Message("with {}, {}", _as_flags(shape, " "), error), next(iter(shape)))


def _following(family: Family, config: Config, model: Architecture, shape: Shape) -> dict[str, Any]:
    """A file may spell out sizes that follow from others. They follow a change too."""
    follows: dict[str, Any] = {}
    for key in _MAY_BE_DERIVED:
        automatic = family.defaults.get(key)
        if config.given(key) and not isinstance(automatic, int):
            with suppress(InputError):
                if family.build(config.changed({key: automatic})) == model:
                    follows[key] = automatic
    if "heads" in shape and config.get(KEYS["kv_heads"]) == config.heads:
        follows[KEYS["kv_heads"]] = shape["heads"]
    return follows


def _with_experts(model: Architecture, shape: Shape, config: Config) -> Architecture:
    """Each MLP becomes that many experts of its own width, as Mistral 7B became Mixtral."""
    if "experts" not in shape:
        raise InputError(Message("{--top-k} needs {--experts}: this model has none."), "top_k")
    count = shape["experts"]
    active = shape.get("top_k", min(_MIXTRAL_TOP_K, count))
    if active > count:
        config.refuse(f"a token cannot use {active:,} experts of {count:,}.")
    if count == 1:
        return model
    if "top_k" not in shape:
        config.note(Message("No {--top-k} given: a token uses {} experts, as in Mixtral.", active))

    def mixed(block: Block) -> Block:
        if not isinstance(block.feed_forward, Mlp):
            return block
        mixture = layers.experts(model.hidden, count, active, block.feed_forward)
        return replace(block, feed_forward=mixture)

    made = {block: mixed(block) for block in {*model.blocks, *model.mtp_blocks}}
    return replace(
        model,
        blocks=tuple(made[block] for block in model.blocks),
        mtp_blocks=tuple(made[block] for block in model.mtp_blocks),
    )


def _head_dim(model: Architecture) -> int | None:
    sizes = (block.mixer.qk_dim for block in model.blocks if isinstance(block.mixer, Attention))
    return min(sizes, default=None)


def _as_flags(shape: Shape, separator: str = ", ") -> Message:
    return joined((flag(name, size) for name, size in shape.items()), separator)
