"""Places to run: cloud instances and supercomputers, each a row of defaults for ordinary inputs.

In the tables a cell such as "2 92:6 184:12" is 2, but 6 from 92 nodes and 12 from 184.
"""

import datetime
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import cache
from typing import Any

from sixnd.errors import InputError, quoted
from sixnd.hardware.accelerators import Accelerator
from sixnd.hardware.catalogue import table
from sixnd.hardware.find import find_accelerator
from sixnd.units import GIB

STALE_AFTER_DAYS = 90
SPOT_PRICE = "spot_price_per_node_hour"

_NUMBER_INPUTS = (
    *("gpus_per_node", "nic_gbps", "price_per_node_hour"),
    *("billing_days", "min_term_days", "max_job_hours"),
)
_SWITCHLESS_GPUS = 4


@dataclass(frozen=True, kw_only=True)
class Offer:
    """A cloud instance, a supercomputer or a user's own quote. Its prices are in dollars."""

    name: str
    provider: str
    inputs: Mapping[str, Any]
    from_nodes: Mapping[str, Mapping[int, float]] = field(default_factory=dict)  # by input
    spot_price_per_node_hour: float | None = None
    min_gpus: int = 1
    max_gpus: int | None = None
    switchless: bool = False  # four GPUs wired to each other, where the usual server has a switch
    rdma: bool = True
    billing_unit: str | None = None  # of a supercomputer
    units_per_node_hour: float = 1
    region: str = ""
    date: str = ""  # of the price
    spot_date: str = ""
    second_hand: tuple[str, ...] = ()
    unverified: tuple[str, ...] = ()
    source: str = ""
    notes: str = ""
    entries: tuple[Mapping[str, Any], ...] = ()  # an own offer as `offers` takes it

    @property
    def own(self) -> bool:
        return bool(self.entries)

    @property
    def gpu_id(self) -> str:
        return find_accelerator(self.inputs["gpu"]).id

    @property
    def title(self) -> str:
        if self.billing_unit or not self.provider:
            return self.provider or self.name
        return f"{self.name} at {self.provider}"

    def cited(self, name: str) -> str:
        """The source of one of its figures."""
        dated = f", {self.date_of(name)}" if self.date_of(name) and "price" in name else ""
        return self.title + dated + "".join(f"; {mark}" for mark in self.marks(name))

    def date_of(self, price: str) -> str:
        return self.spot_date if price == SPOT_PRICE else self.date

    def marks(self, name: str) -> list[str]:
        """Why one of its figures may be wrong."""
        kinds = {"second-hand": self.second_hand, "unverified": self.unverified}
        return [kind for kind, marked in kinds.items() if name in marked]

    def is_stale(self, price: str, today: datetime.date) -> bool:
        """An own quote without a date is taken to be current."""
        dated = self.date_of(price)
        if not dated[:4].isdecimal():
            return not self.own
        return (today - _first_day(dated)).days > STALE_AFTER_DAYS

    def wired(self, gpu: Accelerator) -> Accelerator:
        """The part with the links that it has here."""
        if not self.switchless or gpu.topology != "switch":
            return gpu
        peer_gb_s = gpu.scaleup_gb_s / (_SWITCHLESS_GPUS - 1)
        return replace(
            gpu, topology="mesh", domain_size=_SWITCHLESS_GPUS, single_peer_gb_s=peer_gb_s
        )


@cache
def instances() -> tuple[Offer, ...]:
    return tuple(map(_from_row, table("instances")))


@cache
def supercomputers() -> tuple[Offer, ...]:
    return tuple(map(_from_row, table("supercomputers")))


def find_offer(name: str, own: Iterable[Offer] = ()) -> Offer:
    """The machine of this name, in any case and punctuation. The user's own come first."""
    known = _by_key() | {key_of(offer.name): offer for offer in own}
    key = key_of(name)
    if key in known:
        return known[key]
    starting = [each for each in known if key and each.startswith(key)]
    nearest = (starting or get_close_matches(key, list(known), cutoff=0.6))[:3]
    raise InputError(
        f"unknown machine {quoted(name)}."
        + (f" Did you mean {' or '.join(known[key].name for key in nearest)}?" if nearest else "")
        + " `sixnd gpus --machines` lists the known ones.",
        "machine",
    )


def key_of(name: str) -> str:
    return "".join(filter(str.isalnum, name[:200].lower()))


@cache
def _by_key() -> dict[str, Offer]:
    return {key_of(offer.name): offer for offer in (*instances(), *supercomputers())}


def _first_day(text: str) -> datetime.date:
    """Of 2026-11-28, 2026-11 or 2026-Q4."""
    year, month, day = [*text.split("-"), "1", "1"][:3]
    first_month = 3 * int(month[1:]) - 2 if month[0] == "Q" else int(month)
    return datetime.date(int(year), first_month, int(day))


def _from_row(row: dict[str, str]) -> Offer:
    cells = {name: text for name, text in row.items() if text}
    inputs: dict[str, Any] = {"gpu": cells["gpu"]}
    from_nodes = {}
    for name in cells.keys() & _NUMBER_INPUTS:
        first, *later = cells[name].split()
        inputs[name] = float(first)
        if steps := [step.split(":") for step in later]:
            from_nodes[name] = {int(nodes): float(value) for nodes, value in steps}
    if "host_memory_gib" in cells:
        inputs["host_memory"] = float(cells["host_memory_gib"]) * GIB
    if "billing_unit" in cells:  # the site replaces a failed node, and charges for none
        inputs["spare_nodes"] = 0
    per_node, most_nodes = (
        int(cells["gpus_per_node"]),
        cells.get("max_nodes", row.get("site_nodes")),
    )
    return Offer(
        name=cells["machine"],
        provider=cells["provider"],
        inputs=inputs,
        from_nodes=from_nodes,
        spot_price_per_node_hour=float(cells.get(SPOT_PRICE, 0)) or None,
        min_gpus=per_node * int(cells.get("min_nodes", 1)),
        max_gpus=per_node * int(most_nodes) if most_nodes else None,
        switchless="switchless" in cells,
        rdma=cells.get("rdma") != "0"
        or cells["gpu"].startswith("tpu"),  # TPUs have their own links
        billing_unit=cells.get("billing_unit"),
        units_per_node_hour=float(cells.get("units_per_node_hour", 1)),
        region=cells.get("region", ""),
        date=cells.get("date", ""),
        spot_date=cells.get("spot_date", cells.get("date", "")),
        second_hand=tuple(row["second_hand"].replace("_gib", "").split()),
        unverified=tuple(row["unverified"].replace("_gib", "").split()),
        source=row["source"],
        notes=row["notes"],
    )
