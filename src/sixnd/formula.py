"""Arithmetic written once that gives its value, its explanation and its spreadsheet formula."""

import math
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from copy import copy
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

from sixnd.units import Unit

Origin: TypeAlias = Literal["given", "default", "predicted", "measured", "solved", "derived"]
Operand: TypeAlias = "Expr | float"

_OPERATORS: dict[str, tuple[int, Callable[[float, float], float]]] = {
    "+": (1, operator.add),
    "-": (1, operator.sub),
    "*": (2, operator.mul),
    "/": (2, operator.truediv),
    "^": (3, operator.pow),
}
_ATOM = 4
_ROUNDING_NOISE_DIGITS = 9  # so that 35.000000000001 servers are 35, here and in a spreadsheet

# name: (value, spreadsheet formula)
_FUNCTIONS: dict[str, tuple[Callable[..., float], str]] = {
    "ceil": (
        lambda x: math.ceil(round(x, _ROUNDING_NOISE_DIGITS)),
        f"ROUNDUP(ROUND({{}},{_ROUNDING_NOISE_DIGITS}),0)",
    ),
    "floor": (
        lambda x: math.floor(round(x, _ROUNDING_NOISE_DIGITS)),
        f"INT(ROUND({{}},{_ROUNDING_NOISE_DIGITS}))",
    ),
    "exp": (math.exp, "EXP({})"),
    "ln": (math.log, "LN({})"),
    "sqrt": (math.sqrt, "SQRT({})"),
    "max": (max, "MAX({all})"),
    "min": (min, "MIN({all})"),
    "if_above": (lambda x, limit, above, other: above if x > limit else other, "IF({}>{},{},{})"),
}


@dataclass(frozen=True, eq=False)
class Expr:
    """A number that remembers how it was computed. With no `operands` it is a constant."""

    value: float
    operation: str = ""
    operands: tuple["Expr", ...] = ()

    def __add__(self, other: Operand) -> "Expr":
        return _apply("+", self, other)

    def __radd__(self, other: float) -> "Expr":
        return _apply("+", other, self)

    def __sub__(self, other: Operand) -> "Expr":
        return _apply("-", self, other)

    def __rsub__(self, other: float) -> "Expr":
        return _apply("-", other, self)

    def __mul__(self, other: Operand) -> "Expr":
        return _apply("*", self, other)

    def __rmul__(self, other: float) -> "Expr":
        return _apply("*", other, self)

    def __truediv__(self, other: Operand) -> "Expr":
        return _apply("/", self, other)

    def __rtruediv__(self, other: float) -> "Expr":
        return _apply("/", other, self)

    def __pow__(self, other: Operand) -> "Expr":
        return _apply("^", self, other)

    @property
    def whole(self) -> int:
        return round(self.value)

    def in_names(self) -> str:
        return _write(self, lambda figure: figure.name, spreadsheet=False)

    def in_values(self) -> str:
        return _write(self, lambda figure: _number(figure.value), spreadsheet=False)

    def in_spreadsheet(self, cell: Callable[["Figure"], str]) -> str:
        """The formula, without its "=", with each figure written as `cell` names it."""
        return _write(self, cell, spreadsheet=True)


@dataclass(frozen=True, eq=False, kw_only=True)
class Figure(Expr):
    """A named number: an input, with its source, or a result, with its `definition`."""

    name: str
    label: str
    unit: Unit
    origin: Origin
    source: str = ""
    definition: Expr | None = None
    topic: str = ""

    def __str__(self) -> str:
        return self.unit.show(self.value)


class Worksheet:
    """The figures of one plan, in the order in which they were used or computed."""

    def __init__(self, inputs: Mapping[str, Figure]) -> None:
        self._inputs = inputs
        self._figures: dict[str, Figure] = {}
        self._topic = ""

    def on(self, topic: str) -> "Worksheet":
        """The same sheet, filing new figures under this heading."""
        view = copy(self)
        view._topic = topic
        return view

    def continued(self) -> "Worksheet":
        """A copy to add to, which leaves this sheet as it is."""
        sheet = copy(self)
        sheet._figures = dict(self._figures)
        return sheet

    def __iter__(self) -> Iterator[Figure]:
        return iter(self._figures.values())

    def __contains__(self, name: str) -> bool:
        return name in self._figures or name in self._inputs

    def __getitem__(self, name: str) -> Figure:
        """A figure computed earlier, or an input. Only inputs that are read join the sheet."""
        return self._figures.get(name) or self._add(self._inputs[name])

    def known(self, name: str) -> float | None:
        """A figure's value, if there is such a figure."""
        return self[name].value if name in self else None

    def enter(
        self, name: str, value: float, unit: Unit, label: str, origin: Origin, source: str = ""
    ) -> Figure:
        """Add a number that no formula here yields: a catalogue value, a prediction, a solution."""
        return self._add(
            Figure(value, name=name, label=label, unit=unit, origin=origin, source=source)
        )

    def assume(self, name: str, value: float, unit: Unit, label: str, source: str) -> Figure:
        """The input `name` if it has a value, else this default."""
        if name in self:
            return self[name]
        return self.enter(name, value, unit, label, "default", source)

    def settle(self, name: str, value: float, unit: Unit, label: str) -> Figure:
        """The input `name` if it has a value, else this value that the solver found for it."""
        return self[name] if name in self else self.enter(name, value, unit, label, "solved")

    def derive(self, name: str, formula: Expr, unit: Unit, label: str, source: str = "") -> Figure:
        figure = Figure(
            formula.value,
            name=name,
            label=label,
            unit=unit,
            origin="derived",
            source=source,
            definition=formula,
        )
        return self._add(figure)

    def _add(self, figure: Figure) -> Figure:
        if figure.name in self._figures:
            raise KeyError(f"{figure.name} is defined twice")
        self._figures[figure.name] = filed = replace(figure, topic=self._topic)
        return filed


