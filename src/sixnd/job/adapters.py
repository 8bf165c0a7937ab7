"""Low-rank adapters (Hu et al. 2021): which weights are trained."""

from sixnd.architecture.blocks import Block, Layer, Matrix, Mlp
from sixnd.errors import InputError, quoted
from sixnd.job.job import Job
from sixnd.job.software import HALF_BYTES
from sixnd.messages import Message, flag
from sixnd.scenario.layout import SoftwareInputs

# 4-bit weights, with an 8-bit scale for every 64 and a 32-bit one for every 256 of those
# (Dettmers et al. 2023; not checked against a copy).
NF4_BYTES = (4 + 8 / 64 + 32 / (64 * 256)) / 8
_GROUPS = ("all", "attention", "mlp")


def trainable_params(job: Job) -> int:
    """The parameters that have gradients and optimizer state."""
    model, recipe = job.architecture, job.recipe
    if recipe.method == "full":
        return model.params + model.mtp_params
    _check_targets(job)
    return sum(sum(adapter_params(block, recipe)) for block in model.blocks + model.mtp_blocks)


def frozen_bytes_per_param(recipe: SoftwareInputs) -> float:
    """Of a block's frozen weights. The embedding and the head stay in 16 bits."""
    return NF4_BYTES if recipe.method == "qlora" else HALF_BYTES


def adapter_params(block: Block, recipe: SoftwareInputs) -> tuple[int, int]:
    """Those beside the block's dense matrices, and those beside its routed experts."""

    def beside(layer: Layer) -> int:
        return sum(recipe.lora_rank * (m.inputs + m.outputs) for m in _adapted(layer, recipe))

    dense = sum(beside(layer) for layer in block.dense_layers if layer is not block.experts)
    return dense, block.experts.count * beside(block.experts.expert) if block.experts else 0


def _adapted(layer: Layer, recipe: SoftwareInputs) -> list[Matrix]:
    groups = {"all", "mlp" if isinstance(layer, Mlp) else "attention"}
    targets = _targets(recipe)
    return [matrix for matrix in layer.matrices if targets & {matrix.name, *groups}]


def _targets(recipe: SoftwareInputs) -> set[str]:
    """The names typed, without the `_proj` that transformers adds to them."""
    names = recipe.lora_targets.lower().replace(",", " ").split()
    return {name.removesuffix("_proj").removesuffix("-linear") for name in names}


def _check_targets(job: Job) -> None:
    layers: list[Layer] = []
    for block in job.architecture.blocks:
        layers += [block.experts.expert] if block.experts else []
        layers += [layer for layer in block.dense_layers if layer is not block.experts]
    names = dict.fromkeys(matrix.name for layer in layers for matrix in layer.matrices)
    targets = _targets(job.recipe)
    if not targets or targets - {*_GROUPS, *names}:
        raise InputError(
            Message(
                "{} {} does not name matrices of this model. Choose from {}.",
                flag("lora_targets"),
                quoted(job.recipe.lora_targets),
                ", ".join((*_GROUPS, *names)),
            ),
            "lora_targets",
        )
