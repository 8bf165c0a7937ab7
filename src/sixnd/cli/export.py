from pathlib import Path
from typing import Annotated, Any

import typer

from sixnd.cli.options import AsJson, PhaseName, PlanPath, output_option, takes_inputs, typed
from sixnd.cli.output import tell
from sixnd.errors import InputError
from sixnd.files import refuse_overwriting, write_atomically
from sixnd.launchers.exporting import Export, export
from sixnd.scenario.plan_file import load_plan_file
from sixnd.views.render.document import one_line


@takes_inputs()
def command(
    target: Annotated[
        str,
        typer.Argument(
            metavar="TARGET", help="trl, axolotl, megatron, torchtitan, deepspeed or slurm"
        ),
    ],
    plan_file: PlanPath = None,
    output: Annotated[Path | None, output_option("Save instead of printing")] = None,
    phase: PhaseName = None,
    as_json: AsJson = False,
    **inputs: Any,
) -> None:
    """Write a plan's shape, layout, batch, precision, steps and save interval as a launch file.

    sixnd export megatron plan.toml -o train.sh
    sixnd export trl --model qwen3-8b --method qlora --gpu l4 --examples 50k -o sft.yaml
    """
    sources = [plan_file, *load_plan_file(plan_file, typed(inputs)).files()]
    if output:
        refuse_overwriting(output, *sources)
    result = export(target, plan_file, phase=phase, **typed(inputs))
    if output:
        _save(result, output, sources)
    if as_json:
        print(result.to_json())
        return
    if not output:
        print(result.text, end="")
        for each in result.companions:
            tell(f"note: It needs {each.file_name} beside it. With -o, both are saved.")
    for note in result.notes:
        tell(f"note: {one_line(note)}")


def _save(result: Export, output: Path, sources: list[Path | None]) -> None:
    """A companion that is there already may have been edited, or be another job's."""
    companions = {output.parent / each.file_name: each.text for each in result.companions}
    for path, text in companions.items():
        refuse_overwriting(path, output, *sources)
        if path.is_file() and path.read_bytes() != text.encode():
            raise InputError(f"the export needs {path}, and another file has that name. Move it.")
    for path, text in ({output: result.text} | companions).items():
        write_atomically(path, text)
        tell(f"saved {path} for {result.written_for}")
