"""Stops that come with the place: evictions from spot nodes, and a scheduler's time limit."""

from sixnd.formula import Expr, Figure, Worksheet, smaller
from sixnd.units import HOURS, SECONDS_PER_HOUR, SHARE

_MOST_PAUSED = 0.99


def with_evictions(sheet: Worksheet, mtbf_hours: Figure) -> Figure:
    """An eviction of any node loses what a failure does. The wait for another is not counted."""
    if "eviction_hours" not in sheet:
        return mtbf_hours
    per_hour = 1 / mtbf_hours + sheet["nodes"] / sheet["eviction_hours"]
    return sheet.derive("stop_hours", 1 / per_hour, HOURS, "Time between failures or evictions")


def with_job_changes(sheet: Worksheet, pauses: Figure) -> Expr:
    """Each job of a chain starts up, and saves before it ends."""
    if "max_job_hours" not in sheet:
        return pauses
    lost_s = sheet["restart_seconds"] + sheet["checkpoint_seconds"]
    share = lost_s / (sheet["max_job_hours"] * SECONDS_PER_HOUR)
    share = sheet.derive("job_changes", share, SHARE, "Starting and ending the jobs of a chain")
    return smaller(pauses + share, _MOST_PAUSED)
