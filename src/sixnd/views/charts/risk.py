"""The pictures of how sure a plan is: what moves it, and how past predictions fared."""

from collections.abc import Sequence
from operator import attrgetter

from sixnd.planner.results.plan import Plan, Sensitivity
from sixnd.units import DAYS, USD
from sixnd.validation.results import ScoredRun, Validation
from sixnd.views.charts.style import (
    ACCENT,
    QUIET,
    SECOND,
    TINT,
    Chart,
    Spec,
    axis,
    figure,
    hover,
    line,
    money_axis,
    time_unit,
    upright,
)
from sixnd.views.render.wording import Show


def swings(plan: Plan) -> list[Chart]:
    """Needs the study of the subject "sensitivity"."""
    unit, per_day = time_unit(plan.schedule.days)
    days = [(each.days_at_low, each.days_at_high) for each in plan.sensitivity]
    charts = [_tornado(plan, "time", plan.schedule.days, days, DAYS.show, axis(unit), per_day)]
    if rent := plan.cost.rental_usd:
        rents = [
            (each.rental_usd_at_low or 0, each.rental_usd_at_high or 0) for each in plan.sensitivity
        ]
        dollars = money_axis([rent, *map(max, rents)], rangemode="normal")
        charts.append(_tornado(plan, "rent", rent, rents, USD.show, dollars))
    return [chart for chart in charts if chart]


def accuracy(record: Validation, plan: Plan) -> list[Chart]:
    """Each published run as a dot, with those on the plan's accelerator picked out."""
    own = [run for run in record.points if run.gpu == plan.cluster.gpu]
    others = [run for run in record.points if run.gpu != plan.cluster.gpu]
    groups = [("Other accelerators", TINT, others), (plan.cluster.gpu_name, ACCENT, own)]
    legend = [(label, colour) for label, colour, runs in reversed(groups) if runs]

    def dots(x: str, y: str) -> list[Spec]:
        return [
            line(list(map(attrgetter(x), runs)), list(map(attrgetter(y), runs)), colour)
            | {"mode": "markers", "marker": {"color": colour, "size": 5, "opacity": 0.7}}
            | hover(list(map(_about, runs)))
            for _, colour, runs in groups
        ]

    speeds = [run.predicted.tokens_per_s_per_gpu for run in record.points]
    ends = [min(speeds), max(speeds)]
    exact = line(ends, ends, QUIET, line={"color": QUIET, "width": 1})
    decades = {"type": "log", "dtick": 1, "tickformat": "~s"}
    against = figure(
        [*dots("measured.tokens_per_s_per_gpu", "predicted.tokens_per_s_per_gpu"), exact],
        axis("Measured tokens/s per GPU", **decades),
        axis("Predicted", **decades),
    )
    by_size = figure(
        dots("gpus", "speed_error"),
        axis("GPUs", **decades),
        axis("Error", tickformat="+.0%", zeroline=True, zerolinecolor=QUIET),
    )
    on_line = "Each dot is a published run. One on the line was predicted exactly."
    too_fast = "Above zero, the prediction was faster than the run."
    return [
        Chart("accuracy", "Predicted against measured speed", on_line, against, legend),
        Chart("error", "Error against cluster size", too_fast, by_size, legend),
    ]


def _about(run: ScoredRun) -> str:
    return f"{run.model}, {run.gpus:,} x {run.gpu}: {run.speed_error:+.1%}"


def _ends(swing: Sensitivity) -> tuple[str, str]:
    return swing.low_shown, swing.high_shown


def _tornado(
    plan: Plan,
    what: str,
    expected: float,
    ends: Sequence[tuple[float, float]],
    show: Show,
    across: Spec,
    scale: float = 1,
) -> Chart | None:
    rows = [row for row in zip(plan.sensitivity, ends, strict=True) if len(set(row[1])) > 1]
    rows.sort(key=lambda row: min(row[1]) - max(row[1]))
    if not rows:
        return None
    legend = [("The input lower", SECOND), ("The input higher", ACCENT)]
    traces = [
        {
            "type": "bar",
            "orientation": "h",
            "base": expected * scale,
            "x": [(values[side] - expected) * scale for _, values in rows],
            "y": [swing.label for swing, _ in rows],
            "marker": {"color": colour},
        }
        | hover([f"At {_ends(swing)[side]}: {show(to[side])}" for swing, to in rows])
        for side, (_, colour) in enumerate(legend)
    ]
    return Chart(
        f"swing-{what}",
        f"What moves the {what}",
        "One input at a time, on this cluster, over the spans in the table below.",
        figure(
            traces,
            across | {"showgrid": True},
            axis(autorange="reversed", showgrid=False),
            upright(expected * scale, show(expected), QUIET),
            barmode="overlay",
            bargap=0.45,
        ),
        legend,
    )
