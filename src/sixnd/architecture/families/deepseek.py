"""DeepSeek, and the GLM and Kimi models that follow it."""

from dataclasses import replace

from sixnd.architecture import layers
from sixnd.architecture.blocks import Architecture, Attention, Experts, Latent, Matrix, Mlp, Sparse
from sixnd.architecture.config import MAX_CONTEXT, Config, Sizes
from sixnd.architecture.families.parts import (
    IS_SPARSE,
    attention,
    decoder,
    either,
    experts,
    experts_key,
    family,
    mlp,
    mtp_depth,
    sliding,
)

_V3_SIZES = Sizes(
    layers=61, hidden=7168, heads=128, kv_heads=None, mlp=18432, vocab=129280, context=4096
)
_LATENT = {
    "rms_norm_eps": 1e-6,
    "q_lora_rank": 1536,
    "kv_lora_rank": 512,
    "qk_nope_head_dim": 128,
    "qk_rope_head_dim": 64,
    "v_head_dim": 128,
    "head_dim": None,  # files repeat one of the three widths under this key
}
_V3_EXPERTS = {
    "num_experts": 256,
    "num_experts_per_tok": 8,
    "n_shared_experts": 1,
    "moe_intermediate_size": 2048,
    "first_k_dense_replace": 3,
}
_INDEXER = {"index_topk": 2048, "index_head_dim": 128, "index_n_heads": 64}
_ONE_PREDICTOR = {"num_nextn_predict_layers": 1}
_SPELLINGS = {
    "num_experts": ("num_local_experts", "n_routed_experts"),
    "num_nextn_predict_layers": ("num_nextn_predict_layers", "num_mtp_layers"),
}
_INDEXED_SPELLINGS = experts_key("num_local_experts", "num_experts", "n_routed_experts")
_HAS_INDEXER = {"full": True, "shared": False, "F": True, "S": False}


def _latent_attention(config: Config) -> Attention:
    latent = Latent(
        q_rank=config.optional_size("q_lora_rank"),
        kv_rank=config.size("kv_lora_rank"),
        rope_dim=config.size("qk_rope_head_dim"),
    )
    return layers.latent_attention(
        config.hidden,
        config.heads,
        latent,
        plain_dim=config.size("qk_nope_head_dim", least=0),
        v_dim=config.size("v_head_dim"),
        bias=config.switch("attention_bias"),
    )


def _feed_forwards(
    config: Config, *, bias: bool = False, listed: list[bool] | None = None
) -> list[Experts | Mlp]:
    """Dense layers first, then routed and shared experts of one width."""

    def mixture() -> Experts:
        expert = mlp(config, "moe_intermediate_size")
        width = expert.width * (config.optional_size("n_shared_experts", least=0) or 0)
        if not width:
            return layers.extended(experts(config, expert), other_params=bias * config.hidden)
        return experts(config, expert, shared=layers.mlp(config.hidden, width, bias=bias))

    config.require("moe_layer_freq", 1)  # DeepSeek's own code obeys it and transformers does not
    dense_layers = config.size("first_k_dense_replace", least=0)
    is_sparse = listed or [index >= dense_layers for index in range(config.depth)]
    return either(is_sparse, mixture, lambda: mlp(config, bias=bias))


def _indexer(config: Config, compression: int = 1) -> tuple[Sparse, tuple[Matrix, ...]]:
    """What the indexer selects, and the matrices that make its queries and head weights."""
    heads = config.size("index_n_heads")
    width = heads * config.size("index_head_dim")
    top_keys = config.size("index_topk", most=MAX_CONTEXT)
    return Sparse(compression=compression, top_keys=top_keys, index_width=width), (
        Matrix("index_q", config.size("q_lora_rank"), width, "none"),
        Matrix("index_weights", config.hidden, heads, "none"),
    )


def _indexed(config: Config, has_indexer: list[bool]) -> Architecture:
    """DeepSeek sparse attention (DeepSeek-V3.2). A layer may reuse a selection."""
    sparse, matrices = _indexer(config)
    key_dim = config.size("index_head_dim")
    reusing = replace(_latent_attention(config), sparse=replace(sparse, index_width=0))
    selecting = layers.extended(
        replace(reusing, sparse=sparse),
        *matrices,
        Matrix("index_k", config.hidden, key_dim, "none"),
        other_params=2 * key_dim,
    )
    selecting = layers.named(selecting, wq_b="index_q", wk="index_k", weights_proj="index_weights")
    mixers = [selecting if selects else reusing for selects in has_indexer]
    feed_forwards = _feed_forwards(config, listed=config.per_layer("mlp_layer_types", IS_SPARSE))
    model = decoder(config, mixers, feed_forwards)
    predictor = replace(model.blocks[-1], mixer=selecting)
    return replace(model, mtp_blocks=(predictor,) * mtp_depth(config))


