"""Steps and times as a CSV, for any program whose log is not known."""

import re
from itertools import chain, islice, pairwise

from sixnd.errors import quoted
from sixnd.measurements.formats.dashboards import Export, step_in
from sixnd.measurements.launch import Window
from sixnd.measurements.rows import header_in, number, rows
from sixnd.measurements.source import Source
from sixnd.measurements.text import clock_s, duration_s, whole
from sixnd.measurements.trace import Trace
from sixnd.tables import Column, Row

HOW_TO = (
    "For any other log, give its steps and times as a CSV:\n"
    "step,elapsed_s\n100,412.5\n200,801.3\n"
    "In place of elapsed_s, a column may be time (2026-03-01 09:30:00) or step_time_s."
)
ROWS_THAT_SHOW_THE_KIND = 50

_TIMES = (
    *("elapsed_s", "elapsed", "elapsed_time", "elapsed_seconds", "timestamp", "wall_time"),
    *("step_time_s", "step_time", "time", "time_s", "seconds"),
)
_STEPS = ("step", "steps", "iteration", "iter", "global_step")


def _cell(names: tuple[str, ...]) -> str:
    spelled = "|".join(name.replace("_", "[ _]?") for name in names)
    return rf"(?=(?:.{{0,2000}}[,;\t|])?\W{{0,3}}({spelled})(?: \(s\))?\W{{0,3}}(?:[,;\t|]|$))"


_HEADER = re.compile(f"^{_cell(_STEPS)}{_cell(_TIMES)}", re.IGNORECASE)
_COLUMNS = (
    Column("step", _STEPS[1:]),
    Column(_TIMES[0], _TIMES[1:]),
    Column("tokens", required=False),
)
_UNIX_TIMES_FROM_S = 1e9
_SERIAL_DATES = (40_000, 55_000)  # 2009 to 2050
_WRITE_IT = "Write it like 2026-03-01 09:30:00, or give seconds in a column named elapsed_s."


def step_table(source: Source) -> list[Trace] | None:
    if not (header := header_in(source.head, _HEADER)):
        return None
    table = rows(source, header, _COLUMNS, is_whole=not source.is_growing)  # it may be typed
    first = list(islice(table, ROWS_THAT_SHOW_THE_KIND))
    if not first:
        return None
    title = first[0].table.header(_TIMES[0])
    times = [time for time in map(_seconds, first) if time is not None]
    dated = max(times, default=0) > _UNIX_TIMES_FROM_S
    is_clock = dated or "elapsed" in title.lower()
    trace = Export("CSV", dated=dated)
    if not (is_clock or "step" in title.lower()):
        if times and min(times) > _SERIAL_DATES[0] and max(times) < _SERIAL_DATES[1]:
            raise first[0].error(_TIMES[0], f"these may be a spreadsheet's days. {_WRITE_IT}")
        is_clock = (
            all(earlier <= later for earlier, later in pairwise(times)) and len(set(times)) > 1
        )
        meaning = "the seconds since the launch" if is_clock else "the seconds of one step"
        trace.notes.append(
            f"{source.name}: its times are taken as {meaning}. "
            "To say which, name the column elapsed_s or step_time_s."
        )
    for row in chain(first, table):
        step, seconds = step_in(row, "step"), _seconds(row)
        if step is None or seconds is None or (dated and not 1 < seconds / _UNIX_TIMES_FROM_S < 7):
            trace.unread.add(",".join(row.cells))
            continue
        rates, clock = ({}, seconds) if is_clock else ({"step_time_s": seconds}, None)
        trace.record(Window(step, dict(rates), clock, tokens=whole(number(row, "tokens"))))
    return [trace]


def _seconds(row: Row) -> float | None:
    text = row.text(_TIMES[0])
    if ":" in text:
        if (parsed := clock_s(text) or duration_s(text)) is None:
            raise row.error(_TIMES[0], f"cannot read {quoted(text)}. {_WRITE_IT}")
        return parsed
    seconds = 0.0 if text in ("0", "0.0") else number(row, _TIMES[0])
    return seconds / 1000 if seconds and seconds > 1000 * _UNIX_TIMES_FROM_S else seconds
