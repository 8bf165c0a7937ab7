"""Checks of single links: p2pBandwidthLatencyTest, nvidia-smi topo and perftest."""

from collections import Counter
from collections.abc import Iterator

from sixnd.hardware.machine import Machine
from sixnd.measurements.formats.p2p import Pairs, PeerTest
from sixnd.measurements.formats.perftest import PortTest
from sixnd.measurements.formats.topology import Topology
from sixnd.messages import Message
from sixnd.tracking import marks
from sixnd.tracking.device_checks import check_count, check_gpus_used
from sixnd.tracking.findings import (
    Expected,
    Finding,
    Status,
    binary_size,
    gpus_named,
    held_against,
    listed,
    part_findings,
    undecided,
)
from sixnd.units import counted, three_digits

SLOW_PAIR_SHARE = 0.7  # unsourced: of the fastest pair
DIRECT_BOARD_GPUS = 4  # a board this small has no switch, and shares out each GPU's links


def check_peers(test: PeerTest, expected: Expected) -> Iterator[Finding]:
    yield from part_findings(test.gpu_names, expected)
    if test.failure:
        yield Finding("fail", "Pairs", f"The test crashed: {test.failure}")
        return
    machine, rates = expected.machine(test.gpu_names), test.unidirectional_gb_s
    in_domain = machine if machine and test.gpus <= machine.domain_size else None
    link = marks.peer_copy(in_domain.gpu) if in_domain else None
    below: Status = "fail" if link or (machine and machine.gpu.topology == "switch") else "warn"
    if test.all_pairs_peer is False:
        message = "Some pairs cannot reach each other directly, and copy through the host."
        yield Finding(below, "Peer access", message)
    yield from check_gpus_used([test.gpus], machine)
    if not rates:
        if test.gpus > 1:
            yield undecided("Slowest pair", "There is no whole Unidirectional P2P=Enabled matrix.")
        return
    fastest, slowest = max(rates.values()), min(rates.values())
    relative = marks.Mark(SLOW_PAIR_SHARE * fastest, f"{SLOW_PAIR_SHARE:.0%} of the fastest pair")
    mark = link or relative
    if machine and not link:
        floor = marks.any_collective(machine, in_one_domain=bool(in_domain))
        mark, below = (floor, "fail") if slowest < floor.value else (mark, below)
    slow = _pairs(rates, below_gb_s=mark.value)
    advice = _slow_links(slow, _pairs(rates), test.gpus) if slow else ""
    yield held_against("Slowest pair", slowest, mark, "GB/s", advice, below)
    both_ways = test.bidirectional_gb_s
    if not slow and (slow := _pairs(both_ways, below_gb_s=mark.value)):  # less than one way's mark
        advice = _slow_links(slow, _pairs(both_ways), test.gpus)
        yield held_against("Both ways", min(both_ways.values()), mark, "GB/s", advice, below)
    if (latency_us := max(test.latency_us.values(), default=0)) > marks.PEER_LATENCY_US:
        message = f"A copy takes {latency_us:,.0f} us to arrive. Check ACS and the IOMMU."
        yield Finding("fail", "Latency", message, latency_us, marks.PEER_LATENCY_US, "us")
    if not machine:
        message = Message("The pairs are held only against each other. Give {--gpu}.")
        yield undecided("Link rate", message, fastest)


def _pairs(rates: Pairs, below_gb_s: float = float("inf")) -> list[tuple[int, int]]:
    return sorted({(min(pair), max(pair)) for pair, rate in rates.items() if rate < below_gb_s})


def _slow_links(slow: list[tuple[int, int]], every: list[tuple[int, int]], gpus: int) -> str:
    if len(slow) == len(every):
        return "Every pair is slow: the copies may be going over PCIe."
    gpu, count = Counter(gpu for pair in slow for gpu in pair).most_common(1)[0]
    if count == len(slow) == gpus - 1:
        return f"Every link of GPU {gpu} is slow."
    fast = [pair for pair in every if pair not in slow]
    names = f"The slow links are {listed(f'{a}-{b}' for a, b in slow)}."
    if len(fast) >= len(slow):
        return names
    return f"{names} Keep tensor parallelism within {listed(f'{a}-{b}' for a, b in fast)}."


