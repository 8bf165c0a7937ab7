"""The values of a config.json, checked as they are read, with its family's defaults."""

import json
import math
from collections.abc import Mapping, Sequence
from itertools import chain, cycle, islice
from typing import Any, NamedTuple, NoReturn, TypeVar

from sixnd.errors import InputError, quoted
from sixnd.messages import Message

CONFIG_FILE = "config.json"

MAX_LAYERS = 4096
MAX_EXPERTS = 2**16
MAX_WIDTH = 2**24
MAX_CONTEXT = 2**30
MAX_LORA_RANK = 4096
MIN_PARAMS, MAX_PARAMS = 10**5, 10**15

Kind = TypeVar("Kind")

# Changing one of these moves the count, so a reader is told when the family's default stood in.
_SIZE_KEY_ENDINGS = ("_size", "_layers", "_heads", "_experts", "_per_tok", "_rank", "_dim")


class Sizes(NamedTuple):
    """The sizes that nearly every family has. None is a size derived from the others."""

    layers: int | None
    hidden: int
    heads: int
    kv_heads: int | None
    mlp: int | None
    vocab: int
    context: int | None

    def as_config(self) -> dict[str, int]:
        return {key: size for key, size in zip(_SIZE_KEYS, self, strict=True) if size is not None}


_SIZE_KEYS = (
    "num_hidden_layers",
    "hidden_size",
    "num_attention_heads",
    "num_key_value_heads",
    "intermediate_size",
    "vocab_size",
    "max_position_embeddings",
)


