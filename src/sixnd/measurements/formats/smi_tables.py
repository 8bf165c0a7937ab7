"""The tables that plain `nvidia-smi` and `rocm-smi` print."""

import re
from dataclasses import replace

from sixnd.measurements.devices import Inventory, ListedGpu, completed_name
from sixnd.measurements.tabular import Draft, Tables
from sixnd.measurements.text import positive

_FAILURES = (
    "NVIDIA-SMI has failed",
    "Failed to initialize NVML",
    "Unable to determine the device handle",
    "No devices were found",
)
_START = re.compile(rf"\| *NVIDIA-SMI \d|{'|'.join(_FAILURES)}")
_HEADINGS = re.compile(r"\| *GPU +Name +Persistence-M")
_GPU = re.compile(
    r"\| *(\d{1,3}) +(\S.{0,60}?) +(?:On|Off|N/A|TCC|WDDM|ERR!) *\|"
    r" *[\dA-Fa-f]{4,8}:[^|]{1,40}\| *(\S{1,20}) *\|"
)
_BUS = re.compile(r"\| *[\dA-Fa-f]{4,8}:[\dA-Fa-f]{2}:")
_MEMORY = re.compile(r"\| *(\d{1,7})MiB / *(\d{1,7})MiB *\|")
_POWER = re.compile(r"/ *(\d{1,5})W *\|")


class NvidiaTables(Tables[Inventory]):
    marks = ("NVIDIA-SMI ", "Persistence-M", *_FAILURES[1:])

    def start_of(self, line: str) -> int | None:
        """A pasted table may lack its first line."""
        match = _START.search(line) or (not self.is_open(line) and _HEADINGS.search(line))
        return match.start() if match else None

    def is_end(self, line: str) -> bool:
        """The tables of MIG devices and processes have GPU numbers and MiB too."""
        return "Processes:" in line or "MIG devices:" in line

    def parsed(self, draft: Draft, file: str) -> Inventory | None:
        lines = draft.lines
        if lines[0].startswith(_FAILURES):
            return Inventory((file,), (), failure=lines[0][:200])
        devices = []
        for at, line in enumerate(lines):
            if head := _GPU.match(line):
                devices.append(_nvidia_gpu(head, lines[at + 1 : at + 3]))
            elif _BUS.search(line):
                draft.unread.add(line)
        if not (devices or draft.unread.count):
            return None
        frame = [line for line in lines if line.startswith(("|", "+"))]
        return Inventory(
            (file,),
            tuple({device.index: device for device in devices}.values()),
            is_cut_short=not (self.is_end(frame[-1]) or frame[-1].startswith("+")),
            unread_lines=draft.unread.count,
            notes=tuple(draft.unread.notes(file, "rows of nvidia-smi")),
        )


def _nvidia_gpu(head: re.Match[str], below: list[str]) -> ListedGpu:
    state, mode = [*below, "", ""][:2]
    memory, power = _MEMORY.search(state), _POWER.search(state)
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
    )


# By device id. Those before the MI300X are from pci.ids.
_AMD_NAMES = {
    0x738C: "MI100",
    0x7408: "MI250X",
    0x740C: "MI250X",
    0x740F: "MI210",
    0x74A1: "MI300X",
}
_AMD_START = re.compile(r"=+ Concise Info")
_AMD_ROW = re.compile(
    r"(\d{1,3})\*?\s(.{10,300}?)\s(\d{1,3}%|N/A|Unsupported)\s+(\d{1,3}%|N/A|Unsupported)"
)
_AMD_ID = re.compile(r"0x([\da-fA-F]{4})\b")
_AMD_NAME = re.compile(r"(?:AMD )?(?:Instinct|Radeon) .{1,40}")
_AMD_POWER = re.compile(r"(\d{1,5}(?:\.\d)?)W\s*$")
_AMD_PARTITIONS = re.compile(r"\b[CDQT]PX\b")


class RocmTables(Tables[Inventory]):
    marks = (" Concise Info ",)

    def start_of(self, line: str) -> int | None:
        match = _AMD_START.search(line)
        return match.start() if match else None

    def is_end(self, line: str) -> bool:
        return "End of ROCm SMI Log" in line

    def parsed(self, draft: Draft, file: str) -> Inventory | None:
        devices: list[ListedGpu] = []
        for line in draft.lines:
            if row := _AMD_ROW.fullmatch(line):
                devices.append(_amd_gpu(row))
            elif devices and _AMD_NAME.fullmatch(line):
                devices[-1] = replace(devices[-1], name=line)
            elif re.match(r"\d{1,3}\s", line):
                draft.unread.add(line)
        if not (devices or draft.unread.count):
            return None
        return Inventory(
            (file,),
            tuple({device.index: device for device in devices}.values()),
            tool="rocm-smi",
            unread_lines=draft.unread.count,
            notes=tuple(draft.unread.notes(file, "rows of rocm-smi")),
        )


def _amd_gpu(row: re.Match[str]) -> ListedGpu:
    device_id, power = _AMD_ID.search(row[2]), _AMD_POWER.search(row[2])
    name = _AMD_NAMES.get(int(device_id[1], 16)) if device_id else None
    return ListedGpu(
        index=int(row[1]),
        name=name and f"AMD Instinct {name}",
        pci_id=device_id[0] if device_id else None,
        used_share=int(row[3][:-1]) / 100 if row[3].endswith("%") else None,
        power_limit_w=positive(power[1]) if power else None,
        is_partitioned=bool(_AMD_PARTITIONS.search(row[2])),
    )
