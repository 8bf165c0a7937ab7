"""Which layouts a framework accepts, and what to say when it does not.

The rules of Megatron, TorchTitan and DeepSpeed are the checks in megatron-core 0.21.0,
torchtitan 0.4.0 and deepspeed 0.20.3. The other frameworks have those that hold for all.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sixnd.architecture.blocks import Architecture, Attention, Experts, Mlp, Recurrence
from sixnd.job.job import DEGREES, RECOMPUTE, Job, Layout


@dataclass(frozen=True)
class Rule:
    """A condition on the columns that `holds` names as its arguments.

    `violation` is formatted with the values of a layout that fails it.
    """

    holds: Callable[..., Any]
    violation: str = ""

    @property
    def needs(self) -> tuple[str, ...]:
        code = self.holds.__code__
        return code.co_varnames[: code.co_argcount]

    def on(self, columns: Mapping[str, Any]) -> Any:
        return self.holds(*(columns[name] for name in self.needs))


@dataclass(frozen=True)
class Capabilities:
    """What a framework can do. `on_request` degrees are legal, but too unusual to propose."""

    title: str
    degrees: tuple[str, ...]
    zero_stages: tuple[int, ...]  # the most usual first
    recompute: tuple[str, ...] = ("none", "selective", "full")
    on_request: tuple[str, ...] = ()
    sequence_parallel: bool = True
    shards_in_groups: bool = True


ABILITIES = {
    "megatron": Capabilities("Megatron", DEGREES, (1, 3, 2, 0), RECOMPUTE),
    "torchtitan": Capabilities("TorchTitan", ("tp", "pp", "vp", "cp", "ep"), (3, 2, 0)),
    "fsdp": Capabilities("FSDP", (), (3, 2, 0), ("none", "half", "full"), ("tp", "cp", "ep")),
    "deepspeed": Capabilities(
        "DeepSpeed",
        ("tp", "pp", "cp", "ep"),
        (1, 2, 3, 0),
        ("none", "full"),
        sequence_parallel=False,
        shards_in_groups=False,
    ),
    "nanotron": Capabilities(
        "Nanotron",
        ("tp", "pp", "cp", "ep"),
        (1, 0),
        ("none", "full"),
        ("etp",),
        shards_in_groups=False,
    ),
    "maxtext": Capabilities(
        "MaxText", ("tp", "cp", "ep"), (3, 1, 0), on_request=("pp", "vp", "etp")
    ),
    "other": Capabilities("this framework", DEGREES, (1, 3, 2, 0), RECOMPUTE),
}


def abilities_of(job: Job) -> Capabilities:
    can = ABILITIES[job.recipe.framework or "megatron"]
    if can is ABILITIES["megatron"] and job.recipe.cuda_graphs and job.architecture.is_moe:
        return replace(can, recompute=("none", "selective"))  # its graphs are parts of layers
    return can


def rules_for(job: Job) -> list[Rule]:
    """Every rule that a layout of this job must meet."""
    own = _OWN_RULES.get(job.recipe.framework or "megatron", _whole_kv_heads)
    return [*_offered(job), *_cluster(job), *_shape(job), *own(job)]


def violation_of(job: Job, layout: Layout) -> str | None:
    """What the first rule that the layout fails says of it."""
    values = vars(layout) | {"dp": layout.dp, "micro_batches": layout.micro_batches}
    columns = values | {"sequence_parallel": np.bool_(layout.sequence_parallel)}
    failed = (rule for rule in rules_for(job) if not rule.on(columns))
    return next((rule.violation.format(**values) for rule in failed), None)


def pipeline_slots(architecture: Architecture) -> int:
    """What a pipeline can deal out: the layers, the embedding and the head."""
    return len(architecture.blocks) + 2


def layers_of(architecture: Architecture, kind: type[Any]) -> list[Any]:
    """The layers of one kind, without repeats of the same object."""
    layers = (layer for block in architecture.blocks for layer in block.dense_layers)
    return list({id(layer): layer for layer in layers if isinstance(layer, kind)}.values())


def _divides(degree: str, sizes: set[int], what: str) -> Iterator[Rule]:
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


def _offered(job: Job) -> Iterator[Rule]:
    can = abilities_of(job)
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
            yield Rule(rule.holds, f"{can.title} has no {rule.violation}")
    if not can.shards_in_groups:
        yield Rule(
            lambda shard_size, dp, cp: shard_size == dp * cp,
            can.title + " shards across all of DP {dp:,} x CP {cp}, not groups of {shard_size:,}",
        )
    stages = sum(1 << stage for stage in can.zero_stages)
    yield Rule(
        lambda zero: (stages >> zero) % 2 == 1,
        f"{can.title} has no ZeRO stage {{zero}}, only "
        + ", ".join(map(str, sorted(can.zero_stages))),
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
    if job.recipe.pipeline_schedule == "dualpipe":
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
    yield Rule(
        lambda cp: (cp == 1) | (seq_len % (2 * cp) == 0),
        f"2 x CP {{cp}} must divide the sequence length {seq_len:,}",
    )
    yield Rule(
        lambda sequence_parallel, tp, cp: ~sequence_parallel | (seq_len % (tp * cp) == 0),
        f"with sequence parallelism, TP {{tp}} x CP {{cp}} must divide the {seq_len:,} tokens",
    )
    yield from _divides("TP {tp}", _query_heads(model), "{} attention heads")
    yield from _divides("TP {tp}", {mlp.width for mlp in layers_of(model, Mlp)}, "MLP width {}")
    recurrences = layers_of(model, Recurrence)
    yield from _divides(
        "TP {tp} x CP {cp}", {mixer.heads for mixer in recurrences}, "{} recurrent heads"
    )
    for kind, degree in (("mamba2", "TP {tp}"), ("gated_delta", "TP {tp} x CP {cp}")):
        groups = {mixer.groups for mixer in recurrences if mixer.kind == kind}
        yield from _divides(degree, groups, "{} key groups of the recurrent layers")
    mixtures = layers_of(model, Experts)
    yield from _divides("EP {ep}", {experts.count for experts in mixtures}, "{} experts")
    widths = {experts.expert.width for experts in mixtures}
    yield from _divides("ETP {etp}", widths, "expert width {}")


def _query_heads(model: Architecture) -> set[int]:
    return {attention.heads for attention in layers_of(model, Attention)}


def _kv_heads(model: Architecture) -> set[int]:
    return {attention.kv_heads for attention in layers_of(model, Attention)}


def _whole_kv_heads(job: Job) -> Iterator[Rule]:
    return _divides("TP {tp}", _kv_heads(job.architecture), "{} KV heads")


def _megatron(job: Job) -> Iterator[Rule]:
    def shares(heads: int) -> Rule:
        return Rule(
            lambda tp: (heads % tp == 0) | (tp % heads == 0),
            f"TP {{tp}} must divide the {heads} KV heads, or be a multiple of them",
        )

    yield from map(shares, sorted(_kv_heads(job.architecture)))
    if job.architecture.is_moe:
        yield Rule(
            lambda tp, sequence_parallel: (tp == 1) | sequence_parallel,
            "Megatron needs sequence parallelism for experts with TP {tp}",
        )
    if job.architecture.is_moe and job.recipe.ep_overlap:
        yield Rule(
            lambda vp, pp, ep: (ep == 1) | (pp == 1) | (vp > 1),
            "Megatron's EP overlap (--ep-overlap) needs virtual stages with PP {pp}, but VP is 1",
        )
        if job.recipe.cuda_graphs:
            yield Rule(
                lambda zero, ep: (ep == 1) | (zero < 2),
                "Megatron cannot combine ZeRO {zero} with both --ep-overlap and --cuda-graphs",
            )
    if any(experts.expert.bias for experts in layers_of(job.architecture, Experts)):
        yield Rule(lambda etp: etp == 1, "Megatron cannot split experts with biases (ETP {etp})")
    if job.recipe.optimizer_offload:
        yield Rule(lambda zero: zero > 0, "Megatron offloads only a sharded optimizer (ZeRO 1)")


def _torchtitan(job: Job) -> Iterator[Rule]:
    model = job.architecture
    yield from _whole_kv_heads(job)
    if model.is_moe:
        yield Rule(lambda ep, tp: ep >= tp, "TorchTitan needs EP {ep} to be at least TP {tp}")
    if model.tied_embeddings or model.mtp_blocks:
        reason = "tied embeddings" if model.tied_embeddings else "multi-token prediction"
        yield Rule(lambda pp: pp == 1, f"TorchTitan cannot pipeline (PP {{pp}}) with {reason}")
    yield Rule(
        lambda zero, shard_size, cp: (zero == 0) | (shard_size % cp == 0),
        "TorchTitan shards across CP, so CP {cp} must divide the shard size {shard_size:,}",
    )
    yield Rule(
        lambda zero, cp, ep, tp: (zero > 0) | ((cp == 1) & (tp % ep == 0)),
        "TorchTitan needs ZeRO 2 or 3 for CP {cp} and EP {ep}",
    )
    yield Rule(
        lambda micro_batches, pp: micro_batches >= pp,
        "TorchTitan needs a micro-batch for each of its {pp} stages, "
        "and a step has {micro_batches:,}",
    )


def _deepspeed(job: Job) -> Iterator[Rule]:
    yield from _whole_kv_heads(job)
    # Its context parallelism is Ulysses, which deals out heads.
    yield from _divides("TP {tp} x CP {cp}", _query_heads(job.architecture), "{} attention heads")
    yield Rule(
        lambda pp, zero: (pp == 1) | (zero <= 1),
        "DeepSpeed's pipeline (PP {pp}) takes ZeRO 0 or 1, not {zero}",
    )
    yield Rule(
        lambda zero, ep, cp: (zero < 3) | (ep == 1) | (cp == 1),
        "DeepSpeed's ZeRO 3 cannot combine EP {ep} with CP {cp}",
    )
    yield Rule(
        lambda ep, tp, pp, cp: (ep == 1) | (tp == 1) | (pp * cp == 1),
        "with EP {ep} and TP {tp}, DeepSpeed takes neither PP ({pp}) nor CP ({cp})",
    )
    if job.recipe.optimizer_offload:
        yield Rule(lambda zero: zero > 0, "DeepSpeed offloads the optimizer only from ZeRO 1 on")
        yield Rule(
            lambda zero, ep, tp: (zero == 3) | (ep == 1) | (tp == 1),
            "with EP {ep} and TP {tp}, DeepSpeed offloads the optimizer only in ZeRO 3",
        )


_OWN_RULES = {
    "megatron": _megatron,
    "torchtitan": _torchtitan,
    "deepspeed": _deepspeed,
}
