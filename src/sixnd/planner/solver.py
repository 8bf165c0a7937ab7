"""From what is given to what is asked: each question of a Scenario, answered."""

import math
from collections.abc import Callable
from dataclasses import replace

from sixnd.errors import InputError, NoPlanError
from sixnd.planner.assembly import assemble
from sixnd.planner.result import Plan
from sixnd.planner.setting import Setting
from sixnd.planner.sizes import Sizes, doubling_trials, fewest_gpus
from sixnd.planner.state import min_gpus_for_state
from sixnd.planner.studies import cluster_sizes
from sixnd.planner.trial import Trial, cluster_sheet, try_cluster
from sixnd.planner.workload import Workload
from sixnd.scenario.inputs import Scenario
from sixnd.scenario.layout import MAX_GPUS
from sixnd.step.remedies import why_nothing_fits
from sixnd.units import DAYS, HOURS_PER_DAY, KW, MW, SECONDS_PER_DAY

HORIZON_DAYS = 90  # stands in for a deadline where a cluster must be chosen without one
_FIRST_GUESS_MFU = 0.35
_MAX_ROUNDS = 24


def solve(scenario: Scenario) -> Plan:
    """The plan that answers `scenario`. Raises NoPlanError, with the nearest, if none does."""
    setting = Setting.of(scenario)
    if setting.solves_work:
        return _most_work(setting)
    workload = setting.workload()
    if scenario.gpus:
        return _on_given_cluster(setting, workload, scenario.gpus)
    if scenario.days:
        return _for_deadline(setting, workload, scenario.days)
    return _without_deadline(setting, workload)


def _on_given_cluster(setting: Setting, workload: Workload, gpus: int) -> Plan:
    trial = try_cluster(setting, workload, gpus)
    if trial is None:
        raise _nothing_fits(setting, workload, gpus)
    days = setting.scenario.days
    if not days:
        return assemble(trial, "days")
    enough = fewest_gpus(setting.overridden(gpus=None), workload, days, MAX_GPUS)
    return assemble(trial, "verdict", enough)


def _for_deadline(setting: Setting, workload: Workload, days: float) -> Plan:
    most = _most_gpus_for_power(setting)
    trial = fewest_gpus(setting, workload, days, most)
    if trial is None:
        raise _nothing_fits(setting, workload, _roomy_cluster(setting, workload, most))
    plan = assemble(trial, "gpus", trial)
    if trial.meets(days):
        return plan
    scenario = setting.scenario
    if trial.gpus > most / 2 and scenario.power_mw:
        cause = f"{MW.show(scenario.power_mw)} powers no more. Raise --power-mw or --days."
    elif trial.gpus > most / 2:
        cause = f"sixnd plans for up to {MAX_GPUS:,} GPUs. Allow more --days."
    elif scenario.given_speed or plan.reliability.goodput < 0.6:
        cause = (
            "More GPUs lose more to failures than they add. Allow more --days, or restart faster."
        )
    else:
        cause = (
            f"A batch of {workload.batch.sequences:,} sequences cannot keep more GPUs busy. "
            "Allow more --days, or try a larger --global-batch or a lower --precision."
        )
    raise NoPlanError(
        f"no cluster finishes in {DAYS.show(days)}. The fastest plan takes "
        f"{DAYS.show(trial.planned_days)} on {trial.gpus:,} GPUs.\n{cause}",
        plan,
    )


def _without_deadline(setting: Setting, workload: Workload) -> Plan:
    """All that a power cap allows; else a table of sizes, around one that takes a season."""
    most, budget = _most_gpus_for_power(setting), setting.scenario.budget
    if setting.scenario.power_mw:
        chosen = fewest_gpus(setting, workload, 1e-9, most)
    else:
        chosen = None
        for trial in doubling_trials(setting, workload, HORIZON_DAYS, most):
            if chosen and budget and _rental_usd(chosen) <= budget < _rental_usd(trial):
                break
            if not chosen or trial.planned_days < chosen.planned_days:
                chosen = trial
            if trial.meets(HORIZON_DAYS):
                break
    if chosen is None:
        raise _nothing_fits(setting, workload, _roomy_cluster(setting, workload, most))
    if setting.scenario.power_mw:
        return assemble(chosen, "days")
    plan = assemble(chosen, "sizes")
    return replace(plan, sizes=cluster_sizes(plan))


