"""The tables that plain `nvidia-smi` and `rocm-smi` print."""

import re
from collections.abc import Iterator
from dataclasses import replace

from sixnd.measurements.devices import Inventory, ListedGpu, completed_name, distinct_nodes
from sixnd.measurements.tabular import Draft, Tables
from sixnd.measurements.text import positive

_FAILURES = (
    "NVIDIA-SMI has failed",
    "Failed to initialize NVML",
    "Unable to determine the device handle",
    "No devices were found",
    "nvidia-smi: command not found",
    "nvidia-smi: not found",
)
_WARNING = "WARNING: infoROM is corrupted"
_START = re.compile(rf"\| *NVIDIA-SMI \d|{'|'.join(_FAILURES)}|{_WARNING}")
_HEADINGS = re.compile(r"\| *GPU +Name +Persistence-M")
_GPU = re.compile(
    r"\| *(\d{1,3}) +(\S.{0,60}?) +(?:On|Off|N/A|TCC|WDDM|ERR!) *\|"
    r" *[\dA-Fa-f]{4,8}:[^|]{1,40}\| *(\S{1,20}) *\|"
)
_BUS = re.compile(r"\| *[\dA-Fa-f]{4,8}:[\dA-Fa-f]{2}:")
_MEMORY = re.compile(r"\| *(\d{1,7})MiB / *(\d{1,7})MiB *\|")
_POWER = re.compile(r"/ *(\d{1,5})W *\|")
_TEMPERATURE = re.compile(r" (\d{1,3})C ")
_UTILIZATION = re.compile(r"MiB *\| *(\d{1,3})%")


class NvidiaTables(Tables[Inventory]):
    marks = ("NVIDIA-SMI ", "Persistence-M", *_FAILURES[1:], _WARNING)

    def start_of(self, line: str) -> int | None:
        """A pasted table may lack its first line."""
        match = _START.search(line) or (not self.is_open(line) and _HEADINGS.search(line))
        return match.start() if match else None

    def is_end(self, line: str) -> bool:
        """The tables of MIG devices and processes have GPU numbers and MiB too."""
        return "Processes:" in line or "MIG devices:" in line

    def parsed(self, draft: Draft, file: str) -> Iterator[Inventory]:
        lines = draft.lines
        if lines[0].startswith(_FAILURES):
            yield Inventory((file,), (), failure=lines[0][:200])
            return
        if lines[0].startswith(_WARNING):
            yield Inventory((file,), (), warning=lines[0][:200])
            return
        devices = []
        for at, line in enumerate(lines):
            if head := _GPU.match(line):
                devices.append(_nvidia_gpu(head, lines[at + 1 : at + 3]))
            elif _BUS.search(line):
                draft.unread.add(line)
        frame = [line for line in lines if line.startswith(("|", "+"))]
        is_whole = self.is_end(frame[-1]) or frame[-1].startswith("+")
        yield from _inventories(devices, draft, file, "nvidia-smi", is_whole=is_whole)


def _inventories(
    devices: list[ListedGpu], draft: Draft, file: str, tool: str, *, is_whole: bool
) -> Iterator[Inventory]:
    for node in distinct_nodes(devices) or [()] * bool(draft.unread.count):
        yield Inventory(
            (file,),
            node,
            tool=tool,
            is_cut_short=not is_whole,
            unread_lines=draft.unread.count,
            notes=tuple(draft.unread.notes(file, f"rows of {tool}")),
        )


def _nvidia_gpu(head: re.Match[str], below: list[str]) -> ListedGpu:
    state, mode = [*below, "", ""][:2]
    memory, power = _MEMORY.search(state), _POWER.search(state)
    temperature, utilization = _TEMPERATURE.search(state), _UTILIZATION.search(state)
    total_mib = int(memory[2]) or None if memory else None
    return ListedGpu(
        index=int(head[1]),
        name=None if head[2] == "ERR!" else completed_name(" ".join(head[2].split()), total_mib),
        total_mib=total_mib,
        used_mib=int(memory[1]) if memory else None,
        power_limit_w=positive(power[1]) if power else None,
        memory_errors=int(head[3]) if head[3].isdecimal() else None,
        # A fan that cannot be read shows ERR! too, in the first column.
        has_error="ERR!" in head[0] or "ERR!" in state.lstrip("| ")[4:],
        is_partitioned="Enabled" in mode,
        temperature_c=int(temperature[1]) if temperature else None,
        utilization=int(utilization[1]) / 100 if utilization else None,
        faults=("compute mode Prohibited",) * ("Prohibited" in state),
    )


