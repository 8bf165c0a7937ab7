"""The one way from what flags, a plan file, a log or a table row say to a Job."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from sixnd.architecture.blocks import Architecture
from sixnd.frameworks.megatron import DEEPEP_PEERS
from sixnd.frameworks.registry import FRAMEWORKS, default_framework
from sixnd.hardware.accelerators import Accelerator
from sixnd.hardware.machine import Machine
from sixnd.job.framework import Framework
from sixnd.job.job import Job, Layout
from sixnd.job.methods import METHODS, Method
from sixnd.job.optimizers import ADAMW, OPTIMIZERS
from sixnd.job.software import FLOAT_BYTES, HALF_BYTES, Software
from sixnd.scenario.layout import LayoutConstraints, SoftwareInputs
from sixnd.scenario.tuning import TuningInputs

SIZES = ("gpus", "seq_len", "global_batch")
SOFTWARE = (*SoftwareInputs.model_fields, *TuningInputs.model_fields)
SETTINGS = (*SIZES, *LayoutConstraints.model_fields, *SOFTWARE)
_OF_A_FRAMEWORK = SoftwareInputs.model_fields.keys() - {"year"}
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


def resolve(*specs: JobSpec) -> Job:
    """The job that the specs describe. Its framework's release fills in what they leave open."""
    architecture = next(spec.architecture for spec in specs if spec.architecture)
    settings = merged(*specs, JobSpec(dict(architecture.settings)))
    machine = next(spec.machine for spec in specs if spec.machine)
    given = {name: settings[name] for name in SOFTWARE if name in settings}
    method, gpu = METHODS[given.get("method", "full")], machine.gpu
    is_fine_tune = (
        given.get("objective", "sft" if method.trains_adapters else "pretrain") != "pretrain"
    )
    framework = FRAMEWORKS[given.get("framework") or default_framework(gpu, is_fine_tune)]
    releases = framework.releases_until(given.get("year"))
    chosen = {name: given[name] for name in given.keys() - {"framework", "method", "optimizer"}}
    software = Software(
        **{name: value for each in releases for name, value in each.defaults.items()}
    )
    if settings.get("recompute") == "none":  # what is offloaded by default are checkpoints
        chosen.setdefault("activation_offload", False)
    if framework.backends:
        chosen.setdefault("backend", _backend_for(settings))
        software = replace(software, **framework.backends[chosen["backend"]])
    else:
        chosen.pop("backend", None)  # it has only its own
    for implied in (_by_method, _by_gpu, _by_precision, _by_weights):
        so_far = replace(software, **chosen)
        software = replace(so_far, **implied(so_far, method, gpu) | chosen)
    if not method.trains_adapters:  # a quantized checkpoint is dequantized to be trained whole
        software = replace(software, frozen_dtype=Software.frozen_dtype)
    if not architecture.is_moe:
        software = replace(software, dispatcher=Software.dispatcher)
    if "bf16" in gpu.lacks and software.precision == "bf16":
        software = replace(software, precision="fp16")
    gpu.peak_tflops(software.precision)  # refuses a precision that the part lacks
    return Job(
        architecture=architecture,
        machine=machine,
        seq_len=settings.get("seq_len") or _default_seq_len(framework, architecture, software),
        framework=framework,
        release=releases[-1],
        method=method,
        optimizer=OPTIMIZERS[given.get("optimizer", ADAMW.name)],
        software=software,
        given=tuple(given.items()),
        pins=tuple((name, settings[name]) for name in ("zero", "recompute") if name in settings),
    )


def spec_of(job: Job) -> JobSpec:
    """What the job was resolved from."""
    return JobSpec({**dict(job.given), "seq_len": job.seq_len}, job.architecture, job.machine)


def changed(job: Job, **changes: Any) -> Job:
    """The job with other settings, and with the defaults that follow from those."""
    spec = spec_of(job)
    return resolve(replace(spec, settings={**spec.settings, **dict(job.pins), **changes}))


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


def _default_seq_len(framework: Framework, model: Architecture, software: Software) -> int:
    """Long enough that few examples are cut."""
    usual = framework.default_seq_len or model.default_seq_len
    return max(usual, 2 ** math.ceil(math.log2(2 * (software.mean_len or 1))))


def _backend_for(settings: Mapping[str, Any]) -> str:
    zero = settings.get("zero")
    if zero == 1 or (
        zero != 0 and (settings.get("optimizer_offload") or settings.get("param_offload"))
    ):
        return "deepspeed"
    return "fsdp" if zero else "ddp"


# Each of these gives the defaults that follow from the settings before it.


def _by_method(software: Software, method: Method, gpu: Accelerator) -> dict[str, Any]:
    if not method.trains_adapters:
        return {}
    implied: dict[str, Any] = {"objective": "sft"}
    if not software.master_copy:
        implied["weight_dtype"] = software.adapter_dtype
    return implied | ({"frozen_dtype": method.frozen_dtype} if method.frozen_dtype else {})


def _by_gpu(software: Software, method: Method, gpu: Accelerator) -> dict[str, Any]:
    implied: dict[str, Any] = {}
    if gpu.topology == "pcie":  # overlap writes into a peer's memory, which cards do poorly
        implied["tp_overlap"] = False
    if gpu.vendor not in ("NVIDIA", "AMD") or not gpu.fp8_tflops or gpu.topology == "pcie":
        implied["dispatcher"] = "alltoall"
    if gpu.domain_size < DEEPEP_PEERS:
        implied["dispatcher"] = "alltoall"
    if "bf16" in gpu.lacks:
        implied["precision"] = "fp16"
    return implied


def _by_precision(software: Software, method: Method, gpu: Accelerator) -> dict[str, Any]:
    if software.precision == "fp32":
        frozen = software.frozen_dtype if software.is_quantized else "fp32"
        return {"weight_dtype": "fp32", "frozen_dtype": frozen, "upcast": "all", "autocast": False}
    if software.precision != "fp16" and "bf16" not in gpu.lacks:
        return {}
    # FP16 is too coarse to train alone.
    return {"grad_bytes": HALF_BYTES} if software.master_copy else {"weight_dtype": "mixed"}


def _by_weights(software: Software, method: Method, gpu: Accelerator) -> dict[str, Any]:
    implied: dict[str, Any] = {}
    if software.weight_dtype == "bf16":
        implied["grad_bytes"] = HALF_BYTES
    elif software.weight_dtype == "fp32":
        implied["grad_bytes"] = FLOAT_BYTES
    elif software.backend == "deepspeed":
        implied["grad_bytes"] = HALF_BYTES
    if software.compile and software.compiles_loss and software.loss_kernel == "plain":
        implied["loss_kernel"] = "fused"
    if software.param_offload:
        implied["optimizer_offload"] = True
    return implied
