"""Programs rely on every line of public_surface.txt. Add lines to it; never change or remove one.

`python tests/test_public_surface.py` appends the new ones.
"""

import inspect
from dataclasses import is_dataclass
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import get_args, get_type_hints

import typer

import sixnd
from sixnd.cli.main import COMMANDS
from sixnd.records import Record, json_keys
from sixnd.scenario.fields import Choice
from sixnd.scenario.inputs import INPUTS
from sixnd.web.server import application

PROMISED = Path(__file__).with_name("public_surface.txt")
EXAMPLES = Path(__file__).parents[1] / "examples"


def python_names():
    for name in sixnd.__all__:
        yield f"python sixnd.{name}"
        if inspect.isfunction(function := getattr(sixnd, name)):
            for parameter in inspect.signature(function).parameters:
                yield f"python sixnd.{name}({parameter})"


def inputs():
    for name, input_ in INPUTS.items():
        yield f"input {name}"
        if isinstance(input_, Choice):
            yield from (f"input {name} = {choice}" for choice in input_.choices)


def flags():
    """A command that takes every input has one line for them all."""
    for name in COMMANDS:
        app = typer.Typer(add_completion=False)
        app.command()(import_module(f"sixnd.cli.{name}").command)
        options = [each for each in typer.main.get_command(app).params if each.opts[0][0] == "-"]
        if INPUTS.keys() <= {option.name for option in options}:
            yield f"command {name} takes every input"
            options = [option for option in options if option.name not in INPUTS]
        yield from (f"command {name} {flag}" for option in options for flag in option.opts)


def keys_of(hint, path):
    if not is_dataclass(hint):
        for inner in get_args(hint):
            yield from keys_of(inner, path)
        return
    hints = get_type_hints(hint)
    for key in json_keys(hint):
        yield f"{path}.{key}"
        if sixnd.Plan not in get_args(hints[key]):  # listed in its own right
            yield from keys_of(hints[key], f"{path}.{key}")


def results():
    for result in Record.__subclasses__():
        yield from keys_of(result, f"json {result.__name__}")


def keys_in_dictionaries():
    """No type names these, so they are read from results."""
    plan = sixnd.plan(model="llama-3.1-8b", tokens="1T", gpus=256)
    with_goodput = sixnd.plan(params="8B", tokens="1T", gpus=256, mfu=0.4, goodput=0.9)
    tracked = sixnd.track(EXAMPLES / "logs" / "megatron.log", gpu="h100")
    models = sixnd.model().presets
    found = {
        "Plan.step.parts_s": plan.step.parts_s,
        "Plan.step.parts_bytes": plan.step.parts_bytes,
        "Plan.step.stages.parts_bytes": plan.step.stages[0].parts_bytes,
        "Plan.step.peak_bytes_by_kind": plan.step.peak_bytes_by_kind,
        "Plan.reliability.lost_shares": [
            *plan.reliability.lost_shares,
            *with_goodput.reliability.lost_shares,
        ],
        "Plan.finish.lost_hours": [*plan.finish.lost_hours, *with_goodput.finish.lost_hours],
        "TrackReport.predicted.parts_s": tracked.predicted.parts_s,
        "ModelSummary.parts.sizes": [key for m in models for part in m.parts for key in part.sizes],
    }
    return (f"json {path}.{key}" for path, keys in found.items() for key in keys)


def routes():
    for path, methods in application().openapi()["paths"].items():
        yield from (f"route {method.upper()} {path}" for method in methods)


@cache
def surface():
    return {*python_names(), *inputs(), *flags(), *results(), *keys_in_dictionaries(), *routes()}


def test_nothing_promised_is_gone():
    assert set(PROMISED.read_text().splitlines()) - surface() == set()


def test_nothing_is_public_by_accident():
    assert surface() - set(PROMISED.read_text().splitlines()) == set()


if __name__ == "__main__":
    lines = surface() | set(PROMISED.read_text().splitlines())
    PROMISED.write_text("".join(f"{line}\n" for line in sorted(lines)))
