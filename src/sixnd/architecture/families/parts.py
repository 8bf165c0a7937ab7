"""What families are made of. Names and defaults are those of Hugging Face transformers 5.27."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeVar

from sixnd.architecture import layers
from sixnd.architecture.blocks import (
    Activation,
    Architecture,
    Attention,
    Block,
    Experts,
    Mlp,
    NormPlacement,
    Positions,
    QkNorm,
    Recurrence,
    Style,
)
from sixnd.architecture.config import MAX_CONTEXT, MAX_EXPERTS, MAX_LAYERS, Config, Sizes

Builder = Callable[[Config], Architecture]
Mixer = Attention | Recurrence | None
FeedForward = Mlp | Experts | None
Spellings = Mapping[str, Sequence[str]]
First = TypeVar("First")
Second = TypeVar("Second")

MAX_MTP_DEPTH = 64
TIED = {"tie_word_embeddings": True}
IS_SLIDING = {"sliding_attention": True, "full_attention": False, "attention": False}
IS_RECURRENT = {
    "linear_attention": True,
    "mamba": True,
    "full_attention": False,
    "attention": False,
}
IS_SPARSE = {"sparse": True, "dense": False}

# Settings that mean the same in every family that has them.
_COMMON_SPELLINGS: Spellings = {
    "rms_norm_eps": (
        "rms_norm_eps",
        "layer_norm_epsilon",
        "layer_norm_eps",
        "layernorm_epsilon",
        "norm_epsilon",
        "norm_eps",
    ),
    "rope_theta": (
        "rope_parameters.rope_theta",
        "rope_parameters.full_attention.rope_theta",
        "rope_theta",
        "rotary_emb_base",
        "attn_config.rope_theta",
    ),
    "partial_rotary_factor": (
        "rope_parameters.partial_rotary_factor",
        "rope_parameters.full_attention.partial_rotary_factor",
        "partial_rotary_factor",
        "rotary_pct",
    ),
    "attention_dropout": ("attention_dropout", "attn_pdrop", "attn_config.attn_pdrop"),
    "hidden_dropout": ("hidden_dropout", "resid_pdrop", "residual_dropout", "dropout"),
}
_ACTIVATIONS: Mapping[str, Activation] = {
    "silu": "silu",
    "swish": "silu",
    "gelu": "gelu",
    "relu": "relu",
    "relu2": "relu2",
}
_ACTIVATIONS_WITH_WEIGHTS = ("prelu", "xielu")


@dataclass(frozen=True)
class Family:
    build: Builder
    defaults: Mapping[str, Any]
    spellings: Spellings

    def config(self, values: Mapping[str, Any], name: str) -> Config:
        return Config(values, name, self.build.__name__, self.defaults, self.spellings)


def family(
    sizes: Sizes, *defaults: Mapping[str, Any], spellings: Spellings | None = None
) -> Callable[[Builder], Family]:
    """Declare the model_type that the function is named for, with what its config may omit."""
    merged = {
        key: value for group in (sizes.as_config(), *defaults) for key, value in group.items()
    }
    return lambda build: Family(build, merged, {**_COMMON_SPELLINGS, **(spellings or {})})


def derived_head_dim(config: Config, *, exactly: bool = False) -> int:
    head_dim, rest = divmod(config.hidden, config.heads)
    if not head_dim or (rest and exactly):
        config.refuse(
            f"a hidden size of {config.hidden:,} does not divide among {config.heads:,} heads."
        )
    return head_dim


def attention(
    config: Config,
    *,
    bias: bool | None = None,
    output_bias: bool | None = None,
    kv_heads: int | None = None,
    head_dim: int | None = None,
    v_dim: int | None = None,
    qk_norm: QkNorm | None = None,
    output_gate: bool = False,
    sinks: bool = False,
) -> Attention:
    """Grouped-query attention. What is not passed is read from the config."""
    bias = config.switch("attention_bias") if bias is None else bias
    kv_heads = kv_heads or config.optional_size("num_key_value_heads") or config.heads
    if config.heads % kv_heads:
        config.refuse(
            f"{config.heads:,} attention heads do not divide among {kv_heads:,} key-value heads."
        )
    return layers.attention(
        config.hidden,
        config.heads,
        kv_heads,
        head_dim or config.optional_size("head_dim") or derived_head_dim(config),
        v_dim=v_dim,
        qkv_bias=bias,
        output_bias=bias if output_bias is None else output_bias,
        qk_norm=qk_norm,
        output_gate=output_gate,
        sinks=sinks,
    )


def mlp(
    config: Config, width_key: str = "intermediate_size", *, gated: bool = True, bias: bool = False
) -> Mlp:
    return layers.mlp(config.hidden, config.size(width_key), gated=gated, bias=bias)


def experts(
    config: Config,
    expert: Mlp,
    *,
    shared: Mlp | None = None,
    shared_gate: bool = False,
    latent_width: int | None = None,
) -> Experts:
    count = config.size("num_experts", most=MAX_EXPERTS)
    active = config.size("num_experts_per_tok")
    if active > count:
        config.refuse(f"a token cannot use {active:,} experts of {count:,}.")
    return layers.experts(
        config.hidden,
        count,
        active,
        expert,
        shared=shared,
        shared_gate=shared_gate,
        latent_width=latent_width,
    )


def experts_key(*spellings: str) -> Spellings:
    """How a family spells its number of routed experts."""
    return {"num_experts": spellings}


def all_but_every(config: Config, period: int) -> list[bool]:
    """True for each layer but the last of each period."""
    return [(index + 1) % period != 0 for index in range(config.depth)]


def either(
    choices: Iterable[bool], first: Callable[[], First], second: Callable[[], Second]
) -> list[First | Second]:
    """For each layer the first kind or the second. A kind that no layer uses is not read."""
    choices = list(choices)
    made: dict[bool, First | Second] = {
        choice: first() if choice else second() for choice in dict.fromkeys(choices)
    }
    return [made[choice] for choice in choices]


def sliding(config: Config, layer: Attention) -> Attention:
    """The layer with the config's window. Null or zero means none."""
    window = config.optional_size("sliding_window", least=0, most=MAX_CONTEXT)
    return replace(layer, window=window or None)


