"""Any measurement from any file, recognised by its content. A new format is listed here."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TypeAlias

from sixnd.errors import InputError
from sixnd.measurements import faults
from sixnd.measurements.combine import run_logs
from sixnd.measurements.declared import Declared
from sixnd.measurements.devices import Inventory
from sixnd.measurements.formats import dashboards, deepspeed, megatron, nemo, torchtitan
from sixnd.measurements.formats.declarations import PLAIN, TRAINER
from sixnd.measurements.formats.events import Events, label_runs, starts_like_events
from sixnd.measurements.formats.kernel_log import KernelLog, KernelLogs
from sixnd.measurements.formats.lost_nodes import LostNodes
from sixnd.measurements.formats.megatron_progress import MegatronProgress
from sixnd.measurements.formats.mllog import MlLog
from sixnd.measurements.formats.nccl import CollectiveTest, NcclTests
from sixnd.measurements.formats.nvidia_smi import CsvTables, nvidia_smi
from sixnd.measurements.formats.p2p import PeerTest, PeerTests
from sixnd.measurements.formats.perftest import PortTest, PortTests
from sixnd.measurements.formats.probe import Probe, probe_file
from sixnd.measurements.formats.sacct import Accounting, joined, sacct
from sixnd.measurements.formats.smi_tables import NvidiaTables, RocmTables
from sixnd.measurements.formats.step_table import HOW_TO, step_table
from sixnd.measurements.formats.topology import Topologies, Topology
from sixnd.measurements.formats.trainer_console import BAR_MARKS, TrainerConsole
from sixnd.measurements.formats.trainer_state import trainer_state
from sixnd.measurements.run_log import RunLog
from sixnd.measurements.source import Progress, Source, files_of, is_folder, opened, uncoloured
from sixnd.measurements.text import Rules, Scanner, is_whole_record, scan
from sixnd.measurements.trace import Trace

Diagnostic: TypeAlias = (
    CollectiveTest | PeerTest | PortTest | Inventory | Topology | KernelLog | Probe
)
Measurement: TypeAlias = RunLog | Accounting | Diagnostic
Part: TypeAlias = Trace | Accounting | Diagnostic

# Formats that fill a file. Each looks at the start, and returns None if it is not its own.
DOCUMENTS: Sequence[Callable[[Source], Sequence[Part] | None]] = (
    probe_file,
    trainer_state,
    dashboards.tensorboard,
    dashboards.wandb_panel,
    dashboards.wandb_history,
    sacct,
    nvidia_smi,
    step_table,
)
# Programs whose progress lines lie among any others; within a family, the most exact first.
PROGRAMS: Sequence[Callable[[], Trace]] = (
    *(megatron.Megatron, megatron.BridgeRankZero),
    MegatronProgress,
    *(nemo.Nemo2, nemo.Nemo1),
    torchtitan.TorchTitan,
    *(partial(Declared, form) for form in PLAIN),
    TrainerConsole,
    *(deepspeed.DeepSpeed, deepspeed.MicroSteps),
    MlLog,
)
# Other output that may lie among any lines.
SCANNERS: Sequence[Callable[[], Scanner[Part]]] = (
    *(NcclTests, PeerTests, PortTests),
    *(CsvTables, NvidiaTables, RocmTables, Topologies, KernelLogs),
)

LOG_SHOWS_WITHIN = 2**20  # characters
TABLE_ENDS_WITHIN = 2**14
RUN_FILES = (
    "logs of Megatron-LM and its forks, NeMo, TorchTitan, DeepSpeed, the Hugging Face Trainer, "
    f"{', '.join(form.program for form in PLAIN)} and MLPerf, trainer_state.json, TensorBoard "
    "events, W&B and TensorBoard CSV, and sacct -P"
)
DIAGNOSTICS = (
    "nvidia-smi (plain, CSV and topo -m), rocm-smi, nccl-tests, p2pBandwidthLatencyTest, "
    "ib_write_bw, kernel logs and probe files"
)
READABLE = f"{RUN_FILES}; and {DIAGNOSTICS}"


class UnknownFormatError(InputError):
    """The file can be read, but holds no measurement. `reason` is a clause that names it."""

    def __init__(self, reason: str, advice: str = "") -> None:
        super().__init__(f"{reason}.{advice}")
        self.reason = reason


class Lines:
    """Every reader of lines at once."""

    def __init__(self) -> None:
        self._scanners = [_Programs(), *(make() for make in SCANNERS)]
        self._lost = LostNodes()
        self._first: Sequence[Inventory] | None = None

    def read(self, source: Source) -> None:
        if self._first is None:  # job scripts often print nvidia-smi's CSV first, with no header
            self._first = ()
            with suppress(InputError):
                self._first = nvidia_smi(source.start(TABLE_ENDS_WITHIN)) or ()
        scan(source, [*self._scanners, self._lost])

    def parts(self, source: Source) -> list[Part]:
        found = [part for scanner in self._scanners for part in scanner.finish(source)]
        if found and not any(isinstance(part, Inventory) and part.devices for part in found):
            found = [*(self._first or ()), *found]
        # Training logs and journals have such lines for other reasons.
        is_told = any(
            isinstance(part, Trace | KernelLog) or getattr(part, "failure", None) for part in found
        )
        return found if is_told or not found else [*found, *self._lost.finish(source)]


# These can go on reading a file that grows. `parts` ends their reading.
Stream: TypeAlias = Lines | Events


def read_measurements(
    *files: str | os.PathLike[str], progress: Progress | None = None
) -> tuple[Measurement, ...]:
    """What the files hold. Logs given together are one run, and sacct dumps one account."""
    found, unknown = read_with_unknown(files, progress)
    if unknown:  # as the logs of the nodes that print nothing are
        more = f" So were {len(unknown) - 1} more files." if unknown[1:] else ""
        note = f"{unknown[0].reason}, and was left out.{more}"
        found[0] = replace(found[0], notes=(*found[0].notes, note))
    return tuple(found)


def read_with_unknown(
    names: Iterable[str | os.PathLike[str]], progress: Progress | None = None
) -> tuple[list[Measurement], list[UnknownFormatError]]:
    """The measurements, and an error for each file that holds none. If none does, it is raised."""
    unknown: list[UnknownFormatError] = []
    seen: set[str] = set()

    def read(file: str) -> list[Part]:
        if file in seen:
            return []
        seen.add(file)
        try:
            with opened(file, progress) as source:
                return parts_of(source)
        except UnknownFormatError as error:
            unknown.append(error)
            return []

    listed = {os.fspath(name): files_of(os.fspath(name)) for name in names}
    if found := measurements_in(listed, read):
        return found, unknown
    raise unknown[0]


def measurements_in(
    listed: Mapping[str, Sequence[str]], read: Callable[[str], list[Part]]
) -> list[Measurement]:
    """`listed` has the files that each name stands for."""
    parts: list[Part] = []
    for name, files in listed.items():
        own = [part for file in files for part in read(file)]
        if is_folder(name):
            label_runs([part for part in own if isinstance(part, Trace)], name)
        parts += own
    accounts = [part for part in parts if isinstance(part, Accounting)]
    return [
        *run_logs([part for part in parts if isinstance(part, Trace)]),
        *([joined(accounts)] if accounts else []),
        *(part for part in parts if not isinstance(part, Trace | Accounting)),
    ]


def stream_for(source: Source) -> Stream | None:
    """None if the file's start shows neither events nor a log."""
    if starts_like_events(source):
        return Events()
    start, lines = source.start(LOG_SHOWS_WITHIN), Lines()
    lines.read(start)
    parts = lines.parts(start)
    is_log = any(not isinstance(part, Trace) or part.windows or part.has_facts for part in parts)
    return Lines() if is_log else None


