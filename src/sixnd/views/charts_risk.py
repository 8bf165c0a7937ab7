"""The pictures of how sure a plan is: what moves it, and how past predictions fared."""

from collections.abc import Callable, Sequence

from sixnd.planner.result import Plan
from sixnd.units import DAYS, USD
from sixnd.views.charts_style import (
    ACCENT,
    DOLLARS,
    QUIET,
    SECOND,
    Chart,
    Spec,
    axis,
    figure,
    hover,
    time_unit,
    upright,
)


def swings(plan: Plan) -> list[Chart]:
    """Needs the study of the subject "sensitivity"."""
    unit, per_day = time_unit(plan.schedule.days)
    days = [(each.days_at_low, each.days_at_high) for each in plan.sensitivity]
    charts = [_tornado(plan, "time", plan.schedule.days, days, DAYS.show, axis(unit), per_day)]
    if rent := plan.cost.rental_usd:
        rents = [
            (each.rental_usd_at_low or 0, each.rental_usd_at_high or 0) for each in plan.sensitivity
        ]
        charts.append(_tornado(plan, "rent", rent, rents, USD.show, axis(**DOLLARS)))
    return [chart for chart in charts if chart]


def _tornado(
    plan: Plan,
    what: str,
    expected: float,
    ends: Sequence[tuple[float, float]],
    show: Callable[[float], str],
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
        | hover([f"At {(swing.low, swing.high)[side]}: {show(to[side])}" for swing, to in rows])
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
