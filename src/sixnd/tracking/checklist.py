"""The acceptance checklist of a cluster: what to run, and what it must show."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import ceil

from sixnd.hardware.machine import Machine
from sixnd.measurements.formats import nvidia_smi, sacct
from sixnd.messages import Message
from sixnd.planner.results.plan import Plan
from sixnd.tracking import marks
from sixnd.units import BYTES, COUNT, GB, GIB, HOURS, SECONDS, three_digits

TOPICS = ("memory", "compute", "bandwidth", "scaling", "faults", "saving", "recovery")
_SIZES = "-b 8 -e 8G -f 2"
_TRIAL_STEPS = 50


@dataclass(frozen=True)
class ChecklistItem:
    topic: str
    what: str
    command: str
    passes_if: str
    pass_mark: float | None = None
    unit: str | None = None


def checklist(machine: Machine, gpus: int | None, plan: Plan | None) -> tuple[ChecklistItem, ...]:
    per_node = min(machine.gpus_per_node, gpus or machine.gpus_per_node)
    nodes = ceil(gpus / per_node) if gpus else None
    items = [*_devices(machine, per_node, plan), *_links(machine, per_node)]
    if nodes != 1:
        items += _network(machine, per_node, nodes)
    items += _training(plan) if plan else ()
    return tuple(sorted(items, key=lambda item: TOPICS.index(item.topic)))


def _at_least(topic: str, what: str, command: str, mark: marks.Mark, unit: str) -> ChecklistItem:
    passes_if = f"at least {three_digits(mark.value)} {unit} ({mark.basis})"
    return ChecklistItem(topic, what, command, passes_if, mark.value, unit)


def _devices(machine: Machine, per_node: int, plan: Plan | None) -> Iterator[ChecklistItem]:
    gpu, memory = machine.gpu, marks.memory_gib(machine)
    need = ""
    if plan and plan.memory.peak_bytes:
        need = f"; the plan needs {three_digits(plan.memory.peak_bytes / GIB)} GiB free"
    is_nvidia = gpu.vendor in ("NVIDIA", "")
    probe = "sixnd audit --probe --output probe-$(hostname).json"
    yield ChecklistItem(
        "memory",
        "GPUs and their memory, on every node",
        f"{nvidia_smi.COMMAND} > gpus-$(hostname).csv" if is_nvidia else probe,
        f"{per_node} x {gpu.name}, each with at least {three_digits(memory.value)} GiB and under "
        f"{marks.BUSY_MIB} MiB in use{need}",
        memory.value,
        "GiB",
    )
    yield _at_least("compute", "Matmul rate", probe, marks.matmul_tflops(gpu), "TFLOP/s")
    yield _at_least("memory", "Memory bandwidth", probe, marks.memory_gb_s(gpu), "GB/s")
    if is_nvidia:
        command = "journalctl -k -o short-iso > kernel-$(hostname).log"
        yield ChecklistItem(
            "faults", "The kernel log, after the tests above", command, "no Xid line"
        )


def _links(machine: Machine, per_node: int) -> Iterator[ChecklistItem]:
    if per_node < 2:
        return
    copy = marks.peer_copy(machine.gpu)
    if copy and machine.gpu.vendor == "NVIDIA" and per_node <= machine.domain_size:
        links = f"{marks.nvlinks(machine.gpu) or 'all'} NVLinks up on every GPU"
        yield ChecklistItem(
            "bandwidth", "Links", "nvidia-smi topo -m > topo-$(hostname).txt", links
        )
        command = "p2pBandwidthLatencyTest > p2p-$(hostname).txt"
        yield _at_least("bandwidth", "Every pair of GPUs, one way", command, copy, "GB/s")
    mark = marks.whole_node_all_reduce(machine) if per_node == 8 else None
    if mark := mark or marks.collective_in_domain(machine, "all_reduce", per_node):
        command = f"all_reduce_perf {_SIZES} -g {per_node} > all-reduce-$(hostname).txt"
        yield _at_least("bandwidth", "All-reduce in every node (busbw)", command, mark, "GB/s")


def _network(machine: Machine, per_node: int, nodes: int | None) -> Iterator[ChecklistItem]:
    def command(test: str, count: int) -> str:
        tasks = f"srun -N {count} --ntasks-per-node {per_node}"
        return f"{tasks} {test}_perf {_SIZES} -g 1 > {test}-{count}-nodes.txt"

    few = min(nodes or 4, 4)
    for count in dict.fromkeys((few, nodes or few)):
        ranks = count * per_node
        inside = marks.collective_in_domain(machine, "all_reduce", ranks)
        mark = inside or marks.ring_across_nodes(machine, "all_reduce", per_node)
        topic, what = "bandwidth" if count == few else "scaling", f"All-reduce on {count:,} nodes"
        yield _at_least(topic, f"{what} (busbw)", command("all_reduce", count), mark, "GB/s")
    if machine.domain_size <= per_node:
        nic = marks.nic_rate(machine, "alltoall")
        algbw = marks.Mark(nic.value * few / (few - 1), f"{nic.basis} leave each GPU")
        what = f"All-to-all on {few} nodes (algbw)"
        yield _at_least("bandwidth", what, command("alltoall", few), algbw, "GB/s")


def _training(plan: Plan) -> Iterator[ChecklistItem]:
    speed, failures = plan.speed, plan.reliability
    track = "sixnd track train.log --plan PLAN_FILE"
    basis = "the plan's P10" if plan.layout else "the speed that the plan assumes"
    yield ChecklistItem(
        "scaling",
        f"{_TRIAL_STEPS} steps of the real job on all {plan.cluster.gpus:,} GPUs",
        track,
        f"at least {COUNT.show(speed.tokens_per_s_per_gpu_p10)} tokens/s per GPU ({basis})",
        speed.tokens_per_s_per_gpu_p10,
        "tokens/s per GPU",
    )
    size = BYTES.show(failures.checkpoint_bytes)
    if write_s := failures.checkpoint_write_s:
        rate = marks.Mark(
            failures.checkpoint_bytes / write_s / GB, f"{size} in {SECONDS.show(write_s)}"
        )
        command = Message(
            "srun -N {} --ntasks-per-node 1 sh -c 'fio {--name}=$(hostname) "
            "--directory=CHECKPOINT_FOLDER --rw=write --bs=16M --size=8G --numjobs=8 "
            "--direct=1 --unlink=1 --group_reporting'",
            plan.cluster.nodes,
        )
        yield _at_least("saving", "Writes of all nodes, added up", command, rate, "GB/s")
    stall_s, restart_s = failures.checkpoint_seconds, failures.restart_seconds
    passes_if = f"training stalls for at most {SECONDS.show(stall_s)}"
    yield ChecklistItem("saving", f"Save a checkpoint of {size}", track, passes_if, stall_s, "s")
    yield ChecklistItem(
        "recovery",
        "Kill the job after a save, and let it come back",
        "scontrol requeue JOB_ID",
        f"it trains again from that checkpoint within {SECONDS.show(restart_s)}",
        restart_s,
        "s",
    )
    yield ChecklistItem(
        "recovery",
        "Failures over the first days",
        f"{sacct.COMMAND} | sixnd track -",
        f"an MTBF of {HOURS.show(failures.mtbf_hours)} or more, as the plan assumes",
        failures.mtbf_hours,
        "hours",
    )
