"""Well-known models by name, from presets.toml."""

import re
import tomllib
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from sixnd.architecture.config import Sizes
from sixnd.architecture.quantization import NAME_ENDINGS
from sixnd.architecture.reading import LANGUAGE_MODEL_ONLY

_PRESETS_FILE = Path(__file__).with_name("presets.toml")
_LONGEST_NAME = 200
_OWN_KEYS = ("like", "also", "sizes", "null", "source", "released_in", "has_encoder")
# Under these Hub accounts, the makers and their usual mirrors, a preset's name means that model.
_OWNERS = {
    *("allenai", "bigscience", "deepseek-ai", "facebook", "google", "huggingfacetb", "meta-llama"),
    *("microsoft", "mistralai", "moonshotai", "mosaicml", "nvidia", "openai", "openai-community"),
    *("qwen", "tinyllama", "zai-org"),
    *("hugging-quants", "huggyllama", "neuralmagic", "nousresearch", "redhatai", "thebloke"),
    "unsloth",
}
# Fine-tunes and repackagings have the shape of their base model.
_DECORATION = re.compile(r"^(meta|nvidia)-|-(base|chat|hf|instruct|it|pt|thinking)(?![^-])")
_IN_THE_HUB_CACHE = re.compile(r"/snapshots/[^/]+$")
_PARTLY_QUANTISED = (
    "An -unsloth-bnb-4bit model may leave some layers unquantised. They are planned in nf4 too, "
    "and will take more."
)


class Preset(NamedTuple):
    name: str
    source: str
    config: Mapping[str, Any]  # with the keys of a config.json
    notes: tuple[str, ...]  # on how the checkpoint that was named differs


def preset_names() -> tuple[str, ...]:
    return tuple(_tables())


def preset_spellings() -> dict[str, str]:
    """Each name and each other name, with the preset it stands for."""
    return {
        spelling: name
        for name, table in _tables().items()
        for spelling in (name, *table.get("also", ()))
    }


def find_preset(typed: str) -> Preset | None:
    """The preset of this name, in any case and with or without its hyphens, or of this Hub id."""
    owner, slash, name = typed.strip().rpartition("/")
    if slash and owner.lower() not in _OWNERS:
        return None
    return _preset(name, is_checkpoint=bool(slash))


def preset_at(place: str) -> Preset | None:
    """The preset that anyone's Hub id, or a path on any machine, ends in: /data/Qwen3-8B.

    Nothing is opened or fetched, so only the name vouches for it.
    """
    folder = place.strip().replace("\\", "/").removesuffix("/config.json").rstrip("/")
    last_part = _IN_THE_HUB_CACHE.sub("", folder).rpartition("/")[2]
    return _preset(last_part.rpartition("--")[2], is_checkpoint=True)


def _preset(typed: str, *, is_checkpoint: bool) -> Preset | None:
    """A plain name stands for a shape. A checkpoint is also stored in some way, as released."""
    stem, stored = _without_ending(typed[:_LONGEST_NAME].lower())
    name = _names_by_spelling().get(_spelling(stem))
    if name is None:
        return None
    table = _inherited(name)
    if is_checkpoint and not stored and "released_in" in table:
        stored = {"quantization_config": {"quant_method": table["released_in"]}}
    sizes = Sizes(**dict.fromkeys(Sizes._fields) | table["sizes"])
    settings = {key: value for key, value in table.items() if key not in _OWN_KEYS}
    nulls = dict.fromkeys(table.get("null", ()))
    config = {**sizes.as_config(), **settings, **nulls, **stored}
    notes = {
        LANGUAGE_MODEL_ONLY: is_checkpoint and table.get("has_encoder"),
        _PARTLY_QUANTISED: "-unsloth-bnb-" in typed.lower(),
    }
    return Preset(name, table["source"], config, tuple(filter(notes.get, notes)))


def _without_ending(name: str) -> tuple[str, dict[str, Any]]:
    """The name less an ending such as -bnb-4bit, and what that adds to the config."""
    for ending, quantization in NAME_ENDINGS.items():
        if found := re.search(f"-({ending})$", re.sub("[_.]", "-", name)):
            return name[: found.start()], {"quantization_config": quantization}
    return name, {}


def _inherited(name: str) -> dict[str, Any]:
    """The preset's table, over that of the preset it is `like`."""
    table = _tables()[name]
    base = _inherited(table["like"]) if "like" in table else {"sizes": {}}
    return base | table | {"sizes": base["sizes"] | table.get("sizes", {})}


def _spelling(name: str) -> str:
    """Separators count only between digits, where they tell llama-3.1-8b from llama-3-18b."""
    hyphenated = _DECORATION.sub("", re.sub("[-_. ]+", "-", name.strip().lower()))
    return re.sub(r"(?<!\d)-|-(?!\d)", "", hyphenated)


@cache
def _tables() -> dict[str, dict[str, Any]]:
    return tomllib.loads(_PRESETS_FILE.read_text(encoding="utf-8"))


@cache
def _names_by_spelling() -> dict[str, str]:
    return {_spelling(spelling): name for spelling, name in preset_spellings().items()}
