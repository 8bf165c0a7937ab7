"""The most tokens, the largest model, or the best of both, for a cluster and its time."""

import math
from dataclasses import replace

from sixnd.errors import InputError, NoPlanError
from sixnd.planner.assembly import assemble
from sixnd.planner.clusters import DOUBLINGS_TO_FIT, Sizes
from sixnd.planner.limits import (
    days_that_budget_buys,
    most_gpus_for_budget,
    most_gpus_for_power,
    nothing_fits,
)
from sixnd.planner.result import Plan
from sixnd.planner.setting import Setting
from sixnd.planner.trial import Trial, try_cluster
from sixnd.run.reliability import NO_PROGRESS_GOODPUT
from sixnd.units import DAYS, SECONDS_PER_DAY, TERA

_FULL_ENOUGH = 0.85  # of the time; work that takes less is held back by memory
_SPENT_ENOUGH = 0.98  # of the budget
_FIRST_GUESS_MFU = 0.35
_MAX_ROUNDS = 24
_HELD_BY_MEMORY = "Memory, not time, limits the size: no larger model fits this cluster."


def most_work(setting: Setting) -> Plan:
    scenario = setting.scenario
    if scenario.tokens_per_s_per_gpu and not setting.given_size:
        raise InputError(
            "--tokens-per-s-per-gpu holds for one model, and here the model is to be solved. "
            "Give --mfu or --effective-tflops, or no speed.",
            "tokens_per_s_per_gpu",
        )
    sizes, trials = _clusters(setting), []
    for gpus in sizes:
        if trial := _fill(setting, gpus):
            trials.append(trial)
            if _is_full(trial) and _spends_enough(trial):
                break
    if not trials:
        raise nothing_fits(setting, setting.workload(_first_guess(setting, sizes[-1])), sizes[-1])
    best = max(trials, key=lambda trial: trial.workload.flops)
    if setting.given_size:
        return assemble(best, "tokens", best)
    notes = () if _is_full(best) else (_HELD_BY_MEMORY,)
    if notes and not (scenario.tokens or scenario.tokens_per_param):  # the rest goes to tokens
        best = _fill(replace(setting, given_size=best.workload.size), best.gpus) or best
    plan = assemble(best, "params" if scenario.tokens else "params and tokens", best)
    return replace(plan, notes=(*notes, *plan.notes))


def _clusters(setting: Setting) -> list[int]:
    """A budget also buys larger clusters for less time, in case the first has too little memory."""
    if setting.scenario.gpus:
        return [setting.scenario.gpus]
    most = most_gpus_for_power(setting)
    first = min(most, most_gpus_for_budget(setting))
    sizes = Sizes.of(setting)
    larger = [gpus for gpus in sizes.doublings(most) if gpus > first][:DOUBLINGS_TO_FIT]
    return sorted({first, *sizes.between(first, min(most, 2 * first))[:1], *larger})


def _days(setting: Setting, gpus: int) -> float:
    return min(setting.scenario.days or math.inf, days_that_budget_buys(setting, gpus))


def _is_full(trial: Trial) -> bool:
    return trial.planned_days >= _FULL_ENOUGH * _days(trial.setting, trial.gpus)


def _spends_enough(trial: Trial) -> bool:
    """Orderable sizes are far enough apart that the next one, for fewer days, may do more."""
    scenario, days = trial.setting.scenario, _days(trial.setting, trial.gpus)
    if scenario.given_speed or not scenario.budget:
        return True
    return days >= _SPENT_ENOUGH * days_that_budget_buys(trial.setting, trial.gpus)


def _first_guess(setting: Setting, gpus: int) -> float:
    peak_flops = gpus * setting.machine.gpu.bf16_tflops * TERA * SECONDS_PER_DAY
    return peak_flops * _days(setting, gpus) * (setting.scenario.mfu or _FIRST_GUESS_MFU)


def _fill(setting: Setting, gpus: int) -> Trial | None:
    """The trial with the most FLOPs that is on time. Days are close to linear in FLOPs."""
    scenario, days, flops = setting.scenario, _days(setting, gpus), _first_guess(setting, gpus)
    # A new size is a new shape, whose speed jumps; and a simulated percentile is not smooth.
    is_smooth = (scenario.given_speed or setting.given_size) and not scenario.confidence
    tolerance = 1e-10 if is_smooth else 0.02
    best, low, high = None, 0.0, math.inf
    workload = setting.workload(flops)
    for _ in range(_MAX_ROUNDS):
        trial = try_cluster(setting, workload, gpus)
        if trial and trial.meets(days):
            best, low = trial, flops
        else:
            high = flops
        is_exact = best is trial and trial and trial.planned_days >= days * (1 - tolerance)
        if is_exact or high <= low * (1 + tolerance) or (setting.given_size and not trial):
            break
        flops *= days / trial.planned_days * (1 - tolerance / 4) if trial else 1 / 4
        if not low < flops < high:
            flops = math.sqrt(low * high)
        try:
            workload = setting.workload(flops)
        except InputError:  # the work has left the range that can be planned
            if trial and not best and trial.reliability.goodput < NO_PROGRESS_GOODPUT:
                raise NoPlanError(
                    f"{gpus:,} GPUs make no progress in {DAYS.show(days)}: failures come faster "
                    "than recovery. Use fewer GPUs, or restart faster."
                ) from None
            if trial and not best:
                raise
            break
    return best
