"""Lines that say why a launch ended."""

import re
from dataclasses import dataclass
from typing import Literal

from sixnd.measurements.text import TIMESTAMP, clock_in, clock_s

Cause = Literal["gpu_fault", "nccl_timeout", "out_of_memory", "time_limit"]

MARKS = ("NVRM: Xid", "Watchdog caught", " out of memory", "DUE TO TIME LIMIT")

# NVIDIA, "Xid Errors".
HARDWARE_XIDS = {
    48: "an uncorrectable memory error",
    63: "a memory row remapped",
    64: "a memory row that could not be remapped",
    74: "an NVLink error",
    79: "a GPU fell off the bus",
    94: "a contained memory error",
    95: "an uncontained memory error",
}
OTHER_XIDS = {
    13: "a graphics engine exception, usually the program's fault",
    31: "a memory page fault, usually the program's fault",
    43: "the GPU stopped processing, usually the program's fault",
    45: "a clean-up after another error",
}

_XID = re.compile(r"NVRM: Xid \((?:PCI:)?([0-9a-fA-F:.]{1,20})\): (\d{1,3}),")
_TIMEOUT = re.compile(r"Watchdog caught collective operation timeout")
_OUT_OF_MEMORY = re.compile(r"(?:CUDA|HIP|CUDA error:) out of memory")
_TIME_LIMIT = re.compile(
    rf"\*\*\* (?:JOB|STEP) \S{{1,40}} ON (\S{{1,80}}) CANCELLED AT ({TIMESTAMP}) DUE TO TIME LIMIT"
)
_SYSLOG_HOST = re.compile(r"([\w.-]{1,80}) kernel: ")
_DMESG_TIME = re.compile(r"\[\w{3} (\w{3}) +(\d\d?) (\d\d:\d\d:\d\d) (\d{4})\]")  # dmesg -T
_MONTHS = "JanFebMarAprMayJunJulAugSepOctNovDec"
_PDSH_HOST = re.compile(r"([A-Za-z][a-z\d.-]{0,80}\d[a-z\d.-]{0,80}): ")
# Most telling first: NCCL's rank counts within one process group, and torchrun's within a node.
_RANKS = (
    re.compile(r"\[rank(\d{1,7})\]:(?: |\[[EW]\d{0,4} )"),
    re.compile(r"\[(?:PG [^\]]{0,80})?Rank (\d{1,7})\]"),
    re.compile(r"^ {0,7}(\d{1,7}): "),
    re.compile(r"^\[\d{1,7},(\d{1,7})\]<std"),
    re.compile(r"\[(?:rank|default)(\d{1,7})\]:"),
)


@dataclass(frozen=True)
class Fault:
    cause: Cause
    rank: int | None = None
    host: str | None = None
    xid: int | None = None
    pci_address: str | None = None
    clock_s: float | None = None

    @property
    def description(self) -> str:
        if self.xid is not None:
            meaning = (HARDWARE_XIDS | OTHER_XIDS).get(self.xid, "a GPU error")
            return f"Xid {self.xid} ({meaning})"
        return {
            "nccl_timeout": "an NCCL timeout",
            "out_of_memory": "a GPU out of memory",
            "time_limit": "the time limit",
        }[self.cause]

    def explains(self, earlier: "Fault | None") -> bool:
        """The first report stands, unless it was a symptom and this is a cause."""
        if earlier is None:
            return True
        if earlier.cause == "nccl_timeout":
            return self.cause in ("gpu_fault", "out_of_memory")
        return earlier.xid in OTHER_XIDS and self.xid is not None and self.xid not in OTHER_XIDS


def fault_in(line: str) -> Fault | None:
    if match := _TIME_LIMIT.search(line):
        return Fault("time_limit", host=match[1], clock_s=clock_s(match[2]))
    match = _XID.search(line) or _TIMEOUT.search(line) or _OUT_OF_MEMORY.search(line)
    if not match:
        return None
    prefix = line[: min(match.start(), 400)]
    rank = next((int(found[1]) for pattern in _RANKS if (found := pattern.search(prefix))), None)
    named = _SYSLOG_HOST.search(prefix) or _PDSH_HOST.match(prefix)
    host, clock = named[1] if named else None, clock_in(prefix) or _dmesg_clock_s(prefix)
    if match.re is _XID:
        return Fault("gpu_fault", rank, host, int(match[2]), match[1].removesuffix(".0"), clock)
    cause: Cause = "nccl_timeout" if match.re is _TIMEOUT else "out_of_memory"
    return Fault(cause, rank, host, clock_s=clock)


def _dmesg_clock_s(prefix: str) -> float | None:
    if not (match := _DMESG_TIME.search(prefix)):
        return None
    month, day, time, year = match.groups()
    return clock_s(f"{year}-{_MONTHS.find(month) // 3 + 1:02}-{int(day):02} {time}")
