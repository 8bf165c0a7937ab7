"""The page, and the pieces of it that its script asks for. These routes are not part of the API."""

import json
import shlex
from collections.abc import Mapping
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from fastapi import APIRouter, HTTPException, Response
from fastapi.responses import FileResponse, HTMLResponse
from jinja2 import ChoiceLoader, Environment, PackageLoader

from sixnd.architecture.load import architecture_from_config
from sixnd.errors import InputError, NoPlanError
from sixnd.files import mapping_of
from sixnd.messages import flag
from sixnd.planner.commands.single_run import plan_run
from sixnd.planner.results.plan import Plan
from sixnd.reporting import studied
from sixnd.scenario.inputs import Scenario
from sixnd.views.render.html import inline
from sixnd.views.render.templating import STATIC, plotly_script, templates
from sixnd.views.reports.briefing import briefing
from sixnd.views.reports.chapters import CHAPTERS, overview
from sixnd.views.reports.comparison import side_by_side
from sixnd.views.reports.highlights import highlights
from sixnd.views.results.plan import headline
from sixnd.web import form
from sixnd.web.admission import MAX_BODY_BYTES
from sixnd.web.guard import checked_plan_file
from sixnd.web.protocol import Body, Options, as_json, read

router = APIRouter()

_PLANS_KEPT = 32
_MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


class Pair(Options):
    a: dict[str, Any]
    b: dict[str, Any]


@router.get("/")
def get_page() -> Response:
    return HTMLResponse(
        _render(
            "page.html",
            presets=form.PRESETS,
            opening=form.OPENING,
            questions=form.QUESTIONS,
            in_view=form.fields_in_view(),
            groups=form.folded_groups(),
            chapters=CHAPTERS,
            max_bytes=MAX_BODY_BYTES,
        )
    )


@router.get("/static/{name}")
def get_static(name: str) -> Response:
    path = _static_files().get(name)
    if path is None:
        raise HTTPException(404)
    return FileResponse(path, media_type=_MEDIA_TYPES[path.suffix])


@router.post("/page/answer")
def post_answer(body: Body) -> Response:
    """A wrong input is an everyday state of a form, so here it is an answer, as HTML."""
    try:
        plan, problem = _plan(read(body, Options).inputs)
    except (InputError, NoPlanError) as error:
        return as_json(
            {
                "error": inline(error),
                "field": getattr(error, "field", None),
                "beside_field": inline(getattr(error, "reason", error)),
            }
        )
    figures = highlights(plan)
    answer = _render(
        "answer.html",
        plan=plan,
        headline=headline(plan),
        highlights=figures,
        briefing=briefing(plan),
        facts=overview(plan),
    )
    return as_json(
        {
            "html": answer,
            "headline": headline(plan),
            "brief": [f"{fact.label} {fact.value}" for fact in figures[:3]],
            "used": form.values_used(plan),
            "command": _command(plan.scenario),
            "error": problem and inline(problem),
        }
    )


@router.post("/page/chapter/{key}")
def post_chapter(key: str, body: Body) -> Response:
    if key not in CHAPTERS:
        raise HTTPException(404)
    plan, _ = _plan(read(body, Options).inputs)
    written = CHAPTERS[key].write(*studied(plan, CHAPTERS[key].needs))
    return as_json({"html": _render("chapter.html", written=written)})


@router.post("/page/comparison")
def post_comparison(body: Body) -> Response:
    pair, plans, sentences = read(body, Pair), [], []
    for inputs in (pair.a, pair.b):
        try:
            plan, problem = _plan(inputs)
            plans.append(plan)
            sentences.append((headline(plan), problem))
        except (InputError, NoPlanError) as error:
            sentences.append(("", error.message))
    tables = side_by_side(*plans) if len(plans) == 2 else []
    return as_json({"html": _render("comparison.html", sentences=sentences, tables=tables)})


@router.post("/page/upload")
def post_upload(body: Body, name: str = "the file") -> Response:
    """The form's values for a model's config.json, or for a saved plan."""
    content = mapping_of(body, name)
    if "model_type" in content or name.lower().endswith("config.json"):
        architecture_from_config(content, name)
        file = Path(name)
        if file.suffix and file.stem.lower() != "config" and not content.get("_name_or_path"):
            content = {**content, "_name_or_path": file.stem}
        return as_json({"model": json.dumps(content, separators=(",", ":"), default=str)})
    saved = content.get("inputs")
    plan_file = checked_plan_file(saved if isinstance(saved, dict) else content)
    if plan_file.phases:
        raise InputError(f"{name} has phases, and the page plans one run. Give it to sixnd plan.")
    return as_json({"inputs": form.as_typed(plan_file.scenario)})


def _plan(inputs: Mapping[str, Any]) -> tuple[Plan, str | None]:
    scenario = checked_plan_file(inputs).single()
    return _solved(json.dumps(scenario.given(), default=str))


@lru_cache(_PLANS_KEPT)
def _solved(inputs_json: str) -> tuple[Plan, str | None]:
    """The plan; or the nearest, and why it falls short. Kept, as each chapter asks for it again."""
    try:
        return plan_run(Scenario.of(json.loads(inputs_json))), None
    except NoPlanError as error:
        if not isinstance(error.nearest, Plan):
            raise
        return error.nearest, error.message


def _command(scenario: Scenario) -> str:
    typed = form.as_typed(scenario)
    if isinstance(scenario.model, dict):
        typed["model"] = "config.json"
    return shlex.join(
        ["sixnd", "plan", *(word for name in typed for word in (flag(name), typed[name]))]
    )


def _render(template: str, **values: Any) -> str:
    return _templates().get_template(template).render(values)


@cache
def _templates() -> Environment:
    loaders = [PackageLoader("sixnd.web"), PackageLoader("sixnd.views")]
    return templates().overlay(loader=ChoiceLoader(loaders))


@cache
def _static_files() -> dict[str, Path]:
    """Only these are ever sent: a request's name is a key here, and never a path."""
    paths = [*STATIC.iterdir(), *Path(__file__).with_name("static").iterdir(), plotly_script()]
    return {path.name: path for path in paths if path.suffix in _MEDIA_TYPES}
