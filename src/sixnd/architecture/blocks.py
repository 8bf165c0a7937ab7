"""An architecture as a list of blocks, each a mixer and a feed-forward."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal


@dataclass(frozen=True)
class Matrix:
    """A weight matrix, and the dimension that tensor parallelism splits."""

    name: str  # q, k, v, o, gate, up, down, ...: what a LoRA target names
    inputs: int
    outputs: int
    split: Literal["outputs", "inputs", "none"]

    @property
    def size(self) -> int:
        return self.inputs * self.outputs


@dataclass(frozen=True, kw_only=True)
class Layer:
    matrices: tuple[Matrix, ...]
    other_params: int = 0  # biases, inner norms, convolutions: held, but in no matrix product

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
class Attention(Layer):
    heads: int
    kv_heads: int
    qk_dim: int
    v_dim: int
    window: int | None = None
    latent: Latent | None = None

    def mean_keys(self, seq_len: int) -> float:
        """Keys that a query meets under the causal mask: s/2, or w - w^2/2s in a window."""
        window = min(self.window or seq_len, seq_len)
        return window - window**2 / (2 * seq_len)


@dataclass(frozen=True, kw_only=True)
class Recurrence(Layer):
    """A mixer whose cost per token does not grow with the sequence: Mamba, linear attention."""

    kind: Literal["mamba1", "mamba2", "gated_delta"]
    heads: int
    groups: int  # of shared keys; tensor parallelism must divide them
    head_dim: int
    state_dim: int


@dataclass(frozen=True, kw_only=True)
class Mlp(Layer):
    width: int
    gated: bool


@dataclass(frozen=True, kw_only=True)
class Experts(Layer):
    """A mixture of experts. `matrices` are those that every token meets besides `shared`."""

    count: int
    active: int
    expert: Mlp
    shared: Mlp | None = None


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

    @property
    def embedding_params(self) -> int:
        return self.vocab * self.hidden

    @property
    def _outer_params(self) -> int:
        tables = self.embedding_params * (1 if self.tied_embeddings else 2)
        return tables + self.learned_positions * self.hidden + self.other_params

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
        return self.embedding_params + sum(block.flop_params for block in self.blocks)

    @property
    def mtp_params(self) -> int:
        return sum(block.params + 2 * self.hidden**2 + 3 * self.hidden for block in self.mtp_blocks)

    @cached_property
    def is_moe(self) -> bool:
        return any(block.experts for block in self.blocks)
