"""The job and layout behind a training log. What the log leaves out comes from the plan."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from sixnd.architecture.blocks import Architecture
from sixnd.architecture.conventional import conventional_shape
from sixnd.architecture.flops import token_flops
from sixnd.errors import InputError
from sixnd.evidence.runs import Run
from sixnd.hardware.machine import Machine, machine_for
from sixnd.job.job import Job, Layout
from sixnd.measurements.batches import accumulated_batch, unpacked_mean_len
from sixnd.measurements.devices import known_gpu
from sixnd.measurements.run_log import SAME_MODEL_WITHIN, RunLog
from sixnd.messages import Message, flags
from sixnd.scenario.resolve import SIZES, JobSpec, constraints_in, layout_as_run, merged, resolve
from sixnd.search.search import Batch, search
from sixnd.step.inputs.constants import Constants
from sixnd.step.predict import describe
from sixnd.units import COUNT, TERA

PRINTED_OVER_CAUSAL = (0.85, 1.6)  # programs may count full attention and recomputation
MOST_IN_A_GUESSED_HEAD = 0.2  # unsourced: of the FLOPs, where a log lacks the vocabulary
WRITE_A_ROW = "write the run as a row of a table (see docs/calibration.md)"
_OF_A_SAMPLE = {"mean_len", "packed", "objective"}
_SEARCHED = ("tp", "pp", "cp", "ep", "zero", "micro_batch", "recompute")


@dataclass(frozen=True)
class LoggedRun:
    run: Run
    borrowed: tuple[str, ...]  # the inputs that the plan supplied
    assumed: tuple[str, ...]  # what nothing supplied, in words


def logged_layout(job: Job, spec: JobSpec, constants: Constants) -> tuple[Layout, tuple[str, ...]]:
    """The run's layout, and the parts that nothing gave, which are set to the fastest.

    The run took place, so its layout stands even if it is predicted not to fit or breaks a rule.
    """
    settings, gpus = spec.settings, spec.settings["gpus"]
    if spec.exhaustive and math.prod(settings.get(name, 1) for name in ("tp", "pp", "cp")) > gpus:
        raise InputError(f"its layout needs more than {gpus:,} GPUs.")
    open_parts = tuple(
        name
        for name in _SEARCHED
        if name not in settings and (name != "ep" or job.architecture.is_moe)
    )
    if not open_parts:
        return layout_as_run(job, settings), ()
    batch = Batch(settings["global_batch"], exact=True)
    found = search(job, gpus, batch, constraints_in(settings), constants, headroom=0)
    if layout := found.best or found.leanest:
        return layout, open_parts
    if spec.exhaustive:
        return layout_as_run(job, settings), ()
    raise InputError(f"no layout is legal: {found.violation and found.violation.sentence}.")


def logged_run(log: RunLog, machine: Machine, planned: JobSpec, constants: Constants) -> LoggedRun:
    assumed: list[str] = []
    machine = planned.machine or machine
    length = planned.architecture and resolve(replace(planned, machine=machine)).seq_len
    log = log.planned_with(planned.settings.get("framework"))
    if known := log.architecture or planned.architecture:
        log = log.of_model(known.params)
    batch = accumulated_batch(merged(log.spec, planned), planned.settings.get("grad_accum"))
    implied = JobSpec({"seq_len": length, "global_batch": batch})
    log, borrowed = _sized(log, merged(planned, implied))
    year = JobSpec({"year": planned.settings.get("year")})  # a log's date is only a guess at it
    settings = merged(year, log.spec, planned)
    if missing := [name for name in borrowed if name not in settings]:
        raise InputError(
            Message(
                "it does not give {}. If the plan's are the same, give them; otherwise {}.",
                flags(missing, " or "),
                WRITE_A_ROW,
            )
        )
    log = log.knowing(**settings)
    if log.has_unknown_precision:
        if planned.settings.get("precision", "bf16") in ("bf16", "fp16"):
            raise InputError(Message("it is quantized, but does not say how. Give {--precision}."))
        settings["precision"] = planned.settings["precision"]
    if not (speed := log.speed.tokens_per_s_per_gpu):
        raise InputError("it holds no steady speed: it has no timing, or too few steps.")

    model = _model(log, planned.architecture, borrowed, assumed)
    if set(borrowed) - {"global_batch"}:
        _check_flops(log, model, speed, borrowed)
    installed = _machine(log, machine, borrowed)
    job = resolve(JobSpec(settings, model, installed))
    layout, searched = logged_layout(job, log.spec, constants)
    if "tp" in searched and not describe(job, layout, constants).fits:
        raise InputError(
            f"it gives no layout, and none fits its model on {layout.gpus:,} GPUs. "
            f"If the plan differs from the run, {WRITE_A_ROW}."
        )
    if log.takes_samples_as_full:
        assumed.append(f"samples of a full {settings['seq_len']:,} tokens each")
    elif (mean_len := unpacked_mean_len(settings)) and "tokens_per_step" not in log.rates:
        assumed.append(f"samples of {mean_len:,.0f} tokens on average")
    if log.takes_all_weights_as_trained:
        assumed.append("all weights trained")
    if searched:
        assumed.append("the fastest layout that the plan allows")
    run = Run(
        id=log.label or "",
        team="",
        group="",
        source=", ".join(log.files),
        notes="",
        model=model.name,
        job=job,
        layout=layout,
        outcome="ok",
        tokens_per_s_per_gpu=speed,
        peak_memory_gib=None,
        memory_kind="device",
    )
    if is_above_peak(run):
        raise InputError(
            f"with the plan's inputs, its speed is above the peak of the {installed.gpu.name}. "
            f"If the plan differs from the run, {WRITE_A_ROW}."
        )
    return LoggedRun(run, tuple(borrowed), tuple(assumed))


def _sized(log: RunLog, planned: Mapping[str, Any]) -> tuple[RunLog, list[str]]:
    """The log with the plan's sizes where its own tokens per step do not imply them, and those."""
    borrowed = []
    log = log.knowing(**{name: planned.get(name) for name in _OF_A_SAMPLE - log.facts.keys()})
    for name in SIZES:
        # Samples of any length can make up a count of tokens, so there the plan's batch stands.
        is_open = name == "global_batch" and name in planned and log.facts.get("uneven_samples")
        if name not in (log if is_open else log.as_run).settings:
            borrowed.append(name)
            log = log.knowing(**{name: planned.get(name)})
    return log.as_run, borrowed


