"""Inputs about where the run is placed, and on what terms."""

from typing import Annotated, Any

from sixnd.errors import InputError, quoted
from sixnd.scenario.fields import Input, Inputs, Number, Reference
from sixnd.scenario.layout import MAX_GPUS
from sixnd.scenario.work import MAX_DAYS
from sixnd.units import DAYS, DOLLAR, HOURS, RATIO, SHARE, USD, WHOLE

PRICES = ("price_per_gpu_hour", "price_per_node_hour", "price_per_node_month")
SPARES = ("spare_nodes", "spare_share")
TERMS = ("billing_days", "min_term_days", "prepay", "fees")

EVICTION_HOURS = 200
MAX_EXCHANGE_RATE = 1e6


class _Currency(Input):
    def read(self, typed: Any) -> str:
        code = str(typed).strip().upper()
        if not (len(code) == len(DOLLAR) and code.isascii() and code.isalpha()):
            raise InputError(f"{quoted(typed)} is not a currency's code, such as EUR.")
        return code


def _amount(label: str, help_: str, high: float) -> Number:
    return Number(label, help_, unit=USD, low=0, high=high)


def _days(label: str, help_: str, low: float = 0) -> Number:
    return Number(label, help_, unit=DAYS, low=low, high=MAX_DAYS)


class QuoteInputs(Inputs):
    machine: Annotated[
        str | None,
        Input(
            "Machine",
            "A cloud instance, a supercomputer or one of your offers, such as p5.48xlarge or lumi",
        ),
    ] = None
    offers: Annotated[
        tuple[str | dict[str, Any], ...],
        Reference("Offers", "A CSV or TOML file of your own quotes; repeatable", many=True),
    ] = ()
    price_per_gpu_hour: Annotated[
        float | None, _amount("Rent", "Dollars per GPU-hour; a dated list price by default", 1e4)
    ] = None
    price_per_node_hour: Annotated[
        float | None, _amount("Rent per node-hour", "The same, where whole nodes are billed", 1e6)
    ] = None
    price_per_node_month: Annotated[
        float | None, _amount("Rent per node-month", "The same, for a month of 730 hours", 1e9)
    ] = None
    billing_days: Annotated[
        float | None,
        _days("Billing period", "Time is billed in whole multiples of this, such as 1w", 1e-5),
    ] = None
    min_term_days: Annotated[
        float | None, _days("Minimum term", "The least time that is billed, such as 3mo")
    ] = None
    billing_gpus: Annotated[
        int | None,
        Number(
            "GPUs sold together",
            "GPUs are billed in whole multiples of this: 72 for NVL72 racks",
            unit=WHOLE,
            low=1,
            high=MAX_GPUS,
        ),
    ] = None
    prepay: Annotated[
        float | None,
        Number("Prepayment", "Share of the invoice due at signing", unit=SHARE, low=0, high=1),
    ] = None
    fees: Annotated[
        float | None, _amount("Fees", "Dollars charged once, as for egress or set-up", 1e12)
    ] = None
    spot: Annotated[bool, Input("Spot", "At the machine's spot price, with evictions")] = False
    eviction_hours: Annotated[
        float | None,
        Number(
            "Time between evictions",
            f"Mean hours for which one spot node runs; {EVICTION_HOURS} by default, unsourced",
            unit=HOURS,
            low=0.01,
            high=1e7,
        ),
    ] = None
    max_job_hours: Annotated[
        float | None,
        Number(
            "Job time limit",
            "The scheduler's limit; a longer run is a chain of jobs",
            unit=HOURS,
            low=0.25,
            high=1e6,
        ),
    ] = None
    currency: Annotated[
        str, _Currency("Currency", "What prices are typed and shown in, such as EUR")
    ] = DOLLAR
    exchange_rate: Annotated[
        float | None,
        Number(
            "Exchange rate",
            "Dollars per unit of the currency",
            unit=RATIO,
            low=1 / MAX_EXCHANGE_RATE,
            high=MAX_EXCHANGE_RATE,
        ),
    ] = None
