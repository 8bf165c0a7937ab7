"""A node's GPUs, and the names that drivers give them."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from sixnd.errors import InputError
from sixnd.hardware.accelerators import Accelerator, accelerators, catalogue_accelerator
from sixnd.units import MIB

CUT = "..."  # ends a name that is too long for its column
SAME_MEMORY_WITHIN = 0.02
_AMD_VARIANT = re.compile(r"(?<=MI\d{3}X) (VF|HF|OAM)$")  # the same part, as in a virtual machine


@dataclass(frozen=True)
class ListedGpu:
    index: int
    name: str | None
    total_mib: int | None = None
    free_mib: int | None = None
    used_mib: int | None = None
    used_share: float | None = None  # of its memory, where no size is given
    power_limit_w: float | None = None
    memory_errors: int | None = None  # uncorrectable, since the driver was loaded
    has_error: bool = False  # the driver cannot read its state
    is_partitioned: bool = False
    pci_id: str | None = None
    temperature_c: float | None = None
    utilization: float | None = None
    pcie_lanes: int | None = None
    faults: tuple[str, ...] = ()  # other states in which it is unfit, as printed
    doubts: tuple[str, ...] = ()  # and those that may pass

    @property
    def reserved_mib(self) -> int | None:
        """The driver's own share."""
        if self.total_mib is None or self.free_mib is None or self.used_mib is None:
            return None
        return self.total_mib - self.free_mib - self.used_mib


@dataclass(frozen=True)
class Inventory:
    files: tuple[str, ...]
    devices: tuple[ListedGpu, ...]
    tool: str = "nvidia-smi"
    failure: str | None = None  # the tool's first error
    warning: str | None = None
    other_columns: tuple[str, ...] = ()  # measured, and not checked
    is_cut_short: bool = False
    unread_lines: int = 0
    notes: tuple[str, ...] = ()


def distinct_nodes(readings: Iterable[ListedGpu]) -> list[tuple[ListedGpu, ...]]:
    """A GPU that is listed again is another node's, or a later reading.

    Rounds that list the same parts are taken as one, with each GPU's worst reading.
    """
    rounds: list[dict[int, ListedGpu]] = []
    seen: Counter[int] = Counter()
    for gpu in readings:
        if seen[gpu.index] == len(rounds):
            rounds.append({})
        rounds[seen[gpu.index]][gpu.index] = gpu
        seen[gpu.index] += 1
    nodes: dict[object, dict[int, ListedGpu]] = {}
    for each in rounds:
        parts = frozenset((gpu.index, gpu.name, gpu.total_mib) for gpu in each.values())
        node = nodes.setdefault(parts, each)
        node |= {index: max(node[index], gpu, key=_badness) for index, gpu in each.items()}
    return [tuple(node.values()) for node in nodes.values()]


def _badness(gpu: ListedGpu) -> tuple[object, ...]:
    is_unfit = bool(gpu.has_error or gpu.memory_errors or gpu.is_partitioned or gpu.faults)
    used = (gpu.used_mib or 0, -(gpu.free_mib or 0), gpu.used_share or 0)
    return is_unfit, len(gpu.doubts), *used, -(gpu.power_limit_w or 0), gpu.temperature_c or 0


def known_gpu(driver_name: str | None) -> Accelerator | None:
    if not driver_name or driver_name.endswith(CUT):
        return None
    try:
        return catalogue_accelerator(_AMD_VARIANT.sub("", driver_name))
    except InputError:
        return None


def gpus_starting(cut_name: str) -> list[Accelerator]:
    """The parts that a name which was cut short could stand for."""
    start = _letters(cut_name)
    names = {gpu: (gpu.id, gpu.name, *gpu.aliases) for gpu in accelerators()}
    nvidia = (gpu for gpu in names if gpu.vendor == "NVIDIA")
    return [gpu for gpu in nvidia if any(_letters(n).startswith(start) for n in names[gpu])]


def completed_name(name: str, total_mib: int | None) -> str:
    """A name that was cut short, made whole if only one part of that memory has it."""
    if not (name.endswith(CUT) and total_mib):
        return name
    shares = {gpu.name: gpu.memory_bytes / (total_mib * MIB) for gpu in gpus_starting(name)}
    fitting = [whole for whole, share in shares.items() if abs(share - 1) < SAME_MEMORY_WITHIN]
    return f"NVIDIA {fitting[0]}" if len(fitting) == 1 and _letters(name) else name


def _letters(name: str) -> str:
    return re.sub(r"nvidia|tesla|geforce|[\W_]", "", name.lower())


def model_of(driver_name: str) -> str:
    """The part's short name: "H100 SXM" for "NVIDIA H100 80GB HBM3"."""
    gpu = known_gpu(driver_name)
    name = re.sub(r"(?<=SXM)\d| \(.*\)", "", gpu.name) if gpu else driver_name
    return name.removeprefix("NVIDIA ")
