"""`nvidia-smi --query-gpu=... --format=csv`: the GPUs of one node."""

import csv
import re
from collections.abc import Iterator, Sequence
from itertools import islice

from sixnd.errors import InputError
from sixnd.measurements.devices import Inventory, ListedGpu, distinct_nodes
from sixnd.measurements.rows import header_in
from sixnd.measurements.source import Source, Unread
from sixnd.measurements.tabular import Draft, Tables
from sixnd.measurements.text import positive

QUERY = "index,name,memory.total,memory.free,memory.used"
COMMAND = f"nvidia-smi --query-gpu={QUERY} --format=csv"
MAX_ROWS = 100_000

_HEADER = re.compile(r"memory.(total|free|used)|^\W{0,3}(index\W{1,4})?(gpu_)?name\W{0,3}$", re.I)
_NAME = re.compile(r"(NVIDIA|Tesla|Quadro|GeForce|GRID|[AH][18]00)\b[\w ()./-]{0,60}")
_WITHOUT_HEADER = re.compile(
    rf"^(\d{{1,3}}, )?{_NAME.pattern}(, [^,]{{1,40}}){{1,9}}$"
    rf"|^(\d{{1,6}}( MiB)?, ){{1,4}}{_NAME.pattern}$"
)
_MEBIBYTES = re.compile(r"(\d{1,3}(?:[,. \u00a0]?\d{3})?)(?:[.,]0{1,2})?(?: ?MiB)?")
_ERRORS = ("[GPU requires reset]", "[GPU is lost]", "[Unknown Error]", "ERR!")
_MEMORY = ("memory.total", "memory.free", "memory.used")
_FIELD = r"[a-z][\w.]{1,60}(?: \[[\w%]{1,9}\])?"
_PRINTED_HEADER = re.compile(rf"(?<!\S){_FIELD}(?:, {_FIELD}){{1,60}}\s*$")
_AMOUNT = re.compile(r"(\d{1,5}(?:\.\d{1,2})?)(?: ?[W%])?")

# Columns, by their names with points for underscores.
_ECC = re.compile(r"ecc\.errors\.uncorrected\.volatile\..*")
_FAULTS = re.compile(r"remapped\.rows\.(failure|pending)|retired\.pages\.pending|recovery\.action")
_DOUBTS = re.compile(r"clocks\.\w+\.reasons\.(hw\..*|sw\.thermal\.)slowdown")
_SOUND = ("", "No", "0", "None", "Not Active", "N/A")
_KNOWN = re.compile(
    rf"{_ECC.pattern}|{_FAULTS.pattern}|{_DOUBTS.pattern}|memory\..*|pci\..*|.*version|index|name"
    r"|uuid|serial|count|timestamp|compute\.(cap|mode)|mig\.mode\.current|(enforced\.)?power\.limit"
    r"|(temperature|utilization)\.gpu|pcie\.link\.width\.current|"
)


def nvidia_smi(source: Source) -> list[Inventory] | None:
    """A file that is only this table, perhaps without its header or from a spreadsheet."""
    header = header_in(source.head, _HEADER)
    first = header or header_in(source.head, _WITHOUT_HEADER)
    if not first or (header and (len(header) > 2000 or re.search(r"[:=]", header))):
        return None
    separator = max(",;\t|", key=first.count)
    lines = [*islice(source.lines(), MAX_ROWS), _whole_cells(source.tail, separator)]
    rows = lines[lines.index(header) + 1 if header in lines else 0 :]
    if found := list(_inventories(header, rows, separator, source.name)):
        return found
    raise InputError(f"{source.name} is nvidia-smi's CSV, but lists no GPU.")


class CsvTables(Tables[Inventory]):
    """The table as it is printed, among other lines or after a launcher's prefix."""

    marks = ("index, name", *(f"{column} [MiB]" for column in _MEMORY))
    max_lines = MAX_ROWS

    def start_of(self, line: str) -> int | None:
        match = _PRINTED_HEADER.search(line)
        if not match:
            return None
        draft = self._open.get(line[: match.start()].strip())
        return None if draft and draft.lines[0].strip() == match[0].strip() else match.start()

    def is_end(self, line: str) -> bool:
        return bool(line) and "," not in line

    def whole_part(self, tail: str) -> str:
        return _whole_cells(tail, ",")

    def parsed(self, draft: Draft, file: str) -> Iterator[Inventory]:
        header, *rows = draft.lines
        return _inventories(header.strip(), [row for row in rows if "," in row], ",", file)


def _whole_cells(tail: str, separator: str) -> str:
    is_whole = tail.endswith(("MiB", "]", '"'))
    return tail if is_whole else tail.rpartition(separator)[0] + separator


