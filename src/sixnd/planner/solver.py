"""From what is given to what is asked: each question of a Scenario, answered."""

from dataclasses import replace

from sixnd.errors import NoPlanError
from sixnd.planner.assembly import assemble
from sixnd.planner.clusters import Sizes, doubling_trials, fewest_gpus
from sixnd.planner.filling import most_work
from sixnd.planner.limits import (
    HORIZON_DAYS,
    days_that_budget_buys,
    most_gpus_for_power,
    nothing_fits,
)
from sixnd.planner.result import Plan
from sixnd.planner.setting import Setting
from sixnd.planner.state import min_gpus_for_state
from sixnd.planner.studies import cluster_sizes
from sixnd.planner.trial import Trial, try_cluster
from sixnd.planner.workload import Workload
from sixnd.scenario.inputs import Scenario
from sixnd.scenario.layout import MAX_GPUS
from sixnd.units import DAYS, MW

_HALVINGS_FOR_BUDGET = 3
_AT_ONCE_DAYS = 1e-9  # a deadline that nothing meets, so the fastest cluster is chosen


def solve(scenario: Scenario, logged: Scenario | None = None) -> Plan:
    """The plan that answers `scenario`. Raises NoPlanError, with the nearest, if none does.

    `logged` describes the run behind a calibration log, where that is not `scenario`.
    """
    setting = Setting.of(scenario, logged)
    if setting.solves_work:
        return most_work(setting)
    workload = setting.workload()
    if scenario.gpus:
        return _on_given_cluster(setting, workload, scenario.gpus)
    if scenario.days:
        return _for_deadline(setting, workload, scenario.days)
    return _without_deadline(setting, workload)


def _on_given_cluster(setting: Setting, workload: Workload, gpus: int) -> Plan:
    trial = try_cluster(setting, workload, gpus)
    if trial is None:
        raise nothing_fits(setting, workload, gpus)
    days = setting.scenario.days
    if not days:
        return assemble(trial, "days")
    enough = fewest_gpus(setting.overridden(gpus=None), workload, days, MAX_GPUS)
    return assemble(trial, "verdict", enough)


def _for_deadline(setting: Setting, workload: Workload, days: float) -> Plan:
    most = most_gpus_for_power(setting)
    trial = fewest_gpus(setting, workload, days, most)
    if trial is None:
        raise nothing_fits(setting, workload, _roomy_cluster(setting, workload, most))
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
    most, is_capped = most_gpus_for_power(setting), bool(setting.scenario.power_mw)
    if is_capped:
        chosen = fewest_gpus(setting, workload, _AT_ONCE_DAYS, most)
    else:
        chosen = _seasonal(setting, workload)
    if chosen is None:
        raise nothing_fits(setting, workload, _roomy_cluster(setting, workload, most))
    chosen = _within_budget(chosen)
    if is_capped:
        return assemble(chosen, "days")
    plan = assemble(chosen, "sizes")
    return replace(plan, sizes=cluster_sizes(plan))


def _seasonal(setting: Setting, workload: Workload) -> Trial | None:
    tried = []
    for trial in doubling_trials(setting, workload, HORIZON_DAYS, MAX_GPUS):
        tried.append(trial)
        if trial.meets(HORIZON_DAYS) and trial.gpus >= min_gpus_for_state(workload):
            return trial
    return min(tried, key=lambda trial: trial.planned_days, default=None)


def _within_budget(trial: Trial) -> Trial:
    """Smaller clusters waste less. The largest that the budget pays for, else `trial` itself."""
    setting, workload = trial.setting, trial.workload
    if trial.meets(days_that_budget_buys(setting, trial.gpus)):
        return trial
    for gpus in Sizes.of(setting).doublings(trial.gpus)[-2::-1][:_HALVINGS_FOR_BUDGET]:
        if gpus < min_gpus_for_state(workload):
            break
        smaller = try_cluster(setting, workload, gpus)
        if smaller and smaller.meets(days_that_budget_buys(setting, gpus)):
            return smaller
    return trial


def _roomy_cluster(setting: Setting, workload: Workload, most: int) -> int:
    """A size on which the model's state is not what stands in the way."""
    sizes = Sizes.of(setting).doublings(most)
    return next((size for size in sizes if size >= 4 * min_gpus_for_state(workload)), sizes[-1])
