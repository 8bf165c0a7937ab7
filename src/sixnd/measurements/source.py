"""A file of any size as clean text, a piece at a time."""

import codecs
import glob
import io
import os
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import BinaryIO

from sixnd.allowance import spend
from sixnd.errors import InputError, quoted
from sixnd.files import may_open_files, open_bytes, text_encoding

STANDARD_INPUT = "-"
CHUNK_BYTES = 2**20
MAX_LINE_LENGTH = 2**16
EVENT_FILES = "*tfevents*"

# Called with a file's name, the bytes read so far, and its size if it has one.
Progress = Callable[[str, int, int | None], None]

_NOT_ASCII = bytes(range(128, 256))
_GZIP = b"\x1f\x8b"
_UNREADABLE = {
    b"PK\x03\x04": "a zip archive or a workbook. Unpack it, or save the sheet as CSV",
    b"\xfd7zXZ": "compressed with xz. Pipe it in: xzcat FILE | sixnd ... -",
    b"\x28\xb5\x2f\xfd": "compressed with zstd. Pipe it in: zstdcat FILE | sixnd ... -",
    b"BZh91AY": "compressed with bzip2. Pipe it in: bzcat FILE | sixnd ... -",
}
_TERMINAL_CODE = re.compile(r"\x1b\[[0-9;?]{0,40}[A-Za-z]")
# A colour code whose escape was dropped or spelled out, as by a web page, a pager or syslog.
_SPOILT_CODE = re.compile(
    r"(?:\^\[|#033|\\033|\\u001b|\\x1b|[\ufffd\u241b])?\[\d{1,2}(?:;\d{1,3}){0,4}m(?!\])"
)
_COLOUR_ENDS = ("[0m", "[39m")
_SAMPLED = 2**14  # characters of each block after the first, to keep reading quick


class Unread:
    """The lines that looked like measurements, and could not be read."""

    def __init__(self) -> None:
        self.count, self._first = 0, ""

    def add(self, line: str) -> None:
        self.count += 1
        self._first = self._first or " ".join(line[:1000].split())

    def notes(self, file: str, kind: str) -> list[str]:
        lines = "1 line" if self.count == 1 else f"{self.count:,} lines"
        first = quoted(self._first, 120)
        note = f"{lines} of {file} looked like {kind}, and could not be read. The first: {first}"
        return [note] if self.count else []


class Source:
    """Text with Unix line ends. `head` is its start; the whole can be read once.

    A `growing` one is read up to the end of its data, and again after each `resume`.
    """

    def __init__(self, name: str, data: Iterator[bytes], *, growing: bool = False) -> None:
        self.name = name
        self.notes: list[str] = []
        self.tail = ""  # a last line with no terminator, known once `blocks` has ended
        self.is_growing, self._in_long_line = growing, False
        self._has_spoilt_codes: bool | None = None
        first = next(data, b"")
        self.is_packed = first.startswith(_GZIP)
        if self.is_packed:
            data = self._inflated(chain([first], data))
            first = next(data, b"")
        for magic, what in _UNREADABLE.items():
            if first.startswith(magic):
                raise InputError(f"{name} is {what}.")
        # The first chunk may end inside a character.
        encoding = text_encoding(first.rstrip(_NOT_ASCII))
        characters = codecs.getincrementaldecoder(encoding)(errors="replace")
        self._decoder = io.IncrementalNewlineDecoder(characters, translate=True)
        self.first_bytes, self.head = first, self._text(first).removeprefix("\ufeff")
        # A reader takes either of these.
        self.chunks: Iterator[bytes] = chain([first], data)
        self.pieces: Iterator[str] = chain([self.head], self._decoded(data))

    def resume(self, data: Iterator[bytes], *, anew: bool = False) -> None:
        """Go on with what was appended, or `anew` with the file that took this one's place."""
        if anew:
            self._decoder.reset()
            self.tail, self._in_long_line = "", False
        self.chunks, self.pieces = data, self._decoded(data)

    def _text(self, chunk: bytes) -> str:
        return self._decoder.decode(chunk).replace("\u00a0", " ")  # as pasted from a web page

    def _decoded(self, data: Iterator[bytes]) -> Iterator[str]:
        yield from map(self._text, data)
        if not self.is_growing:
            yield self._decoder.decode(b"", final=True)

    def start(self, length: int) -> "Source":
        """The first characters as a source of their own, to be read without using this one up."""
        return Source(self.name, iter([self.head[:length].encode("utf-8-sig")]))

    def blocks(self) -> Iterator[str]:
        """Runs of whole lines, without colour codes. A line past the limit is left out."""
        for piece in self.pieces:
            if self._in_long_line:
                _, ended, piece = piece.partition("\n")
                self._in_long_line = not ended
            block, ended, self.tail = (self.tail + piece).rpartition("\n")
            if len(self.tail) > MAX_LINE_LENGTH:
                self.tail, self._in_long_line = "", True
            if ended:
                yield self._plain(uncoloured(block))

    def _plain(self, block: str) -> str:
        if not self._has_spoilt_codes:
            sample = block if self._has_spoilt_codes is None else block[-_SAMPLED:]
            self._has_spoilt_codes = any(end in sample for end in _COLOUR_ENDS)
        return _SPOILT_CODE.sub("", block) if self._has_spoilt_codes else block

    def lines(self) -> Iterator[str]:
        for block in self.blocks():
            yield from block.split("\n")

    def _inflated(self, data: Iterator[bytes]) -> Iterator[bytes]:
        """Unlike the gzip module, this keeps all that precedes a cut."""
        member, ready = zlib.decompressobj(wbits=31), b""
        try:
            for packed in data:
                while packed:
                    if member.eof:
                        if not packed.strip(b"\0"):
                            break
                        member = zlib.decompressobj(wbits=31)
                    ready += member.decompress(packed, CHUNK_BYTES)
                    packed = member.unused_data if member.eof else member.unconsumed_tail
                    if len(ready) >= CHUNK_BYTES:
                        spend(text_bytes=len(ready))
                        yield ready
                        ready = b""
            ready += member.flush()
        except zlib.error:
            raise InputError(f"{self.name} is a damaged gzip file.") from None
        if not member.eof:
            self.notes.append(f"{self.name} is cut short; it was read up to the cut.")
        yield ready


