"""`audit`: is this cluster as it was sold?"""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, get_args

from sixnd.errors import InputError
from sixnd.files import refuse_overwriting, write_atomically
from sixnd.hardware.find import find_accelerator
from sixnd.hardware.machine import machine_for
from sixnd.measurements.devices import model_of
from sixnd.measurements.formats.nccl import CollectiveTest
from sixnd.measurements.formats.nvidia_smi import Inventory
from sixnd.measurements.formats.p2p import PeerTest
from sixnd.measurements.formats.probe import Probe
from sixnd.measurements.formats.sacct import Accounting
from sixnd.measurements.probing import probe_device
from sixnd.measurements.reading import Measurement, read_measurements
from sixnd.measurements.run_log import RunLog
from sixnd.measurements.source import Progress
from sixnd.messages import Message
from sixnd.records import Record
from sixnd.tracking.checklist import ChecklistItem, checklist
from sixnd.tracking.device_checks import check_faults, check_inventory, check_probe
from sixnd.tracking.diagnosed import Diagnosed, diagnosed, merged
from sixnd.tracking.findings import Expected, Finding, Status, listed
from sixnd.tracking.link_checks import check_against_peers, check_collective, check_peers
from sixnd.tracking.options import File, PlanSource, TrackOptions, plan_among, track_options

_KINDS = {
    Inventory: "nvidia-smi",
    CollectiveTest: "nccl-tests",
    PeerTest: "p2pBandwidthLatencyTest",
    Probe: "probe",
}


@dataclass(frozen=True)
class Result:
    file: str
    kind: str
    measured: Diagnosed


@dataclass(frozen=True, kw_only=True)
class AuditReport(Record):
    passed: bool | None  # None if nothing could be checked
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
    found = list(read_measurements(*paths, progress=progress)) if paths else []
    runs = [each for each in found if _is_of_training(each)]
    if runs and len(runs) == len(found):
        raise InputError(f"{runs[0].files[0]} is about a training run. Give it to `sixnd track`.")
    if probe:
        found.append(_probed(output))

    findings = [finding for each in found for finding in _findings(each, expected)]
    findings += check_against_peers([each for each in found if isinstance(each, CollectiveTest)])
    findings += _mixed_nodes(found, expected)
    results = tuple(
        Result(each.files[0], _KINDS[type(each)], diagnosed(each))
        for each in found
        if not isinstance(each, RunLog | Accounting)
    )
    notes = [note for each in found if each not in runs for note in each.notes]
    notes += [f"{each.files[0]} is about a training run, for `sixnd track`." for each in runs]
    items: tuple[ChecklistItem, ...] = ()
    if expected.sold and not found:
        gpus = options.plan.cluster.gpus if options.plan else options.scenario.gpus
        items = checklist(expected.sold, gpus, options.plan)
        if not options.plan:
            notes.append(
                Message("Give {--plan}, or {--model}, for the marks of speed, saving and recovery.")
            )
    statuses = {finding.status for finding in findings} - {"unchecked"}
    return AuditReport(
        passed="fail" not in statuses if statuses else None,
        expected_gpu=expected.sold.gpu.name if expected.sold else None,
        measured=merged((result.kind, result.measured) for result in results),
        results=results,
        findings=tuple(sorted(findings, key=lambda each: get_args(Status).index(each.status))),
        checklist=items,
        notes=tuple(dict.fromkeys((*notes, *options.notes))),
    )


def _expected(options: TrackOptions) -> Expected:
    scenario = options.scenario
    installation: dict[str, Any] = {
        "gpus_per_node": scenario.gpus_per_node,
        "domain_size": scenario.domain_size,
        "nic_gbps": scenario.nic_gbps,
        "memory_bytes": scenario.gpu_memory,
        "oversubscription": scenario.oversubscription,
    }
    sold = (
        machine_for(find_accelerator(scenario.gpu), **installation) if options.names_gpu else None
    )
    return Expected(sold, installation, options.plan)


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
    match found:
        case Inventory():
            findings = check_inventory(found, expected)
        case CollectiveTest():
            findings = check_collective(found, expected)
        case PeerTest():
            findings = check_peers(found, expected)
        case Probe():
            findings = check_probe(found, expected)
        case RunLog():
            findings = check_faults(found)
        case Accounting():
            return
    for finding in findings:
        yield replace(finding, file=listed(found.files))


def _mixed_nodes(found: Sequence[Measurement], expected: Expected) -> Iterator[Finding]:
    """With no part to expect, nodes must at least agree with each other."""
    files_of: dict[str, list[str]] = {}
    for node in found:
        names = {device.name for device in node.devices} if isinstance(node, Inventory) else set()
        if len(names) == 1 and (name := names.pop()):
            files_of.setdefault(model_of(name), []).append(node.files[0])
    if len(files_of) > 1 and not expected.sold:
        usual, *others = sorted(files_of, key=lambda model: -len(files_of[model]))
        for model in others:
            message = f"{model}, where other nodes have the {usual}."
            yield Finding("fail", "Part", message, file=listed(files_of[model]))
