"""What every launcher is told, and the ways they all write and refuse."""

import textwrap
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, NoReturn, Self

from sixnd.errors import InputError, printable
from sixnd.job.job import Job, Layout, name_layout
from sixnd.launchers.phases import PhaseFolders
from sixnd.messages import Message
from sixnd.planner.results.plan import Plan
from sixnd.scenario.resolve import changed
from sixnd.step.predict import describe
from sixnd.units import COUNT, DAYS

_COMMENT_WIDTH = 98
_LOG_INTERVAL_STEPS = 10


@dataclass(frozen=True)
class Companion:
    """A file that a launch file names."""

    file_name: str
    text: str


@dataclass(frozen=True)
class Written:
    software: str
    text: str
    notes: tuple[str, ...]
    companions: tuple[Companion, ...] = ()


@dataclass(frozen=True)
class LaunchSpec:
    """A plan that has a layout, on its way to the software named by `target`."""

    target: str
    plan: Plan
    job: Job
    layout: Layout
    layers_per_chunk: tuple[int, ...]
    recomputes_experts: bool
    folders: PhaseFolders
    notes: tuple[str, ...] = ()  # how this plan differs from the one that was asked for

    @classmethod
    def of(cls, plan: Plan, target: str, folders: PhaseFolders) -> Self:
        assert plan.chosen_layout and plan.step
        step, layout = plan.step, plan.chosen_layout
        return cls(
            target, plan, plan.job, layout, step.layers_per_chunk, step.recomputes_experts, folders
        )

    @property
    def save_interval(self) -> int:
        """In steps. A run shorter than the best interval saves once, at its end."""
        plan = self.plan
        best = plan.reliability.checkpoint_interval_steps or plan.work.steps
        return max(1, min(best, plan.work.steps))

    @property
    def log_interval(self) -> int:
        """In steps. `track` needs a few lines, even of a short run."""
        return max(1, min(_LOG_INTERVAL_STEPS, self.plan.work.steps // _LOG_INTERVAL_STEPS))

    @property
    def saves_in_background(self) -> bool:
        return self.plan.scenario.checkpoint_mode == "async"

    @property
    def starts_from_a_base_model(self) -> bool:
        """And not from random weights, or from an earlier phase's own checkpoint."""
        job = self.job
        return job.method.trains_adapters or (job.is_fine_tune and not self.folders.earlier)

    @property
    def overlaps_experts(self) -> bool:
        return bool(self.job.software.ep_overlap) and self.layout.ep > 1

    def refuse(self, what: str, advice: str = "", field: str | None = None) -> NoReturn:
        raise InputError(
            Message("{} cannot express {}.{}", self.target, what, advice and " " + advice), field
        )

    def job_with(self, **settings: Any) -> Job:
        """On the same backend, which may have followed from the layout."""
        return changed(self.job, **{"backend": self.job.software.backend} | settings)

    def outcome(self, recompute: str | None = None, **settings: Any) -> str:
        """What becomes of the layout under other settings, as the end of a sentence."""
        constants = self.plan.problem.constants
        layout = replace(self.layout, recompute=recompute or self.layout.recompute)
        other = describe(self.job_with(**settings), layout, constants)
        if not other.fits:
            return "would not fit in memory"
        # As a ratio, which keeps the plan's calibration.
        share = describe(self.job, self.layout, constants).step_s / other.step_s
        speed = self.plan.speed.tokens_per_s_per_gpu
        return f"would reach {COUNT.show(share * speed)} tokens/s per GPU, not {COUNT.show(speed)}"


def summary(plan: Plan) -> list[str]:
    """The lines that say which plan a file comes from."""
    work, cluster = plan.work, plan.cluster
    lines = [f"Plan: {plan.name}"] if plan.name else []
    lines.append(
        f"Run: {work.model}, {COUNT.show(work.tokens)} tokens on {cluster.gpus:,} x "
        f"{cluster.gpu_name}, about {DAYS.show(plan.schedule.days)}"
    )
    if plan.chosen_layout:
        speed = COUNT.show(plan.speed.tokens_per_s_per_gpu)
        lines.append(f"Layout: {name_layout(plan.chosen_layout)}; {speed} tokens/s per GPU")
    return lines


def header(plan: Plan, notes: Iterable[str]) -> str:
    """Comments for a shell or Python. A user's text can neither end one nor begin one."""
    wrap = textwrap.TextWrapper(_COMMENT_WIDTH, break_on_hyphens=False).wrap
    wrapped = (line for note in notes for line in wrap(note))
    return "\n".join(f"# {printable(line)}".rstrip() for line in [*summary(plan), "", *wrapped])


def servers(plan: Plan) -> tuple[int, int]:
    """Nodes, and GPUs on each. A launcher starts as many processes on every node."""
    gpus, per_node = plan.cluster.gpus, plan.cluster.gpus_per_node
    if gpus > per_node and gpus % per_node:
        raise InputError(
            Message(
                "a launcher needs whole servers, and {:,} GPUs do not fill servers of {}. Use "
                "{--gpus} {}, or change {--gpus-per-node}.",
                gpus,
                per_node,
                plan.cluster.nodes * per_node,
            ),
            "gpus",
        )
    return plan.cluster.nodes, min(gpus, per_node)
