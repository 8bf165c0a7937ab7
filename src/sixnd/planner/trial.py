"""One workload on one cluster, worked out as far as its days."""

from dataclasses import dataclass
from functools import cached_property

from sixnd.evidence.ranges import Forecast, forecast
from sixnd.formula import Figure, Worksheet, ceil
from sixnd.planner.setting import Fastest, Setting
from sixnd.planner.speed import enter_speed
from sixnd.planner.workload import Workload, enter_work
from sixnd.run.finish import Finish, finish
from sixnd.run.reliability import Reliability, reliability
from sixnd.run.spares import spares
from sixnd.scenario.fields import UNSOURCED
from sixnd.site.cost import hourly_rent
from sixnd.site.power import peak_power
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
class Trial:
    setting: Setting
    workload: Workload
    sheet: Worksheet
    reliability: Reliability
    fastest: Fastest | None  # None, like the forecast, when the speed is given
    forecast: Forecast | None

    @property
    def gpus(self) -> int:
        return self.sheet["gpus"].whole

    @property
    def speed_range(self) -> tuple[float, float]:
        """P10 and P90, as factors on the speed."""
        return (self.forecast.p10, self.forecast.p90) if self.forecast else (1, 1)

    @cached_property
    def finish(self) -> Finish:
        scenario, (slow, fast) = self.setting.scenario, self.speed_range
        self.sheet.topic = "Schedule"
        return finish(
            self.sheet,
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
        at_confidence = self.setting.scenario.confidence and self.finish.days_at_confidence
        return at_confidence or self.sheet["days"].value

    def meets(self, days: float) -> bool:
        return self.planned_days <= days * (1 + FLOAT_NOISE)


def cluster_sheet(setting: Setting, gpus: int) -> Worksheet:
    """A sheet with all that follows from the cluster's size alone."""
    scenario, machine = setting.scenario, setting.machine
    sheet = Worksheet(scenario.figures())
    sheet.topic = "Cluster"
    count = sheet.settle("gpus", gpus, WHOLE, "GPUs")
    per_node = sheet.assume(
        "gpus_per_node",
        machine.gpus_per_node,
        WHOLE,
        "GPUs per node",
        f"the usual {machine.gpu.name} server",
    )
    sheet.derive("nodes", ceil(count / per_node), WHOLE, "Nodes")
    spares(sheet, scenario)
    sheet.topic = "Cost"
    hourly_rent(sheet, scenario, machine)
    sheet.topic = "Site"
    peak_power(sheet, scenario, machine)
    return sheet


def try_cluster(setting: Setting, workload: Workload, gpus: int) -> Trial | None:
    """None when the speed is to be predicted and no layout fits."""
    scenario, job = setting.scenario, workload.job
    fastest = expected = rate = None
    if not scenario.given_speed:
        if not (fastest := setting.fastest(workload, gpus)):
            return None
        flops_per_s = fastest.tokens_per_s_per_gpu * workload.size.flops_per_token(job)
        expected = forecast(job, fastest.layout, setting.calibration).within_peak(job, flops_per_s)
        rate = fastest.tokens_per_s_per_gpu * expected.factor

    sheet = cluster_sheet(setting, gpus)
    sheet.topic = "Work"
    enter_work(sheet, workload)
    batch_tokens = _enter_batch(sheet, workload, fastest)
    sheet.topic = "Speed"
    tflops = enter_speed(sheet, scenario, job, rate)
    sheet.derive("step_seconds", batch_tokens / sheet["tokens_per_s"], SECONDS, "Step time")
    sheet.topic = "Failures"
    if (measured := setting.calibration.goodput_on(gpus)) and scenario.goodput is None:
        sheet.enter("goodput", measured, SHARE, "Goodput", "measured", "the calibration log")
    failures = reliability(sheet, scenario)

    sheet.topic = "Schedule"
    flops_per_day = sheet["gpus"] * tflops * TERA * SECONDS_PER_DAY
    training = sheet.derive(
        "training_days", sheet["flops"] / flops_per_day, DAYS, "Time inside steps"
    )
    sheet.derive("ideal_days", training * sheet["mfu"], DAYS, "Time at the 16-bit peak")
    days = sheet.derive("days", training / sheet["goodput"], DAYS, "Calendar time")
    sheet.derive(
        "gpu_hours", sheet["gpus"] * days * HOURS_PER_DAY, unit_of("GPU-hours"), "GPU-hours"
    )
    return Trial(setting, workload, sheet, failures, fastest, expected)


def _enter_batch(sheet: Worksheet, workload: Workload, fastest: Fastest | None) -> Figure:
    sequences = fastest.layout.global_batch if fastest else workload.batch.sequences
    source = "the largest power of two of tokens below the critical batch of Zhang et al. 2024"
    if sequences < workload.batch.sequences:
        source = f"{workload.batch.sequences:,}, {source}, trimmed to divide among the GPUs"
    batch = sheet.assume("global_batch", sequences, WHOLE, "Global batch", source)
    length = sheet.assume("seq_len", workload.job.seq_len, WHOLE, "Sequence length", UNSOURCED)
    batch_tokens = sheet.derive("batch_tokens", batch * length, COUNT, "Tokens in a step")
    sheet.derive("steps", ceil(sheet["tokens"] / batch_tokens), WHOLE, "Steps")
    return batch_tokens
