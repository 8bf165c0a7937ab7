"""What a file that was dropped on the page is, and the little of it that the page may keep."""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from sixnd.allowance import spend
from sixnd.architecture.adapter_config import ADAPTER_FILE, BASE_KEY, is_adapter
from sixnd.architecture.blocks import Architecture
from sixnd.architecture.config import CONFIG_FILE
from sixnd.architecture.load import architecture_from_config
from sixnd.architecture.presets import find_preset, preset_at
from sixnd.errors import InputError
from sixnd.files import mapping_of
from sixnd.measurements.reading import parts_of
from sixnd.measurements.source import Source
from sixnd.scenario.inputs import INPUTS, Scenario
from sixnd.web.form import as_typed
from sixnd.web.guard import checked_plan_file

_NONSENSE = "?"
_OWN_NAMES = (CONFIG_FILE, ADAPTER_FILE, "plan.toml", "plan.json")


def recognised(data: bytes, name: str) -> dict[str, Any]:
    """A `model` for the form, the `inputs` of a saved plan, or the `job` that reads such a file."""
    content: Mapping[str, Any] = {}
    try:
        content = mapping_of(data, name)
    except InputError:
        if name in _OWN_NAMES:
            raise
    if (
        "model_type" in content
        or is_adapter(content)
        or (name == CONFIG_FILE and "hidden_size" in content)
    ):
        return {"model": _as_text(shape_of(content, name))}
    if _is_plan(content):
        return {"inputs": _inputs_in(content, name)}
    if b'"log_history"' in data:  # only the start of a long trainer_state.json comes
        return {"job": "track"}
    with suppress(InputError):
        parts_of(Source(name, iter([data])))
        return {"job": "track"}
    return {"job": "check"}


def shape_of(config: Mapping[str, Any], name: str) -> dict[str, Any]:
    """The keys that the model is built from. Paths, names and all else are left behind."""
    if isinstance(base := config.get(BASE_KEY), str):
        config = {**config, BASE_KEY: _preset_for(base)}
    model = architecture_from_config(config, name)

    def is_same(changed: Mapping[str, Any]) -> bool:
        spend()
        other: Architecture | None = None
        with suppress(InputError):
            other = architecture_from_config(changed, name)
        return other == model and other.notes == model.notes

    return _needed(config, is_same)


def _needed(
    values: Mapping[str, Any], is_same: Callable[[Mapping[str, Any]], bool]
) -> dict[str, Any]:
    """A key that only repeats a default stays, since a changed size may part the two."""
    kept = dict(values)
    for key, value in values.items():
        without = {other: each for other, each in kept.items() if other != key}
        if is_same(without) and (isinstance(value, str) or is_same(kept | {key: _NONSENSE})):
            kept = without
        elif isinstance(value, Mapping):
            kept[key] = _needed(value, lambda inner: is_same(kept | {key: inner}))  # noqa: B023
    return kept


def _is_plan(content: Mapping[str, Any]) -> bool:
    """By most of its keys, so that a plan with a mistyped one gets that error."""
    names = [key.replace("-", "_") for key in content]
    is_saved = "format_version" in content or "phases" in content
    return is_saved or 2 * sum(name in INPUTS for name in names) > len(names)


def _inputs_in(content: Mapping[str, Any], name: str) -> dict[str, str]:
    saved = content.get("inputs")
    plan_file = checked_plan_file(saved if isinstance(saved, dict) else content)
    if plan_file.phases:
        raise InputError(f"{name} has phases, and the page plans one run. Use the command line.")
    return typed_plan(plan_file.scenario, name)


def typed_plan(scenario: Scenario, name: str) -> dict[str, str]:
    """For the form, where a model is a preset's name or a bare shape."""
    typed, model = as_typed(scenario), scenario.model
    if isinstance(model, dict):
        return typed | {"model": _as_text(shape_of(model, name))}
    return typed | {"model": _preset_for(model)} if model else typed


def _preset_for(name: str) -> str:
    preset = find_preset(name) or preset_at(name)
    return preset.name if preset else name


def _as_text(config: Mapping[str, Any]) -> str:
    return json.dumps(config, separators=(",", ":"), default=str)
