"""How far predictions are from measurements. Error is |predicted / measured - 1|."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from sixnd.evidence.replay import RunPredictions
from sixnd.evidence.runs import Run
from sixnd.scenario.layout import LayoutConstraints
from sixnd.search.search import Batch, search
from sixnd.step.inputs.constants import Constants
from sixnd.step.inputs.layouts import Floats

# The families in which NVIDIA publishes the recipes that it has tuned.
TUNED_FAMILIES = ("bridge", "dgxc", "mlm", "nemo")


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
    is_moe = np.array([run.job.architecture.is_moe for run in runs])
    oom = np.array([run.outcome == "oom" for run in runs])
    ok = np.array([run.outcome == "ok" and not run.job.software.activation_offload for run in runs])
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


def first_ranked_losses(runs: Sequence[Run], forecasts: RunPredictions) -> dict[str, float]:
    """For each job that was timed in several layouts: how much slower than the fastest of them
    the one predicted to be fastest was."""
    jobs = defaultdict(list)
    for run, predicted in zip(runs, forecasts.tokens_per_s_per_gpu, strict=True):
        if run.tokens_per_s_per_gpu:
            size = f"{run.layout.gpus} GPUs, {run.layout.global_batch} x {run.job.seq_len} tokens"
            key = (f"{run.group}: {run.model}, {size}", run.job.machine, run.job.software)
            jobs[key].append((predicted, run.tokens_per_s_per_gpu, run.layout))
    return {
        name: 1 - max(timed, key=lambda one: one[0])[1] / max(one[1] for one in timed)
        for (name, *_), timed in jobs.items()
        if len({one[2] for one in timed}) > 1
    }


def is_tuned_dense_recipe(run: Run) -> bool:
    is_dense = not run.job.architecture.is_moe
    return run.family in TUNED_FAMILIES and is_dense and bool(run.tokens_per_s_per_gpu)


def is_megatron_moe(run: Run) -> bool:
    is_megatron = run.job.framework.name == "megatron"
    return is_megatron and run.job.architecture.is_moe and bool(run.tokens_per_s_per_gpu)


def searched_over_measured(runs: Sequence[Run], constants: Constants) -> Floats:
    """For each timed run, the speed of the search's best layout for the same job, cluster and
    batch over the measured speed. Far above 1 on tuned runs, the search lives off errors."""

    def best(run: Run) -> float:
        batch = Batch(run.layout.global_batch, exact=True)
        return search(
            run.job, run.layout.gpus, batch, LayoutConstraints(), constants
        ).tokens_per_s_per_gpu

    return np.array(
        [best(run) / run.tokens_per_s_per_gpu for run in runs if run.tokens_per_s_per_gpu]
    )


def _over(values: Floats, summary: Callable[[Floats], np.floating]) -> float | None:
    known = values[np.isfinite(values)]
    return float(summary(known)) if len(known) else None
