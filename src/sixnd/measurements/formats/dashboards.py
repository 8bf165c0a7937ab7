"""CSV exports of Weights & Biases and TensorBoard."""

import re
from collections.abc import Mapping
from pathlib import Path

from sixnd.errors import InputError
from sixnd.measurements.launch import Window
from sixnd.measurements.rows import header_in, number, rows
from sixnd.measurements.source import Source
from sixnd.measurements.speed import product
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
    "throughput(tps)": ("tokens_per_s_per_gpu", 1),
    "throughput": ("tflops_per_gpu", 1),
    "tflops": ("tflops_per_gpu", 1),
    "mfu(%)": ("mfu", 0.01),
    "mem-max-allocated-bytes": ("peak_allocated_gib", 1 / GIB),
    "memory/max_reserved(GiB)": ("peak_reserved_gib", 1),
    "train/num_input_tokens_seen": ("tokens", 1),
}
_STEPS = ("train/global_step", "trainer/global_step", "global_step", "iteration", "step", "_step")
_UNIX_TIMES = (1e9, 7e9)
_ONLY_CALLS_ARE_COUNTED = (
    "The export has only W&B's _step, which counts logging calls unless the program sets it. "
    "Megatron-LM and TorchTitan set it to the optimizer step."
)

_TENSORBOARD_HEADER = re.compile(r"^(?:\W{0,9}(?:wall.?time|step|value)\b){3}", re.IGNORECASE)
_HISTORY_HEADER = re.compile(r"(^|[,;\t])\W{0,3}_(runtime|timestamp)\W{0,3}([,;\t]|$)", re.I)
_PANEL_HEADER = re.compile(r' - [^"\n]{1,200}__MIN|^"?Step"?[,;\t].{1,300} - ', re.IGNORECASE)


class _Export(Trace):
    is_log = False

    def __init__(self, program: str, *, dated: bool = True, numbered: bool = True) -> None:
        self.dated, self.numbered = dated, numbered
        super().__init__()
        self.program = self.family = program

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
        self.record(Window(step, figures, clock_s, tokens=tokens))
        for name, value in peaks.items():
            self.peak(name, value)


def tensorboard(source: Source) -> list[Trace] | None:
    """One tag of one run. Only the file's name says which tag."""
    if not (header := header_in(source.head, _TENSORBOARD_HEADER)):
        return None
    tag = _words(Path(source.name).name.rpartition("-tag-")[2])
    named = (metric for metric in sorted(METRICS, key=len) if _words(metric) in tag)
    metric = [None, *named][-1] or ""
    by_samples = " vs samples " in tag
    trace = _Export("TensorBoard", numbered=not by_samples)
    trace.family += f" {metric}"
    if "per gpu" not in tag and metric == "throughput" and "sec" in tag:
        metric = ""  # samples or tokens a second, of a program that is not known
    by_clock, before = trace.launch.steady["samples_per_s"], None
    for row in rows(source, header, [Column("Wall time"), Column("Step"), Column("Value")]):
        step, clock_s = _step(row, "Step"), number(row, "Wall time")
        if step is None or clock_s is None:
            continue
        trace.point(step, clock_s, {metric: number(row, "Value") if metric else None})
        if by_samples and before and step > before[0] and clock_s > before[1]:
            by_clock.add((step - before[0]) / (clock_s - before[1]))
        before = step, clock_s
    if not by_clock.count:
        trace.launches[0].steady.pop("samples_per_s", None)
    return [trace]


def wandb_history(source: Source) -> list[Trace] | None:
    if not (header := header_in(source.head, _HISTORY_HEADER)):
        return None
    dated = "_timestamp" in header.lower()
    trace, columns = _Export("W&B", dated=dated), dict[str, str]()
    clock = "_timestamp" if dated else "_runtime"
    for row in rows(source, header, [Column(clock)]):
        if not columns:
            columns = {name.lower(): name for name in row.table.headers}
            steps = next((columns[name] for name in _STEPS if name in columns), "")
            metrics = {name: columns[name.lower()] for name in METRICS if name.lower() in columns}
            # An evaluation's row repeats the step, later, and has none of these.
            timed = [metrics[name] for name in metrics if METRICS[name][0] != "tokens"]
            timed += [columns["train/loss"]] if "train/loss" in columns else []
            if steps == "_step":
                trace.numbered = not any(name.startswith("train/") for name in columns)
                trace.notes.append(_ONLY_CALLS_ARE_COUNTED)
        step = _step(row, steps)
        if step is not None and (not timed or any(map(row.text, timed))):
            values = {name: number(row, column) for name, column in metrics.items()}
            trace.point(step, number(row, clock), values)
    return [trace]


def wandb_panel(source: Source) -> list[Trace] | None:
    """The x-axis, then a column named "RUN - METRIC" for each curve."""
    if not (header := header_in(source.head, _PANEL_HEADER)):
        return None
    traces: dict[str, _Export] = {}
    curves: dict[str, dict[str, str]] = {}
    cells = (cell.strip('" ') for cell in re.findall(r' ?"[^"]*"|[^,;\t]+', header))
    axis_name = next((cell for cell in cells if cell and " - " not in cell), "Step")
    for row in rows(source, header, [Column(axis_name)]):
        axis = axis_name.lower()
        is_clock = "time" in axis
        if not traces:
            curves = _curves(source, row)
            dated = "relative" not in axis and "runtime" not in axis
            by_step = is_clock or axis in _STEPS
            for run, metrics in curves.items():
                traces[run] = _Export("W&B", dated=dated, numbered=by_step)
                traces[run].label = run
                traces[run].family += f" {sorted(metrics)}"
        for run, metrics in curves.items():
            logged = [name for metric, name in metrics.items() if metric not in _STEPS]
            if not any(map(row.text, logged)):
                continue
            own_steps = next((metrics[name] for name in _STEPS if name in metrics), None)
            step = _step(row, (own_steps or "") if is_clock else axis_name)
            if step is None and is_clock and not own_steps:
                step, traces[run].numbered = traces[run].windows + 1, False
            if step is not None:
                values = {name: number(row, metrics[name]) for name in metrics if name in METRICS}
                traces[run].point(step, number(row, axis_name) if is_clock else None, values)
    return list(traces.values())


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


def _step(row: Row, name: str) -> int | None:
    return 0 if row.text(name) in ("0", "0.0") else whole(number(row, name))


def _words(text: str) -> str:
    return f" {' '.join(re.findall(r'[a-z]+', text.lower()))} "
