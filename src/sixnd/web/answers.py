"""What the page shows for a set of inputs. A wrong input is an everyday state of a form, so here
it is an answer like any other."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from typing import Any, Literal

from jinja2 import ChoiceLoader, Environment, PackageLoader

from sixnd.errors import InputError, NoPlanError, SixndError
from sixnd.messages import Message, flag, joined, worded
from sixnd.planner.commands.single_run import plan_run
from sixnd.planner.results.plan import Plan
from sixnd.planner.solve.shortfall import DoesNotFitError
from sixnd.reporting import studied
from sixnd.scenario.inputs import Scenario
from sixnd.search.suggestions import Shortfall
from sixnd.search.trials import Suggestion
from sixnd.units import COUNT, DAYS, GPU_BYTES, shown_in, spelt
from sixnd.views.render.document import Document, Headline
from sixnd.views.render.html import inline
from sixnd.views.render.templating import templates, typeset
from sixnd.views.render.wording import label_for
from sixnd.views.reports.briefing import briefing
from sixnd.views.reports.chapters import CHAPTERS, Content, chapters_for, overview
from sixnd.views.reports.comparison import Side, comparison
from sixnd.views.reports.highlights import highlights, is_bad_news
from sixnd.views.results import check, track
from sixnd.views.results.plan import headline
from sixnd.web.form import values_used
from sixnd.web.guard import checked_plan_file
from sixnd.web.jobs import JOBS
from sixnd.web.protocol import Options
from sixnd.web.uploads import typed_plan
from sixnd.web.where_to_rent import where_to_rent
from sixnd.web.with_files import FileOptions, TrackOptions, checked, tracked

_PLANS_KEPT = 32


class Asked(Options):
    """Inputs, with the page's job and question."""

    job: str = ""
    solve: str = ""


class LackingError(InputError):
    """Nothing is wrong yet: the question needs more."""


@dataclass(frozen=True)
class Reply:
    """Every text is HTML. Without `html` the page fades what it last showed."""

    tone: Literal["good", "bad", "ask"]
    brief: str
    html: str | None = None
    error: str | None = None
    field: str | None = None
    beside_field: str | None = None
    used: Mapping[str, str] | None = None
    chapters: list[str] | None = None


def solved(asked: Asked) -> tuple[Plan, str | None]:
    """The plan; or the nearest, and why it falls short."""
    scenario = checked_plan_file(asked.inputs).single()
    if asked.job in JOBS and (lacking := JOBS[asked.job].lacking(asked.solve, scenario.given())):
        raise LackingError(lacking)
    return _solved(json.dumps(scenario.given(), default=str))


def plan_to_save(asked: Asked) -> Plan:
    """The nearest plan is saved too, and then says first of all that it falls short."""
    plan, shortfall = solved(asked)
    if not shortfall:
        return plan
    return replace(
        plan, notes=(Message("This is only the nearest plan: {}", shortfall), *plan.notes)
    )


def answer(asked: Asked) -> Reply:
    try:
        plan, shortfall = solved(asked)
    except SixndError as error:
        return failure(error)
    with shown_in(plan.scenario.money):
        return _planned(plan, shortfall)


def _planned(plan: Plan, shortfall: str | None) -> Reply:
    sentence = headline(plan)
    html = render(
        "answer.html",
        plan=plan,
        headline=sentence,
        highlights=highlights(plan),
        briefing=briefing(plan),
        facts=overview(plan),
    )
    return Reply(
        tone="bad" if shortfall or is_bad_news(plan) else "good",
        brief=inline(shortfall or typeset(sentence)),
        html=html,
        error=shortfall and inline(shortfall),
        used=values_used(plan),
        chapters=["rent", *chapters_for(plan)],
    )


def failure(error: SixndError) -> Reply:
    if isinstance(error, DoesNotFitError):
        brief = inline(typeset(error.shortfall.reason).partition("\n")[0])
        return Reply("bad", brief, remedies(error.shortfall), chapters=["rent"])
    return Reply(
        tone="ask" if isinstance(error, LackingError) else "bad",
        brief=inline(error),
        error=inline(error),
        field=getattr(error, "field", None),
        beside_field=inline(getattr(error, "reason", error)),
    )


