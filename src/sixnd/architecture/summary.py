"""`sixnd.model`: the shape, parameters and FLOPs of one model, or the list of presets."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, overload

from sixnd.architecture.blocks import Architecture
from sixnd.architecture.breakdown import Part, parts_of
from sixnd.architecture.config import MAX_CONTEXT
from sixnd.architecture.conventional import MIN_PARAMS, conventional_shape
from sixnd.architecture.flops import megatron_flops, palm_flops, token_flops, torchtitan_flops
from sixnd.architecture.load import architecture_from_config, load_architecture, load_preset
from sixnd.architecture.presets import preset_names
from sixnd.errors import InputError, flag, quoted
from sixnd.records import NOT_IN_JSON, Record
from sixnd.units import COUNT, TOKEN_LENGTH, Unit

BF16_BYTES = 2

ModelRef = str | os.PathLike[str] | Mapping[str, Any]
Typed = float | str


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
    notes: tuple[str, ...]
    architecture: Architecture = field(metadata=NOT_IN_JSON, repr=False)


@dataclass(frozen=True)
class PresetList(Record):
    presets: tuple[ModelSummary, ...]


@overload
def model(model: ModelRef, *, seq_len: Typed | None = None) -> ModelSummary: ...
@overload
def model(
    *, params: Typed, active_params: Typed | None = None, seq_len: Typed | None = None
) -> ModelSummary: ...
@overload
def model(
    model: ModelRef | None = None,
    *,
    seq_len: Typed | None = None,
    params: Typed | None = None,
    active_params: Typed | None = None,
) -> ModelSummary | PresetList: ...
def model(
    model: ModelRef | None = None,
    *,
    seq_len: Typed | None = None,
    params: Typed | None = None,
    active_params: Typed | None = None,
) -> ModelSummary | PresetList:
    """Count a preset, a config.json (a path or its contents), a Hub id, or a shape of `params`.

    With neither a model nor a size, list the presets.
    """
    length = None if seq_len is None else _read_seq_len(seq_len)
    if model is not None and (params is not None or active_params is not None):
        raise InputError("give a model or its size (--params, --active-params), not both.", "model")
    if isinstance(model, Mapping):
        return summarise(architecture_from_config(model, "your model"), length)
    if model is not None:
        return summarise(load_architecture(model), length)
    if params is not None:
        active = None if active_params is None else _read_count("active_params", active_params)
        return summarise(conventional_shape(_read_count("params", params), active), length)
    if active_params is not None:
        raise InputError("--active-params needs --params, the total.", "params")
    return PresetList(tuple(summarise(load_preset(name), length) for name in preset_names()))


def summarise(model: Architecture, seq_len: int | None = None) -> ModelSummary:
    seq_len = seq_len or model.default_seq_len
    flops = token_flops(model, seq_len)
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


def _read(name: str, typed: Typed, unit: Unit) -> float:
    try:
        value = unit.read(typed)
    except InputError as error:
        raise InputError(f"{flag(name)}: {error}", name) from None
    if value <= 0:
        raise InputError(f"{flag(name)} must be above zero, not {quoted(typed)}.", name)
    return value


def _read_count(name: str, typed: Typed) -> float:
    count = _read(name, typed, COUNT)
    if count < MIN_PARAMS and not COUNT.split(typed)[1]:
        raise InputError(
            f"{flag(name)} {count:g} could mean just {count:g}, or {count:g}B ({count:g} billion). "
            "Add M, B or T.",
            name,
        )
    return count


def _read_seq_len(typed: Typed) -> int:
    length = _read("seq_len", typed, TOKEN_LENGTH)
    if length != round(length) or length > MAX_CONTEXT:
        raise InputError(
            f"--seq-len must be a whole number up to {MAX_CONTEXT:,}, not {quoted(typed)}.",
            "seq_len",
        )
    return round(length)
