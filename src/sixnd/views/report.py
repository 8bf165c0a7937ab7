"""A plan to hand on: one HTML file that needs nothing else, or Markdown."""

from base64 import b64encode
from dataclasses import replace
from datetime import date
from hashlib import sha256

from markupsafe import Markup

import sixnd
from sixnd.planner.phases import PhasedPlan
from sixnd.planner.result import Plan
from sixnd.scenario.plan_file import PlanFile, as_toml
from sixnd.units import COUNT
from sixnd.views import phases
from sixnd.views.chapters import CHAPTERS, Content, on_subjects, overview
from sixnd.views.charts import finish_spread, hours_by_phase, memory, step_time
from sixnd.views.document import Code, Document, Headline, Paragraph, Section, Table, notes_section
from sixnd.views.highlights import highlights, phased_highlights
from sixnd.views.markdown import as_markdown
from sixnd.views.plan import headline
from sixnd.views.templating import STATIC, plotly_script, templates

_FIRST_CHAPTERS = ("pictures", "cost", "schedule", "site")  # its readers sign before they launch
_MARKDOWN_SUBJECTS = ("finish", "sizes", "sensitivity", "speed", "cost", "site", "assumptions")
_MAX_PHASES_DRAWN = 8


def html_report(result: Plan | PhasedPlan) -> str:
    if isinstance(result, PhasedPlan):
        figures, opening, notes = (
            phased_highlights(result),
            _tables_of(result),
            phases.notes(result),
        )
        chapters = [
            ("The phases", Content(charts=[hours_by_phase(result)])),
            *((plan.name or "", _phase(plan, len(result.phases))) for plan in result.phases),
        ]
    else:
        figures, opening, notes = highlights(result), overview(result), list(result.notes)
        chapters = [
            (CHAPTERS[key].title, CHAPTERS[key].write(result))
            for key in dict.fromkeys([*_FIRST_CHAPTERS, *CHAPTERS])
        ]
    scripts = [path.read_text("utf-8") for path in (plotly_script(), STATIC / "charts.js")]
    style = "".join((STATIC / name).read_text("utf-8") for name in ("base.css", "report.css"))
    return (
        templates()
        .get_template("report.html")
        .render(
            title=_title(result),
            made_on=date.today().isoformat(),
            headline=_headline(result),
            highlights=figures,
            opening=opening,
            notes=notes,
            chapters=[*chapters, ("Inputs", Content([_inputs(result, "")]))],
            colophon=_colophon(),
            style=Markup(style),
            scripts=map(Markup, scripts),
            script_hashes=Markup(" ".join(map(_hash, scripts))),
        )
    )


def markdown_report(result: Plan | PhasedPlan) -> str:
    if isinstance(result, PhasedPlan):
        body = [*_tables_of(result), *notes_section(phases.notes(result))]
        for plan in result.phases:
            body += [_of_phase(plan, section) for section in _phase_document(plan)]
    else:
        body = [*overview(result), *notes_section(result.notes)]
        body += on_subjects(result, *_MARKDOWN_SUBJECTS)
    document = [
        Section("", [Headline(_headline(result))]),
        *body,
        _inputs(result, "Inputs"),
        Section("", [Paragraph(_colophon())]),
    ]
    return as_markdown(document, _title(result))


def _title(result: Plan | PhasedPlan) -> str:
    if isinstance(result, PhasedPlan):
        return result.name or "A training run in phases"
    work = result.work
    model = work.model if result.scenario.model else f"{COUNT.show(work.params)} parameters"
    return result.name or f"Training {model} on {COUNT.show(work.tokens)} tokens"


def _headline(result: Plan | PhasedPlan) -> str:
    return phases.headline(result) if isinstance(result, PhasedPlan) else headline(result)


def _tables_of(phased: PhasedPlan) -> Document:
    return [section for section in phases.describe_phases(phased) if _has_table(section)]


def _has_table(section: Section) -> bool:
    return any(isinstance(part, Table) for part in section.parts)


def _phase(plan: Plan, phase_count: int) -> Content:
    drawers = (step_time, memory, finish_spread) if phase_count <= _MAX_PHASES_DRAWN else ()
    return Content(_phase_document(plan), [chart for draw in drawers if (chart := draw(plan))])


def _phase_document(plan: Plan) -> Document:
    return [*overview(plan), *notes_section(plan.notes), *on_subjects(plan, "assumptions")]


def _of_phase(plan: Plan, section: Section) -> Section:
    return replace(section, title=": ".join(filter(None, (plan.name, section.title.lower()))))


def _inputs(result: Plan | PhasedPlan, title: str) -> Section:
    plan_file = result.plan_file if isinstance(result, PhasedPlan) else PlanFile(result.scenario)
    advice = Paragraph(
        "To plan this again, save these lines as plan.toml and run sixnd plan on it."
    )
    return Section(title, [advice, Code(as_toml(plan_file).rstrip())])


def _colophon() -> str:
    return (
        f"Made with sixnd {sixnd.__version__} on {date.today().isoformat()}. These figures are "
        "forecasts. Before you commit to them, enter your own quotes and calibrate on a short run."
    )


def _hash(script: str) -> str:
    """The report's security policy runs the scripts with these hashes, and no other."""
    return f"'sha256-{b64encode(sha256(script.encode()).digest()).decode()}'"
