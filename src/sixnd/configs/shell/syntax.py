"""Bash as a tree, from tree-sitter's grammar."""

import re
from functools import cache

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from sixnd.configs.unknown import shown, unknown

_PLACEHOLDER = re.compile(r"(?<!<)<[A-Za-z][\w ./-]{0,80}(?<! )>")
_QUOTED_COMMENT = re.compile(r"`#[^`\n]*`")  # the way to put one into a chain of lines
_BARE_VARIABLE = re.compile(r"(?<!\\)\$([A-Za-z_]\w*|\d)", re.ASCII)


def parse(script: str) -> Node:
    script = _QUOTED_COMMENT.sub("", script)
    # Published scripts have `--save <Specify path>`, which would be read as two redirections.
    script = _PLACEHOLDER.sub(lambda found: unknown(f"is the placeholder {found[0]}"), script)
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
    text = " ".join(re.sub(r"\$\{(\w+)\}", r"$\1", shown(source(node))[: 4 * limit]).split())
    return f"`{text if len(text) <= limit else text[:limit] + '...'}`"


@cache
def _bash() -> Language:
    return Language(tree_sitter_bash.language())
