"""The output of nccl-tests."""

import re
from collections import Counter
from collections.abc import Sequence, Set
from dataclasses import dataclass, field

from sixnd.errors import InputError
from sixnd.measurements.source import Source, Unread
from sixnd.measurements.text import Rules, positive, without_time

MAX_TESTS = 2000
MAX_SIZES = 1000
MAX_RANKS = 200_000
STEADY_FROM_BYTES = 2**27  # unsourced: below it, changes of algorithm make rates uneven

_RANK = re.compile(
    r"Rank +(\d{1,7})(?: Group +(\d{1,7}))?(?: Pid +\d{1,9})? on +(\S{1,100}) device +\d{1,3} "
    r"\[[\w:.]{1,20}\] ?(.{0,80}?)\s*$"
)
_UNNAMED = ("", "AMD Radeon Graphics")  # where the driver's list of names lacks the part
_NAME = re.compile(r"Collective test starting: (\w{1,40}?)(?:_perf)?(?:_mpi)?\s*$")
_ROW = re.compile(
    r"(?<!\S)(\d{1,15}) +\d{1,15} +(?:u?int\d{0,2}|b?float\d{0,2}|half|double|char|f8\w{4})"
    r"(?: +([a-z]{2,9}))?(?: |$)(.*)"
)
_PIECE = re.compile(r"(?: *+(?:-?\d[\d.e+-]*+|N/A))++ *")
_HALF = re.compile(r"(cpu)?time (.*?)(?: (?:cpu)?time |$)")
# From October 2025 a number is cut to six characters. One with fewer has lost its end.
_BANDWIDTH = re.compile(r"\d{1,6}\.\d\d|\d{4}\.\d|\d{5,6}")
_CHECK = re.compile(r"N/A|\d{1,12}|\d(?:\.\d{1,9})?e[+-]\d\d")
_MAX_BYTES = re.compile(r"maxBytes (\d{1,15}) step: (\d{1,15})\((factor|bytes)\)")
_NCCL_MESSAGE = re.compile(
    # A container's name is twelve hexadecimal digits, and may touch the number before it.
    r"(?:[\da-f]{12}|[A-Za-z][\w.-]{0,100}):\d{1,9}:\d{1,9} \[\d{1,3}\] NCCL [A-Z]{4}.*"
)
_SENDER = re.compile(r"\s*(\[[\w,.-]{1,80}\]|[\w.-]{1,80}: )")
_TAG = re.compile(r"\[[^\]]{0,80}\](?:<std(?:out|err)>)?:?")
FAILURE_MARKS = ("Test NCCL failure", "Test CUDA failure", "Test HIP failure", "Test timeout")
_REPORTS = "|".join((*FAILURE_MARKS, "Test failure"))
_FAILURE = re.compile(rf"(?:[\w.-]{{1,100}}(?: pid \d{{1,9}})?: )?(?:{_REPORTS}).{{0,200}}")
_KILLED = re.compile(
    r"Segmentation fault|srun: error: .{1,200}|(?:mpirun|prterun) (?:noticed|detected) .{1,200}"
    r"|CANCELLED AT .{1,60}|Aborted +\(core dumped\)|NET/IB ?: Got completion .{1,200}"
)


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
    collectives: tuple[str, ...]  # those that it could be; empty for an uncommon one
    ranks: int | None
    groups: int
    hosts: tuple[str, ...]
    gpu_names: tuple[str, ...]
    points: tuple[Point, ...]  # smallest first; empty if it stopped before its first
    is_void: bool  # it computed wrong values
    failure: str | None = None  # the first line that reports one
    is_cut_short: bool = False
    ranks_by_host: tuple[int, ...] = ()
    # Of the large rows, in place too: the size, its rate, and the best at that size or below.
    deepest_dip: tuple[int, float, float] | None = None
    unread_lines: int = 0
    notes: tuple[str, ...] = ()

    @property
    def collective(self) -> str | None:
        return self.collectives[0] if len(self.collectives) == 1 else None

    @property
    def nodes(self) -> int | None:
        return len(self.hosts) or None

    @property
    def largest(self) -> Point | None:
        return None if self.is_void or not self.points else self.points[-1]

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
    extremes: dict[int, tuple[float, float]] = field(default_factory=dict)  # of each size's rates
    row: str = ""  # it is printed in pieces, which other lines can land between
    reduces: bool = False
    is_rooted: bool = False
    checked: tuple[bool, bool] = (False, False)  # out of place, and in place
    is_void: bool = False
    columns: tuple[str, ...] = ()  # of each half of a row
    headings: Sequence[str] = ()
    prefix: str = ""  # a launcher's, which can appear inside a row too
    next_size: tuple[int, int, int] | None = None  # the largest asked for; a factor and a step
    failure: str | None = None
    has_ended: bool = False
    unread: Unread = field(default_factory=Unread)


