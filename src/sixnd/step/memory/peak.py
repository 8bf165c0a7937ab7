"""The memory of one GPU of each pipeline stage, by part."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from sixnd.step.inputs.arrays import Values, blend
from sixnd.step.inputs.constants import Constants
from sixnd.step.inputs.stages import Stage
from sixnd.step.inputs.step_inputs import StepInputs
from sixnd.step.memory.activations import Activations, activations_of
from sixnd.step.memory.states import ModelStateBytes, states_of
from sixnd.units import GIB

MEMORY_PARTS = {
    "weights": "Weights",
    "gradients": "Gradients",
    "optimizer": "Optimizer state",
    "activations": "Activations in flight",
    "logits": "Logits",
    "buffers": "Gather and communication buffers",
    "slack": "Allocator slack",
    "context": "Context and process groups",
}
MEMORY_KINDS = ("allocated", "reserved", "device")
# Offloading and selective recomputation go as far as it takes to get below this share of a GPU.
COMFORTABLE_FILL = 0.94


@dataclass(frozen=True, kw_only=True)
class GpuMemory:
    """Bytes on one GPU of a stage. The parts add up to `peak`, which the GPU must have."""

    parts_bytes: dict[str, Values]
    peak: Values
    transient: Values  # allocated and freed within each step
    host: Values
    offloaded: Values  # activations of one micro-batch that wait on the host
    states: ModelStateBytes
    saved: Activations
    in_flight: Values


@dataclass(frozen=True)
class StageMemories:
    stages: list[GpuMemory]
    recomputes_experts: Values

    @property
    def peak(self) -> Values:
        return reduce(np.maximum, (stage.peak for stage in self.stages))


def memories_of(
    inputs: StepInputs,
    stages: Sequence[Stage],
    constants: Constants,
    recomputes_experts: Values = None,
) -> StageMemories:
    """Unless told whether selective recomputation takes in the experts, it does so where these
    stages would be too full otherwise."""
    saved, context = activations_of(inputs, constants), _context(inputs, constants)
    loads = [
        (stage, states_of(inputs, stage, constants), _in_flight(inputs, stage)) for stage in stages
    ]

    def under(where: Values) -> StageMemories:
        kept = saved.without_experts(where)
        return StageMemories(
            [_memory(inputs, *load, kept, context, constants) for load in loads], where
        )

    if recomputes_experts is not None:
        return under(recomputes_experts)
    memories = under(0.0)
    # Megatron's EP overlap, a schedule for stacks of attention, cannot recompute an expert layer.
    overlaps = inputs.software.ep_overlap * (inputs.ep > 1) * (inputs.shape.scan_width == 0)
    too_full = (saved.in_experts * (1 - overlaps) > 0) & (
        memories.peak > COMFORTABLE_FILL * inputs.device.usable_bytes
    )
    return under(too_full.astype(float)) if np.any(too_full) else memories


def reported_bytes(
    inputs: StepInputs, memory: GpuMemory, constants: Constants
) -> dict[str, Values]:
    """What each kind of tool shows. The allocator also keeps freed blocks, but gives them back
    before it fails, so they count towards what it reserves and not towards what a layout needs."""
    context, slack = memory.parts_bytes["context"], memory.parts_bytes["slack"]
    room = np.maximum(inputs.device.usable_bytes - memory.peak, 0)
    device = memory.peak + np.minimum(constants.cached_share * memory.transient, room)
    sizes = (memory.peak - context - slack, device - context, device)
    return dict(zip(MEMORY_KINDS, sizes, strict=True))


def _memory(
    inputs: StepInputs,
    stage: Stage,
    states: ModelStateBytes,
    in_flight: Values,
    saved: Activations,
    context: Values,
    constants: Constants,
) -> GpuMemory:
    software = inputs.software
    waiting = stage.blocks * (saved.kept * in_flight + saved.lingering)
    logits, buffers = stage.is_last * saved.logits, sum(states.buffers.values())
    transient = waiting + saved.working + logits + buffers
    standing = states.weights + states.optimizer + context
    transient = blend(software.persistent_gradients, transient, transient + states.gradients)
    standing = blend(software.persistent_gradients, standing + states.gradients, standing)
    with_slack = 1 + constants.fragmentation
    offloaded = 0.0
    if np.any(software.activation_offload):
        room = (COMFORTABLE_FILL * inputs.device.usable_bytes - standing) / with_slack
        movable = np.maximum(waiting - saved.kept, 0)
        offloaded = software.activation_offload * np.clip(transient - room, 0, movable)
        waiting, transient = waiting - offloaded, transient - offloaded
    parts = {
        "weights": states.weights,
        "gradients": states.gradients,
        "optimizer": states.optimizer,
        "activations": waiting + saved.working,
        "logits": logits,
        "buffers": buffers,
        "slack": constants.fragmentation * transient,
        "context": context,
    }
    return GpuMemory(
        parts_bytes=parts,
        peak=standing + transient * with_slack,
        transient=transient,
        host=states.host + offloaded,
        offloaded=offloaded / in_flight,
        states=states,
        saved=saved,
        in_flight=in_flight,
    )


def _in_flight(inputs: StepInputs, stage: Stage) -> Values:
    """Micro-batches whose activations the stage holds at its peak.

    Interleaved 1F1B: arXiv 2407.21783. The others: deepseek-ai/DualPipe.
    """
    pp, software = inputs.pp, inputs.software
    to_the_end = pp - stage.rank
    held = blend(inputs.interleaved, pp + (2 * to_the_end - 1 - pp) / inputs.vp, to_the_end)
    if np.any(software.zero_bubble + software.dualpipe):
        held = blend(software.zero_bubble, np.maximum(held, pp), held)
        held = blend(software.dualpipe, pp + inputs.pipelined, held)
    return np.minimum(held, inputs.micro_batches)


def _context(inputs: StepInputs, constants: Constants) -> Values:
    sizes = (inputs.tp, inputs.pp, inputs.cp, inputs.ep, inputs.replicas)
    groups = sum(np.minimum(size - 1, 1) for size in sizes)
    return GIB * (constants.context_gib + constants.process_group_gib * groups)
