"""When no layout fits: what is in the way, and the least harmful changes that a search confirms."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from sixnd.frameworks.registry import default_framework
from sixnd.job.job import Job, Layout, name_layout
from sixnd.job.methods import METHODS
from sixnd.job.optimizers import ADAMW
from sixnd.messages import joined
from sixnd.scenario.layout import MAX_GPUS
from sixnd.search.candidates import divisors
from sixnd.search.trials import Changes, Setup, Suggestion
from sixnd.step.predict import MEMORY_PARTS, describe
from sixnd.units import GPU_BYTES, lower_first

MAX_SUGGESTIONS = 8
MIN_SEQ_LEN = 512
_LEAST_RANK = 8
_NEARBY = 8  # sizes or batches tried on each side
_MAX_DOUBLINGS = 12


@dataclass(frozen=True)
class Shortfall:
    """`leanest` is the layout that overflows least; None when no layout is even legal."""

    reason: str
    leanest: Layout | None
    overflow_bytes: float | None
    remedies: tuple[Suggestion, ...]
    peak_bytes: float | None = None  # of `leanest`

    @property
    def message(self) -> str:
        if not self.remedies:
            return f"{self.reason}\nNone of the usual changes is enough."
        lines = ("  " + suggestion.message for suggestion in self.remedies)
        return joined(
            [self.reason, "Each of these would do, the least harmful first:", *lines], "\n"
        )


def shortfall(setup: Setup) -> Shortfall:
    job, gpus, constants = setup.job, setup.gpus, setup.constants
    ranking = setup.ranking()
    remedies = _remedies(setup, not ranking.violation)
    cluster = f"{gpus:,} x {job.machine.gpu.name}"
    if ranking.leanest is None:
        rule = ranking.violation.sentence if ranking.violation else ""
        return Shortfall(f"no layout is legal on {cluster}: {rule}.", None, None, remedies)
    step, usable = describe(ranking.job, ranking.leanest, constants), job.machine.usable_bytes
    if step.fits:
        needed = GPU_BYTES.show(step.host_bytes * min(gpus, job.machine.gpus_per_node))
        reason = (
            f"nothing fits on {cluster}: offloading needs {needed} of host memory in a node, "
            f"which has {GPU_BYTES.show(job.machine.host_memory_bytes or 0)}."
        )
        return Shortfall(reason, ranking.leanest, None, remedies, step.peak_bytes)
    largest = sorted(step.parts_bytes, key=lambda part: -step.parts_bytes[part])[:3]
    parts = ", ".join(
        f"{lower_first(MEMORY_PARTS[part])} {GPU_BYTES.show(step.parts_bytes[part])}"
        for part in largest
    )
    overflow_bytes = step.peak_bytes - usable
    subject = "This layout" if ranking.searched == 1 else "The leanest layout"
    reason = (
        f"nothing fits on {cluster}: the fullest GPU needs at least "
        f"{GPU_BYTES.show(step.peak_bytes)}, {GPU_BYTES.show(overflow_bytes)} more than its "
        f"{GPU_BYTES.show(usable)}.\n{subject} is {name_layout(ranking.leanest)}, for "
        f"sequences of {job.seq_len:,} tokens.\n"
        f"Its largest parts are {parts}."
    )
    return Shortfall(reason, ranking.leanest, overflow_bytes, remedies, step.peak_bytes)


def _remedies(setup: Setup, overflows: bool) -> tuple[Suggestion, ...]:
    found: dict[str, Suggestion] = {}
    for suggestion in filter(None, _suggestions(setup, overflows)):
        found.setdefault(suggestion.message, suggestion)
        if len(found) == MAX_SUGGESTIONS:
            break
    return tuple(found.values()) or _with_constraints_released(setup, overflows)


def _suggestions(setup: Setup, overflows: bool) -> Iterator[Suggestion | None]:
    """Free changes first, then those that cost speed or money, then those that change the run."""
    job = setup.job
    if overflows and setup.constraints.micro_batch:
        smaller = reversed(divisors(setup.constraints.micro_batch).tolist()[:-1])
        yield setup.first({"micro_batch": size} for size in smaller)
    if overflows:
        yield from (setup.tried(each) for each in _leaner_kernels(job))
    yield from _released_constraints(setup)
    if not overflows or (setup.batch.exact and not job.is_fine_tune):
        yield setup.first({"global_batch": size} for size in nearby_batches(setup))
    if not (overflows and job.is_fine_tune):
        halved = (1 << shift for shift in reversed(range((setup.gpus - 1).bit_length())))
        yield setup.on_first([*_sizes_from(setup, -1), *(() if overflows else halved)])
    if overflows and job.is_fine_tune:
        yield from (_with_harmless(setup, each) for each in _slower_savings(setup))
    only_copies = setup.constraints.zero == 0 and not job.framework.capabilities.degrees
    if not (overflows and only_copies and setup.constraints.micro_batch):  # or each holds as much
        yield _few_more_gpus(setup) if overflows and job.is_fine_tune else None
        yield _more_gpus(setup)
    if (usual := default_framework(job.machine.gpu, job.is_fine_tune)) != job.framework.name:
        yield None if overflows and job.is_fine_tune else setup.tried({"framework": usual})
    if not overflows:
        return
    if not job.is_fine_tune:
        offloads = [{"optimizer_offload": True}, {"activation_offload": True}]
        yield setup.first([*offloads, offloads[0] | offloads[1]])
    elif job.method.trains_adapters:
        yield from (_with_harmless(setup, each) for each in _smaller_adapters(job))
    shorter = (setup.job.seq_len >> shift for shift in range(1, _MAX_DOUBLINGS))
    yield setup.first({"seq_len": length} for length in shorter if length >= MIN_SEQ_LEN)
    for method in list(METHODS)[list(METHODS).index(job.method.name) + 1 :]:
        yield _with_harmless(setup, {"method": method})


def _leaner_kernels(job: Job) -> Iterator[Changes]:
    """Changes that leave the training as it is, and cost little or no time."""
    software = job.software
    if software.loss_kernel != "chunked" and job.framework.capabilities.chunked_loss:
        yield {"loss_kernel": "chunked"}
    if software.attention == "unfused":
        yield {"attention": "flash"}
    if job.method.trains_adapters and software.is_quantized and software.upcast != "none":
        yield {"upcast": "none"}
    if software.frozen_dtype == "fp32" and software.precision != "fp32":
        yield {"frozen_dtype": "bf16"}


def _slower_savings(setup: Setup) -> Iterator[Changes]:
    """What a fine-tuner tries next. The first is the harmless changes together."""
    job, software = setup.job, setup.job.software
    yield {}
    sharded: Changes = {"zero": None} if setup.constraints.zero is not None else {}
    if setup.gpus > 1 and software.backend == "ddp" and "backend" in dict(job.given):
        yield sharded | {"backend": "fsdp"}
    if job.framework.backends and "backend" in dict(job.given):
        sharded |= {"backend": "deepspeed"}
    if not software.activation_offload:
        yield {"activation_offload": True}
    if job.optimizer is ADAMW and software.backend != "deepspeed":
        yield {"optimizer": "adamw-8bit"}
    if not (software.optimizer_offload or job.method.trains_adapters):
        yield sharded | {"optimizer_offload": True}
    if not software.param_offload and not software.is_quantized:
        yield sharded | {"param_offload": True}
    elif not software.param_offload and setup.gpus > 1 and job.framework.backends:
        yield sharded | {"param_offload": True, "backend": "fsdp"}  # which can shard 4-bit weights


def _smaller_adapters(job: Job) -> Iterator[Changes]:
    if job.software.lora_rank > _LEAST_RANK:
        yield {"lora_rank": max(_LEAST_RANK, job.software.lora_rank // 2)}
    if job.software.lora_targets == "all":
        yield {"lora_targets": "attention"}


def _few_more_gpus(setup: Setup) -> Suggestion | None:
    """The fewest on one node, with harmless changes. Pure BF16 is kept under sharding."""
    job = setup.job
    is_pure = job.software.weight_dtype == "bf16" and not job.method.trains_adapters
    kept = {"weight_dtype": "bf16"} if is_pure else {}
    node = job.machine.gpus_per_node
    sizes = (1 << shift for shift in range(node.bit_length()) if setup.gpus < 1 << shift <= node)
    return next(filter(None, (_with_harmless(setup, kept | {"gpus": n}) for n in sizes)), None)


def _with_harmless(setup: Setup, changes: Changes) -> Suggestion | None:
    """The changes alone if that is enough, else with the harmless ones that they need."""
    if changes and (alone := setup.tried(changes)):
        return alone
    harmless: Changes = dict.fromkeys({"recompute", "micro_batch"}.intersection(setup.pinned))
    harmless = dict(sorted(harmless.items()))
    for each in _leaner_kernels(setup.job):
        harmless |= each
    if not harmless or (changes and setup.tried(harmless)):  # they are enough by themselves
        return None
    found = setup.tried(harmless | changes)
    for name in list(harmless) if found else ():
        fewer = {other: value for other, value in harmless.items() if other != name}
        if simpler := setup.tried(fewer | changes):
            found, harmless = simpler, fewer
    return found


def _released_constraints(setup: Setup) -> Iterator[Suggestion]:
    """The best pin to release alone; and all of them, if that is needed or much faster."""
    pinned = setup.pinned
    singly = filter(None, (setup.tried({name: None}) for name in pinned))
    best = max(singly, key=lambda suggestion: suggestion.tokens_per_s_per_gpu, default=None)
    if best:
        yield best
    together = setup.tried(dict.fromkeys(pinned)) if len(pinned) > 1 else None
    if together and (not best or together.outruns(best)):
        yield together


def _with_constraints_released(setup: Setup, overflows: bool) -> tuple[Suggestion, ...]:
    """Where no one change is enough: a change that works once the pins give way too."""
    if not setup.pinned:
        return ()
    found = islice(
        filter(None, _suggestions(setup.after(dict.fromkeys(setup.pinned)), overflows)), 2
    )
    moved = (setup.tried(suggestion.changes | dict.fromkeys(setup.pinned)) for suggestion in found)
    return tuple(filter(None, moved))


def nearby_batches(setup: Setup) -> list[int]:
    """Batches that the cluster's larger factors divide, the nearest first."""
    sequences, factors = setup.batch.on(setup.gpus).sequences, divisors(setup.gpus).tolist()
    units = {factor * (setup.constraints.micro_batch or 1) for factor in factors[-_NEARBY:]}
    sizes = {
        max(1, rounded(sequences / unit)) * unit
        for unit in units
        for rounded in (math.floor, math.ceil)
    }
    return sorted(sizes - {sequences}, key=lambda size: (abs(size - sequences), size))


