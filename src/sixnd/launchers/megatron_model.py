"""An architecture as Megatron's flags. Its defaults are GPT-2's, so each difference is a flag."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import NoReturn, TypeVar

from sixnd.architecture import layers
from sixnd.architecture.blocks import Attention, Block, Experts, Layer, Mlp, Recurrence
from sixnd.frameworks.megatron import has_mamba
from sixnd.frameworks.rules import layers_of
from sixnd.launchers.launch import LaunchSpec
from sixnd.launchers.shell import Flag

Kind = TypeVar("Kind", bound=Layer)

_ELSEWHERE = "Train it with a model definition of your own; `sixnd layouts` gives the layout."


def model_flags(launch: LaunchSpec) -> list[Flag]:
    _check_blocks(launch)
    return [
        *_frame(launch),
        *_attention(launch),
        *_recurrence(launch),
        *_feed_forward(launch),
        *_experts(launch),
    ]


def is_hybrid(launch: LaunchSpec) -> bool:
    """Whether the stack is given as a pattern of single layers, which Mamba models need."""
    return has_mamba(launch.job)


def _refuse(launch: LaunchSpec, what: str) -> NoReturn:
    launch.refuse(f"{launch.job.architecture.name}'s {what}", _ELSEWHERE, "model")


def _the(launch: LaunchSpec, kinds: Sequence[Kind], what: str) -> Kind | None:
    """The one layer of a kind: flags describe every layer alike."""
    if len(set(kinds)) > 1:
        _refuse(launch, f"{what}, which differ from layer to layer")
    return kinds[0] if kinds else None


def _check_blocks(launch: LaunchSpec) -> None:
    model = launch.job.architecture
    style, norm_size = model.style, model.hidden * (2 if model.style.norm == "layer" else 1)
    if style.norm_placement != "before":
        placement = {"parallel": "attention and MLP side by side"}
        _refuse(launch, placement.get(style.norm_placement, "norms after attention and MLP"))
    if style.positions == "alibi":
        _refuse(launch, "ALiBi positions")
    if model.embedding_width:
        _refuse(launch, "embeddings of another width than the model")
    halves = 1 if is_hybrid(launch) else 2
    for block in model.blocks:
        if (block.mixer is not None) + (block.feed_forward is not None) != halves:
            _refuse(launch, "kind of hybrid block")
        if block.norm_params != halves * norm_size:
            _refuse(launch, "kind of norm")
    if model.other_params != norm_size:
        _refuse(launch, "weights outside the blocks")


def _frame(launch: LaunchSpec) -> Iterator[Flag]:
    model, seq_len = launch.job.architecture, launch.job.seq_len
    style = model.style
    if is_hybrid(launch):
        yield "--hybrid-layer-pattern", _hybrid_pattern(launch)
        yield "--spec", "megatron.core.models.hybrid.hybrid_layer_specs", "hybrid_stack_spec"
    else:
        yield "--num-layers", len(model.blocks)
    yield "--hidden-size", model.hidden
    yield "--vocab-size", model.vocab
    yield "--seq-length", seq_len
    yield "--max-position-embeddings", max(seq_len, model.learned_positions)
    yield "--normalization", "RMSNorm" if style.norm == "rms" else "LayerNorm"
    yield "--norm-epsilon", style.norm_eps
    positions = {"learned": "learned_absolute"}.get(style.positions, style.positions)
    yield "--position-embedding-type", positions
    if positions == "rope":
        yield "--rotary-base", round(style.rope_base)
        if style.rope_share != 1:
            yield "--rotary-percent", style.rope_share
    if not model.tied_embeddings:
        yield ("--untie-embeddings-and-output-weights",)
    yield "--attention-dropout", style.attention_dropout
    yield "--hidden-dropout", style.hidden_dropout
    if model.mtp_blocks:
        yield "--mtp-num-layers", len(model.mtp_blocks)


def _attention(launch: LaunchSpec) -> Iterator[Flag]:
    model = launch.job.architecture
    every: list[Attention] = layers_of(model, Attention)
    for feature, what in (("sparse", "sparse attention"), ("chunk", "chunked attention")):
        if any(getattr(layer, feature) for layer in every):
            _refuse(launch, what)
    attention = _the(launch, [replace(layer, window=None) for layer in every], "attention heads")
    if attention is None:  # the parser asks for heads even so
        yield "--num-attention-heads", launch.layout.tp
        yield ("--disable-bias-linear",)
        return
    if attention.qk_norm == "all":
        _refuse(launch, "norm across all heads of the queries and keys")
    if attention.params != _as_built(attention, model.hidden).params:
        _refuse(launch, "kind of attention")
    yield "--num-attention-heads", attention.heads
    yield from _latent(attention) if attention.latent else _grouped(attention)
    if not attention.output_bias:
        yield ("--disable-bias-linear",)
        if attention.qkv_bias:
            yield ("--add-qkv-bias",)
    if attention.sinks:
        yield "--softmax-type", "learnable"
    yield from _windows(launch)


def _as_built(attention: Attention, hidden: int) -> Attention:
    """The layer that Megatron makes of the flags, to compare with the model's own."""
    if attention.latent:
        plain_dim = attention.qk_dim - attention.latent.rope_dim
        return layers.latent_attention(
            hidden, attention.heads, attention.latent, plain_dim=plain_dim, v_dim=attention.v_dim
        )
    return layers.attention(
        hidden,
        attention.heads,
        attention.kv_heads,
        attention.qk_dim,
        qkv_bias=attention.qkv_bias or attention.output_bias,
        output_bias=attention.output_bias,
        qk_norm=attention.qk_norm,
        output_gate=attention.output_gate,
        sinks=attention.sinks,
    )


