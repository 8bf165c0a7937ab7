"""Inputs about what surrounds the GPUs: the building, the network and the money."""

from typing import Annotated, Literal

from sixnd.hardware.catalogue import PLACEHOLDER
from sixnd.scenario.fields import UNSOURCED, Choice, Inputs, Number
from sixnd.units import KW, RATIO, SHARE, USD, WHOLE, unit_of

Network = Literal["infiniband", "roce"]
Topology = Literal["fat-tree", "dragonfly"]
Region = Literal[
    "us", "us-iowa", "us-virginia", "us-dallas", "us-oregon", "canada",
    "uk", "ireland", "france", "germany", "netherlands", "poland",
    "sweden", "norway", "finland", "iceland",
    "china", "india", "japan", "korea", "singapore", "australia", "uae", "saudi-arabia", "world",
]  # fmt: skip


_NO_QUOTE = f"{PLACEHOLDER}: {UNSOURCED}"


def _price(label: str, help_: str, high: float, source: str = "") -> Number:
    return Number(label, help_, source, unit=USD, low=0, high=high)


def _share(label: str, help_: str, source: str, low: float = 0) -> Number:
    return Number(label, help_, source, unit=SHARE, low=low, high=1)


class SiteInputs(Inputs):
    tdp_w: Annotated[
        float | None,
        Number("GPU power", "Rated watts of one GPU", unit=unit_of("W"), low=10, high=1e5),
    ] = None
    node_overhead: Annotated[
        float | None,
        Number(
            "Node overhead",
            "Peak power of servers, network and storage over that of the GPUs",
            unit=RATIO,
            low=1,
            high=10,
        ),
    ] = None
    pue: Annotated[
        float,
        Number(
            "PUE",
            "Power of the facility over that of its computers",
            "a new AI hall; gives SemiAnalysis's 1.73 kW per H100 to within 2%",
            unit=RATIO,
            low=1,
            high=5,
        ),
    ] = 1.25
    power_draw: Annotated[
        float,
        _share(
            "Power draw",
            "Mean power over peak power",
            "H100 servers in training (Newkirk et al., arXiv 2506.14551)",
            low=0.01,
        ),
    ] = 0.76
    rack_kw: Annotated[
        float | None,
        Number("Rack limit", "The most power that one rack may draw", unit=KW, low=1, high=5000),
    ] = None
    electricity_price: Annotated[
        float,
        _price("Electricity", "Dollars per kWh", 5, "US industrial tariff, EIA (2025)"),
    ] = 0.086
    region: Annotated[Region, Choice("Region", "The grid, for carbon", of=Region)] = "us"
    carbon_intensity: Annotated[
        float | None,
        Number(
            "Carbon intensity",
            "Grams of CO2e per kWh; replaces the region's",
            unit=unit_of("g/kWh"),
            low=0,
            high=2000,
        ),
    ] = None


class FabricInputs(Inputs):
    network: Annotated[Network, Choice("Network", "Kind of scale-out network", of=Network)] = (
        "infiniband"
    )
    topology: Annotated[Topology, Choice("Topology", "How the switches are wired", of=Topology)] = (
        "fat-tree"
    )
    oversubscription: Annotated[
        float,
        Number(
            "Oversubscription",
            "Bandwidth into the first switches over that out of them: 3 for 3:1",
            "full bandwidth",
            unit=RATIO,
            low=1,
            high=32,
        ),
    ] = 1
    switch_ports: Annotated[
        int | None,
        Number(
            "Switch ports", "Ports on a switch, at the NIC's rate", unit=WHOLE, low=4, high=4096
        ),
    ] = None
    switch_price: Annotated[float | None, _price("Switch", "Dollars per switch", 1e7)] = None
    optic_price: Annotated[float | None, _price("Optic", "Dollars per twin module", 1e5)] = None
    cable_price: Annotated[float | None, _price("Cable", "Dollars per cable or fibre", 1e5)] = None


class MoneyInputs(Inputs):
    gpu_price: Annotated[
        float | None, _price("GPU price", "Dollars to buy a GPU with its share of the server", 1e8)
    ] = None
    node_price: Annotated[float | None, _price("Server price", "Dollars to buy a server", 1e9)] = (
        None
    )
    facility_capex_ratio: Annotated[
        float | None,
        Number(
            "Other capital",
            "All other capital over that of the servers; itemised when absent",
            unit=RATIO,
            low=0,
            high=10,
        ),
    ] = None
    storage_tb: Annotated[
        float | None,
        Number(
            "Storage",
            "Terabytes stored; the checkpoints and the tokens by default",
            unit=unit_of("TB"),
            low=0,
            high=1e9,
        ),
    ] = None
    storage_price: Annotated[
        float, _price("Storage rent", "Dollars per TB-month", 1e5, _NO_QUOTE)
    ] = 100
    storage_purchase_price: Annotated[
        float, _price("Storage to buy", "Dollars per TB", 1e6, _NO_QUOTE)
    ] = 1000
    colocation_price: Annotated[
        float | None,
        _price(
            "Colocation", "Dollars per kW-month for space and cooling, without electricity", 1e4
        ),
    ] = None
    operations_share: Annotated[
        float,
        _share("Operations", "Staff and upkeep each year, over the servers' price", UNSOURCED),
    ] = 0.05
    depreciation_years: Annotated[
        float,
        Number(
            "Service life",
            "Years over which a purchase is written off",
            UNSOURCED,
            unit=unit_of("years"),
            low=0.25,
            high=30,
        ),
    ] = 5
    resale_share: Annotated[
        float, _share("Resale", "Share of the capital that comes back at the end", UNSOURCED)
    ] = 0.1
    interest_rate: Annotated[
        float, _share("Cost of capital", "Yearly interest on the capital tied up", UNSOURCED)
    ] = 0.08
    utilization: Annotated[
        float,
        _share(
            "Utilisation",
            "Share of its life in which a bought cluster has work",
            "never idle, the best case for buying",
            low=0.01,
        ),
    ] = 1
