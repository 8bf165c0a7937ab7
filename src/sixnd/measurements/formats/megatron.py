"""Megatron-LM, and the programs that print its lines: Megatron-DeepSpeed and Megatron-Bridge."""

import re

from sixnd.measurements.formats.megatron_arguments import facts_of
from sixnd.measurements.launch import Window
from sixnd.measurements.text import (
    NUMBER,
    TIMESTAMP,
    WHOLE,
    Rules,
    clock_in,
    clock_s,
    last_match,
    positive,
    whole,
)
from sixnd.measurements.trace import Trace
from sixnd.units import GB, GIB, MIB

MAX_ARGUMENTS = 2000

_ITERATION = re.compile(rf"iteration {{1,12}}({WHOLE})/ {{0,12}}({WHOLE}) (?=\|)")
_STAMP = re.compile(rf"\[({TIMESTAMP})\] +$")
_FIELD = re.compile(rf"\| ([^|:]{{1,60}}): {{1,20}}({NUMBER}) (?=\||$)")
_ARGUMENT = re.compile(r"  (\w{1,48}) \.{1,48} (.{1,2000})")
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


class Megatron(_MegatronLines):
    program = "Megatron-LM"

    def __init__(self) -> None:
        super().__init__()
        self._arguments: dict[str, str] = {}
        self._announced_gpus: int | None = None  # it serves where the dump is missing
        self._saved_at: int | None = None
        self._unpaired: tuple[float, float] | None = None  # a Step Time line's seconds and rate
        self._awaits_step_time = False

    def rules(self) -> Rules:
        return {
            **super().rules(),
            "elapsed time per iteration": self._iteration,
            "using world size: ": self._world_size,
            "- arguments -": self._dump_begins,
            " ....": self._argument,
            "end of arguments": self._dump_ends,
            "padded vocab (size": self._vocabulary,
            "model parallel rank (": self._shard,
            "] datetime: ": self._milestone,
            "checkpoint": self._checkpoint,
            "Step Time : ": self._step_time,
        }

    def _iteration(self, line: str) -> None:
        if not (head := last_match(_ITERATION, line)):
            return
        fields = dict(_FIELD.findall(line, head.end()))
        milliseconds = positive(fields.get("elapsed time per iteration (ms)"))
        seconds = positive(fields.get("elapsed time per iteration (s)"))
        step_time_s = milliseconds / 1000 if milliseconds else seconds
        if not step_time_s:
            return
        stamp = _STAMP.search(line, max(0, head.start() - 40), head.start())
        tflops = fields.get("throughput per GPU (TFLOP/s/GPU)") or fields.get("TFLOPs")
        window = Window(
            step=int(head[1]),
            rates={"step_time_s": step_time_s, "tflops_per_gpu": positive(tflops)},
            clock_s=clock_s(stamp[1]) if stamp else None,
            total_steps=int(head[2]),
            batch=whole(fields.get("global batch size")),
            samples=whole(fields.get("consumed samples")),
        )
        before = self.launch.last
        if before and self.launch.counts["steps_logged"] == 1:
            window.start_up = self._holds_first_step(before, window, stamp[1] if stamp else "")
        implied = self._deepspeed_fields(fields, window) if "consumed tokens" in fields else {}
        self._pair_step_time(window, step_time_s)
        if not self.record(window):
            return
        self._awaits_step_time &= self.launch.last is not self.launch.first
        if self._announced_gpus:
            implied["gpus"], self._announced_gpus = self._announced_gpus, None
        self.launch.facts = implied | self.launch.facts if implied else self.launch.facts
        if skipped := fields.get("number of skipped iterations"):
            self.launch.counts["skipped_steps"] += whole(skipped) or 0
        if before and self._saved_at is not None and before.step <= self._saved_at < window.step:
            by_clock = window.rates.get("clock_step_time_s") or 0
            self.stall(
                "clock_stall_s", max(0, by_clock - step_time_s) * (window.step - before.step)
            )

    def _holds_first_step(self, first: Window, second: Window, stamp: str) -> bool:
        """From 0.16, a launch's first step gets a line that does not reset the timer."""
        steps, is_recent = second.step - first.step, "." in stamp
        if first.step == (self.launch.resumed_from or 0) + 1:
            return is_recent or steps > 1
        return is_recent and steps > 1 and first.step % steps != 0

    def _deepspeed_fields(self, fields: dict[str, str], window: Window) -> dict[str, int]:
        self.program = "Megatron-DeepSpeed"
        window.tokens = whole(fields["consumed tokens"])
        per_gpu = positive(fields.get("tokens per gpu per second (tgs)"))
        window.rates["tokens_per_s_per_gpu"] = per_gpu
        seq_len = whole(fields.get("actual seqlen") or fields.get("curriculum seqlen"))
        if not seq_len and window.tokens and window.samples and not window.tokens % window.samples:
            seq_len = window.tokens // window.samples
        samples_per_s = positive(fields.get("samples per second"))
        gpus = per_gpu and seq_len and samples_per_s and round(samples_per_s * seq_len / per_gpu)
        implied = {"seq_len": seq_len, "gpus": gpus}
        return {name: int(value) for name, value in implied.items() if value}

    def _pair_step_time(self, window: Window, step_time_s: float) -> None:
        """Bridge's rate comes from another rank, just before or just after the iteration line."""
        paired = self._unpaired and abs(self._unpaired[0] - step_time_s) <= 0.006
        if paired and self._unpaired:
            window.rates["tflops_per_gpu"] = self._unpaired[1]
        self._unpaired = None
        self._awaits_step_time = not paired and not window.start_up

    def _step_time(self, line: str) -> None:
        if match := _STEP_TIME.search(line):
            self.program = "Megatron-Bridge"
            seconds, tflops, last = float(match[1]), float(match[2]), self.launch.last
            logged_s = (last.rates["step_time_s"] or 0) if last else 0
            if self._awaits_step_time and abs(logged_s - seconds) <= 0.006:
                self.launch.steady["tflops_per_gpu"].add(tflops)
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
        if self._arguments:
            self.starting(anew=True).facts = facts_of(self._arguments)
            self._announced_gpus = None
        self._arguments, self._saved_at = {}, None

    def _vocabulary(self, line: str) -> None:
        shape = self.launch.facts.get("shape")
        if shape and (match := _VOCABULARY.search(line)):
            self.learn(shape=shape.with_vocab(int(match[1])))

    def _shard(self, line: str) -> None:
        """Without model parallelism the shard is the model, and gives a missing vocabulary."""
        facts = self.launch.facts
        whole_model = all(facts.get(name, 1) == 1 for name in ("tp", "pp", "ep"))
        if "shape" in facts and whole_model and (match := _SHARD.search(line)):
            self.learn(shape=facts["shape"].with_params(int(match[1])))

    def _milestone(self, line: str) -> None:
        if "[before the start of training step]" in line:
            self.starting(clock_in(line))
        elif "[exiting program" in line or "[after training is done]" in line:
            self.launch.exited = True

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
