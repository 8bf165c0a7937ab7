"""Goodput: the share of calendar time that advances training."""

import math
from dataclasses import dataclass, field

from sixnd.formula import Expr, Figure, Worksheet, smaller
from sixnd.messages import Message
from sixnd.records import NOT_IN_JSON
from sixnd.reliability import checkpoints
from sixnd.reliability.campaign import CampaignModel, campaign_factor, campaign_model
from sixnd.reliability.checkpoints import MAX_EXPONENT, bounded_exp
from sixnd.reliability.failures import job_mtbf_hours
from sixnd.reliability.spares import chance_whole, mean_in_repair
from sixnd.reliability.stops import with_evictions, with_job_changes
from sixnd.scenario.failures import FailureInputs
from sixnd.units import HOURS, SECONDS, SECONDS_PER_DAY, SECONDS_PER_HOUR, SHARE

RESTART_S = 300
RESTART_SOURCE = "the quick end of Meta's 5 to 20 minutes (arXiv 2410.21680)"
NO_PROGRESS_GOODPUT = 0.01

_LOW_GOODPUT = 0.75
_MANY_SPARES = 0.15


@dataclass(frozen=True, kw_only=True)
class Reliability:
    goodput: float
    goodput_is_given: bool
    mtbf_hours: float
    restart_seconds: float
    recovery_s: float  # the restart, plus the work done while the last save was being written
    checkpoint_bytes: float
    checkpoint_mode: str | None  # None when the stall is given
    checkpoint_seconds: float
    checkpoint_write_s: float | None
    checkpoint_interval_s: float
    checkpoint_interval_steps: int | None
    young_daly_interval_s: float
    saves_per_day: float
    checkpoint_storage_bytes: float
    failure_goodput: float  # after checkpoints and failures alone
    planned_pauses: float
    campaign_factor: float
    campaign_range: tuple[float, float] = field(metadata=NOT_IN_JSON)  # factors on a default one
    lost_shares: dict[str, float]  # of calendar time, by cause; they add up to 1 - goodput
    nodes_in_repair: float
    chance_spares_suffice: float
    notes: tuple[str, ...] = field(default=(), metadata=NOT_IN_JSON)


def reliability(
    sheet: Worksheet, inputs: FailureInputs, campaigns: CampaignModel | None = None
) -> Reliability:
    """Define `mtbf_hours`, `checkpoint_bytes`, `checkpoint_interval_s` and `goodput`."""
    mtbf_hours = with_evictions(sheet, job_mtbf_hours(sheet))
    mtbf = sheet.derive("mtbf_s", mtbf_hours * SECONDS_PER_HOUR, SECONDS, "The same in seconds")
    size = checkpoints.checkpoint_bytes(sheet)
    stall, background = checkpoints.checkpoint_stall(sheet, inputs)
    interval = checkpoints.checkpoint_interval(sheet, mtbf, stall, background)
    restart = sheet.assume("restart_seconds", RESTART_S, SECONDS, "Restart", RESTART_SOURCE)
    recovery = restart
    if background:
        recovery = sheet.derive("recovery_s", restart + background, SECONDS, "Recovery")
    surviving = failure_goodput(mtbf, stall, recovery, interval)

    if inputs.execution == "ideal":
        sheet.assume("goodput", 1, SHARE, "Goodput", "an ideal run loses no time")
    is_given = "goodput" in sheet  # by the user, or measured in a log
    campaign_range = (1.0, 1.0)
    if not is_given and _takes_default_campaign(inputs):
        pace = (campaigns or campaign_model()).pace
        campaign_range = campaign_factor(sheet, inputs.execution, pace)
    if is_given:
        goodput, pauses, campaign = sheet["goodput"].value, 0.0, 1.0
        lost, notes = {"unspecified": 1 - goodput}, tuple[str, ...]()
    else:
        goodput, pauses, campaign = _goodput(sheet, surviving)
        cycle = (mtbf.value, stall.value, recovery.value, interval.value)
        lost = _lost_shares(surviving.value, pauses, campaign, *cycle)
        notes = _failure_notes(mtbf_hours, surviving.value)

    in_repair = mean_in_repair(sheet).value
    step_s = sheet.known("step_seconds")
    return Reliability(
        goodput=goodput,
        goodput_is_given=is_given,
        mtbf_hours=mtbf_hours.value,
        restart_seconds=restart.value,
        recovery_s=recovery.value,
        checkpoint_bytes=size.value,
        checkpoint_mode=inputs.checkpoint_mode if inputs.checkpoint_seconds is None else None,
        checkpoint_seconds=stall.value,
        checkpoint_write_s=sheet.known("checkpoint_write_s"),
        checkpoint_interval_s=interval.value,
        checkpoint_interval_steps=max(1, round(interval.value / step_s)) if step_s else None,
        young_daly_interval_s=sheet["young_daly_interval_s"].value,
        saves_per_day=SECONDS_PER_DAY * goodput / interval.value,
        checkpoint_storage_bytes=size.value * inputs.checkpoints_kept,
        failure_goodput=surviving.value,
        planned_pauses=pauses,
        campaign_factor=campaign,
        campaign_range=campaign_range,
        lost_shares=lost,
        nodes_in_repair=in_repair,
        chance_spares_suffice=chance_whole(sheet["spare_nodes"].whole, in_repair),
        notes=notes + _spare_notes(sheet, inputs),
    )


