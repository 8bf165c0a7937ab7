"""What a plan rests on, and each of its formulas with its values."""

import re
from collections.abc import Mapping, Sequence
from textwrap import wrap

from sixnd.planner.results.plan import TOPICS, Plan
from sixnd.scenario.work import TFLOPS, TOKENS_PER_S
from sixnd.step.terms import PartTerms, Term
from sixnd.units import BYTES, FLOPS, GPU_BYTES, RATIO, SECONDS, SHARE, TERA, WHOLE, Unit
from sixnd.views.render.document import Code, Document, Section, Table
from sixnd.views.results import layouts

_LINE_WIDTH = 96


def assumptions(plan: Plan) -> Document:
    rows = [(each.label, each.shown, each.origin, each.source) for each in plan.assumptions]
    return [Section("Assumptions", [Table(("Input", "Value", "Origin", "Source"), rows, "lrll")])]


def explanation(plan: Plan) -> Document:
    """Each formula, then its values, then its result."""
    sections = []
    for topic in TOPICS:
        lines = []
        for step in (each for each in plan.explanation if each.topic == topic):
            lines += _equation(step.name, (step.formula, step.values, step.shown))
        if topic == "Speed" and plan.step:
            sections.append(layouts.step_time(plan.step))
            lines = (
                _parts(plan.step.time_terms, plan.step.parts_s, SECONDS)
                + _predicted_speed(plan)
                + lines
            )
        if topic == "Memory" and plan.step:
            lines += _parts(plan.step.memory_terms, plan.step.parts_bytes, GPU_BYTES)
        sections.append(Section(f"Working: {topic.lower()}", [Code("\n".join(lines))]))
        if topic == "Memory" and plan.step and "memory" not in plan.subjects:
            sections.append(layouts.memory_by_stage(plan.step, plan.memory.usable_bytes))
    return [*sections, *([] if "assumptions" in plan.subjects else assumptions(plan))]


def _parts(parts: Sequence[PartTerms], totals: Mapping[str, float], unit: Unit) -> list[str]:
    lines = []
    for part in parts:
        shown = {term.name: _shown(term) for term in part.terms}
        values = re.sub(r"\w+", lambda word: shown.get(word[0], word[0]), part.formula)  # noqa: B023
        lines += _equation(part.part, (part.formula, values, unit.show(totals[part.part])))
    return lines


def _shown(term: Term) -> str:
    units = {
        "": WHOLE if term.value >= 1000 else RATIO,
        "share": SHARE,
        "s": SECONDS,
        "B": BYTES,
        "FLOP": FLOPS,
    }
    if term.unit == "FLOP/s":
        return TFLOPS.show(term.value / TERA)
    unit, per, _ = term.unit.partition("/s")
    return units[unit].show(term.value) + per


def _predicted_speed(plan: Plan) -> list[str]:
    """How the step's parts, above, become the speed from which the worksheet starts."""
    work, rate = plan.work, plan.speed.tokens_per_s_per_gpu
    values = (
        f"{work.global_batch} x {work.seq_len} / {plan.schedule.step_s:.4g} / {plan.cluster.gpus}"
    )
    sides = ("global_batch x seq_len / step / gpus", values, TOKENS_PER_S.show(rate))
    return _equation("tokens_per_s_per_gpu", sides)


def _equation(name: str, sides: Sequence[str]) -> list[str]:
    lines = [name]
    for side in dict.fromkeys(sides):
        if len(lines[-1]) + len(side) + 3 <= _LINE_WIDTH:
            lines[-1] += f" = {side}"
        else:
            lines += wrap(side, _LINE_WIDTH, initial_indent="    = ", subsequent_indent="      ")
    return lines
