"""Two plans side by side: what was asked differently, and what came of it."""

from operator import attrgetter

from sixnd.job.job import name_layout
from sixnd.planner.results.plan import Plan
from sixnd.scenario.inputs import INPUTS
from sixnd.units import COUNT, DAYS, FLOPS, GPU_BYTES, KW, MWH, SHARE, USD, WHOLE
from sixnd.views.render.document import Document, Paragraph, Section, Table
from sixnd.views.render.wording import DASH, Show, or_dash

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
    "Rent per GPU-hour": ("cost.price_per_gpu_hour", USD.show),
    "Capital to buy": ("cost.capex_usd", USD.show),
    "MFU": ("speed.mfu", SHARE.show),
    "Tokens/s per GPU": ("speed.tokens_per_s_per_gpu", COUNT.show),
    "Goodput": ("reliability.goodput", SHARE.show),
    "Peak memory": ("memory.peak_bytes", GPU_BYTES.show),
    "Power": ("power.facility_kw", KW.show),
    "Energy": ("power.energy_mwh", MWH.show),
}


def side_by_side(a: Plan, b: Plan) -> Document:
    losses, caveats = _losses(a, b)
    figures = [
        *(_figure_row(label, *way, a, b) for label, way in _WORK.items()),
        *losses,
        *(_figure_row(label, *way, a, b) for label, way in _FIGURES.items()),
    ]
    settings = [
        (input_.label, _setting(name, a), _setting(name, b), "")
        for name, input_ in INPUTS.items()
        if getattr(a.scenario, name) != getattr(b.scenario, name)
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
