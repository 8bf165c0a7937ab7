"""CSV as spreadsheets and people save it.

The separator, the header's line and the decimal mark are found from the file itself. A cell that
the file leaves open to two readings is an error, never a guess.
"""

import csv
import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path

from sixnd.errors import InputError, did_you_mean, quoted
from sixnd.files import MAX_FILE_BYTES, read_text
from sixnd.units import CURRENCY_SIGNS, RATIO, Unit

MAX_ROWS = 200_000
MAX_LINES_ABOVE_HEADER = 100

_SEPARATORS = ",;\t|"
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\t ]*', re.IGNORECASE)
_HEADERS_WITH_UNIT = (
    re.compile(r"(.+?)[(\[](?:in )?([^()\[\]]*)[)\]]"),
    re.compile(r"(.+?)[ _](?:in[ _])?([mbt]|(?:m|b|tr)illions?)"),
)
_SIGNS = "".join(CURRENCY_SIGNS.values())
_NUMBER = re.compile(
    rf"([{_SIGNS} +-]*)([.,]?\d(?:[\d.,]|[ '_](?=\d))*)((?:e[+-]?\d+)?)( ?[a-z%{_SIGNS}/]*)"
)
_DIGIT_GROUPS = re.compile(r"[1-9]\d{0,2}([.,])(?:\d{2,3}\1)*\d{3}")  # 1,234,567 or 12,34,567
_COMMENT = re.compile(r"#(?!\d+$|[A-Z/0]+[!?]?$)")  # but not run #7, nor a spreadsheet's #REF!
_SUMMARIES = {"total", "totals", "grandtotal", "sum", "mean", "average"}
_NO_VALUE = {"", "-", "--", "\u2013", "\u2014", "na", "n/a", "#n/a", "[n/a]", "nan", "null", "none"}
_SWITCHES = dict.fromkeys(("1", "true", "yes", "y", "on", "x"), True)
_SWITCHES |= dict.fromkeys(("0", "false", "no", "n", "off"), False)
_TYPOGRAPHY = str.maketrans({"\u2212": "-", "\u2019": "'", "\u200b": "", "\ufeff": ""})


class MissingHeaderError(InputError):
    """No line names any of the columns, so the file may be of another kind."""


class BelowLimitError(InputError):
    """A number is too small, as when its unit was left out."""


@dataclass(frozen=True)
class Column:
    """A column to look for, in any case and spacing. Of several present, the first name wins."""

    name: str
    aliases: Sequence[str] = ()
    required: bool = True


@dataclass(frozen=True, eq=False)
class CsvTable:
    """The rows under a header. `skipped` lists the lines of notes and totals among them."""

    origin: str
    separator: str
    headers: Sequence[str]
    positions: Mapping[str, int]
    records: Mapping[int, Sequence[str]]  # by line number
    skipped: Sequence[int]

    def __iter__(self) -> Iterator["Row"]:
        return (Row(self, line, cells) for line, cells in self.records.items())

    def __len__(self) -> int:
        return len(self.records)

    def __contains__(self, name: str) -> bool:
        return name in self.positions

    def header(self, name: str) -> str:
        """A column's name as the file spells it."""
        return self.headers[self.positions[name]] if name in self else name

    def decimal_mark(self, name: str) -> str | None:
        """The mark that the column's other cells prove, or else the whole file's."""
        own = self._column_marks[self.positions[name]]
        marks = own or self._file_marks
        return next(iter(marks)) if len(marks) == 1 else None

    @cached_property
    def _column_marks(self) -> list[set[str]]:
        return [_proven_marks(column) for column in zip(*self.records.values(), strict=True)]

    @cached_property
    def _file_marks(self) -> set[str]:
        """From plain numbers only: a spreadsheet leaves a typed 1.3B as it is, in any locale."""
        cells = (cell for cells in self.records.values() for cell in cells)
        numbers = {cell for cell in cells if cell[-1:].isdigit() and _readings(_plain(cell))}
        is_plain_csv = self.separator == "," and not any("," in number for number in numbers)
        return {"."} if is_plain_csv else _proven_marks(numbers)


