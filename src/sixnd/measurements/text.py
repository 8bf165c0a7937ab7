"""What the readers of logs share: numbers, clocks, and the routing of lines."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence, Set
from datetime import datetime, timedelta
from functools import cache
from typing import Protocol, TypeVar

from ahocorasick_rs import AhoCorasick, Implementation

from sixnd.measurements.source import MAX_LINE_LENGTH, Source

# Every repeat in these patterns is bounded, so that no line can take more than linear time.
WHOLE = r"\d{1,15}"
NUMBER = r"\d{1,30}(?:\.\d{1,30})?(?:[eE][+-]?\d{1,2})?"
TIMESTAMP = r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(?:[.,]\d{1,6})?"

EPOCH = datetime(1970, 1, 1)
_TIMESTAMP = re.compile(TIMESTAMP)
_WHOLE_TIMESTAMP = re.compile(rf"{TIMESTAMP}\d{{0,3}}")  # kubectl's has nanoseconds
_DURATIONS = (
    re.compile(r"(?:(\d{1,5})(?:-| days?, ))?(?:(\d{1,6}):)?(\d\d):(\d\d)"),
    re.compile(r"(?:(\d{1,5})d )?(?:(\d\d?)h )?(?:(\d\d?)m )?(\d\d?)s"),
)

# Reads the lines from a position on for as long as they are alike, and returns where it stopped.
Stretch = Callable[[Sequence[str], int], int]
Reader = Callable[[str], Stretch | None]
# For each piece of text that marks a kind of line, what to do with such a line. "" marks all.
Rules = Mapping[str, Reader]
Found = TypeVar("Found", covariant=True)


class Scanner(Protocol[Found]):
    """Reads a format whose lines may lie among any others."""

    @property
    def marks(self) -> Collection[str]:
        """Every text that it looks for."""

    def rules(self, found: Set[str]) -> Sequence[Rules]:
        """For a block of lines in which these of the marks were found."""

    def finish(self, source: Source) -> Sequence[Found]: ...


def scan(source: Source, scanners: Sequence[Scanner[object]]) -> None:
    """Hand each line to the rules that it matches, looking only for marks its block contains."""
    finder = _finder(frozenset(mark for scanner in scanners for mark in scanner.marks))
    for block in source.blocks():
        matches = finder.find_matches_as_strings(block, overlapping=True)
        found = {"", *matches}
        readers = defaultdict(list)
        for rules in (rules for scanner in scanners for rules in scanner.rules(found)):
            for mark in filter(found.__contains__, rules):
                readers[mark].append(rules[mark])
        if readers:
            lines = block.split("\n")
            if "" not in readers and len(matches) < 0.9 * len(lines):  # others break a stretch
                lines = list(filter(finder.find_matches_as_strings, lines))
            _route(lines, readers, finder)


@cache
def _finder(marks: frozenset[str]) -> AhoCorasick:
    return AhoCorasick(marks, implementation=Implementation.DFA)


def _route(lines: list[str], readers: Mapping[str, list[Reader]], finder: AhoCorasick) -> None:
    at, find, reads_all = 0, finder.find_matches_as_strings, "" in readers
    while at < len(lines):
        line, stretch = lines[at], None
        if ((found := find(line, overlapping=True)) or reads_all) and len(line) <= MAX_LINE_LENGTH:
            for mark in dict.fromkeys(["", *found]):
                for read in readers.get(mark, ()):
                    stretch = read(line) or stretch
        at = stretch(lines, at + 1) if stretch else at + 1


def is_whole_record(line: str) -> bool:
    """Whether a last line without its end is all there, as a JSON object shows."""
    return line.rstrip().endswith("}") and line.count("{") == line.count("}")


def without_time(line: str) -> str:
    return _WHOLE_TIMESTAMP.sub("", line)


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
    """[D-][HH:]MM:SS, "1 day, 2:03:04" or "1d 2h 3m 4s"."""
    match = _DURATIONS[text.endswith("s")].fullmatch(text)
    if not match:
        return None
    days, hours, minutes, seconds = (int(part or 0) for part in match.groups())
    return ((days * 24 + hours) * 60 + minutes) * 60 + seconds
