"""The one way from what flags, a plan file, a log or a table row say to a Job."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from sixnd.architecture.blocks import Architecture
from sixnd.frameworks.registry import FRAMEWORKS, default_framework
from sixnd.hardware.accelerators import Accelerator
from sixnd.hardware.machine import Machine
from sixnd.job.job import Job, Layout
from sixnd.job.methods import METHODS
from sixnd.job.optimizers import ADAMW
from sixnd.job.software import HALF_BYTES, Software
from sixnd.scenario.layout import LayoutConstraints, SoftwareInputs

SIZES = ("gpus", "seq_len", "global_batch")
SETTINGS = (*SIZES, *LayoutConstraints.model_fields, *SoftwareInputs.model_fields)
_ALWAYS_STATED = ("precision", "pipeline_schedule", "method", *LayoutConstraints.model_fields)


@dataclass(frozen=True)
class JobSpec:
    """What one source says, by the names of inputs.

    An `exhaustive` one, such as a log with its start-up lines, would have named any layout,
    precision or method but the default, so later sources cannot fill those in.
    """

    settings: Mapping[str, Any]
    architecture: Architecture | None = None
    machine: Machine | None = None
    exhaustive: bool = False


def merged(*specs: JobSpec) -> dict[str, Any]:
    """Earlier specs win. Software settings do not carry over from one framework to another."""
    settings: dict[str, Any] = {}
    closed: set[str] = set()
    for spec in specs:
        said = {
            name: spec.settings[name] for name in SETTINGS if spec.settings.get(name) is not None
        }
        if len({each["framework"] for each in (settings, said) if "framework" in each}) > 1:
            said = {name: said[name] for name in said.keys() - _OF_A_FRAMEWORK}
        settings = {name: said[name] for name in said.keys() - closed} | settings
        closed.update(_ALWAYS_STATED if spec.exhaustive else ())
    return settings


_OF_A_FRAMEWORK = SoftwareInputs.model_fields.keys() - {"year"}


def resolve(*specs: JobSpec) -> Job:
    """The job that the specs describe. Its framework's release fills in what they leave open."""
    settings = merged(*specs)
    architecture = next(spec.architecture for spec in specs if spec.architecture)
    machine = next(spec.machine for spec in specs if spec.machine)
    given = {name: settings[name] for name in SoftwareInputs.model_fields if name in settings}
    method, gpu = METHODS[given.get("method", "full")], machine.gpu
    framework = FRAMEWORKS[given.get("framework") or default_framework(gpu, method)]
    releases = framework.releases_until(given.get("year"))
    defaults = {name: value for release in releases for name, value in release.defaults.items()}
    chosen = {name: given[name] for name in given.keys() - {"framework", "method"}}
    software = Software(**defaults | _limited_by(gpu, architecture, given) | chosen)
    gpu.peak_tflops(software.precision)  # refuses a precision that the part lacks
    is_compiled = software.compile and software.compiles_loss and software.loss_kernel == "plain"
    if is_compiled and "loss_kernel" not in given:
        software = replace(software, loss_kernel="fused")
    return Job(
        architecture=architecture,
        machine=machine,
        seq_len=settings.get("seq_len") or architecture.default_seq_len,
        framework=framework,
        release=releases[-1],
        method=method,
        optimizer=ADAMW,
        software=software,
        given=tuple(given.items()),
    )


def spec_of(job: Job) -> JobSpec:
    """What the job was resolved from."""
    return JobSpec({**dict(job.given), "seq_len": job.seq_len}, job.architecture, job.machine)


def changed(job: Job, **changes: Any) -> Job:
    """The job with other settings, and with the defaults that follow from those."""
    spec = spec_of(job)
    return resolve(replace(spec, settings={**spec.settings, **changes}))


def constraints_in(settings: Mapping[str, Any]) -> LayoutConstraints:
    names = LayoutConstraints.model_fields
    return LayoutConstraints.model_construct(**{name: settings.get(name) for name in names})


def layout_as_run(job: Job, settings: Mapping[str, Any]) -> Layout:
    """The layout of a run that took place, whatever the rules say. Its gaps are the defaults."""
    can = job.framework.capabilities
    stated = {name: value for name, value in constraints_in(settings) if value is not None}
    tp, pp = stated.get("tp", 1), stated.get("pp", 1)
    usual = {
        "etp": tp if job.architecture.is_moe and stated.get("ep", 1) == 1 else 1,
        "zero": can.zero_stages[0],
        "shard_size": settings["gpus"] // (tp * pp),
        "sequence_parallel": tp > 1 and can.sequence_parallel,
    }
    return Layout(gpus=settings["gpus"], global_batch=settings["global_batch"], **usual | stated)


def _limited_by(gpu: Accelerator, model: Architecture, given: Mapping[str, Any]) -> dict[str, Any]:
    """Where a release's defaults cannot apply."""
    limits: dict[str, Any] = {}
    if gpu.topology == "pcie":  # overlap writes into a peer's memory, which cards do poorly
        limits["tp_overlap"] = False
    runs_deepep = gpu.vendor in ("NVIDIA", "AMD") and gpu.fp8_tflops and gpu.topology != "pcie"
    if not (model.is_moe and runs_deepep):
        limits["dispatcher"] = "alltoall"
    if given.get("precision") == "fp16":
        limits["grad_bytes"] = HALF_BYTES
    return limits
