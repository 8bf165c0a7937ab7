"""Two plans side by side: which wins, what was asked differently, and what came of it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter

from sixnd.job.job import name_layout
from sixnd.planner.results.plan import Plan
from sixnd.scenario.inputs import INPUTS
from sixnd.units import (
    COUNT,
    DAYS,
    FLOPS,
    GPU_BYTES,
    KW,
    MWH,
    SHARE,
    USD,
    WHOLE,
    Currency,
    listed,
    shown_in,
)
from sixnd.views.render.document import (
    Bullets,
    Document,
    Headline,
    Paragraph,
    Section,
    Table,
    notes_section,
)
from sixnd.views.render.markdown import as_markdown
from sixnd.views.render.wording import DASH, Show, label_of, or_dash
from sixnd.views.reports.highlights import is_bad_news
from sixnd.views.reports.sheet import colophon, html_sheet, inputs_section
from sixnd.views.results.plan import broken_limits, headline

_TITLE = "Two plans compared"
_AS_GOOD = 0.005  # a smaller difference would be shown as 0%
_CLOSE = 0.05  # about half the median error in speed
_LEAST_LOSS = 0.0005
_OF_A_SITE = ("Capital to buy", "Goodput", "Power", "Energy")
_WORK: dict[str, tuple[str, Show]] = {
    "Parameters": ("work.params", COUNT.show),
    "Tokens": ("work.tokens", COUNT.show),
    "Compute, FLOPs": ("work.flops", FLOPS.show),
}
_FIGURES: dict[str, tuple[str, Show]] = {
    "GPUs": ("cluster.gpus", WHOLE.show),
    "Time": ("schedule.days", DAYS.show),
    "Time, P90": ("schedule.days_p90", DAYS.show),
    "Rent": ("cost.rental_usd", USD.show),
    "Rent, P90": ("cost.rental_usd_p90", USD.show),
    "Invoice": ("cost.invoice_usd", USD.show),
    "Rent per GPU-hour": ("cost.price_per_gpu_hour", USD.show),
    "Capital to buy": ("cost.capex_usd", USD.show),
    "MFU": ("speed.mfu", SHARE.show),
    "Tokens/s per GPU": ("speed.tokens_per_s_per_gpu", COUNT.show),
    "Goodput": ("reliability.goodput", SHARE.show),
    "Peak memory": ("memory.peak_bytes", GPU_BYTES.show),
    "Power": ("power.facility_kw", KW.show),
    "Energy": ("power.energy_mwh", MWH.show),
}


@dataclass(frozen=True)
class Side:
    """A plan; the nearest one, with why it falls short; or only why there is none."""

    plan: Plan | None
    problem: str | None = None

    @property
    def fails(self) -> bool:
        return self.plan is None or bool(self.problem) or is_bad_news(self.plan)

    @property
    def headline(self) -> str:
        if self.plan is None:
            return ""
        with shown_in(self.plan.scenario.money):
            return headline(self.plan)

    @property
    def notes(self) -> Sequence[str]:
        return self.plan.notes if self.plan else ()


@dataclass(frozen=True)
class Comparison:
    sides: tuple[Side, Side]
    verdict: str
    tables: Document
    shared_notes: Sequence[str]

    def notes_of(self, side: Side) -> list[str]:
        return [note for note in side.notes if note not in self.shared_notes]


def comparison(a: Side, b: Side) -> Comparison:
    """Money is in A's currency."""
    shared = [note for note in a.notes if note in b.notes]
    with shown_in(a.plan.scenario.money if a.plan else Currency()):
        tables = _side_by_side(a.plan, b.plan) if a.plan and b.plan else []
        return Comparison((a, b), _verdict(a, b), tables, shared)


def as_html_page(both: Comparison) -> str:
    return html_sheet("compared.html", _TITLE, comparison=both, inputs=_inputs(both))


