"""Dense families in the manner of GPT: LayerNorm, biases and an MLP of two matrices."""

from dataclasses import replace

from sixnd.architecture import layers
from sixnd.architecture.blocks import Architecture, Attention, Mlp
from sixnd.architecture.config import Config, Sizes
from sixnd.architecture.families.parts import (
    TIED,
    attention,
    decoder,
    derived_head_dim,
    family,
    mlp,
    sliding,
)

_GELU = {"hidden_act": "gelu"}
_GPT2_SIZES = Sizes(
    layers=12, hidden=768, heads=12, kv_heads=None, mlp=None, vocab=50257, context=1024
)
_GPT2_DROPOUT = {"attention_dropout": 0.1, "hidden_dropout": 0.1}
_GPT2_SPELLINGS = {
    "hidden_size": ("hidden_size", "n_embd"),
    "num_hidden_layers": ("num_hidden_layers", "n_layer"),
    "num_attention_heads": ("num_attention_heads", "n_head"),
    "max_position_embeddings": ("max_position_embeddings", "n_positions"),
    "intermediate_size": ("n_inner",),
    "hidden_act": ("activation_function",),
}
_BLOOM_SPELLINGS = {
    "hidden_size": ("n_embed", "hidden_size"),
    "num_hidden_layers": ("num_hidden_layers", "n_layer"),
    "num_attention_heads": ("num_attention_heads", "n_head"),
}
MOSAIC_SPELLINGS = {
    "hidden_size": ("hidden_size", "d_model"),
    "num_hidden_layers": ("num_hidden_layers", "n_layers"),
    "num_attention_heads": ("num_attention_heads", "n_heads"),
    "max_position_embeddings": ("max_seq_len",),
}
_OPT_POSITION_OFFSET = 2


def _attention(config: Config, *, bias: bool = True, kv_heads: int | None = None) -> Attention:
    head_dim = derived_head_dim(config, exactly=True)
    return attention(config, bias=bias, kv_heads=kv_heads or config.heads, head_dim=head_dim)


def _mlp(config: Config, width: int | None = None, *, bias: bool = True) -> Mlp:
    return layers.mlp(config.hidden, width or 4 * config.hidden, gated=False, bias=bias)


def _neox_named(mixer: Attention, feed_forward: Mlp) -> tuple[Attention, Mlp]:
    return (
        layers.named(mixer, query_key_value="q k v", dense="o"),
        layers.named(feed_forward, dense_h_to_4h="up", dense_4h_to_h="down"),
    )


def _gpt2(config: Config, kv_heads: int | None) -> Architecture:
    config.require("add_cross_attention", False)
    mixer = layers.named(_attention(config, kv_heads=kv_heads), c_attn="q k v", c_proj="o")
    width = config.optional_size("intermediate_size")
    feed_forward = layers.named(_mlp(config, width), c_fc="up", c_proj="down")
    return decoder(config, mixer, feed_forward, norm="layer", positions="learned")


@family(_GPT2_SIZES, TIED, _GELU, _GPT2_DROPOUT, spellings=_GPT2_SPELLINGS)
def gpt2(config: Config) -> Architecture:
    return _gpt2(config, kv_heads=None)


@family(_GPT2_SIZES, TIED, _GELU, _GPT2_DROPOUT, {"multi_query": True}, spellings=_GPT2_SPELLINGS)
def gpt_bigcode(config: Config) -> Architecture:
    return _gpt2(config, kv_heads=1 if config.switch("multi_query") else None)


@family(
    Sizes(layers=44, hidden=6144, heads=64, kv_heads=None, mlp=24576, vocab=50432, context=2048),
    _GELU,
    {"attention_bias": True, "use_parallel_residual": True, "partial_rotary_factor": 0.25},
)
def gpt_neox(config: Config) -> Architecture:
    mixer = _attention(config, bias=config.switch("attention_bias"))
    return decoder(
        config,
        *_neox_named(mixer, mlp(config, gated=False, bias=True)),
        norm="layer",
        norms=2,
        placement="parallel" if config.switch("use_parallel_residual") else "before",
    )


