"""What a user's own measurements say about their machine and their software."""

from collections.abc import Sequence
from dataclasses import dataclass

from sixnd.errors import InputError
from sixnd.hardware.machine import Machine
from sixnd.scenario.layout import Pins
from sixnd.step.constants import Constants, shipped_constants
from sixnd.step.job import Job


@dataclass(frozen=True)
class Calibration:
    constants: Constants
    machine: Machine
    goodput: float | None = None
    notes: tuple[str, ...] = ()


def load_calibration(
    files: Sequence[str],
    models: str | None,
    machine: Machine,
    job: Job | None = None,
    pins: Pins | None = None,
) -> Calibration:
    if files:
        raise InputError("--calibration cannot read files yet.", "calibration")
    return Calibration(shipped_constants(), machine)
