"""Pass marks: what a healthy cluster of a given part shows. Checks and checklist share them."""

from dataclasses import dataclass

from sixnd.hardware.accelerators import Accelerator
from sixnd.hardware.machine import Machine
from sixnd.units import GIB

# Sizes from which a collective shows its link, and from which in-switch reduction shows in full.
LARGE_BYTES = GIB
LARGEST_BYTES = 8 * GIB
BUSY_MIB = 512  # unsourced: about one idle CUDA context
MEMORY_SHARE = 0.98  # of the catalogue's; drivers and torch differ by up to 1%
MARGIN = 0.9  # unsourced: a pass mark is this share of what healthy parts were measured at

POWER_SHARE = 0.8  # unsourced: of the part's TDP
BUSY_SHARE = 0.02  # unsourced: of the memory, where a tool gives only whole percents
HOT_FROM_C = 85  # unsourced
WORKING_FROM = 0.5  # unsourced: of the time, for a GPU that holds no memory
DIP_SHARE = 0.25  # unsourced: of the best rate at a size no larger
PEER_LATENCY_US = 1000  # unsourced
PORT_FILLED_FROM_BYTES = 2**16  # perftest's default size
# All unsourced. A healthy link moves a small message in three times its time at the mark, plus a
# latency; and a quarter of the slowest link is too little for any collective.
_SMALL_MESSAGE_FACTOR, _LATENCY_S, _LATENCY_PER_RANK_S = 3, 1e-3, 20e-6
_ANY_COLLECTIVE_SHARE = 0.25

_AZURE = "Azure/azurehpc-health-checks"
_NODE_ALL_REDUCE_GB_S = {
    "v100-sxm2-32gb": 110,
    "a100-sxm-40gb": 228,
    "a100-sxm-80gb": 228,
    "h100-sxm": 460,
    "h200": 460,  # the H100's links and switches
    "mi300x": 314,
}
# The lowest shares that healthy nodes reach at 512 MiB, in the sweeps of ai-dynamo/aiconfigurator.
_LINK_SHARES = {"all_reduce": 0.74, "all_gather": 0.68, "reduce_scatter": 0.68, "alltoall": 0.62}
_PCIE_SHARE = 0.31
_PEER_COPY_SHARE = 375 / 450  # H100 SXM
_NIC_SHARE = 0.9  # 180 of 200 Gbit/s
_LOWEST_MATMUL_SHARES = (0.83, 0.58)  # of the best measured rate, and of the peak
_MEMORY_RATE_SHARE = 0.8


@dataclass(frozen=True)
class Mark:
    value: float
    basis: str


def collective_in_domain(machine: Machine, collective: str, ranks: int) -> Mark | None:
    """Bus GB/s over the fast links, with the ring algorithm."""
    gpu = machine.gpu
    if collective not in _LINK_SHARES or ranks > machine.domain_size or "torus" in gpu.topology:
        return None
    link = gpu.scaleup_gb_s
    if gpu.topology == "mesh":
        if not gpu.single_peer_gb_s and ranks < gpu.domain_size:
            return None
        link = min(link, (ranks - 1) * (gpu.single_peer_gb_s or link))
    share = MARGIN * (_PCIE_SHARE if gpu.topology == "pcie" else _LINK_SHARES[collective])
    return Mark(share * link, f"{share:.0%} of the {link:,.0f} GB/s link")


def any_collective(machine: Machine, *, in_one_domain: bool) -> Mark:
    """Bus GB/s below which something is broken, whatever the test."""
    gpu = machine.gpu
    links = [(gpu.single_peer_gb_s or gpu.scaleup_gb_s) * _PCIE_SHARE]
    link = min(links if in_one_domain else [*links, machine.nic_gbps / 8])
    return Mark(_ANY_COLLECTIVE_SHARE * link, "a quarter of the slowest link's usual rate")


