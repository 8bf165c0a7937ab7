"""Figures that may be unknown, and ranges, as every view words them."""

from collections.abc import Callable
from typing import TypeAlias

from sixnd.messages import EXAMPLE, Mention
from sixnd.scenario.inputs import INPUTS

Show: TypeAlias = Callable[[float], str]

DASH = "-"


def if_known(value: float | None, show: Show) -> str:
    return "" if value is None else show(value)


def or_dash(value: float | None, show: Show) -> str:
    return DASH if value is None else show(value)


def rough_share(share: float) -> str:
    """Whole percents, as befits the end of a range, unless that would hide a small one."""
    return f"{share:.0%}" if share >= 0.01 else f"{100 * share:.1g}%"


def between(low: float | None, high: float | None, show: Show) -> str:
    """Both ends in full, or nothing where one is unknown."""
    return "" if low is None or high is None else f"{show(low)} to {show(high)}"


def span(low: float | None, high: float | None, show: Show) -> str:
    """A range with its unit said once, or nothing where the two ends read the same."""
    start, end = if_known(low, show), if_known(high, show)
    if start == end or not (start and end):
        return ""
    number, _, unit = start.partition(" ")
    return f"{number if unit and end.endswith(unit) else start} to {end}"


LEAST_SHARE_SHOWN = 0.0005


# These stand without their help, so their labels must say more; and time is also solved for.
_LABELS = {"days": "Time", "price_per_gpu_hour": "Rent per GPU-hour"}
_LABELS |= {name: f"{INPUTS[name].label} (command line only)" for name in ("calibration", "offers")}


def label_of(name: str) -> str:
    """What the page and the report call an input."""
    return _LABELS.get(name, INPUTS[name].label)


def label_for(mention: Mention) -> str:
    """An input or option as the page and the report word it."""
    if mention.name == EXAMPLE:
        return ""
    if mention.name == "show":
        return f"see {mention.value}"
    name = mention.name.removeprefix("no_")
    label = label_of(name) if name in INPUTS else name.replace("_", " ")
    return f"{label} {mention.value if name == mention.name else 'off'}".rstrip()
