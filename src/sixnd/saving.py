"""A result as a file. The file's ending chooses the form."""

import json
import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from sixnd.errors import InputError
from sixnd.files import check_ending, refuse_overwriting, write_atomically
from sixnd.planner.results.phases import PhasedPlan
from sixnd.planner.results.plan import Plan
from sixnd.records import Record
from sixnd.scenario.plan_file import as_toml, stored_form
from sixnd.units import shown_in
from sixnd.views.tabular import as_csv, has_rows


def _toml(result: Plan | PhasedPlan, folder: Path) -> str:
    return as_toml(result.plan_file, folder)


def _json(result: Plan | PhasedPlan, folder: Path) -> str:
    inputs = json.loads(json.dumps(stored_form(result.plan_file, folder), default=str))
    return json.dumps(result.to_dict() | {"inputs": inputs}, indent=2) + "\n"


def _markdown(result: Plan | PhasedPlan, folder: Path) -> str:
    from sixnd.reporting import markdown_report

    with shown_in(result.plan_file.scenario.money):
        return markdown_report(result)


def _html(result: Plan | PhasedPlan, folder: Path) -> str:
    from sixnd.reporting import html_report

    with shown_in(result.plan_file.scenario.money):
        return html_report(result)


def _brief(result: Plan | PhasedPlan, folder: Path) -> str:
    from sixnd.reporting import html_brief

    with shown_in(result.plan_file.scenario.money):
        return html_brief(result)


def _workbook(result: Plan | PhasedPlan, folder: Path) -> bytes:
    from sixnd.reporting import workbook_of

    with shown_in(result.plan_file.scenario.money):
        return workbook_of(result)


FORMS: dict[str, Callable[[Plan | PhasedPlan, Path], str | bytes]] = {
    ".toml": _toml,
    ".json": _json,
    ".md": _markdown,
    ".brief.html": _brief,
    ".html": _html,
    ".xlsx": _workbook,
}
TABLE_ENDINGS = (".csv", ".json", ".md")


def save(result: Record, path: str | os.PathLike[str]) -> None:
    """Write a plan as .toml (its inputs), .json, .md, .html, .brief.html (one page) or .xlsx.

    Any other result goes to .json or .md, a table also to .csv, and a fitted law to .toml.
    A launch file is written as it is, whatever its ending.
    """
    if not isinstance(result, Record):
        raise InputError(
            f"a {type(result).__name__} is not a result of sixnd, and cannot be saved."
        )
    path = Path(path).expanduser()
    refuse_overwriting(path, *_files_behind(result))
    write_atomically(path, _content(result, path))


def _content(result: Any, path: Path) -> str | bytes:
    if isinstance(result, Plan | PhasedPlan):
        return FORMS[check_ending(path, FORMS)](result, path.parent)
    if type(result).__name__ == "Export":
        return str(result)
    from sixnd.scaling.law_file import law_text
    from sixnd.views.notebook import document_of
    from sixnd.views.render.markdown import as_markdown

    forms: dict[str, Callable[[], str | bytes]] = {
        ".json": lambda: result.to_json() + "\n",
        ".md": lambda: as_markdown(document_of(result)),
    }
    if type(result).__name__ == "Check":  # its plan file, and the reports of a job that fits
        forms |= {
            ending: partial(FORMS[ending], each, path.parent)
            for each, endings in ((result, (".toml", ".json")), (result.plan, (".html", ".xlsx")))
            for ending in endings
            if each
        }
    if has_rows(result):
        forms[".csv"] = lambda: as_csv(result)
    if type(result).__name__ == "LawFit":
        forms[".toml"] = lambda: law_text(result.law)
    return forms[check_ending(path, forms)]()


def _files_behind(result: Record) -> Iterator[Path]:
    for each in (result, *getattr(result, "plans", ())):
        if hasattr(each, "plan_file"):
            yield from each.plan_file.files()
