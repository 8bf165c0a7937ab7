"""Assigns layers to pipeline stages, and counts the parameters that each then holds."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import reduce

import numpy as np

from sixnd.step.inputs.arrays import Values, clip
from sixnd.step.inputs.step_inputs import StepInputs

# The head takes the place of one block. So do a prediction module's block and its pass through it.
_SLOTS_PER_MTP = 2


@dataclass(frozen=True)
class Split:
    """The last rank, which also runs the head, has the fewest blocks. Of the others `extras` in
    the middle have one more than `base`, which spares the first, with its embedding."""

    base: Values
    extras: Values
    first_extra: Values
    last: Values


@dataclass(frozen=True, kw_only=True)
class Stage:
    """What one GPU of a pipeline rank holds, before data-parallel sharding."""

    rank: Values
    layers: Values  # without prediction modules
    blocks: Values  # with them
    is_last: Values
    dense_params: Values
    table_params: Values  # the embedding and the head, which are among the dense ones
    routed_params: Values
    trained_dense: Values
    trained_routed: Values


def split_of(inputs: StepInputs) -> Split:
    shape, layers, pp = inputs.shape, inputs.shape.layers, inputs.pp
    tail = 1 + _SLOTS_PER_MTP * shape.mtp_layers
    last = np.ceil((layers + tail) / pp) - tail
    if np.any(balances := inputs.software.balances_head):
        last = np.where(balances, np.minimum(last, np.floor((layers + 2) / pp) - 1), last)
    last = np.where(pp > 1, np.maximum(last, 0), layers)
    others = np.maximum(pp - 1, 1)
    base = np.floor((layers - last) / others)
    extras = layers - last - base * others
    return Split(base, extras, np.floor((pp - extras) / 2), last)


def candidate_stages(inputs: StepInputs) -> list[Stage]:
    """The first rank, the last, the first with an extra block, and those where the experts begin.

    Every other rank has the blocks of one of these and fewer micro-batches in flight.
    """
    split, last = split_of(inputs), inputs.pp - 1
    ranks = [0.0, last, np.where(split.extras > 0, split.first_extra, 0.0)]
    if np.any(leading := inputs.shape.leading_layers):
        before_extras = np.floor(leading / np.maximum(split.base, 1))
        among_extras = np.floor((leading + split.first_extra) / (split.base + 1))
        mixed = np.minimum(
            np.where(before_extras < split.first_extra, before_extras, among_extras), last
        )
        ranks += [mixed, np.minimum(mixed + 1, last)]
    return [stage_at(inputs, split, rank) for rank in ranks]


def heaviest(stages: Sequence[Stage]) -> Stage:
    """The most that any of them has of each thing."""
    names = (field.name for field in fields(Stage))
    return Stage(**{name: reduce(np.maximum, (getattr(s, name) for s in stages)) for name in names})


def stage_at(inputs: StepInputs, split: Split, rank: Values) -> Stage:
    shape = inputs.shape
    is_first, is_last = rank == 0, rank == inputs.pp - 1
    has_extra = (rank >= split.first_extra) & (rank < split.first_extra + split.extras)
    layers = np.where(is_last, split.last, split.base + has_extra)
    blocks = layers + is_last * shape.mtp_layers
    # Leading dense blocks count on the first rank as far as it has room, and then on the next.
    leading = 0.0
    if np.any(shape.leading_layers):
        before = rank * split.base + clip(rank - split.first_extra, 0, split.extras)
        leading = clip(shape.leading_layers - before, 0, layers)

    def summed(name: str) -> Values:
        body = getattr(shape.body, name)
        return blocks * body + leading * (getattr(shape.leading, name) - body)

    # A tied head on another rank than the embedding is a second copy of it.
    tables = is_first + is_last * (1 - shape.tied * is_first)
    table_params = tables * (shape.head.params * inputs.tp_share)
    mtp_params = shape.mtp_layers * shape.hidden * (2 * shape.hidden * inputs.tp_share + 3)
    dense = summed("split") * inputs.tp_share + summed("whole") + table_params
    dense = dense + is_last * (shape.other_params + mtp_params)
    routed = summed("routed") * inputs.expert_share if inputs.has_experts else 0.0
    trained_dense, trained_routed = dense, routed
    if np.any(adapters := inputs.software.adapters):
        trained_dense = np.where(
            adapters,
            summed("adapters") * inputs.tp_share + inputs.software.train_embeddings * table_params,
            dense,
        )
        trained_routed = np.where(adapters, summed("routed_adapters") * inputs.expert_share, routed)
    return Stage(
        rank=rank,
        layers=layers,
        blocks=blocks,
        is_last=is_last,
        dense_params=dense,
        table_params=table_params,
        routed_params=routed,
        trained_dense=trained_dense,
        trained_routed=trained_routed,
    )


def layers_per_chunk(layers_per_rank: list[int], chunks_per_rank: int) -> tuple[int, ...]:
    """The blocks of each virtual stage, in the model's order.

    Where a rank's blocks do not divide, its short chunks come last, but first on the first rank:
    next to the head and the embedding.
    """

    def chunks(rank: int, layers: int) -> list[int]:
        base, extras = divmod(layers, chunks_per_rank)
        return sorted((base + (i < extras) for i in range(chunks_per_rank)), reverse=rank > 0)

    by_rank = [chunks(rank, layers) for rank, layers in enumerate(layers_per_rank)]
    return tuple(layers for turn in zip(*by_rank, strict=True) for layers in turn)
