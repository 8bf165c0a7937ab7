from typing import Annotated, Any

import typer

from sixnd.cli.options import AsJson, PhaseName, takes_inputs, typed
from sixnd.cli.output import emit
from sixnd.cli.reading import PlanOption, progress_bar
from sixnd.scenario.resolve import SETTINGS
from sixnd.scenario.shape import MODEL_AND_SIZES
from sixnd.tracking.tracker import track_files
from sixnd.views.results.track import describe

_INPUTS = (
    *SETTINGS,
    *(*MODEL_AND_SIZES, "tokens"),
    *("gpu", "gpus_per_node", "domain_size", "nic_gbps", "gpu_memory", "oversubscription"),
    *("days", "budget", "start", "goodput", "price_per_gpu_hour"),
)


@takes_inputs(_INPUTS)
def command(
    files: Annotated[
        list[str] | None,
        typer.Argument(metavar="FILE", help="The files of one run; - is standard input"),
    ] = None,
    plan: PlanOption = None,
    phase: PhaseName = None,
    run: Annotated[
        str | None, typer.Option(metavar="NAME", help="One run of a W&B export, by name")
    ] = None,
    as_json: AsJson = False,
    **inputs: Any,
) -> None:
    """Speed, goodput, cost and finish date of a run, and whether its speed is normal.

    Reads logs of Megatron-LM, Megatron-Bridge, NeMo, TorchTitan and DeepSpeed, trainer_state.json,
    W&B and TensorBoard CSV, sacct -P and kernel logs, gzipped too. Flags supply what they lack.

    sixnd track train.log --gpu h100 --plan plan.toml
    """
    with progress_bar() as progress:
        report = track_files(files or (), plan, phase, run, typed(inputs), progress)
    emit(report, describe, as_json)
