"""The output of p2pBandwidthLatencyTest, from NVIDIA's CUDA samples."""

import re
from collections.abc import Mapping, Set
from dataclasses import dataclass, field

from sixnd.errors import InputError
from sixnd.measurements.source import Source
from sixnd.measurements.text import Rules

MAX_DEVICES = 128
MAX_TESTS = 2000

Pairs = Mapping[tuple[int, int], float]  # by sender and receiver, without the diagonal

_DEVICE = re.compile(r"Device: (\d{1,3}), (.{1,80}?), pciBusID")
_ACCESS = re.compile(r"Device=\d{1,3} (CAN|CANNOT) Access Peer")
_TITLE = re.compile(r"(\w{2,3}directional )?P2P[ =](Connectivity|Enabled|Disabled) .{0,40}Matrix")
_COLUMNS = re.compile(r"(D\\D|GPU|CPU)((?: +\d{1,3})+) *$")
_CELL = re.compile(r"\d{1,6}(\.\d\d)?")
_MATRICES = {
    ("", "Connectivity"): "peer",
    ("Unidirectional ", "Enabled"): "unidirectional_gb_s",
    ("Bidirectional ", "Enabled"): "bidirectional_gb_s",
    ("", "Enabled"): "latency_us",
}


@dataclass(frozen=True, kw_only=True)
class PeerTest:
    """Copies between each pair of a node's GPUs, with P2P enabled. A cut matrix is empty."""

    files: tuple[str, ...]
    gpus: int
    gpu_names: tuple[str, ...]
    all_pairs_peer: bool | None
    unidirectional_gb_s: Pairs
    bidirectional_gb_s: Pairs
    latency_us: Pairs
    notes: tuple[str, ...] = ()


@dataclass
class _Draft:
    names: dict[int, str] = field(default_factory=dict)
    access: set[str] = field(default_factory=set)
    matrices: dict[str, list[list[float]]] = field(default_factory=dict)


class PeerTests:
    marks = ("P2P=", "pciBusID")

    def __init__(self) -> None:
        self._drafts = [_Draft()]
        self._matrix: str | None = None
        self._rows: list[list[float]] = []
        self._width = 0

    def rules(self, found: Set[str]) -> list[Rules]:
        is_near = self._matrix or not found.isdisjoint(self.marks)
        return [{"": self._line}] if is_near else []

    def _line(self, line: str) -> None:
        line, draft = line[:2000], self._drafts[-1]
        if device := _DEVICE.search(line):
            if draft.matrices:
                self._drafts.append(draft := _Draft())
            if len(self._drafts) > MAX_TESTS:
                raise InputError(f"a file has more than the limit of {MAX_TESTS:,} P2P tests.")
            draft.names[int(device[1])] = device[2]
        elif access := _ACCESS.search(line):
            draft.access.add(access[1])
        elif "Matrix" in line:
            title = _TITLE.search(line.replace("Connectivity", "Connectivity "))
            self._matrix = _MATRICES.get((title[1] or "", title[2])) if title else None
            self._matrix = None if self._matrix in draft.matrices else self._matrix
            self._rows, self._width = [], 0
        elif self._matrix and not self._width:
            columns = _COLUMNS.search(line)
            self._width = len(columns[2].split()) if columns and columns[1] != "CPU" else 0
            self._matrix = self._matrix if 0 < self._width <= MAX_DEVICES else None
        elif self._matrix:
            self._row(line.split()[-self._width - 1 :], self._matrix)

    def _row(self, cells: list[str], matrix: str) -> None:
        is_whole = len(cells) > self._width and all(map(_CELL.fullmatch, cells))
        has_decimals = all(("." in cell) == (matrix != "peer") for cell in cells[1:])
        if not (is_whole and has_decimals and cells[0] == str(len(self._rows))):
            self._matrix = None
            return
        self._rows.append([float(cell) for cell in cells[1:]])
        if len(self._rows) == self._width:
            self._drafts[-1].matrices[matrix], self._matrix = self._rows, None

    def finish(self, source: Source) -> list[PeerTest]:
        tests = [_test(draft, source.name) for draft in self._drafts if draft.matrices]
        if any(test.gpus > 1 and not test.unidirectional_gb_s for test in tests):
            source.notes.append(f"{source.name} has no whole Unidirectional P2P=Enabled matrix.")
        return tests


def _test(draft: _Draft, file: str) -> PeerTest:
    def pairs(name: str) -> Pairs:
        rows = enumerate(draft.matrices.get(name, ()))
        return {(i, j): cell for i, row in rows for j, cell in enumerate(row) if i != j}

    can_access = "CANNOT" not in draft.access if draft.access else None
    return PeerTest(
        files=(file,),
        gpus=max(map(len, draft.matrices.values())),
        gpu_names=tuple(dict.fromkeys(draft.names.values())),
        all_pairs_peer=all(pairs("peer").values()) if "peer" in draft.matrices else can_access,
        unidirectional_gb_s=pairs("unidirectional_gb_s"),
        bidirectional_gb_s=pairs("bidirectional_gb_s"),
        latency_us=pairs("latency_us"),
    )
