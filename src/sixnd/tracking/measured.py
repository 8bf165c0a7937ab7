"""The figures of a run that follow from its files alone."""

from dataclasses import dataclass, replace
from datetime import datetime

from sixnd.architecture.flops import token_flops
from sixnd.job.methods import METHODS
from sixnd.measurements.formats.sacct import Accounting
from sixnd.measurements.run_log import RunLog
from sixnd.measurements.speed import product, ratio
from sixnd.tracking.tracked_run import TrackedRun
from sixnd.units import SECONDS_PER_DAY, SECONDS_PER_HOUR, TERA


@dataclass(frozen=True, kw_only=True)
class Measured:
    """None is unknown. `reported_*` is as the program printed it, in its own convention."""

    program: str | None = None
    runs: int | None = None
    gpus: int | None = None
    gpu: str | None = None
    layout: str | None = None
    parameters: float | None = None
    is_moe: bool | None = None
    sequence_length: int | None = None
    global_batch_size: int | None = None

    step_time_s: float | None = None
    wall_step_time_s: float | None = None
    latest_step_time_s: float | None = None
    samples_per_s: float | None = None
    tokens_per_step: float | None = None
    tokens_per_s: float | None = None
    tokens_per_s_per_gpu: float | None = None
    effective_tflops: float | None = None
    causal_tflops_per_gpu: float | None = None
    mfu: float | None = None
    causal_mfu: float | None = None
    full_attention_mfu: float | None = None
    mfu_of_precision_peak: float | None = None
    reported_tflops_per_gpu: float | None = None
    reported_tflops_total: float | None = None
    reported_mfu: float | None = None

    peak_reserved_gib: float | None = None
    peak_allocated_gib: float | None = None
    allocation_retries: int | None = None

    last_step: int | None = None
    total_steps: int | None = None
    steps_logged: int | None = None
    skipped_steps: int | None = None
    tokens_seen: float | None = None
    remaining_step_time_days: float | None = None
    last_seen: datetime | None = None

    goodput: float | None = None
    launches: int | None = None
    restarts: int | None = None
    repeated_steps: int | None = None
    failures: int | None = None
    mtbf_hours: float | None = None
    checkpoint_stall_s: float | None = None
    checkpoint_load_s: float | None = None
    evaluation_s: float | None = None

    elapsed_hours: float | None = None
    gpu_hours: float | None = None
    spent_usd: float | None = None
    jobs_run: int | None = None
    node_hours: float | None = None
    node_failures: int | None = None
    other_failures: int | None = None
    time_limit_ends: int | None = None
    requeues: int | None = None
    queue_wait_hours: float | None = None
    allocated_fraction: float | None = None
    energy_mwh: float | None = None


def measure(run: TrackedRun) -> Measured:
    measured = replace(_logged(run.log), gpu=run.gpu.id if run.gpu else None)
    if size := run.size:
        measured = replace(measured, parameters=size.params, is_moe=size.architecture.is_moe)
        measured = _with_flops(measured, run)
    if run.account:
        measured = _with_account(measured, run.account, run.gpus)
    return replace(measured, spent_usd=product(measured.gpu_hours, run.price_per_gpu_hour))


def _logged(log: RunLog) -> Measured:
    speed, facts, gpus = log.speed, log.facts, log.facts.get("gpus")
    elapsed_s = log.elapsed_s or (log.running_s if log.launches == 1 else None)
    held_s = elapsed_s + log.resized_s if elapsed_s else log.running_s
    retries = log.peaks.get("allocation_retries")
    return Measured(
        program=log.program,
        runs=1 if log.program else None,
        gpus=gpus,
        layout=_layout(log),
        parameters=facts.get("params"),
        is_moe=log.is_moe,
        sequence_length=facts.get("seq_len"),
        global_batch_size=facts.get("global_batch"),
        step_time_s=speed.step_time_s,
        wall_step_time_s=log.wall_step_time_s,
        latest_step_time_s=log.latest_step_time_s,
        samples_per_s=speed.samples_per_s,
        tokens_per_step=speed.tokens_per_step,
        tokens_per_s=speed.tokens_per_s,
        tokens_per_s_per_gpu=speed.tokens_per_s_per_gpu,
        reported_tflops_per_gpu=log.rates.get("tflops_per_gpu"),
        reported_tflops_total=log.rates.get("tflops_total"),
        reported_mfu=log.rates.get("mfu"),
        peak_reserved_gib=log.peaks.get("peak_reserved_gib"),
        peak_allocated_gib=log.peaks.get("peak_allocated_gib"),
        allocation_retries=None if retries is None else round(retries),
        last_step=log.last_step,
        total_steps=log.total_steps,
        steps_logged=log.steps_logged or None,
        skipped_steps=log.skipped_steps,
        tokens_seen=log.tokens_seen,
        remaining_step_time_days=ratio(_remaining_s(log), SECONDS_PER_DAY),
        last_seen=log.last_seen,
        goodput=log.goodput,
        launches=log.launches,
        restarts=log.launches and log.launches - 1,
        repeated_steps=log.repeated_steps,
        failures=log.failures,
        mtbf_hours=ratio(ratio(log.running_s, SECONDS_PER_HOUR), log.failures),
        checkpoint_stall_s=log.checkpoint_stall_s,
        checkpoint_load_s=log.checkpoint_load_s,
        evaluation_s=log.evaluation_s,
        elapsed_hours=ratio(elapsed_s, SECONDS_PER_HOUR),
        gpu_hours=ratio(product(held_s, gpus), SECONDS_PER_HOUR),
    )


