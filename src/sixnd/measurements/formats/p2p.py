"""The output of p2pBandwidthLatencyTest, from NVIDIA's CUDA samples."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from sixnd.measurements.tabular import Draft, Tables

MAX_DEVICES = 128

Pairs = Mapping[tuple[int, int], float]  # by sender and receiver, without the diagonal

_DEVICE = re.compile(r"Device: (\d{1,3}), (.{1,80}?), pciBusID")
_ACCESS = re.compile(r"Device=\d{1,3} (CAN|CANNOT) Access Peer")
_TITLE = re.compile(r"(\w{2,3}directional )?P2P[ =](Connectivity|Enabled|Disabled) .{0,40}Matrix")
_FAILURE = "Cuda failure p2p"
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
    failure: str | None = None
    notes: tuple[str, ...] = ()


class PeerTests(Tables[PeerTest]):
    marks = ("P2P=", "P2P Connectivity", "pciBusID", _FAILURE)
    max_lines = 2 * MAX_DEVICES**2  # each pair has a line

    def start_of(self, line: str) -> int | None:
        """A pasted result may lack the devices."""
        device = _DEVICE.search(line)
        if device and device[1] == "0":
            return device.start()
        match = device or _TITLE.search(line) or re.search(_FAILURE, line)
        return match.start() if match and not self.is_open(line) else None

    def is_end(self, line: str) -> bool:
        return line.startswith("NOTE: The CUDA Samples")

    def parsed(self, draft: Draft, file: str) -> Iterator[PeerTest]:
        lines, matrices = draft.lines, dict[str, list[list[float]]]()
        for at, line in enumerate(lines):
            title = _TITLE.search(line)
            name = _MATRICES.get((title[1] or "", title[2])) if title else None
            if name and (rows := _matrix(lines[at + 1 : at + MAX_DEVICES + 2], name)):
                matrices.setdefault(name, rows)
        names = {match[1]: match[2] for match in map(_DEVICE.search, lines) if match}
        access = {match[1] for match in map(_ACCESS.search, lines) if match}
        failure = next((line[:200] for line in lines if "Cuda failure " in line), None)
        if not (matrices or names or failure):
            return

        def pairs(name: str) -> Pairs:
            rows = enumerate(matrices.get(name, ()))
            return {(i, j): cell for i, row in rows for j, cell in enumerate(row) if i != j}

        can_access = "CANNOT" not in access if access else None
        yield PeerTest(
            files=(file,),
            gpus=max(map(len, matrices.values()), default=len(names)),
            gpu_names=tuple(dict.fromkeys(names.values())),
            all_pairs_peer=all(pairs("peer").values()) if "peer" in matrices else can_access,
            unidirectional_gb_s=pairs("unidirectional_gb_s"),
            bidirectional_gb_s=pairs("bidirectional_gb_s"),
            latency_us=pairs("latency_us"),
            failure=failure,
        )


def _matrix(lines: list[str], name: str) -> list[list[float]]:
    """From the lines under its title. Empty unless it is whole."""
    columns = _COLUMNS.search(lines[0]) if lines else None
    width = len(columns[2].split()) if columns and columns[1] != "CPU" else 0
    rows = [line.split()[-width - 1 :] for line in lines[1 : width + 1]]
    for number, cells in enumerate(rows):
        is_whole = len(cells) > width and all(map(_CELL.fullmatch, cells))
        has_decimals = all(("." in cell) == (name != "peer") for cell in cells[1:])
        if not (is_whole and has_decimals and cells[0] == str(number)):
            return []
    return [list(map(float, cells[1:])) for cells in rows] if len(rows) == width else []
