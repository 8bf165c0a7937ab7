"""The Hugging Face Trainer's console. Its bar has the steps and the time, and no label."""

import re
from dataclasses import dataclass
from typing import Any

from sixnd.measurements.declared import Values, derive, start_rules
from sixnd.measurements.formats.declarations import LAUNCH_TOKENS, TRAINER
from sixnd.measurements.launch import Launch, Window
from sixnd.measurements.speed import product, ratio
from sixnd.measurements.text import NUMBER, TIMESTAMP, WHOLE, Rules, clock_in, duration_s, whole
from sixnd.measurements.trace import Trace

MAX_BARS = 50

# Where the terminal has no width, as in Colab, only the percentage and the count are drawn.
BAR_MARKS = (TRAINER.mark, *(f"% {digit}" for digit in range(1, 10)))
_BAR = re.compile(
    rf"%(?:\|[^|]{{0,300}}\|)? {{0,9}}({WHOLE})/({WHOLE}) \[([\d:]{{5,12}})<[^,\]]{{1,20}},"
    r" {0,9}[\d.?]{1,12}(?:s/it|it/s)[^\]]{0,1000}\]"
)
# A launcher's tag ends in a bracket, or is one word with a number in it.
_TAGS = re.compile(rf"(?:\s|\[[^\]]{{0,80}}\](?:<std\w+>)?:?|{TIMESTAMP}\S*|[\w.-]*\d[\w.-]*:)*+")
_FIELD = re.compile(rf"'(\w{{1,40}})': '?({NUMBER})'?[,}}]")


def _is_unlabelled(before: str) -> bool:
    """Of the text up to a bar's percent sign. A label ends in a colon, as some tags do."""
    label = before[-300:].rstrip("0123456789").rstrip().removesuffix("Train:")  # ms-swift's
    return not label.endswith(":") or bool(_TAGS.fullmatch(label))


def _start_of(launch: Launch, first: Window) -> int:
    """The step that a launch began at. Its bar may skip short steps, and the log lack its start."""
    if launch.announced:
        return min(launch.resumed_from or 0, first.step - 1)
    step_time_s = launch.steady.rough_step_time_s
    return max(0, first.step - max(1, round(ratio(first.clock_s, step_time_s) or 1)))


@dataclass
class _Evidence:
    """That a bar counts the training steps. Evaluation and other loops draw bars just like it."""

    is_announced: bool = False
    is_nested: bool = False  # another went on after it
    is_evaluation: bool = False  # it took as long as one that was reported after it
    last_loss: int = 0  # the number of the last loss that was printed under it


class _Bar(Trace):
    """The bars with one total."""

    def __init__(self, *, dated: bool) -> None:
        self.dated = dated
        super().__init__()
        self.evidence = _Evidence()
        self.origin_s = 0.0  # where the bar's own clock starts
        self.elapsed_s = 0.0
        self.before_reset: tuple[float, float] | None = None  # those two

    def draw(self, step: int, total: int, elapsed_s: float, *, interrupted: bool) -> bool:
        if elapsed_s < self.elapsed_s - 1:  # a launch that was not announced
            self.before_reset = self.origin_s, self.elapsed_s
            if self.dated:
                self.origin_s = self.starting(self.origin_s + self.elapsed_s + 1).started_s or 0
        self.elapsed_s = elapsed_s
        clock_s = self.origin_s + elapsed_s
        last = self.launch.last
        if self.dated and last and last.step == step:  # drawn again, after an evaluation
            return False
        return self.record(Window(step, clock_s=clock_s, total_steps=total, unsteady=interrupted))

    def evaluated(self, seconds: float) -> None:
        """Set the last bar aside if it is that of an evaluation which took this long."""
        last, seen = self.launch.last, self.evidence
        is_full = last and last.step == last.total_steps
        if not (is_full and abs(self.elapsed_s - seconds) <= 2 + 0.2 * seconds):
            return
        seen.is_evaluation = not (seen.is_announced or seen.last_loss)
        if not seen.is_evaluation and self.before_reset and self.launches[1:]:
            self.launches.pop()  # it has as many batches as the training has steps
            (self.origin_s, self.elapsed_s), self.before_reset = self.before_reset, None

    @property
    def rank(self) -> tuple[Any, ...]:
        seen = self.evidence
        return seen.is_announced, not seen.is_nested, seen.last_loss, self.elapsed_s


