"""CSV exports of Weights & Biases and TensorBoard, and what their metrics mean."""

import re
from collections.abc import Mapping
from pathlib import Path

from sixnd.errors import InputError
from sixnd.measurements.formats.declarations import TRAINER_FACTS
from sixnd.measurements.launch import Window
from sixnd.measurements.rows import header_in, number, rows
from sixnd.measurements.source import Source
from sixnd.measurements.speed import product, ratio
from sixnd.measurements.text import whole
from sixnd.measurements.trace import Trace
from sixnd.tables import Column, Row
from sixnd.units import GIB

MAX_RUNS = 200
# The programs' names for what is measured, each with its meaning here and its scale.
METRICS = {
    "iteration-time": ("step_time_s", 1),
    "time_metrics/end_to_end(s)": ("step_time_s", 1),
    "train_step_timing in s": ("step_time_s", 1),
    "train_step_timing": ("step_time_s", 1),
    "perf/step_time_seconds": ("step_time_s", 1),
    "perf/per_device_tokens_per_sec": ("tokens_per_s_per_gpu", 1),
    "throughput/device/TPS": ("tokens_per_s_per_gpu", 1),
    "throughput(tps)": ("tokens_per_s_per_gpu", 1),
    "throughput": ("tflops_per_gpu", 1),
    "tflops": ("tflops_per_gpu", 1),
    "mfu(%)": ("mfu", 0.01),
    "mem-max-allocated-bytes": ("peak_allocated_gib", 1 / GIB),
    "memory/max_reserved(GiB)": ("peak_reserved_gib", 1),
    "gpu_memory/GPU reserved mem (GiB)": ("peak_reserved_gib", 1),
    "train/num_input_tokens_seen": ("tokens", 1),
}
TRAINER_TAGS = {"train/loss", "train/epoch", "train/learning_rate"}
EVALUATION_TIME = re.compile(r"eval/(?:.*_)?runtime")  # the Trainer's, for each data set
_STEPS = ("train/global_step", "trainer/global_step", "global_step", "iteration", "step", "_step")
_UNIX_TIMES = (1e9, 7e9)
_ONLY_CALLS_ARE_COUNTED = (
    "The export has only W&B's _step, which counts logging calls unless the program sets it. "
    "Megatron-LM and TorchTitan set it to the optimizer step."
)

_TENSORBOARD_HEADER = re.compile(r"^(?:\W{0,9}(?:wall.?time|step|value)\b){3}", re.IGNORECASE)
_HISTORY_HEADER = re.compile(r"(^|[,;\t])\W{0,3}_(runtime|timestamp)\W{0,3}([,;\t]|$)", re.I)
_PANEL_HEADER = re.compile(r' - [^"\n]{1,200}__MIN|^"?Step"?[,;\t].{1,300} - ', re.IGNORECASE)
_CLOCK_AXIS = re.compile(r"(relative|wall).?time|_(runtime|timestamp)$", re.IGNORECASE)
_RELATIVE_AXIS = re.compile("relative|runtime", re.IGNORECASE)


class Export(Trace):
    is_log = False

    def __init__(self, program: str, *, dated: bool = True, numbered: bool = True) -> None:
        self.dated, self.numbered = dated, numbered
        super().__init__()
        self.program = self.family = program
        self._stalled_s = 0.0

    def evaluated(self, seconds: float | None) -> None:
        """Its time is in the window that ends with the next row."""
        self.stall("evaluation_s", seconds)
        self._stalled_s += seconds or 0

    def point(self, step: int, clock_s: float | None, values: Mapping[str, float | None]) -> None:
        """Add a row, given its values by the programs' names."""
        figures = {
            METRICS[metric][0]: product(value, METRICS[metric][1])
            for metric, value in values.items()
            if value and metric in METRICS
        }
        peaks = {name: figures.pop(name) for name in list(figures) if name.startswith("peak_")}
        tokens = whole(figures.pop("tokens", None))
        if self.dated and clock_s and clock_s > 1000 * _UNIX_TIMES[0]:
            clock_s /= 1000
        if self.dated and clock_s and not _UNIX_TIMES[0] < clock_s < _UNIX_TIMES[1]:
            return
        clock_s = clock_s if self.numbered else None
        if self.record(Window(step, figures, clock_s, tokens=tokens, stalled_s=self._stalled_s)):
            self._stalled_s = 0.0
        for name, value in peaks.items():
            self.peak(name, value)


class Scalar(Export):
    """One TensorBoard tag. Whatever it measures, its steps and wall times give a speed."""

    def __init__(self, tag: str, metric: str) -> None:
        words = _words(tag)
        self._by_samples = " vs samples " in words or tag.startswith(
            ("Train/Samples/", "Train_Samples_")
        )
        super().__init__("TensorBoard", numbered=not (self._by_samples or " vs tokens " in words))
        self.metric = metric
        self.family += f" {metric}"
        self._before: tuple[int, float] | None = None

    def add(self, step: int, clock_s: float, value: float | None) -> None:
        self.point(step, clock_s, {self.metric: value})
        if self._by_samples and (window := self.launch.last):
            window.samples = window.step
            if self._before and window is not self.launch.first:
                rate = ratio(step - self._before[0], clock_s - self._before[1])
                self.launch.steady.add({"samples_per_s": rate})
        self._before = step, clock_s


