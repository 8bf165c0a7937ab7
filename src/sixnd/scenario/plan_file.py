"""Plan files: a scenario's inputs, and perhaps its phases, as TOML or JSON."""

import json
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol, TypeAlias

import tomli_w

from sixnd.architecture.adapter_config import ADAPTER_FILE, is_adapter
from sixnd.architecture.config import CONFIG_FILE
from sixnd.architecture.presets import find_preset
from sixnd.errors import InputError, quoted, within
from sixnd.files import FORMAT_VERSION, check_format_version, may_open_files, read_mapping
from sixnd.messages import Message
from sixnd.scenario.fields import UNSET, Number, Reference
from sixnd.scenario.inputs import INPUTS, Scenario, override
from sixnd.scenario.work import BUDGETS
from sixnd.units import COUNT, DOLLAR, GPU_BYTES, SHARE, USD, WHOLE, Currency

MAX_PHASES = 100
_CONFIG_ENDINGS = (".yaml", ".yml", ".sh", ".bash", ".sbatch", ".slurm", ".py")
_CONFIG_KEYS = {"training", "zero_optimization", "train_batch_size", "model_name_or_path"}


class TrainingConfigError(InputError):
    """The file is one for `check`."""


class Planned(Protocol):
    @property
    def inputs(self) -> Mapping[str, Any]: ...


Source: TypeAlias = "str | os.PathLike[str] | Scenario | Planned | Mapping[str, Any] | None"

_LIMITS_OF_THE_WHOLE = dict.fromkeys(("days", "start", *BUDGETS))
_RUNS = Number("Runs", "Times that a phase is run", unit=WHOLE, low=1, high=100_000)
_MARGIN = Number("Margin", "Share added on top of the phases", unit=SHARE, low=0, high=5)


@dataclass(frozen=True)
class Phase:
    name: str
    runs: int
    overrides: Mapping[str, Any]
    scenario: Scenario


@dataclass(frozen=True)
class PlanFile:
    scenario: Scenario
    phases: tuple[Phase, ...] = ()
    margin: float = 0.0
    overrides: Mapping[str, Any] = field(default_factory=dict)  # laid over the shared inputs

    @property
    def scenarios(self) -> tuple[Scenario, ...]:
        """The shared inputs, and those of each phase."""
        return (self.scenario, *(phase.scenario for phase in self.phases))

    def files(self) -> list[Path]:
        """Every file that the inputs may name: configs, logs, hardware files, laws."""
        names = (name for scenario in self.scenarios for name in scenario.references())
        named = [Path(name).expanduser() for name in names]
        return [*named, *(each / file for each in named for file in (CONFIG_FILE, ADAPTER_FILE))]

    def single(self, phase: str | None = None) -> Scenario:
        """The scenario of the one run, or of the phase with this name or number."""
        if not self.phases:
            if phase is not None:
                raise InputError(Message("{--phase} needs a plan file that lists phases."), "phase")
            return self.scenario
        by_number = {str(number): each for number, each in enumerate(self.phases, 1)}
        chosen = (by_number | {each.name: each for each in self.phases}).get(str(phase))
        if chosen is None:
            names = ", ".join(quoted(each.name) for each in self.phases)
            raise InputError(
                Message("this plan has phases. Choose one with {--phase}: {}.", names), "phase"
            )
        own = {name: value for name, value in self.overrides.items() if name in chosen.overrides}
        return chosen.scenario.overridden(**own)


def load_plan_file(source: Source, overrides: Mapping[str, Any]) -> PlanFile:
    """Read `source` and lay `overrides` over it. A phase's own inputs yield when picked."""
    changes = {name: value for name, value in overrides.items() if value is not None}
    if not isinstance(source, str | os.PathLike):
        inputs = (
            source.given()
            if isinstance(source, Scenario)
            else getattr(source, "inputs", source or {})
        )
        if not isinstance(inputs, Mapping):
            raise InputError(
                f"a {type(source).__name__} is no plan file, mapping, Scenario or plan."
            )
        return _parse(inputs, changes, Path())
    path = Path(source).expanduser()
    if not os.path.lexists(path) and find_preset(str(source)):
        raise InputError(
            Message("{} is a model, not a plan file. Give it as {--model} {}.", source, source)
        )
    content = {} if path.suffix.lower() in _CONFIG_ENDINGS else read_mapping(path)
    if path.suffix.lower() in _CONFIG_ENDINGS or content.keys() & _CONFIG_KEYS:
        raise TrainingConfigError(
            Message("{} is a training config, not a plan. Use `sixnd check {}`.", path, path)
        )
    if "model_type" in content or is_adapter(content):
        raise InputError(
            Message("{} is a model's config, not a plan. Give it as {--model} {}.", path, path)
        )
    # The JSON of a result holds its inputs, so it can be planned again.
    is_result = isinstance(content.get("inputs"), dict)
    try:
        return _parse(content["inputs"] if is_result else content, changes, path.parent)
    except InputError as error:
        if error.field in changes:
            raise
        raise InputError(Message("{}: {}", path, error), error.field) from None