@family(
    Sizes(layers=32, hidden=4096, heads=32, kv_heads=None, mlp=11008, vocab=102400, context=2048),
    _LATENT,
    {"num_experts": 64, "n_shared_experts": 2, "moe_intermediate_size": 1407},
    {"first_k_dense_replace": 0},
    spellings=experts_key("num_experts", "n_routed_experts"),
)
def deepseek_v2(config: Config) -> Architecture:
    feed_forwards = _feed_forwards(config, bias=config.switch("mlp_bias"))
    return decoder(config, _latent_attention(config), feed_forwards)


@family(_V3_SIZES, _LATENT, _V3_EXPERTS, _ONE_PREDICTOR, spellings=_SPELLINGS)
def deepseek_v3(config: Config) -> Architecture:
    return decoder(config, _latent_attention(config), _feed_forwards(config), mtp=mtp_depth(config))


@family(_V3_SIZES, _LATENT, _V3_EXPERTS, spellings=_SPELLINGS)
def kimi_k2(config: Config) -> Architecture:
    return deepseek_v3.build(config)


@family(
    _V3_SIZES._replace(context=163840), _LATENT, _V3_EXPERTS, _INDEXER, spellings=_INDEXED_SPELLINGS
)
def deepseek_v32(config: Config) -> Architecture:
    return _indexed(config, [True] * config.depth)


_GLM_SIZES = Sizes(
    layers=46, hidden=4096, heads=96, kv_heads=8, mlp=10944, vocab=151552, context=131072
)
_GLM = _V3_EXPERTS | {
    "num_experts": 128,
    "moe_intermediate_size": 1408,
    "first_k_dense_replace": 1,
    "partial_rotary_factor": 0.5,
}


@family(_GLM_SIZES, _GLM, _ONE_PREDICTOR, spellings=_SPELLINGS)
def glm4_moe(config: Config) -> Architecture:
    qk_norm = config.switch("use_qk_norm")
    mixer = attention(config, output_bias=False, qk_norm="head" if qk_norm else None)
    return decoder(config, mixer, _feed_forwards(config), mtp=mtp_depth(config))


@family(
    _GLM_SIZES._replace(vocab=151424, context=65536),
    _GLM,
    {"attention_bias": True},
    spellings=_SPELLINGS,
)
def glm4v_moe_text(config: Config) -> Architecture:
    return decoder(config, attention(config, output_bias=False), _feed_forwards(config))


@family(
    Sizes(layers=78, hidden=6144, heads=64, kv_heads=None, mlp=12288, vocab=154880, context=202752),
    _LATENT,
    _V3_EXPERTS,
    _INDEXER,
    {"q_lora_rank": 2048, "qk_nope_head_dim": 192, "v_head_dim": 256, "rms_norm_eps": 1e-5},
    {"index_n_heads": 32, "index_topk_freq": 1, "index_skip_topk_offset": 2},
    spellings=_INDEXED_SPELLINGS,
)
def glm_moe_dsa(config: Config) -> Architecture:
    every = config.size("index_topk_freq", least=0) or 1
    offset = config.size("index_skip_topk_offset", least=0)
    has_indexer = (
        config.per_layer("indexer_types", _HAS_INDEXER, may_be_longer=True)
        or config.per_layer("index_topk_pattern", _HAS_INDEXER, may_be_longer=True)
        or [max(index - offset + 1, 0) % every == 0 for index in range(config.depth)]
    )
    return _indexed(config, has_indexer)


_SELECTED, _POOLED = "compressed_sparse_attention", "heavily_compressed_attention"
_V4_KINDS = {0: "sliding_attention", 4: _SELECTED, 128: _POOLED}


