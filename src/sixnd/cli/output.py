"""Results go to standard output; progress and errors to standard error."""

import json
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from sixnd.errors import NoPlanError
from sixnd.records import Record
from sixnd.views.render.document import Document
from sixnd.views.render.terminal import print_document

Item = TypeVar("Item")
Result = TypeVar("Result", bound=Record)


def emit(result: Result, describe: Callable[[Result], Document], as_json: bool) -> None:
    if as_json:
        print(result.to_json())
    else:
        print_document(describe(result))


def answer(
    compute: Callable[[], Result], describe: Callable[[Result], Document], as_json: bool
) -> Result:
    """Print what `compute` returns. When no plan exists, print the nearest before failing."""
    try:
        result = compute()
    except NoPlanError as error:
        if as_json:
            nearest = error.nearest.to_dict() if isinstance(error.nearest, Record) else {}
            print(json.dumps(nearest | {"error": str(error)}, indent=2))
        elif isinstance(error.nearest, Record):
            print_document(describe(error.nearest))  # type: ignore[arg-type]
            print()
        raise
    emit(result, describe, as_json)
    return result


def tell(message: str) -> None:
    print(message, file=sys.stderr)


def progress(items: Sequence[Item]) -> Iterable[Item]:
    """With a bar, if standard error is a terminal."""
    if not sys.stderr.isatty():
        return items
    from rich.console import Console
    from rich.progress import track

    return track(items, "Planning", console=Console(stderr=True), transient=True)
