"""Is the speed normal? The step model's prediction of the same configuration."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from sixnd.errors import InputError, flag
from sixnd.evidence.ranges import forecast
from sixnd.scenario.layout import Pins
from sixnd.step.job import Layout
from sixnd.step.predict import describe
from sixnd.step.ranking import sped_up
from sixnd.step.search import search
from sixnd.tracking.measured import Measured, is_impossible
from sixnd.tracking.subject import Subject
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
class Predicted:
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


def predicted(measured: Measured, subject: Subject, notes: list[str]) -> Predicted | None:
    setting, rate, gpus = subject.setting, measured.tokens_per_s_per_gpu, subject.gpus
    if not (setting and rate and gpus) or subject.lacks(*NEEDS) or is_impossible(measured, subject):
        return None
    try:
        workload = setting.workload()
        job, batch, constants = workload.job, workload.batch, setting.constants
        # The run exists, so its layout stands even where memory is predicted not to fit.
        same = search(job, gpus, batch, setting.pins, constants, headroom=0)
        if not (layout := same.best or same.leanest):
            raise InputError(str(same.breach))
        best = search(job, gpus, batch, Pins(), constants)
    except InputError as error:
        notes.append(f"This layout cannot be predicted: {' '.join(str(error).split())}")
        return None
    step, expected = describe(job, layout, constants), forecast(job, layout, setting.calibration)
    calibrated = sped_up(step, expected.factor)
    central, step_s = calibrated.tokens_per_s_per_gpu, calibrated.step_s
    low, high = central * expected.p10, central * expected.p90
    gain = best.tokens_per_s_per_gpu / step.tokens_per_s_per_gpu - 1
    better = None
    if best.best and gain > WORTH_A_CHANGE:
        peak_bytes = describe(job, best.best, constants).peak_bytes_by_kind["reserved"]
        better = Better(best.best, gain, rate * (1 + gain), peak_bytes / GIB)
    assumed = tuple(
        name
        for name in ("tp", "pp", "cp", "ep", "zero", "micro_batch", "recompute")
        if getattr(setting.pins, name) is None and (name != "ep" or job.architecture.is_moe)
    )
    if assumed:
        notes.append(
            f"The prediction takes the fastest setting of {', '.join(map(flag, assumed))}, which "
            "the files do not give."
        )
    notes += expected.notes
    # A typed size counts exactly, though its shape is only near it.
    exact_share = workload.size.flop_params / job.architecture.flop_params
    hardware_flops = step.hardware_flops_per_token * exact_share
    return Predicted(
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
