"""A plan as a workbook whose formulas are the plan's own, so that changed inputs flow through."""

import io
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial

from xlsxwriter import Workbook
from xlsxwriter.utility import xl_col_to_name

from sixnd.formula import Expr, Figure, depending_on, feeding
from sixnd.planner.results.phases import PhasedPlan
from sixnd.planner.results.plan import TOPICS, Plan
from sixnd.planner.results.resized import Resized
from sixnd.site.allocation import unit_name
from sixnd.units import BYTES, COUNT, DAYS, HOURS, HOURS_PER_DAY, SHARE, USD, WHOLE
from sixnd.views.reports.cell_units import unit_label
from sixnd.views.reports.cells import Page
from sixnd.views.reports.predictions import (
    AGREES,
    DOES_NOT_FIT,
    bounds_of,
    carried_formula,
    status_formula,
    write_bounds,
    write_sizes,
)
from sixnd.views.results import phases
from sixnd.views.results import plan as plan_view

_WIDTHS = (42, 22, 24, 28, 10, 70)
_COLUMNS = ("Value", "Unit", "Cell name", "Origin", "Source")
_SCHEDULE = ("Work", "Speed", "Cluster", "Failures", "Schedule", "Memory")
_COST = ("Cost", "Site")
_ANSWERS = (
    *("days", "days_p90", "nodes", "spare_nodes", "facility_kw"),
    *("rental_usd", "invoice_usd", "allocation", "capex_usd"),
)
_LEVERS = ("examples", "epochs", "tokens", "gpus", "goodput", "price_per_gpu_hour")
_OF_A_SITE = ("nodes", "spare_nodes", "facility_kw", "capex_usd")
_HOW_TO_USE = (
    "Change the yellow cells; all else follows, in dollars. P10 and P90 keep the proportions that "
    "were simulated for the plan."
)
# Solved in Python, and as easily in a spreadsheet.
_FORMULAS = {"spare_deviations": "NORMSINV({}spare_confidence)"}


def workbook(plan: Plan, resized: Resized) -> bytes:
    return _written(partial(_single, plan=plan, resized=resized))


def phased_workbook(phased: PhasedPlan) -> bytes:
    return _written(partial(_phased, phased=phased))


def _written(write: Callable[[Workbook], None]) -> bytes:
    output = io.BytesIO()
    with Workbook(output, {"in_memory": True}) as book:
        write(book)
    return output.getvalue()


def _own_name(figure: Figure, prefix: str = "") -> str:
    return prefix + figure.name


def _single(book: Workbook, plan: Plan, resized: Resized) -> None:
    figures = {figure.name: figure for figure in plan.figures}
    levers = (*_LEVERS, plan.scenario.speed_name, "electricity_price")
    main = [figures[name] for name in levers if name in figures]
    others = [figure for figure in plan.figures if figure not in main]
    left_out = _OF_A_SITE if plan.job.is_fine_tune else ()
    answers = [figures[name] for name in _ANSWERS if name in figures and name not in left_out]
    carried = {name: carried_formula(name) for name in resized.carried}
    inputs = _inputs_among(plan.figures, carried)

    page = Page(book, "Inputs", plan.name or f"Training {plan.work.model}", _WIDTHS)
    schedule = Page(book, "Schedule", "Schedule", _WIDTHS)
    _trade_off(book, plan, resized, answers)
    cost = Page(book, "Cost", "Cost and power", _WIDTHS)
    materials = _bill_of_materials(book, plan, figures)
    predictions = Page(book, "Predictions", "Predictions by cluster size", (30, *[21] * 24))
    write_sizes(predictions, plan, resized, answers)
    changed = write_bounds(predictions, bounds_of(plan, resized))

    fits = AGREES if plan.memory.fits else DOES_NOT_FIT
    page.status(status_formula(changed, plan), AGREES, fits)
    page.line(f"As planned: {plan_view.headline(plan)}")
    page.line(_HOW_TO_USE, style="quiet")
    page.heading("The answer", *_COLUMNS[:2], "", "", "")
    for figure in answers:
        page.text(0, figure.label)
        page.number(1, figure.value, figure.unit, figure.name, "total")
        page.text(2, unit_label(figure), "quiet")
        page.row += 1
    page.heading("Main inputs (type over any)", *_COLUMNS)
    for figure in main:
        page.figure(figure, _own_name, "input", carried.get(figure.name, ""))
        if figure.name == "gpus":
            page.offer(1, "gpus_by_size")
    _by_topic(page, [each for each in others if each in inputs], TOPICS, inputs)
    page.heading("Watch, as planned")
    for note in plan.notes:
        page.line(note)

    results = [figure for figure in others if figure not in inputs]
    for sheet, topics in ((schedule, _SCHEDULE), (cost, _COST), (materials, ("Fabric",))):
        _by_topic(sheet, results, topics, inputs, carried)


