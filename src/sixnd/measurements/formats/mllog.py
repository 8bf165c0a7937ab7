"""MLPerf's `:::MLLOG` events. Training lies in blocks, and evaluation between them."""

import json
from typing import Any

from sixnd.measurements.launch import Window
from sixnd.measurements.speed import ratio
from sixnd.measurements.text import Rules, is_whole_record, positive, whole
from sixnd.measurements.trace import Trace

MARK = ":::MLLOG "
_SETTINGS = {"global_batch_size": "global_batch", "max_sequence_length": "seq_len"}
_UNIX_TIMES_S = (1e9, 7e9)


class MlLog(Trace):
    program = family = "MLPerf"

    def __init__(self) -> None:
        super().__init__()
        self._counts_tokens = False  # as the GPT-3 benchmark does
        self._began_s: float | None = None  # the open block
        self._ended_s: float | None = None  # a block that no count has closed yet
        self._rates: dict[str, float | None] = {}

    def rules(self) -> Rules:
        return {**super().rules(), MARK: self._line}

    def read_tail(self, line: str) -> None:
        if MARK in line and is_whole_record(line):
            self._line(line)
        super().read_tail(line)

    def _line(self, line: str) -> None:
        try:
            event, _ = json.JSONDecoder().raw_decode(line.rpartition(MARK)[2].lstrip())
            key, value, metadata = str(event["key"]), event.get("value"), event.get("metadata")
        except (ValueError, RecursionError, KeyError, TypeError):
            self.unread.add(line)
            return
        metadata = metadata if isinstance(metadata, dict) else {}
        clock_s = ratio(_number(event.get("time_ms")), 1000)
        if clock_s and not _UNIX_TIMES_S[0] < clock_s < _UNIX_TIMES_S[1]:
            clock_s = None
        if key in _SETTINGS:
            self._setting(_SETTINGS[key], whole(_number(value)), clock_s)
        elif key == "submission_benchmark":
            self._counts_tokens = value == "gpt3"
        elif key in ("init_start", "run_start"):
            self.starting(clock_s)
            self._began_s = self._ended_s = None
        elif key == "run_stop":
            self.launch.finish()
        elif key == "tracked_stats" and isinstance(value, dict):
            self._statistics(value, clock_s)
        elif key in ("block_start", "eval_stop"):
            self._block_starts(clock_s, metadata)
        elif key in ("block_stop", "eval_start"):
            self._block_stops(clock_s, metadata)

    def _setting(self, name: str, value: int | None, clock_s: float | None) -> None:
        if self.launch.exited:  # some programs print their settings before `init_start`
            self.starting(clock_s)
        self.learn(**{name: value})

    def _statistics(self, value: dict[str, Any], clock_s: float | None) -> None:
        """The throughput may include the evaluation before it, so the clock comes first."""
        rate = positive(_number(value.get("throughput")))
        if rate:
            self._rates = {"tokens_per_s" if self._counts_tokens else "samples_per_s": rate}
            if not clock_s:
                self.launch.steady.add(self._rates)

    def _step(self, metadata: dict[str, Any]) -> int | None:
        """NeMo's events have the step. Others count all the samples, or tokens, so far."""
        if (step := _number(metadata.get("step"))) is not None:
            return round(step)
        facts, samples = self.launch.facts, _number(metadata.get("samples_count"))
        if samples is None and self._counts_tokens:
            tokens = _number(metadata.get("epoch_num", metadata.get("first_epoch_num")))
            samples = ratio(tokens, facts.get("seq_len"))
        steps = ratio(samples, facts.get("global_batch"))
        return None if steps is None else round(steps)

    def _block_starts(self, clock_s: float | None, metadata: dict[str, Any]) -> None:
        self._began_s, self._ended_s = clock_s, None
        if not self.launch.last and (step := self._step(metadata)) is not None:
            self.record(Window(step, clock_s=clock_s))

    def _block_stops(self, clock_s: float | None, metadata: dict[str, Any]) -> None:
        """Where `block_stop` repeats the count of its start, the evaluation has the new one."""
        ended_s = self._ended_s = self._ended_s or clock_s
        step, last = self._step(metadata), self.launch.last
        if step is None or (last and step <= last.step):
            return
        window = Window(step, clock_s=ended_s, unsteady=not self._began_s)
        if last and last.clock_s and self._began_s:
            window.stalled_s = max(0, self._began_s - last.clock_s)
            self.stall("evaluation_s", window.stalled_s)
        self.record(window)
        self._began_s = None

    def close(self) -> None:
        if self._rates and not self.windows:
            self.numbered = False
            self.record(Window(1))
        if not self.launch.steady.windows:
            self.launch.steady.add(self._rates)
        if self.launch.rates.keys() & self._rates.keys():
            self.notes.append(
                "The events give no timed block, so the speed is the printed throughput, which may "
                "include evaluation."
            )


def _number(value: Any) -> float | None:
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    return value if is_number and 0 <= value < 1e18 else None
