"""The templates and files that the page and the report are made of. Templates escape all text."""

import json
import re
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

import sixnd
from sixnd.records import plain
from sixnd.views.html import as_html

STATIC = Path(__file__).with_name("static")

_FLAG = re.compile(r"(?<![\w-])--[a-z][a-z0-9-]*")


@cache
def templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("sixnd.views"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["html"] = lambda document: _with_flags(Markup(as_html(document)))
    environment.filters["with_flags"] = _with_flags
    environment.filters["json"] = lambda value: json.dumps(plain(value), separators=(",", ":"))
    environment.filters["typeset"] = _typeset
    environment.globals["version"] = sixnd.__version__
    return environment


def _with_flags(text: str) -> Markup:
    """Text, or markup that has no two hyphens in its tags, with each --flag set as code."""
    return Markup(_FLAG.sub(r"<code>\g<0></code>", str(escape(text))))


def _typeset(sentence: str) -> str:
    """With the signs that a terminal does without."""
    times = re.sub(r"(?<=\d) x ", "\N{NO-BREAK SPACE}\N{MULTIPLICATION SIGN} ", sentence)
    return times.replace("P10-P90", "P10\N{EN DASH}\N{WORD JOINER}P90")


def plotly_script() -> Path:
    """The JavaScript that the Plotly package ships, found without the time to import it."""
    package = find_spec("plotly")
    assert package and package.origin
    return Path(package.origin).parent / "package_data" / "plotly.min.js"
