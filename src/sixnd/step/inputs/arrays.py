"""Arithmetic that takes plain numbers and arrays alike."""

from collections.abc import Sequence
from dataclasses import fields, is_dataclass
from typing import Any, TypeVar

import numpy as np

# A number, or a NumPy array of them that broadcasts against the layouts' columns. Switches are
# 0 or 1, so that a choice is a product and costs no more than one.
Values = Any

MICRO, MILLI = 1e-6, 1e-3

_Record = TypeVar("_Record")


def blend(share: Values, chosen: Values, otherwise: Values) -> Values:
    """`chosen` where `share` is 1, `otherwise` where it is 0, and in proportion between."""
    if isinstance(share, float) and share in (0.0, 1.0):
        return chosen if share else otherwise
    return otherwise + share * (chosen - otherwise)


def clip(value: Values, low: Values, high: Values) -> Values:
    return np.minimum(np.maximum(value, low), high)


def slower_of(first: Values, second: Values) -> Values:
    """The time of two things that run side by side.

    The 4-norm: the longer when they differ much, 19% more when they are equal, because neither
    runs evenly and each then waits for the other at times.
    """
    return np.sqrt(np.sqrt(np.square(np.square(first)) + np.square(np.square(second))))


def exposed(transfer_s: Values, cover_s: Values, drag: Values) -> Values:
    """What a transfer adds to the `cover_s` of compute that it runs beside.

    The share `drag` of it is never hidden: its kernels take processors and memory bandwidth.
    """
    return slower_of(transfer_s * (1 - drag), cover_s) - cover_s + transfer_s * drag


def stack(records: Sequence[_Record]) -> _Record:
    """Dataclasses of numbers as one of the same kind whose fields are columns."""
    first: Any = records[0]
    if not is_dataclass(first):
        return np.array(records, dtype=float)  # type: ignore[return-value]
    kind: Any = type(first)
    columns = {
        field.name: stack([getattr(record, field.name) for record in records])
        for field in fields(first)
    }
    return kind(**columns)  # type: ignore[no-any-return]
