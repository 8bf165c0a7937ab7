"""The weights of each kind of layer, from its sizes."""

from dataclasses import replace
from typing import TypeVar

from sixnd.architecture.blocks import (
    Attention,
    Experts,
    Latent,
    Layer,
    Matrix,
    Mlp,
    Module,
    QkNorm,
    Recurrence,
)

AnyLayer = TypeVar("AnyLayer", bound=Layer)


def extended(layer: AnyLayer, *matrices: Matrix, other_params: int = 0) -> AnyLayer:
    """The layer with further weights."""
    return replace(
        layer, matrices=layer.matrices + matrices, other_params=layer.other_params + other_params
    )


def named(layer: AnyLayer, **modules: str) -> AnyLayer:
    """The layer with transformers' modules, each with the matrices it holds: qkv_proj="q k v"."""
    matrices = {matrix.name: matrix for matrix in layer.matrices}
    listed = (
        Module.of(name, *(matrices[each] for each in holds.split()))
        for name, holds in modules.items()
    )
    return replace(layer, named_modules=(*layer.named_modules, *listed))


def attention(
    hidden: int,
    heads: int,
    kv_heads: int,
    head_dim: int,
    *,
    v_dim: int | None = None,
    qkv_bias: bool = False,
    output_bias: bool = False,
    qk_norm: QkNorm | None = None,
    output_gate: bool = False,
    sinks: bool = False,
) -> Attention:
    """Multi-head or grouped-query attention (Ainslie et al. 2023)."""
    v_dim = v_dim or head_dim
    qkv = (
        Matrix("q", hidden, heads * head_dim, "outputs"),
        Matrix("k", hidden, kv_heads * head_dim, "outputs"),
        Matrix("v", hidden, kv_heads * v_dim, "outputs"),
    )
    gate = (Matrix("output_gate", hidden, heads * v_dim, "outputs"),) if output_gate else ()
    biases = qkv_bias * sum(matrix.outputs for matrix in qkv) + output_bias * hidden
    normed_heads = {None: 0, "head": 2, "all": heads + kv_heads}[qk_norm]
    return Attention(
        matrices=(*qkv, *gate, Matrix("o", heads * v_dim, hidden, "inputs")),
        other_params=biases + normed_heads * head_dim + sinks * heads,
        heads=heads,
        kv_heads=kv_heads,
        qk_dim=head_dim,
        v_dim=v_dim,
        qkv_bias=qkv_bias,
        output_bias=output_bias,
        qk_norm=qk_norm,
        output_gate=output_gate,
        sinks=sinks,
    )


def latent_attention(
    hidden: int, heads: int, latent: Latent, *, plain_dim: int, v_dim: int, bias: bool = False
) -> Attention:
    """Multi-head latent attention (DeepSeek-V2). `plain_dim` is not rotated."""
    qk_dim = plain_dim + latent.rope_dim
    queries = [Matrix("q", hidden, heads * qk_dim, "outputs")]
    if latent.q_rank:
        queries = [
            Matrix("q_down", hidden, latent.q_rank, "none"),
            Matrix("q_up", latent.q_rank, heads * qk_dim, "outputs"),
        ]
    norms = (latent.q_rank or 0) + latent.kv_rank
    layer = Attention(
        matrices=(
            *queries,
            Matrix("kv_down", hidden, latent.kv_rank + latent.rope_dim, "none"),
            Matrix("kv_up", latent.kv_rank, heads * (plain_dim + v_dim), "outputs"),
            Matrix("o", heads * v_dim, hidden, "inputs"),
        ),
        other_params=norms + bias * (norms + latent.rope_dim + hidden),
        heads=heads,
        kv_heads=heads,
        qk_dim=qk_dim,
        v_dim=v_dim,
        latent=latent,
        qkv_bias=bias,
        output_bias=bias,
    )
    query_modules = {"q_a_proj": "q_down", "q_b_proj": "q_up"} if latent.q_rank else {}
    return named(layer, **query_modules, kv_a_proj_with_mqa="kv_down", kv_b_proj="kv_up")


