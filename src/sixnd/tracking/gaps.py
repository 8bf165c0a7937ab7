"""What a run's files leave unknown or doubtful."""

from collections.abc import Iterator
from itertools import combinations
from operator import attrgetter

from sixnd.measurements.batches import tokens_per_sample, unpacked_mean_len
from sixnd.measurements.formats.sacct import LAUNCH_ERROR_WITHIN_S
from sixnd.measurements.run_log import CLOCK_TOLERANCE, RunLog
from sixnd.measurements.speed import product, ratio
from sixnd.messages import Message
from sixnd.scenario.resolve import SIZES
from sixnd.tracking.measured import Measured, is_impossible
from sixnd.tracking.tracked_run import TrackedRun
from sixnd.units import COUNT, SECONDS, USD, counted

FEW_WINDOWS = 3
SLOWED_FROM = 1.2  # unsourced: the latest step time over the usual one
TOKENS_TOLERANCE = 0.1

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


def _times_at_odds(log: RunLog) -> Iterator[str]:
    """The program's own timer or rate against the clock between its lines."""
    own_s, clock_s = log.speed.own_step_time_s, log.rates.get("clock_step_time_s")
    if not (own_s and clock_s) or abs(own_s / clock_s - 1) <= CLOCK_TOLERANCE:
        return
    own, clock = SECONDS.show(own_s), SECONDS.show(clock_s)
    both = f"{log.program}'s own figures give {own} a step, but the log's clock gives {clock}."
    if log.speed.step_time_s == clock_s:
        yield f"{both} The clock is used: the timer misses work such as generation or loading data."
    elif own_s < clock_s:
        yield f"{both} The speed is the program's; the rest counts against the goodput."
    elif "step_time_s" in log.rates:
        yield f"{both} The program's is used, but one of them is wrong."
    else:
        yield Message(
            "A step comes to {}, but the timestamps show {}. Check {--gpus}, {--global-batch} and "
            "{--seq-len}.",
            own,
            clock,
        )


def _tokens_at_odds(log: RunLog) -> Iterator[str]:
    """The log's own tokens against the batch times the sequence length."""
    tokens, facts = log.speed.tokens_per_step, log.facts
    by_sizes = product(facts.get("global_batch"), tokens_per_sample(facts))
    if tokens and by_sizes and abs(tokens / by_sizes - 1) > TOKENS_TOLERANCE:
        length, why = "sequence", Message("; check {--gpus}, {--global-batch} and {--seq-len}")
        if unpacked_mean_len(facts):
            length, why = "mean", Message(", with any padding" * (tokens > by_sizes))
        elif facts.get("uneven_samples") and tokens < by_sizes:
            why = Message(": samples are shorter than their cut-off")
        yield Message(
            "The log gives {} tokens a step, where the batch x the {} length is {}. The "
            "log's are used{}.",
            COUNT.show(tokens),
            length,
            COUNT.show(by_sizes),
            why,
        )
    elif log.takes_samples_as_full:
        yield Message(
            "Every sample is taken to fill {--seq-len}, so the true tokens/s can be several times "
            "lower. Give {--mean-len} or {--packed}, or train with include_num_input_tokens_seen."
        )
    printed = log.rates.get("tokens_per_s")
    sized = ratio(facts.get("tokens_per_step"), log.rates.get("step_time_s"))
    if printed and sized and printed < sized * (1 - TOKENS_TOLERANCE):
        yield (
            f"{log.program} prints {COUNT.show(printed)} tokens/s, but its batch and its step time "
            f"give {COUNT.show(sized)}. The printed rate is not used."
        )
    unpadded = ratio(log.rates.get("unpadded_tokens_per_step"), tokens)
    if unpadded and unpadded < 1 - TOKENS_TOLERANCE:
        yield f"{1 - unpadded:.0%} of the tokens are padding, which the speed includes."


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
    yield from _times_at_odds(log)
    yield from _tokens_at_odds(log)
    if log.takes_all_weights_as_trained and measured.effective_tflops:
        yield Message("All weights are taken to be trained. For adapters, give {--method}.")
    if log.has_unknown_precision:
        yield Message("The run is quantized, but the log does not say how. Give {--precision}.")
    if (slowdown := ratio(measured.latest_step_time_s, measured.step_time_s) or 1) > SLOWED_FROM:
        yield f"The latest steps take {slowdown - 1:.0%} longer than the run's usual ones."
    if log.speed_holds_stalls:
        yield "The Trainer's time includes saves, so this speed does too." + (
            " Its evaluations are taken out of all but the samples/s." * bool(log.evaluation_s)
        )
    elif log.steps_logged and not log.rates and not log.notes:
        yield (
            "There is no steady speed: a launch's first line includes its start-up, and no later "
            "line gives a time."
        )
    elif 0 < log.steady_windows < FEW_WINDOWS:
        yield f"The speed rests on only {counted(log.steady_windows, 'window')} of the log."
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
    if measured.requeues:
        yield (
            f"Slurm requeued the job {counted(measured.requeues, 'time')}. It does not record why, "
            "so the failures and the MTBF leave that out."
        )
    if measured.spent_usd and not run.options.scenario.given_price and gpu:
        yield (
            Message(
                "Money is at the catalogue's {} per GPU-hour for the {}. Give yours with "
                "{--price-per-gpu-hour}.",
                USD.show(run.price_per_gpu_hour or 0),
                gpu.name,
            )
        )
