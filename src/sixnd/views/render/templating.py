"""The templates and files that the page and the report are made of. Templates escape all text."""

import json
import re
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

import sixnd
from sixnd.messages import worded
from sixnd.records import plain
from sixnd.views.render.html import as_html, inline
from sixnd.views.render.wording import label_for

STATIC = Path(__file__).parents[1] / "static"


@cache
def templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("sixnd.views"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["html"] = lambda document: Markup(as_html(document))
    environment.filters["inline"] = lambda message: Markup(inline(message))
    environment.filters["json"] = lambda value: json.dumps(plain(value), separators=(",", ":"))
    environment.filters["typeset"] = typeset
    environment.filters["words"] = lambda message: worded(message, label_for)
    environment.globals["version"] = sixnd.__version__
    return environment


def typeset(sentence: str) -> str:
    """With the signs that a terminal does without."""

    def signed(text: str) -> str:
        times = re.sub(r"(?<=\d) x ", "\N{NO-BREAK SPACE}\N{MULTIPLICATION SIGN} ", text)
        return times.replace("P10-P90", "P10\N{EN DASH}\N{WORD JOINER}P90")

    return signed(worded(sentence, label_for))


def plotly_script() -> Path:
    """The JavaScript that the Plotly package ships, found without the time to import it."""
    package = find_spec("plotly")
    assert package and package.origin
    return Path(package.origin).parent / "package_data" / "plotly.min.js"
