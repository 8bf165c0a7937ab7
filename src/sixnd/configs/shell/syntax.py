"""Bash as a tree, from tree-sitter's grammar."""

import re
from functools import cache

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

_BARE_VARIABLE = re.compile(r"(?<!\\)\$([A-Za-z_]\w*|\d)", re.ASCII)


def parse(script: str) -> Node:
    # Without braces, the grammar ends a word such as $A/$B/c at its second dollar sign.
    braced = _BARE_VARIABLE.sub(r"${\1}", script)
    return Parser(_bash()).parse((braced + "\n").encode(errors="replace")).root_node


def source(node: Node | None) -> str:
    return (node.text or b"").decode(errors="replace") if node else ""


def parts(node: Node) -> list[Node]:
    """Its children, without punctuation and comments."""
    return [child for child in node.named_children if child.type != "comment"]


def excerpt(node: Node, limit: int = 60) -> str:
    """For a message."""
    text = " ".join(re.sub(r"\$\{(\w+)\}", r"$\1", source(node)[: 4 * limit]).split())
    return f"`{text if len(text) <= limit else text[:limit] + '...'}`"


@cache
def _bash() -> Language:
    return Language(tree_sitter_bash.language())
