"""The model's state (weights, gradients, optimizer) against the cluster's memory."""

from sixnd.formula import Worksheet
from sixnd.job.job import Job
from sixnd.planner.results.plan import Memory
from sixnd.planner.solve.state import enter_state
from sixnd.step.predict import Prediction
from sixnd.units import BYTES, GPU_BYTES


def memory_section(sheet: Worksheet, job: Job, step: Prediction | None) -> Memory:
    enter_state(sheet, job)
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