class Config:
    """A key is read under the first of its `spellings` that the file has; dots reach inside."""

    def __init__(
        self,
        values: Mapping[str, Any],
        name: str,
        family: str = "",
        defaults: Mapping[str, Any] | None = None,
        spellings: Mapping[str, Sequence[str]] | None = None,
        changes: Mapping[str, Any] | None = None,
    ) -> None:
        self.name = name
        self.family = family
        self.asked: set[str] = set()
        self._values = values
        self._defaults = defaults or {}
        self._spellings = spellings or {}
        self._changes = changes or {}
        self._defaulted: dict[str, int] = {}
        self._remarks: dict[str, None] = {}

    def changed(self, changes: Mapping[str, Any]) -> "Config":
        """With other values for some keys, however the file spells them."""
        return Config(
            self._values, self.name, self.family, self._defaults, self._spellings, changes
        )

    @property
    def hidden(self) -> int:
        return self.size("hidden_size")

    @property
    def heads(self) -> int:
        return self.size("num_attention_heads")

    @property
    def depth(self) -> int:
        return self.size("num_hidden_layers", most=MAX_LAYERS)

    @property
    def has_new_depth(self) -> bool:
        return "num_hidden_layers" in self._changes

    @property
    def omissions(self) -> tuple[str, ...]:
        """A note on the sizes that were read from the family's defaults, if any were."""
        omitted = ", ".join(f"{key} {size:,}" for key, size in self._defaulted.items())
        assumed = f"The config leaves out sizes, so {self.family}'s defaults stand: {omitted}."
        return (assumed,) if omitted else ()

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(self._remarks)

    @property
    def unread(self) -> dict[str, Any]:
        """The file's keys that its family has not asked for, and does not declare."""
        known = {
            spelling
            for key in (*self.asked, *self._defaults, *self._spellings)
            for spelling in self._spellings.get(key, (key,))
        }
        return {key: value for key, value in self._values.items() if key not in known}

    def note(self, sentence: str) -> None:
        self._remarks[sentence] = None

    def refuse(self, problem: str) -> NoReturn:
        raise InputError(Message("{}: {}", self.name, problem), "model")

    def given(self, key: str) -> dict[str, Any]:
        """The file's own values for the key, by spelling."""
        self.asked.add(key)
        if key in self._changes:
            return {key: self._changes[key]}
        found = {}
        for spelling in self._spellings.get(key, (key,)):
            *sections, last = spelling.split(".")
            values = self._values
            for section in sections:
                values = values.get(section) or {}
                if not isinstance(values, Mapping):
                    self.refuse(f"{section} must hold keys and values, not {shown(values)}.")
            if last in values:
                found[spelling] = values[last]
        return found

    def get(self, key: str) -> Any:
        """The unchecked value: the file's, or else the default, or else None."""
        found = self.given(key)
        if not found:
            return self._defaults.get(key)
        (spelling, value), *others = found.items()
        for other, ignored in others:
            if ignored != value:
                self.note(f"The config's {spelling} and {other} disagree; {spelling} is used.")
        return value

    def size(self, key: str, *, least: int = 1, most: int = MAX_WIDTH) -> int:
        value = self.get(key)
        if value is None and not self.given(key):
            usual = self._spellings.get(key, (key,))[-1]
            self.refuse(f"{usual} is missing, and {self.family} has no default for it.")
        size = self._whole(next(iter(self.given(key)), key), value, least, most)
        if size and key.endswith(_SIZE_KEY_ENDINGS) and not self.given(key):
            self._defaulted[self._spellings.get(key, (key,))[-1]] = size
        return size

    def optional_size(self, key: str, *, least: int = 1, most: int = MAX_WIDTH) -> int | None:
        return None if self.get(key) is None else self.size(key, least=least, most=most)

    def switch(self, key: str) -> bool:
        value = self.get(key)
        if value is None and not self._defaults.get(key):
            return False
        if value not in (True, False):
            self.refuse(f"{key} must be true or false, not {shown(value)}.")
        return bool(value)

    def number(self, key: str, otherwise: float) -> float:
        value = self.get(key)
        if value is None:
            return otherwise
        if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value < 1e30:
            self.refuse(f"{key} must be a number of zero or more, not {shown(value)}.")
        return float(value)

    def kinds(self, key: str, meanings: Mapping[Any, Kind]) -> list[Kind] | None:
        """The meaning of each entry of a list, or of each letter of a pattern."""
        entries = self.get(key)
        if entries is None:
            return None
        if not isinstance(entries, str | list | tuple) or not entries:
            self.refuse(f"{key} must list the layers, not {shown(entries)}.")
        if len(entries) > MAX_LAYERS:
            self.refuse(f"{key} lists {len(entries):,} layers; the limit is {MAX_LAYERS:,}.")
        for entry in entries:
            if not isinstance(entry, str | int) or entry not in meanings:
                known = ", ".join(map(str, meanings))
                self.refuse(f"{key} holds {shown(entry)}, which is not one of {known}.")
        return [meanings[entry] for entry in entries]

    def per_layer(
        self, key: str, meanings: Mapping[Any, Kind], *, may_be_longer: bool = False
    ) -> list[Kind] | None:
        """As `kinds`, with one entry for each layer."""
        kinds = self.kinds(key, meanings)
        if kinds is None:
            return None
        depth = self._own_depth
        if len(kinds) < depth or (len(kinds) > depth and not may_be_longer):
            self.refuse(
                f"{key} lists {len(kinds):,} layers, but num_hidden_layers is {depth:,}. "
                "Make them agree."
            )
        return self.fitted(kinds[:depth])

    def listed_layers(self, key: str) -> list[bool] | None:
        """For each layer, whether a list of layer numbers has it."""
        numbers = self._defaults.get(key) if self.get(key) is None else self.get(key)
        if numbers is None:
            return None
        if not isinstance(numbers, list | tuple):
            self.refuse(f"{key} must be a list of layer numbers, not {shown(numbers)}.")
        listed = {self._whole(f"each of {key}", number, 0, MAX_LAYERS) for number in numbers}
        return self.fitted([index in listed for index in range(self._own_depth)])

    def fitted(self, kinds: list[Kind]) -> list[Kind]:
        """The kind of each of the file's layers, cut or continued to a depth that was changed."""
        if not self.has_new_depth:
            return kinds
        unit = _repeating_end(kinds)
        if not unit and self.depth != len(kinds):
            self.note(
                f"The model's {len(kinds):,} layers follow no simple pattern, so "
                + ("the first are kept." if self.depth < len(kinds) else "further ones start over.")
            )
        return list(islice(chain(kinds, cycle(unit or kinds)), self.depth))

    def require(self, key: str, *counted: Any) -> None:
        """Refuse a setting that changes the model in a way that is not counted."""
        value = self.get(key)
        if value is not None and value not in counted:
            self.refuse(
                Message(
                    "{} with {} = {} is not supported, only with {}. Give the model's size "
                    "with {--params} instead.",
                    self.family,
                    key,
                    shown(value),
                    shown(counted[0]),
                )
            )

    @property
    def _own_depth(self) -> int:
        return self.changed({}).depth if self.has_new_depth else self.depth

    def _whole(self, label: str, value: Any, least: int, most: int) -> int:
        is_whole = isinstance(value, int) or (isinstance(value, float) and value.is_integer())
        if isinstance(value, bool) or not is_whole:
            self.refuse(f"{label} must be a whole number, not {shown(value)}.")
        if value < least:
            self.refuse(f"{label} must be at least {least}, not {shown(value)}.")
        if value > most:
            self.refuse(f"{label} is {shown(value)}; the limit is {most:,}.")
        return int(value)


def _repeating_end(kinds: list[Kind]) -> list[Kind]:
    """The shortest run that repeats through the last three quarters of the list, if any does."""
    regular = kinds[len(kinds) // 4 :]
    periods = (n for n in range(1, len(regular) // 2 + 1) if regular[n:] == regular[:-n])
    return next((regular[-period:] for period in periods), [])


def shown(value: Any) -> str:
    """A value as the file writes it, cut short."""
    if isinstance(value, Mapping | list | tuple):
        kind = "table" if isinstance(value, Mapping) else "list"
        return f"a {kind}" if value else f"an empty {kind}"
    if isinstance(value, int) and abs(value) > 1e30:
        return f"about {'-' * (value < 0)}1e{math.log10(abs(value)):.0f}"
    return json.dumps(value) if value is None or isinstance(value, int | float) else quoted(value)
