"""A job's keys: flags over a file over the tool's defaults. Each value knows where it is from."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import reduce
from typing import Any, Literal

from sixnd.configs.unknown import first_unknown, known_part, shown, unknown, why_unknown
from sixnd.errors import InputError, quoted
from sixnd.messages import Message, flag

Style = Literal["key", "flag"]

_SWITCHES = {
    **dict.fromkeys(("true", "t", "yes", "y", "on", "1"), True),
    **dict.fromkeys(("false", "f", "no", "n", "off", "0"), False),
}
_NOTHING = ("", "none", "null", "~")
_REFERENCE = re.compile(r"\$\{([^${}]*)\}")
_OVERRIDE = re.compile(r"([A-Za-z_][\w.]*)=(.*)", re.DOTALL)
_MAX_REFERENCES = 50
_MAX_TEXT = 100_000
_MAX_VALUES = 1000  # of one flag
_ABSENT = object()


class FlagValues(tuple[str, ...]):
    """The words after a flag. A bare flag has none."""


class _Doubted(FlagValues):
    """Of a flag that the script may or may not pass."""


@dataclass(frozen=True)
class Setting:
    """A value and the key behind it. Without a `file`, it is the tool's default."""

    held: Any
    key: str = ""
    file: str = ""
    written: Any = None  # the key's own value, where `held` is what that means
    unknown: str = ""  # why only a run would show it

    @property
    def value(self) -> Any:
        if self.unknown:
            raise self.fault(f"{self.unknown}. sixnd runs nothing, so it cannot tell the value.")
        return self.held

    def needed_for(self, name: str) -> Any:
        """The value, which gives the input of that name. Its flag can stand in for it."""
        try:
            return self.value
        except InputError as error:
            raise InputError(Message("{} Give {}.", error, flag(name)), name) from None

    def __bool__(self) -> bool:
        return bool(self.value)

    def means(self, value: Any) -> "Setting":
        return replace(self, held=value, unknown="")

    def then(self, meaning: Callable[[Any], Any]) -> "Setting":
        """What the value means. An unknown one stays unknown, since a flag may yet replace it."""
        return self if self.unknown or self.held is None else self.means(meaning(self.held))

    def fault(self, text: str) -> InputError:
        return InputError(
            Message("{}{} {}", f"{self.file}: " if self.file else "", self.key, text), "files"
        )


@dataclass(frozen=True)
class Edit:
    """One line of a diff. None is a key that is absent."""

    file: str
    key: str
    old: Any
    new: Any
    default: Any = None  # of a key that is absent

    @property
    def is_void(self) -> bool:
        before = self.default if self.old is None and self.new is not None else self.old
        return spelling_of(before).lower() == spelling_of(self.new).lower()

    def __str__(self) -> str:
        old, new, default = map(spelling_of, (self.old, self.new, self.default))
        label = self.key if self.key.startswith("--") else f"{self.key}:"
        if self.new is None:
            return f"{self.key} (remove)"
        if self.old is not None:
            return f"{label} {old} -> {new}"
        if self.new == ():
            return f"{self.key} (add)"
        return (
            f"{label} {new} (add)"
            if self.default is None
            else f"{label} {default} (default) -> {new}"
        )


@dataclass(frozen=True)
class Layer:
    values: Mapping[Any, Any]
    file: str = ""
    style: Style = "key"
    spellings: Mapping[str, str] = field(default_factory=dict)  # of flags, by name
    prefix: str = ""  # the key that holds these in the file

    def get(self, name: str) -> Any:
        if name in self.values:
            return self.values[name]
        value: Any = self.values
        for part in name.split("."):
            if not isinstance(value, Mapping) or part not in value:
                return _ABSENT
            value = value[part]
        return value

    def spelt(self, name: str) -> str:
        return self.spellings.get(name, self.prefix + name)

    def edited(self, edit: Edit) -> "Layer":
        if edit.file != self.file or edit.key.startswith("--") != (self.style == "flag"):
            return self
        if self.style == "key":
            path = [edit.key] if edit.key in self.values else edit.key.split(".")
            return replace(self, values=_with(self.values, path, edit.new))
        name = edit.key[2:].replace("-", "_")
        words = FlagValues(() if edit.new == () else [spelling_of(edit.new, _MAX_TEXT)])
        values = {key: value for key, value in self.values.items() if key != name}
        values |= {} if edit.new is None else {name: words}
        return replace(self, values=values, spellings={**self.spellings, name: edit.key})


