"""One workload on one cluster, worked out as far as its days."""

from dataclasses import dataclass, replace
from functools import cached_property

from sixnd.allowance import spend
from sixnd.calibration.ranges import SpeedRange, speed_range
from sixnd.formula import Expr, Figure, Worksheet, ceil
from sixnd.job.job import Job
from sixnd.planner.batch import source_of_default
from sixnd.planner.problem import Problem
from sixnd.planner.results.plan import Question
from sixnd.planner.solve.speed import enter_speed
from sixnd.planner.workload import Workload, enter_work, example_len, sequence_length
from sixnd.reliability.campaign import Factor, extent_of
from sixnd.reliability.finish import Finish, finish
from sixnd.reliability.goodput import Reliability, reliability
from sixnd.reliability.spares import spares
from sixnd.scenario.work import TOKENS_PER_S
from sixnd.search.search import BestLayout, best_layout
from sixnd.site.power import peak_power
from sixnd.site.rent import hourly_rent
from sixnd.units import (
    COUNT,
    DAYS,
    HOURS_PER_DAY,
    SECONDS,
    SECONDS_PER_DAY,
    SHARE,
    TERA,
    WHOLE,
    unit_of,
)

FLOAT_NOISE = 1e-13  # relative; so that a result that is fed back still meets its limit


@dataclass(frozen=True)
class Candidate:
    problem: Problem
    workload: Workload
    sheet: Worksheet
    reliability: Reliability
    fastest: BestLayout | None  # None, like the forecast, when the speed is given
    forecast: SpeedRange | None
    step_factor: float = 1  # the part of the forecast's factor that is a typical team's

    @property
    def gpus(self) -> int:
        return self.sheet["gpus"].whole

    @property
    def job(self) -> Job:
        """The workload's, with the options that the search chose."""
        return self.fastest.job if self.fastest else self.workload.job

    @property
    def speed_range(self) -> tuple[float, float]:
        """P10 and P90, as factors on the speed."""
        return (self.forecast.p10, self.forecast.p90) if self.forecast else (1, 1)

    @cached_property
    def finish(self) -> Finish:
        scenario, (slow, fast) = self.problem.scenario, self.speed_range
        return finish(
            self.sheet["days"].value,
            self.reliability,
            speed_p10=slow,
            speed_p90=fast,
            deadline_days=scenario.days,
            confidence=scenario.confidence,
            start=scenario.start,
            seed=scenario.seed,
        )

    @property
    def planned_days(self) -> float:
        """What a limit is held against: the expected days, or those at the asked confidence."""
        at_confidence = self.problem.scenario.confidence and self.finish.days_at_confidence
        return at_confidence or self.sheet["days"].value

    def meets(self, days: float) -> bool:
        return self.planned_days <= days * (1 + FLOAT_NOISE)


def cluster_sheet(problem: Problem, gpus: int) -> Worksheet:
    """A sheet with all that follows from the cluster's size alone."""
    scenario, machine = problem.scenario, problem.machine
    sheet = Worksheet(scenario.figures()).on("Cluster")
    count = sheet.settle("gpus", gpus, WHOLE, "GPUs")
    per_node = sheet.assume(
        "gpus_per_node",
        machine.gpus_per_node,
        WHOLE,
        "GPUs per node",
        f"the usual {machine.gpu.name} server",
    )
    sheet.derive("nodes", ceil(count / per_node), WHOLE, "Nodes")
    if scenario.execution == "ideal" and not any("spare" in name for name in scenario.given()):
        sheet.assume("spare_nodes", 0, WHOLE, "Spare servers", "an ideal run needs none")
    spares(sheet, scenario)
    hourly_rent(sheet.on("Cost"), scenario, machine)
    peak_power(sheet.on("Site"), scenario, machine)
    return sheet


