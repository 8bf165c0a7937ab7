from pathlib import Path
from typing import Annotated, Any

import typer

from sixnd.cli.options import AsJson, output_option, takes_inputs, typed
from sixnd.cli.output import emit, tell
from sixnd.errors import NoPlanError
from sixnd.files import check_ending, refuse_overwriting
from sixnd.planner.commands.check import check
from sixnd.saving import FORMS, save
from sixnd.views.results.check import describe


@takes_inputs()
def command(
    files: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="FILE", help="A config or a launch script, and the files that go with it"
        ),
    ] = None,
    output: Annotated[
        list[Path] | None,
        output_option("Save as a plan file (.toml), or .json, .md, .html or .xlsx"),
    ] = None,
    as_json: AsJson = False,
    **inputs: Any,
) -> None:
    """Whether a job that you already have fits, how long it takes, and what to change.

    Reads Axolotl, LLaMA-Factory, TRL, Trainer, torchtune, ms-swift, Megatron
    and TorchTitan, with Accelerate and DeepSpeed files. Nothing is run. Flags
    override the files. The exit status is 3 if the job does not fit.

    sixnd check job.yml --gpu l40s --gpus 2 && sbatch job.sh
    """
    for path in output or ():
        check_ending(path, FORMS)
    result = check(*files or (), **typed(inputs))
    for path in output or ():  # before printing, which a closed pipe may cut short
        refuse_overwriting(path, *map(Path, result.read.files))
        save(result, path)
        tell(f"saved {path}")
    emit(result, describe, as_json)
    if result.error and result.plan:
        raise NoPlanError(result.error)
    if not result.fits:
        raise typer.Exit(NoPlanError.exit_status)
