"""Hybrids of Mamba and attention."""

import math
from collections.abc import Callable
from dataclasses import replace

from sixnd.architecture import layers
from sixnd.architecture.blocks import Architecture, Block, Experts, Mlp, Recurrence
from sixnd.architecture.config import Config, Sizes
from sixnd.architecture.families.llama import LLAMA_SIZES, MISTRAL_SIZES
from sixnd.architecture.families.mixtures import TWO_OF_EIGHT
from sixnd.architecture.families.parts import (
    IS_RECURRENT,
    FeedForward,
    Mixer,
    attention,
    decoder,
    either,
    experts,
    experts_key,
    family,
    mlp,
    mtp_depth,
    period,
)

_MAMBA = {"mamba_d_conv": 4, "mamba_expand": 2, "mamba_conv_bias": True}
_NEMOTRON_LETTERS = {letter: letter for letter in "M*-E"}
_NEMOTRON_NAMES = {
    "mamba": "M",
    "linear_attention": "M",
    "attention": "*",
    "full_attention": "*",
    "mlp": "-",
    "moe": "E",
}


def _mamba2(config: Config, head_dim: int) -> Recurrence:
    return layers.mamba2(
        config.hidden,
        config.size("mamba_n_heads"),
        head_dim,
        groups=config.size("mamba_n_groups"),
        state_dim=config.size("mamba_d_state"),
        conv_kernel=config.size("mamba_d_conv"),
        conv_bias=config.switch("mamba_conv_bias"),
        bias=config.switch("mamba_proj_bias"),
    )


def _once_a_period(config: Config, prefix: str) -> list[bool]:
    length = period(config, f"{prefix}_period")
    offset = config.size(f"{prefix}_offset", least=0, most=length - 1)
    return [index % length == offset for index in range(config.depth)]


@family(
    MISTRAL_SIZES._replace(vocab=65536, context=262144),
    _MAMBA,
    {"mamba_d_state": 16, "mamba_dt_rank": "auto", "attn_layer_period": 8, "attn_layer_offset": 4},
    {"num_experts": 16, "num_experts_per_tok": 2, "rms_norm_eps": 1e-6},
    {"expert_layer_period": 2, "expert_layer_offset": 1},
    spellings=experts_key("num_local_experts", "num_experts"),
)
def jamba(config: Config) -> Architecture:
    state_dim = config.size("mamba_d_state")
    is_automatic = config.get("mamba_dt_rank") == "auto"
    step_rank = math.ceil(config.hidden / 16) if is_automatic else config.size("mamba_dt_rank")
    mamba = layers.mamba1(
        config.hidden,
        config.size("mamba_expand") * config.hidden,
        state_dim=state_dim,
        step_rank=step_rank,
        conv_kernel=config.size("mamba_d_conv"),
        conv_bias=config.switch("mamba_conv_bias"),
        bias=config.switch("mamba_proj_bias"),
    )
    mixers = either(
        _once_a_period(config, "attn_layer"),
        lambda: attention(config, bias=False),
        lambda: layers.extended(mamba, other_params=step_rank + 2 * state_dim),  # inner norms
    )
    has_experts = config.size("num_experts") > 1
    is_sparse = [has_experts and sparse for sparse in _once_a_period(config, "expert_layer")]
    feed_forwards = either(is_sparse, lambda: experts(config, mlp(config)), lambda: mlp(config))
    return decoder(config, mixers, feed_forwards, positions="none")


