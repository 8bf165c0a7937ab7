"""The progress.txt that Megatron-LM writes under --log-progress: a line for each save."""

import re

from sixnd.measurements.launch import Window
from sixnd.measurements.text import NUMBER, WHOLE, Rules, clock_in, positive, whole
from sixnd.measurements.trace import Trace

_GPUS = re.compile(rf"# GPUs: ({WHOLE})\t")
_ITERATION = re.compile(rf"\tIteration: ({WHOLE})\t")
_THROUGHPUT = re.compile(rf"Job throughput: ({NUMBER}) TFLOP")
_TOKENS = re.compile(r"Tokens \(in billions\): (\d{1,9}\.\d\d)")
_TOKENS_FOR_A_RATE = 2e9  # the count is rounded to 10 million


class MegatronProgress(Trace):
    program = "Megatron-LM"
    family = "megatron progress"
    is_log = False

    def rules(self) -> Rules:
        return {**super().rules(), "\t# GPUs: ": self._event}

    def _event(self, line: str) -> None:
        if "Starting job" in line:
            saved = next((each.last for each in reversed(self.launches) if each.last), None)
            self.starting(clock_in(line), anew=True).resumed_from = saved.step if saved else None
        elif step := _ITERATION.search(line):
            self._saved(Window(int(step[1]), clock_s=clock_in(line)), line)
        if gpus := _GPUS.search(line):
            self.learn(gpus=whole(gpus[1]))

    def _saved(self, window: Window, line: str) -> None:
        if not self.record(window):
            return
        if throughput := _THROUGHPUT.search(line):
            self.average("tflops_per_gpu", positive(throughput[1]))
        if billions := _TOKENS.search(line):
            window.tokens, first = round(float(billions[1]) * 1e9), self.launch.first
            if first and first.tokens and window.tokens - first.tokens >= _TOKENS_FOR_A_RATE:
                steps = window.step - first.step
                self.average("tokens_per_step", (window.tokens - first.tokens) / steps)
