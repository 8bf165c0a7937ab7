"""A training run, as its files describe it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from math import ceil
from typing import Any

from sixnd.architecture.blocks import Architecture
from sixnd.architecture.load import load_preset
from sixnd.architecture.presets import preset_names
from sixnd.hardware.accelerators import Accelerator
from sixnd.measurements.batches import sequences_per_sample, tokens_per_sample, unpacked_mean_len
from sixnd.measurements.devices import known_gpu
from sixnd.measurements.faults import Fault
from sixnd.measurements.formats.declarations import ADAPTERS_BELOW
from sixnd.measurements.launch import End, Launch, Window
from sixnd.measurements.sample import LATEST
from sixnd.measurements.speed import LoggedSpeed, product, ratio, roundest, speed_of
from sixnd.measurements.text import moment_of
from sixnd.scenario.resolve import SETTINGS, JobSpec
from sixnd.units import DAYS_PER_YEAR, SECONDS_PER_DAY

SAME_MODEL_WITHIN = 0.05  # of its parameters
CLOCK_TOLERANCE = 0.1  # steps that take this much longer than the clock allows are not believed
SAME_LENGTH_WITHIN = 0.1  # of the tokens that the batch and the sequence length come to
# The Trainer writes the same files whichever of these it runs on.
_UNDER_THE_TRAINER = ("unsloth", "deepspeed", "fsdp")


@dataclass(frozen=True, kw_only=True)
class RunLog:
    """Whatever the files do not say is None. Speeds are those of the latest setup."""

    files: tuple[str, ...]
    program: str | None  # None where the files hold only faults
    label: str | None = None  # its name in an export of several runs
    facts: Mapping[str, Any] = field(default_factory=dict)
    rates: Mapping[str, float] = field(default_factory=dict)
    latest_rates: Mapping[str, float] = field(default_factory=dict)  # of the last few windows
    peaks: Mapping[str, float] = field(default_factory=dict)
    steady_windows: int = 0
    spread: tuple[float, float] = (1.0, 1.0)  # P10 and P90 of the step time, over its median

    began_at_step: int | None = None  # where `elapsed_s` starts
    first_step: int | None = None
    last_step: int | None = None
    total_steps: int | None = None
    steps_logged: int = 0
    interval: int | None = None  # steps between two lines
    unread_lines: int = 0
    samples_seen: int | None = None
    tokens_counted: int | None = None
    skipped_steps: int | None = None

    launches: int | None = None
    repeated_steps: int | None = None
    failures: int | None = None
    is_starting: bool = True  # the latest launch has logged no step
    has_stopped: bool = False  # it has exited, or met a fault
    ends: tuple[End, ...] = ()
    other_faults: tuple[Fault, ...] = ()  # those that cannot be tied to the end of a launch
    checkpoint_stall_s: float | None = None
    checkpoint_load_s: float | None = None
    evaluation_s: float | None = None  # the median one
    evaluation_share: float = 0.0  # of the time inside launches

    span_s: float | None = None  # from the line of `first_step` to that of `last_step`
    earlier_steps: int = 0  # of the span, at another setup
    earlier_s: float = 0.0
    elapsed_s: float | None = None  # from the start of the first launch
    running_s: float | None = None  # without the pauses between launches
    resized_s: float = 0.0
    last_seen: datetime | None = None
    notes: tuple[str, ...] = ()

    def knowing(self, **facts: Any) -> "RunLog":
        """The run with facts from elsewhere, such as `gpus` or `seq_len`, over its own."""
        known = {name: fact for name, fact in facts.items() if fact is not None}
        return replace(self, facts={**self.facts, **known})

    def of_model(self, params: float) -> "RunLog":
        """With the method, where the log counts only the weights that are trained."""
        trained = self.facts.get("trainable_params")
        if not (trained and self.takes_all_weights_as_trained):
            return self
        is_few = trained < ADAPTERS_BELOW * params
        return self.knowing(method="lora") if is_few else self.knowing(trains_all=True)

    def planned_with(self, framework: str | None) -> "RunLog":
        """With the plan's framework, where the files would not show the difference."""
        is_hidden = self.facts.get("framework") == "hf" and framework in _UNDER_THE_TRAINER
        return self.knowing(framework=framework) if is_hidden else self

    @cached_property
    def as_run(self) -> "RunLog":
        """With the batch and the sequence length that make up the tokens of a step.

        Where samples are shorter than their cut-off, their mean length sets the work.
        """
        tokens = self.speed.tokens_per_step
        batch, seq_len = self.facts.get("global_batch"), self.facts.get("seq_len")
        length, mean_len = tokens_per_sample(self.facts), unpacked_mean_len(self.facts)
        log = self.knowing(packed=False) if mean_len and "packed" not in self.facts else self
        if tokens and batch:
            if length and abs(tokens / batch / length - 1) <= SAME_LENGTH_WITHIN:
                return log
            counted = roundest(tokens / batch / sequences_per_sample(self.facts), 0.02)
            counted = min(counted, seq_len or counted)  # with any padding, so none is to be added
            return log.knowing(seq_len=counted, mean_len=mean_len and counted)
        if tokens and length:
            replicas = 1 if "tp" in self.facts else self.facts.get("gpus", 1)
            batch = roundest(tokens / length, 0.01)
            if self.facts.get("uneven_samples"):  # the fewest that the GPUs can share
                batch = replicas * ceil(tokens / length / replicas - 0.01)
            return self.knowing(global_batch=max(1, batch)).as_run
        return log

    @property
    def settings(self) -> dict[str, Any]:
        """What the files say of the job's size, software and layout, by the names of inputs."""
        return {name: self.facts[name] for name in SETTINGS if name in self.facts}

    @property
    def spec(self) -> JobSpec:
        return JobSpec(self.settings, exhaustive="tp" in self.facts)

    @cached_property
    def architecture(self) -> Architecture | None:
        """The shape in the log, or the preset with exactly the logged number of parameters."""
        if shape := self.facts.get("shape"):
            model: Architecture | None = shape.architecture
            return model
        params = self.facts.get("params")
        presets = map(load_preset, preset_names() if params else ())
        return next((model for model in presets if model.params == params), None)

    @property
    def is_moe(self) -> bool | None:
        """A dump says so even where it lacks the vocabulary."""
        shape = self.facts.get("shape")
        return shape.model.is_moe if shape else None

    @property
    def gpu(self) -> Accelerator | None:
        return known_gpu(self.facts.get("gpu_name"))

    @cached_property
    def speed(self) -> LoggedSpeed:
        return speed_of(self.rates, self.facts)

    @property
    def speed_holds_stalls(self) -> bool:
        """Whether the only speed is an average over saves too."""
        return bool(self.facts.get("clock_holds_stalls"))

    @property
    def takes_samples_as_full(self) -> bool:
        """Whether tokens are taken as samples times their cut-off, which they may not reach."""
        if "tokens_per_step" in self.rates or self.facts.get("packed") or "mean_len" in self.facts:
            return False
        return bool(self.facts.get("uneven_samples") and self.speed.tokens_per_s)

    @property
    def takes_all_weights_as_trained(self) -> bool:
        """Whether it is a fine-tune that could have trained adapters, for all that is known."""
        return "uneven_samples" in self.facts and self.facts.keys().isdisjoint(
            ("method", "trains_all")
        )

    @property
    def has_unknown_precision(self) -> bool:
        return bool(self.facts.get("is_quantized")) and "precision" not in self.facts

    @property
    def steps_gained(self) -> int:
        return (self.last_step or 0) - (self.first_step or 0)

    @property
    def wall_step_time_s(self) -> float | None:
        if self.speed_holds_stalls:
            return self.rates.get("wall_step_time_s") or self.speed.step_time_s
        return ratio(self.span_s, self.steps_gained) if self.steps_gained > 0 else None

    @property
    def latest_step_time_s(self) -> float | None:
        """Of the last few windows, if there are more than those."""
        if self.steady_windows <= LATEST:
            return None
        return speed_of({**self.rates, **self.latest_rates}, self.facts).step_time_s

    @property
    def goodput(self) -> float | None:
        """The share of the span that `speed` accounts for, so no stall is counted in both."""
        latest_s = product(self.steps_gained - self.earlier_steps, self.speed.step_time_s)
        if latest_s is None or self.speed_holds_stalls or self.steps_gained <= 0:
            return None
        share = ratio(self.earlier_s + latest_s, self.span_s)
        return min(share, 1.0) if share and 0 < share < 1 + CLOCK_TOLERANCE else None

    @property
    def tokens_seen(self) -> float | None:
        counted = self.tokens_counted or product(self.samples_seen, tokens_per_sample(self.facts))
        return counted or product(self.last_step, self.speed.tokens_per_step)


