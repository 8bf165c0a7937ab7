"""Switches and cables of one network plane, from its endpoints and the ports on a switch."""

from dataclasses import dataclass

from sixnd.formula import Expr, Worksheet, ceil, floor, if_above, larger, ln, smaller
from sixnd.units import WHOLE

MAX_RAILS = 8


@dataclass(frozen=True, kw_only=True)
class Wiring:
    tiers: Expr
    leaves: Expr
    spines: Expr
    cores: Expr
    node_links: Expr
    leaf_links: Expr  # leaf to spine, or inside a Dragonfly group
    upper_links: Expr  # above the spines, or between groups
    copper: Expr
    active: Expr
    groups: Expr | None = None
    fits: bool = True


def fat_tree(sheet: Worksheet, endpoints: Expr, ports: Expr) -> Wiring:
    """Rail-optimised, as in NVIDIA's SuperPOD: NIC i of each server in a unit goes to leaf i.

    Rails leave the rack, so every link is optical unless one switch serves the whole cluster.
    """
    ratio = sheet["oversubscription"]
    down = sheet.derive(
        "leaf_down_ports", floor(ports * ratio / (ratio + 1)), WHOLE, "Leaf ports to servers"
    )
    up, half = ports - down, floor(ports / 2)
    rails = smaller(sheet["gpus_per_node"], MAX_RAILS)
    leaves = sheet.derive(
        "plane_leaves",
        if_above(endpoints, ports, rails * ceil(endpoints / (rails * down)), smaller(endpoints, 1)),
        WHOLE,
        "Leaves in a plane",
        "whole scalable units",
    )
    extra_tiers = ceil(ln(larger(leaves / ports, 1)) / ln(half))
    tiers = sheet.derive(
        "fabric_tiers", if_above(leaves, 1, 2 + extra_tiers, leaves), WHOLE, "Tiers of switches"
    )
    uplinks = sheet.derive(
        "plane_uplinks", if_above(tiers, 1, leaves * up, 0), WHOLE, "Leaf uplinks in a plane"
    )
    middle_tier = ceil(uplinks / half)
    top_of_two = ceil(up / _parallel_links(ports / larger(leaves, 1), up.whole))
    return Wiring(
        tiers=tiers,
        leaves=leaves,
        spines=if_above(tiers, 2, middle_tier, if_above(tiers, 1, top_of_two, 0)),
        cores=if_above(tiers, 2, ceil(uplinks / ports) + (tiers - 3) * middle_tier, 0),
        node_links=endpoints,
        leaf_links=uplinks,
        upper_links=larger(tiers - 2, 0) * uplinks,
        copper=if_above(tiers, 1, 0, ceil(endpoints / 2)),
        active=if_above(tiers, 1, 0, floor(endpoints / 2)),
    )


def _parallel_links(spine_ports_per_leaf: Expr, uplinks: int) -> Expr:
    """Links from a leaf to each spine. An even spread needs a divisor of the uplinks."""
    most = larger(spine_ports_per_leaf, 1)
    is_power_of_two = uplinks.bit_count() == 1
    return Expr(2) ** floor(ln(most) / ln(2)) if is_power_of_two else floor(most)


def dragonfly(sheet: Worksheet, endpoints: Expr, ports: Expr) -> Wiring:
    """Balanced, a = 2p = 2h (Kim, Dally, Scott and Abts, ISCA 2008).

    As in that paper, cables within a group are electrical and those between groups optical.
    """
    per_switch = sheet.derive(
        "dragonfly_ports", floor((ports + 1) / 4), WHOLE, "Server ports, and global ports, a switch"
    )
    needed = if_above(endpoints, ports, ceil(endpoints / per_switch), smaller(endpoints, 1))
    size = sheet.derive("group_switches", smaller(2 * per_switch, needed), WHOLE, "Group size")
    groups = sheet.derive("dragonfly_groups", ceil(needed / (2 * per_switch)), WHOLE, "Groups")
    local = groups * size * (size - 1) / 2
    # However oversubscribed, each pair of groups keeps a link.
    thinned = ceil(groups * size * per_switch / (2 * sheet["oversubscription"]))
    return Wiring(
        tiers=smaller(endpoints, 1),
        leaves=groups * size,
        spines=Expr(0),
        cores=Expr(0),
        node_links=endpoints,
        leaf_links=local,
        upper_links=if_above(groups, 1, larger(thinned, groups * (groups - 1) / 2), 0),
        copper=endpoints,
        active=local,
        groups=groups,
        fits=groups.value <= size.value * per_switch.value + 1,
    )
