"""What a run's files leave unknown or doubtful."""

from collections.abc import Iterator

from sixnd.measurements.formats.sacct import LAUNCH_ERROR_WITHIN_S
from sixnd.measurements.run_log import CLOCK_TOLERANCE
from sixnd.tracking.measured import Measured, is_impossible
from sixnd.tracking.subject import Subject
from sixnd.units import SECONDS, USD

FEW_WINDOWS = 3

_PER_GPU = ("gpus", "seq_len", "global_batch")
# The inputs that a figure may wait for.
_NEEDS = {
    "gpus": ("gpus",),
    "sequence_length": ("seq_len",),
    "global_batch_size": ("global_batch",),
    "parameters": ("model",),
    "tokens_seen": ("seq_len", "global_batch"),
    "tokens_per_s": ("seq_len", "global_batch"),
    "tokens_per_s_per_gpu": _PER_GPU,
    "mfu": (*_PER_GPU, "model", "gpu"),
    "causal_mfu": (*_PER_GPU, "model", "gpu"),
    "gpu_hours": ("gpus",),
    "spent_usd": ("gpus", "price_per_gpu_hour"),
}


def missing(measured: Measured, subject: Subject) -> dict[str, tuple[str, ...]]:
    """For each unknown figure that flags alone could supply, those flags."""
    log = subject.log
    has_pace = measured.step_time_s or measured.samples_per_s or measured.tokens_per_s_per_gpu
    is_timed = log.elapsed_s or log.running_s or subject.account
    given_by_the_log = {
        *(_PER_GPU if measured.tokens_per_s_per_gpu else ()),
        *(("seq_len", "global_batch") if measured.tokens_per_s else ()),
        *(("global_batch",) if measured.samples_per_s else ()),
    }
    flags = {}
    for name, needs in _NEEDS.items():
        is_money = name in ("gpu_hours", "spent_usd")
        if name == "tokens_per_s" and measured.tokens_per_s_per_gpu:
            needs = ("gpus",)
        elif name == "tokens_seen":
            needs = needs[: 1 if log.samples_seen else 0 if log.last_step is None else 2]
        elif name.startswith(("tokens_per_s", "mfu", "causal")):
            spared = given_by_the_log - ({"seq_len"} if name == "causal_mfu" else set())
            needs = tuple(need for need in needs if has_pace and need not in spared)
        can_follow = is_timed if is_money else log.program or name == "gpus"
        if getattr(measured, name) is None and can_follow and (lacking := subject.lacks(*needs)):
            flags[name] = lacking
    return flags


def doubts(measured: Measured, subject: Subject) -> Iterator[str]:
    log, gpu = subject.log, subject.gpu
    if is_impossible(measured, subject) and gpu:
        yield (
            f"The speed comes to {measured.effective_tflops:,.0f} TFLOP/s per GPU, above the "
            f"{gpu.name}'s dense peak, so no MFU is given. Check --gpu, --gpus, --model, "
            "--seq-len and --precision."
        )
    step_s, clock_s = measured.step_time_s, log.rates.get("clock_step_time_s")
    is_derived = "step_time_s" not in log.rates
    if is_derived and step_s and clock_s and step_s > clock_s * (1 + CLOCK_TOLERANCE):
        yield (
            f"A step comes to {SECONDS.show(step_s)}, but the timestamps show "
            f"{SECONDS.show(clock_s)}. Check --gpus, --global-batch and --seq-len."
        )
    if log.speed_holds_stalls:
        yield "The Trainer's time includes evaluation and saves, so this speed does too."
    elif log.steps_logged and not log.rates and not log.notes:
        yield (
            "There is no steady speed: a launch's first line includes its start-up, and no later "
            "line gives a time."
        )
    elif 0 < log.steady_windows < FEW_WINDOWS:
        yield f"The speed rests on only {log.steady_windows} of the log's lines."
    if log.facts.get("final_batch", 0) > log.facts.get("global_batch", float("inf")):
        yield f"The batch is still ramping up to {log.facts['final_batch']:,}; the speed may rise."
    elif log.earlier_steps and log.launches != 1:
        yield "The setup or the speed changed between launches; the speed is the latest one's."
    if measured.allocation_retries:
        yield "The allocator had to retry: memory is nearly full, which can slow steps down."
    if subject.account and (early := sum(job.is_launch_error for job in subject.account.attempts)):
        yield (
            f"{early} {'job' if early == 1 else 'jobs'} failed within "
            f"{LAUNCH_ERROR_WITHIN_S // 60} minutes, like a launch error; the MTBF leaves that out."
        )
    if measured.spent_usd and subject.intent.scenario.price_per_gpu_hour is None and gpu:
        yield (
            f"Money is at the catalogue's {USD.show(subject.price_per_gpu_hour or 0)} per "
            f"GPU-hour for the {gpu.name}. Give yours with --price-per-gpu-hour."
        )
