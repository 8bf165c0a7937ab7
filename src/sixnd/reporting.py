"""Runs the studies that a chapter or a report needs, so that views only draw."""

from collections.abc import Collection
from contextvars import Context
from dataclasses import replace
from functools import cache

from sixnd.planner.assembly.node_scaling import node_scaling
from sixnd.planner.assembly.resized import resized
from sixnd.planner.commands.layouts import layouts_of
from sixnd.planner.commands.plan import with_detail
from sixnd.planner.results.phases import PhasedPlan
from sixnd.planner.results.plan import Plan
from sixnd.validation.results import Validation
from sixnd.validation.validate import validate
from sixnd.views.reports import report
from sixnd.views.reports.chapters import CHAPTERS
from sixnd.views.reports.studies import Studies


def studied(plan: Plan, needs: Collection[str]) -> tuple[Plan, Studies]:
    """`needs` names subjects of `--show`, and fields of Studies."""
    layouts = layouts_of(plan).layouts if "layouts" in needs and plan.layout else ()
    accuracy = published_accuracy() if "accuracy" in needs else None
    return with_detail(plan, needs), Studies(layouts, accuracy)


@cache
def published_accuracy() -> Validation:
    return Context().run(validate)  # the package's own files, which `names_only` would close too


def html_report(result: Plan | PhasedPlan) -> str:
    needs = {need for chapter in CHAPTERS.values() for need in chapter.needs}
    return report.as_html_page(*_for_report(result, needs))


def html_brief(result: Plan | PhasedPlan) -> str:
    return report.as_html_brief(*_for_report(result, {"sizes", "accuracy"}))


def markdown_report(result: Plan | PhasedPlan) -> str:
    return report.as_markdown_page(*_for_report(result, {*report.FIRST_SUBJECTS, "accuracy"}))


def workbook_of(result: Plan | PhasedPlan) -> bytes:
    from sixnd.views.reports.workbook import phased_workbook, workbook  # XlsxWriter is slow to load

    if isinstance(result, PhasedPlan):
        return phased_workbook(result)
    plan = with_detail(result, ["sizes"])
    return workbook(plan, resized(plan))


def _for_report(
    result: Plan | PhasedPlan, needs: Collection[str]
) -> tuple[Plan | PhasedPlan, Studies]:
    if isinstance(result, Plan):
        plan, studies = studied(result, needs)
        return plan, replace(studies, node_scaling=node_scaling(plan) if plan.allocation else None)
    largest = max(result.phases, key=lambda plan: plan.schedule.gpu_hours)
    return result, Studies(accuracy=published_accuracy(), node_scaling=node_scaling(largest))
