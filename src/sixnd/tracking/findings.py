"""A finding, and the cluster that diagnostics are held against."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from sixnd import units
from sixnd.hardware.machine import Machine, machine_for
from sixnd.measurements.devices import CUT, gpus_starting, known_gpu, model_of
from sixnd.messages import Message
from sixnd.planner.results.plan import Plan
from sixnd.tracking.marks import Mark
from sixnd.units import GIB, MIB, three_digits

Status = Literal["fail", "warn", "unchecked", "pass"]  # the gravest first
_MAX_LISTED = 8


@dataclass(frozen=True)
class Finding:
    status: Status
    check: str
    message: str
    value: float | None = None
    pass_mark: float | None = None
    unit: str | None = None
    file: str = ""
    inconclusive: bool = False  # something measured could not be judged, so the audit cannot pass


@dataclass(frozen=True)
class Expected:
    """The cluster as it was sold, as far as the flags and the plan say."""

    sold: Machine | None
    installation: dict[str, Any]  # arguments of `machine_for`
    plan: Plan | None = None
    gpus: int | None = None  # in all, if that is given
    named: tuple[str, ...] = ()  # the parts in all the files, for a file that names none

    def machine(self, gpu_names: Sequence[str]) -> Machine | None:
        """The sold one, or else the usual installation of the part that the file names."""
        gpus = {known_gpu(name) for name in gpu_names or self.named}
        gpu = gpus.pop() if len(gpus) == 1 else None
        if self.sold or not gpu:
            return self.sold
        return machine_for(gpu, **self.installation)


def undecided(check: str, message: str, value: float | None = None) -> Finding:
    return Finding("unchecked", check, message, value, inconclusive=True)


def doubtful(check: str, message: str) -> Finding:
    """It may or may not be a fault, so the audit cannot pass."""
    return Finding("warn", check, message, inconclusive=True)


def held_against(
    check: str, value: float, mark: Mark, unit: str, advice: str, below: Status = "fail"
) -> Finding:
    passes = value >= mark.value
    message = (
        f"{three_digits(value)} {unit}, {'against' if passes else 'below'} a pass mark of "
        f"{three_digits(mark.value)} ({mark.basis})."
    )
    if passes:
        return Finding("pass", check, message, value, mark.value, unit)
    finding = Finding(below, check, Message("{} {}", message, advice), value, mark.value, unit)
    return replace(finding, inconclusive=below == "unchecked")


def part_findings(gpu_names: Sequence[str], expected: Expected) -> Iterator[Finding]:
    models = list(dict.fromkeys(map(model_of, gpu_names)))
    sold = expected.sold.gpu if expected.sold else None
    wrong = [model_of(name) for name in gpu_names if sold and not _is_part(name, expected)]
    if sold and wrong:
        message = f"{listed(dict.fromkeys(wrong))}, where the {sold.name} is expected."
        yield Finding("fail", "Part", message)
    elif len(models) > 1:
        yield Finding("fail", "Part", f"Mixed: {listed(models)}. Do not plan them as one type.")
    elif models and models[0].endswith(CUT):
        message = f"The name is cut to {models[0]} nvidia-smi's CSV gives it whole."
        yield Finding("unchecked", "Part", message)
    elif sold and models:
        yield Finding("pass", "Part", f"{models[0]}, as expected.")
    elif models and not known_gpu(gpu_names[0]):
        message = Message(
            "The {} is not in the catalogue. Give {--gpu} a hardware file.", models[0]
        )
        yield Finding("unchecked", "Part", message)


def _is_part(driver_name: str, expected: Expected) -> bool:
    """A part from a user's file is the one named if the catalogue does not claim that name."""
    assert expected.sold
    sold, found = expected.sold.gpu, known_gpu(driver_name)
    if driver_name.endswith(CUT):
        return sold in gpus_starting(driver_name) or not known_gpu(sold.id)
    if known_gpu(sold.id) == sold:
        return found == sold
    return found is None or found.bf16_tflops == sold.bf16_tflops


def listed(items: Iterable[object]) -> str:
    """In prose, and cut short where there are many."""
    words = [str(item) for item in items]
    if len(words) > _MAX_LISTED:
        words[_MAX_LISTED - 1 :] = [f"{len(words) - _MAX_LISTED + 1} more"]
    return units.listed(words)


def binary_size(size_bytes: int) -> str:
    sizes = ((GIB, "GiB"), (MIB, "MiB"), (2**10, "KiB"))
    unit, name = next((each for each in sizes if size_bytes >= each[0]), (1, "B"))
    return f"{three_digits(size_bytes / unit)} {name}"


def gpus_named(indices: Sequence[int]) -> str:
    return f"GPU{'s' * (len(indices) > 1)} {listed(indices)}"
