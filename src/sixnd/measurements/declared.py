"""Reads any program whose lines are declared as a `LineFormat`."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

from sixnd.measurements.launch import Launch, Window
from sixnd.measurements.stretches import Columns, Found, Stretches
from sixnd.measurements.templates import Template, template
from sixnd.measurements.text import (
    Reader,
    Rules,
    Stretch,
    clock_in,
    is_whole_record,
    last_match,
    positive,
    whole,
)
from sixnd.measurements.trace import Trace

# The names that a step's line can give, besides rates and `peak_*`.
_COUNTS = ("step", "total_steps", "batch", "samples", "tokens", "rounded_tokens", "skipped_steps")
_CLOCKS = ("time", "elapsed_s", "mean_steps_per_s")
_SPEEDS = {"step_time_s", "tokens_per_s", "tokens_per_s_per_gpu", "samples_per_s"}
_NO_RATES = {*_COUNTS, *_CLOCKS, "evaluation_s"}
_STAMPS = ("{time:time}", "[{time:compact_time}]")  # the second is Primus's
_ENOUGH_TOKENS_GAINED = 0.1  # of a count that is rounded to four digits

Values = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class LineFormat:
    """The texts are templates (see `templates`); marks are plain text."""

    program: str
    family: str = ""
    mark: str  # a line that has it is a step's, and counts as unread if it does not fit
    step: tuple[str, ...]  # the forms of the part that gives `step`
    fields: tuple[str, ...] = ()  # the other parts, in any order; any may be absent
    below: tuple[str, ...] = ()  # fields on lines of their own, under the step's
    # Start-up lines. In a group, the first part must be there, and the rest may be.
    starts: tuple[str | tuple[str, ...], ...] = ()
    end: str = ""  # marks the line that a finished run prints
    needs: str = ""  # a mark that a line must have to be read
    ignored: tuple[str, ...] = ()  # marks of lines that only look like a step's
    trains: str = ""  # a pattern; a line without it follows an evaluation
    unsteady: tuple[str, ...] = ()  # marks in or before a line whose time is not a steady one
    start_up_lines: int = 1
    first_step: int = 1
    dated: bool = True  # False where the clock is `elapsed_s`, since the launch
    is_log: bool = True
    partial_timer: bool = False
    facts: Mapping[str, Any] = field(default_factory=dict)
    # Facts that follow from a launch's other facts and rates, where it has those.
    derived: Mapping[str, Callable[[Values], Any]] = field(default_factory=dict)


def start_rules(form: LineFormat, read: Callable[[Values, str], None]) -> dict[str, Reader]:
    """Rules that call `read` with the values and the text of each start-up line."""
    by_mark: dict[str, list[Sequence[Template]]] = {}
    for start in form.starts:
        group = [template(text) for text in ((start,) if isinstance(start, str) else start)]
        by_mark.setdefault(group[0].mark, []).append(group)

    def reader(groups: list[Sequence[Template]], line: str) -> None:
        for group in groups:
            if group[0].pattern.search(line):
                values = _values(_found(group, line))
                read({name: _as_fact(value) for name, value in values.items()}, line)

    return {mark: partial(reader, groups) for mark, groups in by_mark.items()}


def derive(form: LineFormat, launch: Launch) -> None:
    first, last, known = launch.first, launch.last, launch.rates
    if first and last and first.tokens and last.tokens:
        gained = last.tokens - first.tokens
        if gained > _ENOUGH_TOKENS_GAINED * last.tokens:
            known["tokens_gained_per_step"] = gained / (last.step - first.step)
    for name, rule in form.derived.items():
        with suppress(KeyError, ZeroDivisionError):
            if name not in launch.settings and (fact := rule(known | launch.settings)):
                launch.facts[name] = fact
    launch.facts = {**form.facts, **launch.facts}


class Declared(Trace):
    def __init__(self, form: LineFormat) -> None:
        self.form, self.program, self.family = form, form.program, form.family or form.program
        self.dated, self.is_log, self.partial_timer = form.dated, form.is_log, form.partial_timer
        super().__init__()
        self._stretches = Stretches()
        self._open_step: Values | None = None  # whose lines below are still coming
        self._is_unsteady = False
        self._stalled_s = 0.0

    def rules(self) -> Rules:
        form = self.form
        return {
            **super().rules(),
            **start_rules(form, self._start),
            **dict.fromkeys(form.unsteady, self._unsteady),
            **{template(text).mark: self._below for text in form.below},
            **({form.end: self._end} if form.end else {}),
            form.mark: self._step,
        }

    @property
    def has_facts(self) -> bool:
        """One start-up line may be another program's."""
        usual = {*self.form.facts, "is_finished"}
        return any(len(launch.facts.keys() - usual) > 1 for launch in self.launches)

    def read_tail(self, line: str) -> None:
        if self.form.mark in line and is_whole_record(line):
            self._step(line)
        super().read_tail(line)

    def close(self) -> None:
        self._close_step()
        for launch in self.launches:
            derive(self.form, launch)

    def _start(self, values: Values, line: str) -> None:
        self._close_step()
        launch = self.starting(values.pop("time", None) or clock_in(line) if self.dated else None)
        launch.resumed_from = values.pop("resumed_from", launch.resumed_from)
        self.learn(**{name: value or None for name, value in values.items()})

    def _unsteady(self, _: str) -> None:
        self._is_unsteady = True

    def _end(self, _: str) -> None:
        self._close_step()
        self.launch.finish()

    def _step(self, line: str) -> Stretch | None:
        form = self.form
        if any(mark in line for mark in form.ignored):
            return None
        self._close_step()
        found = _step_parts(form, line)
        values = _values(found)
        if form.below and found:
            self._open_step = values
        elif not (found and _is_timed(values) and form.needs in line):
            self.unread.add(line)
        elif form.trains and not re.search(form.trains, line):
            self._evaluated(values)
        elif self.add_step(values) and not any(mark in line for mark in form.unsteady):
            return self._stretches.offer(line, found, self._add_stretch)
        return None

    def _below(self, line: str) -> None:
        if self._open_step is not None:
            found = _found(_templates(self.form.below), f"{line.rstrip()}\n")
            self._open_step = _values(found) | self._open_step  # a second is of a lost step

    def _close_step(self) -> None:
        values, self._open_step = self._open_step, None
        if values and values.keys() - {"step", "total_steps", "time"}:
            self.add_step(values)

    def _evaluated(self, values: Values) -> None:
        """The line comes after the evaluation, and as a rule repeats the step before it."""
        window, last = self._window(values), self.launch.last
        seconds = values.get("evaluation_s")
        if last and last.step == window.step and (window.clock_s or 0) >= (last.clock_s or 0):
            stalled_s = (window.clock_s or 0) - (last.clock_s or 0)
            seconds, self._stalled_s = seconds or stalled_s - self._stalled_s, stalled_s
            self._add_peaks(values)
        else:
            self._is_unsteady = True
            self.add_step(values)
        self.stall("evaluation_s", seconds)

    def add_step(self, values: Values) -> bool:
        """False if it only repeats what another rank printed."""
        window, logged = self._window(values), self.launch.counts["steps_logged"]
        window.unsteady = self._is_unsteady or logged < self.form.start_up_lines
        window.stalled_s = self._stalled_s
        is_new = self.record(window)
        if is_new:
            self._is_unsteady, self._stalled_s = False, 0.0
            window.tokens = window.tokens or whole(values.get("rounded_tokens"))
            if "skipped_steps" in values:
                self.launch.counts["skipped_steps"] += round(values["skipped_steps"])
        self._add_peaks(values)
        return is_new

    def _window(self, values: Values) -> Window:
        return Window(
            step=round(values["step"]) + 1 - self.form.first_step,
            rates={name: positive(values[name]) for name in values if _is_rate(name)},
            clock_s=self._clock(values),
            total_steps=whole(values.get("total_steps")),
            batch=whole(values.get("batch")),
            samples=whole(values.get("samples")),
            tokens=whole(values.get("tokens")),
        )

    def _clock(self, values: Values) -> Any:
        """Of one line, or of columns. A running mean gives the time since the launch."""
        if self.dated or "elapsed_s" in values:
            return values.get("time" if self.dated else "elapsed_s")
        return values["step"] / values["mean_steps_per_s"] // 1

    def _add_peaks(self, values: Values) -> None:
        for name in values:
            if name.startswith("peak_"):
                self.peak(name, values[name])

    def is_settled(self) -> bool:
        """Whether a further line like the last would do nothing but add to the steady rates."""
        return not (self.launch.fault or self.launch.exited)

    def _add_stretch(self, lines: Columns) -> int:
        """Add at once the leading lines that go on steadily, and return their number.

        The first is the line that was read last. The last is added as any line is.
        """
        launch = self.launch
        if not self.is_settled() or launch.counts["steps_logged"] <= 3:
            return 0
        columns, kept = lines.without_echoes(self._clock(lines.values))
        clocks = self._clock(columns.values)
        count = columns.steady_rows(launch, clocks)
        if count > 1:
            before_last = columns.row(count - 1)
            rates = {name: columns.values[name][1:count] for name in before_last if _is_rate(name)}
            for name, column in rates.items():
                launch.steady.samples[name].extend(column)
            launch.steady.advance_all(*columns.gains(count, clocks))
            launch.last = self._window(before_last)
            launch.counts["steps_logged"] += count - 1
            if "skipped_steps" in before_last:
                skipped = columns.values["skipped_steps"][1:count].sum()
                launch.counts["skipped_steps"] += round(skipped)
        if count:
            peaks = (name for name in lines.values if name.startswith("peak_"))
            self._add_peaks(
                {name: float(lines.values[name][: kept[count]].max()) for name in peaks}
            )
            self.add_step(columns.row(count))
        return int(kept[count])


