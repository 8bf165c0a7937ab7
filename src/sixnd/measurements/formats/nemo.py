"""NeMo 2's progress printer, and NeMo 1's progress bar."""

import re
from dataclasses import replace

from sixnd.measurements.launch import Window
from sixnd.measurements.speed import ratio
from sixnd.measurements.text import NUMBER, WHOLE, Rules, duration_s, last_match, positive, whole
from sixnd.measurements.trace import Trace
from sixnd.units import GIB

_ITERATION = re.compile(rf"Training epoch \d{{1,9}}, iteration ({WHOLE})/({WHOLE}) ")
_FIELD = re.compile(rf"\| ([^|:]{{1,60}}): ({NUMBER})(?= \||\s*$)")
_BAR = re.compile(
    rf"Epoch (\d{{1,6}}):[ :]{{1,6}}\d{{1,3}}%\|[^|]{{0,300}}\| ({WHOLE})/({WHOLE}) "
    r"\[([\d:]{5,12})<([^\[\]]{0,2000})\]"
)
_TIMING = re.compile(rf"train_step_timing(?: in s)?=({NUMBER})(?:,|$)")
_PACE = re.compile(rf" ({NUMBER})(s/it|it/s)")


class Nemo2(Trace):
    program = "NeMo 2"
    family = "nemo"

    def rules(self) -> Rules:
        return {**super().rules(), "Training epoch ": self._iteration}

    def _iteration(self, line: str) -> None:
        if not (head := last_match(_ITERATION, line)):
            self.unread.add(line)
            return
        fields = dict(_FIELD.findall(line, head.end()))
        counts = {name: text for name, text in fields.items() if text.isdecimal()}  # not rounded
        self.record(
            Window(
                step=(whole(counts.get("global_step", head[1])) or 0) + 1,
                rates={"step_time_s": positive(fields.get("train_step_timing in s"))},
                total_steps=int(head[2]) + 1,
                batch=whole(fields.get("global_batch_size")),
                samples=whole(counts.get("consumed_samples")),
            )
        )
        for kind in ("reserved", "allocated"):
            self.peak(f"peak_{kind}_gib", ratio(positive(fields.get(f"max_memory_{kind}")), GIB))
        # The rate is refreshed once a window, and a run's first includes the start-up.
        tflops, launch = positive(fields.get("TFLOPS_per_GPU")), self.launch
        if tflops and launch.first and launch.first.step == 1:
            launch.facts.setdefault("start_up_tflops", tflops)
        if tflops != launch.facts.get("start_up_tflops"):
            self.average("tflops_per_gpu", tflops)


class Nemo1(Trace):
    """Each count is drawn first with the values of the step before, then with its own."""

    program = "NeMo 1"
    family = "nemo"
    dated = False
    partial_timer = True

    def __init__(self) -> None:
        super().__init__()
        self._drawn: Window | None = None
        self._values = ""

    def rules(self) -> Rules:
        return {**super().rules(), "%|": self._bar}

    def read_fault(self, line: str) -> None:
        self.close()
        super().read_fault(line)

    def close(self) -> None:
        if self._drawn:
            self.record(self._drawn)
        self._drawn = None

    def _bar(self, line: str) -> None:
        if not (bar := "Epoch " in line and last_match(_BAR, line)):
            return
        epoch, count, total, elapsed, rest = bar.groups()
        if timing := _TIMING.search(rest):
            step_time_s = positive(timing[1])
        elif pace := _PACE.search(rest):
            step_time_s = positive(pace[1]) if pace[2] == "s/it" else ratio(1, positive(pace[1]))
        else:
            return
        window = Window(
            step=int(epoch) * int(total) + int(count),
            rates={"step_time_s": step_time_s},
            clock_s=duration_s(elapsed),
            total_steps=int(total) if epoch == "0" else None,
        )
        drawn, values = self._drawn, rest.partition("loss=")[2]
        if drawn and drawn.step != window.step:
            self.close()
        elif drawn and values != self._values and not self.launch.last:
            self.record(replace(drawn, step=drawn.step - 1, clock_s=None))
        self._drawn, self._values = window, values
