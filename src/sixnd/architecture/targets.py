"""Which weights get a low-rank adapter (Hu et al. 2021), from the names that people give them."""

import re
from collections.abc import Iterable, Mapping

from sixnd.architecture.blocks import Architecture, Block, Layer, Mlp, Module

GROUPS = ("all", "attention", "mlp")
# Mixtral's names before transformers 5, and torchtune's for the output of attention.
OTHER_NAMES = {"w1": "gate_proj", "w2": "down_proj", "w3": "up_proj", "output_proj": "o_proj"}
FUSED = {"qkv_proj": ("q", "k", "v"), "gate_up_proj": ("gate", "up")}

Targets = Mapping[str, int | None]  # short names, each with its own rank if it has one


def targets_in(text: str) -> Targets:
    """The names in a list such as `qv`, `all-linear` or `self_attn.q_proj, v_proj:32`."""
    targets = {}
    for word in re.findall(r"[^\s,'\"\[\]]+", text.lower()):
        name = word.rpartition(".")[2]
        ranked = re.fullmatch(r"(\w+):([1-9]\d{0,3})", name)
        name, rank = (
            (ranked[1], int(ranked[2])) if ranked and ranked[1] not in GROUPS else (name, None)
        )
        for each in ("q", "v") if name == "qv" else [OTHER_NAMES.get(name, name)]:
            targets[short_name(each)] = rank
    return targets


def short_name(name: str) -> str:
    return re.sub(r"_proj$|(?<=all)_linear$|-linear$", "", name.lower())


def adaptable_layers(model: Architecture) -> list[Layer]:
    """One of each kind: all but the routers."""
    distinct = {id(block): block for block in model.blocks}.values()
    experts = [block.experts.expert for block in distinct if block.experts]
    dense = [layer for block in distinct for layer in _dense_layers(block)]
    return dense + experts


def target_names(model: Architecture) -> list[str]:
    """Every short name that gives some weight of the model an adapter."""
    layers = adaptable_layers(model)
    modules = [module for layer in layers for module in layer.modules]
    modules += [module for layer in layers for module in _regrouped(layer)]
    return list(dict.fromkeys(short_name(module.name) for module in modules))


def adapted(layer: Layer, targets: Targets) -> list[Module]:
    """The layer's own modules come first, so that no matrix gets two adapters."""
    if targets.keys() & {"all", "mlp" if isinstance(layer, Mlp) else "attention"}:
        return list(layer.modules)
    chosen = [module for module in layer.modules if short_name(module.name) in targets]
    for module in _regrouped(layer):
        taken = {name for each in chosen for name in each.holds}
        if short_name(module.name) in targets and taken.isdisjoint(module.holds):
            chosen.append(module)
    return chosen


def block_adapter_params(block: Block, rank: int, targets: Targets) -> tuple[int, int]:
    """Those beside the block's dense matrices, and those beside its routed experts."""

    def beside(layers: Iterable[Layer]) -> int:
        modules = (module for layer in layers for module in adapted(layer, targets))
        return sum(
            (targets.get(short_name(m.name)) or rank) * (m.inputs + m.outputs) for m in modules
        )

    routed = block.experts.count * beside([block.experts.expert]) if block.experts else 0
    return beside(_dense_layers(block)), routed


def model_adapter_params(model: Architecture, rank: int, targets: Targets) -> int:
    blocks = model.blocks + model.mtp_blocks
    return sum(sum(block_adapter_params(block, rank, targets)) for block in blocks)


def _dense_layers(block: Block) -> list[Layer]:
    return [layer for layer in block.dense_layers if layer is not block.experts]


def _regrouped(layer: Layer) -> list[Module]:
    """The matrices as other software may hold them: each alone, or fused."""
    matrices = {matrix.name: matrix for matrix in layer.matrices}
    groups = {name: (name,) for name in matrices} | FUSED
    return [
        Module.of(name, *(matrices[each] for each in holds))
        for name, holds in groups.items()
        if matrices.keys() >= set(holds)
    ]
