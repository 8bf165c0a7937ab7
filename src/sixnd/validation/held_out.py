"""For each publisher of shipped runs, the model as it is fitted without them."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from sixnd.evidence.runs import Run
from sixnd.evidence.similarity import Traits, run_traits
from sixnd.evidence.spread import Spread, bands
from sixnd.step.inputs.constants import Constants, measured_figures
from sixnd.step.inputs.layouts import Floats

FITS_FILE = Path(__file__).with_name("fits.json")


@dataclass(frozen=True)
class HeldOutFit:
    constants: Constants
    spread: Spread


@cache
def held_out_fits() -> dict[str, HeldOutFit]:
    """By the publisher that was left out. `make fit` stores them."""
    stored = json.loads(FITS_FILE.read_text(encoding="utf-8"))
    return {
        team: HeldOutFit(
            measured_figures().replace(**dict(zip(stored["names"], fit["constants"], strict=True))),
            Spread(**fit["spread"]),
        )
        for team, fit in stored["without"].items()
    }


def held_out_bands(runs: Sequence[Run]) -> tuple[Floats, Floats]:
    """Each shipped run's band, from the errors and the runs of the other publishers."""
    traits, teams = traits_of(runs), np.array([run.team for run in runs])
    timed = np.array([bool(run.tokens_per_s_per_gpu) for run in runs])
    low, high = np.empty((2, len(runs)))
    for team in set(teams):
        own, spread = teams == team, held_out_fits()[team].spread
        low[own], high[own] = bands(traits.take(own), traits.take(~own & timed), spread)
    return low, high


def traits_of(runs: Sequence[Run]) -> Traits:
    return Traits.of(run_traits(run.job, run.layout) for run in runs)
