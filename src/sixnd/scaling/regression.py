"""A loss curve through runs, by the Huber loss of the errors in log loss.

The method of Hoffmann et al. 2022, appendix D.2, with the bootstrap of Besiroglu et al. 2024.
"""

from itertools import product

import numpy as np
from scipy.optimize import minimize

from sixnd.scaling.forms import LossCurve
from sixnd.scaling.law_file import CONSTANT_LIMITS
from sixnd.scaling.runs import Floats, Runs

HUBER_DELTA = 1e-3
_STARTING_EXPONENTS = (0.15, 0.35, 0.7)
_STARTING_FLOORS = (0.3, 0.8)  # E, as a share of the lowest loss
_TERM_LIMITS = (1e-6, 1e3)


def best_curve(runs: Runs) -> LossCurve:
    """The best of the fits from a grid of starts, since the objective is not convex."""
    problem, weights = _Problem(runs), np.ones(len(runs))
    fits = [problem.solve(start, weights) for start in problem.starts()]
    return problem.curve(min(fits, key=lambda x: problem.objective(x, weights)[0]))


def resampled_curves(runs: Runs, best: LossCurve, count: int, seed: int) -> tuple[LossCurve, ...]:
    """Refits to `count` draws, with replacement, of as many runs as there are."""
    problem, size = _Problem(runs), len(runs)
    draws = np.random.default_rng(seed).multinomial(size, np.full(size, 1 / size), count)
    start = problem.coordinates(best)
    return tuple(problem.curve(problem.solve(start, draw.astype(float))) for draw in draws)


def log_errors(curve: LossCurve, runs: Runs) -> Floats:
    """ln(predicted / measured) for each run."""
    return np.log(list(map(curve.loss, runs.params, runs.tokens)) / runs.loss)


class _Problem:
    """The fit in the coordinates E, ln of each term at the runs' centre, alpha and beta.

    A and alpha trade off almost exactly; a term's value at the centre and its exponent do not.
    """

    def __init__(self, runs: Runs) -> None:
        log_sizes = np.log([runs.params, runs.tokens])
        self.centre = log_sizes.mean(axis=1)
        self.offsets = log_sizes - self.centre[:, None]
        self.loss, self.log_loss = runs.loss, np.log(runs.loss)

    def starts(self) -> list[Floats]:
        floors = self.loss.min() * np.array(_STARTING_FLOORS)
        return [
            np.array([floor, *[np.log((self.loss.mean() - floor) / 2)] * 2, alpha, beta])
            for floor, alpha, beta in product(floors, _STARTING_EXPONENTS, _STARTING_EXPONENTS)
        ]

    def objective(self, x: Floats, weights: Floats) -> tuple[float, Floats]:
        """The Huber loss and its gradient, scaled up so that the solver does not stop early."""
        terms = np.exp(x[1:3, None] - x[3:, None] * self.offsets)
        predicted = x[0] + terms[0] + terms[1]
        errors = (np.log(predicted) - self.log_loss) / HUBER_DELTA
        slopes = errors.clip(-1, 1)
        pull = weights * slopes / (HUBER_DELTA * predicted)
        gradient = np.concatenate([[pull.sum()], terms @ pull, -(terms * self.offsets) @ pull])
        return float(weights @ (slopes * (errors - slopes / 2))), gradient

    def solve(self, start: Floats, weights: Floats) -> Floats:
        term, limits = np.log(_TERM_LIMITS), CONSTANT_LIMITS
        result = minimize(
            self.objective,
            start,
            args=(weights,),
            jac=True,
            method="L-BFGS-B",
            bounds=[limits["E"], term, term, limits["alpha"], limits["beta"]],
            options={"ftol": 1e-12, "gtol": 1e-6, "maxiter": 500, "maxcor": 20},
        )
        return np.asarray(result.x)

    def curve(self, x: Floats) -> LossCurve:
        constants = [x[0], *np.exp(x[1:3] + x[3:] * self.centre), *x[3:]]
        return LossCurve(*(float(f"{value:.7g}") for value in constants))

    def coordinates(self, curve: LossCurve) -> Floats:
        exponents = np.array([curve.alpha, curve.beta])
        return np.array(
            [curve.E, *np.log([curve.A, curve.B]) - exponents * self.centre, *exponents]
        )