def _most_work(setting: Setting) -> Plan:
    """The most tokens, the largest model, or the best of both, for a cluster and its time."""
    scenario = setting.scenario
    if scenario.tokens_per_s_per_gpu and not setting.given_size:
        raise InputError(
            "--tokens-per-s-per-gpu holds for one model, and here the model is to be solved. "
            "Give --mfu or --effective-tflops, or no speed.",
            "tokens_per_s_per_gpu",
        )
    gpus = scenario.gpus or min(_most_gpus_for_power(setting), _most_gpus_for_budget(setting))
    days = min(scenario.days or math.inf, _days_that_budget_buys(setting, gpus))
    peak_flops = gpus * setting.machine.gpu.bf16_tflops * 1e12 * days * SECONDS_PER_DAY
    guess = peak_flops * (scenario.mfu or _FIRST_GUESS_MFU)
    # A new size is a new shape, whose speed jumps; and a simulated percentile is not smooth.
    is_smooth = (scenario.given_speed or setting.given_size) and not scenario.confidence
    trial = _largest_within(
        lambda flops: try_cluster(setting, setting.workload(flops), gpus),
        guess,
        days,
        tolerance=1e-10 if is_smooth else 0.02,
    )
    if trial is None:
        raise _nothing_fits(setting, setting.workload(guess), gpus)
    if setting.given_size:
        return assemble(trial, "tokens", trial)
    return assemble(trial, "params" if scenario.tokens else "params and tokens", trial)


def _largest_within(
    attempt: Callable[[float], Trial | None], flops: float, days: float, tolerance: float
) -> Trial | None:
    """The trial with the most FLOPs that meets `days`. Days are close to linear in FLOPs."""
    best, low, high = None, 0.0, math.inf
    for _ in range(_MAX_ROUNDS):
        trial = attempt(flops)
        if trial and trial.meets(days):
            best, low = trial, flops
            if trial.planned_days >= days * (1 - tolerance):
                break
        else:
            high = flops
        if high <= low * (1 + tolerance):
            break
        flops *= days / trial.planned_days * (1 - tolerance / 4) if trial else 1 / 4
        if not low < flops < high:
            flops = math.sqrt(low * high)
    return best


def _most_gpus_for_power(setting: Setting) -> int:
    cap_mw = setting.scenario.power_mw
    if not cap_mw:
        return MAX_GPUS

    def facility_kw(gpus: int) -> float:
        return _needed(
            setting, gpus, "facility_kw", "--power-mw needs the GPU's power: give --tdp-w"
        )

    most = Sizes.of(setting).largest(lambda gpus: facility_kw(gpus) <= cap_mw * 1000)
    if not most:
        raise NoPlanError(
            f"{MW.show(cap_mw)} is less than the {KW.show(facility_kw(1))} of one GPU."
        )
    return most


def _most_gpus_for_budget(setting: Setting) -> int:
    if not setting.scenario.budget:
        return MAX_GPUS
    days = setting.scenario.days or HORIZON_DAYS
    return (
        Sizes.of(setting).largest(lambda gpus: _days_that_budget_buys(setting, gpus) >= days) or 1
    )


def _days_that_budget_buys(setting: Setting, gpus: int) -> float:
    budget = setting.scenario.budget
    if not budget:
        return math.inf
    missing = "--budget needs a price above zero: give --price-per-gpu-hour"
    return budget / _needed(setting, gpus, "rental_usd_per_hour", missing) / HOURS_PER_DAY


def _needed(setting: Setting, gpus: int, name: str, message: str) -> float:
    sheet = cluster_sheet(setting, gpus)
    if name not in sheet or not sheet[name].value:
        raise InputError(message + ".")
    return sheet[name].value


def _rental_usd(trial: Trial) -> float:
    setting = trial.setting
    return (
        trial.planned_days
        / _days_that_budget_buys(setting, trial.gpus)
        * (setting.scenario.budget or 0)
    )


def _roomy_cluster(setting: Setting, workload: Workload, most: int) -> int:
    """A size on which the model's state is not what stands in the way."""
    sizes = Sizes.of(setting).doublings(most)
    return next((size for size in sizes if size >= 4 * min_gpus_for_state(workload)), sizes[-1])


def _nothing_fits(setting: Setting, workload: Workload, gpus: int) -> NoPlanError:
    scenario = setting.scenario
    return NoPlanError(
        why_nothing_fits(workload.job, gpus, workload.batch, scenario, setting.constants, scenario)
    )
