"""Other mixtures of experts with ordinary attention."""

from dataclasses import replace

from sixnd.architecture import layers
from sixnd.architecture.blocks import Architecture
from sixnd.architecture.config import MAX_CONTEXT, Config, Sizes
from sixnd.architecture.families.gpt import MOSAIC_SPELLINGS
from sixnd.architecture.families.llama import LLAMA_SIZES, MISTRAL_SIZES, has_rope
from sixnd.architecture.families.parts import (
    IS_SLIDING,
    IS_SPARSE,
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
    sliding,
    windowed,
)

TWO_OF_EIGHT = {"num_experts": 8, "num_experts_per_tok": 2}
_LOCAL_EXPERTS = experts_key("num_experts", "num_local_experts")


@family(MISTRAL_SIZES, TWO_OF_EIGHT, {"rope_theta": 1e6}, spellings=_LOCAL_EXPERTS)
def mixtral(config: Config) -> Architecture:
    mixer = sliding(config, attention(config, bias=False))
    return decoder(config, mixer, experts(config, mlp(config)))


@family(
    LLAMA_SIZES, TWO_OF_EIGHT, {"rms_norm_eps": 1e-6}, spellings=experts_key("num_local_experts")
)
def granitemoe(config: Config) -> Architecture:
    return decoder(config, attention(config), experts(config, mlp(config)))


@family(
    Sizes(layers=16, hidden=2048, heads=16, kv_heads=None, mlp=2048, vocab=50304, context=4096),
    {"num_experts": 64, "num_experts_per_tok": 8},
    spellings=experts_key("num_local_experts", "num_experts"),
)
def olmoe(config: Config) -> Architecture:
    config.require("head_dim", derived_head_dim(config, exactly=True))
    return decoder(config, attention(config, qk_norm="all"), experts(config, mlp(config)))


@family(
    Sizes(layers=24, hidden=2048, heads=16, kv_heads=1, mlp=3584, vocab=32000, context=2048),
    {"num_experts": 4, "num_experts_per_tok": 1},
    spellings=MOSAIC_SPELLINGS
    | {
        "num_key_value_heads": ("attn_config.kv_n_heads",),
        "intermediate_size": ("ffn_config.ffn_hidden_size",),
        "num_experts": ("ffn_config.moe_num_experts",),
        "num_experts_per_tok": ("ffn_config.moe_top_k",),
    },
)
def dbrx(config: Config) -> Architecture:
    mixer = attention(config, bias=False, head_dim=derived_head_dim(config, exactly=True))
    mixer = layers.named(mixer, Wqkv="q k v", out_proj="o")
    mixture = experts(config, mlp(config))
    return decoder(config, mixer, mixture, norm="layer", norm_size=config.hidden)


@family(
    Sizes(layers=36, hidden=2880, heads=64, kv_heads=8, mlp=2880, vocab=201088, context=131072),
    {"num_experts": 128, "num_experts_per_tok": 4, "head_dim": 64, "sliding_window": 128},
    {"attention_bias": True, "rope_theta": 1.5e5},
    spellings=_LOCAL_EXPERTS,
)
def gpt_oss(config: Config) -> Architecture:
    mixers = windowed(config, attention(config, sinks=True), all_but_every(config, 2))
    mixture = experts(config, mlp(config, bias=True))
    return decoder(config, mixers, layers.extended(mixture, other_params=mixture.count))