def is_beyond_latency(time_s: float, share_of_mark: float, ranks: int) -> bool:
    """Whether a message took too long for its small size to be the reason."""
    allowed_s = _SMALL_MESSAGE_FACTOR * time_s * share_of_mark
    return time_s > allowed_s + _LATENCY_S + ranks * _LATENCY_PER_RANK_S


def nvlinks(gpu: Accelerator) -> int | None:
    """Of one GPU. A link carries 25 GB/s each way, and 50 from Blackwell on."""
    if gpu.vendor != "NVIDIA" or gpu.topology == "pcie" or (gpu.year or 0) > 2025:
        return None
    return round(gpu.scaleup_gb_s / (50 if gpu.fp4_tflops else 25))


def port_gbps(nic_gbps: float) -> Mark:
    share = MARGIN * _NIC_SHARE
    return Mark(share * nic_gbps, f"{share:.0%} of {nic_gbps:,.0f} Gbit/s")


def whole_node_all_reduce(machine: Machine) -> Mark | None:
    """Bus GB/s of 8 GPUs at the largest sizes, where a cloud publishes its own pass mark."""
    value = _NODE_ALL_REDUCE_GB_S.get(machine.gpu.id)
    return Mark(value, _AZURE) if value and machine.gpus_per_node == 8 else None


def nic_rate(machine: Machine, collective: str) -> Mark:
    """GB/s for each GPU. Only an all-to-all sends most of its traffic across the spine."""
    share = MARGIN * _NIC_SHARE / (machine.oversubscription if collective == "alltoall" else 1)
    return Mark(share * machine.nic_gbps / 8, f"{share:.0%} of {machine.nic_gbps:,.0f} Gbit/s")


def nic_gbps_behind(gb_s_per_gpu: float) -> float:
    """The line rate of a healthy NIC that delivers this much."""
    return gb_s_per_gpu * 8 / _NIC_SHARE


def ring_across_nodes(machine: Machine, collective: str, ranks_per_node: float) -> Mark:
    """Bus GB/s: the NICs of the ranks in a node together, unless the node's links are slower."""
    nic = nic_rate(machine, collective)
    nics = "one NIC" if ranks_per_node == 1 else f"each of {ranks_per_node:g} NICs"
    mark = Mark(nic.value * ranks_per_node, f"{nic.basis} on {nics}")
    inside = collective_in_domain(machine, collective, round(ranks_per_node))
    if ranks_per_node > 1 and inside and inside.value < mark.value:
        return Mark(inside.value, f"{inside.basis} in each node, which is less than its NICs carry")
    return mark


def peer_copy(gpu: Accelerator) -> Mark | None:
    """GB/s one way. PCIe depends too much on the server's switches and sockets for a mark."""
    if not gpu.single_peer_gb_s or gpu.topology not in ("switch", "mesh"):
        return None
    share = MARGIN * _PEER_COPY_SHARE
    return Mark(share * gpu.single_peer_gb_s, f"{share:.0%} of {gpu.single_peer_gb_s:,.0f} GB/s")


def matmul_tflops(gpu: Accelerator) -> Mark:
    of_best, of_peak = (MARGIN * share for share in _LOWEST_MATMUL_SHARES)
    if best := gpu.best_matmul_bf16_tflops:
        return Mark(of_best * best, f"{of_best:.0%} of the best measured {best:,.0f} TFLOP/s")
    return Mark(of_peak * gpu.bf16_tflops, f"{of_peak:.0%} of the dense peak")


def memory_gb_s(gpu: Accelerator) -> Mark:
    share = MARGIN * _MEMORY_RATE_SHARE
    return Mark(share * gpu.memory_tb_s * 1000, f"{share:.0%} of {gpu.memory_tb_s:g} TB/s")


def memory_gib(machine: Machine) -> Mark:
    full_gib = machine.memory_bytes / GIB
    return Mark(MEMORY_SHARE * full_gib, f"{MEMORY_SHARE:.0%} of {full_gib:.1f} GiB")
