"""Nested calls as Python source, on one line where they are short."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

_INLINE_WIDTH = 76  # leaves room for the name that a call is assigned to


@dataclass(frozen=True)
class Call:
    """Python source. Text in `arguments` is source too, and never a user's."""

    opening: str
    arguments: Mapping[str, object] | Iterable[object]
    closing: str = ")"

    def source(self, depth: int = 1) -> str:
        def shown(value: object) -> str:
            return value.source(depth + 1) if isinstance(value, Call) else str(value)

        if isinstance(self.arguments, Mapping):
            items = [f"{name}={shown(value)}" for name, value in self.arguments.items()]
        else:
            items = list(map(shown, self.arguments))
        inline, indent = self.opening + ", ".join(items) + self.closing, "    " * depth
        if len(inline) + len(indent) <= _INLINE_WIDTH and "\n" not in inline:
            return inline
        return "\n".join(
            [self.opening, *(f"{indent}    {item}," for item in items), indent + self.closing]
        )


def call(function: str, **arguments: object) -> Call:
    return Call(f"{function}(", arguments)
