"""Megatron-LM, and the programs that print its lines: its DeepSpeed forks, Bridge and Primus."""

import re

from sixnd.measurements.declared import Declared
from sixnd.measurements.formats.declarations import MEGATRON
from sixnd.measurements.formats.megatron_arguments import facts_of, from_neox
from sixnd.measurements.launch import Window
from sixnd.measurements.text import NUMBER, WHOLE, Rules, clock_in, positive, whole
from sixnd.measurements.trace import Trace
from sixnd.messages import Message
from sixnd.units import GB, GIB, MIB

MAX_ARGUMENTS = 2000

_ARGUMENT = re.compile(r"  (\w{1,48}) \.{1,48} (.{1,2000})")
_NEOX_SUFFIX = re.compile(r"\.{0,64}(?:default|updated)$")
_MEMORY = re.compile(rf"max[ -](allocated|reserved)(-gigabytes)?: ({NUMBER})(?= \||\s*$)")
_RETRIES = re.compile(rf"mem-alloc-retires: ({WHOLE})\b")
_SAVING = re.compile(rf"saving checkpoint at iteration +({WHOLE}) ")
_TIMER = re.compile(rf"(save|load)-checkpoint(?: \.+: \({NUMBER}, |: )({NUMBER})(?:\)|\s*$| \|)")
_LOADED = re.compile(rf"successfully loaded checkpoint .* at iteration +({WHOLE})")
_VOCABULARY = re.compile(rf"padded vocab \(size: ({WHOLE})\)")
_WORLD_SIZE = re.compile(rf"using world size: ({WHOLE}),")
_SHARD = re.compile(rf"model parallel rank \([0, ]{{1,10}}\): ({WHOLE})\s*$")
_STEP_TIME = re.compile(
    rf"Step Time : ({NUMBER})s GPU utilization: ({NUMBER}) ?(?:MODEL_)?TFLOP/s/GPU"
)
_TIMERS = {"save": "checkpoint_stall_s", "load": "checkpoint_load_s"}


class _MegatronLines(Trace):
    family = "megatron"

    def rules(self) -> Rules:
        return {**super().rules(), "iterations) memory (": self._memory}

    def _memory(self, line: str) -> None:
        for kind, decimal, amount in _MEMORY.findall(line):
            self.peak(f"peak_{kind}_gib", float(amount) * (GB if decimal else MIB) / GIB)
        if match := _RETRIES.search(line):
            self.peak("allocation_retries", int(match[1]))


