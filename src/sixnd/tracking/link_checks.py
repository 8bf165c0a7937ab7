"""Checks of the links: nccl-tests and p2pBandwidthLatencyTest."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from sixnd.errors import SixndError
from sixnd.hardware.machine import Machine
from sixnd.measurements.formats.nccl import CollectiveTest
from sixnd.measurements.formats.p2p import Pairs, PeerTest
from sixnd.messages import Message
from sixnd.planner.commands.single_run import plan_run
from sixnd.tracking import marks
from sixnd.tracking.findings import (
    Expected,
    Finding,
    Status,
    binary_size,
    held_against,
    listed,
    part_findings,
)
from sixnd.units import DAYS, MIB, counted, three_digits

SLOW_PAIR_SHARE = 0.7  # unsourced: of the fastest pair
_TITLES = {
    "all_reduce": "All-reduce",
    "all_gather": "All-gather",
    "reduce_scatter": "Reduce-scatter",
    "alltoall": "All-to-all",
}
_LEVELLED_FROM_BYTES = 128 * MIB


def check_collective(test: CollectiveTest, expected: Expected) -> Iterator[Finding]:
    yield from part_findings(test.gpu_names, expected)
    title, machine = _title(test), expected.machine(test.gpu_names)
    if not test.largest:
        yield Finding("fail", title, "It computed wrong values, which voids the test.")
        return
    busbw, ranks = test.largest.busbw_gb_s, (test.ranks or 0) // test.groups
    if reason := _why_unchecked(test, machine, ranks):
        yield Finding("unchecked", title, f"{three_digits(busbw)} GB/s, but {reason}.", busbw)
        return
    assert machine and test.collective
    size = test.largest.size_bytes
    has_levelled = len(test.points) > 1 and size >= _LEVELLED_FROM_BYTES and not test.is_rising
    is_large = size >= marks.LARGEST_BYTES or (size >= marks.LARGE_BYTES and not test.is_rising)
    below: Status = "fail" if is_large or has_levelled else "warn"
    spans_nodes = (test.ranks_per_node or ranks) < ranks
    in_one_domain = machine.gpus_per_node < machine.domain_size >= (test.ranks or 0)
    check = _across_nodes if spans_nodes and not in_one_domain else _in_domain
    yield from check(test, machine, expected, below)
    if below == "warn":
        state = "is still rising at" if test.is_rising else "was measured only up to"
        message = f"The bandwidth {state} {binary_size(size)}. Run it with -e 8G -f 2."
        yield Finding("warn", "Message size", message)


def _title(test: CollectiveTest) -> str:
    name = _TITLES.get(test.collective or "", test.collective or "Collective")
    return name + (f", {counted(test.nodes, 'node')}" if test.nodes else "")


def _why_unchecked(test: CollectiveTest, machine: Machine | None, ranks: int) -> str:
    if not ranks:
        return "the Rank lines that count the GPUs are missing"
    if ranks == 1:
        return "one rank sends nothing. Give -g 8, or build the tests with MPI=1"
    if test.collective not in _TITLES:
        return "there is a pass mark only for all-reduce, all-gather, reduce-scatter and all-to-all"
    return "" if machine else Message("the pass mark depends on the GPU. Give {--gpu}")


def _in_domain(
    test: CollectiveTest, machine: Machine, _: Expected, below: Status
) -> Iterator[Finding]:
    assert test.largest and test.collective and test.ranks
    busbw, ranks = test.largest.busbw_gb_s, test.ranks // test.groups
    if not (ring := marks.collective_in_domain(machine, test.collective, ranks)):
        message = f"{three_digits(busbw)} GB/s, but not all {ranks} GPUs share a known fast link."
        yield Finding("unchecked", _title(test), message, busbw)
        return
    mark, hosts = ring, listed(test.hosts)
    advice = f"The links inside {hosts} are slow: p2pBandwidthLatencyTest shows which."
    is_whole_node = test.collective == "all_reduce" and ranks == 8
    published = marks.whole_node_all_reduce(machine) if is_whole_node else None
    if published and busbw >= ring.value and test.largest.size_bytes >= marks.LARGEST_BYTES:
        mark, below = published, "warn"
        advice = f"The links of {hosts} carry a ring, but less than a healthy node does."
        if published.value > machine.gpu.scaleup_gb_s:
            advice += " In-switch reduction (NCCL_NVLS_ENABLE) may be off."
    yield held_against(_title(test), busbw, mark, "GB/s", advice, below)


def _across_nodes(
    test: CollectiveTest, machine: Machine, expected: Expected, below: Status
) -> Iterator[Finding]:
    assert test.largest and test.collective and test.ranks_per_node
    if test.network_gb_s_per_gpu is not None:
        value = per_gpu = test.network_gb_s_per_gpu
        mark, unit = marks.nic_rate(machine, test.collective), "GB/s per GPU"
    else:
        value, per_gpu = test.largest.busbw_gb_s, test.busbw_per_nic_gb_s or 0
        mark = marks.ring_across_nodes(machine, test.collective, test.ranks_per_node)
        unit = "GB/s"
    advice = (
        f"The network between {listed(test.hosts)} gives each GPU {per_gpu * 8:,.0f} Gbit/s of "
        f"{machine.nic_gbps:,.0f}. Check that every NIC is up and that GPUDirect RDMA is on"
    )
    advice += (
        "."
        if expected.installation["nic_gbps"]
        else Message(", or give the rate sold: {--nic-gbps}.")
    )
    if value < mark.value and below == "fail":
        advice += _days_lost(expected, marks.nic_gbps_behind(per_gpu))
    finding = held_against(_title(test), value, mark, unit, advice, below)
    if finding.status == "pass" and test.nodes == 2 and test.collective == "all_reduce":
        caution = "Two nodes can overstate the network: test four, or all-to-all."
        finding = replace(finding, message=f"{finding.message} {caution}")
    yield finding


def _days_lost(expected: Expected, nic_gbps: float) -> str:
    plan = expected.plan
    if not (plan and plan.layout and plan.solved_for in ("days", "gpus", "verdict", "sizes")):
        return ""
    try:
        slower = plan_run(
            plan.scenario.overridden(nic_gbps=nic_gbps, gpus=plan.cluster.gpus, days=None)
        )
    except SixndError:
        return ""
    days, planned = DAYS.show(slower.schedule.days), DAYS.show(plan.schedule.days)
    return f" At this rate the plan takes {days}, not {planned}." if days != planned else ""


def check_against_peers(tests: Sequence[CollectiveTest]) -> Iterator[Finding]:
    """The same test on several nodes names the slow ones, whatever the part."""
    alike = defaultdict(list)
    for test in tests:
        if test.largest and test.hosts:
            kind = (test.collective, test.ranks, test.nodes, test.largest.size_bytes)
            alike[(*kind, test.gpu_names)].append((test.largest.busbw_gb_s, test))
    for results in alike.values():
        usual = statistics.median_high(busbw for busbw, _ in results)
        mark = marks.Mark(marks.MARGIN * usual, f"{marks.MARGIN:.0%} of the other tests' median")
        for busbw, test in results:
            if busbw < mark.value:
                advice = f"The slow one is on {listed(test.hosts)}."
                finding = held_against(_title(test), busbw, mark, "GB/s", advice)
                yield replace(finding, file=test.files[0])


def check_peers(test: PeerTest, expected: Expected) -> Iterator[Finding]:
    yield from part_findings(test.gpu_names, expected)
    machine, rates = expected.machine(test.gpu_names), test.unidirectional_gb_s
    is_one_domain = machine and machine.gpu.topology == "switch"
    below: Status = "fail" if is_one_domain else "warn"
    if test.all_pairs_peer is False:
        message = "Some pairs cannot reach each other directly, and copy through the host."
        yield Finding(below, "Peer access", message)
    if not rates:
        return
    mark = marks.peer_copy(machine.gpu) if machine and test.gpus <= machine.domain_size else None
    fastest = max(rates.values())
    relative = marks.Mark(SLOW_PAIR_SHARE * fastest, f"{SLOW_PAIR_SHARE:.0%} of the fastest pair")
    mark = mark or relative
    slow = _pairs(rates, below_gb_s=mark.value)
    advice = _slow_links(slow, _pairs(rates), test.gpus) if slow else ""
    yield held_against("Slowest pair", min(rates.values()), mark, "GB/s", advice, below)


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
