"""The shape, parameters and FLOPs of one model, and the list of presets."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from sixnd.architecture.blocks import Architecture
from sixnd.architecture.breakdown import Part, parts_of
from sixnd.architecture.flops import megatron_flops, palm_flops, token_flops, torchtitan_flops
from sixnd.architecture.targets import model_adapter_params, targets_in
from sixnd.records import NOT_IN_JSON, Record

BF16_BYTES = 2


@dataclass(frozen=True)
class Conventions:
    """FLOPs per token in each convention. Only `with_mtp` has multi-token prediction."""

    six_n: float
    causal: float
    with_mtp: float
    full: float
    palm: float
    torchtitan: float
    megatron: float


@dataclass(frozen=True, kw_only=True)
class ModelSummary(Record):
    name: str
    family: str
    source: str
    params: int
    active_params: int
    embedding_params: int
    flop_params: int
    mtp_params: int
    bf16_weight_bytes: int
    layers: int
    mtp_layers: int
    hidden: int
    vocab: int
    tied_embeddings: bool
    max_seq_len: int | None
    seq_len: int
    flops_per_token: float
    flops_per_token_by_convention: Conventions
    parts: tuple[Part, ...]
    settings: Mapping[str, Any] = field(default_factory=dict)  # what its files say about the job
    adapter_params: int = 0
    notes: tuple[str, ...]
    architecture: Architecture = field(metadata=NOT_IN_JSON, repr=False)


@dataclass(frozen=True)
class PresetList(Record):
    presets: tuple[ModelSummary, ...]


def summarise(model: Architecture, seq_len: int | None = None) -> ModelSummary:
    seq_len = seq_len or model.default_seq_len
    flops, settings = token_flops(model, seq_len), dict(model.settings)
    rank, targets = settings.get("lora_rank", 0), targets_in(settings.get("lora_targets", ""))
    return ModelSummary(
        name=model.name,
        family=model.family,
        source=model.source,
        params=model.params,
        active_params=model.active_params,
        embedding_params=model.embedding_params,
        flop_params=model.flop_params,
        mtp_params=model.mtp_params,
        bf16_weight_bytes=BF16_BYTES * model.params,
        layers=len(model.blocks),
        mtp_layers=len(model.mtp_blocks),
        hidden=model.hidden,
        vocab=model.vocab,
        tied_embeddings=model.tied_embeddings,
        max_seq_len=model.max_seq_len,
        seq_len=seq_len,
        flops_per_token=flops.causal,
        flops_per_token_by_convention=Conventions(
            six_n=flops.weights,
            causal=flops.causal,
            with_mtp=flops.training,
            full=flops.full,
            palm=palm_flops(model, seq_len),
            torchtitan=torchtitan_flops(model, seq_len),
            megatron=megatron_flops(model, seq_len),
        ),
        parts=parts_of(model),
        settings=settings,
        adapter_params=model_adapter_params(model, rank, targets) if rank else 0,
        notes=model.notes + _remarks(model, seq_len),
        architecture=model,
    )


def _remarks(model: Architecture, seq_len: int) -> tuple[str, ...]:
    if model.family == "conventional":
        return ("This shape is made up to match the size. Give a config.json for exact counts.",)
    if model.max_seq_len and seq_len > model.max_seq_len:
        return (
            f"Sequences of {seq_len:,} tokens are longer than the {model.max_seq_len:,} "
            "positions that the model declares.",
        )
    return ()
