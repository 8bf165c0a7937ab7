"""What is bought, powered and billed: the GPUs that train, and those that come with them."""

from sixnd.formula import Expr, Figure, Worksheet, ceil
from sixnd.hardware.catalogue import Price
from sixnd.units import USD, WHOLE


def billed_gpus(sheet: Worksheet) -> Figure:
    if "billed_gpus" in sheet:
        return sheet["billed_gpus"]
    return sheet.derive("billed_gpus", gpus_with_spares(sheet), WHOLE, "GPUs with spares")


def gpus_with_spares(sheet: Worksheet) -> Expr:
    return sheet["gpus"] + sheet["spare_nodes"] * sheet["gpus_per_node"]


def billed_nodes(sheet: Worksheet) -> Expr:
    return ceil(billed_gpus(sheet) / sheet["gpus_per_node"])


def priced(sheet: Worksheet, name: str, label: str, default: Price) -> Figure:
    """The user's price `name`, or else the default with its date."""
    if default.own and name not in sheet:
        return sheet.enter(name, default.usd, USD, label, "given", default.source)
    return sheet.assume(name, default.usd, USD, label, default.cited)
