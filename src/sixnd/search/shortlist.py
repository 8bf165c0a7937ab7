"""Legal layouts that the search passes over, because another always does as well.

Nothing here overrules a pin. A test compares the search with one that passes over nothing.
"""

from collections.abc import Iterator

import numpy as np

from sixnd.job.framework import Rule
from sixnd.job.job import Job
from sixnd.scenario.layout import LayoutConstraints
from sixnd.step.inputs.layouts import Ints

MAX_USUAL_TP = 16
MIN_TOKENS_PER_CP_RANK = 2048
MAX_MICRO_BATCH_TOKENS = 65_536
SHARD_GROUP_GROWTH = 4

_UNUSUAL = "only unusual layouts are left, which are searched when they are pinned"


def shortlist(
    job: Job, factors: Ints, sequences: int, constraints: LayoutConstraints, wide: bool
) -> list[Rule]:
    """`factors` divide the cluster. `wide` lifts the limits that cost memory."""
    found = [
        *_pipeline(job, constraints),
        *_micro_batch(job, sequences, constraints),
        *_sharding(job, factors, constraints),
        *(() if wide else _usual_degrees(job, int(factors[-1]), constraints)),
    ]
    return [Rule(rule.holds, _UNUSUAL) for rule in found]


def _is_power_of_two(number: Ints) -> np.ndarray:
    return np.asarray(number & (number - 1) == 0)


def _usual_degrees(job: Job, gpus: int, constraints: LayoutConstraints) -> Iterator[Rule]:
    domain = job.machine.domain_size
    if constraints.tp is None:
        yield Rule(lambda tp: tp <= min(domain, MAX_USUAL_TP))
        if gpus > domain:  # a group must not straddle two domains
            yield Rule(lambda tp: (domain % tp == 0) | _is_power_of_two(tp))
    if constraints.cp is None:
        yield Rule(lambda cp: (cp == 1) | (job.seq_len >= cp * MIN_TOKENS_PER_CP_RANK))


def _pipeline(job: Job, constraints: LayoutConstraints) -> Iterator[Rule]:
    if constraints.vp is None:
        # Every chunk takes as long as the fullest, so more chunks help only if they fill evenly.
        layers = len(job.architecture.blocks)
        yield Rule(lambda pp, vp: (vp == 1) | (-layers % (pp * vp) <= 2 + layers // 40))


def _micro_batch(job: Job, sequences: int, constraints: LayoutConstraints) -> Iterator[Rule]:
    if constraints.micro_batch is not None:
        return
    most = max(1, MAX_MICRO_BATCH_TOKENS // job.seq_len)
    yield Rule(lambda micro_batch, cp: micro_batch <= most * cp)
    # An odd size is there to divide an odd batch or, without a pipeline, to fill the memory.
    yield Rule(
        lambda micro_batch, global_batch, pp: (
            _is_power_of_two(micro_batch) | (global_batch == sequences) | (pp == 1)
        )
    )
    if constraints.cp is None:  # half the sequences at half the CP: the same tokens, less traffic
        yield Rule(lambda micro_batch, cp: (micro_batch % 2 == 1) | (cp % 2 == 1))


def _sharding(job: Job, factors: Ints, constraints: LayoutConstraints) -> Iterator[Rule]:
    usual_stage = job.framework.capabilities.zero_stages[0]
    if constraints.etp is None:
        yield Rule(lambda etp, tp: (etp == 1) | (etp == tp))
    if constraints.zero is None:
        # A lone replica has nothing to shard, and a model that needs splitting nothing to spare.
        if not (job.software.optimizer_offload or job.framework.backends):
            yield Rule(lambda zero, dp, cp: (zero == usual_stage) | (dp * cp > 1))
        yield Rule(lambda zero, tp, pp, ep: (zero > 0) | (tp * pp * ep == 1))
    if usual_stage < 2 and not (constraints.zero and (constraints.pp or constraints.vp)):
        # These frameworks shard gradients and weights with an FSDP that is not made for pipelines.
        yield Rule(lambda zero, pp: (zero < 2) | (pp == 1))
    if constraints.shard_size is None:
        # Smaller groups than all replicas: one fast domain, then four, sixteen, ...
        ceilings = job.machine.domain_size * SHARD_GROUP_GROWTH ** np.arange(8)
        groups = np.unique(factors[np.searchsorted(factors, ceilings, side="right") - 1])
        yield Rule(
            lambda shard_size, dp, cp, tp, pp, zero: (
                (shard_size == dp * cp)
                | (
                    ((zero >= 2) | ((zero == 1) & (pp == 1)))
                    & (shard_size > 1)
                    & np.isin(shard_size * tp, groups)
                )
            )
        )