def _remaining_s(log: RunLog) -> float | None:
    """The rest of the program's own schedule. During a batch ramp, steps will grow."""
    if log.total_steps is None or log.last_step is None:
        return None
    steps, facts = max(0, log.total_steps - log.last_step), log.facts
    growth = ratio(facts.get("final_batch"), facts.get("global_batch")) or 1
    if growth > 1 and "total_samples" in facts and log.samples_seen:
        return ratio(max(0, facts["total_samples"] - log.samples_seen), log.speed.samples_per_s)
    return product(steps, growth, log.speed.step_time_s) if steps else 0.0


def _layout(log: RunLog) -> str | None:
    tp, pp, vp, cp, ep = (log.facts.get(name, 1) for name in ("tp", "pp", "vp", "cp", "ep"))
    if "tp" not in log.facts or "gpus" not in log.facts:
        return None
    words = [f"tp{tp}", f"pp{pp}", *[f"vpp{vp}"] * (vp > 1), f"cp{cp}", *[f"ep{ep}"] * (ep > 1)]
    return " ".join([*words, f"dp{log.facts['gpus'] // (tp * pp * cp)}"])


def _with_flops(measured: Measured, run: TrackedRun) -> Measured:
    size, rate = run.size, measured.tokens_per_s_per_gpu
    seq_len = run.log.as_run.facts.get("seq_len")
    if not (size and rate):
        return measured
    passes = METHODS[run.log.facts.get("method", "full")].flops_per_weight
    effective = passes * size.flop_params * rate / TERA
    causal = full = None
    if seq_len:
        flops = token_flops(size.architecture, seq_len)
        causal = effective + (flops.causal - flops.weights) * rate / TERA
        full = effective + (flops.full - flops.weights) * rate / TERA
    measured = replace(measured, effective_tflops=effective, causal_tflops_per_gpu=causal)
    if not run.gpu or is_impossible(measured, run):
        return measured
    peak = run.gpu.bf16_tflops
    own_peak = run.gpu.peaks_tflops.get(run.log.facts.get("precision", "bf16"))
    return replace(
        measured,
        mfu=effective / peak,
        causal_mfu=ratio(causal, peak),
        full_attention_mfu=ratio(full, peak),
        mfu_of_precision_peak=None if run.log.has_unknown_precision else ratio(effective, own_peak),
    )


def is_impossible(measured: Measured, run: TrackedRun) -> bool:
    """Whether the speed is above the GPU's dense peak in the run's precision, or in any."""
    if not (run.gpu and measured.effective_tflops):
        return False
    peaks = run.gpu.peaks_tflops
    peak = peaks.get(run.log.facts.get("precision", ""), max(peaks.values()))
    return measured.effective_tflops > peak


def _with_account(measured: Measured, account: Accounting, gpus: int | None) -> Measured:
    """Slurm knows better than a log what was allocated, and why jobs ended."""
    restarts = max(account.restarts, measured.restarts or 0)
    return replace(
        measured,
        launches=restarts + 1,
        restarts=restarts,
        failures=account.interruptions,
        mtbf_hours=ratio(account.running_hours, account.interruptions),
        elapsed_hours=account.elapsed_hours or measured.elapsed_hours,
        last_seen=measured.last_seen or account.last_seen,
        gpu_hours=account.hours_of("gpus") or product(account.running_hours, gpus),
        jobs_run=len(account.attempts),
        node_hours=account.hours_of("nodes"),
        node_failures=account.ended_in("NODE_FAIL"),
        other_failures=account.other_failures,
        time_limit_ends=account.ended_in("TIMEOUT"),
        requeues=account.ended_in("REQUEUED"),
        queue_wait_hours=account.queue_wait_hours,
        allocated_fraction=account.allocated_fraction,
        energy_mwh=account.energy_mwh,
    )
