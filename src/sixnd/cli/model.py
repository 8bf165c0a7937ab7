from typing import Annotated, Any

import typer

from sixnd.cli.options import AsJson, complete_model, takes_inputs, typed
from sixnd.cli.output import emit
from sixnd.errors import InputError
from sixnd.messages import Message
from sixnd.planner.commands.model import MODEL_INPUTS, model
from sixnd.scenario.inputs import INPUTS
from sixnd.views.results.model import describe


@takes_inputs(MODEL_INPUTS)
def command(
    named: Annotated[
        str | None,
        typer.Argument(
            metavar="MODEL",
            help=INPUTS["model"].help,
            autocompletion=complete_model,
        ),
    ] = None,
    as_json: AsJson = False,
    **inputs: Any,
) -> None:
    """The shape, parameters and FLOPs of a model. With no model, list the presets.

    \b
    sixnd model llama-3.1-70b --seq-len 8k
    sixnd model path/to/config.json
    sixnd model qwen3-8b --layers 48 --experts 16
    sixnd model --params 500B --active-params 40B
    """
    given = typed(inputs)
    if named is not None and given.setdefault("model", named) != named:
        raise InputError(Message("give one model, as the argument or as {--model}."), "model")
    emit(model(**given), describe, as_json)
