"""Is the speed normal? The step model's prediction of the same configuration."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from sixnd.calibration.logged import logged_layout
from sixnd.calibration.ranges import speed_range
from sixnd.errors import InputError
from sixnd.job.job import Layout
from sixnd.messages import Message, flags
from sixnd.scenario.layout import LayoutConstraints
from sixnd.search.ranking import sped_up
from sixnd.search.search import search
from sixnd.step.predict import describe
from sixnd.tracking.measured import Measured, is_impossible
from sixnd.tracking.tracked_run import TrackedRun
from sixnd.units import GIB, TERA

NEEDS = ("gpus", "seq_len", "global_batch", "model", "gpu")
WORTH_A_CHANGE = 0.03


@dataclass(frozen=True)
class Better:
    layout: Layout
    gain: float  # predicted against predicted, so that the model's own error largely cancels
    tokens_per_s_per_gpu: float  # the measured speed with that gain
    peak_memory_gib: float


@dataclass(frozen=True)
class ExpectedSpeed:
    verdict: Literal["slow", "normal", "fast"]  # against the P10-P90 range
    measured_over_predicted: float
    tokens_per_s_per_gpu: float
    tokens_per_s_per_gpu_p10: float
    tokens_per_s_per_gpu_p90: float
    step_s: float
    parts_s: Mapping[str, float]  # with `unexplained`, they add up to the measured step
    hfu: float  # at the measured speed, with the recomputation of this layout
    peak_memory_gib: float  # reserved, as logs report it
    layout: Layout
    assumed: tuple[str, ...]  # parts of the layout that nothing gave, set to the fastest
    better: Better | None


def expected_speed(measured: Measured, run: TrackedRun, notes: list[str]) -> ExpectedSpeed | None:
    problem, rate, gpus = run.problem, measured.tokens_per_s_per_gpu, run.gpus
    if not (problem and rate and gpus) or run.lacks(*NEEDS, as_run=True):
        return None
    if is_impossible(measured, run) or run.log.has_unknown_precision:
        return None
    try:
        workload = problem.workload()
        job, batch, constants = workload.job, workload.batch, problem.constants
        layout, assumed = logged_layout(job, run.log.as_run.spec, constants)
        best = search(job, gpus, batch, LayoutConstraints(), constants)
    except InputError as error:
        notes.append(Message("This layout cannot be predicted: {}", error))
        return None
    step, expected = describe(job, layout, constants), speed_range(job, layout, problem.calibration)
    calibrated = sped_up(step, expected.factor)
    central, step_s = calibrated.tokens_per_s_per_gpu, calibrated.step_s
    low, high = central * expected.p10, central * expected.p90
    gain = best.tokens_per_s_per_gpu / step.tokens_per_s_per_gpu - 1
    better = None
    if best.best and gain > WORTH_A_CHANGE:
        peak_bytes = describe(job, best.best, constants).peak_bytes_by_kind["reserved"]
        better = Better(best.best, gain, rate * (1 + gain), peak_bytes / GIB)
    if assumed:
        notes.append(
            Message(
                "The prediction takes the fastest setting of {}, which the files do not give.",
                flags(assumed),
            )
        )
    notes += expected.notes
    # A typed size counts exactly, though its shape is only near it.
    exact_share = workload.size.flop_params / job.architecture.flop_params
    hardware_flops = step.hardware_flops_per_token * exact_share
    return ExpectedSpeed(
        verdict="slow" if rate < low else "fast" if rate > high else "normal",
        measured_over_predicted=rate / central,
        tokens_per_s_per_gpu=central,
        tokens_per_s_per_gpu_p10=low,
        tokens_per_s_per_gpu_p90=high,
        step_s=step_s,
        parts_s=calibrated.parts_s | {"unexplained": step_s * (central / rate - 1)},
        hfu=hardware_flops * rate / (job.machine.gpu.bf16_tflops * TERA),
        peak_memory_gib=step.peak_bytes_by_kind["reserved"] / GIB,
        layout=layout,
        assumed=assumed,
        better=better,
    )
