"""The calibration that the inputs ask for."""

from collections.abc import Sequence

from sixnd.calibration.calibration import Calibration
from sixnd.hardware.machine import Machine
from sixnd.scenario.resolve import JobSpec
from sixnd.step.inputs.constants import shipped_constants


def load_calibration(
    files: Sequence[str], models: str | None, machine: Machine, planned: JobSpec
) -> Calibration:
    """From logs, diagnostics and tables of runs. `planned` fills in what a log lacks."""
    if not files:
        return Calibration(shipped_constants(), machine)
    from sixnd.calibration.user_runs import read_user_runs  # the readers take a while to import

    return read_user_runs(files, models).calibration(machine, planned)
