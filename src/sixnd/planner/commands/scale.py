"""`scale`: the best size and tokens for a budget, and what the alternatives cost."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from sixnd.errors import InputError, NoPlanError, for_input, within
from sixnd.job.methods import METHODS
from sixnd.messages import Message, flag
from sixnd.planner.commands.plan import run_of
from sixnd.planner.commands.single_run import plan_run
from sixnd.planner.problem import Problem
from sixnd.planner.results.plan import Plan
from sixnd.planner.results.sizing import Comparison, Sizing, SizingCluster, TrainingLength
from sixnd.planner.workload import Size
from sixnd.scaling.assessment import assess
from sixnd.scaling.choices import law_choices, serving, size_choices
from sixnd.scaling.estimate import estimate_optimum
from sixnd.scaling.forms import training_flops
from sixnd.scaling.optimum import budget_where, optimal_split, predicted_loss
from sixnd.scaling.repeats import token_returns
from sixnd.scenario.inputs import INPUTS
from sixnd.scenario.plan_file import Source, load_plan_file
from sixnd.units import COUNT

TOKEN_FACTORS = (1 / 2, 2, 4)
MAX_COMPARISONS = 20


def scale(
    source: Source = None,
    /,
    *,
    phase: str | None = None,
    compare_tokens: float | str | Iterable[float | str] = (),
    **inputs: Any,
) -> Sizing:
    """The best model size and token count for `flops`, for `gpus` and `days`, or for a `budget`.

    With a model and tokens it judges that run, and `compare_tokens` prices other token counts.
    """
    compared = _read_token_counts(compare_tokens)
    problem = _with_budget(Problem.of(run_of(load_plan_file(source, inputs), phase)))
    scenario = problem.scenario
    has_limits = scenario.gpus or scenario.days or scenario.has_budget or scenario.power_mw
    if not (has_limits or compared or (problem.given_size and scenario.tokens)):
        return _sizing(problem, None, compared)
    try:
        return _sizing(problem, plan_run(scenario), compared)
    except NoPlanError as error:
        nearest = error.nearest and _sizing(problem, error.nearest, compared)
        raise NoPlanError(error.message, nearest) from None


def _read_token_counts(typed: float | str | Iterable[float | str]) -> list[float]:
    listed = [typed] if isinstance(typed, str) or not isinstance(typed, Iterable) else list(typed)
    if len(listed) > MAX_COMPARISONS:
        raise InputError(Message("{--compare-tokens} takes up to {} values.", MAX_COMPARISONS))
    with for_input("compare_tokens"), within(flag("compare_tokens")):
        return [INPUTS["tokens"].read(each) for each in listed]


def _with_budget(problem: Problem) -> Problem:
    """A size alone, or tokens alone, stand for the compute at which they are the optimum."""
    scenario, size = problem.scenario, problem.given_size
    if METHODS[scenario.method].trains_adapters:
        raise InputError(
            Message(
                "scaling laws describe training from scratch, not {--method} {}. Use `sixnd "
                "plan` for fine-tuning.",
                scenario.method,
            ),
            "method",
        )
    if problem.fixes_compute or problem.solves_work:
        return problem
    if not (size or scenario.tokens):
        raise InputError(
            Message(
                "give a budget ({--flops}, {--gpus} with {--days}, or {--budget} in dollars), "
                "or a size or a token count to start from.\nFor example: sixnd scale --flops "
                "1e24"
            ),
            "flops",
        )
    least_params, least_tokens = size.flop_params if size else 0, scenario.tokens or 0
    flops = budget_where(
        lambda params, tokens: params >= least_params and tokens >= least_tokens,
        problem.law,
        scenario.unique_tokens,
        scenario.inference_tokens,
    )
    return replace(problem, scenario=scenario.model_copy(update={"flops": flops}))


def _sizing(problem: Problem, plan: Plan | None, compared: list[float]) -> Sizing:
    scenario, law, size = problem.scenario, problem.law, problem.given_size
    weighed = scenario.unique_tokens, scenario.inference_tokens
    if plan:
        params, tokens = plan.work.flop_params, plan.work.tokens
    else:
        workload = problem.workload()
        params, tokens = workload.size.flop_params, workload.tokens
    flops = training_flops(params, tokens)
    has_experts = bool(size and size.active_params < size.params)
    scaling = (plan and plan.scaling) or assess(
        law, params, tokens, None, *weighed, has_experts=has_experts
    )

    def length(other: float) -> TrainingLength:
        best = optimal_split(law, training_flops(params, other), *weighed)
        rental_usd = plan.cost.rental_usd if plan else None
        return TrainingLength(
            params=params,
            tokens=other,
            epochs=other / scenario.unique_tokens if scenario.unique_tokens else None,
            effective_tokens=token_returns(scenario.unique_tokens).effective(other),
            loss=predicted_loss(law, params, other, scenario.unique_tokens),
            days=plan.schedule.days * other / tokens if plan else None,
            rental_usd=None if rental_usd is None else rental_usd * other / tokens,
            optimal_params=best[0],
            optimal_loss=predicted_loss(law, *best, scenario.unique_tokens),
        )

    run = length(tokens)
    others = sorted(set(compared)) or [tokens * factor for factor in TOKEN_FACTORS]
    return Sizing(
        optimum=estimate_optimum(law, flops, *weighed),
        run=run,
        run_is_optimal=math.isclose(params, scaling.optimal_params, rel_tol=1e-3),
        scaling=scaling,
        cluster=_pace(plan) if plan else None,
        sizes=size_choices(law, flops, *weighed),
        comparisons=tuple(_comparison(length(other), run) for other in others),
        serving=serving(law, flops, *weighed),
        laws=law_choices(law, flops),
        notes=tuple(
            dict.fromkeys((*_size_notes(size), *scaling.notes, *(plan.notes if plan else ())))
        ),
        scenario=scenario,
        plan=plan,
        is_comparing=bool(compared),
    )


def _size_notes(size: Size | None) -> list[str]:
    if not size or COUNT.show(size.flop_params) == COUNT.show(size.params):
        return []
    return [
        f"Sizes here count the weights that a token is multiplied by: "
        f"{COUNT.show(size.flop_params)} of this model's {COUNT.show(size.params)}."
    ]


def _comparison(other: TrainingLength, run: TrainingLength) -> Comparison:
    def change(after: float | None, before: float | None) -> float | None:
        return None if after is None or before is None else after - before

    return Comparison(
        **vars(other),
        loss_change=change(other.loss, run.loss),
        days_change=change(other.days, run.days),
        rental_usd_change=change(other.rental_usd, run.rental_usd),
    )


def _pace(plan: Plan) -> SizingCluster:
    return SizingCluster(
        gpu_name=plan.cluster.gpu_name,
        gpus=plan.cluster.gpus,
        mfu=plan.speed.mfu,
        goodput=plan.reliability.goodput,
        days_p10=plan.schedule.days_p10,
        days_p90=plan.schedule.days_p90,
    )
