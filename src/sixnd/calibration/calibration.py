"""What a user's own measurements say about their machine and their software."""

from dataclasses import dataclass
from math import sqrt

from sixnd.calibration.correction import Correction
from sixnd.hardware.machine import Machine
from sixnd.step.inputs.constants import Constants

GOODPUT_REACH = 4  # times more or fewer GPUs than were measured


@dataclass(frozen=True)
class Calibration:
    """Diagnostics move `constants` and `machine`; timed runs correct what is predicted then."""

    constants: Constants
    machine: Machine
    correction: Correction | None = None
    year: float | None = None  # of the logged software, which the plan is then for too
    goodput: float | None = None
    goodput_gpus: int = 1  # the size at which it was measured
    notes: tuple[str, ...] = ()

    def goodput_on(self, gpus: int) -> float | None:
        """Near the measured size only. Time lost grows as the root of the size (Young 1974)."""
        growth = gpus / self.goodput_gpus
        if self.goodput is None or not 1 / GOODPUT_REACH <= growth <= GOODPUT_REACH:
            return None
        return 1 / (1 + (1 / self.goodput - 1) * sqrt(growth))
