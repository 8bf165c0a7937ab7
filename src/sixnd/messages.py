"""Notes and errors as values, so that each front end can name inputs in its own way."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from string import Formatter
from typing import Any, Self

EXAMPLE = "example"


@dataclass(frozen=True)
class Mention:
    """An input or option that a message names, perhaps with a value for it."""

    name: str
    value: str = ""

    def __str__(self) -> str:
        if self.name == EXAMPLE:
            return f"\nFor example: {self.value}"
        return f"--{self.name.replace('_', '-')} {self.value}".rstrip()


class Message(str):
    """As a string, the command line's wording: `Message("{} needs {--seq-len}.", name)`.

    `{}` takes the next value, which stays text unless it is a Message or an error that has one.
    """

    parts: tuple[str | Mention, ...]

    def __new__(cls, template: str, *values: Any) -> Self:
        parts: list[str | Mention] = []
        remaining = iter(values)
        for text, field, form, _ in Formatter().parse(template):
            parts.append(text)
            if field:
                name, _, value = field.removeprefix("--").partition(" ")
                parts.append(Mention(name.replace("-", "_"), value))
            elif field is not None:
                parts += _parts_of(next(remaining), form or "")
        return cls._of(parts)

    @classmethod
    def _of(cls, parts: Iterable[str | Mention]) -> Self:
        listed = tuple(parts)
        message = super().__new__(cls, "".join(map(str, listed)))
        message.parts = listed
        return message

    def __add__(self, other: str) -> "Message":
        return Message("{}{}", self, other)

    def __radd__(self, other: str) -> "Message":
        return Message("{}{}", other, self)

    def __reduce__(self) -> tuple[Any, ...]:
        return Message._of, (self.parts,)


def flag(name: str, value: object = "") -> Message:
    if isinstance(value, bool):
        return flag(name if value else f"no_{name}")
    return Message._of([Mention(name, str(value))])


def example(command: str) -> Message:
    """A line that only the command line shows."""
    return flag(EXAMPLE, command)


def flags(names: Iterable[str], separator: str = ", ") -> Message:
    return joined(map(flag, names), separator)


def joined(texts: Iterable[str], separator: str = " ") -> Message:
    return Message._of([part for text in texts for part in (separator, *_parts_of(text))][1:])


def worded(
    message: object, mention: Callable[[Mention], str], text: Callable[[str], str] = str
) -> str:
    """A message, an error or plain text in a front end's own words."""
    parts = _parts_of(message)
    return "".join(mention(part) if isinstance(part, Mention) else text(part) for part in parts)


def _parts_of(value: Any, form: str = "") -> tuple[str | Mention, ...]:
    message = getattr(value, "message", value)
    return message.parts if isinstance(message, Message) else (format(value, form),)
