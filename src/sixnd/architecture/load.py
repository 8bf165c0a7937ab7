"""An architecture from what a user names: a preset, a config.json, its folder or a Hub id."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from sixnd.architecture.blocks import Architecture
from sixnd.architecture.config import MAX_PARAMS, Config
from sixnd.architecture.families.registry import FAMILIES, MULTIMODAL
from sixnd.architecture.presets import find_preset, preset_spellings
from sixnd.errors import InputError, did_you_mean, for_input, quoted
from sixnd.files import may_open_files, read_mapping
from sixnd.messages import Message
from sixnd.units import COUNT

CONFIG_FILE = "config.json"
_HUB_ID = re.compile(r"\w[\w.-]{0,95}/\w[\w.-]{0,95}", re.ASCII)
_SIZE_INSTEAD = Message(
    "Give its size with {--params} (and {--active-params}) to plan with a conventional shape."
)


def load_architecture(ref: str | os.PathLike[str]) -> Architecture:
    """A file or folder that exists comes first, then a preset. Only a Hub id uses the network."""
    typed = str(os.fspath(ref) if isinstance(ref, os.PathLike) else ref).strip()
    if "\0" in typed or not may_open_files():
        return load_preset(typed)
    path = Path(_expanded(typed))
    if typed and _is_folder(path) and _exists(path / CONFIG_FILE):
        return _from_file(path / CONFIG_FILE)
    if _exists(path) and not _is_folder(path):
        return _from_file(path)
    if preset := find_preset(typed):
        return load_preset(preset.name)
    if _is_hub_id(typed):
        return _from_hub(typed)
    raise InputError(_not_found(typed, path), "model")


@cache
def load_preset(name: str) -> Architecture:
    """A preset, and never a file or a download."""
    preset = find_preset(name)
    if preset is None:
        raise InputError(_unknown_preset(name), "model")
    model = architecture_from_config(preset.config, preset.name)
    return replace(model, source=preset.source, notes=())


def architecture_from_config(config: Mapping[str, Any], name: str) -> Architecture:
    """The language model that the keys and values of a config.json describe."""
    outer = Config(config, name)
    model_type = config.get("model_type")
    if not isinstance(model_type, str):
        outer.refuse("it has no model_type, so it is not a Hugging Face config.json.")
    if model_type in MULTIMODAL:
        model = _language_model(outer, model_type)
        return replace(model, notes=(*model.notes, *outer.notes))
    if model_type not in FAMILIES:
        nearest = did_you_mean(model_type, [*FAMILIES, *MULTIMODAL])
        outer.refuse(f"model_type {quoted(model_type)} is not supported.{nearest} {_SIZE_INSTEAD}")
    if config.get("per_layer_config") and model_type != "gemma4_text":
        outer.refuse(f"{model_type} with a per_layer_config is not supported. {_SIZE_INSTEAD}")
    model = FAMILIES[model_type].read(config, name)
    if model.params > MAX_PARAMS:
        shown, limit = COUNT.show(model.params), COUNT.show(MAX_PARAMS)
        outer.refuse(f"the model has {shown} parameters; the limit is {limit}.")
    return model


def _language_model(outer: Config, model_type: str) -> Architecture:
    text = outer.get("text_config")
    if not isinstance(text, Mapping):
        outer.refuse(f"a {model_type} config needs a text_config with the language model's sizes.")
    text_type = str(text.get("model_type") or model_type)
    text_type = MULTIMODAL.get(text_type, text_type)
    tie = "tie_word_embeddings"
    if tie in text and outer.get(tie) not in (None, text[tie]):
        outer.note(f"The config gives {tie} twice; the value in text_config is used.")
    outer.note("Only the language model is counted, without any vision or audio encoder.")
    obeys_outer = outer.get(tie) is not None and model_type != "llama4"  # as in transformers
    inherited = {tie: outer.get(tie)} if obeys_outer else {}
    return architecture_from_config({**inherited, **text, "model_type": text_type}, outer.name)


def _from_file(path: Path) -> Architecture:
    with for_input("model"):
        config = read_mapping(path)
    name = (path.absolute().parent.name if path.name == CONFIG_FILE else "") or path.stem
    return replace(architecture_from_config(config, str(path)), name=name, source=str(path))


def _is_hub_id(typed: str) -> bool:
    """owner/name, unless it reads as a path: a .json file, or something in a folder here."""
    is_path = typed.lower().endswith(".json") or _exists(Path(typed).parent)
    return bool(_HUB_ID.fullmatch(typed)) and not is_path


@cache
def _from_hub(repository: str) -> Architecture:
    from huggingface_hub import errors, hf_hub_download
    from huggingface_hub.utils import disable_progress_bars  # type: ignore[attr-defined]

    disable_progress_bars()
    try:
        path = hf_hub_download(repository, CONFIG_FILE)
    except Exception as error:  # the client's errors share no base with those of its HTTP library
        reasons = {
            errors.GatedRepoError: "keeps it gated: accept its licence and set HF_TOKEN",
            errors.RepositoryNotFoundError: "has no such public model",
            errors.LocalEntryNotFoundError: "cannot be reached, or refused",
            errors.EntryNotFoundError: f"has no {CONFIG_FILE} for it",
            errors.HFValidationError: "allows no such id",
        }
        reason = next(
            (reason for kind, reason in reasons.items() if isinstance(error, kind)),
            f"did not send it ({type(error).__name__})",
        )
        preset = find_preset(repository.partition("/")[2])
        advice = f"Use the preset {preset.name}." if preset else f"Give a saved {CONFIG_FILE}."
        raise InputError(
            f"{quoted(repository)} is not a file here, and the Hugging Face Hub {reason}. "
            + advice,
            "model",
        ) from None
    model = architecture_from_config(read_mapping(Path(path)), repository)
    return replace(model, source=f"{CONFIG_FILE} of {repository} on the Hugging Face Hub")


def _not_found(typed: str, path: Path) -> str:
    if typed and _is_folder(path):
        return f"the folder {quoted(typed, 200)} has no {CONFIG_FILE}."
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