class Megatron(_MegatronLines, Declared):
    has_facts = Trace.has_facts

    def __init__(self) -> None:
        super().__init__(MEGATRON)
        self._arguments: dict[str, str] = {}
        self._announced_gpus: int | None = None  # it serves where the dump is missing
        self._saved_at: int | None = None
        self._unpaired: tuple[float, float] | None = None  # a Step Time line's seconds and rate
        self._awaits_step_time = False

    def rules(self) -> Rules:
        return {
            **super().rules(),
            "inst/harmonic mean: ": lambda _: self._written_by("Primus"),
            "approx flops per GPU: ": lambda _: self._written_by("GPT-NeoX"),
            "using world size: ": self._world_size,
            "- arguments -": self._dump_begins,
            " ..": self._argument,
            "end of arguments": self._dump_ends,
            "padded vocab (size": self._vocabulary,
            "model parallel rank (": self._shard,
            "] datetime: ": self._milestone,
            "checkpoint": self._checkpoint,
            "Step Time : ": self._step_time,
        }

    def _written_by(self, program: str) -> None:
        self.program = program

    def is_settled(self) -> bool:
        last = self.launch.last
        is_saving = last and self._saved_at is not None and self._saved_at >= last.step
        return super().is_settled() and not (is_saving or self._unpaired)

    def record(self, window: Window) -> bool:
        before, step_time_s = self.launch.last, window.rates.get("step_time_s") or 0
        if before and self.launch.counts["steps_logged"] == 1:
            window.unsteady = self._holds_first_step(before, window)
        self._pair_step_time(window, step_time_s)
        if not super().record(window):
            return False
        self._awaits_step_time &= self.launch.last is not self.launch.first
        facts = self.launch.facts
        if self._announced_gpus:
            facts.setdefault("gpus", self._announced_gpus)
            self._announced_gpus = None
        if window.tokens:
            self.program = "Megatron-DeepSpeed"
            if window.samples and not (window.tokens % window.samples or "length" in window.rates):
                facts.setdefault("seq_len", window.tokens // window.samples)
        saved_at = self._saved_at
        if before and saved_at is not None and before.step <= saved_at < window.step:
            self._saved_between(before, window, step_time_s)
        return True

    def _saved_between(self, before: Window, window: Window, step_time_s: float) -> None:
        if before.clock_s and window.clock_s and window is not self.launch.first:
            steps_s = (window.step - before.step) * step_time_s
            self.stall("clock_stall_s", max(0, window.clock_s - before.clock_s - steps_s))

    def _holds_first_step(self, first: Window, second: Window) -> bool:
        """From 0.16, which prints microseconds, a launch's first step gets a line of its own.

        That line does not reset the timer.
        """
        steps, is_recent = second.step - first.step, (second.clock_s or 0) % 1 > 0
        if first.step == (self.launch.resumed_from or 0) + 1:
            return is_recent or steps > 1
        return is_recent and steps > 1 and first.step % steps != 0

    def _pair_step_time(self, window: Window, step_time_s: float) -> None:
        """Bridge's rate comes from another rank, just before or just after the iteration line."""
        paired = self._unpaired and abs(self._unpaired[0] - step_time_s) <= 0.006
        if paired and self._unpaired:
            window.rates["tflops_per_gpu"] = self._unpaired[1]
        self._unpaired = None
        self._awaits_step_time = not paired and not window.unsteady

    def _step_time(self, line: str) -> None:
        if match := _STEP_TIME.search(line):
            self.program = "Megatron-Bridge"
            seconds, tflops, last = float(match[1]), float(match[2]), self.launch.last
            logged_s = (last.rates.get("step_time_s") or 0) if last else 0
            if self._awaits_step_time and abs(logged_s - seconds) <= 0.006:
                self.launch.steady.add({"tflops_per_gpu": tflops})
            else:
                self._unpaired = seconds, tflops
            self._awaits_step_time = False

    def _world_size(self, line: str) -> None:
        if match := _WORLD_SIZE.search(line):
            self._announced_gpus = whole(match[1])

    def _dump_begins(self, _: str) -> None:
        self._arguments = {}

    def _argument(self, line: str) -> None:
        if (match := _ARGUMENT.search(line)) and len(self._arguments) < MAX_ARGUMENTS:
            self._arguments[match[1]] = match[2].strip()

    def _dump_ends(self, _: str) -> None:
        if arguments := self._arguments:
            if all(map(_NEOX_SUFFIX.search, list(arguments.values())[:3])):
                self.program = "GPT-NeoX"
                arguments = from_neox({n: _NEOX_SUFFIX.sub("", v) for n, v in arguments.items()})
            self.starting(anew=True).facts = facts_of(arguments)
            self._announced_gpus = None
        self._arguments, self._saved_at = {}, None

    def _vocabulary(self, line: str) -> None:
        shape = self.launch.facts.get("shape")
        if shape and (match := _VOCABULARY.search(line)):
            self.learn(shape=shape.with_vocab(int(match[1])))

    def _shard(self, line: str) -> None:
        """Without model parallelism the shard is the model, and checks or completes the shape."""
        facts = self.launch.facts
        if not (facts.get("has_one_shard") and (match := _SHARD.search(line))):
            return
        params, shape = whole(match[1]), facts.pop("shape", None)
        if shape and params and (shape := shape.with_params(params)).could_have(params):
            self.learn(shape=shape)
        else:
            self.learn(params=params, has_unknown_layers=True)

    def close(self) -> None:
        super().close()
        if self.launch.facts.get("has_unknown_layers"):
            self.notes.append(
                Message(
                    "The arguments describe layers that sixnd cannot count. For the MFU, give "
                    "{--model}, or {--params} and {--active-params}."
                )
            )

    def _milestone(self, line: str) -> None:
        if "[before the start of training step]" in line:
            self.starting(clock_in(line))
        elif "[exiting program" in line:
            self.launch.exited = True
        elif "[after training is done]" in line:
            self.launch.finish()

    def _checkpoint(self, line: str) -> None:
        if match := _SAVING.search(line):
            self._saved_at = int(match[1])
        elif match := _TIMER.search(line):
            self.stall(_TIMERS[match[1]], float(match[2]) / 1000)
        elif match := _LOADED.search(line[:2000]):
            self.starting().resumed_from = int(match[1])


class BridgeRankZero(_MegatronLines):
    """The file of Bridge's first node, whose lines have no step number."""

    program = "Megatron-Bridge"
    numbered = False

    def rules(self) -> Rules:
        return {**super().rules(), "Step Time : ": self._step_time}

    def _step_time(self, line: str) -> None:
        if match := _STEP_TIME.search(line):
            rates = {"step_time_s": positive(match[1]), "tflops_per_gpu": positive(match[2])}
            self.record(Window(self.launch.counts["steps_logged"] + 1, rates))
