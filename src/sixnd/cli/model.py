"""`sixnd model`."""

from typing import Annotated, Any

import typer

from sixnd.architecture.presets import preset_names
from sixnd.cli.options import AsJson, takes_inputs, typed
from sixnd.cli.output import emit
from sixnd.errors import InputError
from sixnd.planner.model import model
from sixnd.views.model import describe


@takes_inputs(("model", "params", "active_params", "seq_len"))
def command(
    named: Annotated[
        str | None,
        typer.Argument(
            metavar="MODEL",
            help="A preset, a config.json, its folder, or a Hub id",
            autocompletion=lambda: list(preset_names()),
        ),
    ] = None,
    as_json: AsJson = False,
    **inputs: Any,
) -> None:
    """The shape, parameters and FLOPs of a model. With no model, list the presets.

    \b
    sixnd model llama-3.1-70b --seq-len 8k
    sixnd model path/to/config.json
    sixnd model --params 500B --active-params 40B
    """
    given = typed(inputs)
    if named is not None and given.setdefault("model", named) != named:
        raise InputError("give one model, as the argument or as --model.", "model")
    emit(model(**given), describe, as_json)