def tensorboard(source: Source) -> list[Trace] | None:
    """One tag of one run. Only the file's name says which tag."""
    if not (header := header_in(source.head, _TENSORBOARD_HEADER)):
        return None
    tag = Path(source.name).name.rpartition("-tag-")[2]
    words = _words(tag)
    named = (metric for metric in sorted(METRICS, key=len) if _words(metric) in words)
    metric = [None, *named][-1] or ""
    if "per gpu" not in words and metric == "throughput" and "sec" in words:
        metric = ""  # samples or tokens a second, of a program that is not known
    trace = Scalar(tag, "" if " actual avg " in words else metric)
    for row in rows(source, header, [Column("Wall time"), Column("Step"), Column("Value")]):
        step, clock_s = step_in(row, "Step"), number(row, "Wall time")
        if step is None or clock_s is None:
            trace.unread.add(",".join(row.cells))
        else:
            trace.add(step, clock_s, number(row, "Value") if metric else None)
    return [trace]


def wandb_history(source: Source) -> list[Trace] | None:
    if not (header := header_in(source.head, _HISTORY_HEADER)):
        return None
    dated = "_timestamp" in header.lower()
    trace, columns = Export("W&B", dated=dated), dict[str, str]()
    clock = "_timestamp" if dated else "_runtime"
    for row in rows(source, header, [Column(clock)]):
        if not columns:
            columns = {name.lower(): name for name in row.table.headers}
            steps, trace.numbered = _step_column(columns)
            metrics = {name: columns[name.lower()] for name in METRICS if name.lower() in columns}
            # An evaluation's row repeats the step, later, and has none of these.
            timed = [metrics[name] for name in metrics if METRICS[name][0] != "tokens"]
            timed += [columns["train/loss"]] if "train/loss" in columns else []
            evaluations = [columns[name] for name in columns if EVALUATION_TIME.fullmatch(name)]
            if steps == "_step":
                trace.notes.append(_ONLY_CALLS_ARE_COUNTED)
        step = step_in(row, steps or "")
        if step is not None and (not timed or any(map(row.text, timed))):
            values = {name: number(row, column) for name, column in metrics.items()}
            trace.point(step, number(row, clock), values)
        for column in evaluations:
            trace.evaluated(number(row, column))
    if columns.keys() >= TRAINER_TAGS:
        trace.learn(**TRAINER_FACTS)
    return [trace]


def wandb_panel(source: Source) -> list[Trace] | None:
    """The x-axis, then a column named "RUN - METRIC" for each curve."""
    if not (header := header_in(source.head, _PANEL_HEADER)):
        return None
    cells = (cell.strip('" ') for cell in re.findall(r' ?"[^"]*"|[^,;\t]+', header))
    axis = next((cell for cell in cells if cell and " - " not in cell), "Step")
    is_clock, dated = bool(_CLOCK_AXIS.match(axis)), not _RELATIVE_AXIS.search(axis)
    runs: list[tuple[Export, str | None, dict[str, str]]] = []
    for row in rows(source, header, [Column(axis)]):
        if not runs:
            for label, curves in _curves(source, row).items():
                own_axis = "_step" if axis == "Step" else axis.lower()
                steps, numbered = _step_column(curves | {own_axis: axis})
                trace = Export("W&B", dated=dated, numbered=numbered)
                trace.label, trace.family = label, f"W&B {sorted(curves)}"
                logged = {name: curves[name] for name in curves if name not in _STEPS}
                runs.append((trace, steps, logged or curves))
        for trace, steps, curves in runs:
            step = step_in(row, steps) if steps else trace.windows + 1
            if step is not None and any(map(row.text, curves.values())):
                values = {name: number(row, curves[name]) for name in curves if name in METRICS}
                trace.point(step, number(row, axis) if is_clock else None, values)
    return [trace for trace, *_ in runs]


def _step_column(columns: Mapping[str, str]) -> tuple[str | None, bool]:
    """The header of the best count of steps, and whether they are the optimizer's."""
    best = next((name for name in _STEPS if name in columns), None)
    counts_calls = best == "_step" and any(name.startswith("train/") for name in columns)
    return (columns[best], not counts_calls) if best else (None, False)


def _curves(source: Source, row: Row) -> dict[str, dict[str, str]]:
    """For each run, the header of each of its metrics. A run's name may hold " - " too."""
    curves: dict[str, dict[str, str]] = {}
    for header in row.table.headers:
        run, _, metric = header.rpartition(" - ")
        if run and not metric.upper().endswith(("__MIN", "__MAX")):
            spelled = next((name for name in METRICS if name.lower() == metric.lower()), metric)
            curves.setdefault(run, {})[spelled] = header
    if len(curves) > MAX_RUNS:
        raise InputError(f"{source.name} has more than the limit of {MAX_RUNS} runs.")
    return curves


def step_in(row: Row, name: str) -> int | None:
    return 0 if row.text(name) in ("0", "0.0") else whole(number(row, name))


def _words(text: str) -> str:
    return f" {' '.join(re.findall(r'[a-z]+', text.lower()))} "
