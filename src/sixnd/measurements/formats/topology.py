"""`nvidia-smi topo -m`: what joins each pair of a node's GPUs."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from sixnd.measurements.tabular import Draft, Tables

_HEADER = re.compile(r"(?:\[4m)?GPU0\s+(?:GPU1|NIC0|mlx\w+|CPU Affinity)")
_CELL = re.compile(r"X|NV(\d{1,3})|PIX|PXB|PHB|NODE|SYS|SOC")


@dataclass(frozen=True, kw_only=True)
class Topology:
    files: tuple[str, ...]
    gpus: int
    nvlinks: Mapping[tuple[int, int], int]  # by pair, the lower GPU first; 0 is PCIe
    unread_lines: int = 0
    notes: tuple[str, ...] = ()

    @property
    def is_whole(self) -> bool:
        return len(self.nvlinks) == self.gpus * (self.gpus - 1) // 2

    def nvlinks_of(self, gpu: int) -> list[int]:
        """To each other GPU."""
        return [count for pair, count in self.nvlinks.items() if gpu in pair]


class Topologies(Tables[Topology]):
    marks = ("GPU0",)

    def start_of(self, line: str) -> int | None:
        match = _HEADER.search(line)
        return match.start() if match else None

    def is_end(self, line: str) -> bool:
        return line.startswith("Legend")

    def parsed(self, draft: Draft, file: str) -> Iterator[Topology]:
        header, *lines = draft.lines
        gpus, has_rows = len(re.findall(r"GPU\d", header)), False
        nvlinks: dict[tuple[int, int], int] = {}
        for line in lines:
            if not (name := re.match(r"GPU(\d{1,3})\s", line)):
                continue
            gpu, cells = int(name[1]), line.split()[1 : gpus + 1]
            matches = [match for cell in cells if (match := _CELL.fullmatch(cell))]
            if len(matches) < gpus or gpu >= gpus or cells[gpu] != "X":
                draft.unread.add(line)
                continue
            has_rows = True
            for other, match in enumerate(matches):
                if other != gpu:
                    pair, count = (min(gpu, other), max(gpu, other)), int(match[1] or 0)
                    nvlinks[pair] = min(count, nvlinks.get(pair, count))
        if not has_rows:  # as the other matrices of `topo` have none
            return
        yield Topology(
            files=(file,),
            gpus=gpus,
            nvlinks=nvlinks,
            unread_lines=draft.unread.count,
            notes=tuple(draft.unread.notes(file, "rows of nvidia-smi topo")),
        )
