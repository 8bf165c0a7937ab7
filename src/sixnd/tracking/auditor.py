"""`audit`: is this cluster as it was sold?"""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, get_args

from sixnd.errors import InputError
from sixnd.files import refuse_overwriting, write_atomically
from sixnd.hardware.machine import machine_for
from sixnd.measurements.devices import CUT, Inventory, model_of
from sixnd.measurements.formats.kernel_log import KernelLog
from sixnd.measurements.formats.lost_nodes import LAUNCHER
from sixnd.measurements.formats.nccl import CollectiveTest
from sixnd.measurements.formats.p2p import PeerTest
from sixnd.measurements.formats.perftest import PortTest
from sixnd.measurements.formats.probe import Probe
from sixnd.measurements.formats.sacct import Accounting
from sixnd.measurements.formats.topology import Topology
from sixnd.measurements.probing import probe_device
from sixnd.measurements.reading import (
    DIAGNOSTICS,
    Measurement,
    UnknownFormatError,
    read_with_unknown,
)
from sixnd.measurements.run_log import RunLog
from sixnd.measurements.source import Progress
from sixnd.messages import Message
from sixnd.records import Record
from sixnd.tracking.checklist import ChecklistItem, checklist
from sixnd.tracking.device_checks import (
    check_faults,
    check_inventory,
    check_kernel_log,
    check_probe,
)
from sixnd.tracking.diagnosed import Diagnosed, diagnosed, merged
from sixnd.tracking.findings import Expected, Finding, Status, listed, undecided
from sixnd.tracking.link_checks import check_against_peers, check_collective
from sixnd.tracking.options import File, PlanSource, TrackOptions, plan_among, track_options
from sixnd.tracking.peer_checks import check_peers, check_port, check_topology
from sixnd.units import counted

# The name and the checks of each kind of diagnostic.
_KINDS: dict[type, tuple[str, Callable[[Any, Expected], Iterator[Finding]]]] = {
    Inventory: ("nvidia-smi", check_inventory),
    Topology: ("nvidia-smi topo", check_topology),
    CollectiveTest: ("nccl-tests", check_collective),
    PeerTest: ("p2pBandwidthLatencyTest", check_peers),
    PortTest: ("perftest", check_port),
    KernelLog: ("kernel log", check_kernel_log),
    Probe: ("probe", check_probe),
}


@dataclass(frozen=True)
class Result:
    file: str
    kind: str
    measured: Diagnosed


@dataclass(frozen=True, kw_only=True)
class AuditReport(Record):
    passed: bool | None  # None if nothing failed, but something measured could not be judged
    not_measured: tuple[str, ...] = ()  # what no file speaks of
    unread_lines: int = 0
    expected_gpu: str | None
    measured: Diagnosed  # of the first file of each kind
    results: tuple[Result, ...]
    findings: tuple[Finding, ...]  # the gravest first
    checklist: tuple[ChecklistItem, ...]
    notes: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        """Where GPUs differ, each one's memory is also given as "total_gib[position]"."""
        content = super().to_dict()
        if isinstance(totals := self.measured.total_gib, tuple):
            content["measured"] |= {f"total_gib[{at}]": gib for at, gib in enumerate(totals)}
        return content


def audit(
    *files: File,
    plan: PlanSource = None,
    phase: str | None = None,
    probe: bool = False,
    output: File | None = None,
    **inputs: Any,
) -> AuditReport:
    """Hold diagnostics against the catalogue and a plan: `audit("nccl.txt", gpu="h100")`.

    With no file, give the acceptance checklist. `probe` measures the local device through torch,
    and saves the result to `output` if that is given.
    """
    return audit_files(files, plan, phase, inputs, probe=probe, output=output)


def audit_files(
    files: Sequence[File],
    plan: PlanSource,
    phase: str | None,
    inputs: Mapping[str, Any],
    *,
    probe: bool,
    output: File | None,
    progress: Progress | None = None,
) -> AuditReport:
    paths, plan = plan_among(files, plan)
    options = track_options(plan, phase, inputs, always_plan=True)
    expected = _expected(options)
    if output is not None:
        if not probe:
            raise InputError(
                Message("{--output} is where {--probe} saves its result. Add {--probe}."), "output"
            )
        read = (Path(each) for each in (*paths, plan) if isinstance(each, str | os.PathLike))
        refuse_overwriting(Path(output), *read)
    if not (paths or probe or expected.sold):
        raise InputError(
            Message(
                "name diagnostics to check, or give {--plan} or {--gpu} for the acceptance "
                "checklist, or {--probe} to measure this machine."
            )
        )
    found, unknown = _read(paths, progress) if paths else ([], [])
    runs = [each for each in found if _is_of_training(each)]
    if runs and len(runs) == len(found):
        raise InputError(f"{runs[0].files[0]} is about a training run. Give it to `sixnd track`.")
    if probe:
        found.append(_probed(output))

    expected = replace(expected, named=tuple({name for each in found for name in _gpu_names(each)}))
    findings = [finding for each in found for finding in _findings(each, expected)]
    findings += check_against_peers([each for each in found if isinstance(each, CollectiveTest)])
    findings += _mixed_nodes(found, expected)
    findings += [undecided("File", f"{error.reason}.") for error in unknown]
    results = tuple(
        Result(each.files[0], _kind(each), diagnosed(each))
        for each in found
        if not isinstance(each, RunLog | Accounting | KernelLog) and _kind(each) != LAUNCHER
    )
    notes = [note for each in found if each not in runs for note in each.notes]
    notes += [f"{each.files[0]} is about a training run, for `sixnd track`." for each in runs]
    items: tuple[ChecklistItem, ...] = ()
    if expected.sold and not found:
        items = checklist(expected.sold, expected.gpus, options.plan)
        if not options.plan:
            notes.append(
                Message("Give {--plan}, or {--model}, for the marks of speed, saving and recovery.")
            )
    return AuditReport(
        passed=_verdict(findings),
        not_measured=_not_measured(found, expected) if found else (),
        unread_lines=sum(getattr(each, "unread_lines", 0) for each in found if each not in runs),
        expected_gpu=expected.sold.gpu.name if expected.sold else None,
        measured=merged((result.kind, result.measured) for result in results),
        results=results,
        findings=tuple(sorted(findings, key=lambda each: get_args(Status).index(each.status))),
        checklist=items,
        notes=tuple(dict.fromkeys((*notes, *options.notes))),
    )


