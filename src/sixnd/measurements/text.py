"""What the readers of logs share: numbers, clocks, and the routing of lines."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Protocol, TypeVar

from sixnd.measurements.source import MAX_LINE_LENGTH, Source

# Every repeat in these patterns is bounded, so that no line can take more than linear time.
WHOLE = r"\d{1,15}"
NUMBER = r"\d{1,30}(?:\.\d{1,30})?(?:[eE][+-]?\d{1,2})?"
TIMESTAMP = r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(?:[.,]\d{1,6})?"

EPOCH = datetime(1970, 1, 1)
_TIMESTAMP = re.compile(TIMESTAMP)

# For each piece of text that marks a kind of line, what to do with such a line.
Rules = Mapping[str, Callable[[str], None]]
Found = TypeVar("Found", covariant=True)


class Scanner(Protocol[Found]):
    """Reads a format whose lines may lie among any others."""

    def rules(self, block: str) -> Sequence[Rules]: ...

    def finish(self, source: Source) -> Sequence[Found]: ...


def scan(source: Source, scanners: Iterable[Scanner[object]]) -> None:
    """Hand each line to the rules that it matches, looking only for marks its block contains."""
    for block in source.blocks():
        readers = defaultdict(list)
        for rules in (rules for scanner in scanners for rules in scanner.rules(block)):
            for mark, read in rules.items():
                readers[mark].append(read)
        present = [(mark, reads) for mark, reads in readers.items() if mark in block]
        for line in block.split("\n") if present else ():
            for mark, reads in present:
                if mark in line and len(line) <= MAX_LINE_LENGTH:
                    for read in reads:
                        read(line)


def last_match(pattern: re.Pattern[str], line: str) -> re.Match[str] | None:
    """Any earlier match is the start of a line that was cut, with this one written after it."""
    return [None, *pattern.finditer(line)][-1]


def positive(text: str | float | None) -> float | None:
    """A number that could be a measurement, or None."""
    if text is None:
        return None
    try:
        value = float(text)
    except (ValueError, OverflowError):
        return None
    return value if 1e-9 < value < 1e30 else None


def whole(text: str | float | None) -> int | None:
    value = positive(text)
    return round(value) if value and 1 <= value < 1e18 else None


def clock_s(timestamp: str | None) -> float | None:
    """Seconds since 1970 on the log's own clock, which has no zone."""
    try:
        moment = datetime.fromisoformat(timestamp or "")
    except ValueError:
        return None
    if moment.tzinfo:
        moment = moment.replace(tzinfo=None)
    return (moment - EPOCH).total_seconds() if 2000 < moment.year < 2200 else None


def clock_in(line: str, before: int = MAX_LINE_LENGTH) -> float | None:
    """The last timestamp that stands before a position in the line."""
    stamps = _TIMESTAMP.findall(line, 0, before)
    return clock_s(stamps[-1]) if stamps else None


def moment_of(seconds: float) -> datetime:
    return EPOCH + timedelta(seconds=round(seconds))


def duration_s(text: str) -> float | None:
    """[D-][HH:]MM:SS, as Slurm and progress bars write it."""
    match = re.fullmatch(r"(?:(\d{1,5})-)?(?:(\d{1,6}):)?(\d\d):(\d\d)", text)
    if not match:
        return None
    days, hours, minutes, seconds = (int(part or 0) for part in match.groups())
    return ((days * 24 + hours) * 60 + minutes) * 60 + seconds
