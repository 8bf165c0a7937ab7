"""A plan as a workbook whose formulas are the plan's own, so that changed inputs flow through."""

import io
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial

from xlsxwriter import Workbook
from xlsxwriter.utility import xl_col_to_name

from sixnd.formula import Expr, Figure, depending_on, feeding, recalculate
from sixnd.planner.results.phases import PhasedPlan
from sixnd.planner.results.plan import TOPICS, Plan
from sixnd.site.allocation import unit_name
from sixnd.units import BYTES, COUNT, DAYS, HOURS, HOURS_PER_DAY, RATIO, SHARE, USD, WHOLE
from sixnd.views.reports.cells import Page, unit_label
from sixnd.views.results import phases
from sixnd.views.results import plan as plan_view

_WIDTHS = (42, 22, 12, 28, 10, 70)
_COLUMNS = ("Value", "Unit", "Cell name", "Origin", "Source")
_SHEETS = {
    "Schedule": ("Work", "Speed", "Cluster", "Failures", "Schedule", "Memory"),
    "Cost": ("Cost", "Site"),
}
_ANSWERS = (
    *("days", "days_p90", "nodes", "spare_nodes", "facility_kw"),
    *("rental_usd", "invoice_usd", "allocation", "capex_usd"),
)
_HOW_TO_USE = (
    "Change the yellow cells; all else follows. The speed per GPU stays as it is, so plan again "
    "to predict it for another model or a very different cluster."
)


def workbook(result: Plan | PhasedPlan) -> bytes:
    output = io.BytesIO()
    with Workbook(output, {"in_memory": True}) as book:
        if isinstance(result, PhasedPlan):
            _phased(book, result)
        else:
            _single(book, result)
    return output.getvalue()


def _own_name(figure: Figure, prefix: str = "") -> str:
    return prefix + figure.name


def _single(book: Workbook, plan: Plan) -> None:
    figures = {figure.name: figure for figure in plan.figures}
    speed = plan.scenario.speed_name
    levers = ("tokens", "gpus", speed, "goodput", "price_per_gpu_hour", "electricity_price")
    main = [figures[name] for name in levers if name in figures]
    others = [figure for figure in plan.figures if figure not in main]

    page = Page(book, "Inputs", plan.name or f"Training {plan.work.model}", _WIDTHS)
    page.line(f"As planned: {plan_view.headline(plan)}")
    page.line(_HOW_TO_USE, style="quiet")
    page.heading("The answer", *_COLUMNS[:2], "", "", "")
    for figure in (figures[name] for name in _ANSWERS if name in figures):
        page.text(0, figure.label)
        page.number(1, figure.value, figure.unit, figure.name, "total")
        page.text(2, unit_label(figure.unit), "quiet")
        page.row += 1
    page.heading("Main inputs (type over any)", *_COLUMNS)
    for figure in main:
        page.figure(figure, _own_name, "input")
    _by_topic(page, [each for each in others if not each.definition], TOPICS, _own_name)
    page.heading("Watch")
    for note in plan.notes:
        page.line(note)

    computed = [figure for figure in others if figure.definition]
    _by_topic(Page(book, "Schedule", "Schedule", _WIDTHS), computed, _SHEETS["Schedule"], _own_name)
    _trade_off(book, plan, figures)
    _by_topic(Page(book, "Cost", "Cost and power", _WIDTHS), computed, _SHEETS["Cost"], _own_name)
    _by_topic(_bill_of_materials(book, plan, figures), computed, ("Fabric",), _own_name)


def _by_topic(
    page: Page, figures: Sequence[Figure], topics: Iterable[str], name: Callable[[Figure], str]
) -> None:
    for topic in topics:
        if rows := [figure for figure in figures if figure.topic == topic]:
            page.heading(topic, *_COLUMNS)
            for figure in rows:
                page.figure(figure, name, "text" if figure.definition else "input")


def _trade_off(book: Workbook, plan: Plan, figures: dict[str, Figure]) -> None:
    """A column for each cluster size, with its own copy of every formula that the size touches."""
    sizes = plan.sizes
    speed = figures[plan.scenario.speed_name]
    answers = [figures[name] for name in (*_ANSWERS, "goodput") if name in figures]
    moved = depending_on(plan.figures, {"gpus", speed.name})
    working = [each for each in feeding(answers) if each in moved and each not in answers]
    rows = [figures["gpus"], speed, *answers, *(each for each in working if each.definition)]

    page = Page(
        book, "GPU trade-off", "Days and cost against cluster size", (42, *[16] * len(sizes))
    )
    page.line(
        "Each size's speed per GPU is relative to the plan's, as predicted with its own layout.",
        style="quiet",
    )
    page.heading("Size", *[""] * len(sizes))
    first_row = page.row
    page.text(0, "Speed per GPU, relative")
    relative = [size.mfu / plan.speed.mfu for size in sizes]
    relative_cells = [
        page.number(column, ratio, RATIO, style="input") for column, ratio in enumerate(relative, 1)
    ]
    page.row += 1
    row_of = {figure.name: page.row + offset for offset, figure in enumerate(rows)}
    columns = [
        recalculate(plan.figures, {"gpus": size.gpus, speed.name: speed.value * ratio})
        for size, ratio in zip(sizes, relative, strict=True)
    ]
    for figure in rows:
        unit = unit_label(figure.unit)
        page.text(0, f"{figure.label}, {unit}" if unit else figure.label)
        for column, values in enumerate(columns, 1):
            cell = partial(_cell_in, column, row_of)

            if figure.name == "gpus":
                formula = f"ROUND(gpus*{values['gpus'] / figure.value!r},0)"
            elif figure is speed:
                formula = f"{speed.name}*{relative_cells[column - 1]}"
            elif figure.definition and figure.name == "goodput":
                formula = _scaled_goodput(figure.definition, cell)
            elif figure.definition and figure in moved:
                formula = figure.definition.in_spreadsheet(cell)
            else:
                formula = figure.name
            style = "total" if figure in answers or figure.name == "gpus" else "quiet"
            page.number(column, values[figure.name], figure.unit, formula, style)
        page.row += 1

    chart = book.add_chart({"type": "column"})
    chart.add_series(
        {
            "categories": page.span(row_of["gpus"], len(sizes)),
            "values": page.span(row_of["days"], len(sizes)),
            "data_labels": {"value": True},
        }
    )
    chart.set_title({"name": "Days by number of GPUs"})
    chart.set_legend({"none": True})
    page.add_chart(f"{xl_col_to_name(len(sizes) + 2)}{first_row}", chart)


