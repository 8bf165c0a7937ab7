"""The workbook's sheet of predictions by size, and the cell that says if they still apply."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from sixnd.formula import Figure
from sixnd.planner.results.plan import Plan
from sixnd.planner.results.resized import Resized
from sixnd.units import COUNT, WHOLE, listed, lower_first
from sixnd.views.reports.cell_units import unit_label
from sixnd.views.reports.cells import Page, quoted_text

AGREES = "Agrees with the planner."
_AGAIN = "Plan again:"
_TOO_FEW = "the model does not fit on so few GPUs."
DOES_NOT_FIT = f"{_AGAIN} {_TOO_FEW}"
_ROW = "size_row"
_NOISE = 1e-9
_SHOWN = ("mfu", "goodput", "days", "rental_usd")
_AMOUNTS_OF_WORK = ("tokens", "tokens_per_param", "examples", "epochs")
# The step model reads these, and a spreadsheet cannot run it.
_STEP_TOPICS = ("Work", "Speed", "Memory")
_STEP_INPUTS = ("gpus_per_node", "oversubscription", "domain_size", "nic_gbps")


@dataclass(frozen=True)
class Bound:
    """The span within which a cell may move while the predicted speed holds."""

    figure: Figure
    name: str
    low: float
    high: float
    formulas: tuple[str, str] = ("", "")  # of the two ends, where they follow the size


def carried_formula(name: str, row: str = _ROW) -> str:
    return f"INDEX({name}_by_size,{row})"


def bounds_of(plan: Plan, resized: Resized | None, prefix: str = "") -> list[Bound]:
    """Without `resized`, the speed is known at the plan's own size and work alone."""
    figures = {figure.name: figure for figure in plan.figures}
    inputs = [each for each in plan.figures if not each.definition and each.origin != "predicted"]
    if plan.layout:
        read = [each for each in inputs if each.topic in _STEP_TOPICS or each.name in _STEP_INPUTS]
        read = [figures["tokens"], *(each for each in read if each.name not in _AMOUNTS_OF_WORK)]
        read += [] if resized else [figures["gpus"]]
    else:  # a counted model's sizes are separate numbers, of which the compute follows one
        is_counted = not figures["flop_params"].definition
        read = [figures["params"], figures["active_params"]] if is_counted else []
    bounds = []
    for figure in read:
        bound = Bound(figure, prefix + figure.name, figure.value, figure.value)
        if resized and figure.name == "tokens":
            low, high = next(s.token_range for s in resized.sizes if s.gpus == plan.cluster.gpus)
            ends = carried_formula("fewest_tokens"), carried_formula("most_tokens")
            bound = replace(bound, low=low, high=high, formulas=ends)
        elif resized and figure.name in resized.carried:
            bound = replace(bound, formulas=(carried_formula(figure.name),) * 2)
        bounds.append(bound)
    return bounds


def write_sizes(page: Page, plan: Plan, resized: Resized, answers: Sequence[Figure]) -> None:
    figures = {figure.name: figure for figure in plan.figures}
    shown = [name for name in _SHOWN if name in figures and name not in resized.carried]
    columns = [figures[name] for name in ("gpus", *shown, *resized.carried)]
    page.line(
        "The planner's own figures for this work, each size with its own layout. The formulas "
        "take the row of the GPU count, or else the nearest smaller one.",
        style="quiet",
    )
    labels = [*(each.label for each in columns), "Holds from", "Holds up to"]
    page.heading(*labels, "Not followed", "Layout", numeric=len(labels) - 1)
    page.line(*map(unit_label, columns), "tokens", "tokens", style="unit")
    first = page.row
    for size in resized.sizes:
        for column, figure in enumerate(columns):
            page.number(column, size.figures[figure.name], figure.unit)
        for column, tokens in enumerate(size.token_range, len(columns)):
            page.number(column, tokens, COUNT)
        unlike = [lower_first(each.label) for each in answers if each.name in size.unlike]
        page.text(len(labels), listed(unlike), "quiet")
        page.text(len(labels) + 1, size.layout, "quiet")
        page.row += 1
    names = [*(each.name for each in columns), "fewest_tokens", "most_tokens", "unlike"]
    for column, name in enumerate(names):
        page.name_column(column, first, f"{name}_by_size")
    page.row += 1
    own = [size.gpus for size in resized.sizes].index(plan.cluster.gpus) + 1
    page.text(0, "Row in use")
    page.number(1, own, WHOLE, 'MAX(1,COUNTIF(gpus_by_size,"<="&gpus))')
    page.name_cell(1, _ROW)
    page.row += 1


def write_bounds(page: Page, bounds: Sequence[Bound]) -> str:
    """Returns a formula for the labels of the inputs that have left their bounds."""
    if not bounds:
        return '""'
    page.heading("The speed holds for", "From", "To", "Now", "Left", numeric=3)
    cells = []
    for bound in bounds:
        label, unit = bound.figure.label, bound.figure.unit
        page.text(0, label)
        low = page.number(1, bound.low, unit, bound.formulas[0])
        high = page.number(2, bound.high, unit, bound.formulas[1])
        now = page.number(3, bound.figure.value, unit, bound.name)
        outside = f"OR({now}<{low}*{1 - _NOISE!r},{now}>{high}*{1 + _NOISE!r})"
        cells.append(page.words(4, f'IF({outside},{quoted_text(f", {label}")},"")', ""))
        page.row += 1
    page.text(0, "Changed")
    changed = page.words(1, f"MID({'&'.join(cells)},3,999)", "", on_any_sheet=True)
    page.row += 1
    return changed


def status_formula(changed: str, plan: Plan | None = None) -> str:
    """The first reason that holds. With a `plan`, those of its size too."""
    reasons = {f'{changed}<>""': f'"the speed was not predicted for this "&{changed}&"."'}
    if plan:
        reasons = _on_size(plan) | reasons
    formula = quoted_text(AGREES)
    for condition, reason in reversed(reasons.items()):
        formula = f'IF({condition},"{_AGAIN} "&{reason},{formula})'
    return formula


def _on_size(plan: Plan) -> dict[str, str]:
    nearest, unlike = carried_formula("gpus"), carried_formula("unlike")
    reasons = {"gpus<min_gpus_for_state": quoted_text(_TOO_FEW)}
    if plan.layout:
        reasons[f"gpus<>{nearest}"] = (
            f'"there is no prediction for "&gpus&" GPUs. This has the speed of "&{nearest}&"."'
        )
    return reasons | {f'{unlike}&""<>""': f'"at this size the formulas miss the "&{unlike}&"."'}
