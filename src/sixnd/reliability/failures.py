"""How often a job fails. One rate serves the checkpoints, the spares and the simulation."""

from sixnd.formula import Figure, Worksheet
from sixnd.units import HOURS, HOURS_PER_DAY

RATED_GPUS = 8  # published rates are per 1,000 days of an 8-GPU server
RATED_DAYS = 1000


def job_mtbf_hours(sheet: Worksheet) -> Figure:
    """Any one failure stops the whole job, so the rates of its servers add up."""
    if "mtbf_hours" in sheet:
        return sheet["mtbf_hours"]
    failures = sheet["failure_rate"] * sheet["gpus"] / RATED_GPUS
    return sheet.derive(
        "mtbf_hours", RATED_DAYS * HOURS_PER_DAY / failures, HOURS, "Time between failures"
    )
