"""The model's state (weights, gradients, optimizer) against the cluster's memory."""

from dataclasses import dataclass

from sixnd.formula import Figure, Worksheet, ceil
from sixnd.planner.workload import Workload, enter_work
from sixnd.step.adapters import frozen_bytes_per_param
from sixnd.step.job import Job
from sixnd.step.predict import Prediction
from sixnd.step.recipe import bytes_per_param
from sixnd.units import BYTES, GPU_BYTES, SHARE, WHOLE, unit_of

_PER_PARAM = unit_of("bytes per parameter")


@dataclass(frozen=True)
class Memory:
    """`fits` is about the worst GPU's peak; with a given speed, about the state alone."""

    state_bytes: float
    weights_bytes: float
    gradients_bytes: float
    optimizer_bytes: float
    state_bytes_per_gpu_by_zero: tuple[float, ...]  # stages 0 to 3, data parallel over all GPUs
    min_gpus_for_state: int
    gpu_bytes: float
    usable_bytes: float
    cluster_bytes: float
    peak_bytes: float | None
    host_bytes_per_node: float
    fits: bool


def min_gpus_for_state(workload: Workload) -> int:
    sheet = Worksheet({})
    enter_work(sheet, workload)
    _enter_state(sheet, workload.job)
    return sheet["min_gpus_for_state"].whole


def memory_section(sheet: Worksheet, job: Job, step: Prediction | None) -> Memory:
    _enter_state(sheet, job)
    gpus, fewest = sheet["gpus"], sheet["min_gpus_for_state"].whole
    sheet.derive("cluster_bytes", gpus * sheet["usable_bytes"], BYTES, "Memory of the cluster")
    weights, gradients = sheet["weights_bytes"], sheet["gradients_bytes"]
    optimizer = (
        sheet["optimizer_bytes"] * 0 if job.recipe.optimizer_offload else sheet["optimizer_bytes"]
    )
    by_stage = (
        weights + gradients + optimizer,
        weights + gradients + optimizer / gpus,
        weights + (gradients + optimizer) / gpus,
        (weights + gradients + optimizer) / gpus,
    )
    per_gpu = tuple(
        sheet.derive(
            f"zero_{stage}_bytes",
            held,
            GPU_BYTES,
            f"State per GPU, ZeRO-{stage}",
            "Rajbhandari et al. 2020",
        ).value
        for stage, held in enumerate(by_stage)
    )
    offloaded = sheet["optimizer_bytes"].value - optimizer.value
    gpus_per_node = min(gpus.whole, job.machine.gpus_per_node)
    return Memory(
        state_bytes=sheet["state_bytes"].value,
        weights_bytes=weights.value,
        gradients_bytes=gradients.value,
        optimizer_bytes=sheet["optimizer_bytes"].value,
        state_bytes_per_gpu_by_zero=per_gpu,
        min_gpus_for_state=fewest,
        gpu_bytes=job.machine.memory_bytes,
        usable_bytes=job.machine.usable_bytes,
        cluster_bytes=sheet["cluster_bytes"].value,
        peak_bytes=step.peak_bytes if step else None,
        host_bytes_per_node=gpus_per_node * (step.host_bytes if step else offloaded / gpus.value),
        fits=step.fits if step else gpus.whole >= fewest,
    )


def _enter_state(sheet: Worksheet, job: Job) -> None:
    recipe, machine, trained = job.recipe, job.machine, sheet["trainable_params"]
    each, adam = bytes_per_param(recipe), f"mixed-precision Adam in {recipe.framework}"

    def bytes_per(name: str, size: float, label: str, source: str = adam) -> Figure:
        return sheet.enter(f"bytes_per_{name}", size, _PER_PARAM, label, "default", source)

    weight = bytes_per("weight", each.weights, "Weights")
    gradient = bytes_per("gradient", each.gradients, "Gradients")
    moments = bytes_per("optimizer", each.optimizer, "Optimizer")
    all_weights = trained * weight
    if recipe.method != "full":
        size = frozen_bytes_per_param(recipe)
        frozen = bytes_per("frozen_weight", size, "Frozen weights", recipe.method)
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
    on_gpus = weights + gradients if recipe.optimizer_offload else state
    sheet.derive(
        "min_gpus_for_state", ceil(on_gpus / usable), WHOLE, "Fewest GPUs that hold the state"
    )
