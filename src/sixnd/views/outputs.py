"""A plan as a file. The file's ending chooses the form."""

import json
import os
from collections.abc import Callable, Iterable
from pathlib import Path

from sixnd.errors import InputError
from sixnd.files import write_atomically
from sixnd.planner.phases import PhasedPlan
from sixnd.planner.result import Plan
from sixnd.scenario.inputs import Scenario
from sixnd.scenario.plan_file import PlanFile, as_toml, stored_form


def _toml(result: Plan | PhasedPlan, folder: Path) -> str:
    return as_toml(_plan_file(result), folder)


def _json(result: Plan | PhasedPlan, folder: Path) -> str:
    inputs = json.loads(json.dumps(stored_form(_plan_file(result), folder), default=str))
    return json.dumps(result.to_dict() | {"inputs": inputs}, indent=2) + "\n"


def _markdown(result: Plan | PhasedPlan, folder: Path) -> str:
    from sixnd.views.report import markdown_report

    return markdown_report(result)


def _html(result: Plan | PhasedPlan, folder: Path) -> str:
    from sixnd.views.report import html_report

    return html_report(result)


def _workbook(result: Plan | PhasedPlan, folder: Path) -> bytes:
    from sixnd.views.workbook import workbook

    return workbook(result)


FORMS: dict[str, Callable[[Plan | PhasedPlan, Path], str | bytes]] = {
    ".toml": _toml,
    ".json": _json,
    ".md": _markdown,
    ".html": _html,
    ".xlsx": _workbook,
}


def check_ending(path: Path) -> str:
    if path.suffix.lower() not in FORMS:
        raise InputError(f"cannot tell what to write to {path}. End it in {', '.join(FORMS)}.")
    return path.suffix.lower()


def refuse_overwriting(path: Path, scenarios: Iterable[Scenario], *others: Path | None) -> None:
    """An output must not replace a config, a log or any other file that the plan was made from."""
    inputs = [Path(name).expanduser() for scenario in scenarios for name in scenario.references()]
    inputs += [folder / "config.json" for folder in inputs] + [each for each in others if each]
    if any(os.path.realpath(each) == os.path.realpath(path) for each in inputs):
        raise InputError(
            f"{path} is an input of this plan, and would be lost. Save under another name."
        )


def save(result: Plan | PhasedPlan, path: str | os.PathLike[str]) -> None:
    """Write a plan as .toml (its inputs), .json, .md, .html or .xlsx."""
    path = Path(path).expanduser()
    plans = result.phases if isinstance(result, PhasedPlan) else (result,)
    refuse_overwriting(path, [plan.scenario for plan in plans])
    write_atomically(path, FORMS[check_ending(path)](result, path.parent))


def _plan_file(result: Plan | PhasedPlan) -> PlanFile:
    return result.plan_file if isinstance(result, PhasedPlan) else PlanFile(result.scenario)
