"""The rent by the hour, however it was quoted."""

import math
from collections.abc import Iterator
from datetime import date

from sixnd.formula import Expr, Figure, Worksheet, ceil, if_above, larger
from sixnd.hardware.machine import Machine
from sixnd.hardware.offers import SPOT_PRICE, Offer
from sixnd.messages import Message
from sixnd.scenario.fields import UNSOURCED
from sixnd.scenario.inputs import INPUTS, Scenario
from sixnd.scenario.quote import EVICTION_HOURS, PRICES
from sixnd.site.installed import billed_gpus, gpus_with_spares, priced
from sixnd.units import HOURS, HOURS_PER_MONTH, USD, WHOLE, counted

NO_RDMA, UNVERIFIED_NETWORK = "no RDMA", "unverified network"


def hourly_rent(sheet: Worksheet, scenario: Scenario, machine: Machine) -> Figure | None:
    """Define `billed_gpus` and, unless there is no price, `rental_usd_per_hour`."""
    _terms_by_size(sheet, scenario)
    if scenario.spot:
        sheet.assume("eviction_hours", EVICTION_HOURS, HOURS, "Time between evictions", UNSOURCED)
    gpus, quoted = _gpus_as_sold(sheet, scenario), scenario.given_price
    if quoted == "price_per_gpu_hour":
        price = sheet[quoted]
    elif quoted:
        per_gpu = sheet[quoted] / sheet["gpus_per_node"]
        hourly = per_gpu / HOURS_PER_MONTH if quoted == "price_per_node_month" else per_gpu
        price = sheet.derive("price_per_gpu_hour", hourly, USD, "Rent")
    elif machine.gpu.rent and _takes_list_price(scenario):
        price = priced(sheet, "price_per_gpu_hour", "Rent", machine.gpu.rent)
    else:
        return None
    return sheet.derive("rental_usd_per_hour", gpus * price, USD, "Rent per hour")


def _takes_list_price(scenario: Scenario) -> bool:
    """A machine has its own price or none, and a list price is not one for spot."""
    return not (scenario.offer or scenario.spot)


def _terms_by_size(sheet: Worksheet, scenario: Scenario) -> None:
    """Define the machine's terms that depend on the size: a discount, a longer time limit."""
    for name, steps in scenario.offer.from_nodes.items() if scenario.offer else ():
        is_spot_price = scenario.spot and name in PRICES
        if (source := scenario.supplier_of(name)) and not is_spot_price:
            given = scenario.figures()[name]
            label = f"{given.label}, below {min(steps)} nodes"
            first = sheet.enter(f"first_{name}", given.value, given.unit, label, "default", source)
            value: Expr = first
            for nodes, stepped in steps.items():
                value = if_above(sheet["nodes"], nodes - 1, stepped, value)
            sheet.derive(name, value, given.unit, INPUTS[name].label, source)


def _gpus_as_sold(sheet: Worksheet, scenario: Scenario) -> Figure:
    offer, by_the_node = scenario.offer, scenario.is_sold_by_node
    if not (offer or by_the_node or scenario.billing_gpus):
        return billed_gpus(sheet)
    gpus = gpus_with_spares(sheet)
    if offer and offer.min_gpus > (sheet["gpus_per_node"].value if by_the_node else 1):
        least = sheet.enter(
            "min_gpus", offer.min_gpus, WHOLE, "Fewest GPUs sold", "default", offer.title
        )
        gpus = larger(gpus, least)
    if scenario.billing_gpus or by_the_node:
        lot = sheet["billing_gpus" if scenario.billing_gpus else "gpus_per_node"]
        gpus = lot * ceil(gpus / lot)
    return sheet.derive("billed_gpus", gpus, WHOLE, "GPUs billed")


def price_marks(scenario: Scenario) -> list[str]:
    """Why the machine's price, if that is the one used, may not hold."""
    offer, name = scenario.offer, _listed_price(scenario)
    if not (offer and name):
        return []
    return [*["stale"] * offer.is_stale(name, date.today()), *offer.marks(name)]


def price_date(scenario: Scenario) -> str | None:
    offer, name = scenario.offer, _listed_price(scenario)
    return offer.date_of(name) or None if offer and name else None


