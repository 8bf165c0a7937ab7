"""Predictions of the shipped runs by constants that were fitted without them.

The fit stores each fold's constants and the predictions that they gave, so nothing here refits.
"""

import csv
import json
from functools import cache
from pathlib import Path

import numpy as np

from sixnd.evidence.replay import Replay, RunPredictions
from sixnd.evidence.runs import shipped_runs
from sixnd.step.inputs.constants import Constants, measured_figures
from sixnd.validation.folds import folds_of

DATA = Path(__file__).with_name("data")
FITS_FILE, FORECASTS_FILE = DATA / "fits.json", DATA / "held_out.csv"


@cache
def fold_constants(split: str) -> dict[str, Constants]:
    """By the name of the fold that was left out. `split` is a key of `folds.SPLITS`."""
    stored = json.loads(FITS_FILE.read_text(encoding="utf-8"))
    return {
        fold: measured_figures().replace(**dict(zip(stored["names"], values, strict=True)))
        for fold, values in stored[split].items()
    }


def held_out(split: str = "five_fold") -> RunPredictions:
    """Computed now, by today's model, for each shipped run."""
    runs = shipped_runs()
    return out_of_fold(Replay(runs), folds_of(runs, split), fold_constants(split))


@cache
def stored_held_out(split: str = "five_fold") -> RunPredictions:
    """The same as the last fit recorded it, without the time it takes to read the runs."""
    with FORECASTS_FILE.open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    speed, memory, fits = (
        np.array([row[f"{split}_{name}"] for row in rows], dtype=float)
        for name in ("tokens_per_s_per_gpu", "peak_memory_gib", "fits")
    )
    return RunPredictions(speed, memory, fits > 0)


def out_of_fold(
    replay: Replay, folds: list[str], constants: dict[str, Constants]
) -> RunPredictions:
    names = list(constants)
    alternatives = [replay.forecasts(constants[name]) for name in names]
    return RunPredictions.picked(alternatives, [names.index(fold) for fold in folds])
