"""The step model's front door: the speed and memory of many layouts, or all about one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from sixnd.architecture.flops import FLOPS_PER_WEIGHT, token_flops
from sixnd.step.activations import activations_of
from sixnd.step.adapters import trainable_params
from sixnd.step.arrays import Values
from sixnd.step.case import Case, Workload
from sixnd.step.constants import Constants
from sixnd.step.job import Job, Layout
from sixnd.step.layouts import Bools, Floats, Layouts
from sixnd.step.memory import MEMORY_KINDS, MEMORY_PARTS, Memory, in_flight, memory_of
from sixnd.step.stages import Stage, candidate_stages, layers_per_chunk, split_of, stage_at
from sixnd.step.timing import TIME_PARTS, Timing, timing_of

__all__ = [
    "MEMORY_PARTS",
    "TIME_PARTS",
    "Prediction",
    "Predictions",
    "StageMemory",
    "describe",
    "peak_bytes",
    "predict",
]

_SLICE = 8192  # layouts at a time: their columns stay in the processor's cache


@dataclass(frozen=True, kw_only=True, eq=False)
class Predictions:
    """One entry for each layout. The parts add up to the step."""

    step_s: Floats
    tokens_per_s_per_gpu: Floats
    parts_s: dict[str, Floats]
    peak_bytes: Floats  # of the fullest GPU, as its driver would report it
    fits: Bools


@dataclass(frozen=True, kw_only=True)
class StageMemory:
    stage: int
    layers: int
    params: float  # on one of its GPUs, before data-parallel sharding
    parts_bytes: dict[str, float]
    total_bytes: float


@dataclass(frozen=True, kw_only=True)
class Prediction:
    """One layout in full. Bytes are per GPU."""

    step_s: float
    tokens_per_s_per_gpu: float
    parts_s: dict[str, float]
    layers_per_stage: tuple[int, ...]
    layers_per_chunk: tuple[int, ...]  # the pp x vp virtual stages, in the model's order
    stages: tuple[StageMemory, ...]
    worst_stage: int
    parts_bytes: dict[str, float]  # of the worst stage
    peak_bytes: float
    peak_bytes_by_kind: dict[str, float]
    fits: bool
    host_bytes: float
    hardware_flops_per_token: float  # with recomputation: the numerator of HFU
    scale_out_bytes: float  # sent through the NIC in one step


def predict(job: Job, layouts: Layouts, constants: Constants) -> Predictions:
    steps, parts, peaks = [], [], []
    for case in _cases(job, layouts):
        timing, memories = evaluate(case, constants)
        steps.append(timing.step_s)
        parts.append({name: _column(timing.parts_s[name], case) for name in TIME_PARTS})
        peaks.append(worst(memories, "device"))
    step_s, peak = np.concatenate(steps), np.concatenate(peaks)
    return Predictions(
        step_s=step_s,
        tokens_per_s_per_gpu=layouts.global_batch * float(job.seq_len) / (step_s * layouts.gpus),
        parts_s={name: np.concatenate([part[name] for part in parts]) for name in TIME_PARTS},
        peak_bytes=peak,
        fits=peak <= job.machine.usable_bytes,
    )


def peak_bytes(job: Job, layouts: Layouts, constants: Constants) -> Floats:
    """The memory of `predict` alone, at about half its cost."""
    peaks = [
        worst(memories_of(case, candidate_stages(case), constants), "device")
        for case in _cases(job, layouts)
    ]
    return np.concatenate(peaks)


def describe(job: Job, layout: Layout, constants: Constants) -> Prediction:
    case = Case(Workload.of(job), Layouts.of([layout]))
    timing, _ = evaluate(case, constants)
    ranks = stage_at(case, split_of(case), np.arange(layout.pp, dtype=float))
    (memory,) = memories_of(case, [ranks], constants)

    def by_rank(values: Values) -> list[float]:
        return [float(value) for value in np.broadcast_to(values, layout.pp)]

    layers = [round(count) for count in by_rank(ranks.layers)]
    params, totals = by_rank(ranks.dense_params + ranks.routed_params), by_rank(memory.device)
    parts = {name: by_rank(memory.parts_bytes[name]) for name in MEMORY_PARTS}
    stages = tuple(
        StageMemory(
            stage=rank,
            layers=layers[rank],
            params=params[rank],
            parts_bytes={name: values[rank] for name, values in parts.items()},
            total_bytes=totals[rank],
        )
        for rank in range(layout.pp)
    )
    fullest = max(stages, key=lambda stage: stage.total_bytes)
    step_s = timing.step_s.item()
    return Prediction(
        step_s=step_s,
        tokens_per_s_per_gpu=layout.global_batch * job.seq_len / (step_s * layout.gpus),
        parts_s={name: _column(timing.parts_s[name], case).item() for name in TIME_PARTS},
        layers_per_stage=tuple(layers),
        layers_per_chunk=layers_per_chunk(layers, layout.vp),
        stages=stages,
        worst_stage=fullest.stage,
        parts_bytes=fullest.parts_bytes,
        peak_bytes=fullest.total_bytes,
        peak_bytes_by_kind={kind: max(by_rank(getattr(memory, kind))) for kind in MEMORY_KINDS},
        fits=fullest.total_bytes <= job.machine.usable_bytes,
        host_bytes=max(by_rank(memory.host_bytes)),
        hardware_flops_per_token=_hardware_flops(job, case, constants),
        scale_out_bytes=timing.scale_out_bytes.item(),
    )


def evaluate(case: Case, constants: Constants) -> tuple[Timing, list[Memory]]:
    """The one path that searches, descriptions and fits all take."""
    stages = candidate_stages(case)
    memories = memories_of(case, stages, constants)
    offloaded_bytes = 0.0
    if np.any(case.software.activation_offload):
        offloaded_bytes = memories[0].offloaded_activations / in_flight(case, stages[0])
    return timing_of(case, stages, offloaded_bytes, constants), memories


def memories_of(case: Case, stages: Sequence[Stage], constants: Constants) -> list[Memory]:
    saved = activations_of(case, constants)
    return [memory_of(case, stage, saved, constants) for stage in stages]


def worst(memories: Sequence[Memory], kind: str) -> Values:
    return reduce(np.maximum, (getattr(memory, kind) for memory in memories))


def _cases(job: Job, layouts: Layouts) -> Iterator[Case]:
    workload = Workload.of(job)
    for start in range(0, max(len(layouts), 1), _SLICE):
        yield Case(workload, layouts.take(slice(start, start + _SLICE)))


def _column(values: Values, case: Case) -> Floats:
    return values if isinstance(values, np.ndarray) else np.full(len(case.layouts), values)


def _hardware_flops(job: Job, case: Case, constants: Constants) -> float:
    """Frozen weights need no gradient: that saves a third of their FLOPs, none of attention."""
    shape, software = case.shape, case.software
    flops = token_flops(job.architecture, job.seq_len)
    block_params = job.architecture.flop_params - shape.head.params
    mixing = flops.causal_attention + flops.recurrence
    useful = flops.training
    if software.adapters:
        useful += FLOPS_PER_WEIGHT * trainable_params(job) - flops.weights / 3
    selective = (1 - software.flash) * mixing / 3
    if software.recomputes_matmuls:
        selective += 2 * constants.selective_matmul_share * block_params
    else:
        selective += 2 * software.flash * shape.layers * shape.latent_params
    again = case.checkpointed * (2 * block_params + mixing / 3) + case.selective * selective
    return float(useful + again.item())
