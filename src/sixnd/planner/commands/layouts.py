"""`layouts`: the ways to spread one job over one cluster, best first."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from sixnd.calibration.ranges import SpeedRange, speed_range
from sixnd.errors import InputError, NoPlanError
from sixnd.job.job import name_layout
from sixnd.messages import Message, flag
from sixnd.planner.commands.plan import run_of
from sixnd.planner.commands.single_run import plan_run
from sixnd.planner.problem import Problem
from sixnd.planner.results.layouts import RankedLayout, RankedLayouts
from sixnd.planner.results.plan import Plan, settings_of
from sixnd.planner.solve.shortfall import setup_of
from sixnd.planner.workload import Workload
from sixnd.scenario.plan_file import Source, load_plan_file
from sixnd.search.ranking import NEAR_TIE, Ranked, Ranking, sped_up
from sixnd.search.search import HEADROOM, search
from sixnd.search.suggestions import shortfall
from sixnd.step.predict import describe
from sixnd.units import GIB, SHARE, TERA

DEFAULT_TOP = 10
MAX_TOP = 10_000


def layouts(
    source: Source = None, /, *, phase: str | None = None, top: int = DEFAULT_TOP, **inputs: Any
) -> RankedLayouts:
    """Rank layouts: `layouts(model="llama-3.1-70b", gpu="h100", gpus=512)`.

    Takes the inputs of `plan`; without `gpus`, the cluster is the one that `plan` would choose.
    Raises NoPlanError when nothing fits.
    """
    if not isinstance(top, int) or not 1 <= top <= MAX_TOP:
        raise InputError(Message("{--top} must be a whole number from 1 to {:,}.", MAX_TOP), "top")
    scenario = run_of(load_plan_file(source, inputs), phase)
    problem = Problem.of(scenario)
    if scenario.gpus and (problem.fixes_compute or not (scenario.days or scenario.has_budget)):
        return _ranked(problem, problem.workload(), scenario.gpus, top)
    return layouts_of(plan_run(scenario), top)


def layouts_of(plan: Plan, top: int = DEFAULT_TOP) -> RankedLayouts:
    """The ranking for a plan's own work and cluster."""
    return _ranked(plan.problem, plan.workload, plan.cluster.gpus, top)


def _ranked(problem: Problem, workload: Workload, gpus: int, top: int) -> RankedLayouts:
    question = (workload.job, gpus, workload.batch, problem.constraints, problem.constants)
    ranking = search(*question)
    result = _record(ranking, problem, workload, gpus, top)
    if ranking.best is None:
        missing = shortfall(setup_of(problem, workload, gpus))
        raise NoPlanError(missing.message, replace(result, shortfall=missing))
    notes = [*_notes(ranking, search(*question, headroom=0)), *result.notes]
    if given := problem.scenario.given_speed:
        notes.append(Message("The speeds here are predicted, whatever {} says.", flag(given)))
    return replace(result, notes=tuple(notes))


def _record(
    ranking: Ranking, problem: Problem, workload: Workload, gpus: int, top: int
) -> RankedLayouts:
    job, gpu = ranking.job, workload.job.machine.gpu
    explained = ranking.best or ranking.leanest
    step = describe(job, explained, problem.constants) if explained else None
    # The best layout's factor and range serve for all, so a calibration keeps the order.
    expected = (
        speed_range(job, explained, problem.calibration) if explained else SpeedRange(1, 1, 1)
    )
    flops_per_token = workload.size.flops_per_token(job)
    if step:
        expected = expected.within_peak(job, step.tokens_per_s_per_gpu * flops_per_token)
    mfu_per_token_per_s = flops_per_token / (gpu.bf16_tflops * TERA)
    return RankedLayouts(
        model=job.architecture.name,
        gpu=gpu.id,
        gpu_name=gpu.name,
        gpus=gpus,
        seq_len=job.seq_len,
        framework=job.framework.name,
        precision=job.software.precision,
        usable_memory_bytes=job.machine.usable_bytes,
        options=ranking.options,
        searched=ranking.searched,
        search_seconds=ranking.seconds,
        best=name_layout(ranking.best) if ranking.best else None,
        layouts=tuple(_row(ranked, expected, mfu_per_token_per_s) for ranked in ranking.top(top)),
        step=sped_up(step, expected.factor) if step else None,
        notes=(*problem.calibration.notes, *expected.notes),
    )


def _row(ranked: Ranked, expected: SpeedRange, mfu_per_token_per_s: float) -> RankedLayout:
    speed = ranked.tokens_per_s_per_gpu * expected.factor
    return RankedLayout(
        **settings_of(ranked.layout),
        step_s=ranked.step_s / expected.factor,
        tokens_per_s_per_gpu=speed,
        tokens_per_s_per_gpu_p10=speed * expected.p10,
        tokens_per_s_per_gpu_p90=speed * expected.p90,
        mfu=speed * mfu_per_token_per_s,
        peak_memory_gib=ranked.peak_bytes / GIB,
        headroom=ranked.headroom,
        lost_because=ranked.lost_because,
    )


def _notes(ranking: Ranking, without_headroom: Ranking) -> Iterator[str]:
    (best,), (boldest,) = ranking.top(1), without_headroom.top(1)
    if not ranking.batch.exact:
        yield (
            Message(
                "The global batch of {:,} sequences is a default. Give "
                "{--global-batch} to match your run.",
                best.layout.global_batch,
            )
        )
    if best.peak_bytes > (1 - HEADROOM) * ranking.job.machine.memory_bytes:
        yield (
            f"Only {SHARE.show(best.headroom)} of memory stays free, which is within the error of "
            "the prediction. Try a few steps before you commit to it."
        )
    gain = boldest.tokens_per_s_per_gpu / best.tokens_per_s_per_gpu - 1
    if gain > 2 * NEAR_TIE:
        yield (
            f"{name_layout(boldest.layout)} would be {SHARE.show(gain)} faster, but leaves only "
            f"{SHARE.show(boldest.headroom)} of memory free, so it is not listed."
        )
