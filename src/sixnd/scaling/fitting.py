"""The user's own law, from small runs."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from pathlib import Path

import numpy as np

from sixnd.errors import InputError
from sixnd.files import write_atomically
from sixnd.records import NOT_IN_JSON, Record
from sixnd.scaling.assessment import FAR_REACH, extrapolation_notes
from sixnd.scaling.estimate import Optimum, estimate_optimum
from sixnd.scaling.forms import Law, LossCurve, extents
from sixnd.scaling.law_file import CONSTANT_LIMITS, law_text
from sixnd.scaling.regression import best_curve, log_errors, resampled_curves
from sixnd.scaling.runs import Floats, Runs, name_lines, read_runs
from sixnd.scenario.inputs import Scenario
from sixnd.units import SHARE, counted, three_digits

RESAMPLES = 200
PROJECTED_REACHES = (1, 10, FAR_REACH, 1000)
HELD_OUT_SHARE = 0.2
_CONSTANTS = len(fields(LossCurve))

# Rules of thumb for when to warn.
_ENOUGH_RUNS = 3 * _CONSTANTS
_ENOUGH_SIZES = 4
_ENOUGH_SPAN = {"params": 5, "tokens": 5, "compute": 30}  # highest over lowest
_LOCKSTEP_CORRELATION = 0.98
_POOR_ERROR = 0.02
_STRAY_ERROR = 0.05


@dataclass(frozen=True)
class Holdout:
    """How a fit to the smaller runs predicts the largest ones."""

    runs: int
    reach: float  # compute of the largest run, over the largest that was fitted
    mean_error: float  # absolute, as a share of the loss


@dataclass(frozen=True)
class LawFit(Record):
    """A fitted law. The P10s of the constants do not make a law together, nor do the P90s."""

    runs: int
    constants: LossCurve
    constants_p10: LossCurve
    constants_p90: LossCurve
    params_exponent: float
    mean_error: float  # absolute, as a share of the loss
    holdout: Holdout | None
    optima: tuple[Optimum, ...]
    notes: tuple[str, ...]
    law: Law = field(metadata=NOT_IN_JSON, repr=False)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the file that `scale` and `plan` take as `law`."""
        write_atomically(Path(path), law_text(self.law))


def fit_law(
    path: str | os.PathLike[str], /, *, flops: float | str | None = None, seed: int | str = 0
) -> LawFit:
    """Fit L = E + A / N^alpha + B / D^beta to a CSV file with params, tokens and loss.

    `flops` is a budget that the law is meant for: the result says whether the runs support it.
    """
    asked, path = Scenario.of({"flops": flops, "seed": seed}), Path(path)
    runs, left_out = read_runs(path)
    _refuse_too_few(runs, path)
    curve = best_curve(runs)
    errors, holdout = np.abs(log_errors(curve, runs)), _holdout(runs)
    measures = [extents(*run) for run in zip(runs.params, runs.tokens, strict=True)]
    law = Law(
        name=path.stem,
        source=f"fitted to {len(runs):,} runs in {path.name}",
        form=curve,
        fitted={name: _span([run[name] for run in measures]) for name in measures[0]},
        samples=resampled_curves(runs, curve, RESAMPLES, asked.seed),
        warnings=tuple(
            f"Warning: {doubt}"
            for doubt in (*_design_doubts(runs), *_fit_doubts(curve, errors, holdout))
        ),
    )
    largest = float(runs.flops.max())
    budgets = {largest * reach for reach in PROJECTED_REACHES} | {asked.flops or largest}
    optima = {budget: estimate_optimum(law, budget) for budget in sorted(budgets)}
    target = optima[asked.flops or largest * FAR_REACH]
    low, high = np.percentile([list(vars(each).values()) for each in law.samples], [10, 90], axis=0)
    return LawFit(
        runs=len(runs),
        constants=curve,
        constants_p10=LossCurve(*low.tolist()),
        constants_p90=LossCurve(*high.tolist()),
        params_exponent=curve.params_exponent,
        mean_error=float(errors.mean()),
        holdout=holdout,
        optima=tuple(optima.values()),
        notes=(
            *law.warnings,
            *extrapolation_notes(law, target.params, target.tokens),
            *_stray_notes(runs, errors),
            *left_out,
        ),
        law=law,
    )


