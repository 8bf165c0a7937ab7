"""The floor that the host sets: a GPU cannot run kernels faster than they are issued."""

import numpy as np

from sixnd.step.inputs.arrays import MICRO, Values, blend, slower_of
from sixnd.step.inputs.constants import Constants
from sixnd.step.inputs.step_inputs import StepInputs
from sixnd.step.time.kernels import FORWARD_SHARE


def launch_wait_s(inputs: StepInputs, busy_s: Values, constants: Constants) -> Values:
    """How long the GPU waits for the host in a block that keeps it busy for `busy_s`."""
    shape, software = inputs.shape, inputs.software
    has_more_kernels = np.maximum(software.quantized, software.adapters)
    sublayers = shape.sublayers * blend(has_more_kernels, constants.quantized_launches, 1.0)
    exchanges = shape.attentions * (inputs.cp - 1) + shape.tp_exchanges * np.minimum(
        inputs.tp - 1, 1
    )
    sublayers = sublayers + constants.exchange_launches * exchanges
    host_us = sublayers * (constants.sublayer_launch_us * graph_share(inputs, constants))
    if inputs.has_experts:
        # Routing has shapes that only the data knows, so ordinary graphs leave it out.
        graphed = blend(software.sync_free_experts, constants.graph_launch_share, 1.0)
        vendor = blend(inputs.device.amd, constants.amd_expert_launch_factor, 1.0)
        experts_us = (
            constants.moe_launch_us + constants.expert_launch_us * shape.experts / inputs.ep
        )
        host_us = host_us + shape.moe * graphed * vendor * experts_us
    host_s = host_us * (MICRO + MICRO * FORWARD_SHARE * inputs.checkpointed)
    return slower_of(busy_s, host_s) - busy_s


def graph_share(inputs: StepInputs, constants: Constants) -> Values:
    """The share of the host's work that is left."""
    return blend(inputs.software.cuda_graphs, constants.graph_launch_share, 1.0)
