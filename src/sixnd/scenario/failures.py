"""Inputs about what happens between steps: failures, checkpoints and spares."""

from typing import Annotated, Literal

from sixnd.job.optimizers import CHECKPOINT_BYTES
from sixnd.scenario.fields import UNSOURCED, Choice, Inputs, Number
from sixnd.units import DAYS, HOURS, RATIO, SECONDS, SECONDS_PER_DAY, SHARE, WHOLE, unit_of

CheckpointMode = Literal["async", "blocking", "in-memory"]
Execution = Literal["typical", "expert", "ideal"]


def _duration(label: str, help_: str, low: float = 0) -> Number:
    return Number(label, help_, unit=SECONDS, low=low, high=30 * SECONDS_PER_DAY)


class FailureInputs(Inputs):
    """The defaults are those of a competent team."""

    execution: Annotated[
        Execution,
        Choice(
            "Execution",
            "typical: as published campaigns of this size and length went. expert: the best "
            "layout, tuned and well run. ideal: the textbook sum, with no failures, spares or "
            "lost time",
            of=Execution,
        ),
    ] = "typical"
    goodput: Annotated[
        float | None,
        Number(
            "Goodput",
            "Share of calendar time that advances training; replaces the failure model",
            unit=SHARE,
            low=0.001,
            high=1,
        ),
    ] = None
    failure_rate: Annotated[
        float,
        Number(
            "Failure rate",
            "Failures per 1,000 days of 8 GPUs",
            "Llama 3: 419 unplanned stops in 54 days on 16,384 H100s (arXiv 2407.21783)",
            unit=RATIO,
            low=0.001,
            high=1e4,
        ),
    ] = 3.79
    mtbf_hours: Annotated[
        float | None,
        Number(
            "Time between failures",
            "Mean hours between failures of the whole job; replaces the failure rate",
            unit=HOURS,
            low=0.001,
            high=1e7,
        ),
    ] = None
    restart_seconds: Annotated[
        float | None, _duration("Restart", "From a failure until training resumes; 5min by default")
    ] = None
    checkpoint_seconds: Annotated[
        float | None,
        _duration("Checkpoint stall", "How long a save stops training; replaces the mode"),
    ] = None
    checkpoint_mode: Annotated[
        CheckpointMode,
        Choice("Checkpoint mode", "What training waits for in a save", of=CheckpointMode),
    ] = "async"
    checkpoint_interval_seconds: Annotated[
        float | None,
        _duration("Checkpoint interval", "Training time between saves; the best by default", 1),
    ] = None
    checkpoint_bytes_per_param: Annotated[
        float,
        Number(
            "Checkpoint bytes per parameter",
            "Bytes saved for each trained parameter",
            "FP32 weights, two Adam moments and a BF16 copy",
            unit=RATIO,
            low=0.5,
            high=64,
        ),
    ] = CHECKPOINT_BYTES
    checkpoints_kept: Annotated[
        int,
        Number(
            "Checkpoints kept", "Checkpoints in storage", UNSOURCED, unit=WHOLE, low=1, high=1e6
        ),
    ] = 20
    storage_gb_s: Annotated[
        float | None,
        Number(
            "Storage write rate",
            "Gigabytes per second that the whole job can write",
            unit=unit_of("GB/s"),
            low=0.001,
            high=1e6,
        ),
    ] = None
    planned_pauses: Annotated[
        float,
        Number(
            "Planned pauses",
            "Share of calendar time set aside for evaluation and maintenance",
            "none are assumed",
            unit=SHARE,
            low=0,
            high=0.95,
        ),
    ] = 0
    campaign_factor: Annotated[
        float | None,
        Number(
            "Campaign factor",
            "Share of the pace that a whole campaign keeps, failures and planned pauses apart",
            unit=SHARE,
            low=0.05,
            high=1,
        ),
    ] = None
    spare_nodes: Annotated[
        int | None,
        Number(
            "Spare servers",
            "Servers that are paid for and do not train; sized from failures by default",
            unit=WHOLE,
            low=0,
            high=1e6,
        ),
    ] = None
    spare_share: Annotated[
        float | None,
        Number("Spare share", "The same as a share of the servers", unit=SHARE, low=0, high=1),
    ] = None
    repair_days: Annotated[
        float,
        Number(
            "Repair time", "How long a failed server is out", UNSOURCED, unit=DAYS, low=0, high=365
        ),
    ] = 3
    spare_confidence: Annotated[
        float,
        Number(
            "Spare confidence",
            "Share of the time in which the spares cover every server under repair",
            "ByteRobust's practice (arXiv 2509.16293)",
            unit=SHARE,
            low=0.5,
            high=0.999,
        ),
    ] = 0.99
