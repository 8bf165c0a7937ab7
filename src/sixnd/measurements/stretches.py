"""Reads a stretch of lines that differ only in their numbers, a column at a time.

Most of a long log is such stretches. The pattern is made from a line that was read the usual way,
so no format has a second description, and any other line ends the stretch.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import takewhile

import numpy as np
from numpy.typing import NDArray

from sixnd.measurements.launch import Launch
from sixnd.measurements.templates import Figure, Template
from sixnd.measurements.text import Stretch
from sixnd.measurements.trace import RANKS_APART_S

BATCH_LINES = 1024
SHORTEST = 16  # fewer lines are quicker one by one
LEAST_WAIT, LONGEST_WAIT = 4, 4096  # lines between two tries
MAX_LINE_LENGTH = 2000

# A single class of characters is the quickest thing to match.
_ANY_NUMBER, _PLAIN_NUMBER = r"[ 0-9.,eE+-]++", r"[0-9.]{1,30}+"
_NUMBER_IN_TEXT = re.compile(r"(?<![ 0-9.,eE+-])[ .,eE+-]*+[0-9][ 0-9.,eE+-]*+")

Found = tuple[Template, re.Match[str]]
Column = NDArray[np.float64]


@dataclass(frozen=True)
class Columns:
    """The figures of some lines by name. Row 0 is the line before them, which was already added."""

    values: dict[str, Column]

    def row(self, index: int) -> dict[str, float]:
        return {name: float(column[index]) for name, column in self.values.items()}

    def without_echoes(self, clocks: Column | None) -> tuple["Columns", NDArray[np.intp]]:
        """Without the rows that repeat a step for another rank, and the numbers of those kept."""
        steps, rows = self.values["step"], np.arange(len(self.values["step"]))
        firsts = np.maximum.accumulate(np.where(np.diff(steps, prepend=-1) != 0, rows, 0))
        is_echo = firsts != rows
        if clocks is not None:
            is_echo &= abs(clocks - clocks[firsts]) < RANKS_APART_S
        if (totals := self.values.get("total_steps")) is not None:
            is_echo &= totals == totals[firsts]
        kept = rows[~is_echo]
        return Columns({name: column[kept] for name, column in self.values.items()}), kept

    def steady_rows(self, launch: Launch, clocks: Column | None) -> int:
        """How many rows go on with the same schedule and batch, forwards, and with every figure."""
        is_steady = np.diff(self.values["step"]) >= (launch.interval or np.inf)
        if clocks is not None:
            is_steady &= np.diff(clocks) >= 0
        for name, column in self.values.items():
            if name in ("total_steps", "batch"):
                is_steady &= column[1:] == (launch.steady_batch if name == "batch" else column[0])
            elif name != "skipped_steps":
                is_steady &= (column[1:] > 1e-9) & (column[1:] < 1e18) & (column[0] > 0)
        return len(is_steady) if is_steady.all() else int(is_steady.argmin())

    def gains(self, rows: int, clocks: Column | None) -> tuple[Column, Column | None, Column]:
        """The steps, seconds and tokens from each of the first rows to the next."""
        tokens = self.values.get("tokens", np.zeros(rows))
        seconds = None if clocks is None else np.diff(clocks[:rows])
        return np.diff(self.values["step"][:rows]), seconds, np.diff(tokens[:rows])


class Stretches:
    """Tries less and less often in a log that has none."""

    def __init__(self) -> None:
        self._wait = self._lines_left = LEAST_WAIT

    def offer(
        self, line: str, found: Sequence[Found], add: Callable[[Columns], int]
    ) -> Stretch | None:
        """A reader of the lines after this one. `add` returns the number of rows that it took."""
        self._lines_left -= 1
        if self._lines_left > 0 or len(line) > MAX_LINE_LENGTH:
            return None
        return partial(self._read, *_pattern_like(line, found), add)

    def _read(
        self,
        pattern: re.Pattern[str],
        figures: Sequence[Figure],
        add: Callable[[Columns], int],
        lines: Sequence[str],
        start: int,
    ) -> int:
        at, taken = start, BATCH_LINES
        while taken > BATCH_LINES // 2:
            matches = takewhile(bool, map(pattern.fullmatch, lines[at - 1 : at + BATCH_LINES]))
            rows = list(map(re.Match.groups, filter(None, matches)))
            if len(rows) <= SHORTEST:
                break
            texts = zip(figures, zip(*rows, strict=True), strict=True)
            try:
                values = {figure.name: figure.read_all(column) for figure, column in texts}
            except ValueError:  # a damaged number
                break
            with np.errstate(all="ignore"):
                taken = add(Columns(values))
            at += taken
        self._wait = LEAST_WAIT if at - start >= SHORTEST else min(2 * self._wait, LONGEST_WAIT)
        self._lines_left = self._wait
        return at


def _pattern_like(line: str, found: Sequence[Found]) -> tuple[re.Pattern[str], list[Figure]]:
    """A pattern for this line with other numbers, and the figure that each of its groups takes."""
    spans = {
        figure.name: (match.span(group), figure)
        for each, match in reversed(found)
        for group, figure in enumerate(each.figures, 1)
    }
    pattern, figures, at = "", [], 0
    for (start, end), figure in sorted(spans.values(), key=lambda pair: pair[0]):
        is_plain = re.fullmatch(_PLAIN_NUMBER, line[start:end])
        before = _with_any_numbers(line[at:start].rstrip(" "))
        pattern += f"{before} *+({_PLAIN_NUMBER if is_plain else figure.pattern})"
        figures.append(figure)
        at = end
    return re.compile(pattern + _with_any_numbers(line[at:])), figures


def _with_any_numbers(text: str) -> str:
    return _ANY_NUMBER.join(map(re.escape, _NUMBER_IN_TEXT.split(text)))
