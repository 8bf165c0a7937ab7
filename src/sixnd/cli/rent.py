from pathlib import Path
from typing import Annotated, Any

import typer

from sixnd.cli.options import AsJson, PhaseName, output_option, takes_inputs, typed
from sixnd.cli.output import answer, progress, tell
from sixnd.files import check_ending, refuse_overwriting
from sixnd.planner.commands.portable import portable_job
from sixnd.planner.commands.rent import DEFAULT_TOP, rentals_for
from sixnd.planner.results.rent import Rentals
from sixnd.saving import TABLE_ENDINGS, save
from sixnd.views.results.rent import describe


@takes_inputs()
def command(
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="FILE", help="A plan file, or a training config as for check"),
    ] = None,
    top: Annotated[int, typer.Option(metavar="N", help="Offers to list")] = DEFAULT_TOP,
    output: Annotated[Path | None, output_option("Save as .csv, .json or .md")] = None,
    phase: PhaseName = None,
    as_json: AsJson = False,
    **inputs: Any,
) -> None:
    """The cheapest places to run a job. --spot adds spot prices, and --offers your own quotes.

    sixnd rent --model llama-3.1-8b --method qlora --examples 20k --mean-len 500 --days 1
    """
    if output:
        check_ending(output, TABLE_ENDINGS)
        refuse_overwriting(output, *files or ())
    job, notes = portable_job(files or (), phase, typed(inputs))

    def compute() -> Rentals:
        result = rentals_for(job, notes, top, progress)
        if output:
            save(result, output)
            tell(f"saved {output}")
        return result

    answer(compute, describe, as_json)
