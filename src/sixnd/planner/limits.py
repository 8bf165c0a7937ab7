"""What a power cap, a budget and memory allow."""

import math

from sixnd.errors import InputError, NoPlanError
from sixnd.planner.clusters import Sizes
from sixnd.planner.setting import Setting
from sixnd.planner.trial import cluster_sheet
from sixnd.planner.workload import Workload
from sixnd.scenario.layout import MAX_GPUS
from sixnd.step.remedies import shortfall
from sixnd.units import HOURS_PER_DAY, KW, MW

HORIZON_DAYS = 90  # stands in for a deadline where a cluster must be chosen without one


def most_gpus_for_power(setting: Setting) -> int:
    cap_mw = setting.scenario.power_mw
    if not cap_mw:
        return MAX_GPUS

    def facility_kw(gpus: int) -> float:
        missing = InputError("--power-mw needs the GPU's power: give --tdp-w.", "tdp_w")
        return _needed(setting, gpus, "facility_kw", missing)

    most = Sizes.of(setting).largest(lambda gpus: facility_kw(gpus) <= cap_mw * 1000)
    if not most:
        raise NoPlanError(
            f"{MW.show(cap_mw)} is less than the {KW.show(facility_kw(1))} of one GPU."
        )
    return most


def most_gpus_for_budget(setting: Setting) -> int:
    if not setting.scenario.budget:
        return MAX_GPUS
    days = setting.scenario.days or HORIZON_DAYS
    return Sizes.of(setting).largest(lambda gpus: days_that_budget_buys(setting, gpus) >= days) or 1


def days_that_budget_buys(setting: Setting, gpus: int) -> float:
    budget = setting.scenario.budget
    if not budget:
        return math.inf
    missing = InputError(
        "--budget needs a price above zero: give --price-per-gpu-hour.", "price_per_gpu_hour"
    )
    return budget / _needed(setting, gpus, "rental_usd_per_hour", missing) / HOURS_PER_DAY


def nothing_fits(setting: Setting, workload: Workload, gpus: int) -> NoPlanError:
    problem = (workload.job, gpus, workload.batch, setting.pins, setting.constants)
    return NoPlanError(str(shortfall(*problem, asked=setting.scenario)))


def _needed(setting: Setting, gpus: int, name: str, missing: InputError) -> float:
    if value := cluster_sheet(setting, gpus).known(name):
        return value
    raise missing
