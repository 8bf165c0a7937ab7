"""A believable shape for a model of which only the size is known.

The proportions are those of Llama 3; the experts, eight to a token beside a shared one, follow
DeepSeek-V3. Heads, layers and experts are numbers that divide well, and the widths of the MLPs take
up the difference.
"""

import math
from functools import lru_cache

from sixnd.architecture import layers
from sixnd.architecture.blocks import Architecture, Block, Experts, Style
from sixnd.architecture.config import MAX_EXPERTS, MAX_PARAMS, MIN_PARAMS
from sixnd.errors import InputError
from sixnd.messages import Message
from sixnd.units import COUNT

MLP_RATIO = 3.5
ROPE_BASE = 5e5

_HIDDEN_AT_8B = 4096
_HIDDEN_EXPONENT = 0.37  # gives 768 at 124M, 8,192 at 70B and 16,384 at 405B
_LARGEST_VOCAB = 2**17
_LARGEST_EMBEDDING_SHARE = 0.25
_TIED_BELOW_PARAMS = 5e9
_USUAL_MOST_EXPERTS = 1024
_NARROWEST_EXPERT = 64
_TOLERANCE = 0.01  # of the count, spent on rounder widths

_HIDDEN_SIZES = sorted(
    {unit << shift for shift in range(4, 11) for unit in (2, 3)}
    | {unit << shift for shift in range(10, 17) for unit in (4, 5, 6, 7)}
)
_DEPTHS = sorted(
    {1, 2, 3, 4, 6, *range(8, 32, 4)}
    | {unit << shift for shift in range(3, 10) for unit in (4, 5, 6, 7)}
)
_EXPERT_COUNTS = sorted(
    {2**power for power in range(3, MAX_EXPERTS.bit_length())}
    | {3 * 2**power for power in range(5, MAX_EXPERTS.bit_length() - 2)}
)


@lru_cache(maxsize=256)
def conventional_shape(params: float, active_params: float | None = None) -> Architecture:
    """A shape within 1.5% of both counts: dense, or with fewer active parameters, a mixture."""
    active = params if active_params is None else active_params
    _check(params, active)
    is_moe = active < params * (1 - _TOLERANCE / 2)
    hidden = _nearest(_HIDDEN_SIZES, _HIDDEN_AT_8B * (active / 8e9) ** _HIDDEN_EXPONENT)
    head_dim = usual_head_dim(hidden)
    heads = hidden // head_dim
    attention = layers.attention(hidden, heads, usual_kv_heads(heads), head_dim)
    vocab = min(_LARGEST_VOCAB, 2 ** int(math.log2(_LARGEST_EMBEDDING_SHARE * active / hidden)))
    is_tied = active < _TIED_BELOW_PARAMS

    in_blocks = active - vocab * hidden * (1 if is_tied else 2) - hidden
    outside_mlp = attention.params + 2 * hidden
    depth = _nearest(_DEPTHS, in_blocks / (outside_mlp + 3 * MLP_RATIO * hidden**2))
    per_width = 3 * hidden * depth  # the parameters that one unit of MLP width adds
    width = (in_blocks - depth * outside_mlp) / per_width
    mixture = _mixture(hidden, width, active / per_width, params / per_width) if is_moe else None
    if is_moe and not mixture:
        raise InputError(
            Message(
                "{} active of {} parameters is too sparse for a conventional shape. Raise "
                "{--active-params}, or give a config with {--model}.",
                COUNT.show(active),
                COUNT.show(params),
            ),
            "active_params",
        )
    feed_forward = mixture or layers.mlp(hidden, _rounded(width, _TOLERANCE * active / per_width))
    size = COUNT.show(params) + (f"-A{COUNT.show(active)}" if is_moe else "")
    return Architecture(
        name=f"conventional {size}",
        family="conventional",
        hidden=hidden,
        vocab=vocab,
        blocks=(Block(attention, feed_forward, 2 * hidden),) * depth,
        tied_embeddings=is_tied,
        other_params=hidden,
        style=Style(rope_base=ROPE_BASE),
        source="synthesised from its size",
    )


def usual_head_dim(hidden: int) -> int:
    return 128 if hidden >= 2048 else 64 if hidden >= 512 else max(1, hidden // 4)


def usual_kv_heads(heads: int) -> int:
    return math.gcd(heads, 8 if heads <= 128 else 16)


def _mixture(hidden: int, width: float, active: float, total: float) -> Experts | None:
    """The fewest experts that hold the idle parameters; the shared one fills what `width` has left.

    `active` and `total` are the model's two counts, in units of MLP width.
    """
    idle = total - active
    for chosen in (8, 4, 2, 1):
        for count in _EXPERT_COUNTS:
            if chosen > 1 and (count > _USUAL_MOST_EXPERTS or width < chosen * _NARROWEST_EXPERT):
                break
            if count <= chosen:
                continue
            unused = count - chosen
            expert_width = _rounded(idle / unused, _TOLERANCE * total / unused)
            left = width - chosen * expert_width - count / 3  # the router is a third of a unit each
            slack = _TOLERANCE / 2 * active
            if left >= -slack and abs(unused * expert_width - idle) <= _TOLERANCE * total:
                shared = layers.mlp(hidden, _rounded(left, slack)) if left > slack else None
                expert = layers.mlp(hidden, expert_width)
                return layers.experts(hidden, count, chosen, expert, shared=shared)
    return None


def _check(params: float, active: float) -> None:
    for field, count in (("params", params), ("active_params", active)):
        if not MIN_PARAMS <= count <= MAX_PARAMS:
            raise InputError(
                f"a conventional shape has from {COUNT.show(MIN_PARAMS)} to "
                f"{COUNT.show(MAX_PARAMS)} parameters, not {COUNT.show(count)}.",
                field,
            )
    if active > params:
        raise InputError(
            Message(
                "{--active-params} {} is more than {--params} {}.",
                COUNT.show(active),
                COUNT.show(params),
            ),
            "active_params",
        )


def _nearest(choices: list[int], target: float) -> int:
    return min(choices, key=lambda choice: max(choice / target, target / choice))


def _rounded(width: float, slack: float) -> int:
    """The multiple of the largest power of two, up to 1,024, that lies within `slack`."""
    multiples = (max(1, round(width / 2**power)) * 2**power for power in range(10, -1, -1))
    return next((near for near in multiples if abs(near - width) <= slack), max(1, round(width)))
