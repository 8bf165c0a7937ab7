"""Checks of the GPUs themselves: nvidia-smi, rocm-smi, the probe, and the kernel log."""

from collections.abc import Iterable, Iterator, Sequence

from sixnd.hardware.machine import Machine
from sixnd.measurements.devices import Inventory, ListedGpu
from sixnd.measurements.faults import HARDWARE_XIDS, OTHER_XIDS
from sixnd.measurements.formats.kernel_log import KernelLog
from sixnd.measurements.formats.lost_nodes import LAUNCHER
from sixnd.measurements.formats.probe import Probe
from sixnd.measurements.run_log import RunLog
from sixnd.messages import Message
from sixnd.tracking import marks
from sixnd.tracking.findings import (
    Expected,
    Finding,
    Status,
    doubtful,
    gpus_named,
    held_against,
    listed,
    part_findings,
    undecided,
)
from sixnd.units import GIB, GPU_BYTES, MIB

OTHER_PRODUCT_ABOVE = 1.15  # unsourced: of the pass mark for memory
USUAL_NODE_GPUS = 8


def check_inventory(inventory: Inventory, expected: Expected) -> Iterator[Finding]:
    devices = inventory.devices
    if inventory.failure:
        yield Finding("fail", "Node" if inventory.tool == LAUNCHER else "Driver", inventory.failure)
    if inventory.warning:
        yield doubtful("Driver", inventory.warning)
    if not devices:
        return
    names = [device.name for device in devices if device.name]
    yield from part_findings(names, expected) if names else _unnamed(inventory, expected)
    if names and (unlike := [gpu.index for gpu in devices if gpu.pci_id and not gpu.name]):
        yield Finding("fail", "Part", f"{gpus_named(unlike)}: another device id than the others.")
    if inventory.is_cut_short:
        yield undecided("Count", "The table is cut short.")
    else:
        indices = (device.index for device in devices)
        yield from check_count(indices, expected.machine(names), expected)
    yield from _capacity(devices, expected)
    if inventory.tool == "rocm-smi":
        yield Finding("unchecked", "Memory", "rocm-smi's table gives no sizes.")
    elif unknown := [device.index for device in devices if device.total_mib is None]:
        message = f"Not given for {gpus_named(unknown)}, as under MIG or when shared with the CPU."
        yield Finding("unchecked", "Memory", message)
    yield from _idle(inventory)
    yield from _health(devices, expected)
    yield from _state(devices)
    if inventory.other_columns:
        message = f"There is no pass mark for {listed(inventory.other_columns)}."
        yield Finding("unchecked", "Other columns", message)
    free = {device.index: device.free_mib for device in devices if device.free_mib is not None}
    if free and expected.plan and (peak_bytes := expected.plan.memory.peak_bytes):
        fullest = min(free, key=free.__getitem__)
        need = marks.Mark(peak_bytes / GIB, "the plan's predicted peak")
        advice = f"The plan's layout would not fit on GPU {fullest}."
        yield held_against("Free memory", free[fullest] * MIB / GIB, need, "GiB", advice)


def _unnamed(inventory: Inventory, expected: Expected) -> Iterator[Finding]:
    vendor = "AMD" if inventory.tool == "rocm-smi" else "NVIDIA"
    if expected.sold and expected.sold.gpu.vendor not in (vendor, ""):
        message = f"These are {vendor}'s, where the {expected.sold.gpu.name} is expected."
        yield Finding("fail", "Part", message)
    elif expected.sold and (pci_id := inventory.devices[0].pci_id):
        message = f"The device id {pci_id} is unknown. rocm-smi --showproductname names the part."
        yield undecided("Part", message)
    else:
        yield Finding("unchecked", "Part", "The file does not name a known one.")


def _idle(inventory: Inventory) -> Iterator[Finding]:
    used = {device.index: _used_mib(device) for device in inventory.devices}
    shares = {device.index: device.used_share for device in inventory.devices}
    if busy := {index: mib for index, mib in used.items() if mib and mib > marks.BUSY_MIB}:
        most = max(busy.values())
        message = _busy(list(busy), GPU_BYTES.show(most * MIB), inventory.tool)
        yield Finding("fail", "Idle", message, most, marks.BUSY_MIB, "MiB")
    elif full := {
        index: part for index, part in shares.items() if part and part >= marks.BUSY_SHARE
    }:
        message = _busy(list(full), f"{max(full.values()):.0%} of the memory", inventory.tool)
        yield Finding("fail", "Idle", message, max(full.values()), marks.BUSY_SHARE)
    elif working := [
        gpu.index for gpu in inventory.devices if (gpu.utilization or 0) >= marks.WORKING_FROM
    ]:
        # Without persistence mode, the query itself can show as work.
        message = f"{gpus_named(working)}: at work with no memory in use. Look again."
        yield Finding("warn", "Idle", message)
    elif any(amount is not None for amount in (*used.values(), *shares.values())):
        yield Finding("pass", "Idle", "No GPU's memory is in use.")


def _busy(gpus: list[int], most: str, tool: str) -> str:
    state = "is busy:" if len(gpus) == 1 else "are busy: up to"
    return f"{gpus_named(gpus)} {state} {most} in use. Find the process with {tool}."