def document_parts(source: Source) -> list[Part] | None:
    parts = next((found for read in DOCUMENTS if (found := read(source)) is not None), None)
    if parts is None:
        return None
    if all(isinstance(part, Trace) and not part.windows for part in parts):
        raise UnknownFormatError(f"{source.name} has no row with a step")
    return [part for part in parts if not isinstance(part, Trace) or part.windows]


def parts_of(source: Source) -> list[Part]:
    if not source.head.strip():
        raise UnknownFormatError(f"{source.name} is empty")
    stream = stream_for(source)
    parts = None if stream else document_parts(source)
    if parts is None:
        stream = stream or Lines()
        stream.read(source)
        parts = [*stream.parts(source)]
    if parts:
        return with_origin(parts, source)
    if isinstance(stream, Events):
        raise UnknownFormatError(f"{source.name} holds no scalar of a training run")
    what = "is not a text file" if "\0" in source.head else "holds no measurement"
    advice = "".join(f"\n{note}" for note in source.notes)
    raise UnknownFormatError(f"{source.name} {what}", f" sixnd reads {READABLE}.{advice}\n{HOW_TO}")


def with_origin(parts: Sequence[Part], source: Source) -> list[Part]:
    """The parts, with their file's name and notes."""
    for part in parts:
        if isinstance(part, Trace):
            unread = part.unread.notes(source.name, f"steps of {part.program}")
            part.file, part.notes = source.name, [*unread, *part.notes, *source.notes]
    return [
        part if isinstance(part, Trace) else replace(part, notes=(*part.notes, *source.notes))
        for part in parts
    ]


class _Programs:
    """Every program's reader at once, since a log may name its program late or never."""

    def __init__(self) -> None:
        self._traces = [program() for program in PROGRAMS]
        self.marks = {mark for trace in self._traces for mark in trace.rules()}

    def rules(self, found: Set[str]) -> list[Rules]:
        return [trace.rules() for trace in self._traces]

    def finish(self, source: Source) -> list[Trace]:
        for trace in self._traces:
            trace.read_tail(uncoloured(source.tail))
            trace.close()
        described = [trace for trace in self._traces if trace.has_facts and not trace.is_guess]
        # Programs built on the Trainer print its start-up lines, which alone show only that.
        described.sort(
            key=lambda trace: isinstance(trace, Declared) and trace.family == TRAINER.family
        )
        stepped = [trace for trace in self._traces if trace.windows and not trace.is_guess]
        if not (stepped or any(trace.family != "deepspeed" for trace in described)):
            stepped = [trace for trace in self._traces if trace.windows]
        by_family = {trace.family: trace for trace in reversed(stepped)}
        rivals = [trace for trace in by_family.values() if trace.inside not in by_family]
        if not rivals:
            closest = max(self._traces, key=lambda trace: trace.unread.count)
            # Any program can crash, and one that is not known needs the advice on a CSV.
            faulty = [t for t in self._traces if {f.cause for f in t.faults.values()} - {"crash"}]
            found = (described or faulty)[:1]
            if closest not in found:
                source.notes += closest.unread.notes(source.name, f"steps of {closest.program}")
            return found
        main = max(rivals, key=lambda trace: trace.windows)
        source.notes += [
            f"{source.name} also holds steps of {trace.program}, which are left out."
            for trace in rivals
            if trace is not main
        ]
        marks = main.rules().keys() - {*faults.MARKS, *BAR_MARKS}
        if any(mark in source.tail for mark in marks) and not is_whole_record(source.tail):
            source.notes.append(f"The last line of {source.name} has no end, and is left out.")
        return [main, *[trace for trace in described if trace.family == main.inside][:1]]
