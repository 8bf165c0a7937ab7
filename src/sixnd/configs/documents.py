"""Files by name and content, and the keys and values of those in YAML, JSON or TOML."""

import re
import tomllib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any, TypeAlias

import yaml

from sixnd.configs.keys import Keys
from sixnd.configs.unknown import known_end, unknown
from sixnd.errors import InputError, quoted

MAX_FILES = 20
MAX_FILE_BYTES = 10**6
_MAX_KEYS = 10_000  # of one mapping, which merged anchors can multiply
_TEMPLATE = re.compile(r"\{\{[^{}\n]*\}\}")
_KINDS = {".yaml": "YAML", ".yml": "YAML", ".json": "JSON", ".hjson": "JSON", ".toml": "TOML"}
_KINDS |= {".py": "Python"} | dict.fromkeys((".sh", ".bash", ".sbatch", ".slurm"), "shell")
# For a name that says nothing: how the first line that is no comment starts.
_OPENINGS = {"JSON": r"\{", "TOML": r"\[[\w.]+\]", "YAML": r"---|[\w.-]+:(\s|$)"}


@dataclass(frozen=True)
class File:
    name: str
    text: str
    is_on_disk: bool = False  # under its name

    @property
    def kind(self) -> str:
        if kind := _KINDS.get(PurePosixPath(self.name).suffix.lower()):
            return kind
        first = re.search(r"^[ \t]*([^\s#].*)", self.text, re.MULTILINE)
        kinds = (
            kind for kind, opening in _OPENINGS.items() if first and re.match(opening, first[1])
        )
        return "shell" if self.text.startswith("#!") else next(kinds, "shell")


Opener: TypeAlias = Callable[[str, str], File | None]  # by its path, and the file that names it


@dataclass
class Files:
    """Those that were given, those that a script writes, and those that `opener` can find."""

    given: Sequence[File]
    opener: Opener = lambda path, named_in: None
    written: dict[str, File] = field(default_factory=dict)
    used: dict[str, File] = field(default_factory=dict)

    def find(self, path: str, named_in: str) -> File | None:
        end = known_end(path).replace("\\", "/")
        end = end if end == path else end.lstrip("/")
        file = self.written.get(path)
        if end and not file:
            file = self._given(end, whole=True) or self.opener(end, named_in) or self._given(end)
        if file:
            self.used[file.name] = file
        return file

    def _given(self, path: str, whole: bool = False) -> File | None:
        wanted = PurePosixPath(path).parts[0 if whole else -1 :]
        names = ((PurePosixPath(file.name.replace("\\", "/")), file) for file in self.given)
        return next((file for name, file in names if name.parts[-len(wanted) :] == wanted), None)


def keys_of(file: File, kind: str | None = None) -> Keys:
    kind = kind or file.kind
    try:
        values = _PARSERS.get(kind, _yaml)(file.text)
    except (ValueError, OverflowError, RecursionError, SyntaxError, yaml.YAMLError) as error:
        raise InputError(f"{file.name} is not valid {kind}: {_reason(error)}.", "files") from None
    if not isinstance(values, Mapping):
        raise InputError(f"{file.name} holds no keys and values.", "files")
    return Keys.of(values, file.name)


def repeated_keys(file: File) -> Iterator[str]:
    """Those that stand twice in one mapping of a YAML file."""
    pending, seen = [yaml.compose(_filled(file.text), _Loader)], set()
    while pending:
        node = pending.pop()
        if isinstance(node, yaml.MappingNode) and id(node) not in seen:
            seen.add(id(node))
            lines: dict[str, int] = {}
            for key, value in node.value:
                line = key.start_mark.line + 1
                if key.value != "<<" and (first := lines.setdefault(key.value, line)) != line:
                    yield f"{quoted(key.value)} stands in lines {first} and {line}"
                pending.append(value)


class _Loader(yaml.SafeLoader):
    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        super().flatten_mapping(node)
        if len(node.value) > _MAX_KEYS:
            raise ValueError(f"a mapping has more than the limit of {_MAX_KEYS:,} keys")


def _filled(text: str) -> str:
    return _TEMPLATE.sub(lambda found: unknown(f"is the unfilled template {found[0][:60]}"), text)


def _yaml(text: str) -> Any:
    return yaml.load(_filled(text), _Loader)


def _json(text: str) -> Any:
    import hjson  # DeepSpeed's parser, which takes comments and trailing commas

    return hjson.loads(text)


def _python(text: str) -> Any:
    from sixnd.configs.python_config import settings_in

    return settings_in(text)


_PARSERS: dict[str, Callable[[str], Any]] = {
    "YAML": _yaml,
    "JSON": _json,
    "TOML": tomllib.loads,
    "Python": _python,
}


def _reason(error: Exception) -> str:
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        return f"{error.problem}, in line {error.problem_mark.line + 1}"
    return "it is nested too deeply" if isinstance(error, RecursionError) else str(error)[:200]
