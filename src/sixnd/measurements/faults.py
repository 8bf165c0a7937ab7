"""Lines that say why a launch ended."""

import re
from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal

from sixnd.measurements.text import TIMESTAMP, clock_in, clock_s, moment_of

Cause = Literal[
    "gpu_fault",
    "nccl_timeout",
    "out_of_memory",
    "time_limit",
    "preemption",
    "node_failure",
    "crash",
]

MARKS = (
    *("NVRM: Xid", "Watchdog caught", " out of memory", "CUDA error: uncorrectable "),
    *(" DUE TO ", "ChildFailedError"),
)
_SLURM_CAUSES: dict[str, Cause] = {
    "TIME LIMIT": "time_limit",
    "PREEMPTION": "preemption",
    "JOB REQUEUE": "preemption",
    "NODE FAILURE": "node_failure",
}

# NVIDIA, "Xid Errors".
HARDWARE_XIDS = {
    48: "an uncorrectable memory error",
    63: "a memory row remapped",
    64: "a memory row that could not be remapped",
    74: "an NVLink error",
    79: "a GPU fell off the bus",
    94: "a contained memory error",
    95: "an uncontained memory error",
    119: "a timeout of the GPU's firmware, which calls for a reset",
    120: "an error of the GPU's firmware, which calls for a reset",
    154: "the driver asks for a recovery action",
}
OTHER_XIDS = {
    13: "a graphics engine exception, usually the program's fault",
    31: "a memory page fault, usually the program's fault",
    43: "the GPU stopped processing, usually the program's fault",
    45: "a clean-up after another error",
}

