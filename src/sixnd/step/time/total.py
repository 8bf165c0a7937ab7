"""A step's time, put together from its blocks, its pipeline and its replicas."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sixnd.step.inputs.arrays import Values
from sixnd.step.inputs.constants import Constants
from sixnd.step.inputs.stages import Stage, heaviest
from sixnd.step.inputs.step_inputs import StepInputs
from sixnd.step.memory.peak import StageMemories
from sixnd.step.time.data_parallel import Update, data_traffic, offload_s, optimizer_update
from sixnd.step.time.kernel_launch import launch_wait_s
from sixnd.step.time.kernels import Kernels, kernels_of
from sixnd.step.time.links import Links, Traffic
from sixnd.step.time.model_parallel import context_traffic, expert_traffic, tensor_traffic
from sixnd.step.time.pipeline import Bubble, bubble_of, pipeline_traffic
from sixnd.step.time.rates import Rates, rates_of

TIME_PARTS = {
    "matmuls": "Matrix products",
    "attention": "Attention and scans",
    "memory_bound": "Memory-bound work",
    "recompute": "Recomputation",
    "tp": "Tensor-parallel traffic",
    "cp": "Context-parallel traffic",
    "ep": "Expert-parallel traffic",
    "pp": "Pipeline traffic",
    "dp": "Data-parallel traffic",
    "bubble": "Pipeline bubble",
    "routing": "Uneven expert routing",
    "optimizer": "Optimizer",
    "offload": "Activation offload",
    "launch": "Kernel launches",
    "stragglers": "Stragglers",
}


@dataclass(frozen=True, kw_only=True)
class Timing:
    step_s: Values
    parts_s: dict[str, Values]  # of the mean GPU
    rates: Rates
    kernels: Kernels
    block_passes: Values  # of one micro-batch through one block, forward and backward
    traffic: dict[str, tuple[Values, Traffic]]  # with how often each takes place in a step
    bubble: Bubble
    update: Update

    @property
    def scale_out_bytes(self) -> Values:
        return sum(repeats * each.scale_out_bytes for repeats, each in self.traffic.values())


def timing_of(
    inputs: StepInputs, stages: Sequence[Stage], memories: StageMemories, constants: Constants
) -> Timing:
    """`stages` are those of `candidate_stages`. A block is priced once and multiplied."""
    shape, micro_batches = inputs.shape, inputs.micro_batches
    fullest, last = heaviest(stages), stages[1]
    rates, links = rates_of(inputs, constants), Links(inputs, constants)
    kernels = kernels_of(inputs, rates, memories.recomputes_experts, constants)
    block, in_block = _block(inputs, kernels, links, memories.recomputes_experts, constants)
    block_s = sum(block.values())

    # Each prediction module runs the head again, after a projection of its own.
    projections = shape.mtp_layers * 2 * shape.hidden / shape.vocab
    head_s = (1 + shape.mtp_layers + projections) * kernels.head_matmul
    loss_s = (1 + shape.mtp_layers) * kernels.loss
    blocks = (shape.layers + shape.mtp_layers) / inputs.pp
    stage_s = blocks * block_s + (head_s + loss_s) / inputs.pp
    slowest_s = np.maximum(fullest.blocks * block_s, last.blocks * block_s + head_s + loss_s)
    # Each transfer hides behind all that comes before it, so that no second is saved twice.
    sends = pipeline_traffic(inputs, links, slowest_s, constants)
    pace_s = slowest_s + sends.exposed_s
    offloads_s = offload_s(inputs, fullest, memories.stages[0].offloaded, pace_s, constants)
    data = data_traffic(inputs, fullest, links, pace_s + offloads_s, constants)

    excess_s = np.maximum(slowest_s - stage_s, 0)  # even stages can round to below zero
    block_passes, head_passes = micro_batches * blocks, micro_batches / inputs.pp
    bubble = bubble_of(inputs, fullest.blocks, stage_s + sends.exposed_s, excess_s)
    update = optimizer_update(inputs, fullest, memories.stages[0].spilled, rates, constants)
    parts = {name: block_passes * seconds for name, seconds in block.items()}
    parts |= {
        "matmuls": parts["matmuls"] + head_passes * head_s,
        "memory_bound": parts["memory_bound"] + head_passes * loss_s,
        "pp": micro_batches * sends.exposed_s,
        "dp": data.exposed_s,
        "bubble": bubble.seconds,
        "optimizer": update.seconds,
        "offload": micro_batches * offloads_s,
    }
    steady_s = sum(parts.values())
    # All wait for the slowest GPU, and the slowest of n lags by about sqrt(2 ln n) deviations.
    parts["stragglers"] = steady_s * constants.gpu_speed_spread * np.sqrt(2 * np.log(inputs.gpus))
    traffic = {name: (block_passes, each) for name, each in in_block.items()}
    return Timing(
        step_s=steady_s + parts["stragglers"],
        parts_s=parts,
        rates=rates,
        kernels=kernels,
        block_passes=block_passes,
        traffic=traffic | {"pp": (micro_batches, sends), "dp": (1.0, data)},
        bubble=bubble,
        update=update,
    )


def _block(
    inputs: StepInputs,
    kernels: Kernels,
    links: Links,
    recomputes_experts: Values,
    constants: Constants,
) -> tuple[dict[str, Values], dict[str, Traffic]]:
    """One block on one micro-batch: its seconds by part, and its traffic."""
    traffic = {
        "tp": tensor_traffic(inputs, links, kernels, constants),
        "cp": context_traffic(inputs, links, kernels, constants),
        "ep": expert_traffic(inputs, links, kernels, recomputes_experts, constants),
    }
    parts = {
        "matmuls": kernels.matmuls,
        "attention": kernels.attention,
        "memory_bound": kernels.memory_bound,
        "recompute": kernels.recompute,
        **{name: each.exposed_s for name, each in traffic.items()},
        "routing": _routing_wait_s(inputs, kernels.routed + traffic["ep"].exposed_s, constants),
    }
    parts["launch"] = launch_wait_s(inputs, sum(parts.values()), constants)
    return parts, traffic


def _routing_wait_s(inputs: StepInputs, experts_s: Values, constants: Constants) -> Values:
    """Under real routing an expert-parallel group waits for the rank with the most tokens."""
    if not inputs.has_experts:
        return 0.0
    return (
        experts_s * (1 - 1 / inputs.ep) * (inputs.software.real_routing * constants.routing_excess)
    )