def failure_goodput(mtbf_s: Expr, stall_s: Expr, recovery_s: Expr, interval_s: Expr) -> Expr:
    """Exact for failures at random times, which may also strike a save or a restart.

    The reciprocal of the expected run time in Daly 2006, equation 20.
    """
    failed_attempts = bounded_exp((interval_s + stall_s) / mtbf_s) - 1
    return smaller(1, interval_s / (mtbf_s * bounded_exp(recovery_s / mtbf_s) * failed_attempts))


def _takes_default_campaign(inputs: FailureInputs) -> bool:
    """A user who gives all three figures of the formula gets the formula's value."""
    own_figures = (inputs.mtbf_hours, inputs.checkpoint_seconds, inputs.restart_seconds)
    return inputs.campaign_factor is None and None in own_figures


def _goodput(sheet: Worksheet, surviving: Expr) -> tuple[float, float, float]:
    """The goodput, with the planned pauses and the campaign factor that are in it."""
    after_failures = sheet.derive(
        "failure_goodput", surviving, SHARE, "Left after failures", "Daly 2006, equation 20"
    )
    pauses = with_job_changes(sheet, sheet["planned_pauses"])
    goodput, factor = after_failures * (1 - pauses), 1.0
    if "campaign_factor" in sheet:
        campaign = sheet["campaign_factor"]
        goodput, factor = goodput * campaign, campaign.value
    return sheet.derive("goodput", goodput, SHARE, "Goodput").value, pauses.value, factor


def _lost_shares(
    surviving: float,
    pauses: float,
    campaign: float,
    mtbf_s: float,
    stall_s: float,
    recovery_s: float,
    interval_s: float,
) -> dict[str, float]:
    running = (1 - pauses) * campaign
    restarting = -math.expm1(-min(recovery_s / mtbf_s, MAX_EXPONENT))
    saving = surviving * stall_s / interval_s
    return {
        "checkpoints": running * saving,
        "redone_work": running * max(0.0, 1 - surviving - saving - restarting),
        "restarts": running * restarting,
        "planned_pauses": pauses,
        "campaign": 1 - pauses - running,
    }


def _failure_notes(mtbf_hours: Figure, surviving: float) -> tuple[str, ...]:
    if surviving >= _LOW_GOODPUT:
        return ()
    effect = (
        "the job makes almost no progress"
        if surviving < NO_PROGRESS_GOODPUT
        else f"failures and checkpoints take {SHARE.show(1 - surviving)} of the time"
    )
    return (
        Message(
            "With a failure every {}, {}. Quicker restarts ({--restart-seconds}) and saves "
            "({--checkpoint-mode} in-memory), or fewer GPUs, lose less.",
            HOURS.show(mtbf_hours.value),
            effect,
        ),
    )


def _spare_notes(sheet: Worksheet, inputs: FailureInputs) -> tuple[str, ...]:
    share = sheet["spare_nodes"].value / sheet["nodes"].value
    if inputs.spare_nodes is not None or inputs.spare_share or share <= _MANY_SPARES:
        return ()
    return (
        Message(
            "Spares add {} to the cluster, since each failure is taken to cost a server for "
            "{}. Set {--repair-days} or {--spare-nodes}.",
            SHARE.show(share),
            sheet["repair_days"],
        ),
    )
