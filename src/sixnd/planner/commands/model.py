"""`model`: count the model that the inputs name."""

import os
from collections.abc import Mapping
from typing import Any, overload

from sixnd.architecture.load import load_preset
from sixnd.architecture.presets import preset_names
from sixnd.architecture.summary import ModelSummary, PresetList, summarise
from sixnd.planner.workload import given_size
from sixnd.scenario.inputs import Scenario
from sixnd.scenario.shape import MODEL_AND_SIZES, SHAPE

MODEL_INPUTS = (*MODEL_AND_SIZES, "seq_len")
ModelRef = str | os.PathLike[str] | Mapping[str, Any]
Typed = float | str


@overload
def model(model: ModelRef, *, seq_len: Typed | None = None, **shape: Typed) -> ModelSummary: ...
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
    **shape: Typed,
) -> ModelSummary | PresetList: ...
def model(
    model: ModelRef | None = None,
    *,
    seq_len: Typed | None = None,
    params: Typed | None = None,
    active_params: Typed | None = None,
    **shape: Typed,
) -> ModelSummary | PresetList:
    """Count a preset, a config (a path or its contents), a Hub id, or a shape of `params`.

    `layers`, `hidden`, `heads`, `kv_heads`, `ffn`, `vocab`, `experts` and `top_k` give a shape, or
    change the model's. With neither a model nor a size, list the presets.
    """
    if other := next((name for name in shape if name not in SHAPE), None):
        raise TypeError(f"model() got an unexpected keyword argument {other!r}")
    scenario = Scenario.of(
        {"model": model, "seq_len": seq_len, "params": params, "active_params": active_params}
        | shape
    )
    if size := given_size(scenario):
        return summarise(size.architecture, scenario.seq_len)
    presets = map(load_preset, preset_names())
    return PresetList(tuple(summarise(preset, scenario.seq_len) for preset in presets))
