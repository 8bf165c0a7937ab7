"""Where a model's parameters are: one part for each kind of layer."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from sixnd.architecture.blocks import Architecture, Attention, Experts, Layer, Mlp, Recurrence


@dataclass(frozen=True)
class Part:
    """Layers that are alike. The parameters are those of all `count` together."""

    kind: str
    count: int
    params: int
    active_params: int
    sizes: Mapping[str, int]


def parts_of(model: Architecture) -> tuple[Part, ...]:
    """The parts sum to the model's two counts, so multi-token prediction is not among them."""
    table = {"vocab": model.vocab, "width": model.embedding_width or model.hidden}
    parts = [_part("embedding", 1, model.embedding_params, table)]
    mixers = Counter(block.mixer for block in model.blocks if block.mixer)
    feed_forwards = Counter(block.feed_forward for block in model.blocks if block.feed_forward)
    for layer, count in (*mixers.items(), *feed_forwards.items()):
        parts += _layer_parts(layer, count)
    if not model.tied_embeddings:
        parts.append(_part("head", 1, model.embedding_params, table))
    if rest := model.params - sum(part.params for part in parts):
        parts.append(_part("other", 1, rest, {}))
    return tuple(parts)


def _layer_parts(layer: Layer, count: int) -> list[Part]:
    match layer:
        case Attention():
            return [_part("attention", count, layer.params, _attention_sizes(layer))]
        case Recurrence():
            sizes = {"heads": layer.heads, "head_dim": layer.head_dim, "state_dim": layer.state_dim}
            return [_part(layer.kind, count, layer.params, sizes)]
        case Experts():
            return _expert_parts(layer, count)
        case _:
            assert isinstance(layer, Mlp)
            return [_part("mlp", count, layer.params, _mlp_sizes(layer))]


def _expert_parts(layer: Experts, count: int) -> list[Part]:
    routed = Part(
        "experts",
        count,
        params=count * (layer.params + layer.count * layer.expert.params),
        active_params=count * (layer.params + layer.active * layer.expert.params),
        sizes={"experts": layer.count, "active_experts": layer.active, **_mlp_sizes(layer.expert)},
    )
    if not layer.shared:
        return [routed]
    return [routed, _part("shared_expert", count, layer.shared.params, _mlp_sizes(layer.shared))]


def _attention_sizes(layer: Attention) -> dict[str, int]:
    sizes = {
        "heads": layer.heads,
        "kv_heads": layer.kv_heads,
        "qk_dim": layer.qk_dim,
        "v_dim": layer.v_dim,
        "kv_rank": layer.latent.kv_rank if layer.latent else None,
        "window": layer.window,
        "chunk": layer.chunk,
    }
    if layer.sparse:
        sizes |= {
            "compression": layer.sparse.compression if layer.sparse.compression > 1 else None,
            "top_keys": layer.sparse.top_keys,
            "index_width": layer.sparse.index_width,
        }
    return {name: size for name, size in sizes.items() if size}


def _mlp_sizes(layer: Mlp) -> dict[str, int]:
    return {"width": layer.width, "matrices": 3 if layer.gated else 2}


def _part(kind: str, count: int, params_each: int, sizes: Mapping[str, int]) -> Part:
    return Part(kind, count, count * params_each, count * params_each, sizes)
