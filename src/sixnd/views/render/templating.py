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
from sixnd.scenario.inputs import INPUTS
from sixnd.views.render.html import as_html

STATIC = Path(__file__).parents[1] / "static"

_FLAG_OR_BLOCK = re.compile(r"(?s)<pre>.*?</pre>|(?<![\w-])(--[a-z][a-z0-9-]*)")
_FLAG_AS_CODE = re.compile(r"<code>--([a-z0-9-]+)</code>")
_POINTER_TO_DETAIL = re.compile(r" \(<code>--show</code> \w+\)")
# These stand without their help, so their labels must say more; and time is also solved for.
_LABELS = {"days": "Time", "price_per_gpu_hour": "Rent per GPU-hour"}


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
    environment.filters["with_input_names"] = _with_input_names
    environment.filters["json"] = lambda value: json.dumps(plain(value), separators=(",", ":"))
    environment.filters["typeset"] = _typeset
    environment.globals["version"] = sixnd.__version__
    return environment


def label_of(name: str) -> str:
    """What the page and the report call an input."""
    return _LABELS.get(name, INPUTS[name].label)


def _with_flags(text: str) -> Markup:
    """Text, or markup that has no two hyphens in its tags, with each --flag set as code."""

    def as_code(found: re.Match[str]) -> str:
        return f"<code>{found[1]}</code>" if found[1] else found[0]

    return Markup(_FLAG_OR_BLOCK.sub(as_code, str(escape(text))))


def _with_input_names(markup: Markup) -> Markup:
    """For readers who have no command line: the flags that `_with_flags` set, as their labels."""

    def as_label(found: re.Match[str]) -> str:
        name = found[1].replace("-", "_")
        return (
            f'<span class="input">{escape(label_of(name))}</span>' if name in INPUTS else found[0]
        )

    return Markup(_FLAG_AS_CODE.sub(as_label, _POINTER_TO_DETAIL.sub("", str(markup))))


def _typeset(sentence: str) -> str:
    """With the signs that a terminal does without."""
    times = re.sub(r"(?<=\d) x ", "\N{NO-BREAK SPACE}\N{MULTIPLICATION SIGN} ", sentence)
    return times.replace("P10-P90", "P10\N{EN DASH}\N{WORD JOINER}P90")


def plotly_script() -> Path:
    """The JavaScript that the Plotly package ships, found without the time to import it."""
    package = find_spec("plotly")
    assert package and package.origin
    return Path(package.origin).parent / "package_data" / "plotly.min.js"