def uncoloured(text: str) -> str:
    return _TERMINAL_CODE.sub("", text) if "\x1b" in text else text


def is_folder(name: str) -> bool:
    is_on_disk = name != STANDARD_INPUT and may_open_files()
    return is_on_disk and os.path.isdir(os.path.expanduser(name))  # noqa: PTH111, PTH112


def files_of(name: str) -> list[str]:
    """A file itself, the TensorBoard files below a folder, or the files that match a pattern."""
    path = os.path.expanduser(name)  # noqa: PTH111 (unlike pathlib, os.path takes any name)
    if is_folder(name):
        if found := [str(each) for each in Path(path).rglob(EVENT_FILES) if each.is_file()]:
            return sorted(found)
        raise InputError(
            f"cannot read {name}: Is a directory, with no TensorBoard events. Name the files in it."
        )
    is_pattern = "*" in name and may_open_files() and not os.path.lexists(path)
    return (sorted(glob.glob(path)) if is_pattern else []) or [name]  # noqa: PTH207


@contextmanager
def opened(file: str | os.PathLike[str], progress: Progress | None = None) -> Iterator[Source]:
    """The file, or standard input for "-". Either may be gzipped."""
    if not may_open_files():
        yield Source(os.fspath(file), chunks(open_bytes(os.fspath(file)), os.fspath(file)))
        return
    if file == STANDARD_INPUT:
        if sys.stdin is None or sys.stdin.isatty():
            raise InputError("nothing is piped to standard input. Name a file, or pipe one in.")
        yield Source("standard input", chunks(sys.stdin.buffer, "standard input", None, progress))
        return
    name = os.fspath(file)
    with open_file(name) as stream:
        size = os.fstat(stream.fileno()).st_size or None
        yield Source(name, chunks(stream, name, size, progress))


def open_file(name: str) -> BinaryIO:
    try:
        return Path(name).expanduser().open("rb")
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(f"cannot read {name}: {getattr(error, 'strerror', error)}.") from None


def chunks(
    stream: BinaryIO, name: str, size: int | None = None, progress: Progress | None = None
) -> Iterator[bytes]:
    done = 0
    try:
        for chunk in iter(partial(stream.read, CHUNK_BYTES), b""):
            spend(text_bytes=len(chunk))
            done += len(chunk)
            if progress:
                progress(name, done, size)
            yield chunk
    except OSError as error:
        raise InputError(f"cannot read {name}: {error.strerror}.") from None
