"""Which weights a job trains."""

from sixnd.architecture.blocks import Block
from sixnd.architecture.targets import (
    GROUPS,
    block_adapter_params,
    model_adapter_params,
    target_names,
    targets_in,
)
from sixnd.errors import InputError, quoted
from sixnd.job.job import Job
from sixnd.job.software import Software
from sixnd.messages import Message


def trainable_params(job: Job) -> int:
    """The parameters that have gradients and optimizer state."""
    model, software = job.architecture, job.software
    if not job.method.trains_adapters:
        return model.params + model.mtp_params
    targets, known = targets_in(software.lora_targets), (*GROUPS, *target_names(model))
    unknown = [name for name in targets if name not in known]
    if unknown or not targets:
        raise InputError(
            Message(
                "{--lora-targets} {} does not name matrices of this model. Choose from {}.",
                quoted(", ".join(unknown)),
                ", ".join(known),
            ),
            "lora_targets",
        )
    tables = software.train_embeddings * model.embedding_params * (2 - model.tied_embeddings)
    return model_adapter_params(model, software.lora_rank, targets) + tables


def adapter_params(block: Block, software: Software) -> tuple[int, int]:
    """Those beside the block's dense matrices, and those beside its routed experts."""
    return block_adapter_params(block, software.lora_rank, targets_in(software.lora_targets))
