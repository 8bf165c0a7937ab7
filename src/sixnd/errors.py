"""The errors a user can meet. Each says what is wrong and what to do."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import SequenceMatcher, get_close_matches
from typing import Any

from sixnd.messages import Message, flag

_NEAR, _AS_NEAR = 0.7, 0.06  # in difflib's ratio


class SixndError(Exception):
    """Base of every error that is reported without a traceback."""

    exit_status = 1

    @property
    def message(self) -> str:
        message: str = self.args[0]
        return message


class InputError(SixndError, ValueError):
    """Bad input. `field` names the input at fault, so that a form can show it in place."""

    exit_status = 2

    def __init__(self, message: str, field: str | None = None) -> None:
        super().__init__(message)
        self.field = field


class InvalidValueError(InputError):
    """The value of one input is at fault. A form shows `reason` beside the field."""

    def __init__(self, reason: str, field: str) -> None:
        super().__init__(Message("{}: {}", flag(field), reason), field)
        self.reason = reason


class NoPlanError(SixndError):
    """Valid input for which no plan exists. `nearest` is the closest result that does."""

    exit_status = 3

    def __init__(self, message: str, nearest: Any = None) -> None:
        super().__init__(message)
        self.nearest = nearest


@contextmanager
def for_input(field: str) -> Iterator[None]:
    """An InputError that names no input is taken to be about this one."""
    try:
        yield
    except InputError as error:
        error.field = error.field or field
        raise


@contextmanager
def within(place: object) -> Iterator[None]:
    """Start an error's message with where it arose: a file, a phase, a key."""
    try:
        yield
    except SixndError as error:
        error.args = (Message("{}: {}", place, error),)
        raise


def quoted(text: object, limit: int = 60) -> str:
    """A user's text for a message: cut short, with control characters made visible."""
    shown = str(text)
    return repr(shown if len(shown) <= limit else shown[:limit] + "...")


def printable(text: str) -> str:
    """A user's text with a space for each character that could break a line or hide."""
    return "".join(character if character.isprintable() else " " for character in text)


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence, with a leading space, that names the nearest matches; empty if none is near."""
    typed = name[:100].lower()
    likeness = {
        each: SequenceMatcher(None, typed, each).ratio()
        for each in get_close_matches(typed, list(known), n=3, cutoff=_NEAR)
    }
    matches = [each for each in likeness if likeness[each] >= max(likeness.values()) - _AS_NEAR]
    return f" Did you mean {' or '.join(matches)}?" if matches else ""