def as_markdown_page(both: Comparison) -> str:
    sides = [
        Section(
            f"Scenario {name}",
            [
                *map(Paragraph, filter(None, (side.problem, side.headline))),
                Bullets(both.notes_of(side)),
            ],
        )
        for name, side in zip("AB", both.sides, strict=True)
    ]
    document = [
        Section("", [Headline(both.verdict)]),
        *sides,
        *both.tables,
        *notes_section(both.shared_notes),
        *_inputs(both),
        Section("", [Paragraph(colophon())]),
    ]
    return as_markdown(document, _TITLE)


def _inputs(both: Comparison) -> Document:
    return [
        inputs_section(side.plan.plan_file, f"Inputs of {name}")
        for name, side in zip("AB", both.sides, strict=True)
        if side.plan
    ]


def _verdict(a: Side, b: Side) -> str:
    """A side that cannot run, or breaks its limits, never wins."""
    if a.plan is None or b.plan is None:
        if a.plan is b.plan:
            return "Neither A nor B has a plan."
        return "Only {} has a plan; {} has none.".format(*("AB" if a.plan else "BA"))
    gains = {"A": _gains(a.plan, b.plan), "B": _gains(b.plan, a.plan)}
    ahead = "; ".join(f"{name} {listed(own)}" for name, own in gains.items() if own)
    if a.fails and b.fails:
        return "Neither A nor B can run within its limits."
    if a.fails or b.fails:
        winner, loser, plan = ("B", "A", a.plan) if a.fails else ("A", "B", b.plan)
        broken = listed(broken_limits(plan.verdict)) if plan.verdict else ""
        if not plan.memory.fits:
            return f"{winner} wins: {loser} does not fit in memory."
        return f"{winner} wins: in {loser}, {broken or 'the run does not finish'}."
    if not (_is_same_work(a.plan, b.plan) or _loss_gap(a.plan, b.plan) is not None):
        return f"A and B do different work, so neither wins{': ' * bool(ahead)}{ahead}."
    if not ahead:
        return "A and B come out the same."
    if all(gains.values()):
        return f"Neither wins outright: {ahead}."
    winner = "A" if gains["A"] else "B"
    close = " That is inside the error of the prediction." * _is_close(a.plan, b.plan)
    return f"{winner} wins: it {listed(gains[winner])}.{close}"


def _is_close(a: Plan, b: Plan) -> bool:
    """Whether an ordinary miss in one side's predicted speed could turn the order."""
    if a.speed.mfu == b.speed.mfu or not (a.layout or b.layout) or not _is_same_work(a, b):
        return False
    pairs = ((a.cost.rental_usd or 0, b.cost.rental_usd or 0), (a.schedule.days, b.schedule.days))
    judged = pairs[:1] if _shares_deadline(a, b) and all(pairs[0]) else pairs
    return all(math.isclose(*pair, rel_tol=_CLOSE) for pair in judged)


def _shares_deadline(a: Plan, b: Plan) -> bool:
    is_sized = {a.solved_for, b.solved_for}.isdisjoint(("days", "sizes", "verdict"))
    return bool(is_sized and a.scenario.days and a.scenario.days == b.scenario.days)


def _gains(own: Plan, other: Plan) -> list[str]:
    """Where `own` is ahead. Time does not count between plans sized to one deadline."""

    def saving(mine: float | None, theirs: float | None, show: Show) -> str:
        if mine is None or not theirs or mine > theirs * (1 - _AS_GOOD):
            return ""
        return f"{show(theirs - mine)} ({1 - mine / theirs:.0%})"

    paid = "invoice_usd" if own.cost.has_terms or other.cost.has_terms else "rental_usd"
    rents = getattr(own.cost, paid), getattr(other.cost, paid)
    gap = _loss_gap(own, other) or 0
    gains = {
        "reaches a loss {} lower": f"{-gap:.3f}" if gap <= -_LEAST_LOSS else "",
        "finishes {} sooner": ""
        if _shares_deadline(own, other)
        else saving(own.schedule.days, other.schedule.days, DAYS.show),
        "costs {} less": saving(rents[0], rents[1], USD.show),
        "needs {} fewer GPUs": saving(own.cluster.gpus, other.cluster.gpus, WHOLE.show)
        if None in rents
        else "",
    }
    return [words.format(amount) for words, amount in gains.items() if amount]


