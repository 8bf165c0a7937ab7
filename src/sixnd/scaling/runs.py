"""The small training runs that a law is fitted to."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from sixnd.errors import InputError
from sixnd.messages import Message
from sixnd.scaling.forms import tokens_within, training_flops
from sixnd.tables import BelowLimitError, Column, Row, read_table
from sixnd.units import COUNT, FLOPS, Unit, three_digits

Floats: TypeAlias = NDArray[np.float64]

MAX_RUNS = 5000
_LEAST_COUNT = 1e4
_LOSS = Unit("nats", three_digits, "2.85")


def _column(name: str, aliases: str, required: bool = True) -> Column:
    return Column(name, aliases.split(), required)


_COLUMNS = (
    _column(
        "params",
        "parameters n n_params num_params num_parameters parameter_count param_count "
        "model_params model_size size active_params non_embedding_params total_params",
    ),
    _column(
        "tokens",
        "d n_tokens num_tokens token_count training_tokens train_tokens tokens_seen "
        "tokens_trained total_tokens",
        required=False,
    ),
    _column("flops", "flop c compute training_flops training_flop", required=False),
    _column(
        "loss",
        "l final_loss val_loss validation_loss eval_loss test_loss final_val_loss "
        "final_validation_loss final_eval_loss train_loss training_loss final_train_loss",
    ),
    _column("exclude", "excluded excluded_outlier outlier", required=False),
)


@dataclass(frozen=True)
class Runs:
    """One run at each index, with its line in the file."""

    params: Floats
    tokens: Floats
    loss: Floats
    lines: Floats

    def __len__(self) -> int:
        return len(self.loss)

    def where(self, chosen: NDArray[np.bool_]) -> Self:
        return type(self)(*(column[chosen] for column in vars(self).values()))

    @property
    def flops(self) -> Floats:
        return training_flops(1, 1) * self.params * self.tokens


def read_runs(path: Path) -> tuple[Runs, list[str]]:
    """The runs in a CSV file, and notes on the rows that were left out."""
    table = read_table(path, _COLUMNS)
    if "tokens" not in table and "flops" not in table:
        raise InputError(f"{path}: the header has no column named tokens (or flops).")
    if len(table) > MAX_RUNS:
        raise InputError(
            f"{path} has {len(table):,} rows, above the limit of {MAX_RUNS:,}. "
            "Give the final loss of each run, not its loss curve."
        )
    rows, excluded, unfinished = [], [], []
    for row in table:
        if row.switch("exclude"):
            excluded.append(row.line)
        elif (loss := _loss(row)) is None:
            unfinished.append(row.line)
        else:
            params = _count(row, "params", 1e15)
            rows.append((params, _tokens(row, params), loss, row.line))
    left_out = {
        f"marked in the column {table.header('exclude')}": excluded,
        "no loss is given": unfinished,
        "not a run": table.skipped,
    }
    notes = [f"Left out {name_lines(lines)}: {why}." for why, lines in left_out.items() if lines]
    # Sorted, so that the order of the rows does not change the resamples.
    return Runs(*np.array(sorted(rows), dtype=float).reshape(-1, 4).T), notes


def name_lines(lines: Sequence[int], most: int = 8) -> str:
    more = f" and {len(lines) - most:,} more" if len(lines) > most else ""
    return f"line{'s' * (len(lines) > 1)} {', '.join(map(str, lines[:most]))}{more}"


def _loss(row: Row) -> float | None:
    try:
        return row.optional_number("loss", _LOSS, 1e-3, 100)
    except InputError as error:
        raise InputError(Message("{} To leave the run out, empty the cell.", error)) from None


def _count(row: Row, name: str, most: float) -> float:
    try:
        return row.number(name, COUNT, _LEAST_COUNT, most)
    except BelowLimitError as error:
        header = row.table.header(name)
        raise InputError(
            Message("{} Or name the unit in the header: '{} (M)'.", error, header)
        ) from None


def _tokens(row: Row, params: float) -> float:
    if "tokens" in row.table:
        return _count(row, "tokens", 1e18)
    least, most = training_flops(params, 1e4), training_flops(params, 1e18)
    return tokens_within(row.number("flops", FLOPS, least, most), params)