XID = re.compile(r"NVRM: Xid \((?:PCI:)?([0-9a-fA-F:.]{1,20})(?: GPU-I:[^()]{1,30})?\): (\d{1,3}),")
_ACTION = re.compile(r"recovery action changed from .{1,80}? to 0x\w{1,8} \(([^()]{1,60})\)")
_CANCELLED = re.compile(
    rf"\*\*\* (?:JOB|STEP) \S{{1,40}} ON (\S{{1,80}}) CANCELLED AT ({TIMESTAMP}) "
    rf"DUE TO ({'|'.join(_SLURM_CAUSES)})"
)
_CAUSES: dict[re.Pattern[str], Cause] = {
    re.compile(r"Watchdog caught collective operation timeout"): "nccl_timeout",
    re.compile(r"(?:CUDA|HIP|CUDA error:) out of memory"): "out_of_memory",
    re.compile(r"CUDA error: uncorrectable (?:ECC|NVLink) error"): "gpu_fault",
    re.compile(r"errors\.ChildFailedError:"): "crash",  # torchrun's, when a worker has died
}
_SYSLOG_HOST = re.compile(r"([\w.-]{1,80}) kernel: ")
_DMESG_TIME = re.compile(r"\[\w{3} (\w{3}) +(\d\d?) (\d\d:\d\d:\d\d) (\d{4})\]")  # dmesg -T
_SYSLOG_TIME = re.compile(r"([A-Z][a-z]{2}) +(\d\d?) (\d\d:\d\d:\d\d) ")  # journalctl -k
_MONTHS = "JanFebMarAprMayJunJulAugSepOctNovDec"
_PDSH_HOST = re.compile(r"([A-Za-z][a-z\d.-]{0,80}\d[a-z\d.-]{0,80}): ")
# Most telling first: NCCL's rank counts within one process group, and torchrun's within a node.
_RANKS = (
    re.compile(r"\[rank(\d{1,7})\]:(?: |\[[EW]\d{0,4} )"),
    re.compile(r"\[(?:PG [^\]]{0,80})?Rank (\d{1,7})\]"),
    re.compile(r"^(?:[\w.-]{1,80}: )?? {0,7}(\d{1,7}): "),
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
    yearless_time: str | None = None  # MM-DD HH:MM:SS
    action: str | None = None  # that Xid 154 asks for

    @property
    def incident(self) -> Hashable:
        """What the many reports of one event share: its kind, its GPU and its hour."""
        hour = self.clock_s // 3600 if self.clock_s else (self.yearless_time or "").split(":")[0]
        return self.cause, self.xid, self.xid and self.host, self.pci_address, hour

    @property
    def is_planned(self) -> bool:
        return self.cause in ("time_limit", "preemption")

    @property
    def is_final(self) -> bool:
        """Whether the launch cannot have gone on after it."""
        return self.is_planned or self.cause in ("node_failure", "crash")

    @property
    def is_symptom(self) -> bool:
        return self.cause in ("nccl_timeout", "crash")

    def near(self, other_clock_s: float) -> "Fault":
        """With a time that has no year put in the year nearest to another time."""
        if not self.yearless_time:
            return self
        year = moment_of(other_clock_s).year
        clocks = (clock_s(f"{year + shift}-{self.yearless_time}") for shift in (-1, 0, 1))
        nearest = min(filter(None, clocks), key=lambda s: abs(s - other_clock_s), default=None)
        return replace(self, clock_s=nearest)

    @property
    def description(self) -> str:
        if self.xid is not None:
            meaning = (HARDWARE_XIDS | OTHER_XIDS).get(self.xid, "a GPU error")
            return f"Xid {self.xid} ({meaning}{f': {self.action}' if self.action else ''})"
        return {
            "nccl_timeout": "an NCCL timeout",
            "out_of_memory": "a GPU out of memory",
            "gpu_fault": "an uncorrectable GPU error",
            "time_limit": "the time limit",
            "preemption": "a preemption or a requeue",
            "node_failure": "a node's failure",
            "crash": "a worker's crash",
        }[self.cause]

    def explains(self, earlier: "Fault | None") -> bool:
        """The first report stands, unless it was a symptom and this is a cause."""
        if earlier is None:
            return True
        if earlier.cause == "crash":
            return self.cause != "crash"
        if earlier.cause == "nccl_timeout":
            return self.cause in ("gpu_fault", "out_of_memory", "node_failure")
        if earlier.cause == "gpu_fault" and earlier.xid is None:
            return self.xid in HARDWARE_XIDS
        return earlier.xid in OTHER_XIDS and self.xid is not None and self.xid not in OTHER_XIDS


@lru_cache(maxsize=1)  # every program's reader asks in turn
def fault_in(line: str) -> Fault | None:
    patterns = (_CANCELLED, XID, *_CAUSES)
    match = next(filter(None, (pattern.search(line) for pattern in patterns)), None)
    if not match:
        return None
    prefix = line[: min(match.start(), 400)]
    rank = next((int(found[1]) for pattern in _RANKS if (found := pattern.search(prefix))), None)
    if match.re is _CANCELLED:  # the host is the job's first, whichever one failed
        cause = _SLURM_CAUSES[match[3]]
        host = match[1] if cause == "time_limit" else None
        return Fault(cause, rank, host, clock_s=clock_s(match[2]))
    named = _SYSLOG_HOST.search(prefix) or _PDSH_HOST.match(prefix)
    host, clock = named[1] if named else None, clock_in(prefix) or _dmesg_clock_s(prefix)
    if match.re is XID:
        stamp = None if clock else _SYSLOG_TIME.search(prefix)
        address, time = match[1].removesuffix(".0"), _yearless_time(stamp) if stamp else None
        asked = _ACTION.search(line, match.end())
        action = asked[1] if asked else None
        if action == "None":  # the GPU has recovered
            return None
        return Fault("gpu_fault", rank, host, int(match[2]), address, clock, time, action)
    return Fault(_CAUSES[match.re], rank, host, clock_s=clock)


def _dmesg_clock_s(prefix: str) -> float | None:
    stamp = _DMESG_TIME.search(prefix)
    return clock_s(f"{stamp[4]}-{_yearless_time(stamp)}") if stamp else None


def _yearless_time(stamp: re.Match[str]) -> str:
    month, day, time = stamp.group(1, 2, 3)
    return f"{_MONTHS.find(month) // 3 + 1:02}-{int(day):02} {time}"
