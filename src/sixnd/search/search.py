"""The search for the best layout: enumerate, drop what does not fit, time the rest."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from sixnd.frameworks.rules import pipeline_slots
from sixnd.hardware.machine import Machine
from sixnd.job.framework import RECOMPUTE, Option
from sixnd.job.job import Job, Layout
from sixnd.scenario.layout import LayoutConstraints
from sixnd.scenario.resolve import changed
from sixnd.search.candidates import (
    Batch,
    Violation,
    candidates,
    check_constraints,
    recompute_choices,
)
from sixnd.search.ranking import Ranked, Ranking, Timed
from sixnd.step.inputs.constants import Constants
from sixnd.step.inputs.layouts import Bools, Layouts
from sixnd.step.predict import host_bytes, peak_bytes, predict

__all__ = ["HEADROOM", "Batch", "BestLayout", "Ranking", "best_layout", "search"]

# Left free in a recommendation, if any layout allows it: about the error of predicted memory.
HEADROOM = 0.05
_WORTH_AN_OPTION = 0.03  # a gain in speed


@dataclass(frozen=True)
class BestLayout:
    layout: Layout
    tokens_per_s_per_gpu: float
    searched: int
    job: Job
    options: Mapping[str, Any]
    fastest: Ranked | None  # where a more usual layout was preferred to it


@lru_cache(maxsize=1024)
def best_layout(
    job: Job, gpus: int, batch: Batch, constraints: LayoutConstraints, constants: Constants
) -> BestLayout | None:
    """The winner of `search`. Cached, since solving and its studies repeat the same searches."""
    ranking = search(job, gpus, batch, constraints, constants)
    if ranking.best is None:
        return None
    speed, fastest = ranking.tokens_per_s_per_gpu, ranking.fastest
    return BestLayout(ranking.best, speed, ranking.searched, ranking.job, ranking.options, fastest)


def search(
    job: Job,
    gpus: int,
    batch: Batch,
    constraints: LayoutConstraints,
    constants: Constants,
    *,
    headroom: float = HEADROOM,
) -> Ranking:
    """Rank the layouts that agree with `constraints`. Raises if no cluster can run them.

    Each of the framework's options is tried in turn, and kept if it pays.
    """
    started, batch = time.perf_counter(), batch.on(gpus)
    best = _rank(job, gpus, batch, constraints, constants, headroom)
    searched = best.searched
    for option in job.framework.options:
        if not _is_worth_trying(option, best, gpus):
            continue
        optioned = changed(best.job, **option.settings)
        trial = _rank(optioned, gpus, batch, constraints, constants, headroom)
        searched += trial.searched
        if _is_better(trial, best):
            best = replace(trial, options={**best.options, **option.settings})
    if best.violation:
        check_constraints(job, batch, constraints)
    return replace(best, searched=searched, seconds=time.perf_counter() - started)


def _is_worth_trying(option: Option, ranking: Ranking, gpus: int) -> bool:
    job = ranking.job
    is_settled = any(
        (name in dict(job.given) and name not in ranking.options)
        or getattr(job.software, name) == value
        for name, value in option.settings.items()
    )
    if is_settled or job.software.year < option.since_year or gpus < option.least_gpus:
        return False
    if option.needs_experts and not job.architecture.is_moe:
        return False
    if option.shortens:
        return ranking.share_of_step(option.shortens) > _WORTH_AN_OPTION
    return not (option.only_if_needed and ranking.best)


def _is_better(trial: Ranking, best: Ranking) -> bool:
    """Faster or, where neither fits, nearer to fitting."""
    if trial.best or best.best:
        return trial.tokens_per_s_per_gpu > (1 + _WORTH_AN_OPTION) * best.tokens_per_s_per_gpu
    return trial.least_bytes < (1 - HEADROOM) * best.least_bytes


def _rank(
    job: Job,
    gpus: int,
    batch: Batch,
    constraints: LayoutConstraints,
    constants: Constants,
    headroom: float,
) -> Ranking:
    choices = recompute_choices(job, constraints)
    for wide in (False, True):
        legal = candidates(job, gpus, batch, constraints, wide=wide)
        least_bytes = (
            np.empty(0) if isinstance(legal, Violation) else peak_bytes(job, legal, constants)
        )
        if (least_bytes <= job.machine.usable_bytes).any():
            break
    if isinstance(legal, Violation):
        return Ranking(job, batch, violation=legal)

    least, leanest = float(least_bytes.min()), legal[int(least_bytes.argmin())]
    least_bytes = np.where(_fits_host(job, legal, constants), least_bytes, np.inf)
    timed, limit = None, _memory_limit(job.machine, float(least_bytes.min()), headroom)
    if (least_bytes <= limit).any():
        fitting = _least_recomputation(
            job, legal.take(least_bytes <= limit), choices, limit, constants
        )
        timed = Timed(fitting, predict(job, fitting, constants))
    searched = len(legal) * len(choices)
    return Ranking(job, batch, searched, timed=timed, leanest=leanest, least_bytes=least)


def _fits_host(job: Job, layouts: Layouts, constants: Constants) -> Bools | bool:
    if not (job.machine.host_memory_bytes and job.software.offloads):
        return True
    return host_bytes(job, layouts, constants) <= job.machine.host_memory_bytes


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
        fits = (peak_bytes(job, trial, constants) <= limit) & _fits_host(job, trial, constants)
        if RECOMPUTE[choice] == "half":  # a stage of one layer has no half
            fits &= 2 * trial.pp * trial.vp <= pipeline_slots(job.architecture)
        recompute[undecided[fits]] = choice
        undecided = undecided[~fits]
        if not len(undecided):
            break
    return replace(layouts, recompute=recompute)
