"""The step model run on measured runs, all of them at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from sixnd.evidence.runs import Run
from sixnd.step.inputs.constants import Constants
from sixnd.step.inputs.layouts import Bools, Floats, Layouts
from sixnd.step.inputs.stages import candidate_stages
from sixnd.step.inputs.step_inputs import JobArrays, StepInputs
from sixnd.step.memory.peak import MEMORY_KINDS, StageMemories, memories_of, reported_bytes
from sixnd.step.predict import evaluate
from sixnd.units import GIB


@dataclass(frozen=True, eq=False)
class RunPredictions:
    """One entry for each run. Memory is of the run's own `memory_kind`."""

    tokens_per_s_per_gpu: Floats
    peak_memory_gib: Floats
    fits: Bools


class Replay:
    """Runs made ready to be predicted under many sets of constants.

    Constants that are columns of trial values give a row of predictions for each trial.
    """

    def __init__(self, runs: Sequence[Run]) -> None:
        layouts = Layouts.of(run.layout for run in runs)
        self.inputs = StepInputs(JobArrays.of_each([run.job for run in runs]), layouts)
        self._tokens_per_sample = np.array([run.job.tokens_per_sample for run in runs])
        self._kinds = np.array([MEMORY_KINDS.index(run.memory_kind) for run in runs])

    def forecasts(self, constants: Constants) -> RunPredictions:
        inputs = self.inputs
        timing, memories = evaluate(inputs, constants)
        peak_gib, fill = self._peaks(memories, constants)
        tokens_per_gpu = inputs.global_batch * self._tokens_per_sample / inputs.gpus
        return RunPredictions(tokens_per_gpu / timing.step_s, peak_gib, fill <= 1)

    def memory(self, constants: Constants) -> tuple[Floats, Floats]:
        """Each run's peak in GiB, and the share of its GPU that it fills."""
        return self._peaks(
            memories_of(self.inputs, candidate_stages(self.inputs), constants), constants
        )

    def _peaks(self, memories: StageMemories, constants: Constants) -> tuple[Floats, Floats]:
        reports = (reported_bytes(self.inputs, memory, constants) for memory in memories.stages)
        peaks = [np.choose(self._kinds, list(report.values())) for report in reports]
        return reduce(np.maximum, peaks) / GIB, memories.peak / self.inputs.device.usable_bytes


def predict_runs(runs: Sequence[Run], constants: Constants) -> RunPredictions:
    return Replay(runs).forecasts(constants)