def _cell_in(column: int, row_of: Mapping[str, int], figure: Figure) -> str:
    """The column's own copy of a figure if it has one, else the plan's."""
    if figure.name not in row_of:
        return figure.name
    return f"{xl_col_to_name(column)}{row_of[figure.name] + 1}"


def _scaled_goodput(goodput: Expr, cell: Callable[[Figure], str]) -> str:
    """The formula at this size, scaled so that a goodput typed over the plan's carries across."""
    here, planned = (goodput.in_spreadsheet(name) for name in (cell, _own_name))
    return f"MIN(1,goodput*({here})/({planned}))"


def _bill_of_materials(book: Workbook, plan: Plan, figures: dict[str, Figure]) -> Page:
    page = Page(book, "Bill of materials", "Bill of materials", (42, 22, 16, 28, 10, 70))
    page.heading("Item", "Count", "Each", "Cost", numeric=3)

    def line(label: str, count: tuple[float, str], each: tuple[float, str]) -> None:
        page.text(0, label)
        cells = page.number(1, count[0], WHOLE, count[1]), page.number(2, each[0], USD, each[1])
        page.number(3, count[0] * each[0], USD, "*".join(cells))
        page.row += 1

    def live(name: str) -> tuple[float, str]:
        return figures[name].value, name

    if "servers_usd" in figures:
        servers = plan.cluster.nodes + plan.cluster.spare_nodes
        each = figures["servers_usd"].value / servers
        line(
            f"Servers of {plan.cluster.gpu_name}, with spares",
            (servers, "nodes+spare_nodes"),
            (each, "servers_usd/(nodes+spare_nodes)"),
        )
    for item in plan.fabric.items:
        line(item.name, live(item.count_figure), live(item.price_figure))
    if "storage_capex_usd" in figures:
        line("Storage", (1, ""), live("storage_capex_usd"))
    if "capex_usd" in figures:
        page.text(0, "Capital", "total")
        page.number(3, figures["capex_usd"].value, USD, "capex_usd", "total")
        page.row += 1
    return page


def _phased(book: Workbook, phased: PhasedPlan) -> None:
    """A sheet for each phase, with cell names such as phase_2_tokens, and the totals in front."""
    page = Page(book, "Request", phased.name or "Compute request", (30, *[16] * 8, 22))
    page.line(f"As planned: {phases.headline(phased)}")
    page.line(_HOW_TO_USE, style="quiet")
    page.heading(
        "Phase",
        "Runs",
        "Nodes",
        "Hours per run",
        "Node-hours",
        "GPU-hours",
        "Days",
        "Storage",
        "Rent",
        *([f"Request, {unit_name(unit)}"] if (unit := phased.totals.allocation_unit) else []),
    )
    first = page.row + 1
    for number, (row, plan) in enumerate(zip(phased.grant, phased.phases, strict=True), 1):
        own = f"phase_{number}_"
        page.text(0, row.phase)
        runs = page.number(1, row.runs, WHOLE, style="input")
        nodes = page.number(2, row.nodes, WHOLE, f"{own}nodes")
        hours = page.number(3, row.hours_per_run, HOURS, f"{own}days*{HOURS_PER_DAY}")
        page.number(4, row.node_hours, HOURS, f"{runs}*{nodes}*{hours}")
        page.number(5, row.gpu_hours, HOURS, f"{runs}*{own}gpu_hours")
        waves = f"ROUNDUP({runs}/{row.at_once},0)"
        page.number(6, row.waves * plan.schedule.days, DAYS, f"{waves}*{own}days")
        stored = f"{runs}*{own}checkpoint_bytes*{own}checkpoints_kept"
        page.number(7, row.storage_bytes, BYTES, stored)
        if row.rental_usd is not None:
            page.number(8, row.rental_usd, USD, f"{runs}*{own}rental_usd")
        if unit and row.allocation:
            page.number(9, row.allocation, COUNT, f"{runs}*{own}allocation")
        page.row += 1

        detail = Page(book, f"Phase {number}", row.phase, _WIDTHS)
        _by_topic(detail, plan.figures, TOPICS, partial(_own_name, prefix=own))

    last, totals = page.row, phased.totals
    page.text(0, "Margin")
    page.number(1, totals.margin, SHARE, style="input")
    page.name_cell(1, "margin")
    page.row += 1
    page.text(0, "Total, with the margin", "total")
    summed = {
        "node_hours": HOURS,
        "gpu_hours": HOURS,
        "days": DAYS,
        "storage_bytes": BYTES,
        "rental_usd": USD,
        "allocation": COUNT,
    }
    for column, (name, kind) in enumerate(summed.items(), 4):
        if (value := getattr(totals, name)) is not None:
            letter = xl_col_to_name(column)
            formula = f"SUM({letter}{first}:{letter}{last})*(1+margin)"
            page.number(column, value, kind, formula, "total")
            page.name_cell(column, name)
