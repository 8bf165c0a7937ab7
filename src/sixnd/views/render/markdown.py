"""A document as Markdown."""

import re
from collections.abc import Sequence

from sixnd.views.render.document import (
    Bullets,
    Code,
    Document,
    Facts,
    Headline,
    Paragraph,
    Part,
    Table,
    one_line,
)

_MARKUP = re.compile(r"[\\`*\[\]|~$@#]|(?<!\w)_|_(?!\w)|:(?=//)|(?<=www)\.")


def as_markdown(document: Document, title: str = "") -> str:
    blocks = [f"# {_escape(title)}"] if title else []
    for section in document:
        if section.title:
            blocks.append(f"## {_escape(section.title)}")
        blocks.extend(map(_draw, section.parts))
    return "\n\n".join(blocks) + "\n"


def _escape(text: str) -> str:
    text = one_line(text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return _MARKUP.sub(r"\\\g<0>", text)


def _row(cells: Sequence[str]) -> str:
    return "| " + " | ".join(map(_escape, cells)) + " |"


def _draw(part: Part) -> str:
    match part:
        case Headline():
            return f"**{_escape(part.text).strip()}**"
        case Paragraph():
            return _escape(part.text)
        case Facts():
            rows = [(fact.label, fact.value, fact.remark) for fact in part.rows]
            return _draw(Table(("Figure", "Value", "Detail"), rows, align="lll"))
        case Bullets():
            return "\n".join(f"- {_escape(item)}" for item in part.items)
        case Table():
            rule = "|" + "".join("---:|" if right else "---|" for right in part.right_aligned)
            return "\n".join([_row(part.columns), rule, *map(_row, part.rows)])
        case Code():
            fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", part.text))])
            return f"{fence}\n{part.text}\n{fence}"
