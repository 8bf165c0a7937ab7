"""What buying the cluster costs, this run's share of that, and when buying beats renting."""

from sixnd.formula import Expr, Figure, Worksheet, larger
from sixnd.hardware.catalogue import Price
from sixnd.hardware.machine import Machine
from sixnd.scenario.site import MoneyInputs
from sixnd.site.installed import billed_gpus, billed_nodes, priced
from sixnd.units import DAYS_PER_YEAR, HOURS_PER_DAY, SHARE, USD, unit_of

MONTHS_PER_YEAR = 12
COLOCATION = Price(150, "2026-06", "the low end for dense GPU halls; encoradvisors.com")

_A_CENT = 0.01  # keeps a spreadsheet from dividing by zero when a price is edited


def capital(sheet: Worksheet, inputs: MoneyInputs, machine: Machine) -> None:
    """Define `servers_usd` and `capex_usd`, unless the GPU has no price."""
    default = machine.gpu.purchase
    if inputs.node_price is not None:
        servers = sheet["node_price"] * billed_nodes(sheet)
    elif inputs.gpu_price is not None:
        servers = sheet["gpu_price"] * billed_gpus(sheet)
    elif default:
        servers = priced(sheet, "gpu_price", "GPU price", default) * billed_gpus(sheet)
    else:
        return
    servers = sheet.derive("servers_usd", servers, USD, "Servers")
    if inputs.facility_capex_ratio is None:
        storage = sheet["storage_tb"] * sheet["storage_purchase_price"]
        other = sheet["fabric_usd"] + sheet.derive("storage_capex_usd", storage, USD, "Storage")
    else:
        other = servers * sheet["facility_capex_ratio"]
    other = sheet.derive("other_capex_usd", other, USD, "Other capital")
    sheet.derive("capex_usd", servers + other, USD, "Capital")


def cost_of_owning(sheet: Worksheet, inputs: MoneyInputs) -> None:
    """Define the yearly costs, and `owned_usd`: those that fall on this run, with its power."""
    capex, resale = sheet["capex_usd"], sheet["resale_share"]
    depreciation = _yearly(
        sheet, "depreciation", capex * (1 - resale) / sheet["depreciation_years"]
    )
    # Straight-line depreciation ties up the mean of the first and the last value.
    interest = _yearly(sheet, "interest", sheet["interest_rate"] * capex * (1 + resale) / 2)
    running = interest + _yearly(
        sheet, "operations", sheet["servers_usd"] * sheet["operations_share"]
    )
    # A capital ratio includes the building, which is then not rented as well.
    if inputs.facility_capex_ratio is None or inputs.colocation_price is not None:
        price = priced(sheet, "colocation_price", "Colocation", COLOCATION)
        running += _yearly(sheet, "colocation", sheet["it_kw"] * price * MONTHS_PER_YEAR)
    running = sheet.derive("running_usd_per_year", running, USD, "Running costs, a year")
    fixed = sheet.derive("fixed_usd_per_year", depreciation + running, USD, "Owning, a year")

    years = sheet["days"] / DAYS_PER_YEAR / sheet["utilization"]
    electricity = sheet["electricity_usd"]
    owned = sheet.derive("owned_usd", fixed * years + electricity, USD, "This run, if bought")
    billed_hours = billed_gpus(sheet) * sheet["days"] * HOURS_PER_DAY
    sheet.derive("owned_usd_per_gpu_hour", owned / billed_hours, USD, "The same per GPU-hour")
    if owned.value:
        share = electricity / larger(owned, _A_CENT)
        sheet.derive("electricity_share", share, SHARE, "Electricity's share of it")


def break_even(sheet: Worksheet) -> None:
    """Define the utilisation and the months from which buying wins, where it ever does."""
    saved = (sheet["total_usd"] - sheet["electricity_usd"]) / sheet["days"] * DAYS_PER_YEAR
    saved = sheet.derive("saved_usd_per_year", saved, USD, "Rent less electricity, a busy year")
    if saved.value <= 0:
        return
    sheet.derive(
        "break_even_utilization",
        sheet["fixed_usd_per_year"] / larger(saved, _A_CENT),
        SHARE,
        "Utilisation above which buying wins",
    )
    gain = saved * sheet["utilization"] - sheet["running_usd_per_year"]
    if gain.value > 0:
        sheet.derive(
            "break_even_months",
            MONTHS_PER_YEAR * sheet["capex_usd"] / larger(gain, _A_CENT),
            unit_of("months"),
            "Time in which the saved rent repays the capital",
        )


def _yearly(sheet: Worksheet, name: str, formula: Expr) -> Figure:
    return sheet.derive(f"{name}_usd_per_year", formula, USD, f"{name.capitalize()}, a year")
