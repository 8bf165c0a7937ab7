"""Carries the error of the model on a user's runs over to other runs.

The error is taken as a Gaussian process: alike runs
err alike, so the correction and the narrowing both fade with distance.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sixnd.evidence.similarity import LAYOUT_WEIGHTS, Traits
from sixnd.step.inputs.layouts import Floats

# Round numbers that follow how the held-out errors of one team's published runs correlate.
STACK_SHARE = 0.5  # of the error: from the cluster and the software, whatever the layout
STACK_REACH, LAYOUT_REACH = 6.0, 3.0  # the distances at which the two shares fall to 1/e
REPEAT_SHARE = 0.01  # of its variance: what a repeat of the same run would not show again
CAUTION = 1.5  # at 1, the plain process, narrowed ranges hold too few runs
USUAL_ERROR = 0.15
PRIOR_RUNS = 4  # the weight of USUAL_ERROR against the errors that the user's runs show


def correlation(these: Traits, those: Traits) -> Floats:
    of_job = these.distance(those)
    of_run = of_job + these.distance(those, LAYOUT_WEIGHTS)
    shared = STACK_SHARE * np.exp(-of_job / STACK_REACH)
    return (1 - REPEAT_SHARE) * (shared + (1 - STACK_SHARE) * np.exp(-of_run / LAYOUT_REACH))


@dataclass(frozen=True, eq=False)
class Correction:
    runs: Traits
    errors: Floats  # log(measured / predicted)

    @cached_property
    def _precision(self) -> Floats:
        repeats = REPEAT_SHARE * np.eye(len(self.runs))
        return np.asarray(np.linalg.inv(correlation(self.runs, self.runs) + repeats), float)

    def to(self, others: Traits) -> tuple[Floats, Floats]:
        """For each: the expected log(measured / predicted), and the share of its range left."""
        alike = correlation(others, self.runs)
        weights = alike @ self._precision
        explained = np.clip((weights * alike).sum(axis=1), 0, 1) ** CAUTION
        # Runs that surprise, or contradict each other, settle less.
        surprise = self.errors @ self._precision @ self.errors / USUAL_ERROR**2
        left = (1 - explained) * max(1, (PRIOR_RUNS + surprise) / (PRIOR_RUNS + len(self.runs)))
        return weights @ self.errors, np.sqrt(left / (left + explained))
