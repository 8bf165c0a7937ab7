"""What the run costs, rented or bought."""

from dataclasses import dataclass, field, fields

from sixnd.formula import Expr, Figure, Worksheet, ceil, if_above, larger
from sixnd.hardware.catalogue import PLACEHOLDER
from sixnd.hardware.machine import Machine
from sixnd.records import NOT_IN_JSON
from sixnd.scenario.inputs import Scenario
from sixnd.scenario.quote import TERMS
from sixnd.site import ownership
from sixnd.site.installed import billed_gpus
from sixnd.site.rent import price_notes
from sixnd.units import DAYS, DAYS_PER_MONTH, HOURS_PER_DAY, USD, unit_of

BYTES_PER_TOKEN = 4  # a stored token id
_BOOKED_IN_WEEKS_FROM_DAYS = 28

# The prices that a plan may use: what each is for, and the figure that says how much is bought.
_PRICES = {
    "price_per_gpu_hour": ("GPU-hour", "billed_gpus"),
    "price_per_node_hour": ("node-hour", "billed_gpus"),
    "price_per_node_month": ("node-month", "billed_gpus"),
    "storage_price": ("TB-month", "storage_tb"),
    "gpu_price": ("GPU", "billed_gpus"),
    "node_price": ("server", "nodes"),
    "switch_price": ("switch", "switches"),
    "optic_price": ("module", "optics"),
    "cable_price": ("cable", "switches"),
    "fibre_price": ("cable", "optical_cables"),
    "active_copper_price": ("cable", "active_cables"),
    "copper_price": ("cable", "copper_cables"),
    "storage_purchase_price": ("TB", "storage_tb"),
    "colocation_price": ("kW-month", "it_kw"),
    "electricity_price": ("kWh", "energy_mwh"),
}


@dataclass(frozen=True)
class PriceUsed:
    name: str
    label: str
    usd: float
    per: str
    origin: str
    source: str  # with its date
    placeholder: bool


@dataclass(frozen=True, kw_only=True)
class Cost:
    """A figure is None where a price or a power rating that it needs is unknown."""

    billed_gpus: int
    prices: tuple[PriceUsed, ...]
    currency: str  # what views show; every amount here is in dollars
    exchange_rate: float
    has_terms: bool = field(metadata=NOT_IN_JSON)  # by which the invoice is more than what is used
    notes: tuple[str, ...] = field(default=(), metadata=NOT_IN_JSON)

    # Rented
    price_per_gpu_hour: float | None
    rental_usd_per_hour: float | None
    rental_usd: float | None
    rental_usd_p10: float | None
    rental_usd_p50: float | None
    rental_usd_p90: float | None
    storage_tb: float | None
    storage_usd: float | None
    total_usd: float | None  # rental and storage
    reservation_days: float | None  # the term that covers P90
    reservation_usd: float | None

    # As billed
    billed_days: float | None
    billed_rent_usd: float | None  # GPUs, spares and fees: what a budget covers
    billed_rent_usd_p90: float | None
    invoice_usd: float | None  # GPUs, spares, storage and fees
    invoice_usd_p90: float | None
    overrun_usd: float | None  # what finishing at P90 adds
    idle_days: float | None  # paid for after the run has ended
    idle_usd: float | None
    due_at_signing_usd: float | None

    # Bought
    servers_usd: float | None
    fabric_usd: float | None
    storage_capex_usd: float | None
    other_capex_usd: float | None  # fabric and storage, or what facility_capex_ratio says
    capex_usd: float | None
    electricity_usd: float | None
    depreciation_usd_per_year: float | None
    interest_usd_per_year: float | None
    operations_usd_per_year: float | None
    colocation_usd_per_year: float | None
    fixed_usd_per_year: float | None
    owned_usd: float | None  # this run's share
    owned_usd_per_gpu_hour: float | None
    electricity_share: float | None  # of owned_usd
    break_even_utilization: float | None  # above 1 or None: buying never wins
    break_even_months: float | None


def cost(sheet: Worksheet, inputs: Scenario, machine: Machine) -> Cost:
    """Define `rental_usd`, `capex_usd` and the rest. Call it after finish, power and fabric."""
    invoice(sheet)
    if "energy_mwh" in sheet:
        electricity = sheet["energy_mwh"] * 1000 * sheet["electricity_price"]
        sheet.derive("electricity_usd", electricity, USD, "Electricity")
    ownership.capital(sheet, inputs, machine)
    if "capex_usd" in sheet and "electricity_usd" in sheet:
        ownership.cost_of_owning(sheet, inputs)
        if "total_usd" in sheet:
            ownership.break_even(sheet)

    figures = {figure.name: figure for figure in sheet}
    amounts = [each.name for each in fields(Cost) if each.type == float | None]
    return Cost(
        billed_gpus=billed_gpus(sheet).whole,
        prices=tuple(
            _price_used(figures[name], per)
            for name, (per, quantity) in _PRICES.items()
            if name in figures and figures[quantity].value and not _restates(figures[name])
        ),
        notes=tuple(price_notes(inputs, machine)),
        currency=inputs.currency,
        exchange_rate=inputs.money.usd,
        has_terms=any(getattr(inputs, name) for name in TERMS),
        **{name: figures[name].value if name in figures else None for name in amounts},
    )


