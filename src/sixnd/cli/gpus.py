from pathlib import Path
from typing import Annotated

import typer

from sixnd.cli.options import AsJson, complete_gpu
from sixnd.cli.output import emit
from sixnd.hardware.summary import gpus
from sixnd.views.results.gpus import describe


def command(
    names: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="GPU", help="Names or hardware files to compare", autocompletion=complete_gpu
        ),
    ] = None,
    machines: Annotated[
        bool, typer.Option("--machines", help="List the instances and supercomputers instead")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """List the accelerators, or compare the ones named, with their sources.

    sixnd gpus h100 b200 mi355x
    """
    parts = (name for text in names or () for name in _listed(text))
    emit(gpus(*parts, machines=machines), describe, as_json)


def _listed(text: str) -> list[str]:
    """`h100,b200` is two names; a file's name may hold a comma."""
    return [text] if Path(text).suffix else [name for name in text.split(",") if name] or [text]
