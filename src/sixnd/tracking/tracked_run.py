"""The run that is tracked: its log, completed by the flags and then by the plan."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from sixnd.errors import InputError
from sixnd.hardware.accelerators import Accelerator
from sixnd.hardware.find import find_accelerator
from sixnd.measurements.batches import accumulated_batch
from sixnd.measurements.formats.sacct import Accounting
from sixnd.measurements.run_log import SAME_MODEL_WITHIN, RunLog
from sixnd.messages import Message, flag, flags, joined
from sixnd.planner.problem import Problem
from sixnd.planner.workload import Size, given_size
from sixnd.scenario.inputs import SPEEDS, Scenario
from sixnd.scenario.layout import LayoutConstraints
from sixnd.scenario.resolve import SETTINGS, SIZES, JobSpec, merged
from sixnd.scenario.shape import MODEL_AND_SIZES
from sixnd.tracking.options import TrackOptions
from sixnd.units import COUNT

_MODEL = MODEL_AND_SIZES
# These ask a planner's question, or would tell the step model the answer.
_NOT_OF_THE_RUN = {
    *SPEEDS,
    *("calibration", "models", "flops", "tokens_per_param", "days", "budget", "power_mw"),
    "grad_accum",  # it is in the batch
}


@dataclass(frozen=True)
class TrackedRun:
    log: RunLog
    account: Accounting | None
    options: TrackOptions
    gpu: Accelerator | None
    size: Size | None
    problem: Problem | None  # for the planner's models; None if they cannot take this run
    notes: tuple[str, ...]

    @property
    def gpus(self) -> int | None:
        return self.log.facts.get("gpus")

    @property
    def price_per_gpu_hour(self) -> float | None:
        return self.options.scenario.usd_per_gpu_hour(self.gpu)

    def lacks(self, *names: str, as_run: bool = False) -> tuple[str, ...]:
        """The flags that would supply those of these inputs that are unknown."""
        known = dict((self.log.as_run if as_run else self.log).facts) | {
            "gpu": self.gpu,
            "model": self.size,
            "price_per_gpu_hour": self.price_per_gpu_hour,
        }
        if as_run and self.log.speed.tokens_per_step:  # the sequence length will give it
            known["global_batch"] = True
        return tuple(flag(name) for name in names if known.get(name) is None)


def tracked_run(
    log: RunLog | None, account: Accounting | None, options: TrackOptions
) -> TrackedRun:
    logged = (log or RunLog(files=(), program=None)).planned_with(options.scenario.framework)
    typed, planned = options.flags.given(), options.scenario.given()
    counted = JobSpec({"gpus": account and account.gpus})
    solved = JobSpec({"gpus": options.plan and options.plan.cluster.gpus})
    known = (options.flags.spec(), logged.spec, counted)
    log = logged.knowing(
        **merged(JobSpec({"year": options.scenario.year}), *known, solved, options.scenario.spec())
    )
    borrowed = [name for name in SIZES if name in log.facts and name not in merged(*known)]
    if "global_batch" not in log.facts:
        log = log.knowing(global_batch=accumulated_batch(log.facts, options.scenario.grad_accum))

    gpu = None if "gpu" in typed else log.gpu
    if gpu is None and options.names_gpu and ("gpu" in typed or "gpu_name" not in log.facts):
        gpu = options.scenario.accelerator()
    model_inputs = {name: planned[name] for name in _MODEL if name in planned}
    said = given_size(Scenario.of(model_inputs))
    size = said
    if (model := log.architecture) and not (options.flags.has_shape or options.flags.params):
        size = Size.counted(model)
    log = log.of_model(size.params) if size else log
    notes = list(_differences(logged, options, said, gpu))
    if borrowed:
        notes.append(Message("The files do not give {}, so the plan's is used.", flags(borrowed)))
    try:
        problem = _problem(log, options, gpu, size)
    except InputError as error:
        problem = None
        notes.append(Message("Nothing is predicted for this run: {}", error))
    return TrackedRun(log, account, options, gpu, size, problem, tuple(notes))


def _problem(
    log: RunLog, options: TrackOptions, gpu: Accelerator | None, size: Size | None
) -> Problem:
    left_out = {*SETTINGS, *_MODEL, *_NOT_OF_THE_RUN}
    inputs = {name: v for name, v in options.scenario.given().items() if name not in left_out}
    inputs |= log.as_run.settings
    if "year" in inputs:
        inputs["year"] = max(2015, min(inputs["year"], 2040))
    if gpu is None:
        inputs.pop("precision", None)  # it could be one that the stand-in GPU lacks
    elif gpu is log.gpu:
        inputs["gpu"] = gpu.id
    if log.checkpoint_stall_s and "checkpoint_seconds" not in inputs:
        inputs["checkpoint_seconds"] = max(0.01, log.checkpoint_stall_s)
    return replace(Problem.of(Scenario.of(inputs)), given_size=size)


def _params(log: RunLog) -> float | None:
    return log.architecture.params if log.architecture else log.facts.get("params")


def is_of_size(log: RunLog, params: float) -> bool:
    """True too where the log does not say."""
    return abs(params / (_params(log) or params) - 1) <= SAME_MODEL_WITHIN


def _differences(
    log: RunLog, options: TrackOptions, said: Size | None, gpu: Accelerator | None
) -> Iterator[str]:
    typed = options.flags.model_fields_set
    for name in SIZES:
        own, other = log.facts.get(name), getattr(options.scenario, name)
        if name == "gpus" and options.plan:
            other = options.plan.cluster.gpus
        if own and other and own != other:
            yield (
                Message("{} {:,} is used in place of the log's {:,}.", flag(name), other, own)
                if name in typed
                else Message("The run has {} {:,}, and the plan {:,}.", flag(name), own, other)
            )
    if said and (params := _params(log)) and not is_of_size(log, said.params):
        source = "the one given" if typed & set(_MODEL) else "the plan's"
        yield (
            f"The log's model has {COUNT.show(params)} parameters, and {source} "
            f"{COUNT.show(said.params)}. Are they the same run?"
        )
    planned = options.plan.layout if options.plan else None
    unlike = [
        Message("{} {} (plan: {})", flag(name), log.settings[name], getattr(planned, name))
        for name in LayoutConstraints.model_fields
        if planned and log.settings.get(name, getattr(planned, name)) != getattr(planned, name)
    ]
    if unlike:
        yield Message("The run's layout is not the plan's: {}.", joined(unlike, ", "))
    if (
        log.gpu
        and options.names_gpu
        and (named := find_accelerator(options.scenario.gpu)) != log.gpu
    ):
        source = flag("gpu") if "gpu" in typed else "the plan"
        yield f"The log names the {log.gpu.name}, and {source} the {named.name}."
    if not gpu and "gpu_name" in log.facts:
        yield Message(
            "The {} is not in the catalogue. Give {--gpu} a hardware file.", log.facts["gpu_name"]
        )
