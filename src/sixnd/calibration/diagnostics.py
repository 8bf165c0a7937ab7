"""Moves the step model's link rates, kernel rates and memory to what diagnostics measured.

The fitted constants already describe a healthy cluster. So a benchmark is held against what the
same benchmark gives on one, and only the ratio carries over.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from math import inf
from typing import Literal

from sixnd.hardware.machine import Machine
from sixnd.measurements.devices import CUT, Inventory, gpus_starting, known_gpu
from sixnd.measurements.formats.kernel_log import KernelLog
from sixnd.measurements.formats.nccl import CollectiveTest
from sixnd.measurements.formats.p2p import PeerTest
from sixnd.measurements.formats.perftest import PortTest
from sixnd.measurements.formats.probe import Probe
from sixnd.measurements.formats.topology import Topology
from sixnd.measurements.reading import Diagnostic
from sixnd.messages import Message
from sixnd.step.inputs.constants import Constants
from sixnd.step.inputs.device import GIGA, device_of
from sixnd.units import BYTES, GIB, GPU_BYTES, MIB, TERA, three_digits

# Shares of the rated speed on healthy nodes, from the nccl-tests runs in ai-dynamo/aiconfigurator
# and stas00/ml-engineering, and the pass marks of Azure/azurehpc-health-checks.
HEALTHY_SHARE = {
    "all_reduce": 0.76,
    "all_gather": 0.68,
    "reduce_scatter": 0.68,
    "alltoall": 0.65,
    "pcie": 0.35,
    "peer": 0.8,
    "network": 0.9,
    "memory": 0.8,
}
LEAST_MESSAGE_BYTES = 256 * MIB  # below this a collective measures latency, not the link
LEAST_PORT_BYTES = 2**16
SAME_WITHIN = 0.02

Part = Literal["scaleup", "network", "matmul", "bandwidth", "memory"]
# The beginnings of the names of the constants that each rate scales.
_CONSTANTS: dict[Part, tuple[str, ...]] = {
    "scaleup": ("scaleup_share", "pcie_share"),
    "network": ("nic_share",),
    "matmul": ("sustained_",),
    "bandwidth": ("memory_bandwidth_share",),
}
_LABELS: dict[Part, str] = {
    "scaleup": "the link between GPUs",
    "network": "the network",
    "matmul": "the matmul rate",
    "bandwidth": "the memory bandwidth",
    "memory": "the memory",
}


@dataclass(frozen=True)
class _Finding:
    part: Part
    ratio: float  # to what the model would assume
    figure: str


def adjusted(
    diagnostics: Iterable[Diagnostic], machine: Machine, constants: Constants
) -> tuple[Machine, Constants, list[str]]:
    """The machine, the constants and notes. A job runs at its worst finding for each part."""
    notes: list[str] = []
    worst: dict[Part, tuple[_Finding, str]] = {}
    for diagnostic in diagnostics:
        file = ", ".join(diagnostic.files)
        for found in _findings(diagnostic, machine):
            if isinstance(found, str):
                notes.append(f"{file} {found}.")
            elif found.part not in worst or found.ratio < worst[found.part][0].ratio:
                worst[found.part] = found, file
    for part, (found, file) in worst.items():
        if abs(found.ratio - 1) < SAME_WITHIN:
            notes.append(f"{file} confirms {_LABELS[part]} ({found.figure}).")
            continue
        notes.append(
            f"{file} measures {found.figure}, so {_LABELS[part]} is taken as "
            f"{found.ratio:.0%} of the usual."
        )
        if part == "memory":
            machine = replace(machine, memory_bytes=machine.memory_bytes * found.ratio)
        else:
            values = constants.to_dict()
            scaled = (name for name in values if name.startswith(_CONSTANTS[part]))
            constants = constants.replace(**{name: values[name] * found.ratio for name in scaled})
    return machine, constants, notes


def is_of(diagnostic: Diagnostic, machine: Machine) -> bool:
    return not _other_gpus(diagnostic, machine)


def _other_gpus(diagnostic: Diagnostic, machine: Machine) -> list[str]:
    """A part from a hardware file has no driver name to go by, so any unknown name may be it."""
    match diagnostic:
        case Inventory():
            names: Sequence[str] = [each.name for each in diagnostic.devices if each.name]
        case Probe():
            names = [diagnostic.device_name]
        case CollectiveTest() | PeerTest():
            names = diagnostic.gpu_names
        case _:
            names = ()
    names = [n for n in names if not (n.endswith(CUT) and machine.gpu in gpus_starting(n))]
    return [name for name in names if known_gpu(name) is not known_gpu(machine.gpu.id)]


def _findings(diagnostic: Diagnostic, machine: Machine) -> Iterable[_Finding | str]:
    """What the diagnostic measures of this machine, or why it is left out."""
    if isinstance(diagnostic, Probe) and diagnostic.device == "cpu":
        return ["measures a CPU, so it is not used"]
    if others := _other_gpus(diagnostic, machine):
        return [f"lists the {others[0]}, not the {machine.gpu.name}, so it is not used"]
    match diagnostic:
        case Inventory():
            return _inventory(diagnostic, machine)
        case Probe():
            return _probe(diagnostic, machine)
        case PeerTest():
            return _peers(diagnostic, machine)
        case CollectiveTest():
            return _collective(diagnostic, machine)
        case PortTest():
            return [_port(diagnostic, machine)]
        case Topology() | KernelLog():
            return ["holds no rate, so it is not used; sixnd audit checks it"]


def _port(test: PortTest, machine: Machine) -> _Finding | str:
    """A port can show that the network is slow, but not what the switches above it carry."""
    if test.failure or not test.gbps or (test.size_bytes or 0) < LEAST_PORT_BYTES:
        return "has no result with messages of 64 KiB or more, so it is not used"
    healthy = machine.nic_gbps / machine.oversubscription * HEALTHY_SHARE["network"]
    return _Finding("network", min(1, test.gbps / healthy), f"{three_digits(test.gbps)} Gbit/s")


def _collective(test: CollectiveTest, machine: Machine) -> Iterator[_Finding | str]:
    point, gpu = test.largest, machine.gpu
    if test.is_void:
        yield "holds a test that computed wrong values, which is not used"
    elif point is None or test.failure:
        yield "holds a test that crashed or hung, which is not used"
    elif not (test.ranks and test.nodes) or test.ranks < 2 * test.groups or not point.busbw_gb_s:
        yield "does not list two or more ranks, so it is not used"
    elif test.collective is None or test.collective not in HEALTHY_SHARE:
        yield "is not an all-reduce, all-gather, reduce-scatter or all-to-all, so it is not used"
    elif point.size_bytes < LEAST_MESSAGE_BYTES:
        yield (
            f"stops at {BYTES.show(point.size_bytes)}, too little to fill a link, so it is not "
            "used. Run it with -e 8G"
        )
    elif test.nodes == 1 or machine.gpus_per_node < test.ranks <= machine.domain_size:
        peers = test.ranks // test.groups - 1
        link_gb_s = min(gpu.scaleup_gb_s, peers * (gpu.single_peer_gb_s or inf))
        healthy = link_gb_s * HEALTHY_SHARE["pcie" if gpu.topology == "pcie" else test.collective]
        yield _Finding("scaleup", min(1, point.busbw_gb_s / healthy), _gb_s(point.busbw_gb_s))
    elif machine.domain_size > machine.gpus_per_node:
        yield "spans racks, and does not tell the network from the links, so it is not used"
    else:
        yield from _network(test, point.busbw_gb_s, test.nodes, machine)


def _network(
    test: CollectiveTest, busbw_gb_s: float, nodes: int, machine: Machine
) -> Iterator[_Finding]:
    """The rate nearest to the assumed one that the test allows."""
    least = most = measured = test.network_gb_s_per_gpu or test.busbw_per_nic_gb_s or 0
    if test.collective == "all_reduce":  # reducing inside each node first sends less
        least *= 1 - 1 / nodes
    inside_gb_s = machine.gpu.scaleup_gb_s * HEALTHY_SHARE[test.collective or ""]
    if (test.ranks_per_node or 1) > 1 and busbw_gb_s >= inside_gb_s:
        most = inf  # the links inside the node set this pace
    healthy = machine.nic_gbps / 8 / machine.oversubscription * HEALTHY_SHARE["network"]
    if measured:
        ratio = min(max(healthy, least * HEALTHY_SHARE["network"]), most) / healthy
        yield _Finding("network", ratio, f"{_gb_s(measured)} per GPU")


def _peers(test: PeerTest, machine: Machine) -> Iterator[_Finding | str]:
    slowest = min(test.unidirectional_gb_s.values(), default=0)
    if not slowest:
        yield "has no rate for each pair of GPUs, so it is not used"
        return
    healthy = (machine.gpu.single_peer_gb_s or machine.gpu.scaleup_gb_s) * HEALTHY_SHARE["peer"]
    yield _Finding("scaleup", min(1, slowest / healthy), f"{_gb_s(slowest)} on the slowest pair")


def _inventory(inventory: Inventory, machine: Machine) -> Iterator[_Finding | str]:
    totals = [device.total_mib * MIB for device in inventory.devices if device.total_mib]
    yield _memory(min(totals), machine) if totals else "gives no size of memory, so it is not used"
    used = max(((device.used_mib or 0) * MIB for device in inventory.devices), default=0)
    if used > GIB:
        yield (
            Message(
                "shows {} of a GPU in use. The plan takes it as free; if it stays taken, lower "
                "{--gpu-memory}",
                GPU_BYTES.show(used),
            )
        )


def _probe(probe: Probe, machine: Machine) -> Iterator[_Finding | str]:
    device = device_of(machine, "bf16")
    if tflops := probe.half_precision_tflops:
        ratio = min(tflops, machine.gpu.bf16_tflops) * TERA / float(device.matmul_flops)
        yield _Finding("matmul", ratio, f"{three_digits(tflops)} TFLOP/s")
    share = probe.memory_gb_s * GIGA / float(device.memory_bytes_s)
    yield _Finding("bandwidth", min(1, share / HEALTHY_SHARE["memory"]), _gb_s(probe.memory_gb_s))
    if probe.memory_bytes:
        yield _memory(probe.memory_bytes, machine)


def _memory(measured_bytes: float, machine: Machine) -> _Finding | str:
    shown = GPU_BYTES.show(measured_bytes)
    if machine.memory_bytes != machine.gpu.memory_bytes:
        return Message("shows {}, but {--gpu-memory} stands", shown)
    return _Finding("memory", measured_bytes / machine.memory_bytes, shown)


def _gb_s(rate: float) -> str:
    return f"{three_digits(rate)} GB/s"
