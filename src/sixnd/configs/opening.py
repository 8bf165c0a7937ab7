"""Files from the disk or from their contents. Nothing else in this package opens a file."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TypeAlias

from sixnd.configs.documents import MAX_FILE_BYTES, MAX_FILES, File, Files
from sixnd.errors import InputError, for_input
from sixnd.files import may_open_files, read_text, text_of
from sixnd.messages import Message, example

# A path, or the contents of files by their names.
ConfigSource: TypeAlias = "str | os.PathLike[str] | Mapping[str, str | bytes]"


def files_of(sources: Iterable[ConfigSource]) -> Files:
    """Only files that are given by path may name others on the disk."""
    given: list[File] = []
    with for_input("files"):
        for source in sources:
            names = list(source) if isinstance(source, Mapping) else [source]
            if len(given) + len(names) > MAX_FILES:
                raise InputError(f"more than the limit of {MAX_FILES} files are given.")
            if isinstance(source, Mapping):
                given += [_uploaded(str(name), content) for name, content in source.items()]
            else:
                given.append(_opened(Path(os.path.expanduser(source))))  # noqa: PTH111
        if not given:
            usage = example("sixnd check job.yml --gpu l40s --gpus 2")
            raise InputError(Message("give a training config or a launch script.{}", usage))
    given = list({file.name: file for file in given}.values())
    return Files(given, _near) if any(file.is_on_disk for file in given) else Files(given)


def _uploaded(name: str, content: object) -> File:
    if not isinstance(content, str | bytes):
        raise InputError(f"the content of {name} must be text.")
    data = content.encode(errors="replace") if isinstance(content, str) else content
    if len(data) > MAX_FILE_BYTES:
        raise InputError(f"{name} is larger than the limit of {MAX_FILE_BYTES / 1e6:g} MB.")
    return File(name, text_of(data, name))


def _opened(path: Path) -> File:
    return File(os.path.normpath(path), read_text(path, MAX_FILE_BYTES), is_on_disk=True)


def _near(path: str, named_in: str) -> File | None:
    """A path starts where the job does: at the file's folder, one above it, or the current one."""
    if not may_open_files():
        return None
    folder = Path(named_in).parent
    above = (folder / ("../" * depth) for depth in range(len(folder.absolute().parts)))
    places = (os.path.normpath(start / path) for start in (*above, Path()))
    found = next(filter(os.path.isfile, places), None)
    return _opened(Path(found)) if found else None
