"""The step model's entry point: the speed and memory of many layouts, or all about one."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from sixnd.architecture.flops import FLOPS_PER_WEIGHT, token_flops
from sixnd.job.job import Job, Layout
from sixnd.step.inputs.arrays import Values, blend
from sixnd.step.inputs.constants import Constants, shipped_constants
from sixnd.step.inputs.layouts import Bools, Floats, Layouts
from sixnd.step.inputs.stages import candidate_stages, layers_per_chunk, split_of, stage_at
from sixnd.step.inputs.step_inputs import JobArrays, StepInputs
from sixnd.step.memory.peak import MEMORY_PARTS, StageMemories, memories_of, reported_bytes
from sixnd.step.memory.states import ModelStateBytes, states_of
from sixnd.step.terms import PartTerms, memory_terms, time_terms
from sixnd.step.time.kernels import FORWARD_SHARE, SELECTIVE_MATMUL_SHARE
from sixnd.step.time.total import TIME_PARTS, Timing, timing_of

__all__ = [
    "MEMORY_PARTS",
    "TIME_PARTS",
    "Prediction",
    "Predictions",
    "StageMemory",
    "describe",
    "host_bytes",
    "peak_bytes",
    "predict",
    "state_by_zero_stage",
]

_SLICE = 16_000  # layouts at a time: columns under 128 KiB are cheap to allocate and stay cached


@dataclass(frozen=True, kw_only=True, eq=False)
class Predictions:
    """One entry for each layout. The parts add up to the step."""

    step_s: Floats
    tokens_per_s_per_gpu: Floats
    parts_s: dict[str, Floats]
    peak_bytes: Floats  # what the fullest GPU needs, with its context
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
    recomputes_experts: bool  # selective recomputation has to take in the whole expert layer
    hardware_flops_per_token: float  # with recomputation: the numerator of HFU
    scale_out_bytes: float  # sent through the NIC in one step
    time_terms: tuple[PartTerms, ...]
    memory_terms: tuple[PartTerms, ...]  # of the worst stage


def predict(job: Job, layouts: Layouts, constants: Constants) -> Predictions:
    steps, parts, peaks = [], [], []
    for inputs in _slices(job, layouts):
        timing, memories = evaluate(inputs, constants)
        steps.append(timing.step_s)
        parts.append({name: _column(timing.parts_s[name], inputs) for name in TIME_PARTS})
        peaks.append(memories.peak)
    step_s, peak = np.concatenate(steps), np.concatenate(peaks)
    return Predictions(
        step_s=step_s,
        tokens_per_s_per_gpu=layouts.global_batch
        * float(job.tokens_per_sample)
        / (step_s * layouts.gpus),
        parts_s={name: np.concatenate([part[name] for part in parts]) for name in TIME_PARTS},
        peak_bytes=peak,
        fits=peak <= job.machine.usable_bytes,
    )


def peak_bytes(job: Job, layouts: Layouts, constants: Constants) -> Floats:
    """The memory of `predict` alone, at about a third of its cost."""
    peaks = [
        memories_of(inputs, candidate_stages(inputs), constants).peak
        for inputs in _slices(job, layouts)
    ]
    return np.concatenate(peaks)


def host_bytes(job: Job, layouts: Layouts, constants: Constants) -> Floats:
    """What each layout offloads to the memory of one node."""
    per_gpu = []
    for inputs in _slices(job, layouts):
        stages = memories_of(inputs, candidate_stages(inputs), constants).stages
        per_gpu.append(np.max([_column(stage.host, inputs) for stage in stages], axis=0))
    return np.asarray(np.concatenate(per_gpu) * np.minimum(layouts.gpus, job.machine.gpus_per_node))


def describe(job: Job, layout: Layout, constants: Constants) -> Prediction:
    inputs = StepInputs(JobArrays.of(job), Layouts.of([layout]))
    timing, memories = evaluate(inputs, constants)
    ranks = stage_at(inputs, split_of(inputs), np.arange(layout.pp, dtype=float))
    (memory,) = memories_of(inputs, [ranks], constants, memories.recomputes_experts).stages

    def by_rank(values: Values) -> list[float]:
        return [float(value) for value in np.broadcast_to(values, layout.pp)]

    layers = [round(count) for count in by_rank(ranks.layers)]
    params, totals = by_rank(ranks.dense_params + ranks.routed_params), by_rank(memory.peak)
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
        tokens_per_s_per_gpu=layout.global_batch * job.tokens_per_sample / (step_s * layout.gpus),
        parts_s={name: _column(timing.parts_s[name], inputs).item() for name in TIME_PARTS},
        layers_per_stage=tuple(layers),
        layers_per_chunk=layers_per_chunk(layers, layout.vp),
        stages=stages,
        worst_stage=fullest.stage,
        parts_bytes=fullest.parts_bytes,
        peak_bytes=fullest.total_bytes,
        peak_bytes_by_kind={
            kind: max(by_rank(size))
            for kind, size in reported_bytes(inputs, memory, constants).items()
        },
        fits=fullest.total_bytes <= job.machine.usable_bytes,
        host_bytes=max(by_rank(memory.host)),
        recomputes_experts=bool(np.any(memories.recomputes_experts)),
        hardware_flops_per_token=_hardware_flops(job, inputs, memories),
        scale_out_bytes=timing.scale_out_bytes.item(),
        time_terms=time_terms(inputs, timing),
        memory_terms=memory_terms(inputs, ranks, memory, fullest.stage, constants),
    )


@lru_cache(maxsize=64)
def state_by_zero_stage(job: Job, gpus: int) -> ModelStateBytes:
    """On one GPU under plain data parallelism, with an entry for each ZeRO stage from 0 to 3."""
    layouts = Layouts.of(
        Layout(gpus=gpus, global_batch=gpus, zero=zero, shard_size=gpus) for zero in range(4)
    )
    inputs = StepInputs(JobArrays.of(job), layouts)
    return states_of(inputs, stage_at(inputs, split_of(inputs), 0.0), shipped_constants())


def evaluate(inputs: StepInputs, constants: Constants) -> tuple[Timing, StageMemories]:
    """The one path that searches, descriptions and fits all take."""
    stages = candidate_stages(inputs)
    memories = memories_of(inputs, stages, constants)
    return timing_of(inputs.at_mean_length(), stages, memories, constants), memories


def _slices(job: Job, layouts: Layouts) -> Iterator[StepInputs]:
    workload = JobArrays.of(job)
    for start in range(0, max(len(layouts), 1), _SLICE):
        yield StepInputs(workload, layouts.take(slice(start, start + _SLICE)))


def _column(values: Values, inputs: StepInputs) -> Floats:
    return values if isinstance(values, np.ndarray) else np.full(len(inputs.layouts), values)


def _hardware_flops(job: Job, inputs: StepInputs, memories: StageMemories) -> float:
    """Frozen weights need no gradient: that saves a third of their FLOPs, none of attention's."""
    shape, software = inputs.shape, inputs.software
    flops = token_flops(job.architecture, job.seq_len)
    useful = flops.training
    if software.adapters:
        used = (
            shape.body.adapters + shape.body.routed_adapters * shape.active_experts / shape.experts
        )
        useful += FLOPS_PER_WEIGHT * shape.layers * used - FORWARD_SHARE * flops.weights
    mixing = FORWARD_SHARE * (flops.causal_attention + flops.recurrence)
    experts = 2 * shape.layers * shape.active_experts * shape.expert.params
    matmuls = 2 * shape.layers * shape.dense.params + experts
    selective = (1 - software.flash) * mixing + blend(
        software.recomputes_matmuls,
        SELECTIVE_MATMUL_SHARE * matmuls,
        software.flash * 2 * shape.layers * shape.latent_params,
    )
    again = inputs.checkpointed * (matmuls + mixing) + inputs.selective * selective
    return float(useful + (again + memories.recomputes_experts * experts).item())
