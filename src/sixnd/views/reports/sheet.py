"""What the reports share: one HTML sheet that needs nothing else, the inputs and a colophon."""

from base64 import b64encode
from datetime import date
from hashlib import sha256
from typing import Any

from markupsafe import Markup

import sixnd
from sixnd.scenario.plan_file import PlanFile, as_toml
from sixnd.views.render.document import Code, Paragraph, Section
from sixnd.views.render.templating import STATIC, plotly_script, templates


def html_sheet(template: str, title: str, *, with_charts: bool = False, **values: Any) -> str:
    paths = (plotly_script(), STATIC / "charts.js") if with_charts else ()
    scripts = [path.read_text("utf-8") for path in paths]
    style = "".join((STATIC / name).read_text("utf-8") for name in ("base.css", "report.css"))
    return (
        templates()
        .get_template(template)
        .render(
            title=title,
            made_on=date.today().isoformat(),
            colophon=colophon(),
            style=Markup(style),
            scripts=map(Markup, scripts),
            script_hashes=Markup(" ".join(map(_hash, scripts)) or "'none'"),
            **values,
        )
    )


def inputs_section(plan_file: PlanFile, title: str) -> Section:
    advice = "To plan this again, save these lines as plan.toml, and open it in sixnd."
    return Section(title, [Paragraph(advice), Code(as_toml(plan_file).rstrip())])


def colophon() -> str:
    return (
        f"Made with sixnd {sixnd.__version__} on {date.today().isoformat()}. These figures are "
        "forecasts. Before you commit to them, enter your own quotes and calibrate on a short run."
    )


def _hash(script: str) -> str:
    """The sheet's security policy runs the scripts with these hashes, and no other."""
    return f"'sha256-{b64encode(sha256(script.encode()).digest()).decode()}'"
