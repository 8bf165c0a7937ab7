"""Fits the width of a speed's range to the errors of held-out runs."""

import numpy as np

from sixnd.evidence.spread import Spread, risks_of

_ROUNDS = 30


def fit_spread(traits, teams, errors, weights):
    """From each run's log(measured / predicted), with its publisher left out of the prediction.

    The factors are those of most likelihood under Laplace errors: a gamma GLM with a log link
    (McCullagh and Nelder 1989, ch. 8). Neither may narrow the range.
    """
    risks = np.empty((len(errors), 2))
    for team in np.unique(teams):
        risks[teams == team] = risks_of(traits.take(teams == team), traits.take(teams != team))
    design, root = np.column_stack([np.ones(len(errors)), risks]), np.sqrt(weights)
    solver = np.linalg.pinv(design * root[:, None]) * root
    slopes = solver @ np.full(len(errors), np.log(np.abs(errors).mean()))
    for _ in range(_ROUNDS):
        slopes += solver @ (np.abs(errors) / np.exp(design @ slopes) - 1) / 2
    slopes = np.maximum(slopes[1:], 0)
    scaled = errors / np.exp(risks @ slopes)
    low, high = np.quantile(scaled, [0.1, 0.9], weights=weights, method="inverted_cdf")
    return Spread(*(float(f"{value:.4g}") for value in (low, high, *np.exp(slopes))))
