"""A plan as a file. The file's ending chooses the form."""

import json
import os
from collections.abc import Callable
from pathlib import Path

from sixnd.files import check_ending, refuse_overwriting, write_atomically
from sixnd.planner.commands.plan import with_detail
from sixnd.planner.results.phases import PhasedPlan
from sixnd.planner.results.plan import Plan
from sixnd.scenario.plan_file import as_toml, stored_form


def _toml(result: Plan | PhasedPlan, folder: Path) -> str:
    return as_toml(result.plan_file, folder)


def _json(result: Plan | PhasedPlan, folder: Path) -> str:
    inputs = json.loads(json.dumps(stored_form(result.plan_file, folder), default=str))
    return json.dumps(result.to_dict() | {"inputs": inputs}, indent=2) + "\n"


def _markdown(result: Plan | PhasedPlan, folder: Path) -> str:
    from sixnd.reporting import markdown_report

    return markdown_report(result)


def _html(result: Plan | PhasedPlan, folder: Path) -> str:
    from sixnd.reporting import html_report

    return html_report(result)


def _workbook(result: Plan | PhasedPlan, folder: Path) -> bytes:
    from sixnd.views.reports.workbook import workbook

    return workbook(with_detail(result, ["sizes"]) if isinstance(result, Plan) else result)


FORMS: dict[str, Callable[[Plan | PhasedPlan, Path], str | bytes]] = {
    ".toml": _toml,
    ".json": _json,
    ".md": _markdown,
    ".html": _html,
    ".xlsx": _workbook,
}


def save(result: Plan | PhasedPlan, path: str | os.PathLike[str]) -> None:
    """Write a plan as .toml (its inputs), .json, .md, .html or .xlsx."""
    path = Path(path).expanduser()
    refuse_overwriting(path, *result.plan_file.files())
    write_atomically(path, FORMS[check_ending(path, FORMS)](result, path.parent))