def _inventories(
    header: str | None, lines: Sequence[str], separator: str, file: str
) -> Iterator[Inventory]:
    titles = _cells(header, separator) if header else []
    names, unread, readings = list(map(_column, titles)), Unread(), list[ListedGpu]()
    position = 0
    for line in lines:
        cells = _cells(line, separator)
        row = dict(zip(names, cells, strict=False)) if names else _by_content(cells)
        if line == header:
            position = 0
        elif device := _device(row, position) if len(cells) >= len(names) else None:
            readings.append(device)
            position += 1
        elif "MiB" in line and any(map(str.isdigit, line)):
            unread.add(line)
    nodes, notes = distinct_nodes(readings), unread.notes(file, "rows of nvidia-smi")
    if not header:
        notes.append(f"{file} has no header; its columns are taken to be {QUERY}.")
    if len(readings) > sum(map(len, nodes)):
        notes.append(f"{file} lists a GPU more than once; its worst reading is used.")
    others = tuple(title for title in titles if not _KNOWN.fullmatch(_column(title)))
    for node in nodes:
        yield Inventory(
            (file,), node, other_columns=others, unread_lines=unread.count, notes=tuple(notes)
        )


def _cells(line: str, separator: str) -> list[str]:
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return []
    return [cell.strip() for cell in cells]


def _column(header: str) -> str:
    return re.sub(r"[ _]", ".", header.partition("[")[0].strip().lower().removeprefix("gpu_"))


def _by_content(cells: list[str]) -> dict[str, str]:
    """Without a header, the largest amount is the total, and the others keep the usual order."""
    at = next((at for at, cell in enumerate(cells) if _NAME.fullmatch(cell)), None)
    if at is None:
        return {}
    is_indexed = at > 0 and len(cells[0]) <= 3
    rest = cells[is_indexed:at] + cells[at + 1 :]
    amounts = [cell for cell in rest if "MiB" in cell or cell.startswith("[")] or rest
    amounts = sorted(amounts[:3], key=lambda cell: cell != max(amounts[:3], key=_size))
    row = dict(zip(_MEMORY, amounts, strict=False))
    return row | {"name": cells[at], "index": cells[0] if is_indexed else ""}


def _size(cell: str) -> int:
    return _mebibytes(cell) or 0


def _mebibytes(cell: str) -> int | None:
    match = _MEBIBYTES.fullmatch(cell)
    return int(re.sub(r"\D", "", match[1])) if match else None


def _device(row: dict[str, str], position: int) -> ListedGpu | None:
    index, name = row.get("index", "").removesuffix(".0"), row.get("name")
    total, free, used = (_mebibytes(row.get(column, "")) for column in _MEMORY)
    is_numbered = bool(re.fullmatch(r"[0-9]{1,4}", index))
    if (index and not is_numbered) or not (total or is_numbered or _NAME.fullmatch(name or "")):
        return None
    if total and (free or 0) + (used or 0) > total + 1:  # a damaged row
        total = free = used = None
    counts = (row[column] for column in row if _ECC.fullmatch(column))
    errors = [int(count) for count in counts if count.isdecimal() and len(count) < 19]
    utilization, lanes = (_amount(row, n) for n in ("utilization.gpu", "pcie.link.width.current"))
    is_closed = row.get("compute.mode") == "Prohibited"
    return ListedGpu(
        int(index) if is_numbered else position,
        name or None,
        total or None,
        free,
        used,
        power_limit_w=positive(_amount(row, "enforced.power.limit") or _amount(row, "power.limit")),
        memory_errors=max(errors, default=None),
        has_error=any(cell in _ERRORS for cell in row.values()),
        is_partitioned=row.get("mig.mode.current") == "Enabled",
        temperature_c=_amount(row, "temperature.gpu"),
        utilization=utilization and utilization / 100,
        pcie_lanes=round(lanes) if lanes else None,
        faults=_raised(row, _FAULTS) + ("compute mode Prohibited",) * is_closed,
        doubts=_raised(row, _DOUBTS),
    )


def _amount(row: dict[str, str], column: str) -> float | None:
    match = _AMOUNT.fullmatch(row.get(column, ""))
    return float(match[1]) if match else None


def _raised(row: dict[str, str], columns: re.Pattern[str]) -> tuple[str, ...]:
    """A cell in brackets says why there is no value."""
    return tuple(
        f"{column.replace('.', ' ')}: {cell[:40]}"
        for column, cell in row.items()
        if columns.fullmatch(column) and cell not in _SOUND and not cell.startswith("[")
    )
