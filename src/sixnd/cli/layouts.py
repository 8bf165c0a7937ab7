from typing import Annotated, Any

import typer

from sixnd.cli.options import AsJson, PhaseName, PlanPath, takes_inputs, typed
from sixnd.cli.output import answer
from sixnd.planner.commands.layouts import DEFAULT_TOP, layouts
from sixnd.views.notebook import document_of


@takes_inputs()
def command(
    plan_file: PlanPath = None,
    top: Annotated[int, typer.Option(metavar="N", help="Layouts to list")] = DEFAULT_TOP,
    phase: PhaseName = None,
    as_json: AsJson = False,
    **inputs: Any,
) -> None:
    """Rank the parallel layouts of a job. What you pin is kept; pin it all to explain one.

    sixnd layouts --model llama-3.1-70b --gpu h100 --gpus 512 --global-batch 1024
    """
    # By the result's own type: where no cluster meets a deadline, the nearest is a plan.
    answer(lambda: layouts(plan_file, phase=phase, top=top, **typed(inputs)), document_of, as_json)