@family(
    LLAMA_SIZES,
    _MAMBA,
    TWO_OF_EIGHT,
    {"mamba_n_heads": 128, "mamba_n_groups": 1, "mamba_d_state": 256},
    {"num_key_value_heads": None, "shared_intermediate_size": 1024, "rms_norm_eps": 1e-6},
    spellings={
        "num_experts": ("num_local_experts",),
        "layer_types": ("layers_block_type", "layer_types"),
    },
)
def granitemoehybrid(config: Config) -> Architecture:
    inner, heads = config.size("mamba_expand") * config.hidden, config.size("mamba_n_heads")
    if inner % heads or config.get("mamba_d_head") not in (None, "auto", inner // heads):
        config.refuse("mamba_n_heads x mamba_d_head must equal mamba_expand x hidden_size.")
    is_mamba = config.per_layer("layer_types", IS_RECURRENT) or [True] * config.depth
    mixers = either(is_mamba, lambda: _mamba2(config, inner // heads), lambda: attention(config))
    shared = mlp(config, "shared_intermediate_size")
    shared = layers.named(shared, input_linear="gate up", output_linear="down")
    has_experts = config.size("num_experts", least=0) > 0
    return decoder(
        config,
        mixers,
        experts(config, mlp(config), shared=shared) if has_experts else shared,
        positions="rope" if config.get("position_embedding_type") == "rope" else "none",
    )


@family(
    Sizes(layers=None, hidden=4096, heads=32, kv_heads=8, mlp=21504, vocab=131072, context=4096),
    _MAMBA,
    TWO_OF_EIGHT,
    {"mamba_n_heads": 128, "mamba_head_dim": 64, "mamba_n_groups": 8, "mamba_d_state": 128},
    {"moe_intermediate_size": 7688, "moe_shared_expert_intermediate_size": 7688},
    {"head_dim": 128, "hidden_act": "relu2"},
    {"hybrid_override_pattern": "ME*-", "mtp_hybrid_override_pattern": "*E"},
    spellings={
        "num_experts": ("num_local_experts", "n_routed_experts"),
        "layers_block_type": ("layer_types", "layers_block_type"),
        "hidden_act": ("mlp_hidden_act",),
        "mamba_n_heads": ("mamba_num_heads",),
        "mamba_n_groups": ("mamba_n_groups", "n_groups"),
        "mamba_d_state": ("ssm_state_size",),
        "mamba_d_conv": ("mamba_d_conv", "conv_kernel"),
        "mamba_conv_bias": ("mamba_conv_bias", "use_conv_bias"),
        "mamba_proj_bias": ("use_bias",),
    },
)
def nemotron_h(config: Config) -> Architecture:
    """Each layer is one half of a block: Mamba-2, attention, an MLP or experts."""
    # NVIDIA's own code obeys these settings and transformers ignores them: the counts differ.
    config.require("attention_bias", False)
    config.require("attention_head_dim", config.get("head_dim"))
    config.require("tie_word_embeddings", False)
    pattern = "".join(config.fitted(list(_nemotron_pattern(config))))
    if config.get("num_hidden_layers") not in (None, len(pattern)):
        config.note(
            f"num_hidden_layers is ignored: the config's pattern has {len(pattern)} layers."
        )
    mtp = mtp_depth(config)
    predictor = _nemotron_pattern(config, "mtp_") if mtp else ""
    mixer_makers: dict[str, Callable[[], Mixer]] = {
        "M": lambda: _mamba2(config, config.size("mamba_head_dim")),
        "*": lambda: attention(config, bias=False),
    }
    feed_forward_makers: dict[str, Callable[[], FeedForward]] = {
        "-": lambda: _nemotron_mlp(config, "intermediate_size"),
        "E": lambda: _nemotron_experts(config),
    }
    used = pattern + predictor
    mixers = {kind: make() for kind, make in mixer_makers.items() if kind in used}
    feed_forwards = {kind: make() for kind, make in feed_forward_makers.items() if kind in used}
    model = decoder(
        config,
        [mixers.get(kind) for kind in pattern],
        [feed_forwards.get(kind) for kind in pattern],
        norms=1,
        positions="none",
    )
    if not mtp:
        return model
    if predictor[0] not in mixers or predictor[1:] not in feed_forwards:
        config.refuse("multi-token prediction must be one mixer, then one MLP or set of experts.")
    block = Block(mixers[predictor[0]], feed_forwards[predictor[1]], 2 * config.hidden)
    return replace(model, mtp_blocks=(block,) * mtp)


def _nemotron_pattern(config: Config, prefix: str = "") -> str:
    letters = config.kinds(f"{prefix}layers_block_type", _NEMOTRON_NAMES) or config.kinds(
        f"{prefix}hybrid_override_pattern", _NEMOTRON_LETTERS
    )
    if not letters:
        config.refuse(f"{prefix}hybrid_override_pattern must list the layers, not null.")
    return "".join(letters)


def _nemotron_mlp(config: Config, width_key: str) -> Mlp:
    return mlp(config, width_key, gated=False, bias=config.switch("mlp_bias"))


def _nemotron_experts(config: Config) -> Experts:
    config.require("n_shared_experts", 1)
    latent_width = config.optional_size("moe_latent_size")
    width = config.size("moe_intermediate_size")
    mixture = experts(
        config,
        layers.mlp(latent_width or config.hidden, width, gated=False),
        shared=_nemotron_mlp(config, "moe_shared_expert_intermediate_size"),
        latent_width=latent_width,
    )
    if latent_width and config.switch("mlp_bias"):
        return layers.extended(mixture, other_params=latent_width + config.hidden)
    return mixture