@dataclass(frozen=True)
class Row:
    """One row. Cells are asked for by a `Column`'s name, or by a header as the file spells it."""

    table: CsvTable = field(repr=False)
    line: int
    cells: Sequence[str]

    def text(self, name: str) -> str:
        """The cell as it stands; empty if the file has no such column."""
        return self.cells[self.table.positions[name]] if name in self.table else ""

    def error(self, name: str, message: str, kind: type[InputError] = InputError) -> InputError:
        header = quoted(self.table.header(name))
        return kind(f"{self.table.origin}, line {self.line}, column {header}: " + message)

    def switch(self, name: str) -> bool | None:
        text = _plain(self.text(name))
        if text in _NO_VALUE:
            return None
        value = _SWITCHES.get(re.sub(r"[.,]0+$", "", text))
        if value is None:
            raise self.error(name, f"cannot read {quoted(self.text(name))}. Write 1 or 0.")
        return value

    def number(
        self, name: str, unit: Unit = RATIO, low: float = -math.inf, high: float = math.inf
    ) -> float:
        value = self.optional_number(name, unit, low, high)
        if value is None:
            raise self.error(name, "has no value. Fill it in, or remove the row.")
        return value

    def optional_number(
        self, name: str, unit: Unit = RATIO, low: float = -math.inf, high: float = math.inf
    ) -> float | None:
        """The cell's value from `low` to `high`, or None if it is blank or says n/a.

        Where nothing in the file settles a cell such as 2,345, `high` can rule out 2345.
        """
        text, typed = _plain(self.text(name)), quoted(self.text(name))
        if text in _NO_VALUE:
            return None
        readings = _readings(text) or {".": text}
        if len(set(readings.values())) > 1 and (mark := self.table.decimal_mark(name)):
            readings = {mark: readings[mark]}
        value, *others = sorted(
            {self._read(name, unit, each) for each in readings.values()}, key=abs
        )
        if others and others[0] <= high:
            raise self.error(
                name,
                f"{typed} could mean {value:.12g} or {others[0]:.12g}. "
                "Write it without a thousands separator, or with a fourth decimal.",
            )
        if not low <= value <= high:
            side, limit = ("below", low) if value < low else ("above", high)
            raise self.error(
                name,
                f"{typed} is {side} the limit of {unit.show(limit)}. Write it like {unit.example}.",
                BelowLimitError if value < low else InputError,
            )
        return value

    def _read(self, name: str, unit: Unit, text: str) -> float:
        """A bare number takes the unit that its header names, as in "Params (B)"."""
        try:
            if unit.split(text)[1]:
                return unit.read(text)
            stated = _split_header(self.table.header(name))[1]
            known = [word for word in (stated, stated.removesuffix("s")) if word in unit.suffixes]
            return unit.read(f"{text} {known[0]}" if known else text)
        except InputError:
            message = f"cannot read {quoted(self.text(name))}. Write it like {unit.example}."
            raise self.error(name, message) from None


def read_table(path: Path, columns: Iterable[Column], max_bytes: int = MAX_FILE_BYTES) -> CsvTable:
    """The table in the file whose header has the required `columns`."""
    return parse_table(read_text(path, max_bytes), columns, str(path))


def parse_table(text: str, columns: Iterable[Column], origin: str, first_line: int = 1) -> CsvTable:
    """As `read_table`, from text that starts at `first_line` of `origin`."""
    lines, columns = [line + "\n" for line in text.split("\n")], list(columns)
    if len(lines) > MAX_ROWS + MAX_LINES_ABOVE_HEADER:
        raise InputError(f"{origin} has more than the limit of {MAX_ROWS:,} rows.")
    start, separator = _find_header(lines, columns, origin)
    (_, headers), *rest = _records(lines, start, separator, origin, first_line)
    filled = {line: cells for line, cells in rest if any(cell.strip("-:") for cell in cells)}
    rows = {line: cells for line, cells in filled.items() if _is_data(cells)}
    if not rows:
        raise InputError(
            f"{origin} has no rows of numbers under its header on line {start + first_line}."
        )
    width = len(headers)
    for line, cells in rows.items():
        if any(cells[width:]):
            raise InputError(
                f"{origin}, line {line}: has {len(cells)} cells, but the header has {width}. "
                f"Put quotes around a value that contains {separator!r}."
            )
        rows[line] = cells[:width] + [""] * (width - len(cells))
    positions = {header: position for position, header in enumerate(headers)}
    for name, (first, *others) in _match(headers, columns).items():
        if any(cells[first] != cells[other] for other in others for cells in rows.values()):
            twins = " and ".join(quoted(headers[position]) for position in (first, others[0]))
            raise InputError(f"{origin}: {twins} could both be {name}. Rename or remove one.")
        positions[name] = first
    return CsvTable(
        origin, separator, headers, positions, rows, sorted(filled.keys() - rows.keys())
    )