def check_topology(topology: Topology, expected: Expected) -> Iterator[Finding]:
    machine, pairs = expected.machine([]), topology.nvlinks
    yield from check_count(range(topology.gpus), machine, expected)
    if not topology.is_whole:
        yield undecided("NVLink", "The matrix lacks some of its rows.")
    elif pairs and machine and (wanted := marks.nvlinks(machine.gpu)):
        yield _nvlinks_as_sold(topology, machine, wanted)
    elif any(pairs.values()):
        yield _nvlinks_alike(topology)
    elif pairs and machine and machine.gpu.topology == "pcie":
        yield Finding("pass", "Links", f"All over PCIe, as the {machine.gpu.name} has no other.")
    elif pairs:
        message = Message("No pair has one, which is right only for PCIe cards. Give {--gpu}.")
        yield undecided("NVLink", message)


def _nvlinks_as_sold(topology: Topology, machine: Machine, wanted: int) -> Finding:
    """Through a switch, each pair has all the links. Otherwise a GPU's links add up to them."""
    gpus, counts = range(topology.gpus), topology.nvlinks.values()
    is_direct_board = topology.gpus == DIRECT_BOARD_GPUS and max(counts) * 3 <= wanted
    if machine.gpu.topology == "switch" and not is_direct_board:
        has = {gpu: max(topology.nvlinks_of(gpu)) for gpu in gpus}
    else:
        has = {gpu: sum(topology.nvlinks_of(gpu)) for gpu in gpus}
    fewest, part = min(has.values()), machine.gpu.name
    if short := [gpu for gpu in gpus if has[gpu] < wanted]:
        message = f"{gpus_named(short)}: {fewest} of the {wanted} links of the {part} are up."
        is_part_of_a_mesh = machine.gpu.topology == "mesh" and topology.gpus < machine.domain_size
        status: Status = "warn" if is_part_of_a_mesh and fewest else "fail"
        return Finding(status, "NVLink", message, fewest, wanted, "links")
    slow = [pair for pair, count in topology.nvlinks.items() if count < max(counts)]
    if slow and machine.gpu.topology == "switch":
        message = (
            f"The pairs {listed(f'{a}-{b}' for a, b in slow)} lack some or all of their links."
        )
        return Finding("fail", "NVLink", message, min(counts), wanted, "links")
    message = f"Every GPU has the {wanted} links of the {part}."
    return Finding("pass", "NVLink", message, fewest, wanted, "links")


def _nvlinks_alike(topology: Topology) -> Finding:
    """With no part to expect, the GPUs must at least agree with each other."""
    totals = {gpu: sum(topology.nvlinks_of(gpu)) for gpu in range(topology.gpus)}
    most = max(totals.values())
    if short := [gpu for gpu, total in totals.items() if total < most]:
        # Cards may be bridged in pairs or not, but a board links all its GPUs alike.
        is_board = any(sum(map(bool, topology.nvlinks_of(gpu))) > 1 for gpu in totals)
        message = f"{gpus_named(short)}: fewer links than the others."
        return Finding("fail" if is_board else "warn", "NVLink", message)
    links = counted(max(topology.nvlinks.values()), "link")
    return Finding("pass", "NVLink", f"All GPUs are linked alike, with up to {links} to a peer.")


def check_port(test: PortTest, expected: Expected) -> Iterator[Finding]:
    title = f"Port {test.device}" if test.device else "Port"
    stated = expected.installation["nic_gbps"]
    nic_gbps = stated or (expected.sold.gpu.nic_gbps if expected.sold else None)
    if test.failure:
        yield Finding("fail", title, f"The test failed: {test.failure[:200]}")
    elif test.gbps is None or test.size_bytes is None:
        yield undecided(title, "The test printed no result.")
    elif not nic_gbps:
        message = Message(
            "{} Gbit/s, but the rate sold is not known. Give {--nic-gbps}.", three_digits(test.gbps)
        )
        yield undecided(title, message, test.gbps)
    elif test.size_bytes < marks.PORT_FILLED_FROM_BYTES:
        advice = f"Messages of {binary_size(test.size_bytes)} do not fill a port. Run it with -a."
        mark = marks.port_gbps(nic_gbps)
        yield held_against(title, test.gbps, mark, "Gbit/s", advice, "unchecked")
    else:
        advice = "Check the port's rate with ibstat, its PCIe link, and more queue pairs (-q 4)"
        advice += "." if stated else Message(", or give the rate sold: {--nic-gbps}.")
        yield held_against(title, test.gbps, marks.port_gbps(nic_gbps), "Gbit/s", advice)
