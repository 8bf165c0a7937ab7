"""Well-known models by name, from presets.toml."""

import re
import tomllib
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from sixnd.architecture.config import Sizes

_PRESETS_FILE = Path(__file__).with_name("presets.toml")
_LONGEST_NAME = 200
_OWN_KEYS = ("like", "also", "sizes", "null", "source")
# Fine-tunes and repackagings have the shape of their base model.
_DECORATION = re.compile(r"^meta[-_ ]|([-_ ](base|chat|hf|instruct|it|pt))+$")
_SEPARATORS = re.compile(r"(?<!\d)[-_. ]+|[-_. ]+(?!\d)")


class Preset(NamedTuple):
    name: str
    source: str
    config: Mapping[str, Any]  # with the keys of a config.json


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
    """The preset of this name, in any case and with or without its hyphens."""
    name = _names_by_spelling().get(_spelling(typed[:_LONGEST_NAME]))
    if name is None:
        return None
    table = _inherited(name)
    sizes = Sizes(**dict.fromkeys(Sizes._fields) | table["sizes"])
    settings = {key: value for key, value in table.items() if key not in _OWN_KEYS}
    nulls = dict.fromkeys(table.get("null", ()))
    return Preset(name, table["source"], {**sizes.as_config(), **settings, **nulls})


def _inherited(name: str) -> dict[str, Any]:
    """The preset's table, over that of the preset it is `like`."""
    table = _tables()[name]
    base = _inherited(table["like"]) if "like" in table else {"sizes": {}}
    return base | table | {"sizes": base["sizes"] | table.get("sizes", {})}


def _spelling(name: str) -> str:
    """Separators count only between digits, where they tell llama-3.1-8b from llama-3-18b."""
    return re.sub("[_ ]", "-", _SEPARATORS.sub("", _DECORATION.sub("", name.strip().lower())))


@cache
def _tables() -> dict[str, dict[str, Any]]:
    return tomllib.loads(_PRESETS_FILE.read_text(encoding="utf-8"))


@cache
def _names_by_spelling() -> dict[str, str]:
    return {_spelling(spelling): name for spelling, name in preset_spellings().items()}
