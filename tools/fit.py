"""Fits the step model's constants to the shipped runs: `python -m tools.fit`.

Memory is fitted first, then time. Every fit starts from the priors and nothing is random, so the
result depends on the table and the model alone.
"""

import json
import re
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict

import numpy as np
from scipy.optimize import least_squares

from sixnd.evidence.published import DIGEST_FILE
from sixnd.evidence.replay import Replay
from sixnd.evidence.runs import Run, shipped_runs
from sixnd.evidence.spread import Spread
from sixnd.files import write_atomically
from sixnd.step.inputs.constants import (
    CONSTANTS_FILE,
    Constants,
    constant_entries,
    measured_figures,
)
from sixnd.step.inputs.layouts import Floats
from sixnd.validation.held_out import FITS_FILE, traits_of
from tools.digest import digest_text
from tools.fit_spread import fit_spread
from tools.scoring import log_errors, predict_without_team

NOISE = 0.05  # one configuration moves by about this much between software releases
BOUNDS_IN_DEVIATIONS = 4  # of the prior, which is normal in the logarithm
FIT_MARGIN = 0.03  # by which a run should be on the right side of its GPU's capacity
OOM_WEIGHT = 10.0  # to call a failing layout safe costs more than to pass over one that fits
TEAM_DAMPING = 0.5  # a publisher of n configurations counts as n ** 0.5 of them
DIGITS = 4
_STEP = 1e-6

Errors = Callable[[Constants], Floats]


def fit(runs: Sequence[Run]) -> Constants:
    priors = {name: entry["prior"] for name, entry in constant_entries().items()}
    constants = measured_figures().replace(**priors)
    constants = _fit("memory", constants, *_memory_errors([run for run in runs if run.outcome]))
    return _fit("time", constants, *_speed_errors([r for r in runs if r.tokens_per_s_per_gpu]))


def _speed_errors(runs: Sequence[Run]) -> tuple[Errors, Floats]:
    replay, measured = Replay(runs), np.array([run.tokens_per_s_per_gpu for run in runs])

    def errors(constants: Constants) -> Floats:
        return np.asarray(np.log(replay.forecasts(constants).tokens_per_s_per_gpu / measured))

    return errors, weights_of(runs)


def _memory_errors(runs: Sequence[Run]) -> tuple[Errors, Floats]:
    """A run without a measured peak errs by how far it is on the wrong side of its capacity."""
    runs = [run for run in runs if not run.job.software.activation_offload]
    replay = Replay(runs)
    measured = np.array([run.peak_memory_gib for run in runs], dtype=float)
    side = np.array([1.0 if run.outcome == "ok" else -1.0 for run in runs])

    def errors(constants: Constants) -> Floats:
        peak_gib, fill = replay.memory(constants)
        wrong_side = np.maximum(side * np.log(fill) + FIT_MARGIN, 0)
        return np.asarray(np.where(np.isnan(measured), wrong_side, np.log(peak_gib / measured)))

    return errors, weights_of(runs) * np.where(side < 0, OOM_WEIGHT, 1.0)


def _fit(model: str, start: Constants, errors: Errors, weights: Floats) -> Constants:
    """The most probable constants, under Cauchy errors so that an odd run cannot pull far."""
    entries = {name: entry for name, entry in constant_entries().items() if entry["model"] == model}
    prior = np.log([entry["prior"] for entry in entries.values()])
    low, high = np.log([entry["bounds"] for entry in entries.values()]).T

    def residuals(trials: Floats) -> Floats:
        """A row for each row of logarithms of constants."""
        columns = dict(zip(entries, np.exp(trials).T[:, :, None], strict=True))
        scaled = errors(start.replace(**columns)) / NOISE
        misfit = np.sign(scaled) * np.sqrt(2 * weights * np.log1p(scaled**2))
        return np.hstack([misfit, (trials - prior) * BOUNDS_IN_DEVIATIONS / (high - low)])

    def jacobian(point: Floats) -> Floats:
        rows = residuals(np.vstack([point, point + _STEP * np.eye(len(point))]))
        return np.asarray((rows[1:] - rows[0]).T / _STEP)

    best = least_squares(
        lambda point: residuals(point[None])[0],
        prior,
        jacobian,
        bounds=(low, high),
        x_scale=high - low,
        ftol=1e-5,
    )
    values = (float(f"{value:.{DIGITS}g}") for value in np.exp(best.x))
    return start.replace(**dict(zip(entries, values, strict=True)))


def _constants_text(constants: Constants) -> str:
    """constants.toml with new values, and all else as it was."""
    return re.sub(
        r"(\[\w+\.(\w+)\]\nvalue = ).*",
        lambda match: f"{match[1]}{getattr(constants, match[2])}",
        CONSTANTS_FILE.read_text(encoding="utf-8"),
    )


def weights_of(runs: Sequence[Run]) -> Floats:
    """A repeat of one configuration says little that is new, and so does a large publisher."""
    repeats = Counter(map(_configuration, runs))
    weights = np.array([repeats[_configuration(run)] ** -0.5 for run in runs])
    teams = np.unique([run.team for run in runs], return_inverse=True)[1]
    weights = weights * np.bincount(teams, weights)[teams] ** -TEAM_DAMPING
    return np.asarray(weights / weights.mean() * len(repeats) / len(runs))


def _configuration(run: Run) -> tuple[object, ...]:
    job, layout = run.job, run.layout
    degrees = (layout.tp, layout.pp, layout.cp, layout.ep, layout.micro_batch)
    return run.model, job.machine.gpu.id, job.software.precision, job.seq_len, *degrees


def fit_without(team: str | None) -> dict[str, float]:
    return fit([run for run in shipped_runs() if run.team != team]).to_dict()


def main() -> None:
    runs = shipped_runs()
    teams = [None, *sorted({run.team for run in runs})]
    with ProcessPoolExecutor() as pool:
        constants = dict(zip(teams, map(Constants, pool.map(fit_without, teams)), strict=True))
    timed = [run for run in runs if run.tokens_per_s_per_gpu]
    traits, of_team = traits_of(timed), np.array([run.team for run in timed])
    errors, weights = log_errors(timed, predict_without_team(timed, constants)), weights_of(timed)

    def spread_without(team: str | None) -> Spread:
        others = of_team != team
        return fit_spread(traits.take(others), of_team[others], errors[others], weights[others])

    names = list(constant_entries())
    without = {
        team: {
            "constants": [getattr(constants[team], name) for name in names],
            "spread": asdict(spread_without(team)),
        }
        for team in teams[1:]
    }
    write_atomically(CONSTANTS_FILE, _constants_text(constants[None]))
    write_atomically(
        FITS_FILE, json.dumps({"names": names, "without": without}).replace("}}, ", "}},\n") + "\n"
    )
    write_atomically(DIGEST_FILE, digest_text(spread_without(None)))


if __name__ == "__main__":
    main()
