import json
import time
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.control import Control
from rich.segment import ControlType

from sixnd.cli.options import AsJson, PhaseName, takes_inputs, typed
from sixnd.cli.output import emit
from sixnd.cli.reading import progress_bar
from sixnd.scenario.quote import PRICES
from sixnd.scenario.resolve import SETTINGS
from sixnd.scenario.shape import MODEL_AND_SIZES
from sixnd.tracking.follower import follow_files
from sixnd.tracking.tracker import TrackReport, track_files
from sixnd.views.render.document import one_line
from sixnd.views.render.terminal import print_document
from sixnd.views.results.track import describe, live_line

_INPUTS = (
    *SETTINGS,
    *(*MODEL_AND_SIZES, "tokens", "grad_accum"),
    *("gpu", "gpus_per_node", "domain_size", "nic_gbps", "gpu_memory", "oversubscription"),
    *("days", "budget", "start", "goodput"),
    *("machine", "offers", *PRICES, "currency", "exchange_rate"),
)


@takes_inputs(_INPUTS)
def command(
    files: Annotated[
        list[str] | None,
        typer.Argument(metavar="FILE", help="The files of one run; - is standard input"),
    ] = None,
    plan: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE", help="A plan file, or the files that `check` takes; repeatable"
        ),
    ] = None,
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
    arguments = (files or (), [*plan] if plan else None, phase, run, typed(inputs))
    reports: Iterable[TrackReport] = ()
    with progress_bar() as progress:
        if follow:
            reports = follow_files(*arguments, progress)
            report = next(reports)
        else:
            report = track_files(*arguments, progress)
    if follow:
        (_print_json_lines if as_json else _print_updates)(chain([report], reports))
    else:
        emit(report, describe, as_json)


def _print_json_lines(reports: Iterable[TrackReport]) -> None:
    for report in reports:
        print(json.dumps(report.to_dict(), allow_nan=False), flush=True)


def _print_updates(reports: Iterable[TrackReport]) -> None:
    """A line for each, and the whole report with the first speed and at the end.

    On a terminal, a line takes the place of the one before until the state changes.
    """
    console, has_speed, state, rows = Console(), False, None, 0
    for report in reports:
        assert report.live
        speed = report.measured.step_time_s or report.measured.tokens_per_s_per_gpu
        if (speed and not has_speed) or report.live.state == "complete":
            print_document(describe(report))
            print()
            has_speed = True
        elif console.is_terminal and report.live.state == state:
            console.control(*[Control.move(y=-1), Control((ControlType.ERASE_IN_LINE, 2))] * rows)
        state, line = (
            report.live.state,
            f"{time.strftime('%H:%M:%S')} {one_line(live_line(report))}",
        )
        print(line, flush=True)
        rows = -(-len(line) // console.width)
