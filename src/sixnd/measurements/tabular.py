"""What the readers of tools' tables share: a table for each node, among any other lines."""

from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from sixnd.measurements.source import Source, Unread, uncoloured
from sixnd.measurements.text import Rules, without_time

MAX_TABLES = 2000
MAX_LINES_APART = 2000  # a table with no line for this long has ended

Found = TypeVar("Found")


@dataclass
class Draft:
    """The lines of one table, without the launcher's prefix."""

    lines: list[str] = field(default_factory=list)
    unread: Unread = field(default_factory=Unread)


class Tables(Generic[Found]):
    """Collects each table's lines. Those of several nodes may interleave, each with its prefix."""

    marks: Sequence[str]  # a block without any has no table's start
    max_lines = 1000  # of one table

    def __init__(self) -> None:
        self._drafts: list[Draft] = []
        self._open: dict[str, Draft] = {}  # by prefix
        self._lines_apart = 0
        self._left_out = 0

    def start_of(self, line: str) -> int | None:
        """Where a table's own text begins, if this is its first line."""
        raise NotImplementedError

    def is_end(self, line: str) -> bool:
        raise NotImplementedError

    def parsed(self, draft: Draft, file: str) -> Iterable[Found]:
        raise NotImplementedError

    def whole_part(self, tail: str) -> str:
        """Of a last line without its end. As a rule, a row that is cut fits no pattern."""
        return tail

    def is_open(self, line: str) -> bool:
        return any(map(line.lstrip().startswith, self._open))

    def rules(self, found: Set[str]) -> list[Rules]:
        is_near = self._open or not found.isdisjoint(self.marks)
        return [{"": self._line}] if is_near else []

    def _line(self, line: str) -> None:
        line = without_time(line[:2000])
        if any(mark in line for mark in self.marks) and (start := self.start_of(line)) is not None:
            self._begin(line[:start].strip(), line[start:])
        elif self._open:
            self._continue(line.lstrip())

    def _begin(self, prefix: str, line: str) -> None:
        self._lines_apart = 0
        if len(self._drafts) < MAX_TABLES:
            self._drafts.append(Draft([line]))
            self._open[prefix] = self._drafts[-1]
        else:
            self._open.pop(prefix, None)
            self._left_out += 1

    def _continue(self, line: str) -> None:
        prefix = max(filter(line.startswith, self._open), key=len, default=None)
        if prefix is None:
            self._lines_apart += 1
            if self._lines_apart > MAX_LINES_APART:
                self._open.clear()
            return
        draft, self._lines_apart = self._open[prefix], 0
        draft.lines.append(line[len(prefix) :].strip())
        if self.is_end(draft.lines[-1]) or len(draft.lines) > self.max_lines:
            del self._open[prefix]

    def finish(self, source: Source) -> list[Found]:
        self._line(self.whole_part(uncoloured(source.tail)))
        if self._left_out:
            source.notes.append(f"Only the first {MAX_TABLES:,} tables of {source.name} are read.")
        return [found for draft in self._drafts for found in self.parsed(draft, source.name)]
