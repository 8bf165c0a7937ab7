"""Data parallelism: the traffic that keeps replicas alike, and the optimizer's step."""

from dataclasses import dataclass

import numpy as np

from sixnd.job.software import HALF_BYTES
from sixnd.step.inputs.arrays import MILLI, Values, blend, exposed
from sixnd.step.inputs.constants import Constants
from sixnd.step.inputs.device import GIGA
from sixnd.step.inputs.stages import Stage
from sixnd.step.inputs.step_inputs import StepInputs
from sixnd.step.memory.states import updated_params
from sixnd.step.time.kernel_launch import graph_share
from sixnd.step.time.kernels import FORWARD_SHARE
from sixnd.step.time.links import Links, Traffic
from sixnd.step.time.rates import Rates

_USUAL_STATE_BYTES = 16  # mixed-precision Adam, which `optimizer_traffic` is for


@dataclass(frozen=True)
class Update:
    params: Values
    s_per_param: Values
    host_s: Values

    @property
    def seconds(self) -> Values:
        return self.params * self.s_per_param + self.host_s


def data_traffic(
    inputs: StepInputs, stage: Stage, links: Links, micro_batch_s: Values, constants: Constants
) -> Traffic:
    """For one step (Rajbhandari et al. 2020, section 7).

    Gradients are scattered once, or after each micro-batch if they are sharded. Weights are
    gathered once, or for each pass if they are sharded. Replicas of a shard reduce it once.
    """
    software, micro_batches = inputs.software, inputs.micro_batches
    scatters_each = np.maximum(
        inputs.shards_weights, inputs.shards_gradients * (1 - inputs.pipelined)
    )
    scatters_once = (1 - scatters_each) * (1 + software.all_reduces)
    gathers_each = (2 + software.pairs) * inputs.shards_weights
    # Sharded weights travel in the matmuls' format where one scale covers a tensor.
    narrow = software.quantized * (1 - software.fine_scaled) * (1 - software.block_scaled)
    weight_bytes = blend(narrow, software.operand_bytes, HALF_BYTES)
    weight_bytes = blend(
        software.adapters, np.minimum(software.frozen_bytes, HALF_BYTES), weight_bytes
    )
    groups = [(stage.dense_params, stage.trained_dense, inputs.shards, inputs.replicas, inputs.tp)]
    if inputs.has_experts:
        routed = (stage.routed_params, stage.trained_routed)
        groups.append(
            (*routed, inputs.expert_shards, inputs.expert_replicas, inputs.ep * inputs.etp)
        )

    each_s = once_s = size_bytes = scale_out_bytes = 0.0
    for params, trained, shards, replicas, stride in groups:
        within, across = links.ring(shards, stride), links.ring(replicas / shards, stride * shards)
        gradients = trained * software.reduced_bytes
        each = gathers_each * params * weight_bytes + scatters_each * gradients
        once = scatters_once * gradients + (1 - inputs.shards_weights) * trained * weight_bytes
        reduced = 2 * gradients / shards
        block_calls = (gathers_each + scatters_each) * stage.blocks * (params > 0)
        step_calls = 2 * inputs.vp * (params > 0)
        each_s = each_s + within.seconds(each, block_calls)
        once_s = once_s + within.seconds(once, step_calls) + across.seconds(reduced, step_calls)
        sent = micro_batches * each + once
        size_bytes = size_bytes + sent + reduced * (replicas > shards)
        scale_out_bytes = (
            scale_out_bytes + sent * within.scale_out_share + reduced * across.scale_out_share
        )

    drag = constants.dp_overlap_drag
    each_exposed_s = exposed(each_s, micro_batch_s, drag) + each_s / (stage.blocks + 1)
    each_exposed_s = blend(software.prefetches_weights, each_exposed_s, each_s)
    # Only the last backward and the first forward pass of each chunk can hide the rest.
    rounds = 1 + (np.minimum(inputs.pp, micro_batches) - 1) * (1 - 1 / inputs.vp)
    overlaps = blend(inputs.pipelined, software.pipeline_overlap, software.dp_overlap)
    cover_s = rounds * (micro_batch_s + each_exposed_s)
    once_exposed_s = blend(overlaps, exposed(once_s, cover_s, drag), once_s)
    return Traffic(
        micro_batches * each_exposed_s + once_exposed_s,
        scale_out_bytes,
        size_bytes,
        micro_batches * each_s + once_s,
    )


def optimizer_update(
    inputs: StepInputs, stage: Stage, spilled_bytes: Values, rates: Rates, constants: Constants
) -> Update:
    """Clearing, clipping and applying the gradients: bound by memory, the GPU's or the host's."""
    software, device = inputs.software, inputs.device
    held_share = (
        software.weight_bytes + software.gradient_bytes + software.optimizer_bytes
    ) / _USUAL_STATE_BYTES
    passes = blend(
        1.0 * (software.step_temporary_bytes > 0), constants.unfused_optimizer_factor, 1.0
    )
    each_s = held_share * passes * constants.optimizer_traffic / rates.memory_bytes_s
    each_s = each_s + software.optimizer_flops / rates.matmul_flops
    link_bytes_s = device.host_link_bytes_s * constants.host_link_share
    if np.any(software.optimizer_offload):
        sharing = np.minimum(inputs.gpus, device.gpus_per_node)
        rate = blend(
            software.vectorized_host_adam,
            constants.host_adam_gparams_s,
            constants.torch_host_adam_gparams_s,
        )
        # Sharded gradients go to the host after every micro-batch.
        copies = blend(inputs.shards_gradients, inputs.micro_batches, 1.0)
        moved = (copies * software.reduced_bytes + HALF_BYTES) / link_bytes_s
        each_s = blend(software.optimizer_offload, sharing / (GIGA * rate) + moved, each_s)
    host_s = MILLI * constants.step_overhead_ms * graph_share(inputs, constants)
    return Update(updated_params(inputs, stage), each_s, host_s + 2 * spilled_bytes / link_bytes_s)


def offload_s(
    inputs: StepInputs, stage: Stage, offloaded_bytes: Values, stage_s: Values, constants: Constants
) -> Values:
    """For one micro-batch. Its activations must leave within its forward pass, and offloaded
    weights come in for each of its two passes."""
    software = inputs.software
    if not np.any(software.activation_offload + software.param_offload):
        return 0.0
    params = stage.dense_params / inputs.shards + stage.routed_params / inputs.expert_shards
    weights = software.param_offload * params * 2 * np.minimum(software.frozen_bytes, HALF_BYTES)
    link_bytes_s = inputs.device.host_link_bytes_s
    activations_s = exposed(
        offloaded_bytes / link_bytes_s, FORWARD_SHARE * stage_s, constants.dp_overlap_drag
    )
    return activations_s + weights / (link_bytes_s * constants.host_link_share)