def _sizes_from(setup: Setup, direction: int) -> Iterator[int]:
    """The nearest sizes below or above: any count within a server, whole servers beyond it."""
    node = setup.job.machine.gpus_per_node
    counts = range(setup.gpus + direction, MAX_GPUS + 1 if direction > 0 else 0, direction)
    return islice((gpus for gpus in counts if gpus < node or gpus % node == 0), _NEARBY)


def _more_gpus(setup: Setup) -> Suggestion | None:
    """The smallest cluster on which the job runs well, not one that it barely squeezes into."""
    constraints, node = setup.constraints, setup.job.machine.gpus_per_node
    unit = math.lcm(
        (constraints.tp or 1) * (constraints.cp or 1),
        (constraints.ep or 1) * (constraints.etp or 1),
    )
    doubled = (unit * (constraints.pp or 1) << shift for shift in range(MAX_GPUS.bit_length()))
    whole = {gpus if gpus <= node else math.lcm(gpus, node) for gpus in doubled}
    roomy = None
    for gpus in sorted(gpus for gpus in whole if setup.gpus < gpus <= MAX_GPUS)[:_MAX_DOUBLINGS]:
        larger = setup.tried({"gpus": gpus})
        if roomy and not (larger and larger.outruns(roomy)):
            break
        roomy = larger
    most = roomy.layout.gpus if roomy else MAX_GPUS
    between = [most * eighths // 8 for eighths in (5, 6, 7)] if roomy else []
    for gpus in sorted({*_sizes_from(setup, 1), *(gpus for gpus in between if gpus % node == 0)}):
        suggestion = setup.tried({"gpus": gpus}) if setup.gpus < gpus < most else None
        if suggestion and not (roomy and roomy.outruns(suggestion)):
            return suggestion
    return roomy
