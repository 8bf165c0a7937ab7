"""Limits on the work of one request to the server. Anywhere else there are none."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from sixnd.errors import SixndError

_ADVICE = "Ask for less at once, or use the command line, which has no such limit."


class OverAllowanceError(SixndError):
    """Not an InputError, which a sweep would note against one point before it went on."""

    exit_status = 2


@dataclass
class Allowance:
    cpu_seconds: float
    layouts: int  # held at once by one search; memory grows with them
    text_bytes: int  # read from logs, once they are unpacked
    abandoned: threading.Event = field(default_factory=threading.Event)
    _bytes_read: int = 0
    _cpu_at_start: dict[int, float] = field(default_factory=dict)  # by thread

    def spend(self, layouts: int, text_bytes: int) -> None:
        now = time.thread_time()
        self._bytes_read += text_bytes
        if self.abandoned.is_set():
            raise OverAllowanceError("the request was abandoned.")
        if layouts > self.layouts:
            excess = f"a search of {layouts:,} layouts", f"{self.layouts:,}"
        elif self._bytes_read > self.text_bytes:
            excess = "the unpacked text", f"{self.text_bytes / 1e6:g} MB"
        elif now - self._cpu_at_start.setdefault(threading.get_ident(), now) > self.cpu_seconds:
            excess = "the work", f"{self.cpu_seconds:g} s for one request"
        else:
            return
        raise OverAllowanceError(
            "{} is above this server's limit of {}. ".format(*excess) + _ADVICE
        )


_ALLOWANCE = ContextVar[Allowance | None]("allowance", default=None)


@contextmanager
def limited_to(allowance: Allowance) -> Iterator[None]:
    token = _ALLOWANCE.set(allowance)
    try:
        yield
    finally:
        _ALLOWANCE.reset(token)


def spend(*, layouts: int = 0, text_bytes: int = 0) -> None:
    """Called before each piece of long work. Raises if the request may not go on."""
    if allowance := _ALLOWANCE.get():
        allowance.spend(layouts, text_bytes)
