"""`plan`: the planner's entry point."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Literal, get_args, overload

from sixnd.errors import InputError, for_input
from sixnd.messages import Message
from sixnd.planner.assembly.studies import (
    cluster_sizes,
    networks,
    nic_gbps_needed,
    ownership,
    sensitivity,
)
from sixnd.planner.commands.phases import plan_phases
from sixnd.planner.commands.shared_cluster import on_shared_cluster
from sixnd.planner.commands.single_run import plan_run
from sixnd.planner.results.phases import PhasedPlan
from sixnd.planner.results.plan import Plan
from sixnd.scenario.fields import Choice
from sixnd.scenario.inputs import Scenario
from sixnd.scenario.layout import LayoutConstraints
from sixnd.scenario.plan_file import PlanFile, Source, load_plan_file

Subject = Literal[
    "speed",
    "memory",
    "sizes",
    "failures",
    "finish",
    "sensitivity",
    "site",
    "fabric",
    "cost",
    "scaling",
    "assumptions",
    "notes",
]
SUBJECTS: tuple[Subject, ...] = get_args(Subject)

_SUBJECT = Choice("Subject", "Detail to add", of=Literal[Subject, "all"])


@overload
def plan(
    source: Scenario | None = None,
    /,
    *,
    show: str | Iterable[str] = (),
    pin: bool = False,
    **inputs: Any,
) -> Plan: ...
@overload
def plan(
    source: Source,
    /,
    *,
    phase: str,
    show: str | Iterable[str] = (),
    pin: bool = False,
    **inputs: Any,
) -> Plan: ...
@overload
def plan(
    source: Source, /, *, show: str | Iterable[str] = (), pin: bool = False, **inputs: Any
) -> Plan | PhasedPlan: ...
def plan(
    source: Source = None,
    /,
    *,
    phase: str | None = None,
    show: str | Iterable[str] = (),
    pin: bool = False,
    **inputs: Any,
) -> Plan | PhasedPlan:
    """Plan a training run: `plan(model="llama-3.1-70b", tokens="15T", gpu="h100", days=60)`.

    `source` is a plan file, its content or a Scenario; `inputs` override it. A file with phases
    gives a PhasedPlan, unless `phase` picks one. `show` names subjects to add in detail.
    With `pin`, the cluster, batch and layout that were found become inputs, which saving keeps.
    Raises InputError for bad input, and NoPlanError when no plan exists.
    """
    return plan_of(load_plan_file(source, inputs), phase, subjects_in(show), pin)


def plan_of(
    plan_file: PlanFile, phase: str | None = None, subjects: Iterable[str] = (), pin: bool = False
) -> Plan | PhasedPlan:
    if plan_file.phases and phase is None:
        if pin or tuple(subjects):
            option = "pin" if pin else "show"
            raise InputError(
                Message("--{} is for one run: choose it with {--phase}.", option), option
            )
        return plan_phases(plan_file)
    solved = plan_run(run_of(plan_file, phase))
    return with_detail(plan_run(_pinned(solved)) if pin else solved, subjects)


def _pinned(plan: Plan) -> Scenario:
    """The plan's scenario with all that was solved or searched now given."""
    found: dict[str, Any] = {
        "params": None if plan.scenario.has_shape else plan.work.params,
        "tokens": None if plan.work.examples else plan.work.tokens,
        "examples": plan.work.examples,
        "gpus": plan.cluster.gpus,
        "seq_len": plan.work.seq_len,
        "global_batch": plan.work.global_batch,
    }
    if plan.layout:
        found |= plan.layout.options
        found |= {
            name: getattr(plan.layout, name)
            for name in ("framework", *LayoutConstraints.model_fields)
        }
    return plan.scenario.overridden(**found)


def run_of(plan_file: PlanFile, phase: str | None) -> Scenario:
    """The scenario of one run. A phase is put on the cluster that the phases share."""
    return on_shared_cluster(plan_file).single(phase)


def subjects_in(show: str | Iterable[str]) -> tuple[str, ...]:
    """The subjects in "site,cost", in a list of such, or in "all"."""
    words = ",".join([show] if isinstance(show, str) else show).replace(",", " ").split()
    with for_input("show"):
        asked = {_SUBJECT.read(word) for word in words}
    return tuple(subject for subject in SUBJECTS if asked & {subject, "all"})


def with_detail(plan: Plan, subjects: Iterable[str]) -> Plan:
    """The plan with these subjects open, and with the studies that they need."""
    shown = tuple(subjects)
    options = plan.networks or (networks(plan) if "fabric" in shown else ())
    return replace(
        plan,
        subjects=shown,
        sizes=plan.sizes or (cluster_sizes(plan) if "sizes" in shown else ()),
        networks=options,
        nic_gbps_needed=nic_gbps_needed(options) if plan.layout else None,
        ownership=plan.ownership or (ownership(plan) if "cost" in shown else ()),
        sensitivity=plan.sensitivity or (sensitivity(plan) if "sensitivity" in shown else ()),
    )
