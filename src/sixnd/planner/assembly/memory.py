"""The model's state (weights, gradients, optimizer) against the cluster's memory."""

from sixnd.formula import Worksheet
from sixnd.planner.results.plan import Memory
from sixnd.planner.solve.candidate import Candidate
from sixnd.planner.solve.state import enter_state
from sixnd.search.largest import max_micro_batch, max_seq_len
from sixnd.step.predict import Prediction, state_by_zero_stage
from sixnd.units import BYTES, GPU_BYTES


def memory_section(sheet: Worksheet, candidate: Candidate, step: Prediction | None) -> Memory:
    job, constants = candidate.job, candidate.problem.constants
    layout = candidate.fastest.layout if candidate.fastest and job.is_fine_tune else None
    enter_state(sheet, job)
    gpus, fewest = sheet["gpus"], sheet["min_gpus_for_state"].whole
    sheet.derive("cluster_bytes", gpus * sheet["usable_bytes"], BYTES, "Memory of the cluster")
    state = state_by_zero_stage(job, gpus.whole)
    # A typed size counts exactly, though its shape is only near it.
    exact_share = sheet["params"].value / job.architecture.params
    per_gpu = tuple((exact_share * (state.weights + state.gradients + state.optimizer)).tolist())
    for stage, held in enumerate(per_gpu):
        label, source = f"State per GPU, ZeRO-{stage}", "the step model (Rajbhandari et al. 2020)"
        sheet.enter(f"zero_{stage}_bytes", held, GPU_BYTES, label, "predicted", source)
    offloaded = job.software.optimizer_offload * sheet["optimizer_bytes"].value
    gpus_per_node = min(gpus.whole, job.machine.gpus_per_node)
    return Memory(
        state_bytes=sheet["state_bytes"].value,
        weights_bytes=sheet["weights_bytes"].value,
        gradients_bytes=sheet["gradients_bytes"].value,
        optimizer_bytes=sheet["optimizer_bytes"].value,
        state_bytes_per_gpu_by_zero=per_gpu,
        min_gpus_for_state=fewest,
        gpu_bytes=job.machine.memory_bytes,
        usable_bytes=job.machine.usable_bytes,
        cluster_bytes=sheet["cluster_bytes"].value,
        peak_bytes=step.peak_bytes if step else None,
        host_bytes_per_node=gpus_per_node * (step.host_bytes if step else offloaded / gpus.value),
        fits=step.fits if step else gpus.whole >= fewest,
        max_micro_batch=max_micro_batch(job, layout, constants) if layout else None,
        max_seq_len=max_seq_len(job, layout, constants) if layout else None,
    )
