"""A plan in chapters, which the report prints in turn and the page opens one at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import sixnd
from sixnd.planner.results.plan import Plan
from sixnd.views.charts.plan import pictures
from sixnd.views.charts.risk import accuracy, swings
from sixnd.views.charts.style import Chart
from sixnd.views.render.document import Document, Facts, Paragraph, Part, Section, Table
from sixnd.views.reports.studies import Studies
from sixnd.views.results.explanation import explanation
from sixnd.views.results.layouts import memory_by_stage, ranked_table
from sixnd.views.results.plan import key_facts
from sixnd.views.results.subjects import sections_on
from sixnd.views.results.validate import grouped, overall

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


Writer = Callable[[Plan, Studies], Content]


@dataclass(frozen=True)
class Chapter:
    """`write` draws a plan that has been through the studies in `needs`."""

    title: str
    about: str
    write: Writer
    needs: tuple[str, ...] = ()
    subjects: tuple[str, ...] = ()  # that a note may send its reader to
    is_for_tuning: bool = True


def chapters_for(plan: Plan) -> dict[str, Chapter]:
    is_tuning = plan.job.is_fine_tune
    return {key: each for key, each in CHAPTERS.items() if each.is_for_tuning or not is_tuning}


def overview(plan: Plan) -> Document:
    return [Section("", [Facts(list(key_facts(plan)))])]


def on_subjects(plan: Plan, *subjects: str) -> Document:
    return [_for_paper(each) for subject in subjects for each in _sections_on(subject, plan)]


def _sections_on(subject: str, plan: Plan) -> Document:
    if subject == "memory" and plan.step and plan.job.is_fine_tune:  # one account, in one unit
        return [memory_by_stage(plan.step, plan.memory.usable_bytes)]
    return sections_on(subject, plan)


def _for_paper(section: Section) -> Section:
    """Without the bars that a terminal draws in a last, nameless column: here there are charts."""

    def trimmed(part: Part) -> Part:
        if not isinstance(part, Table) or part.columns[-1]:
            return part
        rows = [row[:-1] for row in part.rows]
        return replace(part, columns=part.columns[:-1], rows=rows, align=part.align[:-1])

    return replace(section, parts=list(map(trimmed, section.parts)))


def _layouts(plan: Plan, studies: Studies) -> Content:
    ranked = [ranked_table(studies.layouts)] if studies.layouts else []
    return Content([*ranked, *on_subjects(plan, "speed", "memory")])


def _working(plan: Plan, _: Studies) -> Content:
    sections = explanation(replace(plan, subjects=("assumptions",)))  # which leaves them out
    # Its tables of time and memory are in the chapter on layouts.
    return Content([each for each in sections if not isinstance(each.parts[0], Table)])


def _schedule(plan: Plan, _: Studies) -> Content:
    return Content(on_subjects(plan, "sensitivity", "finish", "sizes", "failures"), swings(plan))


def _accuracy(plan: Plan, studies: Studies) -> Content:
    assert studies.accuracy
    unused = [Section("", [_NOT_PREDICTED])] if plan.scenario.given_speed else []
    record = studies.accuracy
    own = {plan.cluster.gpu: record.by_gpu, plan.job.framework.name: record.by_framework}
    alike = {name: groups[name] for name, groups in own.items() if name in groups}
    closest = [Section("On this GPU, and with this framework", [grouped("Runs on", alike)])]
    whole = overall(replace(record, by_gpu={}, by_framework={}))
    return Content([*unused, *whole, *(closest if alike else [])], accuracy(record, plan))


def _alone(subject: str, *before: Part) -> Writer:
    """A chapter of one section, whose title would repeat the chapter's."""
    return lambda plan, _: Content(
        [Section("", [*before, *section.parts]) for section in on_subjects(plan, subject)]
    )


def _of(*subjects: str) -> Writer:
    return lambda plan, _: Content(on_subjects(plan, *subjects))


CHAPTERS = {
    "pictures": Chapter(
        "In pictures",
        "Cluster size, step time, memory, finish dates, rent against buy",
        lambda plan, _: Content(charts=pictures(plan)),
        ("sizes", "cost"),
    ),
    "layouts": Chapter(
        "Layouts and speed",
        "The ranking, and why the others lost",
        _layouts,
        ("layouts",),
        ("speed", "memory"),
    ),
    "schedule": Chapter(
        "Schedule and risk",
        "Other sizes, what moves the answer, failures and checkpoints",
        _schedule,
        ("sensitivity", "sizes"),
        ("sensitivity", "finish", "sizes", "failures"),
        is_for_tuning=False,
    ),
    "site": Chapter(
        "Site and bill of materials",
        "Power, racks, switches and cables",
        _of("site", "fabric"),
        ("fabric",),
        ("site", "fabric"),
        is_for_tuning=False,
    ),
    "cost": Chapter(
        "Cost",
        "Rented and bought, with the prices used",
        _of("cost"),
        ("cost",),
        ("cost",),
        is_for_tuning=False,
    ),
    "scaling": Chapter(
        "Scaling",
        "Whether the model suits its tokens",
        _alone("scaling"),
        subjects=("scaling",),
        is_for_tuning=False,
    ),
    "assumptions": Chapter(
        "Assumptions",
        "Every input, with its source",
        _alone("assumptions", _ON_DATES),
        subjects=("assumptions",),
    ),
    "working": Chapter("Explanation", "Each formula, with its values", _working),
    "accuracy": Chapter("Accuracy", "Predictions against published runs", _accuracy, ("accuracy",)),
}
