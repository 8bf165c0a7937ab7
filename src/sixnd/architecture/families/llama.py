"""Dense families in the manner of Llama: rotary positions, grouped queries and a gated MLP."""

from dataclasses import replace

from sixnd.architecture import layers
from sixnd.architecture.blocks import Architecture, Mlp
from sixnd.architecture.config import Config, Sizes
from sixnd.architecture.families.parts import (
    TIED,
    all_but_every,
    attention,
    decoder,
    derived_head_dim,
    either,
    family,
    mlp,
    period,
    sliding,
    windowed,
)

LLAMA_SIZES = Sizes(
    layers=32, hidden=4096, heads=32, kv_heads=None, mlp=11008, vocab=32000, context=2048
)
MISTRAL_SIZES = LLAMA_SIZES._replace(kv_heads=8, mlp=14336, context=131072)
_MLLAMA_IMAGE_TOKENS = 8  # rows of the input table that the head lacks
_GLM_SIZES = Sizes(
    layers=40, hidden=4096, heads=32, kv_heads=2, mlp=13696, vocab=151552, context=131072
)
_OLMO_SIZES = LLAMA_SIZES._replace(vocab=50304)
_COHERE_SIZES = Sizes(
    layers=40, hidden=8192, heads=64, kv_heads=None, mlp=22528, vocab=256000, context=8192
)


def has_rope(config: Config) -> list[bool]:
    """For each layer, whether it has rotary positions. In `no_rope_layers`, 1 means it has."""
    listed = config.get("no_rope_layers") and config.per_layer(
        "no_rope_layers", {1: True, 0: False}, may_be_longer=True
    )
    return listed or all_but_every(config, period(config, "no_rope_layer_interval"))


def _fused_mlp(config: Config) -> Mlp:
    return layers.named(mlp(config), gate_up_proj="gate up")


@family(LLAMA_SIZES, {"rms_norm_eps": 1e-6})
def llama(config: Config) -> Architecture:
    head_dim = config.optional_size("head_dim") or derived_head_dim(config, exactly=True)
    feed_forward = mlp(config, bias=config.switch("mlp_bias"))
    return decoder(config, attention(config, head_dim=head_dim), feed_forward)


@family(
    MISTRAL_SIZES._replace(layers=40, vocab=128256),
    {"rope_theta": 5e5, "cross_attention_layers": tuple(range(3, 40, 5))},
)
def mllama_text_model(config: Config) -> Architecture:
    """Llama 3.2 Vision. Layers that attend to an image have two gates, and norms as in Qwen3."""
    head_dim = derived_head_dim(config)
    plain = attention(config, bias=False, head_dim=head_dim)
    crossing = attention(config, bias=False, head_dim=head_dim, qk_norm="head")
    crosses = config.listed_layers("cross_attention_layers") or [False] * config.depth
    if any(crosses):
        config.note("The layers that attend to an image are counted as if they attended to text.")
    mixers = either(crosses, lambda: layers.extended(crossing, other_params=2), lambda: plain)
    model = decoder(config, mixers, mlp(config))
    image_tokens = _MLLAMA_IMAGE_TOKENS * config.hidden
    return replace(model, other_params=model.other_params + image_tokens, tied_embeddings=False)


@family(LLAMA_SIZES, {"rms_norm_eps": 1e-6})
def granite(config: Config) -> Architecture:
    return decoder(config, attention(config), mlp(config, bias=config.switch("mlp_bias")))


@family(MISTRAL_SIZES, {"rms_norm_eps": 1e-6, "sliding_window": 4096})
def mistral(config: Config) -> Architecture:
    mixers = windowed(config, attention(config, bias=False), [True] * config.depth)
    return decoder(config, mixers, mlp(config))


@family(
    MISTRAL_SIZES._replace(layers=34, vocab=131072, context=262144),
    {"head_dim": 128, "rope_theta": 1e6},
)
def ministral3(config: Config) -> Architecture:
    return decoder(config, sliding(config, attention(config, bias=False)), mlp(config))


@family(Sizes(layers=32, hidden=3072, heads=32, kv_heads=None, mlp=8192, vocab=32064, context=4096))
def phi3(config: Config) -> Architecture:
    mixer = layers.named(attention(config, bias=False), qkv_proj="q k v")
    return decoder(config, sliding(config, mixer), _fused_mlp(config))


@family(
    Sizes(layers=36, hidden=2048, heads=16, kv_heads=4, mlp=11008, vocab=128256, context=32768),
    TIED,
    {"rms_norm_eps": 1e-6, "rope_theta": 2e6, "no_rope_layer_interval": 4},
)
def smollm3(config: Config) -> Architecture:
    mixer, feed_forward = attention(config), mlp(config, bias=config.switch("mlp_bias"))
    if not config.switch("use_sliding_window"):
        return decoder(config, mixer, feed_forward)
    without_rope = [not rope for rope in has_rope(config)]
    return decoder(config, windowed(config, mixer, without_rope), feed_forward)


@family(_OLMO_SIZES)
def olmo(config: Config) -> Architecture:
    return decoder(config, attention(config), mlp(config), norm="layer", norm_size=0)


@family(_OLMO_SIZES)
def olmo2(config: Config) -> Architecture:
    return decoder(config, attention(config, qk_norm="all"), mlp(config), placement="after")


@family(_OLMO_SIZES, {"rope_theta": 5e5, "sliding_window": 4096})
def olmo3(config: Config) -> Architecture:
    mixers = windowed(config, attention(config, qk_norm="all"), all_but_every(config, 4))
    return decoder(config, mixers, mlp(config), placement="after")


@family(_COHERE_SIZES, TIED, {"rope_theta": 5e5})
def cohere(config: Config) -> Architecture:
    mixer = attention(config, qk_norm="all" if config.switch("use_qk_norm") else None)
    return decoder(
        config, mixer, mlp(config), norm="layer", norm_size=config.hidden, placement="parallel"
    )


@family(_COHERE_SIZES, TIED, {"sliding_window": 4096, "sliding_window_pattern": 4})
def cohere2(config: Config) -> Architecture:
    is_sliding = all_but_every(config, period(config, "sliding_window_pattern"))
    mixers = windowed(config, attention(config), is_sliding)
    return decoder(
        config, mixers, mlp(config), norm="layer", norm_size=config.hidden, placement="parallel"
    )


@family(
    _GLM_SIZES,
    {"head_dim": 128, "attention_bias": True},
    {"rms_norm_eps": 1.5625e-7, "partial_rotary_factor": 0.5},
)
def glm4(config: Config) -> Architecture:
    mixer = attention(config, output_bias=False)
    return decoder(config, mixer, _fused_mlp(config), placement="both")


@family(_GLM_SIZES._replace(context=32768))
def glm4v_text(config: Config) -> Architecture:
    mixer = attention(config, bias=True, output_bias=False, head_dim=derived_head_dim(config))
    return decoder(config, mixer, _fused_mlp(config), placement="both")


@family(
    Sizes(layers=52, hidden=6656, heads=32, kv_heads=2, mlp=19968, vocab=202048, context=131072),
    {"head_dim": 128, "sliding_window": 2048},
    spellings={"hidden_act": ("hidden_activation",)},
)
def muse_glimmer_text(config: Config) -> Architecture:
    is_sliding = [layers_left % 4 != 0 for layers_left in reversed(range(config.depth))]
    mixer = layers.named(attention(config, output_gate=True), gate_proj="output_gate")
    mixers = windowed(config, mixer, is_sliding)
    return decoder(config, mixers, mlp(config), placement="both")
