"""The tests of `[ ... ]` and `[[ ... ]]`, and the variables after a branch that is undecided."""

import operator
from collections.abc import Sequence
from fnmatch import fnmatchcase
from itertools import takewhile
from typing import TypeAlias

from tree_sitter import Node

from sixnd.configs.shell.arithmetic import calculate
from sixnd.configs.shell.syntax import parts, source
from sixnd.configs.shell.words import Value, Variables
from sixnd.configs.unknown import assigned_to, is_known, or_empty

Truth: TypeAlias = bool | None  # None if only a run would show

_COMPARISONS = {f"-{name}": getattr(operator, name) for name in "eq ne lt le gt ge".split()}  # noqa: SIM905


def truth_of(node: Node, variables: Variables) -> Truth:
    sign = source(node.child_by_field_name("operator"))
    operands = [each for each in parts(node) if each.type != "test_operator"]
    if node.type in ("test_command", "parenthesized_expression"):
        return truth_of(operands[0], variables) if len(operands) == 1 else None
    if sign == "!":
        return negated(truth_of(operands[0], variables))
    if sign in ("&&", "-a", "||", "-o") and len(operands) == 2:
        return combined(sign in ("||", "-o"), *(truth_of(each, variables) for each in operands))
    if not sign:
        return test([variables.text(node)])
    if operands[0].type == "unary_expression" and source(operands[0]).startswith("!"):
        texts = [variables.text(each) for each in (parts(operands[0])[-1], *operands[1:])]
        return negated(test([*texts[:-1], sign, *texts[-1:]]))  # the grammar binds ! too tightly
    texts = [variables.text(each) for each in operands]
    if sign == "-v":
        return variables.get(texts[-1]) is not None
    if sign in _COMPARISONS:
        texts = [calculate(text, variables.scalar) for text in texts]
    return test([*texts[:-1], sign, *texts[-1:]])


def test(words: Sequence[str]) -> Truth:
    """As the command of that name."""
    match words:
        case [text] | ["-n", text]:
            text = or_empty(text)
            return bool(text) if is_known(text) else None
        case ["-z", text]:
            return negated(test([text]))
        case [text, "=" | "==" | "!=" as sign, ""]:
            return test(["-n" if sign == "!=" else "-z", text])
        case [left, "=" | "==" | "!=" as sign, right] if is_known(left + right):
            return fnmatchcase(left, right) == (sign != "!=")
        case [left, sign, right] if sign in _COMPARISONS:
            is_whole = all(side.removeprefix("-").isdecimal() for side in (left, right))
            return bool(_COMPARISONS[sign](int(left), int(right))) if is_whole else None
    return None


def negated(truth: Truth) -> Truth:
    return None if truth is None else not truth


def combined(is_or: bool, left: Truth, right: Truth) -> Truth:
    return is_or if is_or in (left, right) else None if None in (left, right) else not is_or


def either(one: Variables, other: Variables, doubt: str) -> Variables:
    """What holds whichever ran. The rest is marked with `doubt`."""
    merged = Variables({}, one.exported | other.exported, one.arguments)
    for name in one.values | other.values:
        first, second = one.values.get(name, ""), other.values.get(name, "")
        merged.values[name] = (
            first if first == second else _either(first, second, assigned_to(name, doubt))
        )
    return merged


def _either(first: Value, second: Value, doubt: str) -> Value:
    """Flags that both have stay known, so that only those that a branch adds are in doubt."""
    one, other = (each.split() if isinstance(each, str) else each for each in (first, second))
    pairs = takewhile(lambda pair: pair[0] == pair[1], zip(one, other, strict=False))
    shared = [word for word, _ in pairs]
    rest = [*one[len(shared) :], *other[len(shared) :]]
    flags = [word.partition("=")[0] for word in rest if word.startswith("--")]
    has_other_value = any(
        word[:2] != "--" for word in (*one[len(shared) :][:1], *other[len(shared) :][:1])
    )
    words = [*shared, *[doubt] * has_other_value, *(flag + doubt for flag in dict.fromkeys(flags))]
    return " ".join(words) if isinstance(first, str) and isinstance(second, str) else tuple(words)
