"""Flags made from the Scenario's declarations, and the options that commands share."""

import inspect
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

from sixnd.architecture.presets import preset_names
from sixnd.hardware.accelerators import accelerators
from sixnd.hardware.offers import instances, supercomputers
from sixnd.messages import flag
from sixnd.scenario.fields import Choice, Number, Reference
from sixnd.scenario.inputs import GROUPS, INPUTS, SWITCHES, Scenario

Command = TypeVar("Command", bound=Callable[..., None])

# What most people need, which the help lists first.
MAIN_INPUTS = (
    *("model", "tokens", "examples", "epochs", "mean_len", "method", "seq_len"),
    *("gpu", "gpus", "days", "budget", "price_per_gpu_hour"),
)

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, with every digit")]
PlanPath = Annotated[
    Path | None,
    typer.Argument(metavar="PLAN_FILE", help="Saved inputs; flags override them"),
]
PhaseName = Annotated[
    str | None, typer.Option(metavar="NAME", help="A phase of the plan file, by name or number")
]


def takes_inputs(names: Collection[str] = tuple(INPUTS)) -> Callable[[Command], Command]:
    """Give a command whose last parameter is `**inputs` a flag for each of these inputs."""

    def decorate(command: Command) -> Command:
        *own, _ = inspect.signature(command).parameters.values()
        main = [name for name in MAIN_INPUTS if name in names]
        flags = [_flag(name, "Main inputs") for name in main] + [
            _flag(name, title)
            for title, group in GROUPS.items()
            for name in group.model_fields
            if name in names and name not in main
        ]
        command.__signature__ = inspect.Signature([*own, *flags])  # type: ignore[attr-defined]
        command.__annotations__ = {each.name: each.annotation for each in (*own, *flags)}
        return command

    return decorate


def output_option(description: str) -> Any:
    return typer.Option("--output", "-o", metavar="FILE", help=description)


def typed(inputs: Mapping[str, Any]) -> dict[str, Any]:
    """The flags that were on the command line."""
    return {name: value for name, value in inputs.items() if value not in (None, [], ())}


def _flag(name: str, group: str) -> inspect.Parameter:
    input_, default = INPUTS[name], Scenario.model_fields[name].default
    kind: Any = str | None
    metavar, text = "TEXT", input_.help
    if name in SWITCHES:
        kind = bool | None
    elif isinstance(input_, Reference) and input_.many:
        kind = list[str] | None
    elif isinstance(input_, Choice):
        text += f". One of {', '.join(input_.choices)}"
    elif isinstance(input_, Number):
        metavar, default = "N", default if default is None else input_.unit.show(default)
    option = typer.Option(
        f"{flag(name)}/{flag('no_' + name)}" if name in SWITCHES else flag(name),
        help=text + (f" (default {default})" if default else ""),
        metavar=metavar,
        rich_help_panel=group,
        show_default=False,
        autocompletion=_completer(name),
    )
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind, option]
    )


def _completer(name: str) -> Callable[[], list[str]] | None:
    input_ = INPUTS[name]
    if isinstance(input_, Choice):
        return lambda: list(input_.choices)
    return {"model": complete_model, "gpu": complete_gpu, "machine": complete_machine}.get(name)


def complete_model() -> list[str]:
    return list(preset_names())


def complete_gpu() -> list[str]:
    return [gpu.id for gpu in accelerators()]


def complete_machine() -> list[str]:
    return [offer.name for offer in (*instances(), *supercomputers())]
