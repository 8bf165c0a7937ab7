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
from sixnd.step.memory.states import ModelStateBytes, states_of, trains_tables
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
_LARGE_GPU_BYTES = 80e9


@dataclass(frozen=True, kw_only=True)
class GpuMemory:
    """Bytes on one GPU of a stage. `peak` is what it must have, at the fullest of `moments`."""

    peak: Values
    standing: dict[str, Values]
    moments: list[dict[str, Values]]
    transient: Values  # allocated and freed within each step
    host: Values
    offloaded: Values  # activations of one micro-batch that wait on the host
    spilled: Values  # paged optimizer state that there is no room for
    states: ModelStateBytes
    saved: Activations
    in_flight: Values

    @property
    def parts_bytes(self) -> dict[str, Values]:
        """They add up to `peak`."""
        fullest = np.argmax(np.broadcast_arrays(*(sum(each.values()) for each in self.moments)), 0)
        return {
            part: self.standing.get(part, 0.0)
            + np.choose(fullest, [each.get(part, 0.0) for each in self.moments])
            for part in MEMORY_PARTS
        }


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
    saved, context = (
        activations_of(inputs, constants),
        sum(context_bytes(inputs, constants).values()),
    )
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
    context, room = (
        memory.standing["context"],
        np.maximum(inputs.device.usable_bytes - memory.peak, 0),
    )
    share = blend(inputs.software.padded, constants.ragged_cached_share, constants.cached_share)
    cached = np.minimum(share * memory.transient, room)
    device = memory.peak + np.minimum(cached + memory.states.paged, room)
    allocated = reduce(np.maximum, (sum(each.values()) - each["slack"] for each in memory.moments))
    sizes = (
        sum(memory.standing.values()) - context + allocated,
        memory.peak + cached - context,
        device,
    )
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
    standing = {
        "weights": states.weights,
        "gradients": software.persistent_gradients * states.gradients,
        "optimizer": states.optimizer,
        "context": context,
    }
    standing_bytes = sum(standing.values())
    waiting = stage.blocks * (saved.kept * in_flight + saved.lingering)

    def fullest(moments: list[dict[str, Values]]) -> Values:
        return reduce(np.maximum, (sum(each.values()) for each in moments))

    moments, offloaded = _moments(inputs, stage, states, saved, waiting, constants), 0.0
    if np.any(software.activation_offload):
        room = COMFORTABLE_FILL * inputs.device.usable_bytes - standing_bytes
        movable = np.maximum(waiting - saved.kept, 0)
        needed = blend(
            software.offloads_all_activations,
            movable,
            np.clip((fullest(moments) - room) / (1 + constants.fragmentation), 0, movable),
        )
        offloaded = software.activation_offload * needed
        moments = _moments(inputs, stage, states, saved, waiting - offloaded, constants)
    transient = fullest(moments)
    peak, spilled = standing_bytes + transient, 0.0
    if np.any(software.paged):
        spilled = np.clip(peak + states.paged - inputs.device.usable_bytes, 0, states.paged)
    return GpuMemory(
        peak=peak,
        standing=standing,
        moments=moments,
        transient=transient,
        host=states.host + offloaded + spilled,
        offloaded=offloaded / in_flight,
        spilled=spilled,
        states=states,
        saved=saved,
        in_flight=in_flight,
    )


def _moments(
    inputs: StepInputs,
    stage: Stage,
    states: ModelStateBytes,
    saved: Activations,
    waiting: Values,
    constants: Constants,
) -> list[dict[str, Values]]:
    """What comes and goes, at each point of a step where it can peak."""
    software, buffers = inputs.software, states.buffers
    # PyTorch frees gradients after a step, so the first micro-batch starts without them.
    gradients = (1 - software.persistent_gradients) * states.gradients
    earlier = gradients * (inputs.micro_batches > 1)

    def moment(
        gradients: Values, activations: Values, logits: Values, buffers: Values
    ) -> dict[str, Values]:
        logits = stage.is_last * logits
        slack = constants.fragmentation * (activations + logits)
        return {
            "gradients": gradients,
            "activations": activations,
            "logits": logits,
            "buffers": buffers,
            "slack": slack,
        }

    # The head's gradient is the first to be made, and the embedding's the last.
    table = trains_tables(inputs) * np.minimum(stage.table_params, inputs.shape.head.params)
    table_share = table / np.maximum(stage.trained_dense + stage.trained_routed, 1)
    after_head = np.maximum(earlier, stage.is_last * table_share * gradients)
    in_passes = buffers.always + buffers.in_passes
    in_backward = in_passes + buffers.in_backward
    moments = [
        moment(earlier, waiting, saved.logits, in_passes),
        moment(after_head, waiting + saved.working, saved.lingering_logits, in_backward),
    ]
    if np.any(software.casts_weights):
        in_forward = in_passes + buffers.cached_casts
        moments.append(moment(earlier, waiting, saved.forward_logits, in_forward))
    # Gradients that are added into one standing buffer leave no later peak.
    peaks_late = np.maximum(1 - software.persistent_gradients, buffers.in_step > 0)
    if not np.any(peaks_late):
        return moments
    # The embedding's is made apart if it is to be added to an earlier one. If tied, it is first
    # added to the head's, into a third.
    copies = 2 * inputs.shape.tied + (inputs.micro_batches > 1)
    unmade = (copies == 0) * (stage.rank == 0) * table_share
    retained = (
        software.retains_frozen_inputs * software.adapters * (inputs.shards > 1) * 2 * waiting
    )
    first_block = saved.kept + saved.working + inputs.checkpointed * retained
    at_the_end = (saved.lingering_logits, in_backward - buffers.casts)
    late = [
        moment((1 - unmade) * gradients, first_block, *at_the_end),
        moment(gradients, copies * software.reduced_bytes * table, *at_the_end),
        moment(gradients, 0.0, 0.0, buffers.always + buffers.in_step),
    ]
    return [*moments, *({part: peaks_late * size for part, size in each.items()} for each in late)]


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


def context_bytes(inputs: StepInputs, constants: Constants) -> dict[str, Values]:
    sizes = (inputs.tp, inputs.pp, inputs.cp, inputs.ep, inputs.replicas)
    groups = sum(np.minimum(size - 1, 1) for size in sizes)
    # A larger GPU has more processors and channels, each with buffers of its own.
    size = np.sqrt(np.minimum(inputs.device.memory_bytes / _LARGE_GPU_BYTES, 1))
    return {
        "driver": GIB * size * constants.context_gib,
        "process_groups": GIB * size * constants.process_group_gib * groups,
    }
