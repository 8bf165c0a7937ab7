"""The figures of a diagnostic."""

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from typing import Any

from sixnd.measurements.devices import Inventory, model_of
from sixnd.measurements.formats.kernel_log import KernelLog
from sixnd.measurements.formats.nccl import CollectiveTest
from sixnd.measurements.formats.p2p import PeerTest
from sixnd.measurements.formats.perftest import PortTest
from sixnd.measurements.formats.probe import Probe
from sixnd.measurements.formats.topology import Topology
from sixnd.measurements.reading import Diagnostic
from sixnd.measurements.speed import ratio
from sixnd.units import GIB, MIB

_MIB_PER_GIB = GIB / MIB


@dataclass(frozen=True, kw_only=True)
class Diagnosed:
    """None is unknown. `total_gib` is by GPU where they differ."""

    gpus: int | None = None
    gpu_name: str | None = None
    gpu_model: str | None = None
    total_gib: float | tuple[float | None, ...] | None = None
    min_free_gib: float | None = None
    driver_reserved_mib: int | None = None

    collective: str | None = None
    ranks: int | None = None
    nodes: int | None = None
    size_bytes: int | None = None
    busbw_gb_s: float | None = None
    algbw_gb_s: float | None = None
    latency_us: float | None = None
    busbw_per_nic_gb_s: float | None = None
    network_gb_s_per_gpu: float | None = None

    all_pairs_peer: bool | None = None
    min_unidirectional_gb_s: float | None = None
    max_unidirectional_gb_s: float | None = None
    min_bidirectional_gb_s: float | None = None
    max_latency_us: float | None = None
    min_nvlinks: int | None = None  # between two GPUs
    max_nvlinks: int | None = None
    port_gbps: float | None = None

    matmul_tflops: float | None = None
    matmul_precision: str | None = None
    memory_gb_s: float | None = None


def diagnosed(found: Diagnostic) -> Diagnosed:
    match found:
        case Inventory(devices=devices):
            totals = tuple(ratio(device.total_mib, _MIB_PER_GIB) for device in devices)
            free = [device.free_mib for device in devices if device.free_mib is not None]
            reserved = [
                device.reserved_mib for device in devices if device.reserved_mib is not None
            ]
            return _of(
                (device.name for device in devices),
                gpus=len(devices) or None,
                total_gib=totals if len(set(totals)) > 1 else next(iter(totals), None),
                min_free_gib=min(free) / _MIB_PER_GIB if free else None,
                driver_reserved_mib=max(reserved, default=None),
            )
        case CollectiveTest(largest=largest):
            return _of(
                found.gpu_names,
                collective=found.collective,
                ranks=found.ranks,
                nodes=found.nodes,
                size_bytes=largest.size_bytes if largest else None,
                busbw_gb_s=largest.busbw_gb_s if largest else None,
                algbw_gb_s=largest.algbw_gb_s if largest else None,
                latency_us=found.latency_us,
                busbw_per_nic_gb_s=found.busbw_per_nic_gb_s,
                network_gb_s_per_gpu=found.network_gb_s_per_gpu,
            )
        case PeerTest():
            return _of(
                found.gpu_names,
                gpus=found.gpus,
                all_pairs_peer=found.all_pairs_peer,
                min_unidirectional_gb_s=min(found.unidirectional_gb_s.values(), default=None),
                max_unidirectional_gb_s=max(found.unidirectional_gb_s.values(), default=None),
                min_bidirectional_gb_s=min(found.bidirectional_gb_s.values(), default=None),
                max_latency_us=max(found.latency_us.values(), default=None),
            )
        case Topology(nvlinks=nvlinks):
            return Diagnosed(
                gpus=found.gpus,
                min_nvlinks=min(nvlinks.values(), default=None),
                max_nvlinks=max(nvlinks.values(), default=None),
            )
        case PortTest():
            return Diagnosed(size_bytes=found.size_bytes, port_gbps=found.gbps)
        case KernelLog():
            return Diagnosed()
        case Probe():
            precision, tflops = next(iter(found.matmul_tflops.items()))
            return _of(
                [] if found.device == "cpu" else [found.device_name],
                total_gib=ratio(found.memory_bytes, GIB),
                matmul_tflops=tflops,
                matmul_precision=precision,
                memory_gb_s=found.memory_gb_s,
            )


def merged(parts: Iterable[tuple[str, Diagnosed]]) -> Diagnosed:
    """The first file of each kind, so that no figure stands beside another test's."""
    whole, kinds = Diagnosed(), set()
    for kind, part in parts:
        if kind not in kinds:
            kinds.add(kind)
            unknown = (each.name for each in fields(whole) if getattr(whole, each.name) is None)
            whole = replace(whole, **{name: getattr(part, name) for name in unknown})
    return whole


def _of(gpu_names: Iterable[str | None], **figures: Any) -> Diagnosed:
    names = set(gpu_names) - {None}
    name = names.pop() if len(names) == 1 else None
    return Diagnosed(gpu_name=name, gpu_model=model_of(name) if name else None, **figures)