@cache
def _is_rate(name: str) -> bool:
    return name not in _NO_RATES and not name.startswith("peak_")


def _is_timed(values: Values) -> bool:
    timings = values.keys() & {*_SPEEDS, "mean_steps_per_s"}
    return "elapsed_s" in values or any(positive(values[name]) for name in timings)


def _as_fact(value: Any) -> Any:
    return round(value) if isinstance(value, float) else value


@cache
def _templates(texts: tuple[str, ...]) -> tuple[Template, ...]:
    return tuple(map(template, texts))


def _found(templates: Iterable[Template], line: str, start: int = 0) -> list[Found]:
    return [
        (each, match)
        for each in templates
        if each.mark in line and (match := each.pattern.search(line, start))
    ]


def _values(found: Sequence[Found]) -> Values:
    """Of two parts that give one name, the first."""
    return {
        figure.name: value
        for each, match in reversed(found)
        for group, figure in enumerate(each.figures, 1)
        if (value := figure.read(match[group])) is not None
    }


def _step_parts(form: LineFormat, line: str) -> list[Found]:
    """The step's own part, its fields and its time. Empty if the line has no step."""
    for head in _templates(form.step):
        if matches := list(head.pattern.finditer(line)):
            # An earlier match is the start of a line that was cut, with this one written after it.
            start = matches[-1].start() if matches[1:] else 0
            found = [(head, matches[-1]), *_found(_templates(form.fields), line, start)]
            for stamp in _templates(_STAMPS) if form.dated else ():
                if time := last_match(stamp.pattern, line[: matches[-1].start()]):
                    return [*found, (stamp, time)]
            return found
    return []
