"""A step's time, put together from its blocks, its pipeline and its replicas."""

from dataclasses import dataclass

import numpy as np

from sixnd.step.arrays import Values, blend, exposed
from sixnd.step.case import Case
from sixnd.step.constants import Constants
from sixnd.step.kernels import FORWARD_SHARE, MICRO, kernels_of, launch_wait_s, rates_of
from sixnd.step.links import Links
from sixnd.step.recipe import HALF_BYTES
from sixnd.step.replicas import data_traffic, offload_s, optimizer_s
from sixnd.step.stages import Stage
from sixnd.step.traffic import Traffic, context_traffic, expert_traffic, tensor_traffic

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
    case: Case, stages: tuple[Stage, Stage, Stage], offloaded_bytes: Values, constants: Constants
) -> Timing:
    """`offloaded_bytes` are the activations of one micro-batch that wait on the host."""
    shape, micro_batches = case.shape, case.micro_batches
    first, middle, last = stages
    rates, links = rates_of(case, constants), Links(case, constants)
    kernels = kernels_of(case, rates, constants)
    traffic = {
        "tp": tensor_traffic(case, links, kernels, constants),
        "cp": context_traffic(case, links, kernels, constants),
        "ep": expert_traffic(case, links, kernels, constants),
    }
    block = {
        "matmuls": kernels.matmuls,
        "attention": kernels.attention,
        "memory_bound": kernels.memory_bound,
        "recompute": kernels.recompute,
        **{name: each.exposed_s for name, each in traffic.items()},
        "routing": _routing_wait_s(case, kernels.routed + traffic["ep"].exposed_s, constants),
    }
    busy_s = sum(block.values())
    block["launch"] = launch_wait_s(case, busy_s, constants)
    block_s = busy_s + block["launch"]

    heads = 1 + shape.mtp_layers
    mtp_projections = shape.mtp_layers * 2 * shape.hidden / shape.vocab
    head_matmuls_s, loss_s = (heads + mtp_projections) * kernels.head_matmul, heads * kernels.loss
    mean_blocks = (shape.layers + shape.mtp_layers) / case.pp
    mean_s = mean_blocks * block_s + (head_matmuls_s + loss_s) / case.pp
    slowest_s = np.maximum(
        np.maximum(first.blocks, middle.blocks) * block_s,
        last.blocks * block_s + head_matmuls_s + loss_s,
    )
    sends = _pipeline_traffic(case, links, mean_s, constants)
    data = data_traffic(case, first, links, mean_s, constants)

    block_runs = micro_batches * mean_blocks
    parts = {name: block_runs * seconds for name, seconds in block.items()}
    parts["matmuls"] = parts["matmuls"] + micro_batches * head_matmuls_s / case.pp
    parts["memory_bound"] = parts["memory_bound"] + micro_batches * loss_s / case.pp
    parts["pp"] = micro_batches * sends.exposed_s
    parts["dp"] = data.exposed_s
    parts["bubble"] = _bubble_s(case, mean_s + sends.exposed_s, slowest_s - mean_s, constants)
    parts["optimizer"] = optimizer_s(case, first, rates, constants)
    parts["offload"] = 0.0
    if np.any(case.software.activation_offload):
        parts["offload"] = micro_batches * offload_s(case, offloaded_bytes, mean_s, constants)
    steady_s = sum(parts.values())
    # All wait for the slowest GPU, and the slowest of n lags by about sqrt(2 ln n) deviations.
    parts["stragglers"] = steady_s * constants.gpu_speed_spread * np.sqrt(2 * np.log(case.gpus))
    scale_out_bytes = block_runs * sum(each.scale_out_bytes for each in traffic.values())
    scale_out_bytes = scale_out_bytes + micro_batches * sends.scale_out_bytes + data.scale_out_bytes
    return Timing(steady_s + parts["stragglers"], parts, scale_out_bytes)


def _routing_wait_s(case: Case, experts_s: Values, constants: Constants) -> Values:
    """Under real routing an expert-parallel group waits for the rank with the most tokens."""
    if not case.has_experts:
        return 0.0
    return experts_s * (1 - 1 / case.ep) * (case.software.real_routing * constants.routing_excess)


def _pipeline_traffic(case: Case, links: Links, stage_s: Values, constants: Constants) -> Traffic:
    """For one micro-batch: each chunk sends its output on, and its input's gradient back."""
    leaves = (case.gpus > case.device.domain_size) * case.pipelined
    sends = 2 * case.vp * case.pipelined
    size_bytes = sends * case.tokens * case.tp_share * (HALF_BYTES * case.shape.hidden)
    seconds = size_bytes * links.hop(leaves) + sends * (MICRO * constants.pipeline_send_us)
    # Only an interleaved or split schedule has other work to do meanwhile.
    software = case.software
    overlaps = np.maximum((case.vp > 1) * software.pp_dp_overlap, software.dualpipe)
    hidden = exposed(seconds, stage_s, constants.pp_overlap_drag)
    plain = seconds * constants.pp_exposed_factor
    return Traffic(blend(overlaps, hidden, plain), leaves * size_bytes)


def _bubble_s(case: Case, stage_s: Values, excess_s: Values, constants: Constants) -> Values:
    """Filling and draining (Narayanan et al. 2021; Qi et al. 2023; deepseek-ai/DualPipe), and
    waiting for the slowest stage, which takes `excess_s` more than the mean."""
    software, pp = case.software, case.pp
    idle_slots = (pp - 1) / case.vp
    # With the weights' gradients put off to fill gaps, (F + B - 2W) is left of (F + B).
    idle_slots = blend(software.zero_bubble, FORWARD_SHARE * idle_slots, idle_slots)
    idle_slots = blend(software.dualpipe, (pp / 2 - 1) * 2 * FORWARD_SHARE, idle_slots)
    waits = (case.micro_batches - 1) * constants.uneven_stage_share * excess_s
    return np.maximum(idle_slots, 0) * stage_s + waits
