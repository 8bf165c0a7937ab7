"""`model`: count the model that the inputs name."""

import os
from collections.abc import Mapping
from typing import Any, overload

from sixnd.architecture.load import load_preset
from sixnd.architecture.presets import preset_names
from sixnd.architecture.summary import ModelSummary, PresetList, summarise
from sixnd.planner.workload import given_size
from sixnd.scenario.inputs import Scenario

MODEL_INPUTS = ("model", "params", "active_params", "seq_len")
ModelRef = str | os.PathLike[str] | Mapping[str, Any]
Typed = float | str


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
    scenario = Scenario.of(
        {"model": model, "seq_len": seq_len, "params": params, "active_params": active_params}
    )
    if size := given_size(scenario):
        return summarise(size.architecture, scenario.seq_len)
    presets = map(load_preset, preset_names())
    return PresetList(tuple(summarise(preset, scenario.seq_len) for preset in presets))
