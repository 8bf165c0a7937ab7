"""Many layouts at once, as NumPy columns."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from sixnd.job.framework import RECOMPUTE
from sixnd.job.job import Layout

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]


@dataclass(frozen=True, kw_only=True, eq=False)
class Layouts:
    """The fields of `Layout`, each a column with one entry for each layout."""

    gpus: Ints
    global_batch: Ints
    micro_batch: Ints
    tp: Ints
    pp: Ints
    vp: Ints
    cp: Ints
    ep: Ints
    etp: Ints
    zero: Ints
    shard_size: Ints
    recompute: Ints
    sequence_parallel: Bools

    @classmethod
    def of(cls, layouts: Iterable[Layout]) -> Self:
        rows = [vars(one) | {"recompute": RECOMPUTE.index(one.recompute)} for one in layouts]
        columns: dict[str, Any] = {
            name: np.array([row[name] for row in rows], bool if kind is Bools else np.int64)
            for name, kind in ((field.name, field.type) for field in fields(cls))
        }
        return cls(**columns)

    def __len__(self) -> int:
        return len(self.gpus)

    def __getitem__(self, index: int) -> Layout:
        row = {field.name: getattr(self, field.name)[index].item() for field in fields(self)}
        return Layout(**row | {"recompute": RECOMPUTE[row["recompute"]]})

    def take(self, which: Ints | Bools | slice) -> Self:
        """The layouts at these positions, or under this mask."""
        return type(self)(
            **{field.name: getattr(self, field.name)[which] for field in fields(self)}
        )

    @cached_property
    def dp(self) -> Ints:
        return self.gpus // (self.tp * self.pp * self.cp)

    @cached_property
    def micro_batches(self) -> Ints:
        return self.global_batch // (self.dp * self.micro_batch)
