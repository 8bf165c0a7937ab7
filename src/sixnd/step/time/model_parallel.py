"""Tensor, context and expert parallelism: the traffic of one block for one micro-batch."""

import numpy as np

from sixnd.job.software import HALF_BYTES
from sixnd.step.inputs.arrays import MICRO, Values, blend, exposed, slower_of
from sixnd.step.inputs.constants import Constants
from sixnd.step.inputs.step_inputs import StepInputs
from sixnd.step.time.kernels import SELECTIVE_MATMUL_SHARE, Kernels
from sixnd.step.time.links import Links, Traffic


def tensor_traffic(
    inputs: StepInputs, links: Links, kernels: Kernels, constants: Constants
) -> Traffic:
    """Each sublayer gathers and scatters the stream in each pass (Shoeybi et al. 2019)."""
    shape, software = inputs.shape, inputs.software
    ring = links.ring(inputs.tp, _straddling_stride(inputs))
    # Transformer Engine gathers a matmul's input after quantizing it; sums stay in 16 bits.
    gathered = blend(
        software.gathers_quantized * inputs.layouts.sequence_parallel,
        software.operand_bytes,
        HALF_BYTES,
    )
    size_bytes = inputs.tokens * shape.hidden * (gathered + HALF_BYTES) / 2
    repeated = (
        inputs.checkpointed
        + software.recomputes_matmuls * SELECTIVE_MATMUL_SHARE * inputs.selective
    )
    calls = shape.tp_exchanges * (4 + 2 * repeated)
    seconds = calls * ring.seconds(size_bytes)
    # Overlap needs sequence parallelism, and peers whose memory can be written.
    overlaps = software.tp_overlap * inputs.layouts.sequence_parallel * (ring.scale_out_share == 0)
    # It passes chunks from peer to peer, so in a mesh it has one link and not all of them.
    one_link = links.domain_bytes_s(inputs.tp) / links.domain_bytes_s(2.0)
    by_peer = blend(np.minimum(inputs.device.torus_axes, 1), 1.0, one_link)
    hidden = exposed(seconds * by_peer, kernels.matmuls - kernels.routed, constants.overlap_drag)
    plain = constants.tp_exposed_factor * seconds
    sent = calls * size_bytes
    return Traffic(blend(overlaps, hidden, plain), sent * ring.scale_out_share, sent, seconds)


def context_traffic(
    inputs: StepInputs, links: Links, kernels: Kernels, constants: Constants
) -> Traffic:
    """Ring attention (Liu et al. 2023): keys and values go round forward, and again with their
    gradients backward, while attention runs on those already here."""
    shape, cp = inputs.shape, inputs.cp
    leaves = inputs.tp * cp > inputs.device.domain_size
    rounds = (3 + inputs.checkpointed) * (cp - 1)
    # A recurrence needs the whole sequence, so it trades its heads for the others' tokens.
    width = shape.key_width * inputs.key_share + shape.scan_width * inputs.tp_share / cp
    size_bytes = rounds * inputs.tokens * HALF_BYTES * width
    seconds = size_bytes * links.hop(leaves) + rounds * (MICRO * constants.collective_us)
    cover_s = kernels.attention * (1 - 1 / cp) + MICRO
    return Traffic(
        exposed(seconds, cover_s, constants.send_overlap_drag),
        leaves * size_bytes,
        size_bytes,
        seconds,
    )


def expert_traffic(
    inputs: StepInputs,
    links: Links,
    kernels: Kernels,
    recomputes_experts: Values,
    constants: Constants,
) -> Traffic:
    """Tokens go to their experts and back in each pass: four all-to-alls."""
    if not inputs.has_experts:
        return Traffic()
    shape, software, ep = inputs.shape, inputs.software, inputs.ep
    local = links.in_domain(ep, inputs.etp)
    domains = ep / local
    # DeepEP sends a token once to each domain that has any of its experts, and then to each GPU.
    to_domains = _copies(domains, shape.active_experts, software.deepep)
    to_gpus = _copies(ep, shape.active_experts, software.deepep)
    calls = shape.moe * (4 + 2 * (inputs.checkpointed + recomputes_experts))
    token_bytes = calls * inputs.split_tokens * (HALF_BYTES * shape.dispatch_width)
    outside = token_bytes * to_domains * (1 - 1 / domains)
    inside = token_bytes * to_gpus * (1 - 1 / local) / blend(software.deepep, 1.0, domains)
    if np.any(axes := inputs.device.torus_axes):  # each byte crosses a quarter of each axis
        inside = inside * np.maximum(axes * local ** (1 / np.maximum(axes, 1)) / 4, 1)
    share = blend(software.deepep, 1.0, constants.all_to_all_share)
    # DeepEP's measured rate counts the copy that stays in the domain, and holds for any EP.
    logical = token_bytes * to_domains * (domains > 1) / constants.deepep_logical_factor
    network_s = blend(software.deepep, logical, outside) / links.nic_bytes_s
    seconds = slower_of(inside / links.domain_bytes_s(local) / share, network_s)
    seconds = seconds + calls * (ep > 1) * (MICRO * constants.collective_us + ep * links.step_s)

    ring = links.ring(inputs.etp, 1.0)
    gathered = token_bytes * shape.active_experts * inputs.etp
    seconds = seconds + ring.seconds(gathered, calls)
    overlaps = np.maximum(software.dualpipe * inputs.pipelined, software.ep_overlap * (ep > 1))
    exposed_s = seconds
    if np.any(overlaps):
        cover_s = kernels.matmuls + kernels.attention
        exposed_s = blend(
            overlaps, exposed(seconds, cover_s, constants.expert_overlap_drag), seconds
        )
    return Traffic(
        exposed_s, outside + gathered * ring.scale_out_share, token_bytes * to_gpus, seconds
    )


def _straddling_stride(inputs: StepInputs) -> Values:
    """Groups that do not tile a server leave it, as if half of their ranks were in the next."""
    domain_size = inputs.device.domain_size
    groups = domain_size / inputs.tp
    in_servers = (domain_size <= inputs.device.gpus_per_node) & (inputs.gpus > domain_size)
    return np.where(in_servers & (groups > 1) & (groups > np.floor(groups)), 2 * groups, 1.0)


def _copies(places: Values, experts: Values, merged: Values) -> Values:
    """Copies of a token: one for each expert or, merged, for each place that any of them is in."""
    return blend(merged, places * (1 - (1 - 1 / places) ** experts), experts)