def stored_form(plan_file: PlanFile, folder: Path = Path()) -> dict[str, Any]:
    """The content of a file in `folder` that reads back as `plan_file`."""

    def stored(inputs: Mapping[str, Any]) -> dict[str, Any]:
        return _with_paths(inputs, lambda name: _seen_from(folder, name))

    content = {"format_version": FORMAT_VERSION} | stored(plan_file.scenario.given())
    if not plan_file.phases:
        return content
    phases = [
        {"name": phase.name, "runs": phase.runs} | stored(phase.overrides)
        for phase in plan_file.phases
    ]
    return content | {"margin": f"{plan_file.margin * 100:.10g}%", "phases": phases}


def as_toml(plan_file: PlanFile, folder: Path = Path()) -> str:
    """The stored form as a person would write it: 15T, not 15000000000000.0."""

    money = plan_file.scenario.money

    def friendly(content: Mapping[str, Any]) -> dict[str, Any]:
        return {
            name: list(map(friendly, value)) if name == "phases" else _typed(name, value, money)
            for name, value in content.items()
        }

    content = friendly(stored_form(plan_file, folder))
    phases = (f"\n[[phases]]\n{tomli_w.dumps(phase)}" for phase in content.pop("phases", []))
    return tomli_w.dumps(content) + "".join(phases)


def _typed(name: str, value: Any, money: Currency) -> Any:
    input_ = INPUTS.get(name)
    if value is None:
        return UNSET
    if isinstance(value, Mapping):
        return json.dumps(value)  # TOML has no null, and a config may need it
    if not isinstance(input_, Number) or not isinstance(value, float):
        return value
    if input_.unit in (COUNT, SHARE, GPU_BYTES) or (input_.unit is USD and money.code == DOLLAR):
        shown = input_.unit.show(value)
        if input_.unit.read(shown) == value:
            return shown
    return int(value) if value.is_integer() and value < 1e15 else value


def _parse(content: Mapping[str, Any], changes: Mapping[str, Any], folder: Path) -> PlanFile:
    inputs = _inputs_of(content, folder)
    check_format_version(inputs.pop("format_version", None))
    listed, margin = inputs.pop("phases", []), inputs.pop("margin", None)
    if not isinstance(listed, list) or not all(isinstance(each, Mapping) for each in listed):
        raise InputError("phases must be a list of tables: start each with [[phases]].")
    if len(listed) > MAX_PHASES:
        raise InputError(f"{len(listed):,} phases are above the limit of {MAX_PHASES}.")
    if margin is not None and not listed:
        raise InputError("margin is added on top of phases, and there are none.")
    shared = Scenario.of(override(inputs, changes))
    phases = tuple(
        _phase(number, _inputs_of(each, folder), shared) for number, each in enumerate(listed, 1)
    )
    names = [phase.name for phase in phases]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise InputError(f"two phases are named {quoted(twice)}. Rename one.")
    with within("margin"):
        return PlanFile(shared, phases, _MARGIN.read(margin or 0), changes)


def _phase(number: int, inputs: dict[str, Any], shared: Scenario) -> Phase:
    name = str(inputs.pop("name", f"phase {number}"))
    with within(f"phase {quoted(name)}"):
        with within("runs"):
            runs = round(_RUNS.read(inputs.pop("runs", 1)))
        scenario = shared.overridden(**_LIMITS_OF_THE_WHOLE | inputs, name=name)
    return Phase(name, runs, inputs, scenario)


def _inputs_of(content: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """Keys spelt as flags are taken too, and paths are made to start at the file's folder."""
    inputs: dict[str, Any] = {}
    for key, value in content.items():
        name = re.sub("[- ]", "_", str(key).strip().lower().removeprefix("--"))
        if name in inputs:
            raise InputError(f"{name} is given twice.")
        inputs[name] = value
    return inputs if folder == Path() else _with_paths(inputs, lambda name: _found_in(folder, name))


def _with_paths(inputs: Mapping[str, Any], move: Callable[[str], str]) -> dict[str, Any]:
    if not may_open_files():
        return dict(inputs)

    def moved(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [moved(item) for item in value]
        return move(value) if isinstance(value, str) and value else value

    return {
        name: moved(value) if isinstance(INPUTS.get(name), Reference) else value
        for name, value in inputs.items()
    }


def _found_in(folder: Path, name: str) -> str:
    spellings = (folder / name, folder / name.replace("\\", "/"))
    return next((str(path) for path in spellings if os.path.exists(path)), name)  # noqa: PTH110


def _seen_from(folder: Path, name: str) -> str:
    if folder == Path() or os.path.isabs(name) or not os.path.exists(name):  # noqa: PTH110, PTH117
        return name
    return Path(os.path.relpath(Path(name).resolve(), folder.resolve())).as_posix()