# By device id. From libdrm's amdgpu.ids.
_AMD_NAMES = {
    0x738C: "MI100",
    0x7408: "MI250X",
    0x740C: "MI250X",
    0x740F: "MI210",
    0x74A0: "MI300A",
    **dict.fromkeys((0x74A1, 0x74A9, 0x74B5, 0x74BD), "MI300X"),
    **dict.fromkeys((0x74A2, 0x74A8, 0x74B6), "MI308X"),
    0x74A5: "MI325X",
    **dict.fromkeys((0x75A0, 0x75B0), "MI350X"),
    **dict.fromkeys((0x75A3, 0x75B3), "MI355X"),
}
_AMD_FAILURE = "Driver not initialized (amdgpu"
_AMD_START = re.compile(rf"=+ Concise Info|{re.escape(_AMD_FAILURE)}")
_AMD_TEMPERATURE = re.compile(r"(\d{1,3}\.\d)\S{0,2}[Cc]\b")
_AMD_ROW = re.compile(
    r"(\d{1,3})\*?\s(.{10,300}?)\s(\d{1,3}%|N/A|Unsupported)\s+(\d{1,3}%|N/A|Unsupported)"
)
_AMD_ID = re.compile(r"0x([\da-fA-F]{4})\b")
_AMD_NAME = re.compile(r"(?:AMD )?(?:Instinct|Radeon) .{1,40}")
_AMD_POWER = re.compile(r"(\d{1,5}(?:\.\d)?)W\s*$")
_AMD_PARTITIONS = re.compile(r"\b[CDQT]PX\b")


class RocmTables(Tables[Inventory]):
    marks = (" Concise Info ", _AMD_FAILURE)

    def start_of(self, line: str) -> int | None:
        match = _AMD_START.search(line)
        return match.start() if match else None

    def is_end(self, line: str) -> bool:
        return "End of ROCm SMI Log" in line

    def parsed(self, draft: Draft, file: str) -> Iterator[Inventory]:
        if draft.lines[0].startswith(_AMD_FAILURE):
            yield Inventory((file,), (), "rocm-smi", failure=draft.lines[0][:200])
            return
        devices: list[ListedGpu] = []
        for line in draft.lines:
            if row := _AMD_ROW.fullmatch(line):
                devices.append(_amd_gpu(row))
            elif devices and _AMD_NAME.fullmatch(line):
                devices[-1] = replace(devices[-1], name=line)
            elif re.match(r"\d{1,3}\s", line):
                draft.unread.add(line)
        last = next(filter(None, reversed(draft.lines)))
        is_whole = last.startswith("=") or len(devices) % 8 == 0  # a paste may lack the frame
        yield from _inventories(devices, draft, file, "rocm-smi", is_whole=is_whole)


def _amd_gpu(row: re.Match[str]) -> ListedGpu:
    device_id, power = _AMD_ID.search(row[2]), _AMD_POWER.search(row[2])
    temperature = _AMD_TEMPERATURE.search(row[2])
    name = _AMD_NAMES.get(int(device_id[1], 16)) if device_id else None
    return ListedGpu(
        index=int(row[1]),
        name=name and f"AMD Instinct {name}",
        pci_id=device_id[0] if device_id else None,
        used_share=int(row[3][:-1]) / 100 if row[3].endswith("%") else None,
        power_limit_w=positive(power[1]) if power else None,
        is_partitioned=bool(_AMD_PARTITIONS.search(row[2])),
        temperature_c=float(temperature[1]) if temperature else None,
        utilization=int(row[4][:-1]) / 100 if row[4].endswith("%") else None,
    )
