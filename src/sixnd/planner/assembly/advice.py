"""Fixes and speed-ups as diffs of the user's files. Each is read back and predicted as edited."""

from collections.abc import Iterable
from typing import Any

from sixnd.configs.edits import edited
from sixnd.configs.keys import Edit, spelling_of
from sixnd.errors import InputError
from sixnd.job.framework import DEGREES
from sixnd.job.job import Layout
from sixnd.planner.configured import Configured
from sixnd.planner.problem import Problem
from sixnd.planner.results.check import Advice, KeyEdit
from sixnd.planner.solve.candidate import try_cluster
from sixnd.planner.solve.shortfall import setup_of
from sixnd.search.ranking import sped_up
from sixnd.search.speedups import WORTH_CHANGING
from sixnd.search.trials import Setup, Suggestion
from sixnd.step.predict import describe

MAX_ADVICE = 4


def open_setup(found: Configured) -> Setup:
    """The job's search, without the pins that only follow from the others."""
    scenario, can, is_moe = (
        found.scenario,
        found.job.framework.capabilities,
        found.job.architecture.is_moe,
    )
    searched = can.degrees if scenario.gpus != 1 else ()
    follows = {name: getattr(scenario, name) == 1 and name not in searched for name in DEGREES}
    follows |= dict.fromkeys(() if is_moe else ("ep", "etp"), True)
    follows["vp"] = scenario.pp == 1
    follows["sequence_parallel"] = scenario.tp == 1
    follows["shard_size"] = "shard_size" not in found.reading.settings
    problem = Problem.of(scenario.overridden(**dict.fromkeys(filter(follows.get, follows))))
    return setup_of(problem, problem.workload(), scenario.gpus or 1)


def advice_from(
    found: Configured, suggestions: Iterable[Suggestion], step_s: float | None = None
) -> tuple[Advice, ...]:
    """In the order given. With the job's own `step_s`, what is faster, the fastest first."""
    given: list[Advice] = []
    for suggestion in suggestions:
        made = edited(found.reading, suggestion.changes | _layout_inputs(suggestion.layout))
        edits = tuple(map(_key_edit, made[0])) if made else ()
        is_needless = any(step_s is None and {*each.edits} <= {*edits} for each in given)
        if not made or not edits or is_needless or edits in [each.edits for each in given]:
            continue
        try:
            advice = _predicted(found, edits, Configured.of(made[1]), step_s)
        except InputError:
            continue
        if advice and (step_s is None or step_s > WORTH_CHANGING * advice.step_s):
            given.append(advice)
        if step_s is None and len(given) == MAX_ADVICE:
            return tuple(given)
    useful = [each for each in given if not any(_is_better(other, each) for other in given)]
    return tuple(sorted(useful, key=lambda each: -(each.speedup or 0))[:MAX_ADVICE])


def _layout_inputs(layout: Layout) -> dict[str, Any]:
    names = (*DEGREES, "zero", "recompute", "sequence_parallel", "micro_batch", "global_batch")
    return {name: getattr(layout, name) for name in names} | {"grad_accum": layout.micro_batches}


def _is_better(one: Advice, other: Advice) -> bool:
    """It is a part of the other's diff, and about as fast."""
    return set(one.edits) < set(other.edits) and one.step_s < WORTH_CHANGING * other.step_s


def _predicted(
    before: Configured, edits: tuple[KeyEdit, ...], after: Configured, step_s: float | None
) -> Advice | None:
    problem = Problem.of(after.scenario)
    gpus = after.reading.value("gpus")
    candidate = try_cluster(problem, problem.workload(), gpus)
    if not (candidate and candidate.fastest and candidate.forecast):
        return None
    predicted = describe(candidate.job, candidate.fastest.layout, problem.constants)
    step = sped_up(predicted, candidate.forecast.factor)
    old, new = before.scenario.given(), after.scenario.given()
    return Advice(
        edits=edits,
        changes={name: new.get(name) for name in old | new if old.get(name) != new.get(name)},
        peak_bytes=step.peak_bytes,
        host_bytes_per_node=step.host_bytes * min(gpus, problem.machine.gpus_per_node),
        step_s=step.step_s,
        days=candidate.sheet["days"].value if after.knows_length else None,
        speedup=step_s and step_s / step.step_s,
    )


def _key_edit(edit: Edit) -> KeyEdit:
    old, new = (
        each if each is None or isinstance(each, int) else spelling_of(each, 200)
        for each in (edit.old, edit.new)
    )
    return KeyEdit(edit.file or None, edit.key, old, new, str(edit))
