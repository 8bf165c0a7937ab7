"""How far predictions are from measurements. Error is |predicted / measured - 1|."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from sixnd.evidence.replay import RunPredictions
from sixnd.evidence.runs import Run
from sixnd.step.inputs.layouts import Floats


@dataclass(frozen=True, kw_only=True)
class Scores:
    """A figure is None where no run bears on it."""

    timed_runs: int
    speed_error_median: float | None
    speed_error_p90: float | None
    dense_error_median: float | None
    moe_error_median: float | None
    memory_runs: int
    memory_error_median: float | None
    oom_runs: int
    oom_called_share: float | None
    ok_runs: int  # without activation offload, which is no evidence that a layout fits
    ok_called_share: float | None


def score(runs: Sequence[Run], forecasts: RunPredictions) -> Scores:
    speed = np.abs(speed_errors(runs, forecasts))
    memory = np.abs(memory_errors(runs, forecasts))
    is_moe = np.array([run.job.architecture.is_moe for run in runs], bool)
    oom = np.array([run.outcome == "oom" for run in runs], bool)
    ok = np.array(
        [run.outcome == "ok" and not run.job.software.activation_offload for run in runs], bool
    )
    return Scores(
        timed_runs=int(np.isfinite(speed).sum()),
        speed_error_median=_over(speed, np.median),
        speed_error_p90=_over(speed, lambda errors: np.quantile(errors, 0.9)),
        dense_error_median=_over(speed[~is_moe], np.median),
        moe_error_median=_over(speed[is_moe], np.median),
        memory_runs=int(np.isfinite(memory).sum()),
        memory_error_median=_over(memory, np.median),
        oom_runs=int(oom.sum()),
        oom_called_share=_over(1.0 - forecasts.fits[oom], np.mean),
        ok_runs=int(ok.sum()),
        ok_called_share=_over(1.0 * forecasts.fits[ok], np.mean),
    )


def speed_errors(runs: Sequence[Run], forecasts: RunPredictions) -> Floats:
    """Signed, and NaN for a run that was not timed."""
    measured = np.array([run.tokens_per_s_per_gpu for run in runs], dtype=float)
    return np.asarray(forecasts.tokens_per_s_per_gpu / measured - 1)


def memory_errors(runs: Sequence[Run], forecasts: RunPredictions) -> Floats:
    measured = np.array([run.peak_memory_gib for run in runs], dtype=float)
    return np.asarray(forecasts.peak_memory_gib / measured - 1)


def _over(values: Floats, summary: Callable[[Floats], np.floating]) -> float | None:
    known = values[np.isfinite(values)]
    return float(summary(known)) if len(known) else None
