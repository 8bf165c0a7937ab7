"""The Hugging Face Trainer's trainer_state.json."""

import json
import re
from collections.abc import Iterator
from typing import Any

from sixnd.measurements.formats.declarations import LAUNCH_TOKENS, TRAINER, TRAINER_FACTS
from sixnd.measurements.launch import Window
from sixnd.measurements.source import Source
from sixnd.measurements.speed import product, ratio
from sixnd.measurements.text import NUMBER, positive, whole
from sixnd.measurements.trace import Trace
from sixnd.units import TERA

MAX_OUTSIDE_HISTORY = 2**20
# After a resume, `train_loss` is the last launch's sum over all the steps, and so falls short.
RESUMED_BELOW = 0.85
DOUBTFUL_BELOW = 0.97  # unsourced, both

_HISTORY = re.compile(r'"log_history"\s{0,9}:\s{0,99}\[')
_EVALUATION = re.compile(r"eval_(?:.*_)?runtime")  # with the name of each data set
_SEPARATOR = re.compile(r"[\s,]*")
_SETTING = re.compile(rf'"(\w{{1,40}})"\s{{0,9}}:\s{{0,9}}({NUMBER})\s{{0,99}}[,}}]')


class _State(Trace):
    program = family = TRAINER.program
    is_log = False
    dated = False


def trainer_state(source: Source) -> list[Trace] | None:
    if not source.head.lstrip().startswith("{") or not _HISTORY.search(source.head):
        return None
    trace, outside = _State(), list[str]()
    summary: dict[str, float] = {}
    loss_sum, loss_steps = 0.0, 0
    evaluation_s = since_line_s = 0.0
    counted = began = (0, 0.0)  # a step, and the launch's tokens by then
    for entry in _history(source, outside):
        step = whole(entry.get("step"))
        if "train_loss" in entry or "train_steps_per_second" in entry:
            summary = entry | {"evaluation_s": evaluation_s}  # later ones are outside its time
        elif seconds := sum(entry[name] for name in entry if _EVALUATION.fullmatch(name)):
            evaluation_s, since_line_s = evaluation_s + seconds, since_line_s + seconds
            trace.stall("evaluation_s", seconds)
        elif step and "loss" in entry:
            clock_s, tokens = entry.get("train_runtime"), whole(entry.get("num_input_tokens_seen"))
            trace.record(
                Window(step, clock_s=clock_s or None, tokens=tokens, stalled_s=since_line_s)
            )
            since_line_s = 0.0
            if count := entry.get(LAUNCH_TOKENS):
                began, counted = counted if count < counted[1] else began, (step, count)
            loss_sum, loss_steps = loss_sum + entry["loss"] * (step - loss_steps), step
    state = {name: positive(text) for name, text in _SETTING.findall("".join(outside))}
    step, last = whole(state.get("global_step")), trace.launch.last
    if step and not (last and last.step >= step):
        trace.record(Window(step, tokens=whole(state.get("num_input_tokens_seen"))))
    trace.learn(total_steps=whole(state.get("max_steps")), **TRAINER_FACTS)
    trace.learn(micro_batch=whole(state.get("train_batch_size")))
    if last := trace.launch.last:
        last.tokens = whole(state.get("num_input_tokens_seen")) or last.tokens
        by_launch = ratio(counted[1], max(0, counted[0] - began[0]))
        trace.average("tokens_per_step", ratio(last.tokens, last.step) or by_launch)
    paces = ["clock_step_time_s" in launch.rates for launch in trace.launches]
    loss_share = ratio(summary.get("train_loss"), ratio(loss_sum, loss_steps)) or 1
    resumed = len(paces) > 1 or loss_share < RESUMED_BELOW
    if loss_share < DOUBTFUL_BELOW and not (resumed or any(paces)):
        trace.notes.append(
            f"train_loss is {1 - loss_share:.0%} below the logged losses. If the run was resumed, "
            "its steps took about that much longer than the summary says."
        )
    _read_summary(trace, summary, state, resumed=resumed, is_timed=any(paces))
    if any(paces) and (resumed or not (last and last.clock_s)):
        trace.learn(clock_holds_stalls=True)
    return [trace]


def _read_summary(
    trace: Trace,
    summary: dict[str, float],
    state: dict[str, float | None],
    *,
    resumed: bool,
    is_timed: bool,
) -> None:
    runtime_s, steps = summary.get("train_runtime"), summary.get("step") or state.get("global_step")
    if not (runtime_s and steps):
        if not is_timed:
            trace.notes.append(
                "This trainer_state.json has no training time: the Trainer writes it at the end "
                "of a run, or at every log with include_num_input_tokens_seen (from 4.56). "
                "A W&B or TensorBoard export of the run gives the speed."
            )
        return
    # The summary's rate counts the samples of the whole schedule, even if it was stopped early.
    planned = max(state.get("max_steps") or 0, steps)
    samples = product(summary.get("train_samples_per_second") or None, runtime_s)
    trace.learn(global_batch=whole(ratio(samples, planned)))
    if resumed and not is_timed:
        trace.notes.append(
            "The run seems to have been resumed: its train_loss is far below the logged losses. "
            "The summary then divides all steps by the last launch's time, so it gives no speed."
        )
    if resumed:
        return
    flops = summary.get("total_flos") or state.get("total_flos")
    trace.average("tflops_total", ratio(flops, runtime_s * TERA))
    if not is_timed:
        trace.learn(clock_holds_stalls=True, runtime_s=runtime_s)
        trace.average("wall_step_time_s", runtime_s / steps)
        trace.average("step_time_s", positive((runtime_s - summary["evaluation_s"]) / steps))
        trace.launch.steady.samples.pop("tokens_per_step", None)  # the mean goes with a mean time
        trace.average("samples_per_s", ratio(product(samples, steps / planned), runtime_s))


def _history(source: Source, outside: list[str]) -> Iterator[dict[str, float]]:
    """The entries' numbers, one entry at a time. The text around the list goes to `outside`."""
    text = next(source.pieces)
    start = _HISTORY.search(text)
    assert start
    outside.append(text[: start.start()])
    position, decoder = start.end(), json.JSONDecoder()
    while True:
        position = _SEPARATOR.match(text, position).end()  # type: ignore[union-attr]
        if text.startswith("]", position):
            outside.append((text[position:] + next(source.pieces, ""))[:MAX_OUTSIDE_HISTORY])
            return
        try:
            entry, position = decoder.raw_decode(text, position)
        except (ValueError, RecursionError):
            more = next(source.pieces, None) if len(text) - position < MAX_OUTSIDE_HISTORY else None
            if more is None:
                source.notes.append(f"{source.name} is cut or damaged; it was read up to there.")
                return
            text, position = text[position:] + more, 0
            continue
        if isinstance(entry, dict):
            yield {name: positive(value) or 0 for name, value in entry.items() if _is_number(value)}


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)
