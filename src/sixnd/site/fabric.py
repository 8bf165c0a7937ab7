"""The scale-out network as a bill of materials."""

import math
from dataclasses import dataclass, field

from sixnd.formula import Expr, Figure, Worksheet, ceil, if_above
from sixnd.hardware.catalogue import purchase_prices
from sixnd.hardware.machine import Machine
from sixnd.messages import Message
from sixnd.records import NOT_IN_JSON
from sixnd.scenario.site import FabricInputs
from sixnd.site.installed import billed_gpus, priced
from sixnd.site.topologies import Wiring, dragonfly, fat_tree
from sixnd.units import KW, USD, WHOLE


@dataclass(frozen=True)
class Switch:
    """Watts are typical, with passive cables, from NVIDIA's hardware manuals."""

    name: str
    ports: int
    port_gbps: int
    watts: float
    price_item: str
    optic_item: str
    optic_watts: float  # a twin module, which serves two ports


QM9700 = Switch("QM9700", 64, 400, 747, "switch-64x400g-ib", "optic-800g-twin", 17)
# No rating was found for its optic: it is taken as two of the 400G one.
Q3400 = Switch("Q3400", 144, 800, 2900, "switch-144x800g-ib", "optic-1600g-twin", 34)
SN5600 = Switch("SN5600", 128, 400, 940, "switch-64x800g-ethernet", "optic-800g-twin", 17)

COPPER_WATTS, ACTIVE_COPPER_WATTS = 0.1, 1.5  # NVIDIA LinkX


@dataclass(frozen=True)
class Item:
    """A line of the bill of materials."""

    name: str
    count: int
    unit_usd: float
    usd: float
    kw: float
    count_figure: str = field(metadata=NOT_IN_JSON)  # their names on the worksheet
    price_figure: str = field(metadata=NOT_IN_JSON)


@dataclass(frozen=True, kw_only=True)
class Fabric:
    """All counts are zero when the job fits in one server or one fast domain."""

    network: str
    topology: str
    nic_gbps: float
    oversubscription: float
    switch: str
    switch_ports: int
    link_gbps: float
    planes: int
    endpoints: int
    tiers: int
    groups: int | None  # of a Dragonfly, all of whose switches count as leaves
    leaf_switches: int
    spine_switches: int
    core_switches: int  # every tier above the spines
    node_cables: int
    leaf_cables: int  # leaf to spine, or inside a group
    upper_cables: int  # above the spines, or between groups
    copper_cables: int
    active_cables: int
    optical_cables: int
    optics: int  # twin modules
    fabric_kw: float
    fabric_usd: float
    items: tuple[Item, ...]
    notes: tuple[str, ...] = field(default=(), metadata=NOT_IN_JSON)


def fabric(sheet: Worksheet, inputs: FabricInputs, machine: Machine) -> Fabric:
    """Define the counts of switches and cables, `fabric_kw` and `fabric_usd`."""
    switch = _switch(inputs, machine.nic_gbps)
    # A NIC faster than a port feeds several planes; one half as fast shares a split port.
    planes = math.ceil(machine.nic_gbps / switch.port_gbps)
    split = 2 if 2 * machine.nic_gbps <= switch.port_gbps else 1
    ports = sheet.assume("switch_ports", switch.ports * split, WHOLE, "Switch ports", switch.name)
    endpoints = sheet.derive(
        "fabric_endpoints",
        if_above(sheet["gpus"], _reach_without_fabric(machine), billed_gpus(sheet), 0),
        WHOLE,
        "GPUs on the fabric",
    )
    wiring = (fat_tree if inputs.topology == "fat-tree" else dragonfly)(sheet, endpoints, ports)
    counts = _counts(sheet, wiring, planes, split)
    items = _bill(sheet, switch)
    too_large = Message(
        "One Dragonfly of {}-port switches cannot join {} GPUs, so its parts are a rough "
        "count. Set {--switch-ports} higher.",
        ports,
        endpoints,
    )
    return Fabric(
        network=inputs.network,
        topology=inputs.topology,
        nic_gbps=machine.nic_gbps,
        oversubscription=inputs.oversubscription,
        switch=switch.name if inputs.switch_ports is None else "given",
        switch_ports=ports.whole,
        link_gbps=machine.nic_gbps / planes,
        planes=planes,
        endpoints=endpoints.whole,
        tiers=wiring.tiers.whole,
        groups=wiring.groups.whole if wiring.groups else None,
        fabric_kw=sheet["fabric_kw"].value,
        fabric_usd=sheet["fabric_usd"].value,
        items=items,
        notes=() if wiring.fits else (too_large,),
        **counts,
    )