def _inputs_among(figures: Sequence[Figure], carried: Collection[str] = ()) -> set[Figure]:
    """Those that a user may set: no formula gives them, and some formula reads them."""
    read = {each for figure in figures for each in feeding([figure]) if each is not figure}
    return {
        each
        for each in read
        if not (each.definition or each.origin == "predicted")
        and each.name not in (*carried, *_FORMULAS)
    }


def _by_topic(
    page: Page,
    figures: Sequence[Figure],
    topics: Iterable[str],
    inputs: Collection[Figure],
    carried: Mapping[str, str] = {},
    prefix: str = "",
) -> None:
    for topic in topics:
        if rows := [figure for figure in figures if figure.topic == topic]:
            page.heading(topic, *_COLUMNS)
            for figure in rows:
                formula = carried.get(figure.name) or _FORMULAS.get(figure.name, "").format(prefix)
                style = "input" if figure in inputs else "text"
                page.figure(figure, partial(_own_name, prefix=prefix), style, formula)


def _trade_off(book: Workbook, plan: Plan, resized: Resized, answers: Sequence[Figure]) -> None:
    """A column for each cluster size, with its own copy of every formula that the size touches."""
    figures = {figure.name: figure for figure in plan.figures}
    shown = {size.gpus for size in plan.sizes}
    sizes = [(row, size) for row, size in enumerate(resized.sizes, 1) if size.gpus in shown]
    leading = [figures["gpus"], *answers, figures["mfu"], figures["goodput"]]
    moved = depending_on(plan.figures, {"gpus", *resized.carried})
    rows = [*leading, *(each for each in feeding(leading) if each in moved and each not in leading)]

    title = "Days and cost against cluster size"
    page = Page(book, "GPU trade-off", title, (52, *[16] * len(sizes)))
    page.words(0, "status", AGREES if plan.memory.fits else DOES_NOT_FIT)
    page.row += 1
    page.line("Each size has its own predicted speed, and follows the other inputs.", style="quiet")
    page.heading("Size", *[""] * len(sizes))
    first_row = page.row
    row_of = {figure.name: page.row + offset for offset, figure in enumerate(rows)}
    for figure in rows:
        unit = unit_label(figure)
        page.text(
            0, figure.label if unit.lower() in figure.label.lower() else f"{figure.label}, {unit}"
        )
        for column, (row, size) in enumerate(sizes, 1):
            cell, predicted = (
                partial(_cell_in, column, row_of),
                carried_formula(figure.name, str(row)),
            )
            if figure.name == plan.scenario.speed_name and figure.name in resized.carried:
                # A speed that is typed over the predicted one carries across in proportion.
                formula = f"{predicted}*{figure.name}/{carried_formula(figure.name)}"
            elif figure.name in ("gpus", *resized.carried):
                formula = predicted
            elif figure.definition and figure.name == "goodput":
                formula = _scaled_goodput(figure.definition, cell)
            elif figure.definition and figure in moved:
                formula = figure.definition.in_spreadsheet(cell)
            else:
                formula = figure.name
            style = "total" if figure in leading else "quiet"
            if figure in answers and figure.name in size.unlike:
                page.text(column, "plan again", "unit")
            else:
                page.number(column, size.figures[figure.name], figure.unit, formula, style)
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
    details = [
        Page(book, f"Phase {number}", row.phase, _WIDTHS)
        for number, row in enumerate(phased.grant, 1)
    ]
    bounds = [
        bound
        for number, plan in enumerate(phased.phases, 1)
        for bound in bounds_of(plan, None, f"phase_{number}_")
    ]
    changed = (
        write_bounds(Page(book, "Predictions", "What the speeds rest on", _WIDTHS), bounds)
        if bounds
        else '""'
    )
    page.status(status_formula(changed), AGREES, AGREES)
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

        inputs = _inputs_among(plan.figures)
        _by_topic(details[number - 1], plan.figures, TOPICS, inputs, prefix=own)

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
