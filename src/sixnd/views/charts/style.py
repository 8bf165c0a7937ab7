"""What all charts share. Colours are CSS variables, which static/charts.js looks up as it draws."""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from typing import Any, TypeAlias

from sixnd.units import HOURS_PER_DAY

Spec: TypeAlias = dict[str, Any]

INK, QUIET, RULE, PAPER = "var(--ink)", "var(--quiet)", "var(--rule)", "var(--paper)"
ACCENT, TINT, SECOND, ALERT = "var(--accent)", "var(--tint)", "var(--second)", "var(--alert)"
BAND = "var(--band)"
SERIES = tuple(f"var(--series-{number})" for number in range(1, 9))
DOLLARS = {"tickprefix": "$", "exponentformat": "B"}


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
            "annotations": [mark["annotation"] for mark in marks if mark["annotation"]["text"]],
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


def time_unit(days: float) -> tuple[str, float]:
    """The name of a unit that suits this long a time, and how many of it make a day."""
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
    """A figure of bars from the left, the first in full colour, each with its text at its end."""
    rows = list(range(len(labels)))
    bars = {
        "type": "bar",
        "orientation": "h",
        "x": values,
        "y": rows,
        "text": texts,
        "textposition": "outside",
        "textfont": {"color": INK},
        "constraintext": "none",
        "cliponaxis": False,
        "hoverinfo": "skip",
        "marker": {"color": [TINT if row else ACCENT for row in rows], "cornerradius": 2},
    }
    names = axis(
        tickvals=rows,
        ticktext=list(map(literal, labels)),
        range=[max(len(rows), 4) - 0.5, -0.5],
        showgrid=False,
    )
    margin = {"l": 8, "r": 52, "t": 8, "b": 8}
    across = axis(visible=False, range=[0, max(values)])
    return figure([bars], across, names, margin=margin, bargap=0.35)


def level(y: float, label: str = "", side: str = "right") -> Spec:
    """A limit across the chart, labelled at one side."""
    return _mark(
        {"xref": "paper", "x0": 0, "x1": 1, "y0": y, "y1": y},
        {"xref": "paper", "x": int(side == "right"), "xanchor": side, "y": y, "text": label},
    )


def upright(x: Any, label: str, colour: str = ALERT) -> Spec:
    """A labelled line up the chart."""
    return _mark(
        {"yref": "paper", "y0": 0, "y1": 1, "x0": x, "x1": x},
        {"yref": "paper", "y": 1, "x": x, "text": label},
        colour,
    )


def _mark(ends: Spec, label: Spec, colour: str = ALERT) -> Spec:
    return {
        "shape": {"type": "line", "line": {"color": colour, "width": 1.25, "dash": "4px,3px"}}
        | ends,
        "annotation": {"showarrow": False, "yanchor": "bottom", "font": {"color": colour}} | label,
    }