@family(
    Sizes(layers=48, hidden=5120, heads=40, kv_heads=8, mlp=8192, vocab=202048, context=131072),
    {"num_experts": 16, "num_experts_per_tok": 1, "interleave_moe_layer_step": 1},
    {"intermediate_size_mlp": 16384, "head_dim": 128, "rope_theta": 5e5},
    {"attention_chunk_size": 8192, "no_rope_layer_interval": 4, "use_qk_norm": True},
    spellings=experts_key("num_local_experts"),
)
def llama4_text(config: Config) -> Architecture:
    full = attention(config)
    chunked = replace(full, chunk=config.optional_size("attention_chunk_size", most=MAX_CONTEXT))
    is_chunked = config.per_layer(
        "layer_types", {"chunked_attention": True, "full_attention": False}
    )
    mixers = [chunked if local else full for local in is_chunked or has_rope(config)]
    step = period(config, "interleave_moe_layer_step")
    feed_forwards = either(
        config.listed_layers("moe_layers") or [not dense for dense in all_but_every(config, step)],
        lambda: experts(config, mlp(config), shared=mlp(config)),
        lambda: mlp(config, "intermediate_size_mlp"),
    )
    return decoder(config, mixers, feed_forwards)


@family(
    Sizes(layers=62, hidden=3072, heads=48, kv_heads=8, mlp=1536, vocab=200064, context=196608),
    {"num_experts": 256, "num_experts_per_tok": 8, "head_dim": 128},
    {"rms_norm_eps": 1e-6, "rope_theta": 5e6, "use_mtp": True},
    spellings=_LOCAL_EXPERTS,
)
def minimax_m2(config: Config) -> Architecture:
    # MiniMax's own code obeys these settings and transformers ignores them: the counts differ.
    config.require("use_qk_norm", True)
    config.require("qk_norm_type", "per_layer")
    config.require("shared_intermediate_size", 0)
    config.require("mtp_transformer_layers", 1)
    mixer = attention(config, bias=False, qk_norm="all")
    mtp = mtp_depth(config, "num_mtp_modules") if config.switch("use_mtp") else 0
    return decoder(config, mixer, experts(config, mlp(config)), mtp=mtp)


@family(
    Sizes(layers=48, hidden=4096, heads=64, kv_heads=4, mlp=16384, vocab=152576, context=131072),
    {"num_experts": 256, "num_experts_per_tok": 8, "moe_intermediate_size": 2048},
    {"head_dim": 192, "v_head_dim": 128, "sliding_window": 128},
    {"rope_theta": 5e6, "partial_rotary_factor": 0.334},
    spellings=experts_key("num_local_experts", "n_routed_experts"),
)
def mimo_v2_flash(config: Config) -> Architecture:
    full = attention(config, output_bias=False, v_dim=config.size("v_head_dim"))
    local = attention(
        config, output_bias=False, v_dim=full.v_dim, kv_heads=2 * full.kv_heads, sinks=True
    )
    is_sliding = config.per_layer("layer_types", IS_SLIDING) or [
        index > 0 and slides for index, slides in enumerate(all_but_every(config, 6))
    ]
    is_sparse = config.per_layer("mlp_layer_types", IS_SPARSE) or [
        index > 0 for index in range(config.depth)
    ]
    # Xiaomi's own code obeys these settings and transformers ignores them: they must agree.
    config.require("swa_num_attention_heads", local.heads)
    config.require("swa_num_key_value_heads", local.kv_heads)
    config.require("swa_head_dim", local.qk_dim)
    config.require("swa_v_head_dim", local.v_dim)
    config.require("add_swa_attention_sink_bias", True)
    config.require("add_full_attention_sink_bias", False)
    config.require("n_shared_experts", 0)
    for key, usual, listed_in in (
        ("hybrid_layer_pattern", is_sliding, "layer_types"),
        ("moe_layer_freq", is_sparse, "mlp_layer_types"),
    ):
        pattern = config.kinds(key, {1: True, 0: False}) or []
        if pattern[: len(usual)] != usual[: len(pattern)]:
            config.refuse(f"{key} is not the usual pattern. List the same layers in {listed_in}.")
    mixers = either(is_sliding, lambda: sliding(config, local), lambda: full)
    expert = mlp(config, "moe_intermediate_size")
    return decoder(
        config, mixers, either(is_sparse, lambda: experts(config, expert), lambda: mlp(config))
    )