def invoice(sheet: Worksheet) -> None:
    """Define `storage_usd` and, where there is a price, `rental_usd` and `invoice_usd`."""
    storage = _storage_tb(sheet) * sheet["storage_price"] * sheet["days"] / DAYS_PER_MONTH
    sheet.derive("storage_usd", storage, USD, "Storage rent")
    if "rental_usd_per_hour" in sheet:
        _rent(sheet)
        _bill(sheet)


def _storage_tb(sheet: Worksheet) -> Figure:
    if "storage_tb" in sheet:
        return sheet["storage_tb"]
    checkpoints = sheet["checkpoint_bytes"] * sheet["checkpoints_kept"]
    stored = checkpoints + sheet["tokens"] * BYTES_PER_TOKEN
    return sheet.derive("storage_tb", stored / 1e12, unit_of("TB"), "Checkpoints and tokens")


def _rent(sheet: Worksheet) -> None:
    def for_days(name: str, days: Expr, label: str) -> Figure:
        return sheet.derive(name, sheet["rental_usd_per_hour"] * days * HOURS_PER_DAY, USD, label)

    rental = for_days("rental_usd", sheet["days"], "Rent")
    for percentile in ("p10", "p50", "p90"):
        label = f"Rent, {percentile.upper()}"
        for_days(f"rental_usd_{percentile}", sheet[f"days_{percentile}"], label)
    sheet.derive("total_usd", rental + sheet["storage_usd"], USD, "Rent with storage")
    p90 = sheet["days_p90"]
    booked = as_billed(sheet, p90 if "billing_days" in sheet else _term(p90))
    term = sheet.derive("reservation_days", booked, DAYS, "Term that covers P90")
    for_days("reservation_usd", term, "Rent for that term")


def _bill(sheet: Worksheet) -> None:
    """Storage is kept for as long as the GPUs are billed."""
    storage = sheet["storage_tb"] * sheet["storage_price"] / DAYS_PER_MONTH
    storage = sheet.derive("storage_usd_per_day", storage, USD, "Storage, a day")

    def bill(suffix: str, label: str) -> Figure:
        days = as_billed(sheet, sheet[f"days{suffix}"])
        days = sheet.derive(f"billed_days{suffix}", days, DAYS, f"Time billed{label}")
        rent = billed_rent(sheet, days)
        rent = sheet.derive(f"billed_rent_usd{suffix}", rent, USD, f"Rent as billed{label}")
        return sheet.derive(f"invoice_usd{suffix}", rent + storage * days, USD, f"Invoice{label}")

    invoice, late = bill("", ""), bill("_p90", ", P90")
    sheet.derive("overrun_usd", late - invoice, USD, "Overrun at P90")
    if "billing_days" in sheet or "min_term_days" in sheet:
        idle = larger(sheet["billed_days"] - sheet["days"], 0)
        idle = sheet.derive("idle_days", idle, DAYS, "Idle time that is billed")
        daily = sheet["rental_usd_per_hour"] * HOURS_PER_DAY + storage
        sheet.derive("idle_usd", daily * idle, USD, "Its cost")
    if "prepay" in sheet:
        sheet.derive("due_at_signing_usd", invoice * sheet["prepay"], USD, "Due at signing")


def billed_rent(sheet: Worksheet, billed_days: Expr) -> Expr:
    rent = sheet["rental_usd_per_hour"] * billed_days * HOURS_PER_DAY
    return rent + sheet["fees"] if "fees" in sheet else rent


def as_billed(sheet: Worksheet, days: Expr) -> Expr:
    """Whole billing periods, and at least the minimum term."""
    if "billing_days" in sheet:
        days = sheet["billing_days"] * ceil(days / sheet["billing_days"])
    return larger(days, sheet["min_term_days"]) if "min_term_days" in sheet else days


def _term(days: Expr) -> Expr:
    """Rounded up as it would be booked: to weeks, to days or to hours."""
    short = if_above(days, 1, ceil(days), ceil(days * HOURS_PER_DAY) / HOURS_PER_DAY)
    return if_above(days, _BOOKED_IN_WEEKS_FROM_DAYS, 7 * ceil(days / 7), short)


def _restates(price: Figure) -> bool:
    """Whether it only follows from another price."""
    return price.origin == "derived" and not price.source


def _price_used(figure: Figure, per: str) -> PriceUsed:
    return PriceUsed(
        name=figure.name,
        label=figure.label,
        usd=figure.value,
        per=per,
        origin=figure.origin,
        source=figure.source,
        placeholder=figure.source.startswith(PLACEHOLDER),
    )
