"""What makes two runs alike. Nothing here knows a run's id, group or source, or a model's name."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from math import log2
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from sixnd.job.job import Job, Layout
from sixnd.step.inputs.layouts import Bools, Floats, Ints

# What a difference counts for: a change of category, a year, or a doubling of a size. The weights
# are judgements. Runs at a distance of 1 are close relatives, and at 5 they share little.
JOB_WEIGHTS = {
    "gpu": 0.5,
    "vendor": 2.0,
    "peak": 1.0,
    "framework": 1.5,
    "year": 0.5,
    "bits": 0.5,
    "precision": 0.25,
    "attention": 1.0,
    "method": 2.0,
    "optimizer_offload": 2.0,
    "moe": 2.0,
    "params": 0.125,
    "active_params": 0.125,
    "seq_len": 0.25,
    "gpus": 0.125,
}
LAYOUT_WEIGHTS = {
    "tp": 0.5,
    "pp": 0.25,
    "vp": 0.125,
    "cp": 0.5,
    "ep": 0.25,
    "micro_batch": 0.5,
    "micro_batches": 0.125,
    "zero": 0.5,
    "recompute": 0.5,
    "compile": 1.0,
    "cuda_graphs": 0.5,
    "routing": 0.5,
    "dispatcher": 0.5,
}
_BITS = {"fp32": 32, "bf16": 16, "fp16": 16, "fp8": 8, "mxfp8": 8, "nvfp4": 4}


def job_traits(job: Job, gpus: int) -> dict[str, Any]:
    """Sizes are given as their logarithm to base 2."""
    model, gpu = job.architecture, job.machine.gpu
    software = job.software
    return {
        "gpu": gpu.id,
        "vendor": gpu.vendor,
        "peak": log2(gpu.bf16_tflops),
        "framework": job.framework.name,
        "year": software.year,
        "bits": log2(_BITS[software.precision]),
        "precision": software.precision,
        "attention": software.attention,
        "method": job.method.name,
        "moe": float(model.is_moe),
        "params": log2(model.params),
        "active_params": log2(model.active_params),
        "seq_len": log2(job.seq_len),
        "gpus": log2(gpus),
        "shape": f"{len(model.blocks)} x {model.hidden}, {model.params:.1e}",
        "provisional": float(gpu.provisional),
        "topology": gpu.topology,
        "schedule": software.pipeline_schedule,
        "optimizer_offload": float(software.optimizer_offload),
    }


def run_traits(job: Job, layout: Layout) -> dict[str, Any]:
    """The job's traits, with those of its layout and settings."""
    sizes = ("tp", "pp", "vp", "cp", "ep", "micro_batch")
    settings = ("compile", "cuda_graphs", "routing", "dispatcher")
    per_replica = layout.global_batch * layout.tp * layout.pp * layout.cp / layout.gpus
    return (
        job_traits(job, layout.gpus)
        | {name: log2(getattr(layout, name)) for name in sizes}
        | {name: str(getattr(job.software, name)) for name in settings}
        | {
            "micro_batches": log2(per_replica / layout.micro_batch),
            "zero": float(layout.zero == 3),
            "recompute": layout.recompute,
        }
    )


@dataclass(frozen=True, eq=False)
class Traits:
    """The traits of many runs, a column for each."""

    columns: Mapping[str, NDArray[Any]]

    @classmethod
    def of(cls, rows: Iterable[Mapping[str, Any]]) -> Self:
        listed = list(rows)
        return cls({name: np.array([row[name] for row in listed]) for name in listed[0]})

    def __len__(self) -> int:
        return len(self["gpus"])

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self.columns[name]

    def take(self, which: Ints | Bools | slice) -> Self:
        return type(self)({name: column[which] for name, column in self.columns.items()})

    def distance(self, others: "Traits", weights: Mapping[str, float] = JOB_WEIGHTS) -> Floats:
        """A row for each of these runs, with a column for each of the `others`."""
        total = np.zeros((len(self), len(others)))
        for name, weight in weights.items():
            mine, theirs = self[name][:, None], others[name][None, :]
            total += weight * (mine != theirs if mine.dtype.kind == "U" else abs(mine - theirs))
        return total
