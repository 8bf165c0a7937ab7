"""One launch of a training program, summed up as its lines go by, and launches joined in a run."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

from sixnd.measurements.faults import Fault
from sixnd.measurements.pace import Pace
from sixnd.measurements.sample import Sample
from sixnd.measurements.speed import product, ratio, speed_of

MAX_ENDINGS = 100
IDENTITY = ("params", "old_timer")  # when one of these changes, it is another run
# When one of these changes, earlier speeds no longer describe the run.
SETUP = (
    *("gpus", "gpu_name", "seq_len", "global_batch", "tokens_per_step", "micro_batch", "precision"),
    *("tp", "pp", "vp", "cp", "ep", "zero", "recompute"),
)


@dataclass(slots=True)
class Window:
    """One progress line: the state after `step`, and `rates` since the line before."""

    step: int
    rates: dict[str, float | None] = field(default_factory=dict)
    clock_s: float | None = None
    total_steps: int | None = None
    batch: int | None = None
    samples: int | None = None
    tokens: int | None = None
    unsteady: bool = False  # it holds the start-up, or a stall of unknown length
    stalled_s: float = 0.0  # known to have gone to evaluation since the line before


@dataclass(frozen=True)
class End:
    """How a launch ended. `lost_steps` is known once the next one resumes."""

    launch: int | None
    last_step: int | None
    lost_steps: int | None
    fault: Fault | None


@dataclass(eq=False)
class Launch:
    """After `join`, it stands for several launches in a row."""

    dated: bool = True  # otherwise each launch's clock starts anew
    announced: bool = False  # its start is in the log
    started_s: float | None = None
    resumed_from: int | None = None
    facts: dict[str, Any] = field(default_factory=dict)
    peaks: dict[str, float] = field(default_factory=dict)
    counts: Counter[str] = field(default_factory=Counter)
    stalls: defaultdict[str, Sample] = field(default_factory=lambda: defaultdict(Sample))

    first: Window | None = None  # the first with a clock, if any has one
    last: Window | None = None
    interval: int | None = None  # the fewest steps between two lines
    steady: Pace = field(default_factory=Pace)
    steady_batch: int | None = None
    averages: dict[str, float] = field(default_factory=dict)  # rates whose last value is the best
    earlier_steps: int = 0  # those made at another batch or setup than `steady`
    earlier_s: float = 0.0

    set_back_to: int | None = None  # by a later launch that has logged no step
    fault: Fault | None = None
    exited: bool = False  # of its own accord
    is_starting: bool = True  # the latest launch has logged no step
    ends: list[End] = field(default_factory=list)
    launches: int = 1
    earlier_running_s: float = 0.0
    resized_s: float = 0.0  # what turns elapsed time into time at the latest GPU count
    own_start_s: float | None = None

    @property
    def rates(self) -> dict[str, float]:
        return self.averages | self.steady.rates

    @property
    def settings(self) -> dict[str, Any]:
        """The facts, with the batch that the steady windows ran at."""
        batch = self.steady_batch or (self.last.batch if self.last else None)
        return self.facts | ({"global_batch": batch} if batch else {})

    @property
    def step_time_s(self) -> float | None:
        return speed_of(self.rates, self.settings).step_time_s

    @property
    def ended_s(self) -> float | None:
        clocks = [
            event.clock_s for event in (self.last, self.fault if self.dated else None) if event
        ]
        return max(filter(None, clocks), default=self.started_s)

    @property
    def running_s(self) -> float:
        """Time inside launches, as far as the clock shows it."""
        start = self.started_s if self.own_start_s is None else self.own_start_s
        end = self.ended_s
        return self.earlier_running_s + (max(0, end - start) if start is not None and end else 0)

    def add(self, window: Window) -> None:
        before, self.last = self.last, window
        self.counts["steps_logged"] += 1
        self.is_starting = False
        if self.first is None or (self.first.clock_s is None and window.clock_s is not None):
            self.first = window
            if self.started_s is None:
                self.started_s = window.clock_s if self.dated else 0.0
        if before is None:
            return
        steps = window.step - before.step
        is_early = self.counts["steps_logged"] <= 3  # a launch's first line may be an extra one
        self.interval = steps if is_early else min(self.interval or steps, steps)
        ramping = window.batch and before.batch and window.batch != before.batch
        if ramping and (window.samples or 0) - (before.samples or 0) != product(
            steps, window.batch
        ):
            self._set_aside(steps, window.rates.get("step_time_s"))
        elif not window.unsteady:
            self._add_steady(before, window, steps)

    def _add_steady(self, before: Window, window: Window, steps: int) -> None:
        if window.batch and window.batch != self.steady_batch:
            self._retire_steady(before.step)
            self.steady_batch = window.batch
        seconds = None
        if window.clock_s is not None and before.clock_s is not None:
            seconds = max(0, window.clock_s - before.clock_s - window.stalled_s)
        tokens = window.tokens - before.tokens if window.tokens and before.tokens else 0
        self.steady.advance(steps, seconds, tokens)
        self.steady.add(window.rates)

    def _set_aside(self, steps: int, step_time_s: float | None) -> None:
        if step_time_s:
            self.earlier_steps += steps
            self.earlier_s += steps * step_time_s

    def _retire_steady(self, at_step: int) -> None:
        if self.first and self.steady.windows:
            self._set_aside(at_step - self.first.step - self.earlier_steps, self.step_time_s)
        self.steady = Pace()

    def finish(self) -> None:
        """The program says that the whole run is done, and not just this launch."""
        self.exited = self.facts["is_finished"] = True

    def note_fault(self, fault: Fault) -> None:
        is_teardown = self.exited and fault.cause == "crash"
        if fault.explains(self.fault) and not is_teardown:
            self.fault = fault

    def overlay(self, other: "Launch") -> None:
        """Add what another rank's or node's file says of this same launch."""
        has_dump = "shape" in other.facts
        self.facts = self.facts | other.facts if has_dump else other.facts | self.facts
        self.peaks = _largest(self.peaks, other.peaks)
        self.stalls = other.stalls | self.stalls
        self.exited |= other.exited
        if other.announced and not self.announced:
            self.announced, self.resumed_from = True, other.resumed_from
            self.started_s = other.started_s or self.started_s
        faults = filter(None, (self.fault, other.fault))
        self.fault = None
        for fault in sorted(faults, key=lambda fault: fault.clock_s or float("inf")):
            self.note_fault(fault)

    def continues(self, earlier: "Launch") -> bool:
        """Whether this is the same run: the same model, and no new schedule from step 0."""
        both = (self.facts, earlier.facts)
        if len({facts["shape"].outline for facts in both if "shape" in facts}) > 1:
            return False
        if any(len({facts[name] for facts in both if name in facts}) > 1 for name in IDENTITY):
            return False
        if not (self.first and earlier.last) or self.resumed_from:
            return True
        return self.first.total_steps == earlier.last.total_steps

    def follows_unbroken(self, earlier: "Launch") -> bool:
        """Whether this is just the next piece of a rotated log."""
        if self.announced or earlier.fault or earlier.exited or not (self.first and earlier.last):
            return False
        if not self.dated and (self.first.clock_s or 0) < (earlier.last.clock_s or 0):
            return False
        return self.first.step > earlier.last.step and not paused(earlier, self.first)

    def join(self, later: "Launch") -> None:
        """Become this launch followed by `later`."""
        if later.follows_unbroken(self):
            later.started_s = self.ended_s
        else:
            self._end_before(later)
        own_end_s = later.started_s or self.ended_s
        share = ratio(self.facts.get("gpus"), later.facts.get("gpus"))
        if later.last and share and own_end_s and self.started_s:
            held_s = own_end_s - self.started_s
            self.resized_s = (held_s + self.resized_s) * share - held_s
        self.earlier_running_s = self.running_s + later.earlier_running_s
        if later.last or not self.last:
            self._take_progress(later)
        # A launch that logged no time adds none.
        self.own_start_s = later.own_start_s or later.started_s
        self.own_start_s = float("inf") if self.own_start_s is None else self.own_start_s
        self.started_s = later.started_s if self.started_s is None else self.started_s
        self.fault, self.exited, self.is_starting = later.fault, later.exited, later.is_starting
        self.counts += later.counts
        for name, sample in later.stalls.items():
            self.stalls[name].absorb(sample)

    def _resumed_from(self, later: "Launch") -> int:
        """Where no line says, the last step before the later launch's first that was due a line."""
        if later.resumed_from is not None or not later.first:
            return later.resumed_from or 0
        step, interval = later.first.step - 1, self.interval or later.interval or 1
        return max(0, step - (step - (self.last or later.first).step) % interval)

    def _end_before(self, later: "Launch") -> None:
        lost = None
        if self.last and (later.first or later.resumed_from is not None):
            reached = self.last.step if self.set_back_to is None else self.set_back_to
            lost = max(0, reached - self._resumed_from(later))
            self.set_back_to = None if later.first else reached - lost
            self.counts["repeated_steps"] += lost
        planned = self.exited or (self.fault.is_planned if self.fault else not lost)
        self.counts["failures"] += not planned
        ending = End(self.launches, self.last.step if self.last else None, lost, self.fault)
        renumbered = [
            End((end.launch or 0) + self.launches, end.last_step, end.lost_steps, end.fault)
            for end in later.ends
        ]
        self.ends = [*self.ends, ending, *renumbered][-MAX_ENDINGS:]
        self.launches += later.launches

    def _take_progress(self, later: "Launch") -> None:
        if self._is_like(later):
            self.steady.absorb(later.steady)
            self.peaks = _largest(self.peaks, later.peaks)
        else:
            self._retire_steady(self._resumed_from(later))
            self.steady, self.steady_batch, self.peaks = later.steady, None, later.peaks
            self.averages = {}
        self.averages |= later.averages
        self.steady_batch = later.steady_batch or self.steady_batch
        self.earlier_steps += later.earlier_steps
        self.earlier_s += later.earlier_s
        if "seq_len" in later.facts:  # it describes its own setup
            self.facts = {name: self.facts[name] for name in self.facts.keys() - set(SETUP)}
        self.facts |= later.facts
        self.first, self.last = self.first or later.first, later.last
        self.interval = later.interval or self.interval

    def _is_like(self, later: "Launch") -> bool:
        """Whether both had one setup and one speed, so that their windows can be pooled."""
        before, after = self.settings, later.settings
        if any(before[name] != after[name] for name in SETUP if name in before and name in after):
            return False
        return self.steady.is_like(later.steady)


def paused(launch: Launch, window: Window) -> bool:
    """Whether far more time passed before `window` than its steps account for."""
    last = launch.last
    if not last or last.clock_s is None or window.clock_s is None:
        return False
    step_time_s = launch.steady.rough_step_time_s or last.rates.get("step_time_s") or 0
    expected_s = (window.step - last.step) * step_time_s
    return window.clock_s - last.clock_s > 2 * expected_s + 30


def _largest(one: dict[str, float], other: dict[str, float]) -> dict[str, float]:
    return {name: max(one.get(name, 0), other.get(name, 0)) for name in one | other}
