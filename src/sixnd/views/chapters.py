"""A plan in chapters, which the report prints in turn and the page opens one at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from sixnd.planner.planning import with_detail
from sixnd.planner.ranking import layouts_of
from sixnd.planner.result import Plan
from sixnd.views.charts import pictures
from sixnd.views.charts_style import Chart
from sixnd.views.document import Document, Facts, Section
from sixnd.views.layouts import ranked_table
from sixnd.views.plan import key_facts
from sixnd.views.subjects import explanation, sections_on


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
    return [section for subject in subjects for section in sections_on(subject, detailed)]


def _layouts(plan: Plan) -> Content:
    ranked = [ranked_table(layouts_of(plan).layouts)] if plan.layout else []
    return Content([*ranked, *on_subjects(plan, "speed", "memory")])


def _working(plan: Plan) -> Content:
    return Content(explanation(with_detail(plan, ["assumptions"])))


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
        _of("sizes", "finish", "sensitivity", "failures"),
    ),
    "site": Chapter(
        "Site and bill of materials", "Power, racks, switches and cables", _of("site", "fabric")
    ),
    "cost": Chapter("Cost", "Rented and bought, with the prices used", _of("cost")),
    "scaling": Chapter("Scaling", "Whether the model suits its tokens", _of("scaling")),
    "assumptions": Chapter("Assumptions", "Every input, with its source", _of("assumptions")),
    "working": Chapter("Explanation", "Each formula, with its values", _working),
}
