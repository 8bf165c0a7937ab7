"""The output of nccl-tests."""

import re
from dataclasses import dataclass, field

from sixnd.errors import InputError
from sixnd.measurements.source import Source
from sixnd.measurements.text import Rules, positive

MAX_TESTS = 2000
MAX_SIZES = 1000
MAX_RANKS = 200_000

_RANK = re.compile(
    r"Rank +(\d{1,7})(?: Group +(\d{1,7}))?(?: Pid +\d{1,9})? on +(\S{1,100}) device +\d{1,3} "
    r"\[[\w:.]{1,20}\] (.{1,80}?)\s*$"
)
_NAME = re.compile(r"Collective test starting: (\w{1,40}?)(?:_perf)?(?:_mpi)?\s*$")
_ROW = re.compile(
    r"(?<!\S)(\d{1,15}) +\d{1,15} +(?:u?int\d{0,2}|b?float\d{0,2}|half|double|char|f8\w{4})"
    r"(?: +([a-z]{2,9}))? (.*)"
)
_HALF = re.compile(r"(?:cpu)?time (.*?)(?: (?:cpu)?time |$)")
_BANDWIDTH = re.compile(r"\d{1,6}\.\d\d")
_CHECK = re.compile(r"N/A|\d{1,12}|\de[+-]\d\d")
_NCCL_MESSAGE = re.compile(r"[A-Za-z][\w.-]{0,100}:\d{1,9}:\d{1,9} \[\d{1,3}\] NCCL [A-Z]{4}.*")
_STARTED_ROW = re.compile(r"\d +(?:u?int|b?float|half|double|char|f8)")


@dataclass(frozen=True, slots=True)
class Point:
    """One size, out of place."""

    size_bytes: int
    time_us: float
    algbw_gb_s: float
    busbw_gb_s: float


