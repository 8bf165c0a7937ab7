"""What a collective costs over the links that its group of ranks spans.

Ranks are numbered tensor-parallel first, then context, data and pipeline, as Megatron does.
Volumes follow NVIDIA/nccl-tests (doc/PERFORMANCE.md), and latencies NCCL's own model of a ring.
"""

from dataclasses import dataclass

import numpy as np

from sixnd.step.inputs.arrays import MICRO, Values, blend, clip
from sixnd.step.inputs.constants import Constants
from sixnd.step.inputs.step_inputs import StepInputs

_OWN_NIC_BYTES_S = 200e9 / 8  # from this rate on, servers have a NIC beside each GPU


@dataclass(frozen=True)
class Traffic:
    exposed_s: Values = 0.0  # the time that no compute hides
    scale_out_bytes: Values = 0.0  # what a GPU sends through its NIC
    size_bytes: Values = 0.0
    transfer_s: Values = 0.0


@dataclass(frozen=True)
class Ring:
    """An all-gather or a reduce-scatter. Bytes count the whole buffer."""

    latency_s: Values
    s_per_byte: Values
    scale_out_share: Values  # of the buffer, that each GPU sends through its NIC

    def seconds(self, size_bytes: Values, calls: Values = 1.0) -> Values:
        return calls * self.latency_s + size_bytes * self.s_per_byte


class Links:
    def __init__(self, inputs: StepInputs, constants: Constants) -> None:
        self.device, self.constants = inputs.device, constants
        share = blend(self.device.pcie, constants.pcie_share, constants.scaleup_share)
        self.scaleup_bytes_s = share * self.device.scaleup_bytes_s
        self.peer_bytes_s = share * self.device.peer_bytes_s
        self.nic_bytes_s = constants.nic_share * self.device.nic_bytes_s
        # Several GPUs share a slow NIC, and reach it through the host's memory.
        slow = (
            np.minimum(self.device.nic_bytes_s / _OWN_NIC_BYTES_S, 1) ** constants.slow_nic_exponent
        )
        self.nic_bytes_s = self.nic_bytes_s * slow / self.device.oversubscription
        self.step_s = MICRO * constants.scaleup_step_us
        self.network_step_s = MICRO * constants.network_step_us

    def in_domain(self, ranks: Values, stride: Values) -> Values:
        """How many of a group's ranks, `stride` apart, share one fast domain."""
        return clip(np.floor(self.device.domain_size / stride), 1, ranks)

    def domain_bytes_s(self, local: Values) -> Values:
        """A switch gives a GPU all its links; a mesh one for each peer; a torus two for each axis
        that the group fills."""
        links = np.maximum(local - 1, 1)
        if np.any(self.device.torus_axes):
            links = np.where(self.device.torus_axes, np.maximum(np.log2(local), 1), links)
        return np.minimum(self.scaleup_bytes_s, links * self.peer_bytes_s)

    def ring(self, ranks: Values, stride: Values) -> Ring:
        """A ring through whole domains uses the NICs of all its members there."""
        local = self.in_domain(ranks, stride)
        sent, domains = 1 - 1 / ranks, ranks / local
        scale_out_share = sent * (domains > 1) / local
        inside = sent * (local > 1) / self.domain_bytes_s(local)
        steps = ranks - domains
        if np.any(axes := self.device.torus_axes):  # one short ring along each axis
            steps = np.where(axes, axes * (local ** (1 / np.maximum(axes, 1)) - 1), steps)
        latency_s = steps * self.step_s + (domains - 1) * self.network_step_s
        latency_s = latency_s + (ranks > 1) * (MICRO * self.constants.collective_us)
        congestion = 1 + self.constants.congestion_per_doubling * np.log2(domains)
        s_per_byte = np.maximum(inside, scale_out_share * congestion / self.nic_bytes_s)
        return Ring(latency_s, s_per_byte, scale_out_share)

    def hop(self, leaves_domain: Values) -> Values:
        """Seconds for each byte sent to one peer."""
        return np.where(leaves_domain, 1 / self.nic_bytes_s, 1 / self.peer_bytes_s)
