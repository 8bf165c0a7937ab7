import json
import sys
import time
from collections.abc import Iterable
from itertools import chain
from typing import Annotated, Any

import typer

from sixnd.cli.options import AsJson, PhaseName, takes_inputs, typed
from sixnd.cli.output import emit
from sixnd.cli.reading import PlanOption, progress_bar
from sixnd.scenario.resolve import SETTINGS
from sixnd.scenario.shape import MODEL_AND_SIZES
from sixnd.tracking.follower import follow_files
from sixnd.tracking.tracker import TrackReport, track_files
from sixnd.views.render.document import one_line
from sixnd.views.results.track import describe, live_line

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
        str | None,
        typer.Option(metavar="NAME", help="One run of a W&B export or a TensorBoard folder"),
    ] = None,
    follow: Annotated[
        bool,
        typer.Option("--follow", "-f", help="Keep reading as the files grow, until the run ends"),
    ] = False,
    as_json: AsJson = False,
    **inputs: Any,
) -> None:
    """Speed, goodput, cost and finish date of a run, and whether its speed is normal.

    Reads logs of Megatron, NeMo, TorchTitan, DeepSpeed, the Hugging Face Trainer and other
    programs, trainer_state.json, TensorBoard events, W&B CSV, sacct -P and kernel logs, gzipped
    too. Flags supply what they lack.

    sixnd track train.log --gpu h100 --plan plan.toml
    """
    arguments = (files or (), plan, phase, run, typed(inputs))
    reports: Iterable[TrackReport] = ()
    with progress_bar() as progress:
        if follow:
            reports = follow_files(*arguments, progress)
            report = next(reports)
        else:
            report = track_files(*arguments, progress)
    if follow:
        _print_updates(chain([report], reports), as_json)
    else:
        emit(report, describe, as_json)


def _print_updates(reports: Iterable[TrackReport], as_json: bool) -> None:
    """A line for each. As text, the whole report comes too with the first speed, and at the end."""
    has_speed = False
    for report in reports:
        if as_json:
            print(json.dumps(report.to_dict(), allow_nan=False))
        else:
            speed = report.measured.step_time_s or report.measured.tokens_per_s_per_gpu
            if (speed and not has_speed) or (report.live and report.live.state == "complete"):
                emit(report, describe, as_json)
                print()
                has_speed = True
            print(time.strftime("%H:%M:%S"), one_line(live_line(report)))
        sys.stdout.flush()