@dataclass(frozen=True, kw_only=True)
class CollectiveTest:
    """Bandwidths are 10^9 bytes a second in one direction, and those of one group."""

    files: tuple[str, ...]
    collective: str | None
    ranks: int | None
    groups: int
    hosts: tuple[str, ...]
    gpu_names: tuple[str, ...]
    points: tuple[Point, ...]  # smallest first
    is_void: bool  # it computed wrong values
    notes: tuple[str, ...] = ()

    @property
    def nodes(self) -> int | None:
        return len(self.hosts) or None

    @property
    def largest(self) -> Point | None:
        return None if self.is_void else self.points[-1]

    @property
    def latency_us(self) -> float | None:
        sized = (point.time_us for point in self.points if point.size_bytes)
        return None if self.is_void else next(sized, None)

    @property
    def is_rising(self) -> bool:
        """Whether the last doubling of the size still added over 5%."""
        last = self.points[-1]
        halves = [point for point in self.points if 0 < 2 * point.size_bytes <= last.size_bytes]
        if not halves or not halves[-1].busbw_gb_s:
            return False
        doublings = (last.size_bytes // halves[-1].size_bytes).bit_length() - 1
        return bool(last.busbw_gb_s / halves[-1].busbw_gb_s > 1.05**doublings)

    @property
    def ranks_per_node(self) -> float | None:
        """Of one group."""
        return max(1, self.ranks / self.groups / self.nodes) if self.ranks and self.nodes else None

    @property
    def busbw_per_nic_gb_s(self) -> float | None:
        """A ring through several nodes uses all their NICs; this takes one for each GPU."""
        rings = ("all_reduce", "all_gather", "reduce_scatter")
        if not (self.largest and self.ranks_per_node and len(self.hosts) > 1):
            return None
        return self.largest.busbw_gb_s / self.ranks_per_node if self.collective in rings else None

    @property
    def network_gb_s_per_gpu(self) -> float | None:
        """The share of an all-to-all that leaves the node."""
        if not (self.largest and self.ranks and self.ranks_per_node and len(self.hosts) > 1):
            return None
        leaving = 1 - self.ranks_per_node * self.groups / self.ranks
        return self.largest.algbw_gb_s * leaving if self.collective == "alltoall" else None


@dataclass
class _Draft:
    name: str | None = None
    ranks: dict[int, tuple[str, str]] = field(default_factory=dict)
    groups: set[str] = field(default_factory=set)
    points: dict[int, Point] = field(default_factory=dict)
    reduces: bool = False
    is_rooted: bool = False
    checked: tuple[bool, bool] = (False, False)  # out of place, and in place
    is_void: bool = False
    columns: tuple[str, ...] = ()  # of each half of a row
    has_root: bool = False


class NcclTests:
    def __init__(self) -> None:
        self._drafts: list[_Draft] = []
        self._is_open = False
        self._started_row = ""

    def rules(self, block: str) -> list[Rules]:
        is_near = self._is_open or "busbw" in block or "nThread" in block
        return [{"": self._line}] if is_near else []

    def _line(self, line: str) -> None:
        if "# nThread" in line or "Collective test starting" in line or "algbw" in line:
            draft = self._starting()
            if "busbw" in line and (half := _HALF.search(" ".join(line[:1000].split()))):
                checks = re.sub("#wrong|error|res", "check", half[1])
                draft.columns, draft.has_root = ("time", *checks.split()), " root " in line
            if match := _NAME.search(line):
                draft.name = match[1]
        elif "Rank " in line and (match := _RANK.search(line[:600])):
            draft = self._starting()
            if len(draft.ranks) < MAX_RANKS:
                draft.ranks[int(match[1])] = match[3], match[4]
                draft.groups.add(match[2] or "0")
        elif not self._is_open:
            return
        elif "Out of bounds values" in line:
            self._drafts[-1].is_void |= "FAILED" in line
        elif "Avg bus bandwidth" in line:
            self._is_open = False
        else:
            self._row(line[:1000])

    def _starting(self) -> _Draft:
        if not self._is_open or self._drafts[-1].points:
            self._drafts = [draft for draft in self._drafts if draft.points] + [_Draft()]
            if len(self._drafts) > MAX_TESTS:
                raise InputError(f"a file has more than the limit of {MAX_TESTS:,} NCCL tests.")
        self._is_open = True
        return self._drafts[-1]

    def _row(self, line: str) -> None:
        """A row is printed in pieces, and NCCL's own messages can land between them."""
        if "NCCL " in line:
            line = _NCCL_MESSAGE.sub("", line)
            if _STARTED_ROW.search(self._started_row + line):
                self._started_row = f"{self._started_row} {line}"[-1000:]
            return
        match = _ROW.search(line) or _ROW.search(f"{self._started_row} {line}")
        self._started_row, draft = "", self._drafts[-1]
        if not match or len(draft.points) >= MAX_SIZES:
            return
        size, operation, cells = int(match[1]), match[2], match[3].split()
        root = cells.pop(0) if draft.has_root and cells else "-1"
        width = len(draft.columns)
        out_of_place, in_place = (
            dict(zip(draft.columns, half, strict=False)) for half in (cells, cells[width:])
        )
        if not (point := _point(size, out_of_place)):
            return
        halves = (out_of_place, in_place if _point(size, in_place) else out_of_place)
        checks = [half["check"] for half in halves]
        draft.points[size] = point
        draft.reduces, draft.is_rooted = operation not in (None, "none"), root != "-1"
        draft.is_void |= any(check.isdecimal() and check != "0" for check in checks)
        if halves[1] is in_place:
            draft.checked = (checks[0] != "N/A", checks[1] != "N/A")

    def finish(self, source: Source) -> list[CollectiveTest]:
        tests = [_test(draft, source.name) for draft in self._drafts if draft.points]
        if self._is_open and self._drafts[-1].points:
            source.notes.append(f"The test in {source.name} is cut short of its end.")
        return tests


def _point(size_bytes: int, half: dict[str, str]) -> Point | None:
    """Half a row, if it is whole and agrees with itself. Before 2019 its time was in ms."""
    rates, time = [half.get(name, "") for name in ("algbw", "busbw")], positive(half.get("time"))
    is_whole = all(map(_BANDWIDTH.fullmatch, rates)) and _CHECK.fullmatch(half.get("check", ""))
    if not (time and is_whole):
        return None
    algbw, busbw = map(float, rates)
    for time_us in (time, 1000 * time):
        implied = size_bytes / time_us / 1000
        if abs(implied - algbw) <= 0.02 + 0.05 * implied and busbw <= 2 * algbw + 0.02:
            return Point(size_bytes, time_us, algbw, busbw)
    return None


def _test(draft: _Draft, file: str) -> CollectiveTest:
    points = tuple(point for _, point in sorted(draft.points.items()))
    is_whole = bool(draft.ranks) and len(draft.ranks) == max(draft.ranks) + 1
    ranks = draft.ranks if is_whole else {}
    groups = max(1, len(draft.groups))
    return CollectiveTest(
        files=(file,),
        collective=draft.name or _collective(draft, points[-1], len(ranks) // groups),
        ranks=len(ranks) or None,
        groups=groups,
        hosts=tuple(dict.fromkeys(host for host, _ in ranks.values())),
        gpu_names=tuple(dict.fromkeys(name for _, name in draft.ranks.values())),
        points=points,
        is_void=draft.is_void,
    )


def _collective(draft: _Draft, point: Point, ranks: int) -> str | None:
    """Before June 2025 it is not named, but busbw over algbw differs (doc/PERFORMANCE.md)."""
    if draft.is_rooted:
        if draft.reduces:
            return "reduce"
        return "broadcast" if point.busbw_gb_s == point.algbw_gb_s else None
    if ranks < 2 or point.algbw_gb_s < 0.5:
        return None
    share = point.busbw_gb_s / point.algbw_gb_s * ranks / (ranks - 1)
    if draft.reduces and abs(share - 2) < 0.05:
        return "all_reduce"
    if abs(share - 1) > 0.025:
        return None
    if draft.reduces:
        return "reduce_scatter"
    return {(True, False): "alltoall", (True, True): "all_gather"}.get(draft.checked)
