"""A script's variables, and the words that its quotes and expansions come to."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import TypeAlias

from tree_sitter import Node

from sixnd.configs.shell.arithmetic import calculate
from sixnd.configs.shell.syntax import excerpt, parts, source
from sixnd.configs.unknown import OUTPUT, UNSET, assigned_to, first_unknown, or_empty, unknown
from sixnd.errors import InputError

Value: TypeAlias = str | tuple[str, ...]  # text, or an array

MAX_VALUE_LENGTH = 200_000
_BREAK, _QUOTED = "\ue002", "\ue003"  # between two words; in a word that stays even if empty
_EXPANSIONS = ("expansion", "simple_expansion", "command_substitution", "arithmetic_expansion")
_ALL_ITEMS = re.compile(r'"\$(@|\{@\}|\{\w+\[@\]\})"')
_LONGEST_TRIMMED = 1000


@dataclass
class Variables:
    values: dict[str, Value] = field(default_factory=dict)
    exported: set[str] = field(default_factory=set)
    arguments: tuple[str, ...] = ()  # $1 and on

    def copy(self) -> "Variables":
        return Variables(dict(self.values), set(self.exported), self.arguments)

    def get(self, name: str) -> Value | None:
        if name in ("@", "*"):
            return self.arguments
        if name == "#":
            return str(len(self.arguments))
        if name.isdecimal():
            return self.arguments[int(name) - 1] if 0 < int(name) <= len(self.arguments) else None
        return self.values.get(name)

    def scalar(self, name: str) -> str:
        value = self.get(name)
        if value is None:
            return unknown(UNSET, name)
        return value if isinstance(value, str) else "".join(value[:1])

    def set(self, name: str, value: Value) -> None:
        items = [assigned_to(name, each) for each in ([value] if isinstance(value, str) else value)]
        _check_length(items)
        self.values[name] = items[0] if isinstance(value, str) else tuple(items)

    def assign(self, node: Node) -> str:
        """Follow `A=1`, `A=(1 2)`, `A+=...` or `A[0]=...`, and return the name."""
        target, given = source(node.child_by_field_name("name")), node.child_by_field_name("value")
        name = target.partition("[")[0]
        value: Value = self.text(given) if given else ""
        if node.has_error or name != target:
            value = unknown(f"is set by {excerpt(node)}, and sixnd cannot follow that")
        elif given and given.type == "array":
            value = tuple(self.words(parts(given)))
        before = self.values.get(name, "")
        if any(child.type == "+=" for child in node.children):
            if isinstance(before, str) and isinstance(value, str):
                value = before + value
            elif isinstance(value, str):  # text goes onto an array's first item
                value = ("".join(before[:1]) + value, *before[1:])
            else:
                value = (*_items(before or ()), *value)
        self.set(name, value)
        return name

    def words(self, nodes: Iterable[Node]) -> list[str]:
        """With unquoted expansions split at spaces."""
        pieces = [self._expanded(node, splits=True) for node in nodes]
        _check_length(pieces)
        return [word.replace(_QUOTED, "") for word in _BREAK.join(pieces).split(_BREAK) if word]

    def text(self, node: Node) -> str:
        return _joined(self._expanded(node, splits=False))

    def calculate(self, node: Node) -> str:
        """Of `$((...))` or `((...))`."""
        opening, closing = node.children[0], node.children[-1]
        inside = self.interpolated(node, opening.end_byte, closing.start_byte)
        return calculate(_joined(inside), self.scalar)

    def interpolated(self, node: Node, start: int, end: int) -> str:
        """The source between two offsets, as within double quotes."""
        text, pieces = node.text or b"", []

        def literal(stop: int) -> str:
            raw = text[start - node.start_byte : stop - node.start_byte].decode(errors="replace")
            return re.sub(r'\\(?:\n|([$`"\\]))', lambda escape: escape[1] or "", raw)

        for inner in _expansions_in(node):
            before = literal(inner.start_byte)
            indent = re.match(r"\s*", source(inner))  # the grammar may count it to the expansion
            pieces += [before, indent[0] if indent else "", self._expanded(inner, splits=False)]
            start = inner.end_byte
            _check_length(pieces[-1:], times=len(pieces) // 100)
        return "".join([*pieces, literal(end)])

    def here_document(self, statement: Node) -> str | None:
        """The text of a redirected statement's, if it has one."""
        redirects = statement.children_by_field_name("redirect")
        pieces = {piece.type: piece for each in redirects for piece in parts(each)}
        if (body := pieces.get("heredoc_body")) is None:
            return None
        if re.search(r"['\"\\]", source(pieces.get("heredoc_start"))):
            return source(body)
        return _joined(self.interpolated(body, body.start_byte, body.end_byte))

    def _expanded(self, node: Node, splits: bool) -> str:
        match node.type:
            case "string":
                text = self.interpolated(node, node.children[0].end_byte, node.end_byte - 1)
                return text if _ALL_ITEMS.fullmatch(source(node)) else _QUOTED + text
            case "raw_string" | "ansi_c_string":
                return _QUOTED + source(node).partition("'")[2][:-1]
            case "concatenation" | "command_name":
                return "".join(self._expanded(child, splits) for child in node.children)
            case "expansion" | "simple_expansion":
                return self._parameter(node, splits)
            case "command_substitution":
                return self._output(node, splits)
            case "arithmetic_expansion":
                return self.calculate(node)
        pieces = re.split(r"\\(.)", source(node), flags=re.DOTALL)  # every second one is escaped
        return "".join(
            piece.strip("\n") if index % 2 else _split(piece, splits)
            for index, piece in enumerate(pieces)
        )

    def _output(self, node: Node, splits: bool) -> str:
        commands = parts(node)
        if len(commands) == 1 and commands[0].type == "command":
            words = self.words(parts(commands[0]))
            if words[:1] == ["expr"]:
                return calculate(" ".join(words[1:]), lambda name: "?")
        if len(commands) == 1 and re.match(r"cat\s*<<", source(commands[0])):
            text = self.here_document(commands[0])
            if text is not None and not re.match(r".*[|>]", source(commands[0])):
                return _split(text.rstrip("\n"), splits)
        command = excerpt(commands[0] if len(commands) == 1 else node)
        return unknown(f"{OUTPUT} {command}")

    def _parameter(self, node: Node, splits: bool) -> str:
        children = [child for child in node.children if child.type not in ("$", "${", "}")]
        prefix = children.pop(0).type if children[1:] and not children[0].is_named else ""
        if not children or node.has_error or prefix not in ("", "#"):
            return unknown(f"is {excerpt(node)}, and sixnd cannot follow that")
        subject, *rest = children
        name, value = self._subject(subject)
        if prefix:
            return _length(value or "")
        sign = rest[0].type if rest else ""
        if sign.lstrip(":") in ("-", "=", "+"):
            is_set = value is not None and (sign[0] != ":" or bool(or_empty("".join(value))))
            if is_set == sign.endswith("+"):
                other = "".join(self._expanded(each, splits) for each in rest[1:])
                if sign.endswith("="):
                    self.set(name, _joined(other))
                return other
            if sign.endswith("+"):
                return ""
        elif value is None:
            return unknown(UNSET, name)
        elif sign and not sign.endswith("?"):
            edited = self._edited(" ".join(_items(value)), rest)
            value = unknown(f"is {excerpt(node)}") if edited is None else edited
        is_one_word = source(subject).endswith(("*", "[*]"))
        return _split((" " if is_one_word else _BREAK).join(_items(value or "")), splits)

    def _subject(self, node: Node) -> tuple[str, Value | None]:
        if node.type != "subscript":
            name = source(node).strip()
            value = self.get(name)
            return name, value if value is None or name in ("@", "*") else self.scalar(name)
        name, index = source(parts(node)[0]), self.text(parts(node)[-1])
        items = _items(self.get(name) or ())
        if index in ("@", "*"):
            return name, items
        if items and items[0].startswith("["):  # declare -A SIZES=([7B]=32)
            values = (item.partition("]=")[2] for item in items if item.startswith(f"[{index}]="))
            return name, first_unknown(index) or next(values, None)
        position = calculate(index, self.scalar)
        if mark := first_unknown(position):
            return name, mark
        return name, items[int(position)] if -len(items) <= int(position) < len(items) else None

    def _edited(self, text: str, rest: list[Node]) -> str | None:
        """`${A%.*}`, `${A##*/}`, `${A//,/ }` and `${A,,}`."""
        sign = rest[0].type
        operands = "".join(self.text(each) if each.is_named else _BREAK for each in rest[1:])
        pattern, _, replacement = operands.partition(_BREAK)
        if mark := first_unknown(text, operands):
            return mark
        if sign in (",,", "^^"):
            return text.lower() if sign == ",," else text.upper()
        if sign in ("/", "//") and not re.search(r"[*?\[]", pattern):
            _check_length([replacement], times=text.count(pattern))
            return text.replace(pattern, replacement, 1 if sign == "/" else -1)
        if sign not in ("#", "##", "%", "%%") or len(text) > _LONGEST_TRIMMED:
            return None
        cuts = range(len(text) + 1)
        for cut in cuts if sign in ("#", "%%") else reversed(cuts):
            dropped, kept = (text[:cut], text[cut:])[:: 1 if sign[0] == "#" else -1]
            if fnmatchcase(dropped, pattern):
                return kept
        return text


def _expansions_in(node: Node) -> Iterable[Node]:
    for child in node.named_children:
        yield from [child] if child.type in _EXPANSIONS else _expansions_in(child)


def _items(value: Value) -> tuple[str, ...]:
    return (value,) if isinstance(value, str) else value


def _length(value: Value) -> str:
    """An item that is all unknown, such as a command's output, may be any number of items."""
    marks = (item for item in _items(value) if item is value or item == first_unknown(item))
    return first_unknown(*marks) or str(len(value))


def _split(text: str, splits: bool) -> str:
    return re.sub(r"[ \t\n]+", _BREAK, text) if splits else text


def _joined(text: str) -> str:
    return text.replace(_BREAK, " ").replace(_QUOTED, "")


def _check_length(texts: list[str], times: int = 1) -> None:
    if times * (sum(map(len, texts)) + len(texts)) > MAX_VALUE_LENGTH:
        raise InputError(f"a value grows past the limit of {MAX_VALUE_LENGTH:,} characters.")
