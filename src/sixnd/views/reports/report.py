"""A plan to hand on: one HTML file that needs nothing else, or Markdown."""

from base64 import b64encode
from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from hashlib import sha256

from markupsafe import Markup

import sixnd
from sixnd.planner.results.phases import PhasedPlan
from sixnd.planner.results.plan import Plan
from sixnd.scenario.plan_file import as_toml
from sixnd.units import COUNT
from sixnd.views.charts.plan import hours_by_phase, memory, step_time
from sixnd.views.render.document import (
    Code,
    Document,
    Headline,
    Paragraph,
    Section,
    Table,
    notes_section,
)
from sixnd.views.render.markdown import as_markdown
from sixnd.views.render.templating import STATIC, plotly_script, templates
from sixnd.views.reports.briefing import briefing, question
from sixnd.views.reports.chapters import CHAPTERS, Content, on_subjects, overview
from sixnd.views.reports.highlights import highlights, phased_highlights
from sixnd.views.reports.studies import Studies
from sixnd.views.results import phases
from sixnd.views.results.node_scaling import scaling_sections
from sixnd.views.results.plan import headline
from sixnd.views.results.validate import overall

# A report's readers sign before anyone launches, so money and risk lead.
_FIRST_CHAPTERS = ("pictures", "cost", "schedule", "scaling", "accuracy")
FIRST_SUBJECTS = ("finish", "sizes", "sensitivity", "cost")
_LATER_SUBJECTS = ("speed", "site", "assumptions")
_IN_FIGURES = "The run in figures"
_MAX_PHASES_DRAWN = 8


def as_html_page(result: Plan | PhasedPlan, studies: Studies) -> str:
    if isinstance(result, PhasedPlan):
        figures, chapters = phased_highlights(result), _phased_chapters(result, studies)
    else:
        figures = highlights(result, with_speed=False)
        keys = dict.fromkeys([*_FIRST_CHAPTERS, "site", *CHAPTERS])
        chapters = [(CHAPTERS[key].title, CHAPTERS[key].write(result, studies)) for key in keys]
        chapters.insert(len(_FIRST_CHAPTERS), (_IN_FIGURES, Content(overview(result))))
    scripts = [path.read_text("utf-8") for path in (plotly_script(), STATIC / "charts.js")]
    style = "".join((STATIC / name).read_text("utf-8") for name in ("base.css", "report.css"))
    return (
        templates()
        .get_template("report.html")
        .render(
            title=_title(result),
            made_on=date.today().isoformat(),
            question=_question(result),
            headline=_headline(result),
            highlights=figures,
            opening=[*_opening(result), *scaling_sections(studies.node_scaling)],
            notes=_notes(result),
            chapters=[*chapters, ("Inputs", Content([_inputs(result, "")]))],
            colophon=_colophon(),
            style=Markup(style),
            scripts=map(Markup, scripts),
            script_hashes=Markup(" ".join(map(_hash, scripts))),
        )
    )


def as_markdown_page(result: Plan | PhasedPlan, studies: Studies) -> str:
    if isinstance(result, PhasedPlan):
        plans = result.phases
        body = [Section(plan.name or "", overview(plan)[0].parts) for plan in plans]
        body += _assumptions_by_phase(plans)
    else:
        plans = (result,)
        body = [
            *on_subjects(result, *FIRST_SUBJECTS),
            Section(_IN_FIGURES, overview(result)[0].parts),
            *on_subjects(result, *_LATER_SUBJECTS),
        ]
    if studies.accuracy and any(plan.layout for plan in plans):
        body.append(replace(overall(studies.accuracy)[0], title="Accuracy"))
    asked = [Paragraph(text)] if (text := _question(result)) else []
    document = [
        Section("", [*asked, Headline(_headline(result))]),
        *_opening(result),
        *scaling_sections(studies.node_scaling),
        *notes_section(_notes(result)),
        *body,
        _inputs(result, "Inputs"),
        Section("", [Paragraph(_colophon())]),
    ]
    return as_markdown(document, _title(result))


def _title(result: Plan | PhasedPlan) -> str:
    if isinstance(result, PhasedPlan):
        return result.name or "A training run in phases"
    work = result.work
    model = work.model if result.scenario.has_shape else f"{COUNT.show(work.params)} parameters"
    return result.name or f"Training {model} on {COUNT.show(work.tokens)} tokens"


def _question(result: Plan | PhasedPlan) -> str:
    return question(result) if isinstance(result, Plan) else ""


def _headline(result: Plan | PhasedPlan) -> str:
    return phases.headline(result) if isinstance(result, PhasedPlan) else headline(result)


def _opening(result: Plan | PhasedPlan) -> Document:
    if isinstance(result, Plan):
        return briefing(result)
    return [
        section
        for section in phases.describe_phases(result)
        if any(isinstance(part, Table) for part in section.parts)
    ]


def _notes(result: Plan | PhasedPlan) -> Sequence[str]:
    return phases.notes(result) if isinstance(result, PhasedPlan) else result.notes


def _phased_chapters(phased: PhasedPlan, studies: Studies) -> list[tuple[str, Content]]:
    plans = phased.phases
    drawers = (step_time, memory) if len(plans) <= _MAX_PHASES_DRAWN else ()

    def phase(plan: Plan) -> Content:
        charts = [chart for draw in drawers if (chart := draw(plan))]
        return Content([*overview(plan), *notes_section(plan.notes)], charts)

    predicted = [plan for plan in plans if plan.layout]
    return [
        ("The phases", Content(charts=[hours_by_phase(phased)])),
        *((f"Phase: {plan.name}", phase(plan)) for plan in plans),
        *(("Accuracy", CHAPTERS["accuracy"].write(plan, studies)) for plan in predicted[:1]),
        ("Assumptions", Content(_assumptions_by_phase(plans))),
    ]


def _assumptions_by_phase(plans: Sequence[Plan]) -> Document:
    """Those that all phases share are listed once."""
    shared = [each for each in plans[0].assumptions if all(each in p.assumptions for p in plans)]
    lists = {"Assumed in every phase": shared} | {
        f"Assumed in {plan.name}": [each for each in plan.assumptions if each not in shared]
        for plan in plans
    }
    return [
        replace(section, title=title)
        for title, listed in lists.items()
        if listed
        for section in on_subjects(replace(plans[0], assumptions=tuple(listed)), "assumptions")
    ]


def _inputs(result: Plan | PhasedPlan, title: str) -> Section:
    advice = Paragraph(
        "To plan this again, save these lines as plan.toml and run sixnd plan on it."
    )
    return Section(title, [advice, Code(as_toml(result.plan_file).rstrip())])


def _colophon() -> str:
    return (
        f"Made with sixnd {sixnd.__version__} on {date.today().isoformat()}. These figures are "
        "forecasts. Before you commit to them, enter your own quotes and calibrate on a short run."
    )


def _hash(script: str) -> str:
    """The report's security policy runs the scripts with these hashes, and no other."""
    return f"'sha256-{b64encode(sha256(script.encode()).digest()).decode()}'"
