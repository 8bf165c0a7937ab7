"""Files that grow: each poll reads only what was added, through rotation and truncation."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from copy import copy, deepcopy
from pathlib import Path
from stat import S_ISREG
from typing import BinaryIO

from sixnd.errors import InputError
from sixnd.measurements.reading import (
    LOG_SHOWS_WITHIN,
    Lines,
    Measurement,
    Part,
    Stream,
    document_parts,
    measurements_in,
    stream_for,
    with_origin,
)
from sixnd.measurements.source import (
    STANDARD_INPUT,
    Progress,
    Source,
    chunks,
    files_of,
    open_file,
)
from sixnd.messages import Message

KEPT_BYTES = 256  # of what was read last, to tell a file that grew from one that was replaced


class GrowingFile:
    """A log or an event file is read on from where it stopped; any other is read anew."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.modified_s = 0.0
        self._file: BinaryIO | None = None  # kept open, to finish it after it is renamed
        self._stream: tuple[Stream, Source] | None = None
        self._whole: list[Part] = []
        self._version: object = None
        self._offset, self._kept = 0, b""

    def poll(self, progress: Progress | None = None) -> bool:
        """Whether the file has changed."""
        file = open_file(self.name)
        status = os.fstat(file.fileno())
        version = (status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns)
        if version == self._version:
            file.close()
            return False
        earlier, self._file = self._file, file
        self._version, self.modified_s = version, status.st_mtime
        try:
            if self._stream and earlier:
                self._read_on(earlier, file)
            else:
                self._read_whole(file, status.st_size, progress)
        finally:
            if earlier:
                earlier.close()
        return True

    def _read_whole(self, file: BinaryIO, size: int, progress: Progress | None) -> None:
        self._offset, self._kept = 0, b""
        source = Source(self.name, self._new_bytes(file, size, progress), growing=True)
        stream = stream_for(source)
        try:
            parts = None if stream else document_parts(source)
        except InputError:  # it may be half written
            return
        if parts is None:
            is_known = stream or size > LOG_SHOWS_WITHIN
            stream = stream or Lines()
            stream.read(source)
            if is_known and not source.is_packed:
                self._stream = stream, source
                return
            parts = [*stream.parts(source)]
        self._whole = with_origin(parts, source)

    def _read_on(self, earlier: BinaryIO, file: BinaryIO) -> None:
        assert self._stream
        stream, source = self._stream
        is_replaced = not self._goes_on_in(file)
        if is_replaced:
            if self._goes_on_in(earlier):
                source.resume(self._new_bytes(earlier))
                stream.read(source)
            file.seek(0)
            self._offset, self._kept = 0, b""
        source.resume(self._new_bytes(file), anew=is_replaced)
        stream.read(source)

    def _goes_on_in(self, file: BinaryIO) -> bool:
        """If so, the file is left at the first new byte."""
        file.seek(self._offset - len(self._kept))
        return file.read(len(self._kept)) == self._kept

    def _new_bytes(
        self, file: BinaryIO, size: int | None = None, progress: Progress | None = None
    ) -> Iterator[bytes]:
        for chunk in chunks(file, self.name, size, progress):
            self._offset += len(chunk)
            self._kept = (self._kept + chunk[-KEPT_BYTES:])[-KEPT_BYTES:]
            yield chunk

    def parts(self) -> list[Part]:
        """Of a copy, since summing up ends a reader's work."""
        if not self._stream:
            return deepcopy(self._whole)
        stream, source = deepcopy(self._stream[0]), copy(self._stream[1])
        source.notes = []
        return with_origin(stream.parts(source), source)

    def close(self) -> None:
        if self._file:
            self._file.close()


class GrowingFiles:
    """The files of one run. A folder or a pattern is listed anew at each poll."""

    def __init__(self, names: Sequence[str], progress: Progress | None = None) -> None:
        self._names = list(dict.fromkeys(names))
        self._files: dict[str, GrowingFile] = {}
        self._listed = {name: files_of(name) for name in self._names}
        for file in self._each():
            if not _is_regular(file.name):
                raise InputError(Message("{--follow} needs a file on disk, not {}.", file.name))
            file.poll(progress)

    def _each(self) -> list[GrowingFile]:
        names = dict.fromkeys(file for files in self._listed.values() for file in files)
        return [self._files.setdefault(name, GrowingFile(name)) for name in names]

    @property
    def modified_s(self) -> float:
        return max(file.modified_s for file in self._each())

    def poll(self) -> bool:
        """Whether any has changed. One that is missing, as during a rotation, is waited for."""
        has_changed = False
        for name, files in self._listed.items():
            with suppress(InputError):
                files += [file for file in files_of(name) if file not in files]
        for file in self._each():
            if _is_regular(file.name, if_missing=False):
                with suppress(InputError):
                    has_changed |= file.poll()
        return has_changed

    def measurements(self) -> list[Measurement]:
        return measurements_in(self._listed, lambda name: self._files[name].parts())

    def close(self) -> None:
        for file in self._files.values():
            file.close()


def _is_regular(name: str, *, if_missing: bool = True) -> bool:
    try:
        return name != STANDARD_INPUT and S_ISREG(Path(name).expanduser().stat().st_mode)
    except (OSError, ValueError, RuntimeError):
        return if_missing
