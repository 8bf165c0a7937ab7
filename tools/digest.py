"""The digest of the evidence that a plan loads."""

import json
from collections.abc import Sequence
from dataclasses import asdict, fields
from typing import Any

import numpy as np

from sixnd.architecture.flops import FLOPS_PER_WEIGHT
from sixnd.evidence.published import PublishedRun
from sixnd.evidence.runs import Run, shipped_runs
from sixnd.evidence.similarity import job_traits
from sixnd.evidence.spread import Spread
from sixnd.units import TERA

_DECIMALS = 4


def cited(run: Run) -> PublishedRun:
    job, speed = run.job, run.tokens_per_s_per_gpu or 0
    flops_per_s = FLOPS_PER_WEIGHT * job.architecture.flop_params * speed
    return PublishedRun(
        id=run.id,
        model=run.model,
        gpu=job.machine.gpu.id,
        gpus=run.layout.gpus,
        precision=job.software.precision,
        seq_len=job.seq_len,
        framework=job.framework.name,
        year=job.software.year or 0,
        tokens_per_s_per_gpu=speed,
        mfu=round(flops_per_s / (TERA * job.machine.gpu.bf16_tflops), _DECIMALS),
        source=run.source,
    )


def digest_text(spread: Spread) -> str:
    runs = [run for run in shipped_runs() if run.tokens_per_s_per_gpu]
    traits = [job_traits(run.job, run.layout.gpus) for run in runs]
    citations = [cited(run) for run in runs]
    digest = {
        "spread": asdict(spread),
        "traits": {name: packed([_rounded(row[name]) for row in traits]) for name in traits[0]},
        "runs": {
            field.name: packed([getattr(run, field.name) for run in citations])
            for field in fields(PublishedRun)
        },
    }
    text = json.dumps(digest, separators=(",", ":"))
    return text.replace("]],", "]],\n").replace("},", "},\n") + "\n"


def _rounded(trait: float | str) -> float | str:
    return trait if isinstance(trait, str) else round(trait, _DECIMALS)


def packed(values: Sequence[Any]) -> list[list[Any]]:
    """A column as its distinct values, and the position of each entry among them."""
    return [part.tolist() for part in np.unique(values, return_inverse=True)]
