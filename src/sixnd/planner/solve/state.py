"""The model's state (weights, gradients, optimizer) against the memory of a GPU."""

from sixnd.formula import Expr, Figure, Worksheet, ceil
from sixnd.job.job import Job
from sixnd.job.optimizers import bytes_per_param
from sixnd.planner.problem import Problem
from sixnd.planner.workload import Workload, enter_work
from sixnd.step.predict import state_by_zero_stage
from sixnd.units import BYTES, GPU_BYTES, SHARE, WHOLE, unit_of

_PER_PARAM = unit_of("bytes per parameter")


def min_gpus_for_state(problem: Problem, workload: Workload) -> int:
    sheet = Worksheet(problem.scenario.figures())
    enter_work(sheet, workload)
    enter_state(sheet, workload.job)
    return sheet["min_gpus_for_state"].whole


def enter_state(sheet: Worksheet, job: Job) -> None:
    machine, trained = job.machine, sheet["trainable_params"]
    each = bytes_per_param(job.software, job.optimizer)
    adam = f"{job.optimizer.name} in {job.framework.name}"

    def bytes_per(name: str, size: float, label: str, source: str = adam) -> Figure:
        return sheet.enter(f"bytes_per_{name}", size, _PER_PARAM, label, "default", source)

    weight = bytes_per("weight", each.weights, "Weights")
    gradient = bytes_per("gradient", each.gradients, "Gradients")
    moments = bytes_per("optimizer", each.optimizer, "Optimizer")
    all_weights = trained * weight
    if job.method.trains_adapters:
        size = state_by_zero_stage(job, 1).frozen[0].item() / job.architecture.params
        frozen = bytes_per("frozen_weight", size, "Frozen weights", job.method.title)
        all_weights += sheet["params"] * frozen
    weights = sheet.derive("weights_bytes", all_weights, BYTES, "Weights")
    gradients = sheet.derive("gradients_bytes", trained * gradient, BYTES, "Gradients")
    optimizer = sheet.derive("optimizer_bytes", trained * moments, BYTES, "Optimizer")
    state = sheet.derive("state_bytes", weights + gradients + optimizer, BYTES, "Model state")

    capacity = sheet.assume(
        "gpu_memory",
        machine.memory_bytes,
        GPU_BYTES,
        "GPU memory",
        "what the driver reports, from the catalogue",
    )
    share = sheet.assume(
        "usable_memory",
        machine.usable_memory,
        SHARE,
        "Usable memory",
        "all: context and slack count in the peak",
    )
    usable = sheet.derive("usable_bytes", capacity * share, GPU_BYTES, "Usable memory per GPU")
    on_gpus = weights + gradients if job.software.optimizer_offload else state
    fewest = Expr(1) if job.software.param_offload else ceil(on_gpus / usable)
    sheet.derive("min_gpus_for_state", fewest, WHOLE, "Fewest GPUs that hold the state")
