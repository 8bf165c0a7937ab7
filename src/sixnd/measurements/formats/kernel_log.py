"""A kernel log that has no Xid line, or has other alarms. `faults` reads the Xid lines."""

import re
from collections.abc import Set
from dataclasses import dataclass

from sixnd.measurements.faults import XID, fault_in
from sixnd.measurements.source import Source, Unread
from sixnd.measurements.text import Rules

MAX_ALARMS = 20

_ALARM = re.compile(
    r"fallen off the bus|RmInitAdapter failed|probe routine failed|SXid .{1,60}, Fatal"
)
_DOUBT = re.compile(r"API mismatch|SXid .{1,60}, Non-fatal")


@dataclass(frozen=True)
class KernelLog:
    files: tuple[str, ...]
    alarms: tuple[str, ...]
    unread_lines: int = 0
    notes: tuple[str, ...] = ()
    doubt: str | None = None  # the first message that may or may not matter


class KernelLogs:
    marks = ("NVRM: ", "SXid (")

    def __init__(self) -> None:
        self._alarms: dict[str, None] = {}
        self._doubt: str | None = None
        self._has_driver = self._has_xid = False
        self._unread = Unread()

    def rules(self, found: Set[str]) -> list[Rules]:
        return [dict.fromkeys(self.marks, self._line)]

    def _line(self, line: str) -> None:
        self._has_driver = True
        if XID.search(line):
            self._has_xid = self._has_xid or fault_in(line) is not None
        elif "NVRM: Xid" in line:
            self._unread.add(line)
        elif (alarm := _ALARM.search(line)) and len(self._alarms) < MAX_ALARMS:
            start = line.find("NVRM: ") if "NVRM: " in line else alarm.start()
            self._alarms[line[start : start + 200].strip()] = None
        elif doubt := _DOUBT.search(line):
            self._doubt = self._doubt or line[doubt.start() :][:200].strip()

    def finish(self, source: Source) -> list[KernelLog]:
        if "NVRM: " in source.tail:
            self._line(source.tail)
        unread = self._unread
        is_clean = self._has_driver and not self._has_xid
        if not (self._alarms or self._doubt or unread.count or is_clean):
            return []
        notes = tuple(unread.notes(source.name, "Xid errors"))
        return [KernelLog((source.name,), tuple(self._alarms), unread.count, notes, self._doubt)]
