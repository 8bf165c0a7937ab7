"""The floor that the host sets: a GPU cannot run kernels faster than they are issued."""

import numpy as np

from sixnd.step.arrays import MICRO, Values, blend, slower_of
from sixnd.step.case import Case
from sixnd.step.constants import Constants
from sixnd.step.kernels import FORWARD_SHARE


def launch_wait_s(case: Case, busy_s: Values, constants: Constants) -> Values:
    """How long the GPU waits for the host in a block that keeps it busy for `busy_s`."""
    shape, software = case.shape, case.software
    has_more_kernels = np.maximum(software.quantized, software.adapters)
    sublayers = shape.sublayers * blend(has_more_kernels, constants.quantized_launches, 1.0)
    exchanges = shape.attentions * (case.cp - 1) + shape.tp_exchanges * np.minimum(case.tp - 1, 1)
    sublayers = sublayers + constants.exchange_launches * exchanges
    host_us = sublayers * (constants.sublayer_launch_us * graph_share(case, constants))
    if case.has_experts:
        # Routing has shapes that only the data knows, so ordinary graphs leave it out.
        graphed = blend(software.sync_free_experts, constants.graph_launch_share, 1.0)
        vendor = blend(case.device.amd, constants.amd_expert_launch_factor, 1.0)
        experts_us = constants.moe_launch_us + constants.expert_launch_us * shape.experts / case.ep
        host_us = host_us + shape.moe * graphed * vendor * experts_us
    host_s = host_us * (MICRO + MICRO * FORWARD_SHARE * case.checkpointed)
    return slower_of(busy_s, host_s) - busy_s


def graph_share(case: Case, constants: Constants) -> Values:
    """The share of the host's work that is left."""
    return blend(case.software.cuda_graphs, constants.graph_launch_share, 1.0)
