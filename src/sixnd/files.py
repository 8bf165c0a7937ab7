"""Small files as people save them, and output that is replaced whole or not at all."""

import io
import json
import os
import shutil
import tomllib
import uuid
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, BinaryIO

from sixnd.errors import InputError, quoted
from sixnd.messages import Message

FORMAT_VERSION = 1  # of the files that users store
MAX_FILE_BYTES = 5 * 10**6

_GIVEN_FILES = ContextVar[Mapping[str, bytes] | None]("given_files", default=None)


def text_encoding(head: bytes) -> str:
    """Of a file that starts with `head`: a form of Unicode, or Windows-1252."""
    from charset_normalizer import from_bytes  # slow to import, and most commands read no file

    unicode = json.detect_encoding(head).removesuffix("-sig")
    matches = from_bytes(head, cp_isolation=[unicode, "cp1252"], threshold=0.6)
    return "cp1252" if [match.encoding for match in matches] == ["cp1252"] else unicode


@contextmanager
def names_only(contents: Mapping[str, bytes] | None = None) -> Iterator[None]:
    """Inside, a name is one of the catalogue's or of `contents`: no disk, and no network."""
    token = _GIVEN_FILES.set(contents or {})
    try:
        yield
    finally:
        _GIVEN_FILES.reset(token)


def may_open_files() -> bool:
    return _GIVEN_FILES.get() is None


def open_bytes(path: str | Path) -> BinaryIO:
    contents = _GIVEN_FILES.get()
    if contents is None:
        return Path(path).open("rb")
    by_path = {Path(name): data for name, data in contents.items()}
    if Path(path) not in by_path:
        raise InputError(f"{quoted(path)} would be a file, and files are not read here.")
    return io.BytesIO(by_path[Path(path)])


def read_text(path: Path, max_bytes: int = MAX_FILE_BYTES) -> str:
    """The file's text, with Unix line ends."""
    try:
        with open_bytes(path) as file:
            data = file.read(max_bytes + 1)
    except InputError:
        raise
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', error)}.") from None
    if len(data) > max_bytes:
        raise InputError(f"{path} is larger than the limit of {max_bytes / 1e6:g} MB.")
    return text_of(data, str(path))


def read_mapping(path: Path) -> dict[str, Any]:
    """The keys and values of a TOML or JSON file, told apart by content."""
    return _parsed(read_text(path), str(path))


def mapping_of(data: bytes, name: str) -> dict[str, Any]:
    """The same for a file that was uploaded."""
    return _parsed(text_of(data, name), name)


def check_format_version(version: object) -> None:
    """None is a file that states no version, and so has the first."""
    if version in (None, FORMAT_VERSION, str(FORMAT_VERSION)):
        return
    if isinstance(version, int | float) and version > FORMAT_VERSION:
        raise InputError(f"format_version {quoted(version)} needs a newer sixnd. Upgrade sixnd.")
    raise InputError(f"format_version must be {FORMAT_VERSION}, not {quoted(version)}.")


def text_of(data: bytes, name: str) -> str:
    text = data.decode(text_encoding(data), errors="replace").removeprefix("\ufeff").rstrip("\x1a")
    if "\0" in text or "\1" in text:
        raise InputError(f"{name} is not a text file.")
    if not text.strip():
        raise InputError(f"{name} is empty.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _parsed(text: str, name: str) -> dict[str, Any]:
    is_json = text.lstrip().startswith("{") or name.lower().endswith(".json")
    try:
        data = json.loads(text, object_pairs_hook=_unique) if is_json else tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(
            Message("{} is not valid {}: {}.", name, "JSON" if is_json else "TOML", error)
        ) from None
    if not isinstance(data, dict):
        raise InputError(f"{name} must hold keys and values, not a {type(data).__name__}.")
    return data


def _unique(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if mapping.setdefault(key, value) is not value and mapping[key] != value:
            raise ValueError(f"{quoted(key)} is given twice, with different values")
    return mapping


def check_ending(path: Path, endings: Collection[str]) -> str:
    """The ending that chooses an output's form."""
    found = [ending for ending in endings if f".{path.name.lower()}".endswith(ending)]
    if not found or not path.suffix:
        raise InputError(f"cannot tell what to write to {path}. End it in {', '.join(endings)}.")
    return max(found, key=len)


def refuse_overwriting(path: Path, *inputs: Path | None) -> None:
    """An output must not replace a file that it was made from."""
    if os.path.realpath(path) in (os.path.realpath(each) for each in inputs if each):
        raise InputError(f"{path} is an input, and saving would overwrite it. Choose another name.")


def write_atomically(path: Path, content: str | bytes) -> None:
    """Replace `path`, so that a failure leaves the earlier file as it was."""
    data = content.encode(errors="replace") if isinstance(content, str) else content
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".sixnd-{uuid.uuid4().hex}.tmp")
    try:
        if path.exists() and not path.is_file():  # a device or a pipe must not be replaced
            path.write_bytes(data)
            return
        try:
            draft.write_bytes(data)
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}.") from None
