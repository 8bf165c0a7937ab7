"""A plan's work on many cluster sizes, for a workbook to carry."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class SizePrediction:
    gpus: int
    layout: str
    figures: Mapping[str, float]  # of the plan at this size, by name
    # Results whose formula is another at this size, as a fabric's is on a single node.
    unlike: frozenset[str]
    token_range: tuple[float, float]  # within which this size's speed stays as it is


@dataclass(frozen=True)
class Resized:
    sizes: tuple[SizePrediction, ...]
    carried: tuple[str, ...]  # the figures that no formula gives, and that change with the size
