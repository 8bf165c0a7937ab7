"""`nvidia-smi --query-gpu=... --format=csv`: the GPUs of one node."""

import csv
import re
from collections import defaultdict
from itertools import islice

from sixnd.errors import InputError
from sixnd.measurements.devices import Inventory, ListedGpu
from sixnd.measurements.rows import header_in
from sixnd.measurements.source import Source, Unread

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


def nvidia_smi(source: Source) -> list[Inventory] | None:
    header = header_in(source.head, _HEADER)
    first = header or header_in(source.head, _WITHOUT_HEADER)
    if not first or (header and (len(header) > 2000 or re.search(r"[:=]", header))):
        return None
    separator = max(",;\t|", key=first.count)
    lines = list(islice(source.lines(), MAX_ROWS))
    whole_tail = source.tail.endswith(("MiB", "]", '"'))
    lines.append(source.tail if whole_tail else source.tail.rpartition(separator)[0] + separator)
    names = [_column(cell) for cell in _cells(header, separator)] if header else None
    unread = Unread()
    readings: defaultdict[int, list[ListedGpu]] = defaultdict(list)
    for line in lines[lines.index(header) + 1 if header in lines else 0 :]:
        cells = _cells(line, separator)
        row = dict(zip(names, cells, strict=False)) if names else _by_content(cells, source)
        if device := _device(row, len(readings)) if len(cells) >= len(names or ()) else None:
            readings[device.index].append(device)
        elif "MiB" in line and line != header and any(map(str.isdigit, line)):
            unread.add(line)
    if not readings:
        raise InputError(f"{source.name} is nvidia-smi's CSV, but lists no GPU.")
    if any(len(each) > 1 for each in readings.values()):
        source.notes.append(
            f"{source.name} lists a GPU more than once; its fullest reading is used. "
            "Give one file for each node."
        )
    fullest = (max(each, key=_fullness) for each in readings.values())
    notes = tuple(unread.notes(source.name, "rows of nvidia-smi"))
    return [Inventory((source.name,), tuple(fullest), unread_lines=unread.count, notes=notes)]


def _fullness(device: ListedGpu) -> tuple[int, int]:
    return device.used_mib or 0, -(device.free_mib or 0)


def _cells(line: str, separator: str) -> list[str]:
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return []
    return [cell.strip() for cell in cells]


def _column(header: str) -> str:
    return re.sub(r"[ _]", ".", header.partition("[")[0].strip().lower().removeprefix("gpu_"))


def _by_content(cells: list[str], source: Source) -> dict[str, str]:
    """Without a header, the largest amount is the total, and the others keep the usual order."""
    at = next((at for at, cell in enumerate(cells) if _NAME.fullmatch(cell)), None)
    if at is None:
        return {}
    is_indexed = at > 0 and len(cells[0]) <= 3
    rest = cells[is_indexed:at] + cells[at + 1 :]
    amounts = [cell for cell in rest if "MiB" in cell or cell.startswith("[")] or rest
    amounts = sorted(amounts[:3], key=lambda cell: cell != max(amounts[:3], key=_size))
    if not source.notes:
        source.notes.append(f"{source.name} has no header; its columns are taken to be {QUERY}.")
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
    errors = row.get("ecc.errors.uncorrected.volatile.total", "")
    return ListedGpu(
        int(index) if is_numbered else position,
        name or None,
        total or None,
        free,
        used,
        memory_errors=int(errors) if errors.isdecimal() and len(errors) < 19 else None,
        has_error=any(cell in _ERRORS for cell in row.values()),
    )
