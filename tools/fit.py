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
OOM_WEIGHT = 3.0  # to call a failing layout safe costs more than to pass over one that fits
TEAM_DAMPING = 0.5  # a publisher of n configurations counts as n ** 0.5 of them
GUESSED_WEIGHT = 0.25  # of a run of trust C, one of whose main settings is a guess
TEAM_SPREAD = 0.015
DIGITS = 4
_STEP = 1e-6

Errors = Callable[[Constants], Floats]


def fit(runs: Sequence[Run]) -> Constants:
    priors = {name: entry["prior"] for name, entry in constant_entries().items()}
    constants = measured_figures().replace(**priors)
    constants = _fit("memory", constants, *_memory_errors([run for run in runs if run.outcome]))
    timed = [run for run in runs if run.tokens_per_s_per_gpu]
    return _fit("time", constants, *_speed_errors(timed), [run.team for run in timed])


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


def _fit(
    model: str, start: Constants, errors: Errors, weights: Floats, teams: Sequence[str] = ()
) -> Constants:
    """The most probable constants, under Cauchy errors so that an odd run cannot pull far.

    Each of the `teams` has a level of its own, fitted and then dropped, so that no constant is
    bent to explain why one team is slower throughout.
    """
    entries = {name: entry for name, entry in constant_entries().items() if entry["model"] == model}
    prior = np.log([entry["prior"] for entry in entries.values()])
    low, high = np.log([entry["bounds"] for entry in entries.values()]).T
    members = np.array([[team == each for team in teams] for each in sorted(set(teams))], float)
    members, count = members.reshape(-1, len(weights)), len(prior)

    def log_errors(trials: Floats) -> Floats:
        """A row for each row of logarithms of constants."""
        columns = dict(zip(entries, np.exp(trials).T[:, :, None], strict=True))
        return errors(start.replace(**columns))

    def residuals(points: Floats, raw: Floats) -> Floats:
        trials, levels = points[:, :count], points[:, count:]
        return np.hstack(
            [
                _cauchy((raw - levels @ members) / NOISE) * np.sqrt(weights),
                (trials - prior) * BOUNDS_IN_DEVIATIONS / (high - low),
                levels / TEAM_SPREAD,
            ]
        )

    def jacobian(point: Floats) -> Floats:
        points = np.vstack([point, point + _STEP * np.eye(len(point))])
        raw = log_errors(points[: count + 1, :count])
        rows = residuals(points, np.vstack([raw, raw[[0] * len(members)]]))
        return np.asarray((rows[1:] - rows[0]).T / _STEP)

    free = np.full(len(members), np.inf)
    best = least_squares(
        lambda point: residuals(point[None], log_errors(point[None, :count]))[0],
        np.concatenate([prior, np.zeros(len(members))]),
        jacobian,
        bounds=(np.concatenate([low, -free]), np.concatenate([high, free])),
        x_scale=np.concatenate([high - low, np.full(len(members), 0.3)]),
        ftol=1e-4,
    )
    values = (float(f"{value:.{DIGITS}g}") for value in np.exp(best.x[:count]))
    return start.replace(**dict(zip(entries, values, strict=True)))


def _cauchy(scaled: Floats) -> Floats:
    """Residuals whose squares are twice the Cauchy distribution's negative log-likelihood."""
    return np.asarray(np.sign(scaled) * np.sqrt(2 * np.log1p(scaled**2)))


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
    weights = weights * np.where([run.trust == "C" for run in runs], GUESSED_WEIGHT, 1)
    return np.asarray(weights / weights.mean() * len(repeats) / len(runs))


def _configuration(run: Run) -> tuple[object, ...]:
    job, layout = run.job, run.layout
    degrees = (layout.tp, layout.pp, layout.cp, layout.ep, layout.micro_batch)
    return (
        run.model,
        job.machine.gpu.id,
        job.software.precision,
        job.seq_len,
        job.method.name,
        *degrees,
    )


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
