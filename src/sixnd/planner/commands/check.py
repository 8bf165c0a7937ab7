"""`check`: whether the job of a training config fits, and what to change."""

from typing import Any

from sixnd.configs.opening import ConfigSource
from sixnd.errors import NoPlanError
from sixnd.planner.assembly.advice import advice_from, open_setup
from sixnd.planner.assembly.read import notes_on, read_section
from sixnd.planner.commands.single_run import plan_run
from sixnd.planner.configured import Configured, configured
from sixnd.planner.problem import Problem
from sixnd.planner.results.check import Advice, Check, PerStep
from sixnd.planner.results.plan import Plan
from sixnd.planner.solve.candidate import try_cluster
from sixnd.search.speedups import speedups
from sixnd.search.suggestions import shortfall
from sixnd.units import SECONDS_PER_HOUR


def check(*files: ConfigSource, **inputs: Any) -> Check:
    """Check a training config or launch script: `check("job.yml", gpu="l40s", gpus=2)`.

    A file is a path, or a mapping of names to contents, which name only one another. `inputs`
    override the files. A job that does not fit is an answer, with `fits` false and `advice`;
    files that cannot be read raise InputError.
    """
    found = configured(files, inputs)
    plan, error, peak_bytes = None, None, None
    advice: tuple[Advice, ...] = ()
    if rule := found.violation:
        error = f"{rule}."
    elif not _fits(found):
        lacking = shortfall(open_setup(found))
        error, peak_bytes = lacking.reason, lacking.peak_bytes
        advice = advice_from(found, lacking.remedies)
    else:
        plan, error = _planned(found)
        peak_bytes = plan.memory.peak_bytes
        if plan.layout:
            advice = advice_from(found, speedups(open_setup(found)), plan.schedule.step_s)
    return Check(
        fits=bool(plan and plan.memory.fits),
        read=read_section(found),
        peak_bytes=peak_bytes,
        usable_bytes=found.job.machine.usable_bytes,
        per_step=_per_step(plan) if plan else None,
        advice=advice,
        notes=notes_on(found, plan),
        error=error,
        plan=plan,
        scenario=found.scenario,
        gpu_name=found.job.machine.gpu.name,
    )


def _fits(found: Configured) -> bool:
    problem = Problem.of(found.scenario)
    return try_cluster(problem, problem.workload(), found.reading.value("gpus")) is not None


def _planned(found: Configured) -> tuple[Plan, str | None]:
    """With the limit that it breaks, if a flag sets one."""
    try:
        return plan_run(found.scenario), None
    except NoPlanError as failure:
        if not isinstance(failure.nearest, Plan):
            raise
        return failure.nearest, failure.message


def _per_step(plan: Plan) -> PerStep:
    step_s, hourly = plan.schedule.step_s, plan.cost.rental_usd_per_hour
    return PerStep(step_s, hourly and 1000 * hourly * step_s / SECONDS_PER_HOUR)
