"""A step's time, put together from its blocks, its pipeline and its replicas."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sixnd.step.inputs.arrays import Values
from sixnd.step.inputs.constants import Constants
from sixnd.step.inputs.stages import Stage, heaviest
from sixnd.step.inputs.step_inputs import StepInputs
from sixnd.step.memory.peak import StageMemories
from sixnd.step.time.data_parallel import data_traffic, offload_s, optimizer_s
from sixnd.step.time.kernel_launch import launch_wait_s
from sixnd.step.time.kernels import Kernels, kernels_of
from sixnd.step.time.links import Links
from sixnd.step.time.model_parallel import context_traffic, expert_traffic, tensor_traffic
from sixnd.step.time.pipeline import bubble_s, pipeline_traffic
from sixnd.step.time.rates import rates_of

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


@dataclass(frozen=True)
class Timing:
    step_s: Values
    parts_s: dict[str, Values]  # of the mean GPU
    scale_out_bytes: Values


def timing_of(
    inputs: StepInputs, stages: Sequence[Stage], memories: StageMemories, constants: Constants
) -> Timing:
    """`stages` are those of `candidate_stages`. A block is priced once and multiplied."""
    shape, micro_batches = inputs.shape, inputs.micro_batches
    fullest, last = heaviest(stages), stages[1]
    rates, links = rates_of(inputs, constants), Links(inputs, constants)
    kernels = kernels_of(inputs, rates, memories.recomputes_experts, constants)
    block, block_bytes = _block(inputs, kernels, links, memories.recomputes_experts, constants)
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
    offloads_s = offload_s(inputs, memories.stages[0].offloaded, pace_s, constants)
    data = data_traffic(inputs, fullest, links, pace_s + offloads_s, constants)

    excess_s = np.maximum(slowest_s - stage_s, 0)  # even stages can round to below zero
    block_runs, head_runs = micro_batches * blocks, micro_batches / inputs.pp
    parts = {name: block_runs * seconds for name, seconds in block.items()}
    parts |= {
        "matmuls": parts["matmuls"] + head_runs * head_s,
        "memory_bound": parts["memory_bound"] + head_runs * loss_s,
        "pp": micro_batches * sends.exposed_s,
        "dp": data.exposed_s,
        "bubble": bubble_s(inputs, fullest.blocks, stage_s + sends.exposed_s, excess_s),
        "optimizer": optimizer_s(inputs, fullest, rates, constants),
        "offload": micro_batches * offloads_s,
    }
    steady_s = sum(parts.values())
    # All wait for the slowest GPU, and the slowest of n lags by about sqrt(2 ln n) deviations.
    parts["stragglers"] = steady_s * constants.gpu_speed_spread * np.sqrt(2 * np.log(inputs.gpus))
    sent = block_runs * block_bytes + micro_batches * sends.scale_out_bytes + data.scale_out_bytes
    return Timing(steady_s + parts["stragglers"], parts, sent)


def _block(
    inputs: StepInputs,
    kernels: Kernels,
    links: Links,
    recomputes_experts: Values,
    constants: Constants,
) -> tuple[dict[str, Values], Values]:
    """One block on one micro-batch: its seconds by part, and the bytes that leave the domain."""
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
    return parts, sum(each.scale_out_bytes for each in traffic.values())


def _routing_wait_s(inputs: StepInputs, experts_s: Values, constants: Constants) -> Values:
    """Under real routing an expert-parallel group waits for the rank with the most tokens."""
    if not inputs.has_experts:
        return 0.0
    return (
        experts_s * (1 - 1 / inputs.ep) * (inputs.software.real_routing * constants.routing_excess)
    )