def windowed(config: Config, layer: Attention, by_default: Iterable[bool]) -> list[Attention]:
    """The layer with a window where `layer_types`, or else the family's pattern, puts one."""
    is_sliding = config.per_layer("layer_types", IS_SLIDING) or by_default
    return either(is_sliding, lambda: sliding(config, layer), lambda: layer)


def mtp_depth(config: Config, key: str = "num_nextn_predict_layers") -> int:
    return config.optional_size(key, least=0, most=MAX_MTP_DEPTH) or 0


def decoder(
    config: Config,
    mixers: Mixer | Sequence[Mixer],
    feed_forwards: FeedForward | Sequence[FeedForward],
    *,
    norm: Literal["rms", "layer"] = "rms",
    norm_size: int | None = None,
    norms: int | None = None,
    placement: NormPlacement = "before",
    positions: Positions = "rope",
    mtp: int = 0,
) -> Architecture:
    """A stack of blocks between an embedding and a head. One layer stands for all of its kind.

    A norm has a scale, and LayerNorm a bias too, unless `norm_size` says otherwise.
    """
    if norm_size is None:
        norm_size = config.hidden * (2 if norm == "layer" else 1)
    norms = norms or {"before": 2, "after": 2, "both": 4, "parallel": 1}[placement]
    if not isinstance(mixers, Sequence):
        mixers = [mixers] * config.depth
    if not isinstance(feed_forwards, Sequence):
        feed_forwards = [feed_forwards] * config.depth
    distinct: dict[tuple[int, int], Block] = {}
    blocks = tuple(
        distinct.setdefault((id(mixer), id(ff)), Block(mixer, ff, norms * norm_size))
        for mixer, ff in zip(mixers, feed_forwards, strict=True)
    )
    context = config.optional_size("max_position_embeddings", most=MAX_CONTEXT)
    if positions == "learned":
        context = config.size("max_position_embeddings", most=MAX_CONTEXT)
    return Architecture(
        name=config.name,
        family=config.family,
        hidden=config.hidden,
        vocab=config.size("vocab_size"),
        blocks=blocks,
        tied_embeddings=config.switch("tie_word_embeddings"),
        learned_positions=context if context and positions == "learned" else 0,
        other_params=norm_size,
        mtp_blocks=blocks[-1:] * mtp,
        max_seq_len=context,
        style=Style(
            norm=norm,
            norm_eps=config.number("rms_norm_eps", Style.norm_eps),
            norm_placement=placement,
            activation=_activation(config),
            positions=positions,
            rope_base=config.number("rope_theta", Style.rope_base),
            rope_share=config.number("partial_rotary_factor", Style.rope_share),
            attention_dropout=config.number("attention_dropout", 0.0),
            hidden_dropout=config.number("hidden_dropout", 0.0),
        ),
    )


def period(config: Config, key: str) -> int:
    return config.size(key, most=MAX_LAYERS)


def _activation(config: Config) -> Activation:
    name = str(config.get("hidden_act") or "silu").strip().lower()
    if name in _ACTIVATIONS_WITH_WEIGHTS:
        config.require("hidden_act", "an activation without weights")
    return _ACTIVATIONS.get(name.partition("_")[0], "other")
