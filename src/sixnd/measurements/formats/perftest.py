"""`ib_write_bw`, `ib_read_bw` and `ib_send_bw`: the rate of one port."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from sixnd.measurements.tabular import Draft, Tables
from sixnd.units import GB, MIB

_TITLE = re.compile(r"(?:RDMA_Write\w{0,9}|RDMA_Read|Send) (?:[A-Za-z]{1,20} ){0,3}BW Test")
_UNIT = re.compile(r"BW average\[(Gb|MiB|MB)/sec\]")
_BITS = {"Gb": GB, "MiB": 8 * MIB, "MB": 8 * MIB}  # "MB" was always 2^20 bytes
_DECIMAL = r"\d{1,9}\.\d{1,9}"
_ROW = re.compile(rf"(\d{{1,12}})\s+\d{{1,15}}\s+{_DECIMAL}\s+({_DECIMAL})\s+({_DECIMAL})(?:\s.*)?")
_DEVICE = re.compile(r"Device\s+: (\S{1,40})")
# A test that fails in one of these ways prints no title.
_NO_START = re.compile(
    r"Port number \d{1,3} state is|IB device \S{1,40} not found|Did not detect devices"
    r"|Unable to init the socket connection"
)
_FAILURE = re.compile(
    rf"{_NO_START.pattern}|Completion with error|Failed to (?:complete run_iter|exchange|modify QP)"
    r"|Couldn't (?:create IB resources|allocate MR)|Unable to Connect the HCA|Did not get Message"
)


@dataclass(frozen=True, kw_only=True)
class PortTest:
    """`gbps` is the average of one port in one direction, at the largest size."""

    files: tuple[str, ...]
    device: str | None
    size_bytes: int | None
    gbps: float | None
    failure: str | None = None
    unread_lines: int = 0
    notes: tuple[str, ...] = ()


class PortTests(Tables[PortTest]):
    marks = (
        *(" BW Test", "BW average[", "Port number ", "IB device ", "Did not detect devices"),
        *("Unable to init the socket connection", "Couldn't create IB resources"),
    )

    def start_of(self, line: str) -> int | None:
        """A pasted result may lack its title."""
        if match := _TITLE.search(line) or _NO_START.search(line):
            return match.start()
        if self.is_open(line):
            return None
        match = re.search("#bytes", line) or _FAILURE.search(line)
        return match.start() if match else None

    def is_end(self, line: str) -> bool:
        return False  # rows may follow for as long as it runs

    def parsed(self, draft: Draft, file: str) -> Iterator[PortTest]:
        text = "\n".join(draft.lines)
        ways = 2 if "Bidirectional" in draft.lines[0] else 1
        ports = 2 if re.search(r"Dual-port\s+: ON", text) else 1
        rates: dict[int, float] = {}
        bits = None
        for line in draft.lines:
            if unit := _UNIT.search(line):
                bits = _BITS[unit[1]]
            elif rates and line.startswith("---"):  # another tool's rows may follow
                bits = None
            elif bits and re.match(r"\d{1,12}\s+\d", line):
                if row := _whole_row(line, bits):
                    rates[row[0]] = min(row[1], rates.get(row[0], row[1]))
                else:
                    draft.unread.add(line)
        size, device = max(rates, default=None), _DEVICE.search(text)
        yield PortTest(
            files=(file,),
            device=device[1] if device else None,
            size_bytes=size,
            gbps=None if size is None else rates[size] / ways / ports,
            failure=next(filter(_FAILURE.search, draft.lines), None),
            unread_lines=draft.unread.count,
            notes=tuple(draft.unread.notes(file, "rows of perftest")),
        )


def _whole_row(line: str, bits: int) -> tuple[int, float] | None:
    """The size and the Gbit/s, if the message rate agrees with them."""
    if not (row := _ROW.fullmatch(line)):
        return None
    size, gbps = int(row[1]), float(row[2]) * bits / GB
    gbps_of_mpps = size * 8e6 / GB
    is_sound = abs(float(row[3]) * gbps_of_mpps - gbps) <= 0.06 * gbps + 0.01 + 1e-6 * gbps_of_mpps
    return (size, gbps) if is_sound else None
