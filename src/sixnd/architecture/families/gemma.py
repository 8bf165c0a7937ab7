"""Google's Gemma."""

from collections.abc import Mapping
from dataclasses import replace

from sixnd.architecture import layers
from sixnd.architecture.blocks import Architecture, Attention, Experts, Matrix, Mlp
from sixnd.architecture.config import Config, Sizes
from sixnd.architecture.families.parts import (
    IS_SLIDING,
    TIED,
    all_but_every,
    attention,
    decoder,
    experts,
    family,
    mlp,
    period,
    sliding,
    windowed,
)

_GEMMA = TIED | {"head_dim": 256, "hidden_act": "gelu", "rms_norm_eps": 1e-6}
_SIZES = Sizes(layers=26, hidden=2304, heads=8, kv_heads=4, mlp=9216, vocab=256000, context=8192)
_SPELLINGS = {"hidden_act": ("hidden_activation",)}


@family(_SIZES._replace(layers=28, hidden=3072, heads=16, kv_heads=16, mlp=24576), _GEMMA)
def gemma(config: Config) -> Architecture:
    return decoder(config, attention(config), mlp(config))


@family(_SIZES, _GEMMA, {"sliding_window": 4096}, spellings=_SPELLINGS)
def gemma2(config: Config) -> Architecture:
    mixers = windowed(config, attention(config), all_but_every(config, 2))
    return decoder(config, mixers, mlp(config), placement="both")


@family(
    _SIZES._replace(vocab=262208, context=131072),
    _GEMMA,
    {"sliding_window": 4096, "sliding_window_pattern": 6, "rope_theta": 1e6},
    spellings=_SPELLINGS,
)
def gemma3_text(config: Config) -> Architecture:
    is_sliding = all_but_every(config, period(config, "sliding_window_pattern"))
    mixers = windowed(config, attention(config, qk_norm="head"), is_sliding)
    return decoder(config, mixers, mlp(config), placement="both")


@family(
    _SIZES._replace(layers=30, vocab=262144, context=131072),
    _GEMMA,
    {
        "sliding_window": 512,
        "global_head_dim": 512,
        "rope_theta": 1e6,
        "partial_rotary_factor": 0.25,
    },
    {"hidden_size_per_layer_input": 256, "vocab_size_per_layer_input": 262144},
    {"num_experts": None, "moe_intermediate_size": None},
    spellings=_SPELLINGS | {"num_experts_per_tok": ("top_k_experts",)},
)
def gemma4_text(config: Config) -> Architecture:
    is_sliding = config.per_layer("layer_types", IS_SLIDING) or all_but_every(config, 6)
    is_sliding[-1] = False
    borrowers = config.optional_size("num_kv_shared_layers", least=0, most=config.depth) or 0
    borrows_kv = [index >= config.depth - borrowers for index in range(config.depth)]
    kinds = list(zip(is_sliding, borrows_kv, strict=True))
    global_heads = _global_heads(config, is_sliding)
    mixers = {kind: _gemma4_attention(config, global_heads, *kind) for kind in set(kinds)}
    feed_forwards = {borrows: _gemma4_feed_forward(config, borrows) for borrows in set(borrows_kv)}
    input_width = _per_layer_input_width(config)
    model = decoder(
        config,
        [mixers[kind] for kind in kinds],
        [feed_forwards[borrows] for borrows in borrows_kv],
        norms=4 + 3 * config.switch("enable_moe_block") + bool(input_width),
        placement="both",
    )
    if not input_width:
        return model
    table = config.size("vocab_size_per_layer_input") * config.depth * input_width
    return replace(model, other_params=model.other_params + table + input_width)


def _per_layer_input_width(config: Config) -> int:
    return config.optional_size("hidden_size_per_layer_input", least=0) or 0


def _global_heads(config: Config, is_sliding: list[bool]) -> tuple[int | None, int | None]:
    """Key-value heads and head size of the layers without a window; None is as in the others."""
    if not config.given("per_layer_config"):
        has_own_heads = config.switch("attention_k_eq_v")
        kv_heads = config.optional_size("num_global_key_value_heads") if has_own_heads else None
        return kv_heads, config.size("global_head_dim")
    # Newer files say the same thing layer by layer.
    by_layer = config.get("per_layer_config") or {}
    if not by_layer:
        return None, None
    global_layers = {str(index) for index, slides in enumerate(is_sliding) if not slides}
    first = next(iter(by_layer.values())) if isinstance(by_layer, Mapping) else None
    listed = {str(index).lstrip("0") or "0" for index in by_layer} if first else None
    if (
        not isinstance(first, Mapping)
        or not set(first) <= {"num_key_value_heads", "head_dim"}
        or (listed != global_layers and not config.has_new_depth)
        or any(settings != first for settings in by_layer.values())
    ):
        config.refuse("per_layer_config may only give every full-attention layer the same heads.")
    settings = Config(first, config.name)
    return settings.optional_size("num_key_value_heads"), settings.optional_size("head_dim")


def _gemma4_attention(
    config: Config, global_heads: tuple[int | None, int | None], slides: bool, borrows_kv: bool
) -> Attention:
    kv_heads, head_dim = (None, None) if slides else global_heads
    layer = attention(config, kv_heads=kv_heads, head_dim=head_dim, qk_norm="head")
    values_are_keys = config.switch("attention_k_eq_v") and not slides
    absent = ("k", "v") if borrows_kv else ("v",) if values_are_keys else ()
    absent_biases = len(absent) * layer.qkv_bias * layer.kv_heads * layer.qk_dim
    layer = replace(
        layer,
        matrices=tuple(matrix for matrix in layer.matrices if matrix.name not in absent),
        other_params=layer.other_params - absent_biases - borrows_kv * layer.qk_dim,
    )
    if width := _per_layer_input_width(config):
        layer = layers.extended(
            layer,
            Matrix("layer_input", config.hidden, width, "none"),
            Matrix("layer_input_gate", config.hidden, width, "none"),
            Matrix("layer_input_up", width, config.hidden, "none"),
        )
        layer = layers.named(
            layer,
            per_layer_model_projection="layer_input",
            per_layer_input_gate="layer_input_gate",
            per_layer_projection="layer_input_up",
        )
    return sliding(config, layer) if slides else layer


def _gemma4_feed_forward(config: Config, borrows_kv: bool) -> Mlp | Experts:
    widening = 2 if borrows_kv and config.switch("use_double_wide_mlp") else 1
    dense = layers.mlp(config.hidden, widening * config.size("intermediate_size"))
    if not config.switch("enable_moe_block"):
        return dense
    mixture = experts(config, mlp(config, "moe_intermediate_size"), shared=dense)
    return layers.extended(mixture, other_params=config.hidden + mixture.count)  # router scales
