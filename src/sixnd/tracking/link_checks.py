"""Checks of nccl-tests."""

import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from sixnd.errors import SixndError
from sixnd.hardware.machine import Machine
from sixnd.measurements.formats.nccl import CollectiveTest
from sixnd.messages import Message
from sixnd.planner.commands.single_run import plan_run
from sixnd.tracking import marks
from sixnd.tracking.device_checks import check_gpus_used
from sixnd.tracking.findings import (
    Expected,
    Finding,
    Status,
    binary_size,
    doubtful,
    held_against,
    listed,
    part_findings,
    undecided,
)
from sixnd.units import DAYS, MIB, counted, three_digits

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
    if test.failure:
        yield Finding("fail", title, f"The test crashed: {test.failure}")
    elif test.is_void:
        yield Finding("fail", title, "It computed wrong values, which voids the test.")
    elif not test.largest:
        yield undecided(title, "The test printed no result. It may have hung.")
    else:
        yield from _bandwidth(test, machine, expected)
        yield from check_gpus_used(test.ranks_by_host, machine)
        if (dip := test.deepest_dip) and dip[1] < marks.DIP_SHARE * dip[2]:
            slow, best = map(three_digits, dip[1:])
            message = f"A run at {binary_size(dip[0])} fell to {slow} GB/s from {best}. Repeat it."
            yield doubtful(title, message)
        if test.is_cut_short:
            size = binary_size(test.largest.size_bytes)
            yield undecided(title, f"The test stops after {size}, short of its end. Did it hang?")


def _bandwidth(
    test: CollectiveTest, machine: Machine | None, expected: Expected
) -> Iterator[Finding]:
    """A test that could be either of two collectives is held against the marks of both."""
    assert test.largest
    point, ranks = test.largest, (test.ranks or 0) // test.groups
    size = point.size_bytes
    has_levelled = len(test.points) > 1 and size >= _LEVELLED_FROM_BYTES and not test.is_rising
    is_large = size >= marks.LARGEST_BYTES or (size >= marks.LARGE_BYTES and not test.is_rising)
    below: Status = "fail" if is_large or has_levelled else "unchecked"
    findings = []
    if machine and not _why_unmarked(test, machine, ranks):
        check = _across_nodes if _crosses_network(test, machine) else _in_domain
        readings = (replace(test, collectives=(name,)) for name in test.collectives)
        findings = [check(each, machine, expected, below) for each in readings]
    if len({finding.status for finding in findings}) == 1:
        finding = replace(min(findings, key=_shortfall), check=_title(test))
    else:
        finding = _unmarked(test, machine, ranks, below)
    if finding.inconclusive and finding.value is not None and finding.pass_mark:
        share = finding.value / finding.pass_mark
        if marks.is_beyond_latency(point.time_us / 1e6, share, ranks):
            yield replace(finding, status="fail", inconclusive=False)
            return
    yield finding
    if below != "fail" and ranks != 1:
        state = "is still rising at" if test.is_rising else "was measured only up to"
        message = f"The bandwidth {state} {binary_size(size)}. Run it with -e 8G -f 2."
        yield Finding("warn", "Message size", message)


def _shortfall(finding: Finding) -> float:
    return (finding.pass_mark or 0) / (finding.value or 1)


def _crosses_network(test: CollectiveTest, machine: Machine) -> bool:
    ranks = (test.ranks or 0) // test.groups
    in_one_domain = machine.gpus_per_node < machine.domain_size >= (test.ranks or 0)
    return (test.ranks_per_node or ranks) < ranks and not in_one_domain


def _unmarked(test: CollectiveTest, machine: Machine | None, ranks: int, below: Status) -> Finding:
    """Without a mark of its own, a test can fail but not pass."""
    assert test.largest
    busbw = test.largest.busbw_gb_s
    if machine and ranks != 1 and (ranks or busbw):
        in_one_domain = 0 < ranks <= machine.domain_size and not _crosses_network(test, machine)
        floor = marks.any_collective(machine, in_one_domain=in_one_domain)
        if busbw < floor.value:
            advice = "That is too slow for any collective."
            return held_against(_title(test), busbw, floor, "GB/s", advice, below)
    reason = _why_unmarked(test, machine, ranks) or (
        "it passes as one collective and fails as another. Run it with -c 1, which tells them apart"
    )
    return undecided(_title(test), Message("{} GB/s, but {}.", three_digits(busbw), reason), busbw)


def _title(test: CollectiveTest) -> str:
    name = " or ".join(_TITLES.get(each, each) for each in test.collectives).capitalize()
    name = name or "Collective"
    return name + (f", {counted(test.nodes, 'node')}" if test.nodes else "")


def _why_unmarked(test: CollectiveTest, machine: Machine | None, ranks: int) -> str:
    if not ranks:
        return "the Rank lines that count the GPUs are missing"
    if ranks == 1:
        return "one rank sends nothing. Give -g 8, or build the tests with MPI=1"
    if not test.collectives or test.collectives[0] not in _TITLES:
        return "there is a pass mark only for all-reduce, all-gather, reduce-scatter and all-to-all"
    if not machine:
        return Message("the pass mark depends on the GPU. Give {--gpu}")
    if _crosses_network(test, machine):
        return ""
    has_link = marks.collective_in_domain(machine, test.collectives[0], ranks)
    return "" if has_link else f"not all {ranks} GPUs share a known fast link"


def _in_domain(test: CollectiveTest, machine: Machine, _: Expected, below: Status) -> Finding:
    assert test.largest and test.collective and test.ranks
    busbw, ranks = test.largest.busbw_gb_s, test.ranks // test.groups
    ring = marks.collective_in_domain(machine, test.collective, ranks)
    assert ring
    mark, hosts = ring, listed(test.hosts)
    advice = f"The links inside {hosts} are slow: p2pBandwidthLatencyTest shows which."
    is_whole_node = test.collective == "all_reduce" and ranks == 8
    published = marks.whole_node_all_reduce(machine) if is_whole_node else None
    if published and busbw >= ring.value and test.largest.size_bytes >= marks.LARGEST_BYTES:
        mark, below = published, "warn"
        advice = f"The links of {hosts} carry a ring, but less than a healthy node does."
        if published.value > machine.gpu.scaleup_gb_s:
            advice += " In-switch reduction (NCCL_NVLS_ENABLE) may be off."
    return held_against(_title(test), busbw, mark, "GB/s", advice, below)


def _across_nodes(
    test: CollectiveTest, machine: Machine, expected: Expected, below: Status
) -> Finding:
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
    if 0 < value < mark.value and below == "fail":
        advice += _days_lost(expected, marks.nic_gbps_behind(per_gpu))
    finding = held_against(_title(test), value, mark, unit, advice, below)
    if finding.status == "pass" and test.nodes == 2 and test.collective == "all_reduce":
        caution = "Two nodes can overstate the network: test four, or all-to-all."
        finding = replace(finding, message=f"{finding.message} {caution}")
    return finding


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
        if test.largest and test.hosts and not test.failure:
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