class NcclTests:
    marks = ("busbw", "nThread", *FAILURE_MARKS)

    def __init__(self) -> None:
        self._drafts: list[_Draft] = []
        self._current: _Draft | None = None
        self._sender: str | None = None
        self._by_sender: dict[str | None, _Draft] = {}  # the tests of several nodes may interleave

    @property
    def _open(self) -> _Draft | None:
        return self._current if self._current and not self._current.has_ended else None

    def rules(self, found: Set[str]) -> list[Rules]:
        is_open = not all(draft.has_ended for draft in self._by_sender.values())
        return [{"": self._line}] if is_open or not found.isdisjoint(self.marks) else []

    def _line(self, line: str) -> None:
        line = line[:1000]
        if len(self._by_sender) > 1 and (sender := _sender(line)) in self._by_sender and sender:
            self._sender, self._current = sender, self._by_sender[sender]
        if "Test " in line and (failure := _FAILURE.search(line)):
            self._failed(failure[0])
        elif "# nThread" in line or "Collective test starting" in line or "algbw" in line:
            self._heading(line)
        elif "Rank " in line and (match := _RANK.search(line[:600])):
            draft = self._starting()
            if len(draft.ranks) < MAX_RANKS:
                draft.ranks[int(match[1])] = match[3], match[4]
                draft.groups.add(match[2] or "0")
        elif not self._open:
            return
        elif "Out of bounds values" in line:
            self._open.is_void |= "FAILED" in line
        elif "Avg bus bandwidth" in line:
            self._end_row()
            self._open.has_ended = True
        elif killed := _KILLED.search(line):
            self._failed(killed[0])
        else:
            self._piece(line, self._open)

    def _failed(self, report: str) -> None:
        self._end_row()
        draft = self._current or self._starting()
        draft.failure = draft.failure or " ".join(report.split())

    def _heading(self, line: str) -> None:
        if "algbw" in line and not ("busbw" in line and _HALF.search(" ".join(line.split()))):
            return
        draft = self._starting() if "algbw" in line else self._announced(line)
        if half := _HALF.search(" ".join(line.split())):
            checks = re.sub("#wrong|error|res", "check", half[2])
            draft.columns = ("cputime" if half[1] else "time", *checks.split())
            draft.headings, draft.prefix = line.split(), line.partition("#")[0].strip()
        if match := _NAME.search(line):
            draft.name = match[1]
        if match := _MAX_BYTES.search(line):
            step = (int(match[2]), 0) if match[3] == "factor" else (1, int(match[2]))
            draft.next_size = (int(match[1]), *step)

    def _announced(self, line: str) -> _Draft:
        """A test that hung before its first row is not the start of the next."""
        self._sender, draft = _sender(line), self._open
        is_another = draft and (draft.next_size or (draft.name and "nThread" not in line))
        return self._starting(anew=bool(is_another))

    def _starting(self, *, anew: bool = False) -> _Draft:
        self._end_row()
        draft = self._open
        if anew or not draft or draft.points or (draft.failure and draft.columns):
            draft = self._current = self._by_sender[self._sender] = _Draft()
            self._drafts.append(draft)
            if len(self._drafts) > MAX_TESTS:
                raise InputError(f"a file has more than the limit of {MAX_TESTS:,} NCCL tests.")
        return draft

    def _piece(self, line: str, draft: _Draft) -> None:
        line = _NCCL_MESSAGE.sub("", line) if "NCCL " in line else line
        line = _TAG.sub(" ", line.replace(draft.prefix, " ") if draft.prefix else line)
        if _ROW.search(line):
            self._end_row()
            draft.row = line
        elif draft.row and _PIECE.fullmatch(line):
            draft.row = f"{draft.row} {line}"[:2000]

    def _end_row(self) -> None:
        if not (draft := self._current):
            return
        match, draft.row = _ROW.search(draft.row), ""
        if not match or len(draft.points) >= MAX_SIZES:
            return
        size, operation, cells = int(match[1]), match[2], match[3].split()
        root = cells.pop(0) if "root" in draft.headings and cells else "-1"
        width = len(draft.columns)
        out_of_place, in_place = (
            dict(zip(draft.columns, half, strict=False)) for half in (cells, cells[width:])
        )
        if not (point := _point(size, out_of_place)):
            if size:
                draft.unread.add(match[0])
            return
        second = _point(size, in_place)
        halves = (out_of_place, in_place if second else out_of_place)
        rates = (point.busbw_gb_s, (second or point).busbw_gb_s, *draft.extremes.get(size, ()))
        draft.extremes[size] = min(rates), max(rates)
        checks = [half["check"] for half in halves]
        draft.points[size] = point
        draft.reduces, draft.is_rooted = operation not in (None, "none"), root != "-1"
        if "error" not in draft.headings and "res" not in draft.headings:
            draft.is_void |= any(check not in ("0", "N/A") for check in checks)
        if halves[1] is in_place:
            draft.checked = (checks[0] != "N/A", checks[1] != "N/A")

    def finish(self, source: Source) -> list[CollectiveTest]:
        for draft in [*self._drafts, self._current]:
            self._current = draft
            self._end_row()
        if failure := _FAILURE.search(source.tail[:1000]):
            self._failed(failure[0])
        shown = (d for d in self._drafts if d.points or d.failure or d.ranks or d.next_size)
        return [_test(draft, source.name) for draft in shown]