class TrainerConsole(Trace):
    program, family, dated = TRAINER.program, TRAINER.family, False

    def __init__(self) -> None:
        super().__init__()
        self._bars: dict[int, _Bar] = {}
        self._advanced: _Bar | None = None  # the last that made a step
        self._announced: _Bar | None = None  # until its first step
        self._settings: Values = {}  # printed before the number of steps
        self._losses = 0
        self._summary: dict[str, float] = {}
        self._summed_up: Launch | None = None  # None if no bar came before the summary

    def rules(self) -> Rules:
        return {
            **super().rules(),
            **start_rules(TRAINER, self._start),
            **dict.fromkeys(BAR_MARKS, self._bars_in),
            "{'": self._dict,
        }

    def read_fault(self, line: str) -> None:
        for bar in self._bars.values():
            bar.read_fault(line)
        super().read_fault(line)

    def read_tail(self, line: str) -> None:
        self._bars_in(line)  # the bar being drawn never has a line end
        super().read_tail(line)

    def _bar(self, total: int, *, dated: bool = False) -> _Bar:
        if total not in self._bars and len(self._bars) >= MAX_BARS:
            del self._bars[min(self._bars, key=lambda each: self._bars[each].rank)]
        return self._bars.get(total) or self._bars.setdefault(total, _Bar(dated=dated))

    def _start(self, values: Values, line: str) -> None:
        self._settings |= values
        if total := values.get("total_steps"):
            clock_s = clock_in(line)
            for other in self._bars.values():
                other.evidence.is_announced = False
            bar = self._announced = self._bar(total, dated=bool(clock_s))
            bar.evidence.is_announced, bar.evidence.is_evaluation = True, False
            if bar.dated:
                bar.origin_s = (clock_s or bar.origin_s + bar.elapsed_s + 1) // 1
            bar.elapsed_s, bar.before_reset = 0, None
            bar.starting(bar.origin_s if bar.dated else None)
        if announced := self._announced:
            launch = announced.launch
            launch.resumed_from = self._settings.pop("resumed_from", launch.resumed_from)
            announced.learn(**{name: value or None for name, value in self._settings.items()})
            self._settings = {}

    def _bars_in(self, line: str) -> None:
        """A pasted log may have lost the returns between them."""
        at = 0
        for match in _BAR.finditer(line):
            label, at = line[at : match.start()], match.end()
            step, total, elapsed_s = int(match[1]), int(match[2]), duration_s(match[3])
            if _is_unlabelled(label) and 0 < step <= total and elapsed_s is not None:
                self._drawn(self._bar(total), step, total, elapsed_s)

    def _drawn(self, bar: _Bar, step: int, total: int, elapsed_s: float) -> None:
        other = self._advanced if self._advanced is not bar else None
        launch, has_run = bar.launch, bar.launch.last is not None
        if not bar.draw(step, total, elapsed_s, interrupted=other is not None):
            return
        if other and has_run and bar.launch is launch:
            other.evidence.is_nested = True
        self._advanced, bar.evidence.is_evaluation = bar, False
        if bar is self._announced:
            self._announced = None

    def _dict(self, line: str) -> None:
        """These go to standard output, and can reach the file long after their step."""
        if not any(name in line for name in ("'epoch': ", "'train_runtime': ")):
            return
        values = {name: float(text) for name, text in _FIELD.findall(line)}
        if "train_steps_per_second" in values:
            self._summary = values
            self._credit_summary()
        elif "eval_runtime" in values and (bar := self._advanced):
            bar.evaluated(values["eval_runtime"])
        elif "loss" in values:
            self._losses += 1
            if bar := self._advanced:
                bar.evidence.last_loss = self._losses
        self._add(self._likeliest() or self, values)

    def _credit_summary(self) -> None:
        """It tells which bar was the training's, even where the losses reach the file late."""
        runtime_s = self._summary.get("train_runtime", 0)
        steps = self._summary["train_steps_per_second"] * runtime_s
        for total, bar in self._bars.items():
            if abs(total - steps) <= 0.002 * total + 0.0005 * runtime_s:  # as they are rounded
                bar.evidence.last_loss = self._losses = self._losses + 1
        likeliest = self._likeliest()
        self._summed_up = likeliest.launch if likeliest else None

    def _likeliest(self) -> _Bar | None:
        bars = (bar for bar in self._bars.values() if not bar.evidence.is_evaluation)
        return max(bars, key=lambda bar: bar.rank, default=None)

    def _add(self, bar: Trace, values: dict[str, float]) -> None:
        bar.stall("evaluation_s", values.get("eval_runtime"))
        if values is self._summary:
            bar.launch.finish()
        first, last = bar.launch.first, bar.launch.last
        if last and (tokens := values.get("num_input_tokens_seen")):
            bar.average("tokens_per_step", tokens / last.step)
        elif first and last and "loss" in values and (tokens := values.get(LAUNCH_TOKENS)):
            bar.average("tokens_per_step", tokens / (last.step - _start_of(bar.launch, first)))

    def close(self) -> None:
        if bar := self._likeliest():
            self.launches, self.dated = bar.launches, bar.dated
            self.is_guess = not (bar.evidence.is_announced or self._losses or self._summary)
        self.learn(**{name: value for name, value in self._settings.items() if value})
        if self._summary and self._summed_up in (None, self.launch):
            self._read_summary()
        for launch in self.launches:
            derive(TRAINER, launch)
        if self.is_guess:
            self.learn(has_guessed_steps=True)
            self.notes.append(
                "The log has only bars without a label. The longest is taken to count the steps."
            )

    def _read_summary(self) -> None:
        """Its rates are those of the whole schedule over the last launch's time."""
        launch, summary = self.launch, self._summary
        runtime_s = summary.get("train_runtime")
        steps = launch.last.total_steps if launch.last else launch.facts.get("total_steps")
        samples = product(summary.get("train_samples_per_second"), runtime_s)
        if batch := whole(ratio(samples, steps)):
            launch.facts.setdefault("global_batch", batch)
        if self.windows or launch.resumed_from or not runtime_s:
            return
        self.numbered = bool(steps)  # the bar was turned off, or went to another file
        self.is_log = False
        evaluations = launch.stalls.get("evaluation_s")
        wall_s = ratio(runtime_s, steps) or ratio(1, summary["train_steps_per_second"])
        self.record(Window(steps or 1))
        self.learn(clock_holds_stalls=True, runtime_s=runtime_s)
        self.average("wall_step_time_s", wall_s)
        share = min(1, evaluations.total / runtime_s) if evaluations else 0
        self.average("step_time_s", product(wall_s, 1 - share))