def _grouped(attention: Attention) -> Iterator[Flag]:
    yield "--kv-channels", attention.qk_dim
    if attention.kv_heads != attention.heads:
        yield ("--group-query-attention",)
        yield "--num-query-groups", attention.kv_heads
    if attention.qk_norm:
        yield ("--qk-layernorm",)
    if attention.output_gate:
        yield ("--attention-output-gate",)


def _latent(attention: Attention) -> Iterator[Flag]:
    assert attention.latent
    yield ("--multi-latent-attention",)
    if attention.latent.q_rank:
        yield "--q-lora-rank", attention.latent.q_rank
    yield "--kv-lora-rank", attention.latent.kv_rank
    yield "--qk-head-dim", attention.qk_dim - attention.latent.rope_dim
    yield "--qk-pos-emb-head-dim", attention.latent.rope_dim
    yield "--v-head-dim", attention.v_dim
    yield "--kv-channels", attention.v_dim
    yield ("--qk-layernorm",)


def _windows(launch: LaunchSpec) -> Iterator[Flag]:
    windows = [getattr(block.mixer, "window", None) for block in launch.job.architecture.blocks]
    sizes = set(filter(None, windows))
    if len(sizes) > 1:
        _refuse(launch, "windows of several sizes")
    for size in sizes:
        yield "--window-size", f"{size - 1},0"  # keys to the left of the query, and to its right
        if not all(windows):
            yield "--window-attn-skip-freq", _which([bool(window) for window in windows])