def _is_same_work(a: Plan, b: Plan) -> bool:
    pairs = ((a.work.params, b.work.params), (a.work.tokens, b.work.tokens))
    return all(math.isclose(*pair, rel_tol=_AS_GOOD) for pair in pairs)


def _loss_gap(a: Plan, b: Plan) -> float | None:
    if not (a.scaling and b.scaling and a.scaling.law == b.scaling.law):
        return None
    first, second = a.scaling.loss, b.scaling.loss
    return None if first is None or second is None else round(first, 3) - round(second, 3)


def _side_by_side(a: Plan, b: Plan) -> Document:
    losses, caveats = ([], []) if _is_same_work(a, b) else _losses(a, b)
    left_out = [*_OF_A_SITE] if a.job.is_fine_tune and b.job.is_fine_tune else []
    left_out += [] if a.cost.has_terms or b.cost.has_terms else ["Invoice"]
    figures = [
        *(_figure_row(label, *way, a, b) for label, way in _WORK.items()),
        *losses,
        *(
            _figure_row(label, *way, a, b)
            for label, way in _FIGURES.items()
            if label not in left_out
        ),
    ]
    settings = [
        (label_of(name), _setting(name, a), _setting(name, b), "")
        for name in INPUTS
        if name in a.scenario.model_fields_set | b.scenario.model_fields_set
    ]
    settings = [row for row in settings if row[1] != row[2]]
    layouts = [name_layout(plan.chosen_layout) if plan.chosen_layout else DASH for plan in (a, b)]
    asked = Table(("Asked", "A", "B", ""), settings, "lll")
    found = Table(("Found", "A", "B", "Change"), [*figures, ("Layout", *layouts, "")], "lll")
    return [*([Section("", [asked])] if settings else []), Section("", [found, *caveats])]


def _losses(a: Plan, b: Plan) -> tuple[list[tuple[str, ...]], list[Paragraph]]:
    """The row of predicted losses, if a law gives any, and how far to trust it."""
    first, second = (plan.scaling.loss if plan.scaling else None for plan in (a, b))
    laws = dict.fromkeys(plan.scaling.law for plan in (a, b) if plan.scaling)
    if first is None and second is None:
        return [], []
    shown = [or_dash(loss, "{:.3f}".format) for loss in (first, second)]
    change = ""
    if len(laws) > 1:
        caveat = f"The losses do not compare: the laws differ ({' and '.join(laws)})."
    else:
        caveat = (
            f"Loss is by the {', '.join(laws)} law; lower is better. The law sees only active "
            "parameters and tokens, so it ranks runs on the same data."
        )
        if first is not None and second is not None and shown[0] != shown[1]:
            change = _signed(f"{round(second, 3) - round(first, 3):+.3f}")
    return [("Predicted loss", *shown, change)], [Paragraph(caveat, quiet=True)]


def _figure_row(label: str, path: str, show: Show, a: Plan, b: Plan) -> tuple[str, ...]:
    first, second = map(attrgetter(path), (a, b))
    shown = [or_dash(value, show) for value in (first, second)]
    if not first or second is None or shown[0] == shown[1]:
        return (label, *shown, "")
    change = second / first - 1
    digits = 1 if abs(change) < 0.1 else 0
    return (label, *shown, _signed(f"{change:+,.{digits}%}"))


def _signed(number: str) -> str:
    return number.replace("-", "\N{MINUS SIGN}")


def _setting(name: str, plan: Plan) -> str:
    value = getattr(plan.scenario, name)
    looked_up = {"model": plan.work.model, "gpu": plan.cluster.gpu_name}
    return looked_up[name] if value and name in looked_up else INPUTS[name].shown(value)
