"""`rent`: one job on every machine that can be rented, ranked by invoice."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from sixnd.errors import InputError, NoPlanError
from sixnd.hardware.offers import instances, key_of
from sixnd.messages import Message, flag
from sixnd.planner.assembly.offers import Choice, Ranker
from sixnd.planner.commands.portable import OF_ONE_GPU, portable_job
from sixnd.planner.problem import Problem
from sixnd.planner.results.rent import RankedOffer, Rentals
from sixnd.planner.solve.limits import HORIZON_DAYS
from sixnd.scenario.inputs import Scenario
from sixnd.scenario.plan_file import PlanFile, Source, stored_form
from sixnd.scenario.quote import PRICES
from sixnd.site.rent import eviction_notes
from sixnd.units import COUNT, DAYS, USD, counted, shown_in

DEFAULT_TOP = 8
MAX_TOP = 1000

Progress = Callable[[Sequence[Any]], Iterable[Any]]


def rent(
    source: Source = None,
    /,
    *sources: Source,
    phase: str | None = None,
    top: int = DEFAULT_TOP,
    **inputs: Any,
) -> Rentals:
    """The cheapest places for a job: `rent(model="llama-3.1-8b", method="qlora", days=1)`.

    Takes what `plan` takes, or the paths of a training config and its companions. `gpu` keeps to
    machines with that part, `spot=True` adds spot prices, and `offers` adds your own. Raises
    NoPlanError when no machine can run the job.
    """
    return rentals_for(*portable_job((source, *sources), phase, inputs), top=top)


def rentals_for(
    job: Scenario, notes: Sequence[str] = (), top: int = DEFAULT_TOP, progress: Progress = iter
) -> Rentals:
    if not isinstance(top, int) or not 1 <= top <= MAX_TOP:
        raise InputError(Message("{--top} must be a whole number from 1 to {:,}.", MAX_TOP), "top")
    _refuse_one_place(job)
    problem = Problem.of(job)
    if problem.solves_work:
        raise InputError(
            Message(
                "rent compares one job: give its {--model}, and {--tokens} or {--examples}. To see "
                "what a budget buys on each machine, sweep with {--vary machine=all}."
            ),
            "tokens",
        )
    workload = problem.workload()
    with shown_in(job.money):
        ranker = Ranker(job, job.days or HORIZON_DAYS)
        offers, faster, excluded = ranker.rank(_choices(job), progress)
        rentals = Rentals(
            model=workload.job.architecture.name,
            method=workload.job.method.name,
            tokens=workload.tokens - workload.tokens_done,
            deadline_days=job.days,
            offers=offers,
            faster=faster,
            excluded=excluded,
            notes=(*notes, *_defaults(problem), *_notes(job, offers[:top])),
            inputs=stored_form(PlanFile(job)),
            top=top,
            plan_file=PlanFile(job),
        )
        if not offers:
            raise NoPlanError(_why_none(rentals, ranker.nearest), rentals)
    return rentals


def _refuse_one_place(job: Scenario) -> None:
    given = job.given()
    if price := next((name for name in PRICES if name in given), None):
        raise InputError(
            Message(
                "rent compares prices, so {} has no place. Put quotes in {--offers}.", flag(price)
            ),
            price,
        )
    if (speed := next((name for name in OF_ONE_GPU if name in given), None)) and not job.names_gpu:
        raise InputError(Message("{} holds for one GPU: name it with {--gpu}.", flag(speed)), "gpu")
    if job.has_budget and not job.budget:
        raise InputError(Message("rent compares invoices: give {--budget} in money."), "budget")


def _choices(job: Scenario) -> list[Choice]:
    own = job.own_offers()
    replaced = {key_of(offer.name) for offer in own}
    listed = (*own, *(each for each in instances() if key_of(each.name) not in replaced))
    offers = [job.offer] if job.offer else list(listed)
    if "gpu" in job.model_fields_set and not job.offer:
        gpu = job.accelerator()
        offers = [offer for offer in offers if offer.gpu_id == gpu.id]
        if not offers:
            raise InputError(
                Message("no listed machine has the {}. Add a quote with {--offers}.", gpu.name),
                "gpu",
            )
    spot = [each for each in offers if job.spot and each.spot_price_per_node_hour]
    return [*(Choice(each, False) for each in offers), *(Choice(each, True) for each in spot)]


def _defaults(problem: Problem) -> Iterator[str]:
    job, workload = problem.scenario, problem.workload()
    if workload.tokens_origin == "derived" and not (job.examples or job.tokens_per_param):
        missing = (
            Message("{--examples} or {--tokens}") if workload.job.is_fine_tune else flag("tokens")
        )
        yield Message("No {} given: this is for {} tokens.", missing, COUNT.show(workload.tokens))
    elif job.examples and not job.mean_len:
        yield Message(
            "No {--mean-len} given: every example is taken to be {:,} tokens long.",
            workload.job.seq_len,
        )


def _notes(job: Scenario, shown: Sequence[RankedOffer]) -> Iterator[str]:
    if not job.days and any(offer.days > HORIZON_DAYS / 2 for offer in shown):
        yield Message("No {--days} given: these finish within {} days.", HORIZON_DAYS)
    if job.days and not job.confidence and shown and shown[0].days_p90 > job.days:
        yield Message(
            "At P90 the cheapest takes {}. {--confidence} 90% ranks for that.",
            DAYS.show(shown[0].days_p90),
        )
    if any(offer.spot for offer in shown):
        yield from eviction_notes(job)
    if shown and not shown[0].own and shown[0].nodes > 1 and shown[0].days > 7:
        yield Message(
            "A list price does not promise {} at once, and a contract of this size usually costs "
            "less. Rank your quotes with {--offers}.",
            counted(shown[0].billed_gpus, "GPU"),
        )


def _why_none(rentals: Rentals, nearest: RankedOffer | None) -> str:
    if not nearest:
        return "no machine can run this job."
    return (
        f"no machine runs this job within its limits. The nearest is {nearest.machine}: "
        f"{DAYS.show(nearest.days)} on {counted(nearest.gpus, 'GPU')}, for "
        f"{USD.show(nearest.invoice_usd)}."
    )
