"""Fixes and speed-ups as diffs of the user's files. Each is read back and predicted as edited."""

from collections.abc import Iterable

from sixnd.configs.edits import edited
from sixnd.configs.keys import Edit, spelling_of
from sixnd.configs.tools.deepspeed import BATCH_KEYS
from sixnd.errors import InputError
from sixnd.planner.configured import Configured
from sixnd.planner.problem import Problem
from sixnd.planner.results.check import Advice, KeyEdit
from sixnd.planner.solve.candidate import try_cluster
from sixnd.search.ranking import sped_up
from sixnd.search.speedups import WORTH_CHANGING
from sixnd.search.trials import Suggestion
from sixnd.step.predict import describe

MAX_ADVICE = 5


def advice_from(
    found: Configured, suggestions: Iterable[Suggestion], step_s: float | None = None
) -> list[Advice]:
    """With the job's own `step_s`, only what is faster."""
    given: list[Advice] = []
    for suggestion in suggestions:
        layout = suggestion.layout
        sizes = (layout.micro_batch, layout.micro_batches, layout.global_batch)
        made = edited(found.reading, suggestion.changes | dict(zip(BATCH_KEYS, sizes, strict=True)))
        try:
            advice = made and made[0] and _predicted(found, made[0], Configured.of(made[1]), step_s)
        except InputError:
            continue
        if advice and (step_s is None or step_s > WORTH_CHANGING * advice.step_s):
            given.append(advice)
    return [
        advice
        for index, advice in enumerate(given)
        if advice not in given[:index] and not any(_is_better(each, advice) for each in given)
    ]


def _is_better(one: Advice, other: Advice) -> bool:
    """It is a part of the other's diff, and about as fast."""
    return set(one.edits) < set(other.edits) and one.step_s < WORTH_CHANGING * other.step_s


def _predicted(
    before: Configured, edits: Iterable[Edit], after: Configured, step_s: float | None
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
        edits=tuple(map(_key_edit, edits)),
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
