"""The page's chapter that ranks machines. Reports leave it out, as it takes seconds."""

import json
from functools import lru_cache

from sixnd.errors import NoPlanError
from sixnd.planner.commands.portable import portable_job
from sixnd.planner.commands.rent import rentals_for
from sixnd.planner.results.plan import Plan
from sixnd.planner.results.rent import Rentals
from sixnd.scenario.inputs import Scenario
from sixnd.scenario.plan_file import Planned
from sixnd.units import shown_in
from sixnd.views.charts.rent import cost_against_time
from sixnd.views.render.document import Paragraph, Section
from sixnd.views.reports.chapters import Content
from sixnd.views.results.rent import describe

_RANKINGS_KEPT = 16
HEADING = {
    "title": "Where to rent",
    "about": "The same work on every listed machine",
    "subjects": (),
}


def where_to_rent(asked: Planned, plan: Plan | None) -> Content:
    """Work that a cluster or a budget has set stays as the plan has it."""
    job, _ = portable_job([asked], None, {})
    job = job.overridden(budget_gpu_hours=None, budget_node_hours=None)
    if plan and plan.problem.solves_work:
        size = {} if job.has_shape or job.params else {"params": plan.work.params}
        job = job.overridden(**size, tokens=plan.work.tokens, budget=None)
    return _ranked(json.dumps(job.given(), default=str))


@lru_cache(_RANKINGS_KEPT)
def _ranked(inputs_json: str) -> Content:
    """Kept, since another GPU, price or machine leaves the ranking as it is."""
    job = Scenario.of(json.loads(inputs_json))
    try:
        rentals = rentals_for(job)
    except NoPlanError as error:
        if not isinstance(error.nearest, Rentals):
            raise
        reason = Section("", [Paragraph("Nothing to rent: " + error.message)])
        return Content([reason, *describe(error.nearest)])
    *sections, _hint_for_a_terminal = describe(rentals)
    with shown_in(job.money):
        return Content(sections, [cost_against_time(rentals)])
