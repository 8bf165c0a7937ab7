"""A sweep as a table, for reading or for a spreadsheet."""

from dataclasses import dataclass
from operator import attrgetter
from typing import Any

from sixnd.messages import Message
from sixnd.planner.results.plan import Plan
from sixnd.planner.results.sweep import Sweep, SweepPoint
from sixnd.records import plain
from sixnd.scenario.inputs import INPUTS
from sixnd.site.rent import over_limit
from sixnd.units import (
    COUNT,
    DAYS,
    FLOPS,
    GPU_BYTES,
    KW,
    SHARE,
    USD,
    WHOLE,
    Currency,
    shown_in,
    three_digits,
)
from sixnd.views.render.document import Document, Paragraph, Section, Table, notes_section
from sixnd.views.render.wording import DASH, Show, or_dash
from sixnd.views.results.plan import broken_limits


@dataclass(frozen=True)
class _Column:
    heading: str
    path: str
    show: Show
    always: bool = False  # else only where the plans differ in it

    def of(self, plan: Plan) -> Any:
        section, _, name = self.path.partition(".")
        return getattr(getattr(plan, section), name, None)


_COLUMNS = (
    _Column("Size", "work.params", COUNT.show),
    _Column("Tokens", "work.tokens", COUNT.show),
    _Column("FLOPs", "work.flops", FLOPS.show),
    _Column("GPUs", "cluster.gpus", WHOLE.show, always=True),
    _Column("MFU", "speed.mfu", SHARE.show, always=True),
    _Column("Goodput", "reliability.goodput", SHARE.show),
    _Column("Days", "schedule.days", three_digits, always=True),
    _Column("P90", "schedule.days_p90", three_digits),
    _Column("Power", "power.facility_kw", KW.show),
    _Column("Price", "cost.price_per_gpu_hour", USD.show),
    _Column("Invoice", "cost.invoice_usd", USD.show, always=True),
    _Column("Capital", "cost.capex_usd", USD.show),
)
_TIME = _Column("Time", "schedule.days", DAYS.show)
_NOT_FOR_FINE_TUNES = ("FLOPs", "MFU", "Goodput", "P90", "Power", "Capital")
_MOST_COLUMNS = 11  # on one screen; the CSV has them all
_DROPPED_FIRST = ("Goodput", "Power", "P90", "Capital", "Price", "FLOPs")
_UNLIKE_PURCHASES = Message(
    "Purchase prices are rough, and come from different sources and dates for each GPU. "
    "Compare capital only with quotes ({--node-price})."
)
_AT_LIST_PRICES = Message(
    "The invoice is at dated list prices, with spares and storage. Enter quotes with "
    "{--price-per-gpu-hour}."
)
_CSV_PATHS = (
    *("cluster.gpu", "work.model", "cluster.nodes", "cluster.spare_nodes"),
    *(column.path.replace("invoice", "rental") for column in _COLUMNS),
    *("speed.tokens_per_s_per_gpu", "schedule.days_p10", "schedule.gpu_hours", "power.energy_mwh"),
    *("power.carbon_tonnes", "cost.servers_usd", "cost.electricity_usd", "memory.fits"),
    *("cost.invoice_usd", "cost.storage_usd", "cost.billed_days", "cost.invoice_usd_p90"),
)


def describe(sweep: Sweep) -> Document:
    currencies = {plan.scenario.money for plan in sweep.plans}
    with shown_in(currencies.pop() if len(currencies) == 1 else Currency()):
        return _describe(sweep)