def remedies(shortfall: Shortfall) -> str:
    """What is in the way, and a button for each change that would do."""
    rows = [
        {
            "changes": {name: spelt(value) for name, value in each.changes.items()},
            "label": joined((flag(name, value) for name, value in each.changes.items()), ", "),
            "outcome": _outcome(each),
            "settings": each.settings,
        }
        for each in shortfall.remedies
    ]
    return render("remedies.html", reason=worded(shortfall.reason, label_for), remedies=rows)


def chapter(key: str, asked: Asked) -> Content:
    """Where to rent is asked for a job that does not fit its GPUs, too."""
    try:
        plan, _ = solved(asked)
    except DoesNotFitError:
        if key != "rent":
            raise
        return where_to_rent(asked, None)
    with shown_in(plan.scenario.money):
        if key == "rent":
            return where_to_rent(asked, plan)
        return CHAPTERS[key].write(*studied(plan, CHAPTERS[key].needs))


def side_of(asked: Asked) -> Side:
    try:
        return Side(*solved(asked))
    except (InputError, NoPlanError) as error:
        return Side(None, error.message)


def compared(a: Asked, b: Asked) -> Reply:
    both = comparison(side_of(a), side_of(b))
    tone: Literal["good", "bad"] = "bad" if any(side.fails for side in both.sides) else "good"
    return Reply(tone, inline(both.verdict), render("comparison.html", comparison=both))


def on_config(asked: FileOptions) -> Reply:
    try:
        if not asked.files:
            raise LackingError("Drop a training config or a launch script here, or paste its text.")
        result = checked(asked)
    except SixndError as error:
        return failure(error)
    with shown_in(result.scenario.money):
        inputs = typed_plan(result.scenario, "the config")
        reply = _described(check.describe(result), is_bad=not result.fits, as_plan=inputs)
        used = values_used(result.plan) if result.plan else {}
    unknown = () if result.knows_length else ("examples", "tokens", "days")
    used = {name: shown for name, shown in used.items() if name not in unknown}
    if result.plan and result.error:  # it fits, and breaks a limit
        reply = replace(reply, tone="bad", brief=inline(result.error), error=inline(result.error))
    return replace(reply, used=used)


def on_logs(asked: TrackOptions) -> Reply:
    try:
        if not asked.files:
            raise LackingError("Drop a run's log here, or paste its text.")
        report = tracked(asked)
    except SixndError as error:
        return failure(error)
    standing = report.against_plan
    is_bad = bool(standing and False in (standing.meets_deadline, standing.meets_budget))
    return _described(track.describe(report), is_bad=is_bad)


def _described(
    document: Document, *, is_bad: bool, as_plan: Mapping[str, str] | None = None
) -> Reply:
    """A command's own document, with its headline set as the page sets a plan's."""
    first, *others = document
    sentence = next(part.text for part in first.parts if isinstance(part, Headline))
    rest = replace(first, parts=[part for part in first.parts if not isinstance(part, Headline)])
    html = render("document.html", headline=sentence, document=[rest, *others], as_plan=as_plan)
    return Reply("bad" if is_bad else "good", inline(typeset(sentence)), html)


def render(template: str, **values: Any) -> str:
    return _templates().get_template(template).render(values)


def _outcome(remedy: Suggestion) -> str:
    speed = f"{COUNT.show(remedy.tokens_per_s_per_gpu)} tokens/s per GPU"
    host = f"; {GPU_BYTES.show(remedy.host_bytes)} of host memory for each GPU"
    pace = DAYS.show(remedy.days) if remedy.days else speed
    return f"{GPU_BYTES.show(remedy.peak_bytes)}, {pace}" + host * bool(remedy.host_bytes)


@lru_cache(_PLANS_KEPT)
def _solved(inputs_json: str) -> tuple[Plan, str | None]:
    """Kept, as each chapter asks for it again."""
    try:
        return plan_run(Scenario.of(json.loads(inputs_json))), None
    except NoPlanError as error:
        if not isinstance(error.nearest, Plan):
            raise
        return error.nearest, error.message


@cache
def _templates() -> Environment:
    loaders = [PackageLoader("sixnd.web"), PackageLoader("sixnd.views")]
    return templates().overlay(loader=ChoiceLoader(loaders))