def recalculate(figures: Iterable[Figure], changes: Mapping[str, float]) -> dict[str, float]:
    """Every figure's value after some are overwritten, as a spreadsheet would compute it."""
    values: dict[str, float] = {}

    def evaluate(expr: Expr) -> float:
        if isinstance(expr, Figure):
            return values[expr.name]
        if not expr.operands:
            return expr.value
        return _compute(expr.operation, [evaluate(operand) for operand in expr.operands])

    for figure in figures:
        if figure.name in changes:
            values[figure.name] = changes[figure.name]
        else:
            values[figure.name] = evaluate(figure.definition) if figure.definition else figure.value
    return values


def feeding(figures: Iterable[Figure]) -> list[Figure]:
    """These figures and all that they are computed from, each after its own inputs."""
    found: dict[Figure, None] = {}

    def visit(expr: Expr) -> None:
        if not isinstance(expr, Figure):
            for operand in expr.operands:
                visit(operand)
        elif expr not in found:
            if expr.definition:
                visit(expr.definition)
            found[expr] = None

    for figure in figures:
        visit(figure)
    return list(found)


def depending_on(figures: Iterable[Figure], names: Set[str]) -> set[Figure]:
    """Those of `figures` that change when one of `names` does."""
    return {each for each in figures if any(fed.name in names for fed in feeding([each]))}


def ceil(x: Operand) -> Expr:
    return _apply("ceil", x)


def floor(x: Operand) -> Expr:
    return _apply("floor", x)


def exp(x: Operand) -> Expr:
    return _apply("exp", x)


def ln(x: Operand) -> Expr:
    return _apply("ln", x)


def sqrt(x: Operand) -> Expr:
    return _apply("sqrt", x)


def larger(*xs: Operand) -> Expr:
    return _apply("max", *xs)


def smaller(*xs: Operand) -> Expr:
    return _apply("min", *xs)


def if_above(x: Operand, limit: Operand, above: Operand, otherwise: Operand) -> Expr:
    return _apply("if_above", x, limit, above, otherwise)


def _compute(operation: str, values: list[float]) -> float:
    compute = _OPERATORS[operation][1] if operation in _OPERATORS else _FUNCTIONS[operation][0]
    return compute(*values)


def _apply(operation: str, *operands: Operand) -> Expr:
    exprs = tuple(x if isinstance(x, Expr) else Expr(x) for x in operands)
    return Expr(_compute(operation, [x.value for x in exprs]), operation, exprs)


def _number(value: float) -> str:
    if abs(value) < 1e6 and (value == round(value) or abs(value) >= 1000):
        return f"{value:.0f}"
    return f"{value:.4g}".replace("e+0", "e").replace("e+", "e")


def _precedence(expr: Expr) -> int:
    return _OPERATORS[expr.operation][0] if expr.operation in _OPERATORS else _ATOM


def _taken(expr: Expr) -> Expr:
    """The branch that counts. A reader needs only this one; a spreadsheet needs both."""
    while expr.operation == "if_above":
        x, limit, above, otherwise = expr.operands
        expr = above if x.value > limit.value else otherwise
    return expr


def _write(expr: Expr, name: Callable[[Figure], str], spreadsheet: bool) -> str:
    expr = expr if spreadsheet else _taken(expr)
    if isinstance(expr, Figure):
        return name(expr)
    if not expr.operands:
        text = repr(expr.value) if spreadsheet else _number(expr.value)
        return f"({text})" if expr.value < 0 else text
    operands = expr.operands if spreadsheet else tuple(map(_taken, expr.operands))
    parts = [_write(operand, name, spreadsheet) for operand in operands]
    if expr.operation in _FUNCTIONS:
        if spreadsheet:
            return _FUNCTIONS[expr.operation][1].format(*parts, all=",".join(parts))
        return f"{expr.operation}({', '.join(parts)})"
    (left, right), own = operands, _precedence(expr)
    if _precedence(left) < own or (own == _precedence(left) and expr.operation == "^"):
        parts[0] = f"({parts[0]})"
    if _precedence(right) < own or (own == _precedence(right) and expr.operation in "-/^"):
        parts[1] = f"({parts[1]})"
    symbol = expr.operation if spreadsheet else f" {expr.operation.replace('*', 'x')} "
    return symbol.join(parts)
