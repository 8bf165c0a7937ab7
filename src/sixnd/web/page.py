"""The page, and the pieces of it that its script asks for. These routes are not part of the API."""

from base64 import b64encode
from collections.abc import Sequence
from functools import cache
from io import BytesIO
from pathlib import Path
from zipfile import ZipFile

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import HTMLResponse
from fastapi.staticfiles import StaticFiles

from sixnd.launchers.exporting import export
from sixnd.planner.workload import given_size
from sixnd.records import plain
from sixnd.saving import FORMS
from sixnd.units import COUNT
from sixnd.views.render.html import inline
from sixnd.views.render.templating import STATIC, plotly_script
from sixnd.views.reports import comparison
from sixnd.views.reports.chapters import CHAPTERS
from sixnd.web import answers, form
from sixnd.web.answers import Asked, Reply, render
from sixnd.web.guard import checked_plan_file
from sixnd.web.jobs import JOBS
from sixnd.web.protocol import Body, Options, as_json, read
from sixnd.web.uploads import recognised
from sixnd.web.where_to_rent import HEADING
from sixnd.web.with_files import MAX_FILE_BYTES, FileOptions, TrackOptions

router = APIRouter()

_MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_CHAPTERS = {"pictures": None, "rent": HEADING} | CHAPTERS
_COMPARISONS = {"html": comparison.as_html_page, "md": comparison.as_markdown_page}


class Pair(Options):
    a: Asked
    b: Asked


@router.get("/")
def get_page() -> Response:
    return HTMLResponse(_page())


@router.get("/static/{name}")
def get_static(name: str, request: Request) -> Response:
    """A file that the browser has already is not sent again."""
    path = _static_files().get(name)
    if path is None:
        raise HTTPException(404)
    response = StaticFiles().file_response(path, path.stat(), request.scope)
    response.headers["Content-Type"] = _MEDIA_TYPES[path.suffix]  # Windows may know them otherwise
    return response


@router.post("/page/answer")
def post_answer(body: Body) -> Response:
    return _as_json(answers.answer(read(body, Asked)))


@router.post("/page/comparison")
def post_comparison(body: Body) -> Response:
    pair = read(body, Pair)
    return _as_json(answers.compared(pair.a, pair.b))


@router.post("/page/check")
def post_check(body: Body) -> Response:
    return _as_json(answers.on_config(read(body, FileOptions)))


@router.post("/page/track")
def post_track(body: Body) -> Response:
    return _as_json(answers.on_logs(read(body, TrackOptions)))


@router.post("/page/chapter/{key}")
def post_chapter(key: str, body: Body) -> Response:
    if key not in _CHAPTERS:
        raise HTTPException(404)
    written = answers.chapter(key, read(body, Asked))
    return as_json({"html": render("chapter.html", written=written)})


@router.post("/page/sizes")
def post_sizes(body: Body) -> Response:
    """A model's size, as it would be typed."""
    size = given_size(checked_plan_file(read(body, Options).inputs).single())
    if size is None:
        return as_json({})
    active = {"active_params": COUNT.show(size.active_params)} if size.architecture.is_moe else {}
    return as_json({"params": COUNT.show(size.params), **active})


@router.post("/page/upload")
def post_upload(body: Body, name: str = "the file") -> Response:
    return as_json(recognised(body, name))


@router.post("/page/download/launcher/{target}")
def post_launcher(target: str, body: Body) -> Response:
    plan, shortfall = answers.solved(read(body, Asked))
    nearest = {"gpus": plan.cluster.gpus} if shortfall else {}
    written = export(target, plan.scenario.overridden(**nearest))
    if not written.companions:
        return _as_file(written.file_name, written.text, written.notes)
    with ZipFile(archive := BytesIO(), "w") as files:
        files.writestr(written.file_name, written.text)
        for each in written.companions:
            files.writestr(each.file_name, each.text)
    return _as_file(f"{written.target}.zip", archive.getvalue(), written.notes)


@router.post("/page/download/comparison.{ending}")
def post_comparison_file(ending: str, body: Body) -> Response:
    if ending not in _COMPARISONS:
        raise HTTPException(404)
    pair = read(body, Pair)
    both = comparison.comparison(answers.side_of(pair.a), answers.side_of(pair.b))
    return _as_file(f"comparison.{ending}", _COMPARISONS[ending](both))


@router.post("/page/download/plan.{ending}")
def post_plan_file(ending: str, body: Body) -> Response:
    if f".{ending}" not in FORMS:
        raise HTTPException(404)
    plan = answers.plan_to_save(read(body, Asked))
    return _as_file(f"plan.{ending}", FORMS[f".{ending}"](plan, Path()))


def _as_json(reply: Reply) -> Response:
    return as_json(plain(reply))


def _as_file(name: str, content: str | bytes, notes: Sequence[str] = ()) -> Response:
    data = content.encode() if isinstance(content, str) else content
    return as_json(
        {"name": name, "base64": b64encode(data).decode(), "notes": [*map(inline, notes)]}
    )


@cache
def _page() -> str:
    return render(
        "page.html",
        jobs=JOBS,
        groups=form.groups(),
        chapters=_CHAPTERS,
        max_file_bytes=MAX_FILE_BYTES,
    )


@cache
def _static_files() -> dict[str, Path]:
    """Only these are ever sent: a request's name is a key here, and never a path."""
    paths = [*STATIC.iterdir(), *Path(__file__).with_name("static").iterdir(), plotly_script()]
    return {path.name: path for path in paths if path.suffix in _MEDIA_TYPES}
