"""TensorBoard's event files: checksummed records, each a protocol buffer."""

import re
import struct
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import google_crc32c

from sixnd.measurements.formats.dashboards import EVALUATION_TIME, METRICS, TRAINER_TAGS, Scalar
from sixnd.measurements.formats.declarations import TRAINER_FACTS
from sixnd.measurements.pace import CLOCK
from sixnd.measurements.source import Source
from sixnd.measurements.text import positive, whole
from sixnd.measurements.trace import Trace

MAX_RECORD_BYTES = 2**20  # larger ones are images or graphs, and are skipped
MAX_TAGS_OF_A_KIND = 4  # of losses, and of other unknown tags

_HEADER, _CHECKSUM = struct.Struct("<QI"), struct.Struct("<I")
_SETTINGS = {"batch-size": "global_batch", "world-size": "gpus"}  # Megatron-LM's
_NOT_OF_TRAINING = re.compile(r"(?i)(?<![a-z])(eval|val|test|epoch|hp_metric)")
_FLOATS = {1: "<f", 2: "<d"}  # by a tensor's dtype


def _checksum(data: bytes) -> int:
    crc = google_crc32c.value(data)
    return int((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def starts_like_events(source: Source) -> bool:
    start = source.first_bytes[: _HEADER.size]
    is_header = len(start) == _HEADER.size and start[4:8] == bytes(4)
    return is_header and _checksum(start[:8]) == _HEADER.unpack(start)[1]


class Events:
    """A step has an event for each tag. A few tags are followed, and the best one counts steps."""

    def __init__(self) -> None:
        self._tags: dict[str, Scalar] = {}
        self._followed_of: Counter[tuple[bool, bool]] = Counter()  # by kind
        self._facts: dict[str, int | None] = {}
        self._trainer_tags: set[str] = set()
        self._rest = b""  # of a record that is not whole yet
        self._skipping = 0  # bytes
        self._damaged = 0
        self._is_lost = False  # a damaged length hides where the next record starts

    def read(self, source: Source) -> None:
        from tensorboardX.proto.event_pb2 import Event

        for chunk in source.chunks:
            for record in self._records(chunk):
                event = Event.FromString(record)
                for value in event.summary.value:
                    if (number := _scalar(value)) is not None:
                        self._add(value.tag, event.step, event.wall_time, number)

    def _records(self, chunk: bytes) -> Iterator[bytes]:
        data, at = self._rest + chunk, self._skipping
        while at + _HEADER.size <= len(data) and not self._is_lost:
            length, checksum = _HEADER.unpack_from(data, at)
            self._is_lost = checksum != _checksum(data[at : at + 8])
            start, end = at + _HEADER.size, at + _HEADER.size + length
            if length <= MAX_RECORD_BYTES and not self._is_lost:
                if end + _CHECKSUM.size > len(data):
                    break
                if _CHECKSUM.unpack_from(data, end)[0] == _checksum(record := data[start:end]):
                    yield record
                else:
                    self._damaged += 1
            at = end + _CHECKSUM.size
        self._rest = b"" if self._is_lost else data[at:]
        self._skipping = max(0, at - len(data))

    def _add(self, tag: str, step: int, clock_s: float, value: float) -> None:
        if tag in _SETTINGS:
            self._facts[_SETTINGS[tag]] = whole(value)
        elif tag in TRAINER_TAGS:
            self._trainer_tags.add(tag)
        elif EVALUATION_TIME.fullmatch(tag):
            for each in self._tags.values():
                each.evaluated(positive(value))
        scalar = self._tags.get(tag) or self._followed(tag)
        if scalar and step >= 0 and clock_s > 0:
            scalar.add(step, clock_s, positive(value))

    def _followed(self, tag: str) -> Scalar | None:
        if tag not in METRICS:
            if self._followed_of[_kind(tag)] >= MAX_TAGS_OF_A_KIND or _NOT_OF_TRAINING.search(tag):
                return None
            self._followed_of[_kind(tag)] += 1
        scalar = self._tags[tag] = Scalar(tag, tag if tag in METRICS else "")
        return scalar

    def parts(self, source: Source) -> list[Trace]:
        if self._is_lost:
            source.notes.append(f"{source.name} is damaged; it was read up to there.")
        if self._damaged:
            source.notes.append(f"{source.name}: {self._damaged:,} damaged records were skipped.")
        scalars = {tag: scalar for tag, scalar in self._tags.items() if scalar.windows}
        if not scalars:
            return []
        lead = scalars[max(scalars, key=lambda tag: _worth(tag, scalars[tag]))]
        lead.family = lead.program
        for other in scalars.values():
            if other.metric and other is not lead:
                _add_figures(other, lead)
        lead.learn(**self._facts, **TRAINER_FACTS if self._trainer_tags == TRAINER_TAGS else {})
        return [lead]


def _scalar(value: Any) -> float | None:
    """TensorFlow 2 and JAX write a number as a tensor."""
    if value.HasField("simple_value"):
        return float(value.simple_value)
    tensor = value.tensor
    if tensor.dtype not in _FLOATS or tensor.tensor_shape.dim:
        return None
    form = _FLOATS[tensor.dtype]
    if len(tensor.tensor_content) == struct.calcsize(form):
        return float(struct.unpack(form, tensor.tensor_content)[0])
    return next(iter((*tensor.float_val, *tensor.double_val)), None)


@lru_cache(maxsize=4096)
def _kind(tag: str) -> tuple[bool, bool]:
    return "loss" in tag.lower(), " vs " in tag


def _worth(tag: str, scalar: Scalar) -> tuple[Any, ...]:
    """A tag that is written all along, by step: the step's time, or else the loss."""
    is_time = scalar.metric and METRICS[tag][0] == "step_time_s"
    is_steady = len(scalar.launches) < scalar.windows / 2
    return is_steady, scalar.numbered, bool(is_time), _kind(tag)[0], scalar.windows


def _add_figures(other: Scalar, lead: Scalar) -> None:
    for theirs, launch in zip(reversed(other.launches), reversed(lead.launches), strict=False):
        figures = {name: each for name, each in theirs.steady.samples.items() if name != CLOCK}
        launch.steady.samples |= figures | launch.steady.samples
        launch.peaks |= theirs.peaks
        if theirs.last and launch.last and theirs.last.tokens:
            launch.last.tokens = theirs.last.tokens


def label_runs(traces: list[Trace], folder: str) -> None:
    """Each subfolder is a run, unless each resumes the one before, as the Trainer's launches do."""
    by_folder: dict[str, list[Trace]] = {}
    for trace in traces:
        name = Path(trace.file).parent.relative_to(Path(folder).expanduser())
        by_folder.setdefault(name.as_posix(), []).append(trace)
    spans = sorted(map(_span, by_folder.values()))
    if not all(b[0] >= a[1] and b[2] > a[2] for a, b in pairwise(spans)):
        for label, members in by_folder.items():
            for trace in members:
                trace.label = label


def _span(traces: list[Trace]) -> tuple[float, float, int]:
    """The first and the last time, and the first step."""
    ends = (end for t in traces for launch in t.launches for end in (launch.first, launch.last))
    windows = [window for window in ends if window]
    clocks = [window.clock_s or 0 for window in windows]
    return min(clocks), max(clocks), min(window.step for window in windows)