def _switch(inputs: FabricInputs, nic_gbps: float) -> Switch:
    if inputs.network == "roce":
        return SN5600
    return QM9700 if nic_gbps <= QM9700.port_gbps else Q3400


def _reach_without_fabric(machine: Machine) -> int:
    return max(machine.gpus_per_node, machine.domain_size)


def _counts(sheet: Worksheet, wiring: Wiring, planes: int, split: int) -> dict[str, int]:
    figures: list[Figure] = []

    def count(name: str, formula: Expr, label: str) -> Figure:
        figures.append(sheet.derive(name, formula, WHOLE, label))
        return figures[-1]

    def in_all_planes(name: str, formula: Expr, label: str) -> Figure:
        return count(name, formula if planes == 1 else planes * formula, label)

    in_all_planes("leaf_switches", wiring.leaves, "Leaf switches")
    in_all_planes("spine_switches", wiring.spines, "Spine switches")
    in_all_planes("core_switches", wiring.cores, "Core switches")
    links = (
        in_all_planes("node_cables", wiring.node_links, "Cables from servers")
        + in_all_planes("leaf_cables", wiring.leaf_links, "Cables from leaves")
        + in_all_planes("upper_cables", wiring.upper_links, "Cables further up")
    )
    copper = in_all_planes("copper_cables", wiring.copper, "Passive copper cables")
    active = in_all_planes("active_cables", wiring.active, "Active copper cables")
    optical = count("optical_cables", links - copper - active, "Optical cables")
    # A link has two ends, and a twin module serves two ports.
    count("optics", optical if split == 1 else ceil(optical / split), "Twin optical modules")
    return {figure.name: figure.whole for figure in figures}


def _bill(sheet: Worksheet, switch: Switch) -> tuple[Item, ...]:
    def price(name: str, label: str, item: str) -> Figure:
        return priced(sheet, name, label, purchase_prices()[item])

    def cable_price(label: str, item: str) -> Figure:
        name = "cable_price" if "cable_price" in sheet else f"{item.replace('-', '_')}_price"
        return price(name, label, item)

    switches = sheet["leaf_switches"] + sheet["spine_switches"] + sheet["core_switches"]
    lines = {
        "Switches": (
            sheet.derive("switches", switches, WHOLE, "Switches"),
            price("switch_price", "Switch", switch.price_item),
            switch.watts,
        ),
        "Twin optical modules": (
            sheet["optics"],
            price("optic_price", "Optic", switch.optic_item),
            switch.optic_watts,
        ),
        "Optical cables": (sheet["optical_cables"], cable_price("Fibre", "fibre"), 0),
        "Active copper cables": (
            sheet["active_cables"],
            cable_price("Active copper cable", "active-copper"),
            ACTIVE_COPPER_WATTS,
        ),
        "Passive copper cables": (
            sheet["copper_cables"],
            cable_price("Passive copper cable", "copper"),
            COPPER_WATTS,
        ),
    }
    first_usd, *other_usd = (count * each for count, each, _ in lines.values())
    first_watts, *other_watts = (count * watts for count, _, watts in lines.values() if watts)
    sheet.derive("fabric_usd", sum(other_usd, first_usd), USD, "Fabric")
    sheet.derive("fabric_kw", sum(other_watts, first_watts) / 1000, KW, "Power of the fabric")
    return tuple(
        Item(
            name,
            count.whole,
            each.value,
            usd=count.value * each.value,
            kw=count.value * watts / 1000,
            count_figure=count.name,
            price_figure=each.name,
        )
        for name, (count, each, watts) in lines.items()
        if count.whole
    )