def _recurrence(launch: LaunchSpec) -> Iterator[Flag]:
    model = launch.job.architecture
    mixer = _the(launch, layers_of(model, Recurrence), "recurrent layers")
    if mixer is None:
        return
    if mixer.kind == "mamba1" or (mixer.kind == "mamba2" and mixer.conv_kernel != 4):
        _refuse(launch, "kind of Mamba layer")
    if mixer.kind == "mamba2":
        yield "--mamba-num-heads", mixer.heads
        yield "--mamba-head-dim", mixer.head_dim
        yield "--mamba-num-groups", mixer.groups
        yield "--mamba-state-dim", mixer.state_dim
        return
    yield "--experimental-attention-variant", "gdn"
    is_linear = [isinstance(block.mixer, Recurrence) for block in model.blocks]
    yield "--linear-attention-freq", _which(is_linear)
    yield "--linear-num-key-heads", mixer.groups
    yield "--linear-key-head-dim", mixer.state_dim
    yield "--linear-num-value-heads", mixer.heads
    yield "--linear-value-head-dim", mixer.head_dim
    yield "--linear-conv-kernel-dim", mixer.conv_kernel


def _feed_forward(launch: LaunchSpec) -> Iterator[Flag]:
    model = launch.job.architecture
    dense = [block.feed_forward for block in model.blocks if isinstance(block.feed_forward, Mlp)]
    experts = [mixture.expert for mixture in layers_of(model, Experts)]
    mlp = _the(launch, dense, "MLPs") or _the(launch, experts, "experts")
    if mlp is None:
        return
    has_bias = any(layer.output_bias for layer in layers_of(model, Attention))
    for each in {*layers_of(model, Mlp), *experts}:
        inputs = each.matrices[0].inputs
        if each.params != layers.mlp(inputs, each.width, gated=mlp.gated, bias=has_bias).params:
            _refuse(launch, "mix of layers with and without biases or gates")
    yield "--ffn-hidden-size", mlp.width
    activation = model.style.activation
    flags = {
        (True, "silu"): ("--swiglu",),
        (False, "relu2"): ("--squared-relu",),
        (False, "gelu"): (),
    }.get((mlp.gated, activation))
    if flags is None:
        _refuse(launch, f"{'gated ' * mlp.gated}{activation} activation")
    if flags:
        yield flags


def _experts(launch: LaunchSpec) -> Iterator[Flag]:
    model = launch.job.architecture
    experts = _the(launch, layers_of(model, Experts), "experts")
    if experts is None:
        return
    yield "--num-experts", experts.count
    yield "--moe-router-topk", experts.active
    if experts.active == 1:  # a softmax over the one chosen expert would have no gradient
        yield ("--moe-router-pre-softmax",)
    yield "--moe-ffn-hidden-size", experts.expert.width
    if experts.shared:
        yield "--moe-shared-expert-intermediate-size", experts.shared.width
    if experts.shared and experts.shared_gate:
        yield ("--moe-shared-expert-gate",)
    if experts.latent_width:
        yield "--moe-latent-size", experts.latent_width
    is_sparse = [block.experts is not None for block in model.blocks]
    if not all(is_sparse) and not is_hybrid(launch):
        yield "--moe-layer-freq", _which(is_sparse)


def _which(chosen: Sequence[bool]) -> str:
    """Layers as Megatron lists them: "([0]*3+[1]*58)", or "([1,0]*12)" where they repeat."""
    bits = [int(each) for each in chosen]
    for period in range(2, len(bits) // 2 + 1):
        if bits[:period] * (len(bits) // period) == bits:
            return f"([{','.join(map(str, bits[:period]))}]*{len(bits) // period})"
    return "(" + "+".join(f"[{bit}]*{len(list(run))}" for bit, run in groupby(bits)) + ")"


def _hybrid_pattern(launch: LaunchSpec) -> str:
    """A letter for each layer, with a bar between pipeline stages."""

    def letters(block: Block) -> str:
        kinds = {Recurrence: "M", Attention: "*", Mlp: "-", Experts: "E"}
        return "".join(kinds[type(half)] for half in (block.mixer, block.feed_forward) if half)

    model = launch.job.architecture
    blocks = iter(model.blocks)
    stages = (
        "".join(letters(next(blocks)) for _ in range(size)) for size in launch.layers_per_chunk
    )
    return "/".join(["|".join(stages), *map(letters, model.mtp_blocks)])
