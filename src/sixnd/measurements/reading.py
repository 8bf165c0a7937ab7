"""Any measurement from any file, recognised by its content. A new format is listed here."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TypeAlias

from sixnd.errors import InputError
from sixnd.measurements import faults
from sixnd.measurements.combine import run_logs
from sixnd.measurements.formats import dashboards, deepspeed, megatron, nemo, torchtitan
from sixnd.measurements.formats.megatron_progress import MegatronProgress
from sixnd.measurements.formats.nccl import CollectiveTest, NcclTests
from sixnd.measurements.formats.nvidia_smi import Inventory, nvidia_smi
from sixnd.measurements.formats.p2p import PeerTest, PeerTests
from sixnd.measurements.formats.probe import Probe, probe_file
from sixnd.measurements.formats.sacct import Accounting, joined, sacct
from sixnd.measurements.formats.trainer_state import trainer_state
from sixnd.measurements.run_log import RunLog
from sixnd.measurements.source import Progress, Source, opened
from sixnd.measurements.text import Rules, Scanner, scan
from sixnd.measurements.trace import Trace

Diagnostic: TypeAlias = CollectiveTest | PeerTest | Inventory | Probe
Measurement: TypeAlias = RunLog | Accounting | Diagnostic
_Part: TypeAlias = Trace | Accounting | Diagnostic

# Formats that fill a file. Each looks at the start, and returns None if it is not its own.
DOCUMENTS: Sequence[Callable[[Source], Sequence[_Part] | None]] = (
    probe_file,
    trainer_state,
    dashboards.tensorboard,
    dashboards.wandb_panel,
    dashboards.wandb_history,
    sacct,
    nvidia_smi,
)
# Programs whose progress lines lie among any others; within a family, the most exact first.
PROGRAMS: Sequence[type[Trace]] = (
    *(megatron.Megatron, megatron.BridgeRankZero),
    MegatronProgress,
    *(nemo.Nemo2, nemo.Nemo1),
    torchtitan.TorchTitan,
    *(deepspeed.DeepSpeed, deepspeed.MicroSteps),
)
# Other output that may lie among any lines.
SCANNERS: Sequence[Callable[[], Scanner[_Part]]] = (NcclTests, PeerTests)

LOG_SHOWS_WITHIN = 2**20  # characters
TABLE_ENDS_WITHIN = 2**14
READABLE = (
    "logs of Megatron-LM, Megatron-Bridge, NeMo, TorchTitan and DeepSpeed, trainer_state.json, "
    "W&B and TensorBoard CSV, sacct -P, kernel logs with Xid errors, nvidia-smi CSV, nccl-tests, "
    "p2pBandwidthLatencyTest and probe files"
)


class UnknownFormatError(InputError):
    """The file can be read, but holds no measurement."""


def read_measurements(
    *files: str | os.PathLike[str], progress: Progress | None = None
) -> tuple[Measurement, ...]:
    """What the files hold. Logs given together are one run, and sacct dumps one account."""
    parts: list[_Part] = []
    unknown: list[UnknownFormatError] = []
    for file in dict.fromkeys(files):
        try:
            with opened(file, progress) as source:
                parts += _parts_of(source)
        except UnknownFormatError as error:
            unknown.append(error)
    if unknown and not parts:
        raise unknown[0]
    accounts = [part for part in parts if isinstance(part, Accounting)]
    found: list[Measurement] = [
        *run_logs([part for part in parts if isinstance(part, Trace)]),
        *([joined(accounts)] if accounts else []),
        *(part for part in parts if not isinstance(part, Trace | Accounting)),
    ]
    if unknown:  # as the logs of the nodes that print nothing are
        more = f" So were {len(unknown) - 1} more files." if unknown[1:] else ""
        note = f"{str(unknown[0]).partition('. ')[0].rstrip('.')}, and was left out.{more}"
        found[0] = replace(found[0], notes=(*found[0].notes, note))
    return tuple(found)


def _parts_of(source: Source) -> list[_Part]:
    if not source.head.strip():
        raise UnknownFormatError(f"{source.name} is empty.")
    parts = _of_a_log(source) if _starts_like_a_log(source) else _of_a_document(source)
    if not parts:
        what = "is not a text file" if "\0" in source.head else "holds no measurement"
        raise UnknownFormatError(f"{source.name} {what}. sixnd reads {READABLE}.")
    for part in parts:
        if isinstance(part, Trace):
            part.file, part.notes = source.name, [*part.notes, *source.notes]
    return [
        part if isinstance(part, Trace) else replace(part, notes=(*part.notes, *source.notes))
        for part in parts
    ]


def _starts_like_a_log(source: Source) -> bool:
    """Job scripts often print nvidia-smi's or Slurm's tables first; the file is a log still."""
    start = source.start(LOG_SHOWS_WITHIN)
    return any(
        not isinstance(part, Trace) or part.windows or part.has_facts for part in _scanned(start)
    )


def _of_a_log(source: Source) -> list[_Part]:
    nodes: Sequence[_Part] | None = None
    with suppress(InputError):
        nodes = nvidia_smi(source.start(TABLE_ENDS_WITHIN))
    return [*(nodes or ()), *_scanned(source)]


def _of_a_document(source: Source) -> list[_Part]:
    parts = next((found for read in DOCUMENTS if (found := read(source)) is not None), None)
    if parts is None:
        return _scanned(source)
    if all(isinstance(part, Trace) and not part.windows for part in parts):
        raise UnknownFormatError(f"{source.name} has no row with a step.")
    return [part for part in parts if not isinstance(part, Trace) or part.windows]


def _scanned(source: Source) -> list[_Part]:
    scanners = [_Programs(), *(make() for make in SCANNERS)]
    scan(source, scanners)
    return [part for scanner in scanners for part in scanner.finish(source)]


class _Programs:
    """Every program's reader at once, since a log may name its program late or never."""

    def __init__(self) -> None:
        self._traces = [program() for program in PROGRAMS]

    def rules(self, block: str) -> list[Rules]:
        return [trace.rules() for trace in self._traces]

    def finish(self, source: Source) -> list[Trace]:
        for trace in self._traces:
            trace.read_fault(source.tail)  # each of these patterns proves its own end
            trace.close()
        by_family = {trace.family: trace for trace in reversed(self._traces) if trace.windows}
        rivals = [trace for trace in by_family.values() if trace.inside not in by_family]
        described = [trace for trace in self._traces if trace.has_facts]
        if not rivals:
            return (described or [trace for trace in self._traces if trace.faults])[:1]
        main = max(rivals, key=lambda trace: trace.windows)
        source.notes += [
            f"{source.name} also holds steps of {trace.program}, which are left out."
            for trace in rivals
            if trace is not main
        ]
        if any(mark in source.tail for mark in main.rules().keys() - set(faults.MARKS)):
            source.notes.append(f"The last line of {source.name} has no end, and is left out.")
        return [main, *[trace for trace in described if trace.family == main.inside][:1]]
