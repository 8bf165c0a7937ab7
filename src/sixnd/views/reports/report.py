"""A plan to hand on: one HTML file that needs nothing else, or Markdown."""

from collections.abc import Sequence
from dataclasses import replace

from sixnd.planner.results.phases import PhasedPlan
from sixnd.planner.results.plan import Plan
from sixnd.units import COUNT
from sixnd.views.charts.plan import hours_by_phase, memory, step_time
from sixnd.views.render.document import (
    Document,
    Headline,
    Paragraph,
    Section,
    Table,
    notes_section,
)
from sixnd.views.render.markdown import as_markdown
from sixnd.views.reports.briefing import decision, question
from sixnd.views.reports.chapters import CHAPTERS, Content, chapters_for, on_subjects, overview
from sixnd.views.reports.highlights import highlights, is_bad_news, phased_highlights
from sixnd.views.reports.sheet import colophon, html_sheet, inputs_section
from sixnd.views.reports.studies import Studies
from sixnd.views.results import phases
from sixnd.views.results.node_scaling import scaling_sections
from sixnd.views.results.plan import MAX_NOTES, headline
from sixnd.views.results.tuning import data_of
from sixnd.views.results.validate import overall

# A report's readers sign before anyone launches, so money and risk lead.
_FIRST_CHAPTERS = ("pictures", "cost", "schedule", "scaling", "accuracy")
FIRST_SUBJECTS = ("finish", "sizes", "sensitivity", "cost")
_TUNING_SUBJECTS = ("memory", "assumptions")
_LATER_SUBJECTS = ("speed", "site", "assumptions")
_IN_FIGURES = "The run in figures"
_MAX_PHASES_DRAWN = 8


def as_html_page(result: Plan | PhasedPlan, studies: Studies) -> str:
    if isinstance(result, PhasedPlan):
        chapters = _phased_chapters(result, studies)
    else:
        own = chapters_for(result)
        first, later = ([key for key in keys if key in own] for keys in (_FIRST_CHAPTERS, own))
        keys = dict.fromkeys([*first, *later])
        chapters = [(own[key].title, own[key].write(result, studies)) for key in keys]
        figures = [*overview(result), *notes_section(result.notes[MAX_NOTES:])]
        chapters.insert(len(first), (_IN_FIGURES, Content(figures)))
    if scaling := scaling_sections(studies.node_scaling):
        chapters.insert(
            0, (scaling[0].title, Content([replace(each, title="") for each in scaling]))
        )
    inputs = ("Inputs", Content([inputs_section(result.plan_file, "")]))
    return _sheet(result, studies, [*chapters, inputs])


def as_html_brief(result: Plan | PhasedPlan, studies: Studies) -> str:
    """The report's first page alone."""
    return _sheet(result, studies, [])


def _sheet(result: Plan | PhasedPlan, studies: Studies, chapters: list[tuple[str, Content]]) -> str:
    is_one_run = isinstance(result, Plan)
    return html_sheet(
        "report.html",
        _title(result),
        with_charts=bool(chapters),
        question=_question(result),
        headline=_headline(result),
        is_bad=isinstance(result, Plan) and is_bad_news(result),
        highlights=highlights(result, with_speed=False)
        if isinstance(result, Plan)
        else phased_highlights(result),
        opening=_opening(result, studies),
        notes=_notes(result)[: MAX_NOTES if is_one_run else None],
        chapters=chapters,
    )


def as_markdown_page(result: Plan | PhasedPlan, studies: Studies) -> str:
    if isinstance(result, PhasedPlan):
        plans = result.phases
        body = [Section(plan.name or "", overview(plan)[0].parts) for plan in plans]
        body += _assumptions_by_phase(plans)
    else:
        plans = (result,)
        is_tuning = result.job.is_fine_tune
        body = [
            *on_subjects(result, *(() if is_tuning else FIRST_SUBJECTS)),
            Section(_IN_FIGURES, overview(result)[0].parts),
            *on_subjects(result, *(_TUNING_SUBJECTS if is_tuning else _LATER_SUBJECTS)),
        ]
    if studies.accuracy and any(plan.layout for plan in plans):
        body.append(replace(overall(studies.accuracy)[0], title="Accuracy"))
    asked = [Paragraph(text)] if (text := _question(result)) else []
    document = [
        Section("", [*asked, Headline(_headline(result))]),
        *_opening(result, studies),
        *scaling_sections(studies.node_scaling),
        *notes_section(_notes(result)),
        *body,
        inputs_section(result.plan_file, "Inputs"),
        Section("", [Paragraph(colophon())]),
    ]
    return as_markdown(document, _title(result))


def _title(result: Plan | PhasedPlan) -> str:
    if isinstance(result, PhasedPlan):
        return result.name or "A training run in phases"
    work = result.work
    model = work.model if result.scenario.has_shape else f"{COUNT.show(work.params)} parameters"
    verb = "Fine-tuning" if result.job.is_fine_tune else "Training"
    return result.name or f"{verb} {model} on {data_of(result)}"


def _question(result: Plan | PhasedPlan) -> str:
    return question(result) if isinstance(result, Plan) else ""


def _headline(result: Plan | PhasedPlan) -> str:
    return phases.headline(result) if isinstance(result, PhasedPlan) else headline(result)


def _opening(result: Plan | PhasedPlan, studies: Studies) -> Document:
    if isinstance(result, Plan):
        return decision(result, studies.accuracy)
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
