"""What a user's own measurements say about their machine and their software."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import sqrt

from sixnd.evidence.transfer import Transfer
from sixnd.hardware.machine import Machine
from sixnd.scenario.layout import Pins
from sixnd.step.constants import Constants, shipped_constants
from sixnd.step.job import Job

GOODPUT_REACH = 4  # times more or fewer GPUs than were measured


@dataclass(frozen=True)
class Calibration:
    """Diagnostics move `constants` and `machine`; timed runs correct what is predicted then."""

    constants: Constants
    machine: Machine
    transfer: Transfer | None = None
    goodput: float | None = None
    goodput_gpus: int = 1  # the size at which it was measured
    notes: tuple[str, ...] = ()

    def goodput_on(self, gpus: int) -> float | None:
        """Near the measured size only. Time lost grows as the root of the size (Young 1974)."""
        growth = gpus / self.goodput_gpus
        if self.goodput is None or not 1 / GOODPUT_REACH <= growth <= GOODPUT_REACH:
            return None
        return 1 / (1 + (1 / self.goodput - 1) * sqrt(growth))


def load_calibration(
    files: Sequence[str],
    models: str | None,
    machine: Machine,
    job: Job | None = None,
    pins: Pins | None = None,
) -> Calibration:
    """From logs, diagnostics and tables of runs. `job` and `pins` fill in what a log lacks."""
    if not files:
        return Calibration(shipped_constants(), machine)
    from sixnd.evidence.own import read_own  # the readers take a while to import

    return read_own(files, models).calibration(machine, job, pins)
