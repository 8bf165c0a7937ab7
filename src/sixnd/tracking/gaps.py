"""What a run's files leave unknown or doubtful."""

from collections.abc import Iterator
from itertools import combinations
from operator import attrgetter

from sixnd.measurements.formats.sacct import LAUNCH_ERROR_WITHIN_S
from sixnd.measurements.run_log import CLOCK_TOLERANCE, RunLog
from sixnd.messages import Message
from sixnd.scenario.resolve import SIZES
from sixnd.tracking.measured import Measured, is_impossible
from sixnd.tracking.tracked_run import TrackedRun
from sixnd.units import SECONDS, USD

FEW_WINDOWS = 3

_PER_GPU = "speed.tokens_per_s_per_gpu"
# For each figure, the one of the log's that it follows from, and the inputs that it needs besides.
_NEEDS = {
    "sequence_length": ("program", "seq_len"),
    "global_batch_size": ("program", "global_batch"),
    "parameters": ("program", "model"),
    "step_time_s": ("speed.step_time_s",),
    "samples_per_s": ("speed.samples_per_s",),
    "tokens_seen": ("tokens_seen",),
    "tokens_per_s": ("speed.tokens_per_s",),
    "tokens_per_s_per_gpu": (_PER_GPU,),
    "effective_tflops": (_PER_GPU, "model"),
    "causal_tflops_per_gpu": (_PER_GPU, "seq_len", "model"),
    "mfu": (_PER_GPU, "model", "gpu"),
    "causal_mfu": (_PER_GPU, "seq_len", "model", "gpu"),
    "full_attention_mfu": (_PER_GPU, "seq_len", "model", "gpu"),
}


def missing(measured: Measured, run: TrackedRun) -> dict[str, tuple[str, ...]]:
    """For each unknown figure that flags alone could supply, those flags."""
    log, needs = run.log, {"gpus": ["gpus"]}
    for name, (basis, *others) in _NEEDS.items():
        if (sizes := _fewest_sizes(log, basis)) is not None:
            needs[name] = list(dict.fromkeys((*sizes, *others)))
    if log.elapsed_s or log.running_s or run.account:
        needs |= {"gpu_hours": ["gpus"], "spent_usd": ["gpus", "price_per_gpu_hour"]}
    flags = {name: run.lacks(*needs[name]) for name in needs if getattr(measured, name) is None}
    return {name: lacking for name, lacking in flags.items() if lacking}


def _fewest_sizes(log: RunLog, figure: str) -> tuple[str, ...] | None:
    """The sizes that would make a figure of the log known, found by trying them."""
    choices = (sizes for count in range(len(SIZES) + 1) for sizes in combinations(SIZES, count))
    known = attrgetter(figure)
    return next((each for each in choices if known(log.knowing(**dict.fromkeys(each, 1)))), None)


def doubts(measured: Measured, run: TrackedRun) -> Iterator[str]:
    log, gpu = run.log, run.gpu
    if is_impossible(measured, run) and gpu:
        yield (
            Message(
                "The speed comes to {:,.0f} TFLOP/s per GPU, above the {}'s dense peak, so no "
                "MFU is given. Check {--gpu}, {--gpus}, {--model}, {--seq-len} and "
                "{--precision}.",
                measured.effective_tflops,
                gpu.name,
            )
        )
    step_s, clock_s = measured.step_time_s, log.rates.get("clock_step_time_s")
    is_derived = "step_time_s" not in log.rates
    if is_derived and step_s and clock_s and step_s > clock_s * (1 + CLOCK_TOLERANCE):
        yield (
            Message(
                "A step comes to {}, but the timestamps show {}. Check {--gpus}, "
                "{--global-batch} and {--seq-len}.",
                SECONDS.show(step_s),
                SECONDS.show(clock_s),
            )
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
    if run.account and (early := sum(job.is_launch_error for job in run.account.attempts)):
        yield (
            f"{early} {'job' if early == 1 else 'jobs'} failed within "
            f"{LAUNCH_ERROR_WITHIN_S // 60} minutes, like a launch error; the MTBF leaves that out."
        )
    if measured.spent_usd and run.options.scenario.price_per_gpu_hour is None and gpu:
        yield (
            Message(
                "Money is at the catalogue's {} per GPU-hour for the {}. Give yours with "
                "{--price-per-gpu-hour}.",
                USD.show(run.price_per_gpu_hour or 0),
                gpu.name,
            )
        )
