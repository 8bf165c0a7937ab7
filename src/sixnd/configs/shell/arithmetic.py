"""Bash's integer arithmetic, for `$((...))` and `expr`."""

import operator
from collections.abc import Callable
from typing import Any

from tree_sitter import Node

from sixnd.configs.shell.syntax import parse, parts, source
from sixnd.configs.unknown import first_unknown, shown, unknown

_BITS = 63


def _quotient(left: int, right: int) -> int:
    """Towards zero, as in C."""
    return abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)


_BINARY: dict[str, Callable[[int, int], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": _quotient,
    "%": lambda left, right: left - right * _quotient(left, right),
    "**": lambda left, right: left ** min(right, _BITS + 1),
    "<<": lambda left, right: left << min(right, _BITS + 1),
    ">>": operator.rshift,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "&&": lambda left, right: bool(left and right),
    "||": lambda left, right: bool(left or right),
}
_UNARY: dict[str, Callable[[int], Any]] = {"-": operator.neg, "+": operator.pos, "!": operator.not_}


class _UnknownOperandError(Exception):
    pass


def calculate(expression: str, variable: Callable[[str], str]) -> str:
    """The value of an expression whose `$` words are already expanded, or an unknown."""
    try:
        return str(_value_of(expression, variable))
    except _UnknownOperandError as error:
        return str(error)
    except (ArithmeticError, ValueError, KeyError, RecursionError):
        return unknown(f"is `{shown(expression).strip()[:60]}`, and that has no whole value")


def _value_of(expression: str, variable: Callable[[str], str]) -> int:
    if mark := first_unknown(expression):
        raise _UnknownOperandError(mark)
    if expression.strip().isdecimal():
        return int(expression)
    node = parse(f"x=$(( {expression} ))")
    if node.has_error:
        raise ValueError
    (assignment,) = parts(node)
    return _value(parts(assignment)[1], variable)


def _value(node: Node, variable: Callable[[str], str]) -> int:
    if node.type == "number":
        return int(source(node))
    if node.type in ("variable_name", "word"):
        return _value_of(variable(source(node)), variable)
    if node.type == "ternary_expression":
        condition, then, otherwise = parts(node)
        return _value(then if _value(condition, variable) else otherwise, variable)
    operands = [_value(each, variable) for each in parts(node)]
    if sign := source(node.child_by_field_name("operator")):
        result = int(_BINARY[sign](*operands) if len(operands) == 2 else _UNARY[sign](*operands))
    else:
        (result,) = operands
    if result.bit_length() > _BITS:
        raise OverflowError
    return result
