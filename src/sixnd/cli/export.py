from pathlib import Path
from typing import Annotated, Any

import typer

from sixnd.cli.options import AsJson, PhaseName, PlanPath, output_option, takes_inputs, typed
from sixnd.cli.output import tell
from sixnd.files import refuse_overwriting, write_atomically
from sixnd.launchers.exporting import export
from sixnd.scenario.plan_file import load_plan_file
from sixnd.views.render.document import one_line


@takes_inputs()
def command(
    target: Annotated[
        str, typer.Argument(metavar="TARGET", help="megatron, torchtitan, deepspeed or slurm")
    ],
    plan_file: PlanPath = None,
    output: Annotated[Path | None, output_option("Save instead of printing")] = None,
    phase: PhaseName = None,
    as_json: AsJson = False,
    **inputs: Any,
) -> None:
    """Write a plan's shape, layout, batch, precision, steps and save interval as a launch file.

    sixnd export megatron plan.toml -o train.sh
    """
    if output:
        refuse_overwriting(output, plan_file, *load_plan_file(plan_file, typed(inputs)).files())
    result = export(target, plan_file, phase=phase, **typed(inputs))
    if output:
        write_atomically(output, result.text)
        tell(f"saved {output} for {result.written_for}")
    if as_json:
        print(result.to_json())
        return
    if not output:
        print(result.text, end="")
    for note in result.notes:
        tell(f"note: {one_line(note)}")
