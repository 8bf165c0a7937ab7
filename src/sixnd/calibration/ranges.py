"""The P10-P90 range of a predicted speed, and what calibration makes of both."""

from dataclasses import dataclass, replace

import numpy as np

from sixnd.calibration.calibration import Calibration
from sixnd.calibration.correction import Correction, correlation
from sixnd.evidence.published import published
from sixnd.evidence.similarity import Traits, run_traits
from sixnd.evidence.spread import ALLOWANCES, bands, risks_of
from sixnd.job.job import Job, Layout
from sixnd.step.inputs.layouts import Floats
from sixnd.units import TERA

UNFAMILIAR = 0.5  # the risk of a job with the equal of three like runs
FAR = 0.6  # a plan that correlates less than this with every measured run


@dataclass(frozen=True)
class SpeedRange:
    factor: float  # multiplies the predicted speed
    p10: float  # these two multiply the speed after that
    p90: float
    notes: tuple[str, ...] = ()

    def within_peak(self, job: Job, predicted_flops_per_s: float) -> "SpeedRange":
        """However thin the evidence, a range ends at the GPU's dense peak."""
        peak = job.machine.gpu.peak_tflops(job.software.precision) * TERA
        room = peak / (predicted_flops_per_s * self.factor)
        return replace(self, p90=min(self.p90, max(room, 1)))


def speed_range(job: Job, layout: Layout, calibration: Calibration) -> SpeedRange:
    traits, known = Traits.of([run_traits(job, layout)]), published()
    low, high = bands(traits, known.traits, known.spread)
    factor, p10, p90 = (
        part.item() for part in calibrated(traits, low, high, calibration.correction)
    )
    notes = []
    if reasons := _reasons(job, traits, known.traits):
        notes.append(f"The range is wider than usual: {'; '.join(reasons)}.")
    if calibration.correction:
        notes.append(_moved(factor, np.log(p90) / high.item(), traits, calibration.correction))
    return SpeedRange(factor, p10, p90, tuple(notes))


def calibrated(
    traits: Traits, low: Floats, high: Floats, correction: Correction | None
) -> tuple[Floats, Floats, Floats]:
    """The factor, P10 and P90 of a `SpeedRange` for each run, from its uncalibrated band."""
    shift, left = correction.to(traits) if correction else (np.zeros(len(traits)), 1.0)
    return np.exp(shift), np.exp(low * left), np.exp(high * left)


def _reasons(job: Job, traits: Traits, known: Traits) -> list[str]:
    gpu, software = job.machine.gpu, job.software
    moe, unfamiliar = risks_of(traits, known)[0]
    names = {
        "gpu": gpu.name,
        "topology": "PCIe" if gpu.topology == "pcie" else gpu.topology,
        "schedule": software.pipeline_schedule,
    }
    reasons = [each.reason.format(**names) for each in ALLOWANCES if each.extent(traits, known)[0]]
    if unfamiliar > UNFAMILIAR and not reasons:
        reasons.append("few published runs resemble this one")
    return ["mixtures of experts are predicted less well"] * int(moe) + reasons


def _moved(factor: float, left: float, traits: Traits, correction: Correction) -> str:
    note = (
        f"Calibration moves the speed by {factor - 1:+.1%} and narrows its range by {1 - left:.0%}."
    )
    nearest = correction.runs.take(traits.distance(correction.runs).argmin(axis=1))
    differences = [
        f"{name} ({nearest[name][0]})"
        for name in ("gpu", "framework", "precision")
        if nearest[name][0] != traits[name][0]
    ]
    if differences:
        return f"{note} The nearest run differs in {' and '.join(differences)}, so it counts less."
    is_far = correlation(traits, correction.runs).max() < FAR
    return f"{note} The plan is far from what was measured." if is_far else note