def is_above_peak(run: Run) -> bool:
    job = run.job
    flops_per_token = job.method.flops_per_weight * job.architecture.flop_params
    flops_per_s = flops_per_token * (run.tokens_per_s_per_gpu or 0)
    return flops_per_s > TERA * job.machine.gpu.peak_tflops(job.software.precision)


def _model(
    log: RunLog, model: Architecture | None, borrowed: list[str], assumed: list[str]
) -> Architecture:
    if log.architecture:
        return log.architecture
    params, shape = log.facts.get("params"), log.facts.get("shape")
    if model:
        same_size = not params or abs(model.params / params - 1) <= SAME_MODEL_WITHIN
        if same_size and (not shape or shape.outline == (model.hidden, len(model.blocks))):
            borrowed.append("model")
            return model
        whole: Architecture | None = shape and shape.with_vocab(model.vocab).model
        if whole and whole.vocab * whole.hidden <= MOST_IN_A_GUESSED_HEAD * whole.flop_params:
            assumed.append(f"the logged layers and the plan's vocabulary of {model.vocab:,}")
            return whole
    if params and log.settings.get("ep", 1) == 1:
        assumed.append(f"a conventional dense model of {COUNT.show(params)} parameters")
        return conventional_shape(params)
    if model:
        raise InputError(
            f"its model is not the plan's, and is not described in full: {WRITE_A_ROW}."
        )
    raise InputError(
        Message("it does not describe its model. Give the same {--model}, or {}.", WRITE_A_ROW)
    )


def _check_flops(log: RunLog, model: Architecture, speed: float, borrowed: list[str]) -> None:
    """A rate of FLOPs in the log shows whether the plan's model and sizes can be the run's."""
    printed = log.rates.get("tflops_per_gpu")
    implied = token_flops(model, log.settings["seq_len"]).causal * speed / TERA
    if printed and not PRINTED_OVER_CAUSAL[0] <= printed / implied <= PRINTED_OVER_CAUSAL[1]:
        raise InputError(
            Message(
                "it prints {:,.0f} TFLOP/s per GPU, but with the plan's {} its steps would "
                "make {:,.0f}. If the plan differs from the run, {}.",
                printed,
                flags(borrowed),
                implied,
                WRITE_A_ROW,
            )
        )


def _machine(log: RunLog, planned: Machine, borrowed: list[str]) -> Machine:
    if log.gpu:
        return planned if log.gpu.id == planned.gpu.id else machine_for(log.gpu)
    name = log.facts.get("gpu_name")
    if name and known_gpu(planned.gpu.id):
        raise InputError(
            Message(
                "it ran on the {}, which is not in the catalogue. Describe that in a hardware "
                "file, and give the file as {--gpu}.",
                name,
            )
        )
    borrowed.append("gpu")
    return planned
