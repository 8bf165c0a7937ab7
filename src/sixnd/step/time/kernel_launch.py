"""The floor that the host sets: a GPU cannot run kernels faster than they are issued."""

import numpy as np

from sixnd.step.inputs.arrays import MICRO, Values, blend, slower_of
from sixnd.step.inputs.constants import Constants
from sixnd.step.inputs.step_inputs import StepInputs
from sixnd.step.time.kernels import FORWARD_SHARE


def launch_wait_s(inputs: StepInputs, busy_s: Values, constants: Constants) -> Values:
    """How long the GPU waits for the host in a block that keeps it busy for `busy_s`."""
    shape, software = inputs.shape, inputs.software
    sublayers = shape.sublayers * blend(software.quantized, constants.quantized_launches, 1.0)
    exchanges = shape.attentions * (inputs.cp - 1) + shape.tp_exchanges * np.minimum(
        inputs.tp - 1, 1
    )
    host_us = (sublayers + constants.exchange_launches * exchanges) * constants.sublayer_launch_us
    adapter_us = software.adapters * constants.adapter_launch_us
    unpack_us = software.dequantizes * constants.unpack_launch_us
    host_us = host_us + shape.trained_matrices * adapter_us + shape.matrices * unpack_us
    host_us, stall_us = host_us * graph_share(inputs, constants), 0.0
    if inputs.has_experts:
        # Routing has shapes that only the data knows, so ordinary graphs leave much of it out.
        graphed = blend(software.cuda_graphs, constants.expert_graph_share, 1.0)
        graphed = blend(software.sync_free_experts, constants.graph_launch_share, graphed)
        local_experts = shape.moe * shape.experts / inputs.ep
        vendor = blend(inputs.device.amd, constants.amd_expert_launch_factor, 1.0)
        each_us = software.launches_experts * constants.expert_launch_us
        host_us = host_us + graphed * vendor * (
            shape.moe * constants.moe_launch_us + local_experts * each_us
        )
        # Where the host must read the tokens' counts, the GPU has nothing queued meanwhile.
        gathers = inputs.shards_weights * (1 - software.is_fsdp) * constants.expert_gather_us
        looped_us = constants.looped_expert_us + gathers + unpack_us * shape.expert.count
        stall_us = (
            shape.moe * (1 - software.deepep) * (inputs.ep > 1) * constants.all_to_all_stall_us
        )
        stall_us = stall_us + software.loops_over_experts * local_experts * looped_us
    passes = MICRO + MICRO * FORWARD_SHARE * (inputs.checkpointed + software.pairs)
    return slower_of(busy_s, host_us * passes) - busy_s + stall_us * passes


def graph_share(inputs: StepInputs, constants: Constants) -> Values:
    """The share of the host's work that is left."""
    return blend(inputs.software.cuda_graphs, constants.graph_launch_share, 1.0)