def _find_header(lines: list[str], columns: list[Column], origin: str) -> tuple[int, str]:
    """The index of the first line that names the required columns, and its separator."""
    declared = _SEPARATOR_LINE.fullmatch(lines[0].rstrip("\n"))
    required = [column.name for column in columns if column.required]
    nearest: tuple[int, list[str], list[str]] = (0, [], required)
    for start in range(min(len(lines), MAX_LINES_ABOVE_HEADER + 1)):
        for separator in declared[1] if declared else _SEPARATORS:
            try:
                _, headers = next(_records(lines, start, separator, origin))
            except InputError:
                continue
            found = _match(headers, columns)
            missing = [name for name in required if name not in found]
            if found and not missing and len(headers) > 1:
                return start, separator
            if len(missing) < len(nearest[2]):
                nearest = (start + 1, headers, missing)
    line, headers, missing = nearest
    if not line or not missing:
        names = ", ".join(required or [column.name for column in columns])
        raise MissingHeaderError(f"{origin} needs a header row that names these columns: {names}.")
    raise InputError(
        f"{origin}, line {line}: the header has no column named {' or '.join(missing)}."
        + did_you_mean(missing[0], headers[:1000])
    )


def _records(
    lines: list[str], start: int, separator: str, origin: str, first_line: int = 1
) -> Iterator[tuple[int, list[str]]]:
    """Each record from `start` on, with the number of its first line."""
    try:
        reader = csv.reader(islice(lines, start, None), delimiter=separator, skipinitialspace=True)
    except ValueError:
        raise InputError(f"{origin}: {separator!r} cannot be a separator.") from None
    first = start
    try:
        for cells in reader:
            end = start + reader.line_num
            if end > first + 1:  # a line break in a cell, or a stray quote that swallowed rows
                span = lines[first:end]
                next(csv.reader(span, delimiter=separator, skipinitialspace=True, strict=True))
            yield first + first_line, [cell.strip() for cell in cells]
            first = end
    except csv.Error:
        raise InputError(
            f"{origin}, line {first + first_line}: a quote is never closed, or a cell is longer "
            f"than the limit of {csv.field_size_limit():,} characters."
        ) from None


def _match(headers: Sequence[str], columns: Iterable[Column]) -> dict[str, list[int]]:
    """The positions of the headers that have each column's most preferred name."""
    whole: dict[str, list[int]] = {}
    without_unit: dict[str, list[int]] = {}
    for position, header in enumerate(headers):
        whole.setdefault(_key(header), []).append(position)
        without_unit.setdefault(_key(_split_header(header)[0]), []).append(position)
    named = without_unit | whole
    found = {
        column.name: [
            named[key] for key in map(_key, (column.name, *column.aliases)) if key in named
        ]
        for column in columns
    }
    return {name: matches[0] for name, matches in found.items() if matches}


def _is_data(cells: Sequence[str]) -> bool:
    """False for a comment, a total, and a line without a number: a note or a repeated header."""
    first = next(filter(None, cells))
    if _COMMENT.match(first) or _key(first) in _SUMMARIES:
        return False
    return any(_NUMBER.fullmatch(_plain(cell)) for cell in cells)


def _readings(text: str) -> dict[str, str]:
    """The number rewritten with a decimal point, under each decimal mark that it could have."""
    number = _NUMBER.fullmatch(text)
    if not number:
        return {}
    sign, digits, exponent, suffix = number.groups()
    readings = {}
    for mark, grouping in ((".", ","), (",", ".")):
        whole, _, fraction = digits.partition(mark)
        if mark in fraction or grouping in fraction:
            continue
        if grouping in whole and (exponent or not _DIGIT_GROUPS.fullmatch(whole)):
            continue
        unmarked = whole.replace(grouping, "") + (f".{fraction}" if fraction else "")
        readings[mark] = sign + unmarked + exponent + suffix
    return readings


def _proven_marks(cells: Iterable[str]) -> set[str]:
    readings = (_readings(_plain(cell)) for cell in set(cells))
    return {mark for reading in readings if len(reading) == 1 for mark in reading}


def _split_header(header: str) -> tuple[str, str]:
    """A header's name, and the unit after it: "Params (M)", "tokens_b"."""
    words = " ".join(_plain(header[:200]).split())
    match = next(filter(None, (form.fullmatch(words) for form in _HEADERS_WITH_UNIT)), None)
    return (match[1], match[2].strip()) if match else (header, "")


def _plain(cell: str) -> str:
    """The cell without typography, and without the marks that keep it text in a spreadsheet."""
    text = unicodedata.normalize("NFKC", cell).translate(_TYPOGRAPHY).strip().lower()
    return text.removeprefix("=").strip("\"'")


def _key(name: str) -> str:
    return "".join(filter(str.isalnum, _plain(name)))
