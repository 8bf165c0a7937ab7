"""Training FLOPs per token, forward and backward, in each convention that people report."""

from collections.abc import Iterable
from dataclasses import dataclass

from sixnd.architecture.blocks import Architecture, Attention, Block, Mlp, Recurrence

# A multiply and an add, once forward and twice backward.
FLOPS_PER_WEIGHT = 6
# For each element of a recurrent state: TorchTitan 0.4's delta rule, Megatron Core 0.21's Mamba.
_SCAN_FLOPS = {"gated_delta": 18, "mamba1": 21, "mamba2": 21}
_MEGATRON_DELTA_FLOPS = 24


@dataclass(frozen=True)
class TokenFlops:
    """The terms of one token's cost. Only `training` includes multi-token prediction."""

    weights: float  # 6N
    causal_attention: float  # the keys that each layer's mask lets a query see
    full_attention: float  # the whole square, in every layer
    recurrence: float  # the scans of Mamba and linear attention
    mtp: float

    @property
    def causal(self) -> float:
        return self.weights + self.causal_attention + self.recurrence

    @property
    def full(self) -> float:
        return self.weights + self.full_attention + self.recurrence

    @property
    def training(self) -> float:
        return self.causal + self.mtp


def token_flops(model: Architecture, seq_len: int) -> TokenFlops:
    attentions = _attentions(model.blocks)
    return TokenFlops(
        weights=FLOPS_PER_WEIGHT * model.flop_params,
        causal_attention=sum(attention_flops(layer, seq_len) for layer in attentions),
        full_attention=sum(_score_flops(layer, seq_len) for layer in attentions),
        recurrence=sum(scan_flops(layer) for layer in _recurrences(model.blocks)),
        mtp=sum(_predictor_flops(model, block, seq_len) for block in model.mtp_blocks),
    )


def attention_flops(layer: Attention, seq_len: int) -> float:
    """Scores and values under the layer's mask. An indexer scores every earlier key."""
    flops = _score_flops(layer, layer.mean_keys(seq_len))
    if layer.sparse:
        flops += (
            FLOPS_PER_WEIGHT * layer.sparse.index_width * seq_len / 2 / layer.sparse.compression
        )
    return flops


def scan_flops(layer: Recurrence) -> float:
    return _SCAN_FLOPS[layer.kind] * layer.heads * layer.head_dim * layer.state_dim


def palm_flops(model: Architecture, seq_len: int) -> float:
    """PaLM (Chowdhery et al. 2022, appendix B): 6N and the whole square of attention."""
    square = sum(_score_flops(layer, seq_len) for layer in _attentions(model.blocks))
    return FLOPS_PER_WEIGHT * _without_lookup(model) + square


def torchtitan_flops(model: Architecture, seq_len: int) -> float:
    """TorchTitan 0.4: as PaLM, but a window narrows the square and the delta rule counts."""
    square = sum(
        _score_flops(layer, min(layer.window or seq_len, seq_len))
        for layer in _attentions(model.blocks)
    )
    scans = sum(
        scan_flops(layer) for layer in _recurrences(model.blocks) if layer.kind == "gated_delta"
    )
    return FLOPS_PER_WEIGHT * _without_lookup(model) + square + scans


def megatron_flops(model: Architecture, seq_len: int) -> float:
    """Megatron Core 0.21: half the square whatever the window, no router, and no gate but SwiGLU's.

    Without its padding of the vocabulary, and without its own terms for sparse attention.
    """
    weights = model.flop_params
    for block in model.blocks:
        if block.experts:
            weights -= model.hidden * block.experts.count
        if model.style.activation != "silu":
            weights -= _gate_weights(block)
    scores = 0.0
    for layer in _attentions(model.blocks):
        scores += _score_flops(layer, seq_len / 2)
        if layer.latent:
            weights += (layer.latent.q_rank or 0) + layer.latent.kv_rank  # the two latent norms
    scans = sum(_megatron_scan_flops(layer, model.hidden) for layer in _recurrences(model.blocks))
    return FLOPS_PER_WEIGHT * weights + scores + scans


def _score_flops(layer: Attention, keys: float) -> float:
    return FLOPS_PER_WEIGHT * layer.heads * (layer.qk_dim + layer.v_dim) * keys


def _predictor_flops(model: Architecture, block: Block, seq_len: int) -> float:
    """One depth of multi-token prediction: its projection, its block and the head again."""
    weights = 2 * model.hidden**2 + block.flop_params + model.embedding_params
    scores = sum(attention_flops(layer, seq_len) for layer in _attentions([block]))
    return FLOPS_PER_WEIGHT * weights + scores + sum(map(scan_flops, _recurrences([block])))


def _without_lookup(model: Architecture) -> int:
    return model.active_params - (0 if model.tied_embeddings else model.embedding_params)


def _gate_weights(block: Block) -> int:
    mlps = [layer for layer in block.dense_layers if isinstance(layer, Mlp)]
    if block.experts:
        mlps += [block.experts.expert] * block.experts.active
    return sum(matrix.size for mlp in mlps for matrix in mlp.matrices if matrix.name == "gate")


def _megatron_scan_flops(layer: Recurrence, hidden: int) -> float:
    if layer.kind != "gated_delta":
        return _SCAN_FLOPS[layer.kind] * 2 * hidden * layer.state_dim
    convolved = 2 * layer.groups * layer.state_dim + layer.heads * layer.head_dim
    convolution = FLOPS_PER_WEIGHT * layer.conv_kernel * convolved
    return convolution + _MEGATRON_DELTA_FLOPS * layer.heads * layer.head_dim**2


def _attentions(blocks: Iterable[Block]) -> list[Attention]:
    return [block.mixer for block in blocks if isinstance(block.mixer, Attention)]


def _recurrences(blocks: Iterable[Block]) -> list[Recurrence]:
    return [block.mixer for block in blocks if isinstance(block.mixer, Recurrence)]
