"""The result of `sixnd gpus`: the catalogue, or the parts named, side by side."""

from dataclasses import dataclass, field, fields
from pathlib import Path

from sixnd.errors import InputError
from sixnd.hardware.accelerators import Accelerator, accelerators
from sixnd.hardware.find import find_accelerator
from sixnd.hardware.listing import ListedMachine, machines_with
from sixnd.records import NOT_IN_JSON, Record
from sixnd.units import GIB

MAX_COMPARED = 100


@dataclass(frozen=True, kw_only=True)
class GpuSummary(Accelerator):
    """An accelerator, with the ratios by which parts are compared. All are at the BF16 peak."""

    memory_gib: float
    flops_per_byte: float  # the arithmetic intensity from which a kernel is compute-bound
    tflops_per_kw: float | None
    usd_per_pflops_hour: float | None


@dataclass(frozen=True)
class Gpus(Record):
    gpus: tuple[GpuSummary, ...]
    whole_catalogue: bool = field(metadata=NOT_IN_JSON)
    machines: tuple[ListedMachine, ...] = ()


def gpus(*names: str | Path, machines: bool = False) -> Gpus:
    """The accelerators with these names or hardware files; with none, the whole catalogue.

    With `machines`, also the cloud instances and supercomputers that have them.
    """
    if len(names) > MAX_COMPARED:
        raise InputError(f"{len(names):,} GPUs are more than the limit of {MAX_COMPARED}.")
    parts = dict.fromkeys(map(find_accelerator, names)) or accelerators()
    listed = machines_with({gpu.id for gpu in parts}) if machines else ()
    if machines and not listed:
        raise InputError(f"no listed machine has the {' or '.join(gpu.name for gpu in parts)}.")
    return Gpus(tuple(map(_summary, parts)), not names, listed)


def _summary(gpu: Accelerator) -> GpuSummary:
    return GpuSummary(
        **{each.name: getattr(gpu, each.name) for each in fields(gpu)},
        memory_gib=gpu.memory_bytes / GIB,
        flops_per_byte=gpu.bf16_tflops / gpu.memory_tb_s,
        tflops_per_kw=1000 * gpu.bf16_tflops / gpu.tdp_w if gpu.tdp_w else None,
        usd_per_pflops_hour=1000 * gpu.rent.usd / gpu.bf16_tflops if gpu.rent else None,
    )
