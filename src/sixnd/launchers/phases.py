"""Where a phase saves, and which earlier phase it starts from."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from sixnd.errors import quoted
from sixnd.job.methods import METHODS
from sixnd.planner.workload import given_size
from sixnd.scenario.plan_file import Phase, PlanFile

_LONGEST_NAME = 64


@dataclass(frozen=True)
class PhaseFolders:
    """Paths to append to the folder of checkpoints. A plan without phases has none."""

    own: str = ""
    earlier: str = ""
    earlier_name: str = ""
    runs: int = 1

    def notes(self) -> Iterator[str]:
        if self.earlier:
            yield (
                f"It starts from the last weights of the phase {quoted(self.earlier_name)}, or "
                "from those in $EARLIER_CHECKPOINT, with a new optimizer and step count."
            )
        if self.runs > 1:
            yield (
                f"Give each of the phase's {self.runs:,} runs its own $CHECKPOINT_DIR, or they "
                "resume from one another."
            )


def phase_folders(plan_file: PlanFile, name: str | None) -> PhaseFolders:
    """A phase follows the latest one before it that trains all of the same model, and only once."""
    phases = plan_file.phases
    if not phases:
        return PhaseFolders()
    index = [phase.name for phase in phases].index(str(name))
    own, runs = _folder(index, phases[index]), phases[index].runs
    size = given_size(phases[index].scenario)
    for before, phase in reversed(list(enumerate(phases[:index]))):
        is_one_model = phase.runs == 1 and not METHODS[phase.scenario.method].trains_adapters
        if size and is_one_model and given_size(phase.scenario) == size:
            return PhaseFolders(own, _folder(before, phase), phase.name, runs)
    return PhaseFolders(own, runs=runs)


def file_name(text: str) -> str:
    """With nothing that a shell, sbatch or Python would need quoted."""
    return "-".join(re.findall(r"[A-Za-z0-9][A-Za-z0-9._]*", text))[:_LONGEST_NAME]


def _folder(index: int, phase: Phase) -> str:
    return "/" + file_name(f"{index + 1} {phase.name}")
