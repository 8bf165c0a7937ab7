"""How far from its prediction a run may turn out, in the logarithm of its speed.

The width is fitted to held-out errors. Where no run could show an error, an allowance is added.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sixnd.evidence.similarity import Traits
from sixnd.step.inputs.layouts import Floats

FEW_RUNS, FEW_VENDOR_RUNS = 3, 50
_ROUNDING = 1e-3  # of the stored traits


@dataclass(frozen=True)
class Spread:
    """P10 and P90 for a dense model among countless like runs, and the factors on both."""

    low: float
    high: float
    moe: float
    unfamiliar: float  # for a job with no like run at all

    def widening(self, risks: Floats) -> Floats:
        return np.asarray(np.exp(risks @ np.log([self.moe, self.unfamiliar])))


@dataclass(frozen=True)
class Allowance:
    """A width, by judgement, for what the known runs do not cover; `extent` multiplies it."""

    width: float
    extent: Callable[[Traits, Traits], Floats]
    reason: str


def _rare(trait: str, few: int = FEW_RUNS) -> Callable[[Traits, Traits], Floats]:
    return lambda jobs, known: 1.0 * ((jobs[trait][:, None] == known[trait]).sum(1) < few)


def _doublings_beyond(trait: str) -> Callable[[Traits, Traits], Floats]:
    return lambda jobs, known: np.maximum(jobs[trait] - known[trait].max() - _ROUNDING, 0)


ALLOWANCES = (
    Allowance(0.30, lambda jobs, _: jobs["provisional"], "the GPU is provisional"),
    Allowance(0.06, _rare("gpu"), "there are few or no published runs on the {gpu}"),
    Allowance(0.10, _rare("vendor", FEW_VENDOR_RUNS), "nearly all published runs are on NVIDIA"),
    Allowance(0.12, _rare("topology"), "published runs do not cover {topology} links"),
    Allowance(0.06, _rare("schedule"), "published runs do not cover the {schedule} schedule"),
    Allowance(0.05, _doublings_beyond("gpus"), "the cluster is larger than any measured"),
    Allowance(0.05, _doublings_beyond("params"), "the model is larger than any measured"),
    Allowance(0.05, _doublings_beyond("seq_len"), "the sequences are longer than any measured"),
)


def risks_of(jobs: Traits, known: Traits) -> Floats:
    """A row for each job: whether it has experts, and how unfamiliar it is, from 0 to 1."""
    like_runs = np.exp(-jobs.distance(known)).sum(axis=1)
    return np.column_stack([jobs["moe"], (1 + like_runs) ** -0.5])


def bands(jobs: Traits, known: Traits, spread: Spread) -> tuple[Floats, Floats]:
    """P10 and P90 of log(measured / predicted), by a model that was fitted to `known`."""
    widening = spread.widening(risks_of(jobs, known))
    extra = np.hypot.reduce([each.width * each.extent(jobs, known) for each in ALLOWANCES])
    return -np.hypot(spread.low * widening, extra), np.hypot(spread.high * widening, extra)
