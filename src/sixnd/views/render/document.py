"""What a view says, apart from how it is drawn. Every string is plain text, never markup."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self, TypeAlias

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


@dataclass(frozen=True)
class Headline:
    """The answer, in a sentence."""

    text: str


@dataclass(frozen=True)
class Paragraph:
    text: str
    quiet: bool = False


@dataclass(frozen=True)
class Fact:
    label: str
    value: str
    remark: str = ""


@dataclass(frozen=True)
class Facts:
    rows: Sequence[Fact]


@dataclass(frozen=True)
class Table:
    """`align` has an "l" or "r" for each column; by default all but the first align right.

    `choices` has, for each row, the inputs that would plan it. A page offers them on a click.
    """

    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    align: str = ""
    marked_row: int | None = None
    choices: Sequence[Mapping[str, str]] = ()

    @classmethod
    def of(cls, rows: Sequence[Mapping[str, str]], marked_row: int | None = None) -> Self:
        """From cells by heading, without the columns that are empty throughout."""
        columns = [name for name in rows[0] if any(row[name] for row in rows)]
        return cls(columns, [[row[name] for name in columns] for row in rows], "", marked_row)

    @property
    def right_aligned(self) -> list[bool]:
        return [side == "r" for side in (self.align or "l").ljust(len(self.columns), "r")]


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]


@dataclass(frozen=True)
class Code:
    """Text to be copied as it stands."""

    text: str


Part: TypeAlias = Headline | Paragraph | Facts | Table | Bullets | Code


@dataclass(frozen=True)
class Section:
    title: str
    parts: Sequence[Part]


Document: TypeAlias = Sequence[Section]


def notes_section(notes: Sequence[str]) -> list[Section]:
    """The closing section of an answer, if there is anything to watch."""
    return [Section("Watch", [Bullets(notes)])] if notes else []


def one_line(text: str) -> str:
    """Text without the characters that could break a line or steer a terminal."""
    return _CONTROL_CHARACTERS.sub(" ", text)
