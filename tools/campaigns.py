"""Whole published campaigns against their plans. `python -m tools.campaigns` prints it."""

import csv
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

from sixnd.architecture.flops import FLOPS_PER_WEIGHT
from sixnd.architecture.load import load_preset
from sixnd.errors import NoPlanError
from sixnd.hardware.accelerators import catalogue_accelerator
from sixnd.planner.commands.single_run import plan_run
from sixnd.scenario.inputs import Scenario
from sixnd.units import COUNT, HOURS_PER_DAY, SECONDS_PER_DAY, SECONDS_PER_HOUR, TERA, spelt

Row = dict[str, str]

_INPUTS = (
    *("model", "tokens", "seq_len", "global_batch"),
    *("gpu", "gpus", "nic_gbps", "precision", "framework"),
    *("fp8_recipe", "pipeline_schedule", "dispatcher", "compile"),
)
# An unpublished cluster is sized by a rule that never sees the published hours.
_ASSUMED_DAYS, _ASSUMED_MFU = 45, 0.4


@dataclass(frozen=True)
class Pace:
    """A campaign's mean speed over its steady one, and the part that failures leave unexplained."""

    name: str
    gpus: int
    of_steady: float
    failure_goodput: float

    @property
    def factor(self) -> float:
        return self.of_steady / self.failure_goodput


@dataclass(frozen=True)
class Comparison:
    """GPU-hours. Those predicted are None when the plan finds no layout that fits."""

    name: str
    gpus: int
    gpus_assumed: bool
    published: float
    predicted: float | None = None
    p10: float | None = None
    p90: float | None = None
    without_factor: float | None = None

    @property
    def inside(self) -> bool:
        return bool(self.p10 and self.p90 and self.p10 <= self.published <= self.p90)


def campaigns() -> list[Row]:
    with Path(__file__).with_name("campaigns.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def can_be_planned(row: Row) -> bool:
    return bool(row["model"] and row["tokens"])


def paces() -> list[Pace]:
    """Of the campaigns that publish a steady speed. No prediction of speed enters these."""
    return [_pace(row) for row in campaigns() if row["steady_tokens_per_s_per_gpu"]]


def compare(row: Row) -> Comparison:
    """Plan the campaign with its year's software, a searched layout and the default failures."""
    inputs = _inputs(row)
    known = (row["name"], int(inputs["gpus"]), not row["gpus"], float(row["gpu_hours"]))
    try:
        plan = plan_run(Scenario.of(inputs))
    except NoPlanError:
        return Comparison(*known)
    schedule, hours_per_day = plan.schedule, plan.cluster.gpus * HOURS_PER_DAY
    return Comparison(
        *known,
        predicted=schedule.gpu_hours,
        p10=schedule.days_p10 * hours_per_day,
        p90=schedule.days_p90 * hours_per_day,
        without_factor=schedule.gpu_hours * plan.reliability.campaign_factor,
    )


def report() -> str:
    """Both tables in Markdown, each with its summary."""
    rows = campaigns()
    compared = [compare(row) for row in rows if can_be_planned(row)]
    others = ", ".join(row["name"] for row in rows if not can_be_planned(row))
    left_out = f"No sourced shape or token count, so not planned: {others}."
    return "\n\n".join([*_comparison_report(compared), left_out, *_pace_report(paces())])


def _inputs(row: Row) -> dict[str, Any]:
    given: dict[str, Any] = {name: row[name] for name in _INPUTS if row[name]}
    return given | {"gpus": row["gpus"] or _assumed_gpus(row), "year": int(row["year"]) + 0.5}


def _assumed_gpus(row: Row) -> int:
    flops = FLOPS_PER_WEIGHT * load_preset(row["model"]).active_params * float(row["tokens"])
    per_gpu = catalogue_accelerator(row["gpu"]).bf16_tflops * TERA * _ASSUMED_MFU
    return 1 << round(math.log2(flops / (per_gpu * _ASSUMED_DAYS * SECONDS_PER_DAY)))


def _pace(row: Row) -> Pace:
    steady = float(row["steady_tokens_per_s_per_gpu"])
    plan = plan_run(Scenario.of(_inputs(row) | {"tokens_per_s_per_gpu": steady}))
    mean = float(row["tokens"]) / float(row["gpu_hours"]) / SECONDS_PER_HOUR
    return Pace(row["name"], plan.cluster.gpus, mean / steady, plan.reliability.failure_goodput)


def _comparison_report(compared: Sequence[Comparison]) -> list[str]:
    def cells(run: Comparison) -> list[str]:
        known = [run.name, f"{run.gpus:,}{'*' * run.gpus_assumed}", COUNT.show(run.published)]
        if not (run.predicted and run.p10 and run.p90):
            return [*known, "no layout fits", "", "", "no"]
        return [
            *known,
            COUNT.show(run.predicted),
            f"{COUNT.show(run.p10)} to {COUNT.show(run.p90)}",
            f"{run.predicted / run.published - 1:+.0%}",
            spelt(run.inside),
        ]

    columns = ["Campaign", "GPUs", "Published", "Predicted", "P10 to P90", "Error", "Inside"]
    errors = [run.predicted / run.published - 1 for run in compared if run.predicted]
    bare = [run.without_factor / run.published - 1 for run in compared if run.without_factor]
    late = sum(run.published > run.p90 for run in compared if run.p90)
    implied = [1 + error for error in bare]
    return [
        _table(columns, [cells(run) for run in compared]),
        f"\\* Unpublished: the power of two that takes about {_ASSUMED_DAYS} days at "
        f"{_ASSUMED_MFU:.0%} MFU.",
        f"{sum(run.inside for run in compared)} of {len(compared)} fall inside the range, and "
        f"{late} took longer than P90. The median error is {median(map(abs, errors)):.0%} and the "
        f"median bias {median(errors):+.0%}; without the campaign factor they are "
        f"{median(map(abs, bare)):.0%} and {median(bare):+.0%}. A factor fitted to this table "
        f"would be {median(implied):.2f}, with a median error of "
        f"{median(map(abs, _errors_left_out(implied))):.0%} when each is left out in turn.",
    ]


def _errors_left_out(factors: list[float]) -> list[float]:
    """Each campaign's error in GPU-hours, were it planned with the median factor of the others."""
    return [own / median(factors[:i] + factors[i + 1 :]) - 1 for i, own in enumerate(factors)]


def _pace_report(measured: Sequence[Pace]) -> list[str]:
    errors = _errors_left_out([run.factor for run in measured])
    columns = ["Campaign", "GPUs", "Mean over steady speed", "Left after failures", "Factor"]
    rows = [
        [
            run.name,
            f"{run.gpus:,}",
            *(f"{share:.3f}" for share in (run.of_steady, run.failure_goodput, run.factor)),
            f"{error:+.0%}",
        ]
        for run, error in zip(measured, errors, strict=True)
    ]
    bare = [abs(run.factor - 1) for run in measured]
    return [
        _table([*columns, "Error in hours, left out"], rows),
        f"The median factor is {median(run.factor for run in measured):.3f}. With each campaign "
        f"left out of it in turn, the median error in GPU-hours is {median(map(abs, errors)):.1%}, "
        f"against {median(bare):.1%} with no factor.",
    ]


def _table(columns: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    rule = ["---", *["---:"] * (len(columns) - 1)]
    return "\n".join(f"| {' | '.join(line)} |" for line in (columns, rule, *rows))


if __name__ == "__main__":
    print(report())