def _listed_price(scenario: Scenario) -> str | None:
    """Which of the machine's prices is used, if any."""
    offer, name = scenario.offer, scenario.given_price
    if not (offer and name and scenario.supplier_of(name)):
        return None
    return SPOT_PRICE if scenario.spot and not offer.own else name


def price_notes(scenario: Scenario, machine: Machine) -> Iterator[str]:
    offer, rent = scenario.offer, machine.gpu.rent
    if offer and (marks := price_marks(scenario)):
        yield Message(
            "The price of {} is {} ({}). Put today's in {--price-per-node-hour}.",
            offer.name,
            " and ".join(marks),
            price_date(scenario),
        )
    if scenario.spot:
        yield from eviction_notes(scenario)
    if scenario.price_per_node_month and not (scenario.billing_days or scenario.min_term_days):
        yield Message("Part of a month is billed pro rata. For whole months: {--billing-days} 1mo.")
    if scenario.given_price or (offer and offer.billing_unit):
        return
    if offer:
        spot = Message(", or add {--spot}") if offer.spot_price_per_node_hour else ""
        yield Message(
            "No on-demand price is known for {}; set {--price-per-node-hour}{}.",
            offer.name,
            spot,
        )
    elif scenario.spot:
        yield Message("A spot price needs a {--machine}, or yours in {--price-per-gpu-hour}.")
    elif rent is None:
        yield Message("No rent is known for the {}; set {--price-per-gpu-hour}.", machine.gpu.name)
    elif not rent.own:
        yield Message(
            "${:.2f} per GPU-hour is the {}{}. Put your quote in {--price-per-gpu-hour}.",
            rent.usd,
            rent.cited,
            rent.spread,
        )


def eviction_notes(scenario: Scenario) -> Iterator[str]:
    if not (scenario.eviction_hours or scenario.goodput):
        yield Message(
            "A spot node is taken to run {} h between evictions, without a source "
            "({--eviction-hours}). Waits for new nodes are not counted.",
            EVICTION_HOURS,
        )


def offer_notes(scenario: Scenario, gpus: int, machine: Machine) -> Iterator[str]:
    """Where a run of this size asks more of its machine than that is known to give."""
    offer = scenario.offer
    yield from over_limit(scenario, gpus, machine)
    if offer and offer.gpu_id != machine.gpu.id:
        yield Message(
            "{} has the {}, but {--gpu} makes this plan one for the {}.",
            offer.name,
            offer.gpu_id,
            machine.gpu.id,
        )
    if not offer or not (mark := network_mark(scenario, gpus, machine)):
        return
    if mark == NO_RDMA:
        yield (
            f"No RDMA network is listed for {offer.name}. Across nodes it may be slower than "
            "predicted; time a few steps first."
        )
    else:
        yield Message(
            "The network of {}, {:g} Gbit/s per GPU, is unverified ({--nic-gbps}).",
            offer.name,
            machine.nic_gbps,
        )


def over_limit(scenario: Scenario, gpus: int, machine: Machine) -> Iterator[str]:
    offer, nodes = scenario.offer, math.ceil(gpus / machine.gpus_per_node)
    if offer and offer.max_gpus and gpus > offer.max_gpus:
        yield f"This plan has {counted(nodes, 'node')}, but {size_limit(offer, machine)}."


def network_mark(scenario: Scenario, gpus: int, machine: Machine) -> str | None:
    """Why the machine's network, if the run uses it, may not hold."""
    offer = scenario.offer
    if not (offer and scenario.supplier_of("nic_gbps")):
        return None
    if gpus <= max(machine.domain_size, machine.gpus_per_node):
        return None
    if not offer.rdma:
        return NO_RDMA
    return UNVERIFIED_NETWORK if "nic_gbps" in offer.unverified else None


def size_limit(offer: Offer, machine: Machine) -> str:
    gpus = offer.max_gpus or 0
    nodes = counted(max(gpus // machine.gpus_per_node, 1), "node")
    if offer.billing_unit:
        return f"a job on {offer.title} may have up to {nodes}"
    if offer.own:
        return f"{offer.name} offers up to {counted(gpus, 'GPU')}"
    return f"{offer.name} has no network for training on more than {nodes}"