def run_log(run: Launch, *, numbered: bool, **described: Any) -> RunLog:
    """The summary of a run's launches, all joined."""
    first, last, facts = run.first, run.last, run.settings
    if "global_batch" in run.facts:
        facts["final_batch"] = run.facts["global_batch"]
    ended_s = run.ended_s if run.dated else None
    if ended_s:  # software is no newer than its log
        facts["year"] = round(1970 + ended_s / SECONDS_PER_DAY / (DAYS_PER_YEAR + 0.25), 2)
    medians = {name: sample.median for name, sample in run.stalls.items()}
    failed = run.fault is not None and not run.fault.is_planned
    ending = [End(run.launches, last.step if last else None, None, run.fault)] if run.fault else []
    log = RunLog(
        **described,
        facts=facts,
        rates=run.rates,
        peaks=run.peaks,
        latest_rates=run.steady.latest_rates,
        steady_windows=run.steady.windows,
        spread=run.steady.spread,
        interval=run.interval,
        steps_logged=run.counts["steps_logged"],
        samples_seen=last.samples if last else None,
        is_starting=run.is_starting,
        has_stopped=run.exited or run.fault is not None,
        ends=(*run.ends, *ending),
        checkpoint_stall_s=medians.get("checkpoint_stall_s") or medians.get("clock_stall_s"),
        checkpoint_load_s=medians.get("checkpoint_load_s"),
        evaluation_s=medians.get("evaluation_s"),
        evaluation_share=_evaluation_share(run),
    )
    if numbered or log.samples_seen:
        log = replace(log, launches=run.launches, failures=run.counts["failures"] + failed)
    if not (numbered and first and last):
        return log
    has_one_clock = run.dated or run.launches == 1
    return replace(
        log,
        began_at_step=_began_at_step(run, first),
        first_step=first.step,
        last_step=last.step,
        total_steps=last.total_steps or facts.get("total_steps"),
        tokens_counted=last.tokens,
        skipped_steps=run.counts.get("skipped_steps", facts.get("skipped_steps")),
        repeated_steps=run.counts["repeated_steps"],
        span_s=_between(first.clock_s, last.clock_s) if has_one_clock else None,
        earlier_steps=run.earlier_steps,
        earlier_s=run.earlier_s,
        elapsed_s=_between(run.started_s, run.ended_s) if has_one_clock else None,
        running_s=run.running_s or facts.get("runtime_s"),
        resized_s=run.resized_s,
        last_seen=moment_of(ended_s) if ended_s else None,
    )


def _began_at_step(run: Launch, first: Window) -> int:
    if run.dated and run.started_s == first.clock_s:
        return first.step
    if run.announced:
        return run.resumed_from or 0
    # A clock of its own starts with the launch, which was as many steps ago as it has time for.
    return max(0, round(first.step - (ratio(first.clock_s, run.step_time_s) or 0)))


def _between(start_s: float | None, end_s: float | None) -> float | None:
    return end_s - start_s if start_s is not None and end_s and end_s > start_s else None


def _evaluation_share(run: Launch) -> float:
    evaluations = run.stalls.get("evaluation_s")
    share = ratio(evaluations.total, run.running_s) if evaluations else None
    return share if share and share < 1 else 0.0
