"""`check`: whether the job of a training config fits, and what to change."""

from typing import Any

from sixnd.configs.opening import ConfigSource
from sixnd.errors import NoPlanError
from sixnd.planner.assembly.advice import MAX_ADVICE, advice_from
from sixnd.planner.assembly.fixes import fixes, speedups
from sixnd.planner.assembly.read import notes_on, read_section
from sixnd.planner.commands.single_run import plan_run
from sixnd.planner.configured import Configured, configured
from sixnd.planner.results.check import Advice, Check, PerStep
from sixnd.planner.results.plan import Plan
from sixnd.planner.solve.shortfall import DoesNotFitError
from sixnd.units import SECONDS_PER_HOUR


def check(*files: ConfigSource, **inputs: Any) -> Check:
    """Check a training config or launch script: `check("job.yml", gpu="l40s", gpus=2)`.

    A file is a path, or a mapping of names to contents, for which nothing is opened. `inputs`
    override the files. A job that does not fit is an answer, with `fits` false and `advice`;
    files that cannot be read raise InputError.
    """
    found = configured(files, inputs)
    plan, error, peak_bytes = _planned(found)
    return Check(
        fits=bool(plan and plan.memory.fits),
        read=read_section(found),
        peak_bytes=peak_bytes,
        usable_bytes=found.job.machine.usable_bytes,
        per_step=_per_step(plan) if plan else None,
        advice=_advice(found, plan),
        notes=notes_on(found, plan),
        error=error,
        plan=plan,
        scenario=found.scenario,
        gpu_name=found.job.machine.gpu.name,
    )


def _planned(found: Configured) -> tuple[Plan | None, str | None, float | None]:
    """The plan, why the job should not be launched, and its peak."""
    if rule := found.violation:
        return None, f"{rule}.", None
    try:
        plan, error = plan_run(found.scenario), None
    except DoesNotFitError as failure:
        return None, failure.shortfall.reason, failure.shortfall.peak_bytes
    except NoPlanError as failure:  # it breaks a limit that a flag sets
        if not isinstance(failure.nearest, Plan):
            raise
        plan, error = failure.nearest, failure.message
    return plan, error, plan.memory.peak_bytes


def _per_step(plan: Plan) -> PerStep:
    step_s, hourly = plan.schedule.step_s, plan.cost.rental_usd_per_hour
    return PerStep(step_s, hourly and 1000 * hourly * step_s / SECONDS_PER_HOUR)


def _advice(found: Configured, plan: Plan | None) -> tuple[Advice, ...]:
    if found.scenario.given_speed or found.violation:
        return ()
    # A sharding group that is all the GPUs must be free to follow the other changes.
    is_stated = "shard_size" in found.reading.settings
    scenario = found.scenario if is_stated else found.scenario.overridden(shard_size=None)
    if plan is None:
        return tuple(advice_from(found, fixes(scenario))[:MAX_ADVICE])
    faster = advice_from(found, speedups(scenario), plan.schedule.step_s)
    return tuple(sorted(faster, key=lambda each: each.step_s)[:MAX_ADVICE])
