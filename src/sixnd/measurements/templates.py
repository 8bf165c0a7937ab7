"""Lines described as they look: "iter {step}: loss {}, time {step_time_s:ms}ms".

A name in braces takes a figure, and `{}` any word. A unit may follow the name. Spaces before a
figure may be any number or none, and a double quote stands for either kind of quote, or none.
"""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from string import Formatter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sixnd.measurements.text import TIMESTAMP, clock_s, duration_s
from sixnd.units import GIB, MIB

_MAGNITUDES = {"K": 1e3, "M": 1e6, "G": 1e9, "B": 1e9, "T": 1e12, "P": 1e15}
_SCALES = {"": 1, "ms": 1e-3, "%": 0.01, "billion": 1e9, "MiB": MIB / GIB}
# Possessive, so that no figure is read in part and no line takes more than linear time.
_NUMBER = (
    r"\d{1,18}+(?:,\d{3}(?!\d)){0,6}+(?:\.\d{1,30}+)?+(?:[eE][+-]?\d\d?+)?+"
    r"(?:[KMGBTP](?![A-Za-z]))?+"
)
_US_TIME = r"\d\d/\d\d/\d{4} \d\d:\d\d:\d\d"


def _number(scale: float, text: str) -> float:
    try:
        return float(text) * scale
    except ValueError:
        digits, size = text.replace(",", "").rstrip("KMGBTP"), _MAGNITUDES.get(text[-1], 1)
        return float(digits) * size * scale


def _us_time(text: str) -> float | None:
    return clock_s(f"{text[6:10]}-{text[:2]}-{text[3:5]}{text[10:]}")


def _compact_time(text: str) -> float | None:
    return clock_s(f"{text[:4]}-{text[4:6]}-{text[6:]}")


@dataclass(frozen=True)
class Figure:
    name: str
    pattern: str
    read: Callable[[str], Any]

    def read_all(self, texts: Sequence[str]) -> NDArray[np.float64]:
        """NaN where one cannot be read. Plain numbers and dates are converted together."""
        if texts.count(texts[0]) == len(texts):
            return np.full(len(texts), self.read(texts[0]), float)
        with suppress(ValueError):
            if isinstance(self.read, partial):
                numbers = np.fromiter(map(float, texts), float, len(texts))
                numbers *= self.read("1")
                return numbers
            if self.read is clock_s and self.read(min(texts)) and self.read(max(texts)):
                with_points = "\n".join(texts).replace(",", ".").split("\n")
                return np.array(with_points, "datetime64[us]").astype(np.int64) / 1e6
        return np.array(list(map(self.read, texts)), float)


_FORMS: dict[str, tuple[str, Callable[[str], Any]]] = {
    "time": (TIMESTAMP, clock_s),
    "us_time": (_US_TIME, _us_time),
    "compact_time": (r"\d{8} \d\d:\d\d:\d\d", _compact_time),
    "duration": (r"\d[\d:dhms]{0,12}+(?:(?: days?,)? \d[\d:hms]{1,12}+){0,3}+", duration_s),
    "per_s": (_NUMBER, lambda text: 1 / rate if (rate := _number(1, text)) else 0.0),
    "text": (r"[^|]{1,80}?", str),
    **{unit: (_NUMBER, partial(_number, scale)) for unit, scale in _SCALES.items()},
}


@dataclass(frozen=True)
class Template:
    mark: str  # the longest text that every such line has
    pattern: re.Pattern[str]
    figures: tuple[Figure, ...]


@cache
def template(text: str) -> Template:
    pattern, marks, figures = "", [], []
    for literal, name, unit, _ in Formatter().parse(text):
        pieces = (literal if name is None else literal.rstrip(' "')).split('"')
        marks += pieces
        pattern += "[\"']?".join(map(re.escape, pieces))
        if name is not None:
            pattern += r" {0,20}+" + "[\"']?" * literal.endswith('"')
        if name:
            figures.append(Figure(name, *_FORMS[unit or ""]))
            pattern += f"({figures[-1].pattern})"
        elif name is not None:
            pattern += r"\S{1,40}?"
    return Template(max(marks, key=len), re.compile(pattern), tuple(figures))
