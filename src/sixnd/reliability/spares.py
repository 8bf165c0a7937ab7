"""Servers that stand by, so that the job stays whole while others are repaired."""

import math
from statistics import NormalDist

from sixnd.formula import Expr, Figure, Worksheet, ceil, exp, floor, if_above, smaller, sqrt
from sixnd.reliability.failures import job_mtbf_hours
from sixnd.scenario.failures import FailureInputs
from sixnd.units import HOURS_PER_DAY, RATIO, WHOLE

FEW_NODES = 8  # up to here a spare adds an eighth or more to the bill, and teams do without
_NORMAL_ENOUGH = 500  # the mean from which a Poisson sum would underflow, and is not needed


def spares(sheet: Worksheet, inputs: FailureInputs) -> Figure:
    """Define `spare_nodes`. The number under repair is Poisson (Palm's theorem)."""
    if "spare_nodes" in sheet:
        return sheet["spare_nodes"]
    nodes = sheet["nodes"]
    if "spare_share" in sheet:
        return sheet.derive(
            "spare_nodes", ceil(nodes * sheet["spare_share"]), WHOLE, "Spare servers"
        )
    in_repair = sheet.derive("nodes_in_repair", mean_in_repair(sheet), RATIO, "Servers in repair")
    deviations = sheet.enter(
        "spare_deviations",
        NormalDist().inv_cdf(inputs.spare_confidence),
        RATIO,
        "Standard deviations of cover",
        "solved",
        "the normal quantile of spare_confidence",
    )
    covering = sheet.derive(
        "spares_for_cover",
        _poisson_quantile(in_repair, sheet["spare_confidence"], deviations),
        WHOLE,
        "Spares that cover them",
        "the Cornish-Fisher expansion of the Poisson quantile",
    )
    wanted = if_above(nodes, FEW_NODES, smaller(nodes, covering), 0)
    return sheet.derive("spare_nodes", wanted, WHOLE, "Spare servers")


def mean_in_repair(sheet: Worksheet) -> Expr:
    return sheet["repair_days"] * HOURS_PER_DAY / job_mtbf_hours(sheet)


def chance_whole(spare_nodes: int, in_repair: float) -> float:
    """The share of the time in which no more servers are out than there are spares."""
    if in_repair > _NORMAL_ENOUGH:
        return NormalDist(in_repair, math.sqrt(in_repair)).cdf(spare_nodes + 0.5)
    term = total = math.exp(-in_repair)
    for count in range(1, min(spare_nodes, 2 * _NORMAL_ENOUGH) + 1):
        term *= in_repair / count
        total += term
    return min(total, 1.0)


def _poisson_quantile(mean: Expr, confidence: Expr, z: Expr) -> Expr:
    """Exact up to 1. Beyond, never too few and at most one more, in a form a spreadsheet has."""
    several = floor(mean + z * sqrt(mean) + (z**2 + 2) / 6)
    some = if_above(confidence, exp(0 - mean) * (1 + mean), several, 1)
    return if_above(confidence, exp(0 - mean), some, 0)
