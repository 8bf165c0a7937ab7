"""A launcher's report that a command failed on some node, whose result is then missing."""

import re
from collections.abc import Set

from sixnd.measurements.devices import Inventory
from sixnd.measurements.source import Source
from sixnd.measurements.text import Rules

LAUNCHER = "launcher"
_REPORT = re.compile(
    r"ssh exited with exit code|srun: error: \S{1,200} tasks? \d|noticed that process rank"
    r"|Segmentation fault|\(core dumped\)"
)


class LostNodes:
    marks = ("ssh exited ", "srun: error: ", "noticed that ", "Segmentation fault", "core dumped")

    def __init__(self) -> None:
        self._first: str | None = None

    def rules(self, found: Set[str]) -> list[Rules]:
        return [] if self._first else [dict.fromkeys(self.marks, self._line)]

    def _line(self, line: str) -> None:
        if not self._first and _REPORT.search(line):
            self._first = " ".join(line[:200].split())

    def finish(self, source: Source) -> list[Inventory]:
        return [Inventory((source.name,), (), LAUNCHER, self._first)] if self._first else []