def mlp(hidden: int, width: int, *, gated: bool = True, bias: bool = False) -> Mlp:
    """Two matrices, or three with a gate (Shazeer 2020)."""
    names = ("gate", "up") if gated else ("up",)
    widening = (Matrix(name, hidden, width, "outputs") for name in names)
    return Mlp(
        matrices=(*widening, Matrix("down", width, hidden, "inputs")),
        other_params=bias * (len(names) * width + hidden),
        width=width,
        gated=gated,
        bias=bias,
    )


def experts(
    hidden: int,
    count: int,
    active: int,
    expert: Mlp,
    *,
    shared: Mlp | None = None,
    shared_gate: bool = False,
    latent_width: int | None = None,
) -> Experts:
    """A router and its experts. `shared` is all the shared experts as one MLP."""
    matrices = [Matrix("router", hidden, count, "none")]
    if shared_gate:
        matrices.append(Matrix("shared_gate", hidden, 1, "none"))
    if latent_width:
        matrices.append(Matrix("latent_down", hidden, latent_width, "none"))
        matrices.append(Matrix("latent_up", latent_width, hidden, "none"))
    return Experts(
        matrices=tuple(matrices),
        count=count,
        active=active,
        expert=expert,
        shared=shared,
        shared_gate=shared_gate,
        latent_width=latent_width,
    )


def mamba1(
    hidden: int,
    inner: int,
    *,
    state_dim: int,
    step_rank: int,
    conv_kernel: int,
    conv_bias: bool,
    bias: bool,
) -> Recurrence:
    """Mamba (Gu and Dao 2023). Every channel has its own state, so each counts as a head."""
    decay_skip_and_step_bias = inner * (state_dim + 2)
    convolution = inner * (conv_kernel + conv_bias)
    layer = Recurrence(
        matrices=(
            Matrix("in", hidden, 2 * inner, "outputs"),
            Matrix("select", inner, step_rank + 2 * state_dim, "inputs"),
            Matrix("step", step_rank, inner, "outputs"),
            Matrix("out", inner, hidden, "inputs"),
        ),
        other_params=decay_skip_and_step_bias + convolution + bias * (2 * inner + hidden),
        kind="mamba1",
        heads=inner,
        groups=inner,
        head_dim=1,
        state_dim=state_dim,
        conv_kernel=conv_kernel,
    )
    return named(layer, x_proj="select", dt_proj="step")


def mamba2(
    hidden: int,
    heads: int,
    head_dim: int,
    *,
    groups: int,
    state_dim: int,
    conv_kernel: int,
    conv_bias: bool,
    bias: bool,
) -> Recurrence:
    """Mamba-2 (Dao and Gu 2024)."""
    inner = heads * head_dim
    convolved = inner + 2 * groups * state_dim
    projected = inner + convolved + heads
    norm_decay_skip_and_step_bias = inner + 3 * heads
    convolution = convolved * (conv_kernel + conv_bias)
    return Recurrence(
        matrices=(
            Matrix("in", hidden, projected, "outputs"),
            Matrix("out", inner, hidden, "inputs"),
        ),
        other_params=norm_decay_skip_and_step_bias + convolution + bias * (projected + hidden),
        kind="mamba2",
        heads=heads,
        groups=groups,
        head_dim=head_dim,
        state_dim=state_dim,
        conv_kernel=conv_kernel,
    )


def gated_delta(
    hidden: int, heads: int, head_dim: int, *, key_heads: int, key_dim: int, conv_kernel: int
) -> Recurrence:
    """Gated DeltaNet (Yang et al. 2024). `heads` and `head_dim` are those of the values."""
    values = heads * head_dim
    convolved = 2 * key_heads * key_dim + values
    norm_decay_and_step_bias = head_dim + 2 * heads
    return Recurrence(
        matrices=(
            Matrix("in", hidden, convolved + values + 2 * heads, "outputs"),
            Matrix("out", values, hidden, "inputs"),
        ),
        other_params=norm_decay_and_step_bias + convolved * conv_kernel,
        kind="gated_delta",
        heads=heads,
        groups=key_heads,
        head_dim=head_dim,
        state_dim=key_dim,
        conv_kernel=conv_kernel,
    )