@family(
    Sizes(layers=43, hidden=4096, heads=64, kv_heads=1, mlp=None, vocab=129280, context=1048576),
    _V3_EXPERTS,
    _INDEXER,
    _ONE_PREDICTOR,
    {"num_experts_per_tok": 6, "index_topk": 512, "sliding_window": 128, "hc_mult": 4},
    {"head_dim": 512, "qk_rope_head_dim": 64},
    {"q_lora_rank": 1024, "o_groups": 8, "o_lora_rank": 1024},
    {"rms_norm_eps": 1e-6, "partial_rotary_factor": 0.125, _SELECTED: 4, _POOLED: 128},
    spellings=_SPELLINGS
    | {
        "moe_intermediate_size": ("intermediate_size", "moe_intermediate_size"),
        _SELECTED: ("compress_rate_csa", f"compress_rates.{_SELECTED}"),
        _POOLED: ("compress_rate_hca", f"compress_rates.{_POOLED}"),
    },
)
def deepseek_v4(config: Config) -> Architecture:
    config.require("n_shared_experts", 1)
    config.require("num_key_value_heads", 1)
    kinds = (
        config.per_layer("layer_types", {kind: kind for kind in _V4_KINDS.values()})
        or config.per_layer("compress_ratios", _V4_KINDS, may_be_longer=True)
        or [_SELECTED if index > 2 and index % 2 else _POOLED for index in range(config.depth)]
    )
    mixers = {kind: _hyper(config, _v4_attention(config, kind)) for kind in _V4_KINDS.values()}
    shared = mlp(config, "moe_intermediate_size", bias=config.switch("mlp_bias"))
    mixture = experts(config, mlp(config, "moe_intermediate_size"), shared=shared)
    model = decoder(config, [mixers[kind] for kind in kinds], _hyper(config, mixture))
    streams = config.size("hc_mult")
    merging_streams = streams * streams * config.hidden + streams + 1
    predictor = replace(model.blocks[-1], mixer=mixers["sliding_attention"])
    return replace(
        model,
        other_params=model.other_params + merging_streams,
        mtp_blocks=(predictor,) * mtp_depth(config),
    )


def _hyper(config: Config, layer: layers.AnyLayer) -> layers.AnyLayer:
    """The layer with the hyper-connection that mixes the residual streams around it."""
    streams = config.size("hc_mult")
    weights = (2 + streams) * streams
    mixing = Matrix("hyper", streams * config.hidden, weights, "none")
    return layers.extended(layer, mixing, other_params=weights + 3)


def _v4_attention(config: Config, kind: str) -> Attention:
    """One head serves as key and value, over a window and over pooled distant tokens."""
    hidden, heads, head_dim = config.hidden, config.heads, config.size("head_dim")
    q_rank, groups = config.size("q_lora_rank"), config.size("o_groups")
    output_rank = groups * config.size("o_lora_rank")
    if heads * head_dim % groups:
        config.refuse(f"the attention heads do not divide among {groups:,} o_groups.")
    local = Attention(
        matrices=(
            Matrix("q_down", hidden, q_rank, "none"),
            Matrix("q_up", q_rank, heads * head_dim, "outputs"),
            Matrix("kv_down", hidden, head_dim, "none"),
            Matrix("o_down", heads * head_dim // groups, output_rank, "outputs"),
            Matrix("o", output_rank, hidden, "inputs"),
        ),
        other_params=q_rank + head_dim + heads,
        heads=heads,
        kv_heads=1,
        qk_dim=head_dim,
        v_dim=head_dim,
        sinks=True,
    )
    modules = {"q_a_proj": "q_down", "q_b_proj": "q_up", "kv_proj": "kv_down"}
    layer = sliding(config, layers.named(local, **modules, o_a_proj="o_down", o_b_proj="o"))
    if kind == _POOLED:
        rate = config.size(kind)
        return _pooling(replace(layer, sparse=Sparse(compression=rate)), hidden, head_dim, rate, 1)
    if kind == _SELECTED:
        rate = config.size(kind)
        sparse, matrices = _indexer(config, rate)
        layer = layers.extended(replace(layer, sparse=sparse), *matrices)
        for key_dim in (head_dim, config.size("index_head_dim")):
            layer = _pooling(layer, hidden, key_dim, rate, overlap=2)
    return layer


def _pooling(layer: Attention, hidden: int, key_dim: int, rate: int, overlap: int) -> Attention:
    """The layer with a gated pooling of `rate` tokens into one key, its position bias and norm."""
    values_and_gates = Matrix("pool", hidden, 2 * overlap * key_dim, "none")
    return layers.extended(layer, values_and_gates, other_params=(rate * overlap + 1) * key_dim)
