"""A table of any length, a batch of rows at a time."""

import re
from collections.abc import Iterator, Sequence

from sixnd.measurements.source import Source
from sixnd.measurements.text import positive
from sixnd.tables import MAX_LINES_ABOVE_HEADER, Column, Row, parse_table
from sixnd.units import Unit

BATCH_CHARACTERS = 2**18
_AS_WRITTEN = Unit("number", str, "1.25")  # no suffixes, so a header's unit does not scale it
# No locale reads these another way, as one might 2.345.
_PLAIN_NUMBER = re.compile(r"\d{1,18}(?:\.\d{1,2}|\.\d{4,30})?|(?:0|\d{4,18})\.\d{3}")


def header_in(head: str, pattern: re.Pattern[str]) -> str | None:
    """The first of the top lines that matches."""
    lines = head[: 2**17].split("\n")[: MAX_LINES_ABOVE_HEADER + 1]
    return next((line for line in lines if pattern.search(line)), None)


def rows(
    source: Source, header: str, columns: Sequence[Column], *, is_whole: bool = False
) -> Iterator[Row]:
    """The rows under `header`. Unless the file `is_whole`, its last cell may have been cut."""
    lines = enumerate(source.lines(), 1)
    done = next((number for number, line in lines if line == header), 0)
    batch: list[str] = []
    size = 0
    for _, line in lines:
        batch.append(line)
        size += len(line) + 1
        if size > BATCH_CHARACTERS:
            yield from _parsed(source.name, header, batch, columns, done)
            batch, size, done = [], 0, done + len(batch)
    if done:
        batch.append(source.tail if is_whole else _whole_cells(source.tail, header))
    yield from _parsed(source.name, header, batch, columns, done)


def number(row: Row, name: str) -> float | None:
    """A cell's value if it is a number above zero. A logged NaN or infinity is missing."""
    text = row.text(name)
    if not text or _PLAIN_NUMBER.fullmatch(text):
        return positive(text or None)
    return None if "inf" in text.lower() else positive(row.optional_number(name, _AS_WRITTEN))


def _parsed(
    origin: str, header: str, lines: list[str], columns: Sequence[Column], header_line: int
) -> Iterator[Row]:
    if any(character.isdigit() for line in lines for character in line):
        yield from parse_table("\n".join([header, *lines]), columns, origin, header_line)


def _whole_cells(line: str, header: str) -> str:
    if line.count('"') % 2:
        return line.rpartition('"')[0]
    if line.endswith(('"', "MiB", "]")):
        return line
    separator = max(",;\t|", key=header.count)
    return line.rpartition(separator)[0]
