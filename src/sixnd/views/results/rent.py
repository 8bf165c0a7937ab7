"""The cheapest places for a job, the faster ones, and why the others are out."""

from collections.abc import Sequence
from dataclasses import replace

from sixnd.hardware.offers import STALE_AFTER_DAYS
from sixnd.messages import Message
from sixnd.planner.results.rent import Cause, Exclusion, RankedOffer, Rentals
from sixnd.site.rent import NO_RDMA, UNVERIFIED_NETWORK
from sixnd.units import COUNT, DAYS, USD, listed, shown_in
from sixnd.views.render.document import (
    Bullets,
    Document,
    Headline,
    Paragraph,
    Section,
    Table,
    notes_section,
)
from sixnd.views.render.wording import if_known

_MOST_FASTER = 4
_CAUSES: dict[Cause, str] = {
    "memory": "Too little memory",
    "deadline": "Too slow",
    "budget": "Over the budget",
    "dear": "Far dearer",
    "size": "Too few GPUs",
    "network": "Too slow a network",
    "software": "Not for this software",
    "price": "No price",
}
_DOUBTFUL_PRICE = "?", "the price is second-hand or unverified"
_MARKS = {
    "stale": ("*", f"the price is undated, or over {STALE_AFTER_DAYS} days old"),
    "second-hand": _DOUBTFUL_PRICE,
    "unverified": _DOUBTFUL_PRICE,
    NO_RDMA: ("!", "the network has no RDMA, and may be slower than predicted"),
    UNVERIFIED_NETWORK: ("~", "the network's speed is unverified"),
}


def describe(rentals: Rentals) -> Document:
    with shown_in(rentals.plan_file.scenario.money):
        if not rentals.offers:
            return _out(rentals)
        shown = rentals.offers[: rentals.top]
        faster = _spread(rentals.faster)
        return [
            Section("", [Headline(_headline(rentals))]),
            Section(f"Cheapest of {len(rentals.offers):,}", [_table(shown)]),
            *([Section("Faster, for more", [_table(faster)])] if faster else []),
            Section("", [Paragraph(_key([*shown, *faster]), quiet=True)]),
            *_own(rentals.offers),
            *_out(rentals),
            *notes_section(rentals.notes),
            Section("", [Paragraph(_hint(rentals.offers[0]), quiet=True)]),
        ]


def _headline(rentals: Rentals) -> str:
    best = rentals.offers[0]
    method = "" if rentals.method == "full" else f" with {rentals.method}"
    within = if_known(rentals.deadline_days, lambda days: f" within {DAYS.show(days)}")
    sentence = (
        f"The cheapest place to train {rentals.model[:60]}{method} on {COUNT.show(rentals.tokens)} "
        f"tokens{within} is {_place(best)}."
    )
    firm = next((offer for offer in rentals.offers if not _doubts(offer)), None)
    if _doubts(best) and firm:
        sentence += (
            f" Its price is {listed(_doubts(best))}; the cheapest firm one is {_place(firm)}."
        )
    return sentence


def _doubts(offer: RankedOffer) -> list[str]:
    marks = [mark for mark in offer.marks if mark not in (NO_RDMA, UNVERIFIED_NETWORK)]
    return [*["for spot nodes"] * offer.spot, *marks]


def _place(offer: RankedOffer) -> str:
    at = f" at {offer.provider}" if offer.provider not in ("", offer.machine) else ""
    return (
        f"{offer.machine}{at}: {USD.show(offer.invoice_usd)} for {DAYS.show(offer.days)} on "
        f"{offer.gpus:,} x {offer.gpu_name}"
    )


def _table(offers: Sequence[RankedOffer]) -> Table:
    def row(offer: RankedOffer) -> dict[str, str]:
        signs = "".join(dict.fromkeys(_MARKS[mark][0] for mark in offer.marks))
        return {
            "Machine": offer.machine,
            "Provider": (offer.provider or "yours") if offer.own else offer.provider.split()[0],
            "GPUs": f"{offer.gpus:,} {offer.gpu}",
            "Time": DAYS.show(offer.days),
            "Invoice": USD.show(offer.invoice_usd),
            "Price of": " ".join(filter(None, [offer.price_date, "spot" * offer.spot, signs])),
        }

    table = Table.of([row(offer) for offer in offers])
    align = ("r" if name in ("Time", "Invoice") else "l" for name in table.columns)
    choices = [
        {"machine": offer.machine, "gpus": str(offer.gpus), "spot": "yes" * offer.spot}
        for offer in offers
    ]
    return replace(table, align="".join(align), choices=choices)


def _own(offers: Sequence[RankedOffer]) -> Document:
    rows = [
        {
            "Offer": offer.machine,
            "Rank": str(rank),
            "GPUs billed": f"{offer.billed_gpus:,}",
            "Time": DAYS.show(offer.days),
            "Billed": DAYS.show(offer.billed_days),
            "Invoice": USD.show(offer.invoice_usd),
            "At P90": USD.show(offer.invoice_usd_p90),
            "At signing": if_known(offer.due_at_signing_usd, USD.show),
        }
        for rank, offer in enumerate(offers, 1)
        if offer.own
    ]
    return [Section("Your offers", [Table.of(rows)])] if rows else []


def _spread(faster: Sequence[RankedOffer]) -> Sequence[RankedOffer]:
    """The first few, and the fastest."""
    return faster if len(faster) <= _MOST_FASTER else [*faster[: _MOST_FASTER - 1], faster[-1]]


def _key(shown: Sequence[RankedOffer]) -> str:
    used = dict.fromkeys(_MARKS[mark] for offer in shown for mark in offer.marks)
    return (
        "An invoice has GPUs, spares and storage as billed, without tax or the time to set up."
        + "".join(f" {sign} {meaning}." for sign, meaning in used)
    )


def _out(rentals: Rentals) -> Document:
    """Each of the user's own offers that is out, and the others by their cause."""
    lines = [Message("{}: {}", out.machine, _ended(out)) for out in rentals.excluded if out.own]
    for cause, label in _CAUSES.items():
        if alike := [out for out in rentals.excluded if out.cause == cause and not out.own]:
            first = alike[0]
            count = f" ({len(alike)}), such as" if len(alike) > 1 else ":"
            lines.append(Message("{}{} {}: {}", label, count, first.machine, _ended(first)))
    return [Section("Out", [Bullets(lines)])] if lines else []


def _ended(out: Exclusion) -> str:
    return out.reason if out.reason.endswith(".") else out.reason + "."


def _hint(best: RankedOffer) -> str:
    spot = Message(" {--spot}") if best.spot else ""
    return Message(
        "One in full: plan or check, with {--machine} {} {--gpus} {}{}. More rows: {--top} N.",
        best.machine,
        best.gpus,
        spot,
    )
