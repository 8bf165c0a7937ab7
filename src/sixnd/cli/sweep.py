import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from sixnd.cli.options import AsJson, PhaseName, PlanPath, takes_inputs, typed
from sixnd.cli.output import answer, tell
from sixnd.errors import InputError
from sixnd.files import write_atomically
from sixnd.planner.planning import run_of
from sixnd.planner.sweeps import Sweep, combinations, sweep_of
from sixnd.scenario.inputs import Scenario
from sixnd.scenario.plan_file import load_plan_file
from sixnd.views.outputs import refuse_overwriting
from sixnd.views.sweep import FORMS, as_csv, describe


@takes_inputs()
def command(
    plan_file: PlanPath = None,
    vary: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=A,B,C", help="An input and its values; repeatable"),
    ] = None,
    paired: Annotated[
        bool,
        typer.Option(
            "--paired", metavar="", help="Take the values in step, not in every combination"
        ),
    ] = False,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Save as .csv, .json or .md"),
    ] = None,
    phase: PhaseName = None,
    csv: Annotated[bool, typer.Option("--csv", metavar="", help="Print CSV")] = False,
    as_json: AsJson = False,
    **inputs: Any,
) -> None:
    """Plans side by side, with any inputs varied.

    sixnd sweep --model llama-3.1-70b --tokens 15T --days 60 --vary gpu=h100,h200,b200
    """
    if csv and as_json:
        raise InputError("give --csv or --json, not both.")
    if output and output.suffix.lower() not in FORMS:
        raise InputError(f"cannot tell what to write to {output}. End it in {', '.join(FORMS)}.")
    changes = combinations(vary or (), paired)

    def compute() -> Sweep:
        base = run_of(load_plan_file(plan_file, typed(inputs)), phase)
        result = sweep_of(base, changes, _progress)
        if output:
            refuse_overwriting(output, [base], plan_file)
            write_atomically(output, FORMS[output.suffix.lower()](result))
            tell(f"saved {output}")
        return result

    if csv:
        print(as_csv(compute()), end="")
    else:
        answer(compute, describe, as_json)


def _progress(scenarios: Sequence[Scenario]) -> Iterable[Scenario]:
    if not sys.stderr.isatty():
        return scenarios
    from rich.console import Console
    from rich.progress import track

    return track(scenarios, "Planning", console=Console(stderr=True), transient=True)
