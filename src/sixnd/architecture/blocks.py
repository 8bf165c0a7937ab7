"""An architecture as a list of blocks, each a mixer and a feed-forward."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

# Normalisation of queries and keys: one scale that all heads share, or one across all of them.
QkNorm = Literal["head", "all"]
Activation = Literal["silu", "gelu", "relu", "relu2", "other"]
Positions = Literal["rope", "learned", "alibi", "none"]
NormPlacement = Literal["before", "after", "both", "parallel"]

DEFAULT_SEQ_LEN = 4096


def causal_mean_keys(seq_len: int, window: int | None = None) -> float:
    """Keys that a query meets under the causal mask: s/2, or w - w^2/2s in a window."""
    reach = min(window or seq_len, seq_len)
    return reach - reach**2 / (2 * seq_len)


@dataclass(frozen=True)
class Matrix:
    """A weight matrix, and the dimension that tensor parallelism splits."""

    name: str  # q, k, v, o, gate, up, down, ...
    inputs: int
    outputs: int
    split: Literal["outputs", "inputs", "none"]

    @property
    def size(self) -> int:
        return self.inputs * self.outputs


class Module(NamedTuple):
    """A linear module of transformers, which gets one adapter however many matrices it holds."""

    name: str
    inputs: int
    outputs: int
    holds: tuple[str, ...]

    @classmethod
    def of(cls, name: str, *matrices: Matrix) -> "Module":
        outputs = sum(matrix.outputs for matrix in matrices)
        return cls(name, matrices[0].inputs, outputs, tuple(matrix.name for matrix in matrices))


@dataclass(frozen=True, kw_only=True)
class Layer:
    matrices: tuple[Matrix, ...]
    other_params: int = 0  # biases, inner norms, convolutions: held, but in no matrix product
    named_modules: tuple[Module, ...] = ()  # any other matrix is a module by itself: q is q_proj

    @cached_property
    def modules(self) -> tuple[Module, ...]:
        held = {name for module in self.named_modules for name in module.holds}
        alone = (matrix for matrix in self.matrices if matrix.name not in held)
        return (*self.named_modules, *(Module.of(f"{m.name}_proj", m) for m in alone))

    @cached_property
    def matmul_params(self) -> int:
        return sum(matrix.size for matrix in self.matrices)

    @property
    def params(self) -> int:
        return self.matmul_params + self.other_params


@dataclass(frozen=True)
class Latent:
    """The low-rank widths of multi-head latent attention."""

    q_rank: int | None
    kv_rank: int
    rope_dim: int


@dataclass(frozen=True, kw_only=True)
class Sparse:
    """Attention to keys pooled `compression` to one, of which an indexer picks the best few."""

    compression: int = 1
    top_keys: int | None = None
    index_width: int = 0  # the indexer's heads x their size; 0 where the layer has none

    def mean_keys(self, seq_len: int) -> float:
        reach = self.top_keys * self.compression if self.top_keys else None
        return causal_mean_keys(seq_len, reach) / self.compression


@dataclass(frozen=True, kw_only=True)
class Attention(Layer):
    heads: int
    kv_heads: int
    qk_dim: int
    v_dim: int
    window: int | None = None
    latent: Latent | None = None
    chunk: int | None = None  # a query sees only its own chunk of the sequence
    sparse: Sparse | None = None  # in addition to the window, where there is one
    qkv_bias: bool = False
    output_bias: bool = False
    qk_norm: QkNorm | None = None
    output_gate: bool = False
    sinks: bool = False

    def mean_keys(self, seq_len: int) -> float:
        """Keys that a query meets under the layer's own mask, on average over a sequence."""
        if self.chunk:
            chunks, rest = divmod(seq_len, self.chunk)
            return (chunks * self.chunk**2 + rest**2) / (2 * seq_len)
        if self.sparse and not self.window:
            return self.sparse.mean_keys(seq_len)
        distant = self.sparse.mean_keys(seq_len) if self.sparse else 0
        return causal_mean_keys(seq_len, self.window) + distant


@dataclass(frozen=True, kw_only=True)
class Recurrence(Layer):
    """A mixer whose cost per token does not grow with the sequence: Mamba, linear attention."""

    kind: Literal["mamba1", "mamba2", "gated_delta"]
    heads: int
    groups: int  # of shared keys; tensor parallelism must divide them
    head_dim: int
    state_dim: int
    conv_kernel: int = 4


