"""The rules that a layout must meet in every framework, and what to say when it does not."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from sixnd.architecture.blocks import Architecture, Attention, Experts, Mlp, Recurrence
from sixnd.job.framework import Rule
from sixnd.job.job import Job, Layout


def rules_for(job: Job) -> list[Rule]:
    """Every rule that a layout of this job must meet."""
    return [
        *_offered(job),
        *_cluster(job),
        *_shape(job),
        *_kv_heads(job),
        *job.framework.rules(job),
    ]


def violation_of(job: Job, layout: Layout) -> str | None:
    """What the first rule that the layout fails says of it."""
    values = vars(layout) | {"dp": layout.dp, "micro_batches": layout.micro_batches}
    columns = values | {"sequence_parallel": np.bool_(layout.sequence_parallel)}
    failed = (rule for rule in rules_for(job) if not rule.on(columns))
    return next((rule.violation.format(**values) for rule in failed), None)


def pipeline_slots(architecture: Architecture) -> int:
    """What a pipeline assigns to its stages: the layers, the embedding and the head."""
    return len(architecture.blocks) + 2


def layers_of(architecture: Architecture, kind: type[Any]) -> list[Any]:
    """The layers of one kind, without repeats of the same object."""
    layers = (layer for block in architecture.blocks for layer in block.dense_layers)
    return list({id(layer): layer for layer in layers if isinstance(layer, kind)}.values())


def divides(degree: str, sizes: set[int], what: str) -> Iterator[Rule]:
    """`degree`, one of the keys below, must divide each of the sizes."""

    def rule(size: int) -> Rule:
        conditions: dict[str, Callable[..., Any]] = {
            "TP {tp}": lambda tp: size % tp == 0,
            "EP {ep}": lambda ep: size % ep == 0,
            "ETP {etp}": lambda etp: size % etp == 0,
            "TP {tp} x CP {cp}": lambda tp, cp: size % (tp * cp) == 0,
        }
        return Rule(conditions[degree], f"{degree} must divide the {what.format(f'{size:,}')}")

    return map(rule, sorted(sizes))


def unless_pinned(allowed: Any) -> Any:
    """For a Rule that yields to pins: if they leave no layout that is allowed, all are."""
    return allowed | ~np.any(allowed)


def fused_attention_for_cp(job: Job) -> Iterator[Rule]:
    if job.software.attention == "unfused":
        yield Rule(lambda cp: cp == 1, "CP {cp} needs a fused attention kernel")


def _offered(job: Job) -> Iterator[Rule]:
    can, title = job.framework.capabilities, job.framework.title
    unused = {
        "tp": Rule(lambda tp: tp == 1, "tensor parallelism (TP {tp})"),
        "pp": Rule(lambda pp: pp == 1, "pipeline parallelism (PP {pp})"),
        "vp": Rule(lambda vp: vp == 1, "virtual pipeline stages (VP {vp})"),
        "cp": Rule(lambda cp: cp == 1, "context parallelism (CP {cp})"),
        "ep": Rule(lambda ep: ep == 1, "expert parallelism (EP {ep})"),
        "etp": Rule(lambda etp: etp == 1, "tensor parallelism inside experts (ETP {etp})"),
    }
    for name, rule in unused.items():
        if name == "ep" and not job.architecture.is_moe:
            yield Rule(rule.holds, f"a model without experts has no use for {rule.violation}")
        elif name not in can.degrees + can.on_request:
            yield Rule(rule.holds, f"{title} has no {rule.violation}")
    if not can.shards_in_groups:
        yield Rule(
            lambda shard_size, dp, cp: shard_size == dp * cp,
            title + " shards across all of DP {dp:,} x CP {cp}, not groups of {shard_size:,}",
        )
    stages = sum(1 << stage for stage in can.zero_stages)
    yield Rule(
        lambda zero: (stages >> zero) % 2 == 1,
        f"{title} has no ZeRO stage {{zero}}, only " + ", ".join(map(str, sorted(can.zero_stages))),
    )


def _cluster(job: Job) -> Iterator[Rule]:
    yield Rule(
        lambda gpus, tp, pp, cp: gpus % (tp * pp * cp) == 0,
        "TP {tp} x PP {pp} x CP {cp} must divide the {gpus:,} GPUs",
    )
    yield Rule(
        lambda gpus, etp, ep, pp: gpus % (etp * ep * pp) == 0,
        "ETP {etp} x EP {ep} x PP {pp} must divide the {gpus:,} GPUs",
    )
    yield Rule(
        lambda dp, cp, shard_size: dp * cp % shard_size == 0,
        "the shard size {shard_size:,} must divide DP {dp:,} x CP {cp}",
    )
    yield Rule(
        lambda shard_size, tp, ep, etp, zero: (zero == 0) | (shard_size * tp % (ep * etp) == 0),
        "a sharding group must hold whole sets of experts: "
        "EP {ep} x ETP {etp} must divide the shard size {shard_size:,} x TP {tp}",
    )
    yield Rule(
        lambda global_batch, micro_batch: global_batch % micro_batch == 0,
        "the micro-batch {micro_batch} must divide the global batch of {global_batch:,}",
    )
    yield Rule(
        lambda global_batch, dp, micro_batch: global_batch % (dp * micro_batch) == 0,
        "DP {dp:,} x micro-batch {micro_batch} must divide the global batch of {global_batch:,}",
    )
    yield Rule(lambda vp, pp: (vp == 1) | (pp > 1), "VP {vp} needs a pipeline, but PP is 1")
    yield Rule(
        lambda micro_batches, pp, vp: (vp == 1) | (micro_batches % pp == 0),
        "with VP {vp}, PP {pp} must divide the {micro_batches:,} micro-batches of a step",
    )
    if job.software.pipeline_schedule == "dualpipe":
        yield Rule(lambda pp: (pp == 1) | (pp % 2 == 0), "DualPipe needs an even PP, not {pp}")
        yield Rule(lambda vp: vp == 1, "DualPipe has no virtual stages (VP {vp})")
        yield Rule(
            lambda micro_batches, pp: (pp == 1) | (micro_batches >= 2 * pp),
            "DualPipe needs two micro-batches for each of its {pp} stages, "
            "and a step has {micro_batches:,}",
        )


def _shape(job: Job) -> Iterator[Rule]:
    model, seq_len = job.architecture, job.seq_len
    layers, slots = len(model.blocks), pipeline_slots(model)
    yield Rule(lambda pp: pp <= layers, f"PP {{pp}} is more than the model's {layers} layers")
    yield Rule(
        lambda pp, vp: pp * vp <= slots,
        f"PP {{pp}} x VP {{vp}} leaves stages empty: the model has {layers} layers",
    )
    parts = 1 if job.software.backend == "deepspeed" else 2  # a ring balances two on each GPU
    yield Rule(
        lambda cp: (cp == 1) | (seq_len % (parts * cp) == 0),
        "2 x " * (parts - 1) + f"CP {{cp}} must divide the sequence length {seq_len:,}",
    )
    yield Rule(
        lambda sequence_parallel, tp, cp: ~sequence_parallel | (seq_len % (tp * cp) == 0),
        f"with sequence parallelism, TP {{tp}} x CP {{cp}} must divide the {seq_len:,} tokens",
    )
    yield from divides("TP {tp}", query_heads(model), "{} attention heads")
    yield from divides("TP {tp}", {mlp.width for mlp in layers_of(model, Mlp)}, "MLP width {}")
    recurrences = layers_of(model, Recurrence)
    yield from divides(
        "TP {tp} x CP {cp}", {mixer.heads for mixer in recurrences}, "{} recurrent heads"
    )
    for kind, degree in (("mamba2", "TP {tp}"), ("gated_delta", "TP {tp} x CP {cp}")):
        groups = {mixer.groups for mixer in recurrences if mixer.kind == kind}
        yield from divides(degree, groups, "{} key groups of the recurrent layers")
    mixtures = layers_of(model, Experts)
    yield from divides("EP {ep}", {experts.count for experts in mixtures}, "{} experts")
    widths = {experts.expert.width for experts in mixtures}
    yield from divides("ETP {etp}", widths, "expert width {}")


def query_heads(model: Architecture) -> set[int]:
    return {attention.heads for attention in layers_of(model, Attention)}


def kv_heads(model: Architecture) -> set[int]:
    return {attention.kv_heads for attention in layers_of(model, Attention)}


def _kv_heads(job: Job) -> Iterator[Rule]:
    def shared(heads: int) -> Rule:
        return Rule(
            lambda tp: (heads % tp == 0) | (tp % heads == 0),
            f"TP {{tp}} must divide the {heads} KV heads, or be a multiple of them",
        )

    counts = kv_heads(job.architecture)
    if job.framework.capabilities.replicates_kv_heads:
        return map(shared, sorted(counts))
    return divides("TP {tp}", counts, "{} KV heads")
