"""Alibaba's Qwen: dense, with experts, and with linear attention."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from sixnd.architecture import layers
from sixnd.architecture.blocks import Architecture, Attention, Experts, Mlp, Module, Recurrence
from sixnd.architecture.config import Config, Sizes
from sixnd.architecture.families.parts import (
    IS_RECURRENT,
    all_but_every,
    attention,
    decoder,
    derived_head_dim,
    either,
    experts,
    experts_key,
    family,
    mlp,
    mtp_depth,
    period,
    windowed,
)

_QWEN = {
    "rms_norm_eps": 1e-6,
    "sliding_window": 4096,
    "max_window_layers": 28,
    "decoder_sparse_step": 1,
}
_HYBRID = _QWEN | {
    "head_dim": 256,
    "partial_rotary_factor": 0.25,
    "full_attention_interval": 4,
    "linear_conv_kernel_dim": 4,
    "linear_key_head_dim": 128,
    "linear_value_head_dim": 128,
    "linear_num_key_heads": 16,
    "linear_num_value_heads": 32,
    "moe_intermediate_size": 512,
    "shared_expert_intermediate_size": 512,
}
_DENSE_SIZES = Sizes(
    layers=32, hidden=4096, heads=32, kv_heads=32, mlp=22016, vocab=151936, context=32768
)
_VL_SIZES = Sizes(
    layers=80, hidden=8192, heads=64, kv_heads=8, mlp=29568, vocab=152064, context=32768
)
_VL = {"rope_theta": 1e6, "sliding_window": 4096, "max_window_layers": 80}
_MOE_SIZES = _DENSE_SIZES._replace(layers=24, hidden=2048, heads=16, kv_heads=16, mlp=5632)


def _mixers(config: Config, layer: Attention, is_sliding: Iterable[bool]) -> list[Attention]:
    if not config.switch("use_sliding_window"):
        return [layer] * config.depth
    return windowed(config, layer, is_sliding)


def _late_layers(config: Config) -> Iterator[bool]:
    """Lazy, so that a model without windows is not asked for the key."""
    first = config.optional_size("max_window_layers", least=0) or 0
    yield from (index >= first for index in range(config.depth))


def _with_shared_expert(config: Config) -> Experts:
    width = config.size("shared_expert_intermediate_size", least=0)
    shared = layers.mlp(config.hidden, width) if width else None
    return experts(config, mlp(config, "moe_intermediate_size"), shared=shared, shared_gate=True)


def _feed_forwards(config: Config, mixture: Callable[[], Experts]) -> list[Experts | Mlp]:
    listed = config.listed_layers("mlp_only_layers") or [False] * config.depth
    skipped = all_but_every(config, period(config, "decoder_sparse_step"))
    has_experts = config.size("num_experts", least=0) > 0
    is_sparse = [has_experts and not any(dense) for dense in zip(listed, skipped, strict=True)]
    return either(is_sparse, mixture, lambda: mlp(config))


def _gated_delta(config: Config, inputs: tuple[str, ...]) -> Recurrence:
    """`inputs` says how transformers divides the input projection: qkv, z, b and a, or joined."""
    layer = layers.gated_delta(
        config.hidden,
        config.size("linear_num_value_heads"),
        config.size("linear_value_head_dim"),
        key_heads=config.size("linear_num_key_heads"),
        key_dim=config.size("linear_key_head_dim"),
        conv_kernel=config.size("linear_conv_kernel_dim"),
    )
    keys, values = layer.groups * layer.state_dim, layer.heads * layer.head_dim
    widths = {"q": keys, "k": keys, "v": values, "z": values, "b": layer.heads, "a": layer.heads}
    modules = (
        Module(f"in_proj_{parts}", config.hidden, sum(widths[part] for part in parts), ("in",))
        for parts in inputs
    )
    return replace(layer, named_modules=tuple(modules))


def _hybrid(
    config: Config,
    feed_forwards: Experts | Mlp | list[Experts | Mlp],
    inputs: tuple[str, ...] = ("qkv", "z", "b", "a"),
) -> Architecture:
    config.require("attn_output_gate", True)
    full = layers.named(attention(config, qk_norm="head", output_gate=True), q_proj="q output_gate")
    gated = layers.extended(full, other_params=full.qkv_bias * full.heads * full.v_dim)
    is_linear = config.per_layer("layer_types", IS_RECURRENT) or all_but_every(
        config, period(config, "full_attention_interval")
    )
    mixers = either(is_linear, lambda: _gated_delta(config, inputs), lambda: gated)
    model = decoder(config, mixers, feed_forwards)
    predictor = replace(model.blocks[-1], mixer=gated)
    return replace(model, mtp_blocks=(predictor,) * mtp_depth(config, "mtp_num_hidden_layers"))


@family(_DENSE_SIZES, _QWEN)
def qwen2(config: Config) -> Architecture:
    layer = attention(config, bias=True, output_bias=False)
    return decoder(config, _mixers(config, layer, _late_layers(config)), mlp(config))


@family(_DENSE_SIZES, _QWEN, {"head_dim": 128})
def qwen3(config: Config) -> Architecture:
    layer = attention(config, qk_norm="head")
    return decoder(config, _mixers(config, layer, _late_layers(config)), mlp(config))


@family(
    _MOE_SIZES,
    _QWEN,
    {"num_experts": 60, "num_experts_per_tok": 4, "moe_intermediate_size": 1408},
    {"shared_expert_intermediate_size": 5632, "qkv_bias": True},
)
def qwen2_moe(config: Config) -> Architecture:
    layer = attention(config, bias=config.switch("qkv_bias"), output_bias=False)
    is_sliding = (index % 2 == 0 and not late for index, late in enumerate(_late_layers(config)))
    feed_forwards = _feed_forwards(config, lambda: _with_shared_expert(config))
    return decoder(config, _mixers(config, layer, is_sliding), feed_forwards)


@family(
    _MOE_SIZES._replace(heads=32, kv_heads=4, mlp=6144),
    _QWEN,
    {"num_experts": 128, "num_experts_per_tok": 8, "moe_intermediate_size": 768},
    spellings=experts_key("num_local_experts", "num_experts"),
)
def qwen3_moe(config: Config) -> Architecture:
    mixers = _mixers(config, attention(config, qk_norm="head"), [True] * config.depth)
    expert = mlp(config, "moe_intermediate_size")
    return decoder(config, mixers, _feed_forwards(config, lambda: experts(config, expert)))


@family(
    _MOE_SIZES._replace(layers=48, kv_heads=2),
    _HYBRID,
    {"num_experts": 512, "num_experts_per_tok": 10},
)
def qwen3_next(config: Config) -> Architecture:
    feed_forwards = _feed_forwards(config, lambda: _with_shared_expert(config))
    return _hybrid(config, feed_forwards, ("qkvz", "ba"))


@family(_DENSE_SIZES._replace(heads=16, kv_heads=4, mlp=12288, vocab=248320), _HYBRID)
def qwen3_5_text(config: Config) -> Architecture:
    return _hybrid(config, mlp(config))


@family(
    _MOE_SIZES._replace(layers=40, kv_heads=2, mlp=None, vocab=248320),
    _HYBRID,
    {"num_experts": 256, "num_experts_per_tok": 8},
)
def qwen3_5_moe_text(config: Config) -> Architecture:
    return _hybrid(config, _with_shared_expert(config))


@family(_VL_SIZES, _VL)
def qwen2_vl_text(config: Config) -> Architecture:
    head_dim = derived_head_dim(config, exactly=True)
    layer = attention(config, bias=True, output_bias=False, head_dim=head_dim)
    return decoder(config, _mixers(config, layer, _late_layers(config)), mlp(config))


@family(_VL_SIZES, _VL)
def qwen2_5_vl_text(config: Config) -> Architecture:
    return qwen2_vl_text.build(config)


@family(_DENSE_SIZES._replace(context=128000), _QWEN, {"head_dim": 128, "rope_theta": 5e5})
def qwen3_vl_text(config: Config) -> Architecture:
    return decoder(config, attention(config, qk_norm="head"), mlp(config))


@family(
    _MOE_SIZES._replace(context=128000),
    _QWEN,
    {"num_experts": 60, "num_experts_per_tok": 4, "moe_intermediate_size": 1408, "rope_theta": 5e5},
    spellings=experts_key("num_local_experts", "num_experts"),
)
def qwen3_vl_moe_text(config: Config) -> Architecture:
    expert = mlp(config, "moe_intermediate_size")
    feed_forwards = _feed_forwards(config, lambda: experts(config, expert))
    return decoder(config, attention(config, qk_norm="head"), feed_forwards)