@dataclass(frozen=True)
class Keys:
    """Each getter takes a key's names, the newest first. Dots reach inside."""

    layers: tuple[Layer, ...] = ()  # the first outranks the rest
    defaults: Mapping[str, Any] = field(default_factory=dict)
    follows_references: bool = False  # ${a.b}, as OmegaConf does

    @classmethod
    def of(cls, values: Mapping[Any, Any], file: str, prefix: str = "") -> "Keys":
        return cls((Layer(values, file, prefix=prefix),))

    def over(self, *others: "Keys") -> "Keys":
        below = (layer for other in others for layer in other.layers)
        return replace(self, layers=(*self.layers, *below))

    def with_defaults(self, defaults: Mapping[str, Any]) -> "Keys":
        return replace(self, defaults={**self.defaults, **defaults})

    def with_bare_flags(self, names: re.Pattern[str]) -> "Keys":
        """These take no value, whatever word follows them."""

        def bare(layer: Layer) -> Layer:
            flags = (name for name, words in layer.values.items() if type(words) is FlagValues)
            emptied = dict.fromkeys(filter(names.fullmatch, flags), FlagValues())
            return replace(layer, values={**layer.values, **emptied})

        return replace(self, layers=tuple(map(bare, self.layers)))

    def edited(self, edits: Iterable[Edit]) -> "Keys":
        edits = list(edits)
        return replace(
            self, layers=tuple(reduce(Layer.edited, edits, each) for each in self.layers)
        )

    def has(self, *names: str) -> bool:
        """Whether the files give any of these a value."""
        return self._find(names) is not None

    def names(self) -> list[str]:
        """Those at the top level."""
        return list({str(name): 0 for layer in self.layers for name in layer.values})

    def raw(self, *names: str) -> Setting:
        found = self._find(names)
        if found is None:
            name = next((name for name in names if name in self.defaults), names[0])
            default = self.defaults.get(name)
            return Setting(default, self.spelt(name), written=default)
        layer, name, value = found
        if isinstance(value, str):
            value = self._followed(value)
        if isinstance(value, list):
            value = [self._followed(each) if isinstance(each, str) else each for each in value]
        # Only a flag's first word is surely its value.
        texts = value[:1] if isinstance(value, FlagValues) else value
        texts = texts if isinstance(texts, list | tuple) else [texts]
        cause = why_unknown(" ".join(text for text in texts if isinstance(text, str)))
        return Setting(value, layer.spelt(name), layer.file, value, cause)

    def spelt(self, name: str) -> str:
        """As it would be written where the job's own keys are."""
        if not self.layers or self.layers[-1].style == "key":
            return self.layers[-1].spelt(name) if self.layers else name
        flags = "".join(self.layers[-1].spellings.values()).replace("--", "")
        return "--" + (name.replace("_", "-") if flags.count("-") > flags.count("_") else name)

    def text(self, *names: str) -> Setting:
        return self._scalar(names, "text", lambda value: str(value).strip())

    def word(self, *names: str) -> Setting:
        """One of a few choices, in lower case."""
        return self.text(*names).then(str.lower)

    def number(self, *names: str) -> Setting:
        return self._scalar(names, "a number", _number)

    def whole(self, *names: str) -> Setting:
        return self._scalar(names, "a whole number", _whole)

    def switch(self, *names: str) -> Setting:
        setting = self._scalar(names, "true or false", lambda value: _SWITCHES[str(value).lower()])
        return setting if setting.unknown else setting.means(bool(setting.held))

    def words(self, *names: str) -> Setting:
        """A list, or text with commas or spaces."""

        def split(value: Any) -> list[str]:
            items = value if isinstance(value, list | tuple) else [value]
            texts = (str(item) for item in items if not isinstance(item, list | Mapping))
            return re.findall(r"[^\s,'\"\[\]]+", known_part(" ".join(texts)))

        setting = self.raw(*names)
        return setting.means([]) if setting.held is None else setting.then(split)

    def turned_on(self, patterns: Iterable[str]) -> Iterator[Setting]:
        """The keys that match, and are neither off nor the tool's default."""
        known = self.names()
        for pattern in patterns:
            matches = [name for name in known if fnmatchcase(name, pattern)]
            for name in matches if "*" in pattern else [pattern]:
                setting = self.raw(name)
                text = spelling_of(setting.held).lower()
                is_off = text in (*_NOTHING, "false", "no", "0", "0.0", "[]", "{}")
                if setting.file and not is_off and text != spelling_of(self.defaults.get(name)):
                    yield setting

    def _find(self, names: Sequence[str]) -> tuple[Layer, str, Any] | None:
        cleared: set[str] = set()
        for layer in self.layers:
            for name in names:
                value = _ABSENT if name in cleared else layer.get(name)
                if value is None or value == "":
                    cleared.add(name)
                elif value is not _ABSENT:
                    return layer, name, value
        return None

    def _scalar(self, names: Sequence[str], kind: str, read: Callable[[Any], Any]) -> Setting:
        setting = self.raw(*names)
        value = setting.held
        if isinstance(value, FlagValues):
            value = value[0] if value else True
            setting = replace(setting, held=value, written=value)
        if setting.unknown or value is None:
            return setting
        if kind != "text" and isinstance(value, str) and value.strip().lower() in _NOTHING:
            return replace(self, layers=())._scalar(names, kind, read)
        try:
            if isinstance(value, list | Mapping):
                raise ValueError
            return setting.means(read(value))
        except (ValueError, TypeError, KeyError, OverflowError):
            raise setting.fault(f"must be {kind}, not {quoted(spelling_of(value))}.") from None

    def _followed(self, text: str) -> Any:
        for _ in range(_MAX_REFERENCES):
            found = _REFERENCE.search(text)
            if not found:
                return text
            value = self._referred_to(found[1].strip())
            if found[0] == text and not isinstance(value, str):
                return value
            text = text[: found.start()] + spelling_of(value, _MAX_TEXT) + text[found.end() :]
            text = text[:_MAX_TEXT]
        return unknown("refers to itself")

    def _referred_to(self, name: str) -> Any:
        if not self.follows_references:
            return unknown("is a template that was not filled in", name)
        if name.startswith("oc.env:"):
            variable, has_default, default = name.removeprefix("oc.env:").partition(",")
            return default.strip(" '\"") if has_default else unknown("the job inherits", variable)
        values = (layer.get(name) for layer in self.layers)
        missing = unknown("is no key of the file", name)
        return next((value for value in values if value is not _ABSENT), missing)


