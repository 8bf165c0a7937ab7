"""What a pipeline costs: sending activations on, filling and draining, and its slowest stage."""

from dataclasses import dataclass

import numpy as np

from sixnd.job.software import HALF_BYTES
from sixnd.step.inputs.arrays import MICRO, Values, blend, exposed
from sixnd.step.inputs.constants import Constants
from sixnd.step.inputs.step_inputs import StepInputs
from sixnd.step.time.kernels import FORWARD_SHARE
from sixnd.step.time.links import Links, Traffic


@dataclass(frozen=True)
class Bubble:
    seconds: Values
    idle_slots: Values
    stage_s: Values
    excess_s: Values


def pipeline_traffic(
    inputs: StepInputs, links: Links, stage_s: Values, constants: Constants
) -> Traffic:
    """For one micro-batch: each chunk sends its output on, and its input's gradient back."""
    software = inputs.software
    leaves = inputs.gpus > inputs.device.domain_size
    sends = 2 * inputs.vp * inputs.pipelined
    size_bytes = sends * inputs.split_tokens * (HALF_BYTES * inputs.shape.hidden)
    seconds = size_bytes * links.hop(leaves) + sends * (MICRO * constants.collective_us)
    # Only with several chunks, or two directions, is there other work to do meanwhile.
    overlaps = np.maximum(inputs.interleaved * software.pipeline_overlap, software.dualpipe)
    hidden = exposed(seconds, stage_s, constants.send_overlap_drag)
    plain = seconds * constants.pp_exposed_factor
    return Traffic(blend(overlaps, hidden, plain), leaves * size_bytes, size_bytes, seconds)


def bubble_of(inputs: StepInputs, blocks: Values, stage_s: Values, excess_s: Values) -> Bubble:
    """The mean GPU's idle time in a step, when the slowest stage takes `excess_s` more than the
    mean `stage_s` and the fullest has `blocks`.

    1F1B: Narayanan et al. 2021. Zero bubble (ZB1P) and DualPipe: deepseek-ai/DualPipe.
    """
    software, pp = inputs.software, inputs.pp
    longest_chunk = np.ceil(blocks / inputs.vp) / np.maximum(blocks, 1)
    idle_slots = (pp - 1) * longest_chunk
    # With F = W = B/2: F + B - 2W is a third of F + B, and FB + B - 3W is two thirds.
    idle_slots = blend(software.zero_bubble, FORWARD_SHARE * idle_slots, idle_slots)
    if np.any(software.dualpipe):
        both_ways = np.maximum(pp / 2 - 1, 0) * 2 * FORWARD_SHARE
        idle_slots = blend(software.dualpipe, both_ways, idle_slots)
    return Bubble(
        idle_slots * stage_s + (inputs.micro_batches - 1) * excess_s, idle_slots, stage_s, excess_s
    )
