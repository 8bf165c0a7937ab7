"""What all charts share. Colours are CSS variables, which static/charts.js looks up as it draws."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from typing import Any, TypeAlias

from sixnd.units import HOURS_PER_DAY, SECONDS_PER_DAY, USD, shown_currency

Spec: TypeAlias = dict[str, Any]

INK, QUIET, RULE, PAPER = "var(--ink)", "var(--quiet)", "var(--rule)", "var(--paper)"
ACCENT, TINT, SECOND, ALERT = "var(--accent)", "var(--tint)", "var(--second)", "var(--alert)"
BAND = "var(--band)"
SERIES = tuple(f"var(--series-{number})" for number in range(1, 9))
_TICKS = 5
_ROUND_STEPS = (1, 2, 5, 10)


@dataclass(frozen=True)
class Chart:
    """`figure` is Plotly's JSON. The caption says in words what the picture shows."""

    key: str
    title: str
    caption: str
    figure: Spec
    legend: Sequence[tuple[str, str]] = ()  # label and colour


def figure(traces: Sequence[Spec], x: Spec, y: Spec, *marks: Spec, **layout: Any) -> Spec:
    return {
        "data": traces,
        "layout": {
            "xaxis": {"showgrid": False, "showline": True} | x,
            "yaxis": y,
            "shapes": [mark["shape"] for mark in marks],
            "annotations": [mark["annotation"] for mark in marks if "annotation" in mark],
            "font": {"color": QUIET},
            "hoverlabel": {"bgcolor": INK, "bordercolor": INK, "font": {"color": PAPER}},
            "hovermode": "closest",
            "paper_bgcolor": "rgba(0,0,0,0)",
            "plot_bgcolor": "rgba(0,0,0,0)",
            "margin": {"l": 8, "r": 16, "t": 22, "b": 8},
            "showlegend": False,
            "dragmode": False,
        }
        | layout,
    }


def axis(title: str = "", **settings: Any) -> Spec:
    return {
        "title": {"text": title, "standoff": 8},
        "automargin": True,
        "fixedrange": True,
        "zeroline": False,
        "gridcolor": RULE,
        "linecolor": RULE,
        "ticklabelstandoff": 5,
    } | settings


def money_axis(amounts: Sequence[float], **settings: Any) -> Spec:
    """For amounts in dollars, with ticks that are round in the currency shown."""
    usd = shown_currency().usd
    least_gap = max(*amounts, 0.01) / usd / _TICKS
    decade = 10.0 ** math.floor(math.log10(least_gap))
    gap = next(step * decade for step in _ROUND_STEPS if step * decade >= least_gap)
    values = [gap * number * usd for number in range(_TICKS + 2)]
    texts = [USD.show(value).removesuffix(".00") for value in values]
    return axis(tickvals=values, ticktext=texts, **{"rangemode": "tozero"} | settings)


def time_unit(days: float) -> tuple[str, float]:
    """The name of a unit that suits this long a time, and how many of it make a day."""
    if days * HOURS_PER_DAY < 2:
        return "Minutes", SECONDS_PER_DAY / 60
    return ("Days", 1) if days >= 2 else ("Hours", HOURS_PER_DAY)


def hover(texts: Sequence[str]) -> Spec:
    return {"hovertext": list(map(literal, texts)), "hoverinfo": "text"}


def literal(text: str) -> str:
    """Plotly reads some HTML in its labels, links among it."""
    return escape(text, quote=False)


def line(x: Sequence[Any], y: Sequence[float], colour: str, **trace: Any) -> Spec:
    style = {"line": {"color": colour, "width": 2}, "marker": {"color": colour, "size": 6}}
    return {"type": "scatter", "mode": "lines", "x": x, "y": y, "hoverinfo": "skip"} | style | trace


def band(x: Sequence[Any], low: Sequence[float], high: Sequence[float]) -> Spec:
    outline = [*x, *reversed(x)], [*low, *reversed(high)]
    return line(*outline, BAND, fill="toself", fillcolor=BAND, line={"width": 0})


def spot(x: Any, y: float, label: str, side: str = "top right") -> Spec:
    """The plan's own place on a curve."""
    return line(
        [x],
        [y],
        ACCENT,
        mode="markers+text",
        marker={"color": ACCENT, "size": 13, "line": {"color": PAPER, "width": 2}},
        text=[label],
        textposition=side,
        textfont={"color": INK, "weight": 600},
        cliponaxis=False,
    )


def ranked_bars(labels: Sequence[str], values: Sequence[float], texts: Sequence[str]) -> Spec:
    """Thin bars from the left, the first in full colour, each under its label and its text."""
    rows = list(range(len(labels)))
    colours = [TINT if row else ACCENT for row in rows]
    bars = {"type": "bar", "orientation": "h", "x": values, "y": rows, "width": 0.2}
    bars |= {"offset": 0.02, "hoverinfo": "skip", "marker": {"color": colours, "cornerradius": 2}}
    words = [
        {"xref": "paper", "x": x, "xanchor": side, "y": row, "yanchor": "bottom", "yshift": 0}
        | {"text": literal(text), "showarrow": False, "borderpad": 0, "font": {"color": colour}}
        for x, side, colour, column in ((0, "left", QUIET, labels), (1, "right", INK, texts))
        for row, text in enumerate(column)
    ]
    down = axis(visible=False, range=[max(len(rows), 6) - 0.7, -0.75])
    across = axis(visible=False, range=[0, max(values)])
    margin = {"l": 0, "r": 0, "t": 6, "b": 0}
    return figure([bars], across, down, margin=margin, annotations=words)


def level(y: float) -> Spec:
    """A limit across the chart. A curve may run anywhere along it, so the legend names it."""
    return {"shape": _dashed(ALERT) | {"xref": "paper", "x0": 0, "x1": 1, "y0": y, "y1": y}}


def upright(x: Any, label: str, colour: str = ALERT) -> Spec:
    """A line up the chart, labelled above it."""
    above = {"yref": "paper", "y": 1, "yanchor": "bottom", "x": x, "showarrow": False}
    return {
        "shape": _dashed(colour) | {"yref": "paper", "y0": 0, "y1": 1, "x0": x, "x1": x},
        "annotation": above | {"text": label, "font": {"color": colour}},
    }


def _dashed(colour: str) -> Spec:
    return {"type": "line", "line": {"color": colour, "width": 1.25, "dash": "4px,3px"}}
