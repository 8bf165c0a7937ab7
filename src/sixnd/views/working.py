"""What a plan rests on, and each of its formulas with its values."""

from collections.abc import Sequence
from textwrap import wrap

from sixnd.planner.result import TOPICS, Plan
from sixnd.views import layouts
from sixnd.views.document import Code, Document, Section, Table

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
        sections.append(Section(f"Working: {topic.lower()}", [Code("\n".join(lines))]))
        if topic == "Speed" and plan.step:
            sections.append(layouts.step_time(plan.step))
    return [*sections, *([] if "assumptions" in plan.subjects else assumptions(plan))]


def _equation(name: str, sides: Sequence[str]) -> list[str]:
    lines = [name]
    for side in dict.fromkeys(sides):
        if len(lines[-1]) + len(side) + 3 <= _LINE_WIDTH:
            lines[-1] += f" = {side}"
        else:
            lines += wrap(side, _LINE_WIDTH, initial_indent="    = ", subsequent_indent="      ")
    return lines
