"""The job and layout behind a training log. What the log leaves out comes from the plan."""

from dataclasses import dataclass, fields
from typing import Any

from sixnd.architecture.blocks import Architecture
from sixnd.architecture.conventional import conventional_shape
from sixnd.architecture.flops import flops_per_weight, token_flops
from sixnd.errors import InputError
from sixnd.evidence.runs import Run
from sixnd.hardware.machine import Machine, machine_for
from sixnd.job.job import Job, Layout
from sixnd.job.software import settle
from sixnd.measurements.devices import known_gpu
from sixnd.measurements.run_log import SAME_MODEL_WITHIN, SIZES, RunLog
from sixnd.messages import Message, flag, flags
from sixnd.scenario.layout import LayoutConstraints, SoftwareInputs
from sixnd.search.search import Batch, search
from sixnd.step.inputs.constants import Constants
from sixnd.units import COUNT, TERA

PRINTED_OVER_CAUSAL = (0.85, 1.6)  # programs may count full attention and recomputation
WRITE_A_ROW = "write the run as a row of a table (see docs/calibration.md)"


@dataclass(frozen=True)
class LoggedRun:
    run: Run
    borrowed: tuple[str, ...]  # the inputs that the plan supplied
    assumed: tuple[str, ...]  # what nothing supplied, in words


def logged_run(
    log: RunLog,
    machine: Machine,
    plan: Job | None,
    constraints: LayoutConstraints | None,
    constants: Constants,
) -> LoggedRun:
    """`constraints` may be a whole scenario, which also has the GPU count and the batch."""
    borrowed: list[str] = []
    assumed: list[str] = []
    planned = {name: getattr(constraints, name, None) for name in SIZES}
    planned["seq_len"] = planned["seq_len"] or (plan and plan.seq_len)
    borrowed += [name for name in SIZES if name not in log.settings]
    if missing := [flag(name) for name in borrowed if not planned[name]]:
        raise InputError(
            f"it does not give {' or '.join(missing)}. If the plan's are the same, give them; "
            f"otherwise {WRITE_A_ROW}."
        )
    log = log.knowing(**{name: planned[name] for name in borrowed})
    if not (speed := log.speed.tokens_per_s_per_gpu):
        raise InputError("it holds no steady speed: it has no timing, or too few steps.")

    model = _model(log, plan, borrowed, assumed)
    if set(borrowed) - {"global_batch"}:
        _check_flops(log, model, speed, borrowed)
    installed = _machine(log, plan.machine if plan else machine, borrowed)
    recipe = settle(_recipe(log, plan), installed.gpu, model)
    job = Job(model, installed, log.settings["seq_len"], recipe)
    layout = _layout(log, job, constraints or LayoutConstraints(), constants, assumed)
    run = Run(
        id=log.label or "",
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


def is_above_peak(run: Run) -> bool:
    job = run.job
    flops_per_token = flops_per_weight(job.recipe.method) * job.architecture.flop_params
    flops_per_s = flops_per_token * (run.tokens_per_s_per_gpu or 0)
    return flops_per_s > TERA * job.machine.gpu.peak_tflops(job.recipe.precision)


def _model(log: RunLog, plan: Job | None, borrowed: list[str], assumed: list[str]) -> Architecture:
    if log.architecture:
        return log.architecture
    params, shape = log.facts.get("params"), log.facts.get("shape")
    if plan:
        model = plan.architecture
        same_size = not params or abs(model.params / params - 1) <= SAME_MODEL_WITHIN
        if same_size and (not shape or shape.outline == (model.hidden, len(model.blocks))):
            borrowed.append("model")
            return model
    if params and log.settings.get("ep", 1) == 1:
        assumed.append(f"a conventional dense model of {COUNT.show(params)} parameters")
        return conventional_shape(params)
    if plan:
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


def _recipe(log: RunLog, plan: Job | None) -> SoftwareInputs:
    """The log's settings over the plan's. Its date is no guide: the plan is for the same stack."""
    logged = {
        name: log.settings[name] for name in SoftwareInputs.model_fields if name in log.settings
    }
    logged.pop("year", None)
    planned: dict[str, Any] = dict(plan.recipe) if plan else {}
    if logged.get("framework", planned.get("framework")) != planned.get("framework"):
        planned = {"year": planned.get("year")}
    if "tp" in log.settings:  # its start-up lines would have named anything but the defaults
        for name in ("precision", "pipeline_schedule", "method"):
            planned.pop(name, None)
    return SoftwareInputs.model_construct(**planned | logged)


def _layout(
    log: RunLog, job: Job, constraints: LayoutConstraints, constants: Constants, assumed: list[str]
) -> Layout:
    logged = {f.name: log.settings[f.name] for f in fields(Layout) if f.name in log.settings}
    if "tp" in logged:  # the run exists, so it stands whatever the rules and the memory say
        replicas = logged["gpus"] // (logged["tp"] * logged.get("pp", 1))
        if replicas < logged.get("cp", 1):
            raise InputError(f"its layout needs more than {logged['gpus']:,} GPUs: {WRITE_A_ROW}.")
        usual = {"shard_size": replicas, "sequence_parallel": logged["tp"] > 1}
        return Layout(**usual | logged)
    known = {
        name: logged.get(name, getattr(constraints, name))
        for name in LayoutConstraints.model_fields
    }
    batch = Batch(logged["global_batch"], exact=True)
    found = search(
        job,
        logged["gpus"],
        batch,
        LayoutConstraints.model_construct(**known),
        constants,
        headroom=0,
    )
    if not found.best:
        raise InputError(
            f"it gives no layout, and none fits its model on {logged['gpus']:,} GPUs. "
            f"If the plan differs from the run, {WRITE_A_ROW}."
        )
    assumed.append("the fastest layout that the plan allows")
    return found.best