def _read(
    paths: Sequence[File], progress: Progress | None
) -> tuple[list[Measurement], list[UnknownFormatError]]:
    try:
        return read_with_unknown(paths, progress)
    except UnknownFormatError as error:
        raise UnknownFormatError(error.reason, f" `sixnd audit` reads {DIAGNOSTICS}.") from None


def _gpu_names(found: Measurement) -> Sequence[str]:
    if isinstance(found, Inventory):
        return [device.name for device in found.devices if device.name]
    return found.gpu_names if isinstance(found, CollectiveTest | PeerTest) else ()


def _kind(found: Measurement) -> str:
    return found.tool if isinstance(found, Inventory) else _KINDS[type(found)][0]


def _verdict(findings: Sequence[Finding]) -> bool | None:
    statuses = {finding.status for finding in findings} - {"unchecked"}
    if "fail" in statuses:
        return False
    return True if statuses and not any(each.inconclusive for each in findings) else None


def _not_measured(found: Sequence[Measurement], expected: Expected) -> tuple[str, ...]:
    kinds = set(map(type, found))
    tests = [each for each in found if isinstance(each, CollectiveTest)]
    gpus, per_node = expected.gpus, expected.sold.gpus_per_node if expected.sold else 1
    is_covered = {
        "GPU memory": any(_gives_memory(each) for each in found),
        "GPU speed": Probe in kinds,
        "link rates": PeerTest in kinds or bool(tests) or gpus == 1,
        "the network": PortTest in kinds
        or any((test.nodes or 1) > 1 for test in tests)
        or bool(gpus and gpus <= per_node),
        "the kernel log": KernelLog in kinds
        or any(isinstance(each, RunLog) and not _is_of_training(each) for each in found),
    }
    return tuple(topic for topic, covered in is_covered.items() if not covered)


def _gives_memory(found: Measurement) -> bool:
    if isinstance(found, Inventory):
        return any(device.total_mib for device in found.devices)
    return isinstance(found, Probe) and found.device != "cpu"


def _expected(options: TrackOptions) -> Expected:
    scenario = options.scenario
    installation: dict[str, Any] = {
        "gpus_per_node": scenario.gpus_per_node,
        "domain_size": scenario.domain_size,
        "nic_gbps": scenario.nic_gbps,
        "memory_bytes": scenario.gpu_memory,
        "oversubscription": scenario.oversubscription,
    }
    sold = machine_for(scenario.accelerator(), **installation) if options.names_gpu else None
    gpus = options.plan.cluster.gpus if options.plan else scenario.gpus
    return Expected(sold, installation, options.plan, gpus)


def _is_of_training(found: Measurement) -> bool:
    """A log counts as a diagnostic only for the Xid errors in it."""
    if isinstance(found, RunLog):
        return not any(check_faults(found))
    return isinstance(found, Accounting)


def _probed(output: File | None) -> Probe:
    result = probe_device()
    if output is None:
        return replace(result, files=("this machine",))
    write_atomically(Path(output), result.to_json() + "\n")
    saved = Message(
        "The probe is saved in {}, which {--calibration} and `sixnd audit` read.", output
    )
    return replace(result, files=(os.fspath(output),), notes=(saved,))


def _findings(found: Measurement, expected: Expected) -> Iterator[Finding]:
    if isinstance(found, Accounting):
        return
    if isinstance(found, RunLog):
        findings = list(check_faults(found))
    else:
        findings = list(_KINDS[type(found)][1](found, expected))
        if unread := getattr(found, "unread_lines", 0):
            findings.append(undecided("Rows", f"{counted(unread, 'row')} could not be read."))
    for finding in findings:
        yield replace(finding, file=listed(found.files))


def _mixed_nodes(found: Sequence[Measurement], expected: Expected) -> Iterator[Finding]:
    """With no part to expect, nodes must at least agree with each other."""
    files_of: dict[str, list[str]] = {}
    for node in found:
        names = set(_gpu_names(node)) if isinstance(node, Inventory) else set()
        if len(names) == 1 and (name := names.pop()) and not name.endswith(CUT):
            files_of.setdefault(model_of(name), []).append(node.files[0])
    if len(files_of) > 1 and not expected.sold:
        usual, *others = sorted(files_of, key=lambda model: -len(files_of[model]))
        for model in others:
            message = f"{model}, where other nodes have the {usual}."
            yield Finding("fail", "Part", message, file=listed(files_of[model]))
