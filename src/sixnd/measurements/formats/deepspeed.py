"""DeepSpeed: its `step=` lines count the steps, and its timer or pipeline engine gives the rate."""

import re

from sixnd.measurements.launch import Window
from sixnd.measurements.speed import product
from sixnd.measurements.text import NUMBER, WHOLE, Rules, clock_in, last_match, positive, whole
from sixnd.measurements.trace import Trace
from sixnd.messages import Message

_ROW = re.compile(r"  ((\w{1,40}) \.{0,40}) (\w{1,15})\s*$")
_MEGATRON_ROW_WIDTH = 49  # of the name and its dots; Megatron-LM has a `world_size` row too
_PROGRESS = re.compile(rf" step=({WHOLE}), skipped=({WHOLE}),")
_TIMER = re.compile(rf"/(global_step=)?({WHOLE}), (?=(?:RunningAvg)?SamplesPerSec=)")
_FIELD = re.compile(rf" (CurrSamplesPerSec|SamplesPerSec|MaxMemAllocated)=({NUMBER})(?:GB|,|\s*$)")
_PIPELINE = re.compile(
    rf"steps: ({WHOLE}) loss: \S{{1,20}} iter time \(s\): ({NUMBER}) samples/sec: ({NUMBER})\s*$"
)
_SIZES = {
    "train_batch_size": "global_batch",
    "train_micro_batch_size_per_gpu": "micro_batch",
    "gradient_accumulation_steps": "accumulation",
    "world_size": "gpus",
}
_LOW_RATE_SHARE = 0.75  # accumulation over two micro-batches or more gives a half at most


class _DeepSpeedLines(Trace):
    program = "DeepSpeed"
    family = "deepspeed"
    inside = "megatron"
    partial_timer = True  # it runs only inside the engine

    def rules(self) -> Rules:
        names = (*_SIZES, "zero_optimization_stage", "fp16_enabled")
        return {**super().rules(), **{f"  {name} ": self._configuration for name in names}}

    def _configuration(self, line: str) -> None:
        match = _ROW.search(line)
        if not match or len(match[1]) >= _MEGATRON_ROW_WIDTH:
            return
        _, name, value = match.groups()
        if name in _SIZES:
            self.starting(clock_in(line)).counts["engines"] += name == "train_batch_size"
            self.learn(framework="deepspeed", **{_SIZES[name]: whole(value)})
        elif name == "zero_optimization_stage" and value in ("0", "1", "2", "3"):
            self._zero_stage(int(value))
        elif name == "fp16_enabled" and value == "True":
            self.starting(clock_in(line))
            self.learn(precision="fp16")

    def _zero_stage(self, stage: int) -> None:
        self.learn(zero=stage)

    def _timer(self, line: str) -> None:
        if not (head := last_match(_TIMER, line)):
            self.unread.add(line)
            return
        fields = {name: positive(text) for name, text in _FIELD.findall(line, head.end() - 1)}
        rates = {"samples_per_s": fields.get("CurrSamplesPerSec")}
        window = Window(int(head[2]), rates, clock_in(line, head.start()))
        self._timed(window, counts_micro_steps=not head[1])
        self.average("samples_per_s", fields.get("SamplesPerSec"))
        self.peak("peak_allocated_gib", fields.get("MaxMemAllocated"))
        self.learn(old_timer=not head[1])

    def _timed(self, window: Window, *, counts_micro_steps: bool) -> None:
        raise NotImplementedError

    def close(self) -> None:
        if any("gpus" in launch.facts for launch in self.launches):
            self.notes.append(
                Message(
                    "DeepSpeed's world_size is the data-parallel size. With tensor or pipeline "
                    "parallelism, give the GPU count with {--gpus}."
                )
            )
        for launch in self.launches:
            rates, facts = launch.rates, launch.facts
            if batch := whole(rates.get("batch")):
                facts.setdefault("global_batch", batch)
            by_clock = product(rates.get("samples_per_s"), rates.get("clock_step_time_s"))
            least = _LOW_RATE_SHARE * facts.get("global_batch", 0)
            if facts.get("old_timer") and by_clock and by_clock < least:
                launch.steady.samples.pop("samples_per_s", None)
                launch.averages.pop("samples_per_s", None)
                self.notes.append(
                    "The printed SamplesPerSec is too low for the batch and the timestamps, as "
                    "happens before DeepSpeed 0.8; the speed is taken from the timestamps."
                )


class DeepSpeed(_DeepSpeedLines):
    """The timer's own count starts anew at a resume, so it serves only without `step=` lines."""

    def __init__(self) -> None:
        super().__init__()
        self._counted: Window | None = None  # the latest `step=` line
        self._is_pipeline = False  # whose own line is better than the timer's
        self._is_trained = False  # the engine whose configuration comes next

    def rules(self) -> Rules:
        return {
            **super().rules(),
            ", skipped=": self._progress,
            "SamplesPerSec=": self._timer,
            " iter time (s): ": self._pipeline,
        }

    def _progress(self, line: str) -> None:
        if not (match := _PROGRESS.search(line)):
            self.unread.add(line)
        elif not int(match[1]):  # an engine's scheduler has started, before its configuration
            self._is_trained = True
        else:
            window = Window(int(match[1]), clock_s=clock_in(line, match.start()))
            last, has_engines = self.launch.last, self.launch.counts["engines"] > 1
            if has_engines and last and window.step <= last.step:  # each trained one counts
                return
            if self.record(window):
                self._counted = window
            self.learn(skipped_steps=int(match[2]))

    def _zero_stage(self, stage: int) -> None:
        """Of several engines, the first that is trained describes the run."""
        if not self.launch.facts.get("has_trained_engine"):
            self.learn(zero=stage, has_trained_engine=self._is_trained)
        self._is_trained = False

    def _pipeline(self, line: str) -> None:
        if match := _PIPELINE.search(line):
            seconds, samples_per_s = positive(match[2]), positive(match[3])
            batch = product(seconds, samples_per_s)
            rates = {"step_time_s": seconds, "samples_per_s": samples_per_s, "batch": batch}
            self._is_pipeline = True
            self._add(Window(int(match[1]), rates), counts_micro_steps=False)
        else:
            self.unread.add(line)

    def _timed(self, window: Window, *, counts_micro_steps: bool) -> None:
        if not self._is_pipeline:
            self._add(window, counts_micro_steps=counts_micro_steps)

    def _add(self, window: Window, *, counts_micro_steps: bool) -> None:
        launch = self.launch
        is_counted = (
            launch.last and launch.last is self._counted and window.step <= launch.last.step
        )
        if not (is_counted or counts_micro_steps):
            self.record(window)
        elif launch.last is not launch.first:
            launch.steady.add(window.rates)


class MicroSteps(_DeepSpeedLines):
    """The timer's lines alone, before 0.8. Only the configuration says how many make a step."""

    def rules(self) -> Rules:
        return {**super().rules(), "SamplesPerSec=": self._old_timer}

    def _old_timer(self, line: str) -> None:
        if "global_step=" not in line:
            self._timer(line)

    def _timed(self, window: Window, *, counts_micro_steps: bool) -> None:
        accumulation = self.launch.facts.get("accumulation")
        self.numbered = bool(accumulation)
        if not accumulation:
            self.record(Window(window.step, window.rates))
        elif window.step % accumulation == 0:
            self.record(Window(window.step // accumulation, window.rates, window.clock_s))
