"""An architecture from what a user names: a preset, a config or an adapter, a folder, a Hub id."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from sixnd.architecture.adapter_config import (
    ADAPTER_FILE,
    BASE_KEY,
    adapter_config,
    is_adapter,
    with_adapter,
)
from sixnd.architecture.blocks import Architecture
from sixnd.architecture.config import CONFIG_FILE, Config
from sixnd.architecture.hub import HUB_ID, HubError, download_config
from sixnd.architecture.presets import Preset, find_preset, preset_at, preset_spellings
from sixnd.architecture.reading import read_config
from sixnd.architecture.reshape import Shape, blamed_on, config_of_shape
from sixnd.errors import InputError, did_you_mean, for_input, quoted
from sixnd.files import may_open_files, read_mapping
from sixnd.messages import Message

YOUR_MODEL = "your model"


@dataclass(frozen=True)
class _Found:
    """The contents of a model's or an adapter's config, and where they came from."""

    values: Mapping[str, Any]
    name: str
    source: str = ""
    path: Path | None = None
    is_preset: bool = False
    notes: tuple[str, ...] = ()

    @property
    def label(self) -> str:
        return str(self.path or self.name)


def load_architecture(ref: str | os.PathLike[str], shape: Shape | None = None) -> Architecture:
    """A file or folder that exists comes first, then a preset. Only a Hub id uses the network."""
    typed = str(os.fspath(ref) if isinstance(ref, os.PathLike) else ref).strip()
    return _built(_in_files(typed, (ADAPTER_FILE, CONFIG_FILE)) or _by_name(typed), shape or {})


@cache
def load_preset(name: str) -> Architecture:
    """A preset, and never a file or a download."""
    preset = find_preset(name)
    if preset is None:
        raise InputError(_unknown_preset(name), "model")
    return _built(_of_preset(preset), {})


def architecture_from_config(
    config: Mapping[str, Any], name: str, shape: Shape | None = None
) -> Architecture:
    """The language model that the keys and values of a config.json or an adapter's describe."""
    return _built(_Found(config, name), shape or {})


def architecture_from_shape(shape: Shape) -> Architecture:
    """A model like Llama, or with experts like Mixtral, of these sizes."""
    config, notes = config_of_shape(shape)
    try:
        model = read_config(config, YOUR_MODEL, shape)
    except InputError as error:
        raise blamed_on(shape, error) from None
    return replace(model, source="the sizes given", notes=notes + model.notes)


def _built(found: _Found, shape: Shape) -> Architecture:
    if is_adapter(found.values):
        adapter = adapter_config(found.values, found.label)
        base = _built(_base_of(adapter, found.path), shape)
        model = with_adapter(base, adapter)
        return replace(model, source=f"{base.source}, under the adapter {found.label}")
    model = read_config(found.values, found.label, shape, is_preset=found.is_preset)
    model = replace(model, name=found.name, source=found.source, notes=found.notes + model.notes)
    if not shape:
        return model
    changes = ", ".join(f"{name} {size:,}" for name, size in shape.items())
    source = f"{found.source or found.name}, with {changes}"
    return replace(model, name=f"{found.name} (modified)", source=source)


def _in_files(
    typed: str, in_a_folder: tuple[str, ...] = (CONFIG_FILE,), start: Path = Path()
) -> _Found | None:
    if not typed or "\0" in typed or not may_open_files():
        return None
    named = start / _expanded(typed)
    choices = [named / file for file in in_a_folder] if _is_folder(named) else [named]
    path = next(filter(_exists, choices), None)
    if path is None:
        return None
    with for_input("model"):
        values = read_mapping(path)
    name = (path.absolute().parent.name if path.name == CONFIG_FILE else "") or path.stem
    return _Found(values, name, str(path), path)


def _by_name(typed: str) -> _Found:
    """A preset, else the Hub's config, else the preset that a path or an id ends in."""
    if preset := find_preset(typed):
        return _of_preset(preset, typed if "/" in typed else None)
    if "\0" in typed or not may_open_files():
        fault = _unknown_preset(typed)
    elif not _is_hub_id(typed):
        fault = _not_found(typed)
    else:
        try:
            return _Found(download_config(typed), typed, f"{typed} on the Hugging Face Hub")
        except HubError as reason:
            fault = (
                f"{quoted(typed)} is not a file here, and the Hugging Face Hub {reason}. "
                f"Give a saved {CONFIG_FILE}."
            )
    if preset := preset_at(typed):
        found = _of_preset(preset)
        note = f"No config was found for {quoted(typed, 200)}, so it is taken to be {preset.name}."
        return replace(found, notes=(note, *found.notes))
    raise InputError(fault, "model")


def _of_preset(preset: Preset, name: str | None = None) -> _Found:
    name = name or preset.name
    return _Found(preset.config, name, preset.source, is_preset=True, notes=preset.notes)


def _base_of(adapter: Config, path: Path | None) -> _Found:
    """A config saved beside the adapter, else its base from each folder above it, or by name."""
    beside = path and _in_files(str(path.with_name(CONFIG_FILE)))
    if beside and not is_adapter(beside.values):
        return beside
    named = adapter.get(BASE_KEY)
    advice = f"A copy of the base model's {CONFIG_FILE} beside the adapter is read first."
    if not isinstance(named, str) or not named.strip():
        adapter.refuse(f"it has no {BASE_KEY}. {advice}")
    named = named.strip()
    starts = (*path.parents, Path(), *path.absolute().parents) if path else ()
    on_disk = (_in_files(named.replace("\\", "/"), start=start) for start in starts)
    try:
        base = next(filter(None, on_disk), None) or _by_name(named)
    except InputError as error:
        adapter.refuse(Message("its base model cannot be read: {} {}", error, advice))
    if is_adapter(base.values):
        adapter.refuse(f"its base model, {quoted(named, 200)}, is itself an adapter. {advice}")
    return base


def _is_hub_id(typed: str) -> bool:
    """owner/name, unless it reads as a path: a .json file, or something in a folder here."""
    is_path = typed.lower().endswith(".json") or _exists(Path(typed).parent)
    return bool(HUB_ID.fullmatch(typed)) and not is_path


def _not_found(typed: str) -> str:
    path = Path(_expanded(typed))
    if typed and _is_folder(path):
        return f"the folder {quoted(typed, 200)} has no {CONFIG_FILE} or {ADAPTER_FILE}."
    if len(path.parts) < 2 and path.suffix.lower() != ".json":
        return _unknown_preset(typed)
    try:
        neighbours = [entry.name for entry in path.parent.iterdir()]
    except (OSError, ValueError):
        neighbours = []
    return f"there is no file or folder {quoted(typed, 200)}.{did_you_mean(path.name, neighbours)}"


def _unknown_preset(typed: str) -> str:
    if re.fullmatch(r"[\d.]{1,9} ?[mbt]", typed, re.IGNORECASE):
        return Message("{} is a size, not a model. Write {--params} {}.", quoted(typed), typed)
    nearest = did_you_mean(typed, preset_spellings())
    return (
        f"unknown model {quoted(typed)}.{nearest} `sixnd model` lists the presets; "
        f"a {CONFIG_FILE}, its folder or a Hub id (owner/name) works too."
    )


# Path's own methods raise on an unknown user, or a name that is too long; these do not.
_expanded = os.path.expanduser
_exists = os.path.exists
_is_folder = os.path.isdir
