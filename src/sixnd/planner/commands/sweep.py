"""`sweep`: plans side by side, with any inputs varied."""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import product
from typing import Any, TypeAlias

from sixnd.errors import InputError, NoPlanError, did_you_mean, quoted
from sixnd.hardware.accelerators import accelerators
from sixnd.hardware.offers import instances, supercomputers
from sixnd.messages import Message
from sixnd.planner.commands.plan import run_of
from sixnd.planner.commands.single_run import plan_run
from sixnd.planner.results.plan import Plan
from sixnd.planner.results.sweep import Sweep, SweepPoint
from sixnd.scenario.fields import Choice, Number, Reference
from sixnd.scenario.inputs import INPUTS, Scenario, override
from sixnd.scenario.plan_file import Source, load_plan_file

MAX_POINTS = 1000

Vary: TypeAlias = Mapping[str, str | Iterable[Any]] | Iterable[str] | str


def sweep(
    source: Source = None,
    /,
    *,
    vary: Vary,
    paired: bool = False,
    phase: str | None = None,
    **inputs: Any,
) -> Sweep:
    """Plan every combination of `vary`, such as `{"gpu": ["h100", "b200"], "gpus": [512, 1024]}`.

    With `paired`, the first values go together, then the second: one plan for each quote.
    """
    return sweep_of(run_of(load_plan_file(source, inputs), phase), combinations(vary, paired))


def combinations(vary: Vary, paired: bool, limit: int = MAX_POINTS) -> list[dict[str, Any]]:
    axes = _axes(vary)
    lengths = [len(values) for values in axes.values()]
    if paired and len(set(lengths)) > 1:
        raise InputError(
            Message("{--paired} needs the same number of values in each {--vary}."), "vary"
        )
    count = lengths[0] if paired else math.prod(lengths)
    if count > limit:
        raise InputError(
            Message("{--vary} makes {:,} plans, above the limit of {:,}.", count, limit), "vary"
        )
    rows = zip(*axes.values(), strict=True) if paired else product(*axes.values())
    return [dict(zip(axes, row, strict=True)) for row in rows]


def sweep_of(
    base: Scenario,
    changes: Sequence[Mapping[str, Any]],
    progress: Callable[[Sequence[Scenario]], Iterable[Scenario]] = iter,
) -> Sweep:
    varied = tuple(changes[0])
    scenarios = [base.overridden(**change) for change in changes]  # all checked before any is run
    # A log that does not name its GPU or model is one run, not a different run at each point.
    logged = Scenario.of(override(changes[0], base.given()))
    points, plans, errors = [], list[Plan](), []
    for scenario in progress(scenarios):
        values = {name: getattr(scenario, name) for name in varied}
        try:
            plans.append(plan_run(scenario, logged))
            points.append(SweepPoint(values, len(plans) - 1, None))
        except (InputError, NoPlanError) as error:
            if isinstance(INPUTS.get(getattr(error, "field", None) or ""), Reference):
                raise  # a mistyped name is not a property of one point
            errors.append(error)
            points.append(SweepPoint(values, None, error.message))
    if not plans:
        if isinstance(errors[0], InputError):
            raise errors[0]
        raise NoPlanError(Message("no point has a plan; {}", errors[0]))
    return Sweep(varied, tuple(points), tuple(plans))


def _axes(vary: Vary) -> dict[str, list[Any]]:
    if isinstance(vary, Mapping):
        pairs = list(vary.items())
    else:
        pairs = [text.partition("=")[::2] for text in ([vary] if isinstance(vary, str) else vary)]
    axes: dict[str, list[Any]] = {}
    for typed, values in pairs:
        name = typed.strip().removeprefix("--").replace("-", "_")
        if name not in INPUTS:
            raise InputError(
                Message(
                    "{--vary}: {} is not an input.{}", quoted(typed), did_you_mean(name, INPUTS)
                ),
                "vary",
            )
        if name in axes:
            raise InputError(
                Message("{--vary} names {} twice. List its values once.", name), "vary"
            )
        listed = values if isinstance(values, Iterable) else [values]
        axes[name] = _split(name, values) if isinstance(values, str) else list(listed)
        if not axes[name]:
            raise InputError(
                Message("{--vary} {} has no values. Write it like {}=A,B,C.", name, name), "vary"
            )
    if not axes:
        raise InputError(Message("say what to vary, such as {--vary} gpus=512,1024,2048."), "vary")
    return axes


def _every_value(name: str) -> list[str]:
    """Of an input that takes its values from a list."""
    if name == "gpu":
        return [gpu.id for gpu in accelerators()]
    if name == "machine":
        return [offer.name for offer in (*instances(), *supercomputers())]
    input_ = INPUTS[name]
    return list(input_.choices) if isinstance(input_, Choice) else []


def _split(name: str, text: str) -> list[str]:
    """Values are parted by commas, or by semicolons where they hold commas themselves."""
    if text.strip().lower() == "all" and (every := _every_value(name)):
        return every
    values = [value.strip() for value in text.split(";" if ";" in text else ",") if value.strip()]
    groups = re.findall(r"(?<![\d.])\d{1,3},(\d{3})(?![\d.])", text)
    if ";" in text or not groups or not isinstance(INPUTS[name], Number):
        return values
    numbers = [int(value) for value in values if value.isdecimal() and len(value) < 20]
    is_ordered = numbers in (sorted(numbers), sorted(numbers, reverse=True))
    if not is_ordered or any(group.startswith("0") for group in groups):
        raise InputError(
            Message(
                "{--vary} {}: the commas in {} could part values or group digits. Part the "
                "values with semicolons, as in '1,024;2,048', or write 1024,2048 in order.",
                name,
                quoted(text),
            ),
            "vary",
        )
    return values
