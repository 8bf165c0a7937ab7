"""A document as terminal text."""

import io

from rich import box
from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.table import Table as Grid
from rich.text import Text

from sixnd.views.render.document import (
    Bullets,
    Code,
    Document,
    Fact,
    Facts,
    Headline,
    Paragraph,
    Part,
    Table,
    one_line,
)

MAX_COLUMNS = 100
_NARROW_COLUMNS = 64
_SHORT_VALUE = 30
_INDENT = (0, 0, 0, 2)


def print_document(document: Document, console: Console | None = None) -> None:
    console = console or Console()
    console.width = min(console.width, MAX_COLUMNS) if console.is_terminal else MAX_COLUMNS
    with console.capture() as capture:
        for number, section in enumerate(document):
            if number:
                console.line()
            if section.title:
                console.print(_text(section.title, "bold cyan"))
            for position, part in enumerate(section.parts):
                if position and Table in (type(part), type(section.parts[position - 1])):
                    console.line()
                _print_part(console, part, indented=bool(section.title))
    console.file.writelines(line.rstrip() + "\n" for line in capture.get().splitlines())


def as_text(document: Document) -> str:
    text = io.StringIO()
    print_document(document, Console(file=text, force_terminal=False, force_jupyter=False))
    return text.getvalue().rstrip("\n")


def _print_part(console: Console, part: Part, indented: bool) -> None:
    if isinstance(part, Facts) and console.width < _NARROW_COLUMNS:
        part = Bullets([*map(_in_a_line, part.rows)])
    if isinstance(part, Code):
        for line in part.text.splitlines():
            console.print(_text("  " * indented + line), soft_wrap=True)
    else:
        console.print(Padding(_draw(part), _INDENT if indented else 0, expand=False))


def _in_a_line(fact: Fact) -> str:
    return f"{fact.label}: {'; '.join(filter(None, (fact.value, fact.remark)))}"


def _text(text: str, style: str = "") -> Text:
    return Text(one_line(text), style=style)


def _draw(part: Headline | Paragraph | Facts | Table | Bullets) -> RenderableType:
    match part:
        case Headline():
            return _text(part.text, "bold")
        case Paragraph():
            return _text(part.text, "dim" if part.quiet else "")
        case Facts():
            grid = Grid.grid(padding=(0, 2))
            grid.add_column(no_wrap=True)
            # Long remarks wrap before short values do.
            grid.add_column(
                overflow="fold", no_wrap=all(len(each.value) <= _SHORT_VALUE for each in part.rows)
            )
            grid.add_column(overflow="fold")
            for fact in part.rows:
                grid.add_row(
                    _text(fact.label), _text(fact.value, "bold"), _text(fact.remark, "dim")
                )
            return grid
        case Bullets():
            grid = Grid.grid(padding=(0, 1))
            grid.add_column()
            grid.add_column(overflow="fold")
            for item in part.items:
                grid.add_row(_text("-", "yellow"), _text(item))
            return grid if part.items else Group()
        case Table():
            grid = Grid(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
            for heading, right in zip(part.columns, part.right_aligned, strict=True):
                grid.add_column(
                    _text(heading), justify="right" if right else "left", overflow="fold"
                )
            for number, row in enumerate(part.rows):
                grid.add_row(*map(_text, row), style="bold" if number == part.marked_row else "")
            return grid