@dataclass(frozen=True, kw_only=True)
class Mlp(Layer):
    width: int
    gated: bool
    bias: bool = False


@dataclass(frozen=True, kw_only=True)
class Experts(Layer):
    """A mixture of experts. `matrices` are those that every token meets besides `shared`."""

    count: int
    active: int
    expert: Mlp
    shared: Mlp | None = None
    shared_gate: bool = False
    latent_width: int | None = None  # the routed experts' input, where narrower than the model


@dataclass(frozen=True)
class Block:
    """One layer of the stack. Hybrids have blocks with only one of the two halves."""

    mixer: Attention | Recurrence | None
    feed_forward: Mlp | Experts | None
    norm_params: int = 0

    @property
    def experts(self) -> Experts | None:
        return self.feed_forward if isinstance(self.feed_forward, Experts) else None

    @cached_property
    def dense_layers(self) -> tuple[Layer, ...]:
        """The layers that every token passes: all but the routed experts."""
        layers = (self.mixer, self.feed_forward, self.experts.shared if self.experts else None)
        return tuple(layer for layer in layers if layer)

    @cached_property
    def dense_params(self) -> int:
        return self.norm_params + sum(layer.params for layer in self.dense_layers)

    @property
    def routed_params(self) -> int:
        return self.experts.count * self.experts.expert.params if self.experts else 0

    @property
    def params(self) -> int:
        return self.dense_params + self.routed_params

    @property
    def active_params(self) -> int:
        routed = self.experts.active * self.experts.expert.params if self.experts else 0
        return self.dense_params + routed

    @cached_property
    def flop_params(self) -> int:
        routed = self.experts.active * self.experts.expert.matmul_params if self.experts else 0
        return routed + sum(layer.matmul_params for layer in self.dense_layers)


@dataclass(frozen=True, kw_only=True)
class Style:
    """What a launcher must be told besides the sizes."""

    norm: Literal["rms", "layer"] = "rms"
    norm_eps: float = 1e-5
    norm_placement: NormPlacement = "before"
    activation: Activation = "silu"
    positions: Positions = "rope"
    rope_base: float = 10_000.0
    rope_share: float = 1.0  # of each head
    attention_dropout: float = 0.0
    hidden_dropout: float = 0.0


@dataclass(frozen=True, kw_only=True)
class Architecture:
    name: str
    family: str  # the config's model_type
    hidden: int
    vocab: int
    blocks: tuple[Block, ...]
    tied_embeddings: bool
    learned_positions: int = 0
    other_params: int = 0  # the final norm and whatever else stands outside the blocks
    mtp_blocks: tuple[Block, ...] = ()  # each also has a 2h x h projection and runs the head again
    max_seq_len: int | None = None
    embedding_width: int | None = None  # where it is not `hidden`, and is projected in and out
    style: Style = Style()
    source: str = ""  # of the shape
    notes: tuple[str, ...] = ()  # what was assumed or left out in reading it
    settings: tuple[tuple[str, Any], ...] = ()  # what its files say about the job, by input names

    @property
    def embedding_params(self) -> int:
        return self.vocab * (self.embedding_width or self.hidden)

    @property
    def _projection_params(self) -> int:
        return 2 * self.hidden * (self.embedding_width or 0)

    @property
    def _outer_params(self) -> int:
        tables = self.embedding_params * (1 if self.tied_embeddings else 2)
        positions = self.learned_positions * self.hidden
        return tables + positions + self._projection_params + self.other_params

    @cached_property
    def params(self) -> int:
        """Without multi-token prediction, as model cards count."""
        return self._outer_params + sum(block.params for block in self.blocks)

    @cached_property
    def active_params(self) -> int:
        return self._outer_params + sum(block.active_params for block in self.blocks)

    @cached_property
    def flop_params(self) -> int:
        """The weights that a token is multiplied by: the N of 6ND."""
        head = self.embedding_params + self._projection_params
        return head + sum(block.flop_params for block in self.blocks)

    @property
    def mtp_params(self) -> int:
        return sum(block.params + 2 * self.hidden**2 + 3 * self.hidden for block in self.mtp_blocks)

    @cached_property
    def is_moe(self) -> bool:
        return any(block.experts for block in self.blocks)

    @property
    def default_seq_len(self) -> int:
        return min(DEFAULT_SEQ_LEN, self.max_seq_len or DEFAULT_SEQ_LEN)
