"""The tables in data/, and the servers and dated prices that they hold."""

import csv
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from statistics import median

from sixnd.records import NOT_IN_JSON

PLACEHOLDER = "placeholder"

# Their list prices are about twice what specialist clouds ask, and large runs do not pay them.
_HYPERSCALERS = ("AWS", "Azure", "Google Cloud", "Oracle")


@dataclass(frozen=True)
class Server:
    """The box that accelerators come in. In a rack-scale system it is one tray."""

    name: str = "8-GPU server"
    gpus: int = 8
    max_kw: float | None = None
    rack_units: int | None = None
    cooling: str | None = None
    placeholder: bool = True
    source: str = ""


@dataclass(frozen=True)
class Price:
    """A default price. A `placeholder` has no quote or list behind it."""

    usd: float
    date: str
    source: str
    placeholder: bool = False
    own: bool = field(default=False, metadata=NOT_IN_JSON)  # from the user's hardware file
    low_usd: float | None = None
    high_usd: float | None = None

    @property
    def cited(self) -> str:
        mark = f"{PLACEHOLDER}: " if self.placeholder else ""
        return f"{mark}{self.source} ({self.date})"

    @property
    def spread(self) -> str:
        """A clause on what all providers list, to follow `cited`."""
        if self.low_usd == self.high_usd:
            return ""
        return f"; lists run from ${self.low_usd:.2f} to ${self.high_usd:.2f}"


@cache
def table(name: str) -> tuple[dict[str, str], ...]:
    with (Path(__file__).parent / "data" / f"{name}.csv").open(encoding="utf-8") as file:
        return tuple(csv.DictReader(file))


def server_of(gpu_id: str) -> Server:
    for row in table("servers"):
        if gpu_id in row["gpus_of"].split():
            return Server(
                name=row["name"],
                gpus=int(row["gpus"]),
                max_kw=float(row["max_kw"]) if row["max_kw"] else None,
                rack_units=int(row["rack_units"]) if row["rack_units"] else None,
                cooling=row["cooling"] or None,
                placeholder=row["status"] == "unverified",
                source=row["source"],
            )
    return Server()


def rent_of(gpu_id: str) -> Price | None:
    """Per GPU-hour: the median on-demand list price at GPU clouds, or else at hyperscalers."""
    listed = [row for row in table("rents") if row["gpu"] == gpu_id]
    if not listed:
        return None
    chosen = [row for row in listed if row["provider"] not in _HYPERSCALERS] or listed
    price = Price(
        usd=median(float(row["usd_per_gpu_hour"]) for row in chosen),
        date=max(row["date"] for row in chosen),
        source=f"on-demand list price at {chosen[0]['provider']}",
        low_usd=min(float(row["usd_per_gpu_hour"]) for row in listed),
        high_usd=max(float(row["usd_per_gpu_hour"]) for row in listed),
    )
    if len(chosen) == 1:
        return price
    return replace(price, source=f"median on-demand list price at {len(chosen)} clouds")


@cache
def purchase_prices() -> dict[str, Price]:
    """Of network parts, and of accelerators with their share of the server."""
    return {
        row["item"]: Price(
            usd=float(row["usd"]) / int(row["gpus"] or 1),
            date=row["date"],
            source=f"{row['what']}; {row['source']}",
            placeholder=row["status"] == "unverified",
        )
        for row in table("prices")
    }
