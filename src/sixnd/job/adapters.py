"""Low-rank adapters (Hu et al. 2021): which weights are trained."""

from sixnd.architecture.blocks import Block, Layer, Matrix, Mlp
from sixnd.errors import InputError, quoted
from sixnd.job.job import Job
from sixnd.job.software import Software
from sixnd.messages import Message, flag

_GROUPS = ("all", "attention", "mlp")


def trainable_params(job: Job) -> int:
    """The parameters that have gradients and optimizer state."""
    model, software = job.architecture, job.software
    if not job.method.trains_adapters:
        return model.params + model.mtp_params
    _check_targets(job)
    return sum(sum(adapter_params(block, software)) for block in model.blocks + model.mtp_blocks)


def adapter_params(block: Block, software: Software) -> tuple[int, int]:
    """Those beside the block's dense matrices, and those beside its routed experts."""

    def beside(layer: Layer) -> int:
        return sum(software.lora_rank * (m.inputs + m.outputs) for m in _adapted(layer, software))

    dense = sum(beside(layer) for layer in block.dense_layers if layer is not block.experts)
    return dense, block.experts.count * beside(block.experts.expert) if block.experts else 0


def _adapted(layer: Layer, software: Software) -> list[Matrix]:
    groups = {"all", "mlp" if isinstance(layer, Mlp) else "attention"}
    targets = _targets(software)
    return [matrix for matrix in layer.matrices if targets & {matrix.name, *groups}]


def _targets(software: Software) -> set[str]:
    """The names typed, without the `_proj` that transformers adds to them."""
    names = software.lora_targets.lower().replace(",", " ").split()
    return {name.removesuffix("_proj").removesuffix("-linear") for name in names}


def _check_targets(job: Job) -> None:
    layers: list[Layer] = []
    for block in job.architecture.blocks:
        layers += [block.experts.expert] if block.experts else []
        layers += [layer for layer in block.dense_layers if layer is not block.experts]
    names = dict.fromkeys(matrix.name for layer in layers for matrix in layer.matrices)
    targets = _targets(job.software)
    if not targets or targets - {*_GROUPS, *names}:
        raise InputError(
            Message(
                "{} {} does not name matrices of this model. Choose from {}.",
                flag("lora_targets"),
                quoted(job.software.lora_targets),
                ", ".join((*_GROUPS, *names)),
            ),
            "lora_targets",
        )