@family(
    Sizes(layers=12, hidden=768, heads=12, kv_heads=None, mlp=3072, vocab=50272, context=2048),
    TIED,
    {"hidden_act": "relu", "hidden_dropout": 0.1, "enable_bias": True},
    {"do_layer_norm_before": True, "layer_norm_elementwise_affine": True},
    spellings={"intermediate_size": ("ffn_dim",), "hidden_act": ("activation_function",)},
)
def opt(config: Config) -> Architecture:
    bias, norm_first = config.switch("enable_bias"), config.switch("do_layer_norm_before")
    model = decoder(
        config,
        layers.named(_attention(config, bias=bias), out_proj="o"),
        layers.named(mlp(config, gated=False, bias=bias), fc1="up", fc2="down"),
        norm="layer",
        norm_size=None if config.switch("layer_norm_elementwise_affine") else 0,
        placement="before" if norm_first else "after",
        positions="learned",
    )
    has_final_norm = norm_first and not config.switch("_remove_final_layer_norm")
    width = config.optional_size("word_embed_proj_dim")
    return replace(
        model,
        learned_positions=model.learned_positions + _OPT_POSITION_OFFSET,
        other_params=model.other_params * has_final_norm,
        embedding_width=None if width == config.hidden else width,
    )


@family(
    Sizes(layers=2, hidden=64, heads=8, kv_heads=None, mlp=None, vocab=250880, context=None),
    TIED,
    _GELU,
    spellings=_BLOOM_SPELLINGS,
)
def bloom(config: Config) -> Architecture:
    mixer, feed_forward = _neox_named(_attention(config), _mlp(config))
    model = decoder(config, mixer, feed_forward, norm="layer", positions="alibi")
    return replace(model, other_params=2 * model.other_params)  # a norm follows the embedding too


@family(
    Sizes(layers=32, hidden=4544, heads=71, kv_heads=None, mlp=None, vocab=65024, context=2048),
    TIED,
    _GELU,
    {"multi_query": True, "parallel_attn": True},
    spellings=_BLOOM_SPELLINGS
    | {"intermediate_size": ("ffn_hidden_size",), "hidden_act": ("activation",)}
    | {"num_key_value_heads": ("num_kv_heads",)},
)
def falcon(config: Config) -> Architecture:
    bias, is_parallel = config.switch("bias"), config.switch("parallel_attn")
    if config.switch("new_decoder_architecture"):
        kv_heads, usual_norms = config.optional_size("num_key_value_heads"), 2
    else:
        kv_heads, usual_norms = (1 if config.switch("multi_query") else None), 1
    norms = config.optional_size("num_ln_in_parallel_attn", most=2) or usual_norms
    feed_forward = _mlp(config, config.optional_size("intermediate_size"), bias=bias)
    return decoder(
        config,
        *_neox_named(_attention(config, bias=bias, kv_heads=kv_heads), feed_forward),
        norm="layer",
        norms=norms if is_parallel else 2,
        placement="parallel" if is_parallel else "before",
        positions="alibi" if config.switch("alibi") else "rope",
    )


@family(
    Sizes(layers=24, hidden=2048, heads=16, kv_heads=None, mlp=None, vocab=50368, context=2048),
    TIED,
    _GELU,
    spellings=MOSAIC_SPELLINGS,
)
def mpt(config: Config) -> Architecture:
    # MosaicML's own code obeys these settings and transformers ignores them: the counts differ.
    config.require("expansion_ratio", 4)
    config.require("no_bias", True)
    config.require("attn_config.alibi", True)
    config.require("attn_config.qk_ln", False)
    config.require("attn_config.attn_type", "multihead_attention")
    config.require("ffn_config.ffn_type", "mptmlp")
    mixer = layers.named(_attention(config, bias=False), Wqkv="q k v", out_proj="o")
    feed_forward = _mlp(config, bias=False)
    return decoder(
        config, mixer, feed_forward, norm="layer", norm_size=config.hidden, positions="alibi"
    )


@family(
    Sizes(layers=30, hidden=3072, heads=24, kv_heads=2, mlp=12288, vocab=49152, context=4096),
    TIED,
    _GELU,
    {"use_bias": True},
)
def starcoder2(config: Config) -> Architecture:
    bias = config.switch("use_bias")
    mixer = sliding(config, attention(config, bias=bias))
    feed_forward = layers.named(mlp(config, gated=False, bias=bias), c_fc="up", c_proj="down")
    return decoder(config, mixer, feed_forward, norm="layer")


@family(
    Sizes(layers=32, hidden=6144, heads=48, kv_heads=None, mlp=24576, vocab=256000, context=4096),
    {"hidden_act": "relu2", "partial_rotary_factor": 0.5},
)
def nemotron(config: Config) -> Architecture:
    feed_forward = mlp(config, gated=False, bias=config.switch("mlp_bias"))
    return decoder(config, attention(config), feed_forward, norm="layer")