def try_cluster(problem: Problem, workload: Workload, gpus: int) -> Candidate | None:
    """None when the speed is to be predicted and no layout fits."""
    spend()
    scenario, job = problem.scenario, workload.job
    fastest = expected = rate = None
    steps = Factor(1, 1, 1)
    if not scenario.given_speed:
        if not (
            fastest := best_layout(
                job, gpus, workload.batch, problem.constraints, problem.constants
            )
        ):
            return None
        job = fastest.job
        flops_per_s = fastest.tokens_per_s_per_gpu * workload.size.flops_per_token(job)
        steps = _typical_steps(problem, workload, fastest)
        expected = speed_range(job, fastest.layout, problem.calibration)
        expected = replace(
            expected,
            factor=expected.factor * steps.median,
            p10=min(expected.p10, steps.p10),
            p90=expected.p90 / steps.median,  # no team outruns the best layout's range
        ).within_peak(job, flops_per_s)
        rate = fastest.tokens_per_s_per_gpu * expected.factor

    sheet = cluster_sheet(problem, gpus).on("Work")
    enter_work(sheet, workload)
    batch_tokens = _enter_batch(sheet, workload, fastest)
    sheet = sheet.on("Speed")
    if fastest and steps.median != 1:
        label, source = "Best layout's tokens/s per GPU", "the step model"
        steady = fastest.tokens_per_s_per_gpu
        sheet.enter("steady_tokens_per_s_per_gpu", steady, TOKENS_PER_S, label, "predicted", source)
        label, source = "Share of it that a typical team reaches", "published campaigns"
        sheet.enter("step_factor", steps.median, SHARE, label, "default", source)
    tflops = enter_speed(sheet, scenario, job, rate)
    sheet.derive("step_seconds", batch_tokens / sheet["tokens_per_s"], SECONDS, "Step time")
    sheet = sheet.on("Schedule")
    flops_per_day = sheet["gpus"] * tflops * TERA * SECONDS_PER_DAY
    training = sheet.derive(
        "training_days", sheet["flops"] / flops_per_day, DAYS, "Time inside steps"
    )
    sheet.derive("ideal_days", training * sheet["mfu"], DAYS, "Time at the 16-bit peak")
    measured = problem.calibration.goodput_on(gpus)
    if measured and scenario.goodput is None and scenario.execution != "ideal":
        source = "the calibration log"
        sheet.on("Failures").enter("goodput", measured, SHARE, "Goodput", "measured", source)
    failures = reliability(sheet.on("Failures"), scenario, problem.campaigns)
    days = sheet.derive("days", training / sheet["goodput"], DAYS, "Calendar time")
    sheet.derive(
        "gpu_hours", sheet["gpus"] * days * HOURS_PER_DAY, unit_of("GPU-hours"), "GPU-hours"
    )
    return Candidate(problem, workload, sheet, failures, fastest, expected, steps.median)


def _typical_steps(problem: Problem, workload: Workload, fastest: BestLayout) -> Factor:
    """A calibration is the team's own speed, and the measured fine-tunes are ordinary ones."""
    is_open = not (problem.calibration.correction or workload.job.is_fine_tune)
    if problem.scenario.execution != "typical" or not is_open:
        return Factor(1, 1, 1)
    gpus = fastest.layout.gpus
    days = workload.tokens / (fastest.tokens_per_s_per_gpu * gpus * SECONDS_PER_DAY)
    return problem.campaigns.steps.at(extent_of(gpus, days).value)


def _enter_batch(sheet: Worksheet, workload: Workload, fastest: BestLayout | None) -> Figure:
    job, asked = workload.job, workload.batch.on(sheet["gpus"].whole)
    sequences = fastest.layout.global_batch if fastest else asked.sequences
    source = "micro-batch x accumulation x replicas" if asked.exact else source_of_default(job)
    samples: Expr = sheet.assume("global_batch", sequences, WHOLE, "Global batch", source)
    if job.sequences_per_example > 1:
        samples *= job.sequences_per_example
    length = sequence_length(sheet, job) if job.software.packed else example_len(sheet, job)
    batch_tokens = sheet.derive("batch_tokens", samples * length, COUNT, "Tokens in a step")
    tokens = sheet["tokens_left" if workload.tokens_done else "tokens"]
    sheet.derive("steps", ceil(tokens / batch_tokens), WHOLE, "Steps")
    return batch_tokens


@dataclass(frozen=True)
class Solution:
    """The candidate that answers a problem or, with a `shortfall`, the nearest to it."""

    candidate: Candidate
    solved_for: Question
    enough: Candidate | None = None  # the smallest cluster that meets the deadline, if sought
    shortfall: str | None = None
    notes: tuple[str, ...] = ()
