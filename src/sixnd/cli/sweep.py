from pathlib import Path
from typing import Annotated, Any

import typer

from sixnd.cli.options import AsJson, PhaseName, PlanPath, output_option, takes_inputs, typed
from sixnd.cli.output import answer, progress, tell
from sixnd.errors import InputError
from sixnd.files import check_ending, refuse_overwriting
from sixnd.planner.commands.plan import run_of
from sixnd.planner.commands.sweep import combinations, sweep_of
from sixnd.planner.results.sweep import Sweep
from sixnd.saving import TABLE_ENDINGS, save
from sixnd.scenario.plan_file import load_plan_file
from sixnd.views.results.sweep import describe
from sixnd.views.tabular import as_csv


@takes_inputs()
def command(
    plan_file: PlanPath = None,
    vary: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=A,B,C", help="An input and its values, or all; repeatable"),
    ] = None,
    paired: Annotated[
        bool, typer.Option("--paired", help="Take the values in step, not in every combination")
    ] = False,
    output: Annotated[Path | None, output_option("Save as .csv, .json or .md")] = None,
    phase: PhaseName = None,
    csv: Annotated[bool, typer.Option("--csv", help="Print CSV")] = False,
    as_json: AsJson = False,
    **inputs: Any,
) -> None:
    """Plans side by side, with any inputs varied.

    sixnd sweep --model llama-3.1-70b --tokens 15T --days 60 --vary gpu=h100,h200,b200
    """
    if csv and as_json:
        raise InputError("give --csv or --json, not both.")
    if output:
        check_ending(output, TABLE_ENDINGS)
    changes = combinations(vary or (), paired)

    def compute() -> Sweep:
        loaded = load_plan_file(plan_file, typed(inputs))
        result = sweep_of(run_of(loaded, phase), changes, progress)
        if output:
            refuse_overwriting(output, plan_file, *loaded.files())
            save(result, output)
            tell(f"saved {output}")
        return result

    if csv:
        print(as_csv(compute()), end="")
    else:
        answer(compute, describe, as_json)
