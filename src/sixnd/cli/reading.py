"""What the commands that read measurements share."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from sixnd.measurements.source import Progress
from sixnd.views.render.document import one_line

SHOWN_FROM_BYTES = 5 * 10**6

PlanOption = Annotated[
    Path | None,
    typer.Option("--plan", metavar="FILE", help="A plan file to hold the measurements against"),
]


@contextmanager
def progress_bar() -> Iterator[Progress | None]:
    """A bar on standard error while a large file is read, if that is a terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich import progress as bars
    from rich.console import Console

    bar = bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.DownloadColumn(),
        bars.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    task = bar.add_task("")

    def show(name: str, done: int, size: int | None) -> None:
        bar.update(task, description=one_line(name)[-40:], completed=done, total=size)
        if max(done, size or 0) >= SHOWN_FROM_BYTES:
            bar.start()

    bar.tasks[0].total = None
    try:
        yield show
    finally:
        if bar.live.is_started:
            bar.stop()
