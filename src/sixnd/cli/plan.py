from pathlib import Path
from typing import Annotated, Any

import typer

from sixnd.cli.options import AsJson, PhaseName, PlanPath, output_option, takes_inputs, typed
from sixnd.cli.output import answer, tell
from sixnd.files import check_ending, refuse_overwriting
from sixnd.planner.commands.plan import SUBJECTS, plan_of, subjects_in
from sixnd.planner.results.phases import PhasedPlan
from sixnd.planner.results.plan import Plan
from sixnd.saving import FORMS, save
from sixnd.scenario.plan_file import load_plan_file
from sixnd.views.results.plan import describe


@takes_inputs()
def command(
    plan_file: PlanPath = None,
    show: Annotated[
        list[str] | None,
        typer.Option(metavar="SUBJECTS", help=f"Detail to add: {', '.join(SUBJECTS)} or all"),
    ] = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="Show each formula with its values")
    ] = False,
    pin: Annotated[
        bool,
        typer.Option(
            "--pin", help="Make the cluster, batch and layout inputs, so that -o keeps them"
        ),
    ] = False,
    output: Annotated[
        list[Path] | None,
        output_option("Save as .toml (the inputs), .json, .md, .html, .brief.html or .xlsx"),
    ] = None,
    phase: PhaseName = None,
    as_json: AsJson = False,
    **inputs: Any,
) -> None:
    """How many GPUs, for how long, at what cost. Give what you know; the rest is solved.

    sixnd plan --model llama-3.1-70b --tokens 15T --gpu h100 --days 60
    """
    subjects = subjects_in(show or ())
    for path in output or ():
        check_ending(path, FORMS)
        if phase:  # one phase must not replace the file of all
            refuse_overwriting(path, plan_file)
    loaded = load_plan_file(plan_file, typed(inputs))

    def compute() -> Plan | PhasedPlan:
        result = plan_of(loaded, phase, subjects, pin)
        for path in output or ():  # before printing, which a closed pipe may cut short
            save(result, path)
            tell(f"saved {path}")
        return result

    answer(compute, lambda plan: describe(plan, explain), as_json)
