"""DeepSpeed, whose versions and engines count steps in four ways."""

import re

from sixnd.measurements.launch import Window
from sixnd.measurements.speed import product
from sixnd.measurements.text import NUMBER, WHOLE, Rules, clock_in, positive, whole
from sixnd.measurements.trace import Trace

_CONFIGURATION = re.compile(r"\]   (\w{1,40}) \.{0,40} (\w{1,15})\s*$")
_PROGRESS = re.compile(rf" step=({WHOLE}), skipped=({WHOLE}),")
_TIMER = re.compile(rf"(/global_step=|\d/)({WHOLE}), (?=(?:RunningAvg)?SamplesPerSec=)")
_FIELD = re.compile(rf"\b(\w{{1,30}})=({NUMBER})(?:GB|,|\s*$)")
_PIPELINE = re.compile(
    rf"steps: ({WHOLE}) loss: \S{{1,20}} iter time \(s\): ({NUMBER}) samples/sec: ({NUMBER})\s*$"
)
_SIZES = {
    "train_batch_size": "global_batch",
    "train_micro_batch_size_per_gpu": "micro_batch",
    "world_size": "gpus",
}


class _DeepSpeed(Trace):
    program = "DeepSpeed"
    family = "deepspeed"
    inside = "megatron"

    def rules(self) -> Rules:
        return {
            **super().rules(),
            "[config.py:": self._configuration,
            ", skipped=": self._progress,
            "SamplesPerSec=": self._timer,
        }

    def on_progress(self, window: Window) -> None:
        """A `step=` line."""

    def on_timer(self, window: Window, counts_micro_steps: bool, average: float | None) -> None:
        """A line of the throughput timer."""

    def _configuration(self, line: str) -> None:
        if not (match := _CONFIGURATION.search(line)):
            return
        name, value = match.groups()
        if name in _SIZES:
            self.starting(clock_in(line))
            self.learn(framework="deepspeed", **{_SIZES[name]: whole(value)})
        elif name == "zero_optimization_stage" and value in ("0", "1", "2", "3"):
            self.learn(zero=int(value))
        elif name == "fp16_enabled" and value == "True":
            self.starting(clock_in(line))
            self.learn(precision="fp16")

    def _progress(self, line: str) -> None:
        if match := _PROGRESS.search(line):
            self.on_progress(Window(int(match[1]), clock_s=clock_in(line, match.start())))
            self.learn(skipped_steps=int(match[2]))

    def _timer(self, line: str) -> None:
        heads = list(_TIMER.finditer(line))
        if not heads:
            return
        head = heads[-1]
        fields = {name: positive(text) for name, text in _FIELD.findall(line, head.end())}
        rates = {"samples_per_s": fields.get("CurrSamplesPerSec")}
        window = Window(int(head[2]), rates, clock_in(line, head.start()))
        self.on_timer(window, head[1] != "/global_step=", fields.get("SamplesPerSec"))
        self.peak("peak_allocated_gib", fields.get("MaxMemAllocated"))

    def close(self) -> None:
        if any("gpus" in launch.facts for launch in self.launches):
            self.notes.append(
                "DeepSpeed's world_size is the data-parallel size. With tensor or pipeline "
                "parallelism, give the GPU count with --gpus."
            )


class PipelineEngine(_DeepSpeed):
    def rules(self) -> Rules:
        return {**super().rules(), " iter time (s): ": self._steps}

    def _steps(self, line: str) -> None:
        if match := _PIPELINE.search(line):
            seconds, samples_per_s = positive(match[2]), positive(match[3])
            rates = {"step_time_s": seconds, "samples_per_s": samples_per_s}
            self.record(Window(int(match[1]), rates | {"batch": product(seconds, samples_per_s)}))

    def close(self) -> None:
        super().close()
        for launch in self.launches:
            if batch := whole(launch.rates.get("batch")):
                launch.facts.setdefault("global_batch", batch)


class Timer(_DeepSpeed):
    """From 0.8, the timer counts optimizer steps."""

    def on_timer(self, window: Window, counts_micro_steps: bool, average: float | None) -> None:
        if not counts_micro_steps:
            self.record(window)


class OptimizerSteps(_DeepSpeed):
    """Before 0.8 the timer counts micro-steps, so `step=` lines give the count and the clock."""

    def on_progress(self, window: Window) -> None:
        self.record(window)

    def on_timer(self, window: Window, counts_micro_steps: bool, average: float | None) -> None:
        current = window.rates["samples_per_s"]
        if current and self.launch.steady:
            self.launch.steady["samples_per_s"].add(current)
        self.average("samples_per_s", average)

    def close(self) -> None:
        """Those versions could print a rate that is low by the accumulation factor."""
        super().close()
        for launch in self.launches:
            rates, facts = launch.rates, launch.facts
            printed = rates.get("samples_per_s")
            implied_batch = product(printed, rates.get("clock_step_time_s"))
            if implied_batch and implied_batch < 0.75 * facts.get("global_batch", 0):
                launch.steady.pop("samples_per_s", None)
                launch.averages.pop("samples_per_s", None)
                self.notes.append(
                    "The printed SamplesPerSec is too low for the batch and the timestamps, as "
                    "happens before DeepSpeed 0.8; the speed is taken from the timestamps."
                )


class MicroSteps(_DeepSpeed):
    """An old timer's lines alone, which do not say how many micro-steps make a step."""

    numbered = False

    def on_timer(self, window: Window, counts_micro_steps: bool, average: float | None) -> None:
        if counts_micro_steps:
            window.clock_s = None
            self.record(window)
            self.average("samples_per_s", average)
