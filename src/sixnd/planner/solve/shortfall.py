"""The answer when nothing fits: why, and what each remedy would mean for the whole run."""

from dataclasses import replace

from sixnd.errors import InputError, NoPlanError
from sixnd.planner.problem import Problem
from sixnd.planner.solve.candidate import try_cluster
from sixnd.planner.solve.limits import most_gpus_to_have
from sixnd.planner.workload import Workload
from sixnd.search.suggestions import Shortfall, shortfall
from sixnd.search.trials import Changes, Setup, Suggestion


class DoesNotFitError(NoPlanError):
    def __init__(self, shortfall: Shortfall) -> None:
        super().__init__(shortfall.message)
        self.shortfall = shortfall


def nothing_fits(problem: Problem, workload: Workload, gpus: int) -> DoesNotFitError:
    return DoesNotFitError(shortfall_of(problem, workload, gpus))


def setup_of(problem: Problem, workload: Workload, gpus: int) -> Setup:
    def after(changes: Changes) -> Setup:
        size = changes.get("gpus", gpus)
        if problem.scenario.grad_accum and "global_batch" not in changes:  # keep that batch
            pins = {name: getattr(problem.constraints, name) for name in ("tp", "pp", "cp")}
            changes = pins | {"global_batch": workload.batch.on(size).sequences} | changes
        if size > max(gpus, most_gpus_to_have(problem)):
            raise InputError("the limits allow no such cluster.")
        other = replace(problem.overridden(**changes), given_size=workload.size)
        flops = workload.flops if workload.tokens_origin == "solved" else None
        return setup_of(other, other.workload(flops), size)

    return Setup(workload.job, gpus, workload.batch, problem.constraints, problem.constants, after)


def shortfall_of(problem: Problem, workload: Workload, gpus: int) -> Shortfall:
    found = shortfall(setup_of(problem, workload, gpus))
    return replace(found, remedies=tuple(with_days(problem, each) for each in found.remedies))


def with_days(problem: Problem, suggestion: Suggestion) -> Suggestion:
    if problem.solves_work:  # the days are given, and the work is open
        return suggestion
    try:
        after = problem.overridden(**suggestion.changes)
        candidate = try_cluster(after, after.workload(), suggestion.layout.gpus)
    except InputError:
        return suggestion
    return replace(suggestion, days=candidate.sheet["days"].value if candidate else None)
