"""What every launcher is told, and the ways they all write and refuse."""

import textwrap
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NoReturn, Self

from sixnd.errors import InputError, printable
from sixnd.job.job import Job, Layout, name_layout
from sixnd.messages import Message, flag
from sixnd.planner.results.plan import Plan
from sixnd.units import COUNT, DAYS

_COMMENT_WIDTH = 98


@dataclass(frozen=True)
class Written:
    text: str
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class LaunchSpec:
    """A plan that has a layout, on its way to the software named by `target`."""

    target: str
    plan: Plan
    job: Job
    layout: Layout
    layers_per_chunk: tuple[int, ...]
    recomputes_experts: bool

    @classmethod
    def of(cls, plan: Plan, target: str) -> Self:
        assert plan.chosen_layout and plan.step
        step, layout = plan.step, plan.chosen_layout
        return cls(target, plan, plan.job, layout, step.layers_per_chunk, step.recomputes_experts)

    @property
    def save_interval(self) -> int:
        """In steps. A run shorter than the best interval saves once, at its end."""
        plan = self.plan
        best = plan.reliability.checkpoint_interval_steps or plan.work.steps
        return max(1, min(best, plan.work.steps))

    @property
    def saves_in_background(self) -> bool:
        return self.plan.scenario.checkpoint_mode == "async"

    @property
    def overlaps_experts(self) -> bool:
        return bool(self.job.software.ep_overlap) and self.layout.ep > 1

    def refuse(self, what: str, advice: str = "", field: str | None = None) -> NoReturn:
        raise InputError(
            Message("{} cannot express {}.{}", self.target, what, advice and " " + advice), field
        )

    def refuse_saves_to_memory(self) -> None:
        if self.plan.scenario.checkpoint_mode == "in-memory":
            advice = "It would write to storage as often. Use async or blocking."
            self.refuse(Message("{--checkpoint-mode} in-memory"), advice, "checkpoint_mode")

    def refuse_schedules_but_1f1b(self) -> None:
        schedule = self.job.software.pipeline_schedule
        if self.layout.pp > 1 and schedule != "1f1b":
            self.refuse_settings({"pipeline_schedule": schedule}, "It runs 1f1b.")

    def refuse_settings(self, unsupported: Mapping[str, object], advice: str = "") -> None:
        """Refuse the first setting of the recipe that has the value given for it."""
        for name, value in unsupported.items():
            if (vars(self.job.software) | {"method": self.job.method.name})[name] == value:
                typed = flag(name, value)
                self.refuse(typed, advice or "Change it, and export again.", name)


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
    wrapped = (line for note in notes for line in textwrap.wrap(note, _COMMENT_WIDTH))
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
