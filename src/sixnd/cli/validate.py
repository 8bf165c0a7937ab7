from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from sixnd.cli.options import AsJson, takes_inputs, typed
from sixnd.cli.output import emit
from sixnd.validation.validate import validate
from sixnd.views.results.validate import describe


@takes_inputs(("calibration", "models"))
def command(
    runs: Annotated[
        Path | None,
        typer.Argument(metavar="RUNS.csv", help="Your own runs; by default the published ones"),
    ] = None,
    every_run: Annotated[bool, typer.Option("--all", help="List every run")] = False,
    as_json: AsJson = False,
    **inputs: Any,
) -> None:
    """Score predictions of speed and memory against measured runs.

    Each published run is predicted by constants that were fitted without its publisher. Your own
    table is predicted by the shipped constants; its rows without measurements are only predicted.
    """
    emit(validate(runs, **typed(inputs)), partial(describe, every_run=every_run), as_json)