def _describe(sweep: Sweep) -> Document:
    columns = [
        column
        for column in _COLUMNS
        if not _repeats(column.path, sweep)
        and (column.always or len({column.of(plan) for plan in sweep.plans}) > 1)
    ]
    if {"region", "carbon_intensity"}.intersection(sweep.varied):
        columns.append(_Column("t CO2e", "power.carbon_tonnes", COUNT.show))
    if all(plan.job.is_fine_tune for plan in sweep.plans):
        columns = [each for each in columns if each.heading not in _NOT_FOR_FINE_TUNES]
        columns = [_TIME if each.heading == "Days" else each for each in columns]
        columns.append(_Column("Peak memory", "memory.peak_bytes", GPU_BYTES.show))
    if any(plan.allocation for plan in sweep.plans):
        columns.append(_Column("Node-hours", "allocation.node_hours", COUNT.show))
    columns = _fitting([*columns, *_loss_column(sweep)], _MOST_COLUMNS - len(sweep.varied))
    cells = [[*_labels(point), *_cells(sweep.plan_at(point), columns)] for point in sweep.points]
    headings = [*(INPUTS[name].label for name in sweep.varied), *(each.heading for each in columns)]
    cheapest = sweep.cheapest
    marked = sweep.points.index(cheapest) if cheapest else None
    parts: list[Table | Paragraph] = [Table(headings, cells, "l" * len(sweep.varied), marked)]
    if cheapest:
        parts.append(Paragraph(f"The lowest invoice: {', '.join(_labels(cheapest))}."))
    if any(plan.cost.invoice_usd and not plan.scenario.given_price for plan in sweep.plans):
        parts.append(Paragraph(_AT_LIST_PRICES, quiet=True))
    shows_capital = any(column.heading == "Capital" for column in columns)
    if (
        shows_capital
        and "gpu" in sweep.varied
        and not {"gpu_price", "node_price"} & {*sweep.plans[0].inputs}
    ):
        parts.append(Paragraph(_UNLIKE_PURCHASES, quiet=True))
    watch = [
        f"{', '.join(_labels(point))}: {warning}"
        for point in sweep.points
        if (
            warning := _warning(plan)
            if (plan := sweep.plan_at(point))
            else _first_line(point.error)
        )
    ]
    return [Section("", parts), *notes_section(watch)]


def rows(sweep: Sweep) -> list[dict[str, Any]]:
    """A row for each point. Headings are the JSON keys."""
    paths = [path for path in _CSV_PATHS if not _repeats(path, sweep)]

    def figures(plan: Plan | None) -> dict[str, Any]:
        return {path: attrgetter(path)(plan) if plan else None for path in paths}

    return [
        {**point.values, **figures(sweep.plan_at(point)), "error": plain(point.error)}
        for point in sweep.points
    ]


def _loss_column(sweep: Sweep) -> list[_Column]:
    """Where the work differs, and one law judges it all."""
    scalings = [plan.scaling for plan in sweep.plans if plan.scaling and plan.scaling.loss]
    is_comparable = len(scalings) == len(sweep.plans) and len({each.law for each in scalings}) == 1
    differs = len({each.loss for each in scalings}) > 1
    return [_Column("Loss", "scaling.loss", "{:.3f}".format)] if is_comparable and differs else []


def _fitting(columns: list[_Column], most: int) -> list[_Column]:
    spare = [
        heading for heading in _DROPPED_FIRST if any(each.heading == heading for each in columns)
    ]
    dropped = spare[: max(0, len(columns) - most)]
    return [column for column in columns if column.heading not in dropped]


def _repeats(path: str, sweep: Sweep) -> bool:
    """Whether a result is a varied input again. The input `days` is only a deadline."""
    return path != "schedule.days" and path.partition(".")[2] in sweep.varied


def _labels(point: SweepPoint) -> list[str]:
    return [INPUTS[name].shown(value) for name, value in point.values.items()]


def _cells(plan: Plan | None, columns: list[_Column]) -> list[str]:
    return [or_dash(each.of(plan), each.show) if plan else DASH for each in columns]


def _first_line(error: str | None) -> str | None:
    """The cause, without the list of remedies."""
    return error.partition("\n")[0] if error and error.count("\n") > 1 else error


def _warning(plan: Plan) -> str | None:
    if not plan.memory.fits:
        return "the model's state does not fit this cluster."
    if too_large := next(over_limit(plan.scenario, plan.cluster.gpus, plan.job.machine), None):
        return too_large
    broken = broken_limits(plan.verdict) if plan.verdict else []
    return " and ".join(broken) + "." if broken else None