def _refuse_too_few(runs: Runs, path: Path) -> None:
    if (count := _distinct_runs(runs)) < _CONSTANTS:
        raise InputError(
            f"{path} has {counted(count, 'different run')}, too few for a law of "
            f"{_CONSTANTS} constants. Give at least {_CONSTANTS}, and {_ENOUGH_RUNS} if you can."
        )
    for name, values in (("params", runs.params), ("tokens", runs.tokens), ("loss", runs.loss)):
        if values.min() == values.max():
            raise InputError(
                f"every run in {path} has the same {name}, so no law can be fitted. "
                "Give runs of several sizes, each at several token counts."
            )


def _distinct_runs(runs: Runs) -> int:
    return len(set(zip(runs.params, runs.tokens, strict=True)))


def _span(values: list[float]) -> tuple[float, float]:
    return float(min(values)), float(max(values))


def _holdout(runs: Runs) -> Holdout | None:
    is_large = runs.flops > np.quantile(runs.flops, 1 - HELD_OUT_SHARE)
    small, large = runs.where(~is_large), runs.where(is_large)
    if not len(large) or _distinct_runs(small) <= _CONSTANTS:
        return None
    return Holdout(
        runs=len(large),
        reach=float(large.flops.max() / small.flops.max()),
        mean_error=float(np.abs(log_errors(best_curve(small), large)).mean()),
    )


def _design_doubts(runs: Runs) -> Iterator[str]:
    """Weaknesses that a bootstrap can miss, since every resample shares them."""
    if (count := _distinct_runs(runs)) < _ENOUGH_RUNS:
        yield (
            f"{count} different runs are too few to trust {_CONSTANTS} constants or their ranges. "
            f"Use {_ENOUGH_RUNS} or more."
        )
    if (sizes := len(set(runs.params))) < _ENOUGH_SIZES:
        yield (
            f"the runs have only {sizes} model sizes, too few to extrapolate in size. "
            f"Use {_ENOUGH_SIZES} or more."
        )
    measures = {"params": runs.params, "tokens": runs.tokens, "compute": runs.flops}
    narrow = [
        f"{three_digits(span)}x in {name} (aim for {_ENOUGH_SPAN[name]}x)"
        for name, values in measures.items()
        if (span := values.max() / values.min()) < _ENOUGH_SPAN[name]
    ]
    if narrow:
        yield f"the runs span only {' and '.join(narrow)}, too little to extrapolate from."
    if np.corrcoef(np.log([runs.params, runs.tokens]))[0, 1] > _LOCKSTEP_CORRELATION:
        yield (
            "size and tokens rise together in these runs, so the fit cannot tell their effects "
            "apart, and its best size is arbitrary. Train each size on several token counts."
        )


def _fit_doubts(curve: LossCurve, errors: Floats, holdout: Holdout | None) -> Iterator[str]:
    stuck = [
        name
        for name in ("E", "alpha", "beta")
        if np.isclose(getattr(curve, name), CONSTANT_LIMITS[name]).any()
    ]
    if stuck:
        yield (
            f"{' and '.join(stuck)} ended at the edge of the allowed range, so the runs do not "
            "determine the law. Do not extrapolate from it."
        )
    if errors.mean() > _POOR_ERROR:
        yield (
            f"the law misses its own runs by {SHARE.show(errors.mean())} on average. "
            "Check that they share their data, tokenizer and kind of schedule."
        )
    if holdout and holdout.mean_error > _POOR_ERROR:
        yield (
            f"fitted without the largest runs, the law misses them by "
            f"{SHARE.show(holdout.mean_error)}. Expect more when it extrapolates further."
        )


def _stray_notes(runs: Runs, errors: Floats) -> Iterator[str]:
    if lines := sorted(map(int, runs.lines[errors > _STRAY_ERROR])):
        yield (
            f"The loss on {name_lines(lines)} is more than {SHARE.show(_STRAY_ERROR)} from the "
            "law. The fit resists a few such runs, but check for a typo or a run that diverged."
        )
