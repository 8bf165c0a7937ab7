"""A digest of the timed runs that loads in a millisecond or two. `make fit` writes it."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from sixnd.evidence.similarity import Traits
from sixnd.evidence.spread import Spread

DIGEST_FILE = Path(__file__).with_name("data") / "published.json"


@dataclass(frozen=True)
class PublishedRun:
    id: str
    model: str
    gpu: str
    gpus: int
    precision: str
    seq_len: int
    framework: str
    year: float
    tokens_per_s_per_gpu: float
    mfu: float  # 6N over the dense BF16 peak
    source: str


@dataclass(frozen=True, eq=False)
class Published:
    spread: Spread
    traits: Traits
    columns: Mapping[str, np.ndarray]  # the fields of PublishedRun

    def run(self, index: int) -> PublishedRun:
        return PublishedRun(**{name: column[index].item() for name, column in self.columns.items()})


@cache
def published() -> Published:
    stored = json.loads(DIGEST_FILE.read_text(encoding="utf-8"))
    traits, columns = (
        {name: np.array(values)[np.array(at)] for name, (values, at) in stored[part].items()}
        for part in ("traits", "runs")
    )
    return Published(Spread(**stored["spread"]), Traits(traits), columns)