def _sender(line: str) -> str | None:
    match = _SENDER.match(without_time(line).lstrip("Z"))
    return match[1] if match else None


def _point(size_bytes: int, half: dict[str, str]) -> Point | None:
    """Half a row, if it is whole and agrees with itself. Before 2019 its time was in ms."""
    rates = [half.get(name, "") for name in ("algbw", "busbw")]
    if not (all(map(_BANDWIDTH.fullmatch, rates)) and _CHECK.fullmatch(half.get("check", ""))):
        return None
    algbw, busbw = map(float, rates)
    time = positive(half.get("time") or half.get("cputime"))
    if "cputime" in half and algbw:  # that is the time to launch it
        time = size_bytes / algbw / 1000
    for time_us in (time, 1000 * time) if time else ():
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
        collectives=_collectives(draft, points[-1] if points else None, len(ranks) // groups),
        ranks=len(ranks) or None,
        groups=groups,
        hosts=tuple(dict.fromkeys(host for host, _ in ranks.values())),
        gpu_names=tuple(dict.fromkeys(n for _, n in draft.ranks.values() if n not in _UNNAMED)),
        points=points,
        is_void=draft.is_void,
        failure=draft.failure,
        is_cut_short=_is_cut_short(draft),
        ranks_by_host=tuple(Counter(host for host, _ in ranks.values()).values()),
        deepest_dip=_deepest_dip(draft),
        unread_lines=draft.unread.count,
        notes=tuple(draft.unread.notes(file, "rows of nccl-tests")),
    )


def _deepest_dip(draft: _Draft) -> tuple[int, float, float] | None:
    dips, best = [], 0.0
    for size, (least, most) in sorted(draft.extremes.items()):
        best = max(best, most)
        if size >= STEADY_FROM_BYTES and best:
            dips.append((size, least, best))
    return min(dips, key=lambda dip: dip[1] / dip[2], default=None)


def _is_cut_short(draft: _Draft) -> bool:
    """Whether sizes that were asked for are missing. A pasted test may lack only its last lines."""
    if draft.has_ended or not (draft.points and draft.next_size):
        return not draft.points
    most, factor, step = draft.next_size
    return max(draft.points) * factor + step <= most and (factor > 1 or step > 0)


def _collectives(draft: _Draft, point: Point | None, ranks: int) -> tuple[str, ...]:
    """Before June 2025 it is not named, but busbw over algbw differs (doc/PERFORMANCE.md)."""
    if draft.name or not point:
        return (draft.name,) if draft.name else ()
    if draft.is_rooted:
        is_whole = point.busbw_gb_s == point.algbw_gb_s
        return ("reduce",) if draft.reduces else ("broadcast",) if is_whole else ()
    if draft.reduces:
        names: tuple[str, ...] = ("all_reduce", "reduce_scatter")
    elif "root" not in draft.headings and "op" not in draft.headings:  # the layout before 2022
        is_alltoall = "redop" in draft.headings or draft.checked == (True, False)
        names = ("alltoall",) if is_alltoall else ("all_gather",)
    else:
        by_checks = {(True, False): ("alltoall",), (True, True): ("all_gather",)}
        names = by_checks.get(draft.checked, ("all_gather", "alltoall"))
    if ranks < 2:
        return ()
    ring_gb_s = point.size_bytes / point.time_us / 1000 * (ranks - 1) / ranks
    rates = {name: ring_gb_s * (2 if name == "all_reduce" else 1) for name in names}
    return tuple(n for n in names if abs(rates[n] - point.busbw_gb_s) <= 0.006 + 0.025 * rates[n])
