"""A document as an HTML fragment, for a notebook, the report and the web page."""

import json
from collections.abc import Iterable
from html import escape

from sixnd.messages import Mention, worded
from sixnd.views.render.document import (
    Bullets,
    Code,
    Document,
    Facts,
    Headline,
    Paragraph,
    Part,
    Table,
)
from sixnd.views.render.wording import label_for


def inline(message: object) -> str:
    """Text for a page, whose readers know an input by its label and not by its flag."""

    def span(mention: Mention) -> str:
        name = mention.name.removeprefix("no_")
        value = mention.value if name == mention.name else "no"
        named = f'data-input="{escape(name)}" data-value="{escape(value)}"'
        return _leaf("span", label_for(mention), f'class="input" {named}')

    # A terminal parts flags with a space; labels, which have spaces in them, need a comma.
    return worded(message, span, escape).replace("</span> <span", "</span>, <span")


def as_html(document: Document) -> str:
    return "".join(
        _tag(
            "section",
            [_leaf("h3", section.title) * bool(section.title), *map(_draw, section.parts)],
        )
        for section in document
    )


def _tag(name: str, children: Iterable[str], attributes: str = "") -> str:
    return f"<{name}{attributes and ' ' + attributes}>{''.join(children)}</{name}>"


def _leaf(name: str, text: str, attributes: str = "") -> str:
    return _tag(name, [inline(text)], attributes)


def _aligned(right: bool) -> str:
    return f'style="text-align:{"right" if right else "left"}"'


def _draw(part: Part) -> str:
    match part:
        case Headline():
            return _tag("p", [_leaf("strong", part.text)], 'class="headline"')
        case Paragraph():
            return _leaf("p", part.text, 'class="quiet"' if part.quiet else "")
        case Facts():
            left = _aligned(right=False)
            rows = [
                _leaf("th", fact.label, f'scope="row" {left}')
                + _leaf("td", fact.value, left)
                + _leaf("td", fact.remark, f'class="quiet" {left}')
                for fact in part.rows
            ]
            return _tag("table", (_tag("tr", row) for row in rows), 'class="facts"')
        case Bullets():
            return _tag("ul", (_leaf("li", item) for item in part.items))
        case Table():
            return _tag("div", [_table(part)], 'class="scroll" tabindex="0"')
        case Code():
            return _leaf("pre", part.text)


def _table(table: Table) -> str:
    def row(cell: str, contents: Iterable[str], attributes: str = "") -> str:
        cells = zip(contents, table.right_aligned, strict=False)
        return _tag(
            "tr", (_tag(cell, [html], _aligned(right)) for html, right in cells), attributes
        )

    body = []
    for number, texts in enumerate(table.rows):
        cells = [*map(inline, texts)]
        if table.choices:
            changes = escape(json.dumps(table.choices[number]))
            cells[0] = _tag("span", cells[:1], f'data-changes="{changes}"')
        body.append(row("td", cells, 'class="marked"' if number == table.marked_row else ""))
    head = row("th", map(inline, table.columns))
    return _tag("table", [_tag("thead", [head]), _tag("tbody", body)])
