"""What one program wrote into one file, split into launches."""

from collections.abc import Hashable
from typing import Any

from sixnd.measurements import faults
from sixnd.measurements.faults import Fault, fault_in
from sixnd.measurements.launch import Launch, Window, paused
from sixnd.measurements.source import Unread
from sixnd.measurements.text import Rules

MAX_LAUNCHES_APART = 100  # older ones are joined, so that memory stays bounded
MAX_FAULTS = 100
RANKS_APART_S = 60  # at most, when they print the same step
LINES_BEHIND = 3  # unsourced: how far a rank can lag, where no clock tells that from a restart
LINES_AFTER_A_FAULT = 2  # buffered output can follow the fault that ended a launch
SEVERAL_RUNS = "The log holds more than one run; only the last is reported."


class Trace:
    """The base of each reader of training progress. A subclass reports what its lines say."""

    program = ""
    family = ""  # of the readers that find steps in a file, only a family's first counts
    inside = ""  # a family whose lines are the better ones where both appear
    is_log = True  # not an export, which may be given beside the log of the same run
    dated = True
    numbered = True  # its steps are the run's optimizer steps
    partial_timer = False  # its own timer may miss work that every step does
    is_guess = False  # its lines could be any program's

    def __init__(self) -> None:
        self.file = ""
        self.label: str | None = None  # tells apart the runs of one file
        self.notes: list[str] = []
        self.launches = [Launch(dated=self.dated)]
        self.faults: dict[Hashable, Fault] = {}  # the first report of each incident
        self.unread = Unread()
        self._lines_since_fault = 0

    def rules(self) -> Rules:
        return dict.fromkeys(faults.MARKS, self.read_fault)

    def read_tail(self, line: str) -> None:
        """A last line without its end serves only where a pattern proves its own."""
        self.read_fault(line)

    def close(self) -> None:
        """Called after the last line."""

    @property
    def launch(self) -> Launch:
        return self.launches[-1]

    @property
    def windows(self) -> int:
        return sum(launch.counts["steps_logged"] for launch in self.launches)

    @property
    def has_facts(self) -> bool:
        return any(launch.announced or launch.peaks for launch in self.launches)

    def starting(self, clock_s: float | None = None, *, anew: bool = False) -> Launch:
        """The launch that a start-up line belongs to: a new one if this one has run.

        `anew` is for a line that only one rank prints, once, before all others.
        """
        launch = self.launch
        late_rank = clock_s and launch.first and clock_s <= (launch.first.clock_s or 0)
        if late_rank and clock_s and clock_s >= (launch.started_s or 0) - 60:
            return launch
        if launch.last or (launch.announced and (launch.fault or anew)):
            launch = self._open()
        launch.announced, launch.fault = True, None
        if launch.started_s is None:
            launch.started_s = clock_s
        return launch

    def record(self, window: Window) -> bool:
        """Add a progress line. False if it only repeats what another rank printed."""
        launch = self.launch
        if launch.last:
            if self._echoes(window):
                return False
            if self._breaks(launch.last, window):
                launch = self._open()
        if launch.fault:
            self._lines_since_fault += 1
            if not launch.last or self._lines_since_fault > LINES_AFTER_A_FAULT:
                launch.fault = None
        if self.partial_timer:
            launch.facts["partial_timer"] = True
        launch.add(window)
        return True

    def learn(self, **facts: Any) -> None:
        self.launch.facts.update({name: fact for name, fact in facts.items() if fact is not None})

    def average(self, name: str, rate: float | None) -> None:
        if rate:
            self.launch.averages[name] = rate

    def peak(self, name: str, value: float | None) -> None:
        if value and value > self.launch.peaks.get(name, 0):
            self.launch.peaks[name] = value

    def stall(self, name: str, seconds: float | None) -> None:
        if seconds:
            self.launch.stalls[name].add(seconds)

    def read_fault(self, line: str) -> None:
        if fault := fault_in(line):
            self.launch.note_fault(fault)
            self._lines_since_fault = 0
            kinds = (known.description for known in self.faults.values())
            if len(self.faults) < MAX_FAULTS or fault.description not in kinds:
                self.faults.setdefault(fault.incident, fault)

    def _echoes(self, window: Window) -> bool:
        first, last = self.launch.first, self.launch.last
        assert first and last
        if window.total_steps != last.total_steps or window.step > last.step:
            return False
        if window.clock_s is None or last.clock_s is None:
            may_lag = self.is_log and not (self.launch.fault or self.launch.exited)
            lag = LINES_BEHIND * (self.launch.interval or 0) * may_lag
            return window.step >= max(first.step, last.step - lag)
        if not self.dated:
            return window.step == last.step and window.clock_s > last.clock_s - RANKS_APART_S
        if window.step == last.step:
            return window.clock_s - last.clock_s < RANKS_APART_S
        earliest_s = (first.clock_s or 0) - RANKS_APART_S
        return window.step >= first.step and earliest_s <= window.clock_s <= last.clock_s

    def _breaks(self, last: Window, window: Window) -> bool:
        """Whether a new launch wrote this line, though no start-up line said so."""
        if window.step <= last.step or window.total_steps != last.total_steps:
            return True
        if not self.dated and window.clock_s is not None and window.clock_s < (last.clock_s or 0):
            return True
        fault = self.launch.fault
        stopped = self.launch.exited or (fault is not None and fault.is_final)
        if window.clock_s is None:
            return stopped
        return (stopped or fault is not None) and paused(self.launch, window)

    def _open(self) -> Launch:
        if len(self.launches) >= 2 * MAX_LAUNCHES_APART:
            self.keep_last_run()
            while len(self.launches) > MAX_LAUNCHES_APART:
                self.launches[0].join(self.launches.pop(1))
        self.launches.append(Launch(dated=self.dated))
        return self.launch

    def keep_last_run(self) -> None:
        """Drop the launches of other runs that were written to the same file before."""
        start, described, stepped = 0, self.launches[0], self.launches[0]
        for index, launch in enumerate(self.launches):
            if not (launch.continues(described) and launch.continues(stepped)):
                start, described, stepped = index, launch, launch
            described = launch if launch.facts.keys() & {"shape", "params"} else described
            stepped = launch if launch.last else stepped
        del self.launches[:start]
        if start and SEVERAL_RUNS not in self.notes:
            self.notes.append(SEVERAL_RUNS)
