"""A plan in chapters, which the report prints in turn and the page opens one at a time."""

from collections.abc import Callable, Sequence
from contextvars import Context
from dataclasses import dataclass, replace
from functools import cache

import sixnd
from sixnd.evidence.validation import Validation, validate
from sixnd.planner.layouts import layouts_of
from sixnd.planner.planning import with_detail
from sixnd.planner.result import Plan
from sixnd.views.charts import pictures
from sixnd.views.charts_risk import accuracy, swings
from sixnd.views.charts_style import Chart
from sixnd.views.document import Document, Facts, Paragraph, Part, Section, Table
from sixnd.views.layouts import ranked_table
from sixnd.views.plan import key_facts
from sixnd.views.subjects import sections_on
from sixnd.views.validate import describe
from sixnd.views.working import explanation

_ON_DATES = Paragraph(
    "A price has its date beside its source. The other defaults are those of sixnd "
    f"{sixnd.__version__}.",
    quiet=True,
)
_NOT_PREDICTED = Paragraph("This plan's speed is given, so the record below does not apply to it.")


@dataclass(frozen=True)
class Content:
    document: Document = ()
    charts: Sequence[Chart] = ()


@dataclass(frozen=True)
class Chapter:
    """`write` makes the studies that the chapter needs, so it may take as long as the plan did."""

    title: str
    about: str
    write: Callable[[Plan], Content]


def overview(plan: Plan) -> Document:
    return [Section("", [Facts(list(key_facts(plan)))])]


def on_subjects(plan: Plan, *subjects: str) -> Document:
    detailed = with_detail(plan, subjects)
    return [_for_paper(each) for subject in subjects for each in sections_on(subject, detailed)]


def _for_paper(section: Section) -> Section:
    """Without the bars that a terminal draws in a last, nameless column: here there are charts."""

    def trimmed(part: Part) -> Part:
        if not isinstance(part, Table) or part.columns[-1]:
            return part
        rows = [row[:-1] for row in part.rows]
        return replace(part, columns=part.columns[:-1], rows=rows, align=part.align[:-1])

    return replace(section, parts=list(map(trimmed, section.parts)))


def _layouts(plan: Plan) -> Content:
    ranked = [ranked_table(layouts_of(plan).layouts)] if plan.layout else []
    return Content([*ranked, *on_subjects(plan, "speed", "memory")])


def _working(plan: Plan) -> Content:
    sections = explanation(with_detail(plan, ["assumptions"]))  # which then leaves them out
    return Content(list(map(_for_paper, sections)))


def _schedule(plan: Plan) -> Content:
    detailed = with_detail(plan, ["sensitivity"])
    return Content(
        on_subjects(detailed, "sensitivity", "finish", "sizes", "failures"), swings(detailed)
    )


def accuracy_record() -> Document:
    """The headline and the tables by group, without single runs."""
    return [section for section in describe(_validation()) if section.title != "Largest misses"]


def _accuracy(plan: Plan) -> Content:
    unused = [Section("", [_NOT_PREDICTED])] if plan.scenario.given_speed else []
    return Content([*unused, *accuracy_record()], accuracy(_validation(), plan))


@cache
def _validation() -> Validation:
    return Context().run(validate)  # the package's own files, which `names_only` would close too


def _alone(subject: str, *before: Part) -> Callable[[Plan], Content]:
    """A chapter of one section, whose title would repeat the chapter's."""
    return lambda plan: Content(
        [Section("", [*before, *section.parts]) for section in on_subjects(plan, subject)]
    )


def _of(*subjects: str) -> Callable[[Plan], Content]:
    return lambda plan: Content(on_subjects(plan, *subjects))


CHAPTERS = {
    "pictures": Chapter(
        "In pictures",
        "Cluster size, step time, memory, finish dates, rent against buy",
        lambda plan: Content(charts=pictures(with_detail(plan, ["sizes", "cost"]))),
    ),
    "layouts": Chapter("Layouts and speed", "The ranking, and why the others lost", _layouts),
    "schedule": Chapter(
        "Schedule and risk",
        "Other sizes, what moves the answer, failures and checkpoints",
        _schedule,
    ),
    "site": Chapter(
        "Site and bill of materials", "Power, racks, switches and cables", _of("site", "fabric")
    ),
    "cost": Chapter("Cost", "Rented and bought, with the prices used", _of("cost")),
    "scaling": Chapter("Scaling", "Whether the model suits its tokens", _alone("scaling")),
    "assumptions": Chapter(
        "Assumptions", "Every input, with its source", _alone("assumptions", _ON_DATES)
    ),
    "working": Chapter("Explanation", "Each formula, with its values", _working),
    "accuracy": Chapter("Accuracy", "Predictions against published runs", _accuracy),
}