def _health(devices: tuple[ListedGpu, ...], expected: Expected) -> Iterator[Finding]:
    if broken := [device.index for device in devices if device.has_error]:
        yield Finding("fail", "Driver", f"It reports an error for {gpus_named(broken)}.")
    if faulty := [device.index for device in devices if device.memory_errors]:
        yield Finding("fail", "ECC", f"Uncorrectable memory errors on {gpus_named(faulty)}.")
    elif any(device.memory_errors is not None for device in devices):
        yield Finding("pass", "ECC", "No uncorrectable memory error.")
    if split := [device.index for device in devices if device.is_partitioned]:
        message = f"{gpus_named(split)}: split into parts, so a job cannot use the whole."
        yield Finding("fail", "Partitions", message)
    limits = {device.index: device.power_limit_w for device in devices if device.power_limit_w}
    machine = expected.machine([device.name for device in devices if device.name])
    if limits and machine and (tdp_w := machine.gpu.tdp_w):
        mark = marks.Mark(marks.POWER_SHARE * tdp_w, f"{marks.POWER_SHARE:.0%} of {tdp_w:,.0f} W")
        capped = [index for index, limit_w in limits.items() if limit_w < mark.value]
        advice = f"The cap slows {gpus_named(capped)} under load."
        yield held_against("Power limit", min(limits.values()), mark, "W", advice, "warn")


def _state(devices: tuple[ListedGpu, ...]) -> Iterator[Finding]:
    for fault in dict.fromkeys(fault for gpu in devices for fault in gpu.faults):
        unfit = [gpu.index for gpu in devices if fault in gpu.faults]
        yield Finding("fail", "State", f"{gpus_named(unfit)}: {fault}.")
    for doubt in dict.fromkeys(doubt for gpu in devices for doubt in gpu.doubts):
        indices = [gpu.index for gpu in devices if doubt in gpu.doubts]
        yield doubtful("State", f"{gpus_named(indices)}: {doubt}.")
    if hot := [gpu.index for gpu in devices if (gpu.temperature_c or 0) >= marks.HOT_FROM_C]:
        yield doubtful("Temperature", f"{gpus_named(hot)}: {marks.HOT_FROM_C} C or more.")
    lanes = max(gpu.pcie_lanes or 0 for gpu in devices)
    if narrow := [gpu.index for gpu in devices if (gpu.pcie_lanes or lanes) < lanes]:
        yield doubtful("PCIe", f"{gpus_named(narrow)}: fewer lanes than the others' {lanes}.")
    given = {
        gpu.index: (gpu.temperature_c is not None) + (gpu.utilization is not None)
        for gpu in devices
    }
    if silent := [index for index, count in given.items() if count < max(given.values())]:
        yield doubtful(
            "Sensors", f"{gpus_named(silent)}: readings that the others have are missing."
        )


def _used_mib(device: ListedGpu) -> int | None:
    """Without `memory.used`, what is not free, less twice the driver's usual share."""
    if device.used_mib is not None or device.free_mib is None or not device.total_mib:
        return device.used_mib
    return max(0, device.total_mib - device.free_mib - 2 * marks.BUSY_MIB)


def check_count(
    numbers: Iterable[int], machine: Machine | None, expected: Expected
) -> Iterator[Finding]:
    indices = set(numbers)
    found = len(indices)
    if absent := sorted(set(range(max(indices))) - indices):
        yield Finding("fail", "Count", f"The list skips {gpus_named(absent)}.", found)
    elif machine:
        wanted = min(machine.gpus_per_node, expected.gpus or machine.gpus_per_node)
        # Part of a node can be rented, but only a half, a quarter or an eighth.
        is_stated = expected.gpus or expected.installation["gpus_per_node"] or wanted % found
        if found >= wanted:
            yield Finding("pass", "Count", f"{found} GPUs.", found, wanted, "GPUs")
        else:
            message = f"Only {found} of the {wanted} GPUs of a node are listed."
            yield Finding("fail" if is_stated else "warn", "Count", message, found, wanted, "GPUs")
    else:
        yield from check_gpus_used([found], None)


def check_gpus_used(counts: Sequence[int], machine: Machine | None) -> Iterator[Finding]:
    """Of each node. A test may use a part of a node, but seldom all its GPUs but one."""
    per_node = machine.gpus_per_node if machine else USUAL_NODE_GPUS
    if len(set(counts)) > 1:
        yield doubtful("Count", f"The nodes have from {min(counts)} to {max(counts)} GPUs in it.")
    elif counts and counts[0] == per_node - 1 > 1:
        yield doubtful("Count", f"It has {counts[0]} GPUs to a node, not {per_node}. Is one lost?")


def _capacity(devices: tuple[ListedGpu, ...], expected: Expected) -> Iterator[Finding]:
    sizes: list[tuple[float, Machine, int]] = []
    for device in devices:
        machine = expected.machine([device.name] if device.name else [])
        if machine and device.total_mib:
            sizes.append((device.total_mib * MIB / GIB, machine, device.index))
    if not sizes:
        if any(device.total_mib for device in devices):
            yield undecided("Memory", Message("Its pass mark depends on the part. Give {--gpu}."))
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
        yield undecided("Part", "torch saw no GPU, so the probe measured the CPU.")
        return
    yield from part_findings([probe.device_name], expected)
    if not (machine := expected.machine([probe.device_name])):
        yield undecided(
            "Matmul and memory", Message("Their marks depend on the part. Give {--gpu}.")
        )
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
            is_known = fault.xid in HARDWARE_XIDS or fault.xid in OTHER_XIDS
            message = f"{fault.description} on {place}."
            yield Finding(status, "Kernel log", message, inconclusive=not is_known)


def check_kernel_log(log: KernelLog, _: Expected) -> Iterator[Finding]:
    for alarm in log.alarms:
        yield Finding("fail", "Kernel log", alarm)
    if log.doubt:
        yield doubtful("Kernel log", log.doubt)
    if not (log.alarms or log.doubt or log.unread_lines):
        yield Finding("pass", "Kernel log", "NVIDIA's driver reports no Xid error.")