def flags_in(words: Iterable[str], file: str) -> tuple[Keys, list[str]]:
    """`--key value`, `--key=value` and `key=value` as keys; and the words that are none of these.

    A flag that the script may or may not pass has an unknown value.
    """
    flags: dict[str, Any] = {}
    overrides: dict[str, Any] = {}
    spellings, others = {}, []
    name = None
    for word in words:
        if word.startswith("--") and len(word) > 2:
            spelling, has_value, value = word.partition("=")
            doubt, spelling = first_unknown(spelling), known_part(spelling)
            name = spelling[2:].replace("-", "_")
            flags[name] = _Doubted([doubt]) if doubt else FlagValues([value] * bool(has_value))
            spellings[name] = spelling
            opposite = re.sub(r"(^|\.)no_", r"\1", name)
            if opposite != name and not has_value:
                flags[opposite], spellings[opposite] = FlagValues([doubt or "false"]), spelling
        elif (pair := _OVERRIDE.fullmatch(word)) and (name is None or flags[name]):
            overrides[pair[1]] = None if pair[2].lower() in _NOTHING else pair[2]
            name = None
        elif name is None:
            others.append(word)
        else:
            flags[name] = type(flags[name])([*flags[name], word][:_MAX_VALUES])
    flags = {name: None if values == ("",) else values for name, values in flags.items()}
    layers = (Layer(overrides, file), Layer(flags, file, "flag", spellings))
    return Keys(tuple(layer for layer in layers if layer.values)), others


def spelling_of(value: Any, limit: int = 60) -> str:
    """A value as a config has it, cut short."""
    if isinstance(value, FlagValues):
        text = " ".join(value) or "true"
    elif isinstance(value, Mapping):
        text = "{...}" if value else "{}"
    elif isinstance(value, list | tuple):
        items = ("..." if isinstance(each, list) else spelling_of(each) for each in value[:limit])
        text = f"[{', '.join(items)}]"
    else:
        text = "null" if value is None else str(value)
        text = text.lower() if isinstance(value, bool) else text
    if limit == _MAX_TEXT:
        return text
    text = shown(text)
    return text if len(text) <= limit else "..." + text[-limit:]


def first_on(*settings: Setting) -> Setting:
    """The first that is on; if none is, the first that a file states."""
    stated = (setting for setting in settings if setting.file)
    return next(filter(None, settings), next(stated, settings[0]))


def _with(values: Any, path: Sequence[str], value: Any) -> Any:
    if not path:
        return value
    values = values if isinstance(values, Mapping) else {}
    return {**values, path[0]: _with(values.get(path[0]), path[1:], value)}


def _number(value: Any) -> float:
    number = float(value)
    if isinstance(value, bool) or not math.isfinite(number):
        raise ValueError
    return int(number) if number.is_integer() else number


def _whole(value: Any) -> int:
    number = _number(value)
    if not isinstance(number, int):
        raise ValueError
    return number
