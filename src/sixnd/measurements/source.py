"""A file of any size as clean text, a piece at a time."""

import codecs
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

from sixnd.errors import InputError
from sixnd.files import text_encoding

STANDARD_INPUT = "-"
CHUNK_BYTES = 2**20
MAX_LINE_LENGTH = 2**16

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


class Source:
    """Text with Unix line ends. `head` is its start; the whole can be read once."""

    def __init__(self, name: str, data: Iterator[bytes]) -> None:
        self.name = name
        self.notes: list[str] = []
        self.tail = ""  # a last line with no terminator, known once `blocks` has ended
        first = next(data, b"")
        if first.startswith(_GZIP):
            data = self._inflated(chain([first], data))
            first = next(data, b"")
        for magic, what in _UNREADABLE.items():
            if first.startswith(magic):
                raise InputError(f"{name} is {what}.")
        # The first chunk may end inside a character.
        pieces = _decoded(chain([first], data), text_encoding(first.rstrip(_NOT_ASCII)))
        self.head = next(pieces).removeprefix("\ufeff")
        self.pieces = chain([self.head], pieces)

    def start(self, length: int) -> "Source":
        """The first characters as a source of their own, to be read without using this one up."""
        return Source(self.name, iter([self.head[:length].encode("utf-8-sig")]))

    def blocks(self) -> Iterator[str]:
        """Runs of whole lines, without colour codes. A line past the limit is left out."""
        overlong = False
        for piece in self.pieces:
            if overlong:
                _, ended, piece = piece.partition("\n")
                overlong = not ended
            block, ended, self.tail = (self.tail + piece).rpartition("\n")
            if len(self.tail) > MAX_LINE_LENGTH:
                self.tail, overlong = "", True
            if ended:
                yield _TERMINAL_CODE.sub("", block) if "\x1b" in block else block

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
                        yield ready
                        ready = b""
            ready += member.flush()
        except zlib.error:
            raise InputError(f"{self.name} is a damaged gzip file.") from None
        if not member.eof:
            self.notes.append(f"{self.name} is cut short; it was read up to the cut.")
        yield ready


@contextmanager
def opened(file: str | os.PathLike[str], progress: Progress | None = None) -> Iterator[Source]:
    """The file, or standard input for "-". Either may be gzipped."""
    if file == STANDARD_INPUT:
        if sys.stdin is None or sys.stdin.isatty():
            raise InputError("nothing is piped to standard input. Name a file, or pipe one in.")
        yield Source("standard input", _chunks(sys.stdin.buffer, "standard input", None, progress))
        return
    name = os.fspath(file)
    try:
        stream = Path(name).expanduser().open("rb")
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(f"cannot read {name}: {getattr(error, 'strerror', error)}.") from None
    with stream:
        size = os.fstat(stream.fileno()).st_size or None
        yield Source(name, _chunks(stream, name, size, progress))


def _chunks(
    stream: BinaryIO, name: str, size: int | None, progress: Progress | None
) -> Iterator[bytes]:
    done = 0
    try:
        for chunk in iter(partial(stream.read, CHUNK_BYTES), b""):
            done += len(chunk)
            if progress:
                progress(name, done, size)
            yield chunk
    except OSError as error:
        raise InputError(f"cannot read {name}: {error.strerror}.") from None


def _decoded(data: Iterator[bytes], encoding: str) -> Iterator[str]:
    characters = codecs.getincrementaldecoder(encoding)(errors="replace")
    decoder = io.IncrementalNewlineDecoder(characters, translate=True)
    for chunk in data:
        yield decoder.decode(chunk).replace("\u00a0", " ")  # as pasted from a web page
    yield decoder.decode(b"", final=True)
