"""Checks of the GPUs themselves: nvidia-smi, the probe, and the kernel log."""

from collections.abc import Iterator

from sixnd.hardware.machine import Machine
from sixnd.measurements.faults import HARDWARE_XIDS
from sixnd.measurements.formats.nvidia_smi import Inventory, ListedGpu
from sixnd.measurements.formats.probe import Probe
from sixnd.measurements.run_log import RunLog
from sixnd.messages import Message
from sixnd.tracking import marks
from sixnd.tracking.findings import (
    Expected,
    Finding,
    Status,
    gpus_named,
    held_against,
    part_findings,
)
from sixnd.units import GIB, GPU_BYTES, MIB

OTHER_PRODUCT_ABOVE = 1.15  # unsourced: of the pass mark for memory


def check_inventory(inventory: Inventory, expected: Expected) -> Iterator[Finding]:
    devices = inventory.devices
    yield from part_findings([device.name for device in devices if device.name], expected)
    yield from _count(inventory, expected)
    yield from _capacity(devices, expected)
    if unknown := [device.index for device in devices if device.total_mib is None]:
        message = f"Not given for {gpus_named(unknown)}, as under MIG or when shared with the CPU."
        yield Finding("unchecked", "Memory", message)
    used = {device.index: _used_mib(device) for device in devices}
    if busy := {index: mib for index, mib in used.items() if mib and mib > marks.BUSY_MIB}:
        most = GPU_BYTES.show(max(busy.values()) * MIB)
        message = (
            f"{gpus_named(list(busy))} {'is' if len(busy) == 1 else 'are'} busy: "
            f"{'up to ' * (len(busy) > 1)}{most} in use. Find the process with nvidia-smi."
        )
        yield Finding("fail", "Idle", message, max(busy.values()), marks.BUSY_MIB, "MiB")
    elif any(mib is not None for mib in used.values()):
        yield Finding("pass", "Idle", "No GPU's memory is in use.")
    free = {device.index: device.free_mib for device in devices if device.free_mib is not None}
    if free and expected.plan and (peak_bytes := expected.plan.memory.peak_bytes):
        fullest = min(free, key=free.__getitem__)
        need = marks.Mark(peak_bytes / GIB, "the plan's predicted peak")
        advice = f"The plan's layout would not fit on GPU {fullest}."
        yield held_against("Free memory", free[fullest] * MIB / GIB, need, "GiB", advice)


def _used_mib(device: ListedGpu) -> int | None:
    """Without `memory.used`, what is not free, less twice the driver's usual share."""
    if device.used_mib is not None or device.free_mib is None or not device.total_mib:
        return device.used_mib
    return max(0, device.total_mib - device.free_mib - 2 * marks.BUSY_MIB)


def _count(inventory: Inventory, expected: Expected) -> Iterator[Finding]:
    indices = {device.index for device in inventory.devices}
    names = [device.name for device in inventory.devices if device.name]
    machine, found = expected.machine(names), len(indices)
    if absent := sorted(set(range(max(indices))) - indices):
        yield Finding("fail", "Count", f"The list skips {gpus_named(absent)}.", found)
    elif machine:
        wanted = machine.gpus_per_node
        wanted = min(wanted, expected.plan.cluster.gpus) if expected.plan else wanted
        is_stated = expected.plan or expected.installation["gpus_per_node"]
        if found >= wanted:
            yield Finding("pass", "Count", f"{found} GPUs.", found, wanted, "GPUs")
        else:
            message = f"Only {found} of the {wanted} GPUs of a node are listed."
            yield Finding("fail" if is_stated else "warn", "Count", message, found, wanted, "GPUs")


def _capacity(devices: tuple[ListedGpu, ...], expected: Expected) -> Iterator[Finding]:
    sizes: list[tuple[float, Machine, int]] = []
    for device in devices:
        machine = expected.machine([device.name] if device.name else [])
        if machine and device.total_mib:
            sizes.append((device.total_mib * MIB / GIB, machine, device.index))
    if not sizes:
        return
    shares = [total / marks.memory_gib(machine).value for total, machine, _ in sizes]
    total, machine, _ = sizes[shares.index(min(shares))]
    short = [index for (*_, index), share in zip(sizes, shares, strict=True) if share < 1]
    advice = f"That is {gpus_named(short)}." if short else ""
    below: Status = "fail"
    is_uniform = len({total for total, *_ in sizes}) == 1
    if short and is_uniform and not expected.sold:
        below, advice = (
            "warn",
            Message("Products of different memory can share a name. Give {--gpu}."),
        )
    if is_uniform and min(shares) > OTHER_PRODUCT_ABOVE:
        message = f"{total:.0f} GiB is far more than the {machine.gpu.name} has. Is it altered?"
        yield Finding("warn", "Memory", message, total, unit="GiB")
    elif short or len({machine for _, machine, _ in sizes}) == 1:
        yield held_against("Memory", total, marks.memory_gib(machine), "GiB", advice, below)


def check_probe(probe: Probe, expected: Expected) -> Iterator[Finding]:
    if probe.device == "cpu":
        yield Finding("unchecked", "Part", "torch saw no GPU, so the probe measured the CPU.")
        return
    yield from part_findings([probe.device_name], expected)
    if not (machine := expected.machine([probe.device_name])):
        return
    if probe.memory_bytes:
        advice = "It may be a MIG slice, or another variant of the part."
        mark = marks.memory_gib(machine)
        yield held_against("Memory", probe.memory_bytes / GIB, mark, "GiB", advice)
    advice = "Check the power limit, the temperature and the clocks with nvidia-smi -q."
    if tflops := probe.half_precision_tflops:
        yield held_against("Matmul", tflops, marks.matmul_tflops(machine.gpu), "TFLOP/s", advice)
    mark = marks.memory_gb_s(machine.gpu)
    yield held_against("Memory bandwidth", probe.memory_gb_s, mark, "GB/s", advice)


def check_faults(log: RunLog) -> Iterator[Finding]:
    for fault in (*(end.fault for end in log.ends), *log.other_faults):
        if fault and fault.xid is not None:
            place = fault.pci_address or ""
            place += f" of {fault.host}" if fault.host else ""
            status: Status = "fail" if fault.xid in HARDWARE_XIDS else "warn"
            yield Finding(status, "Kernel log", f"{fault.description} on {place}.")
