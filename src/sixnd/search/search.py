"""The search for the best layout: enumerate, drop what does not fit, time the rest."""

import time
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from sixnd.frameworks.rules import pipeline_slots
from sixnd.hardware.machine import Machine
from sixnd.job.framework import RECOMPUTE
from sixnd.job.job import Job, Layout
from sixnd.scenario.layout import LayoutConstraints
from sixnd.search.candidates import (
    Batch,
    Violation,
    candidates,
    check_constraints,
    recompute_choices,
)
from sixnd.search.ranking import Ranking, Timed
from sixnd.step.inputs.constants import Constants
from sixnd.step.inputs.layouts import Layouts
from sixnd.step.predict import peak_bytes, predict

__all__ = ["HEADROOM", "Batch", "BestLayout", "Ranking", "best_layout", "search"]

# Left free in a recommendation, if any layout allows it: about the error of predicted memory.
HEADROOM = 0.05


@dataclass(frozen=True)
class BestLayout:
    layout: Layout
    tokens_per_s_per_gpu: float
    searched: int


@lru_cache(maxsize=1024)
def best_layout(
    job: Job, gpus: int, batch: Batch, constraints: LayoutConstraints, constants: Constants
) -> BestLayout | None:
    """The winner of `search`. Cached, since solving and its studies repeat the same searches."""
    ranking = search(job, gpus, batch, constraints, constants)
    best = ranking.best
    return BestLayout(best, ranking.tokens_per_s_per_gpu, ranking.searched) if best else None


def search(
    job: Job,
    gpus: int,
    batch: Batch,
    constraints: LayoutConstraints,
    constants: Constants,
    *,
    headroom: float = HEADROOM,
) -> Ranking:
    """Rank the layouts that agree with `constraints`. Raises if no cluster can run them."""
    started = time.perf_counter()
    choices = recompute_choices(job, constraints)
    for wide in (False, True):
        legal = candidates(job, gpus, batch, constraints, wide=wide)
        least_bytes = (
            np.empty(0) if isinstance(legal, Violation) else peak_bytes(job, legal, constants)
        )
        if (least_bytes <= job.machine.usable_bytes).any():
            break
    if isinstance(legal, Violation):
        check_constraints(job, batch, constraints)
        return Ranking(job, batch, 0, time.perf_counter() - started, violation=legal)

    timed, limit = None, _memory_limit(job.machine, float(least_bytes.min()), headroom)
    if (least_bytes <= limit).any():
        fitting = _least_recomputation(
            job, legal.take(least_bytes <= limit), choices, limit, constants
        )
        timed = Timed(fitting, predict(job, fitting, constants))
    searched, leanest = len(legal) * len(choices), legal[int(least_bytes.argmin())]
    return Ranking(job, batch, searched, time.perf_counter() - started, timed, leanest)


def _memory_limit(machine: Machine, least_bytes: float, headroom: float) -> float:
    """A margin that the user has set with `usable_memory` counts towards the headroom."""
    comfortable = min(machine.usable_bytes, (1 - headroom) * machine.memory_bytes)
    return comfortable if least_bytes <= comfortable else machine.usable_bytes


def _least_recomputation(
    job: Job, layouts: Layouts, choices: list[int], limit: float, constants: Constants
) -> Layouts:
    """Recomputation only costs time, so each layout takes the least with which it fits."""
    recompute, undecided = layouts.recompute.copy(), np.arange(len(layouts))
    for choice in choices[:-1]:
        trial = replace(layouts.take(undecided), recompute=np.full(len(undecided), choice))
        fits = peak_bytes(job, trial, constants) <= limit
        if RECOMPUTE[choice] == "half":  # a stage of one layer has no half
            fits &= 2 * trial.pp * trial.vp <= pipeline_slots(job.architecture)
        recompute[undecided[fits]] = choice
        undecided = undecided[~fits]
        if not len(undecided):
            break
    return replace(layouts, recompute=recompute)
