"""Ranks machines for one job, and says why the others are out."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from sixnd.errors import InputError, NoPlanError
from sixnd.frameworks.maxtext import MAXTEXT
from sixnd.hardware.offers import Offer
from sixnd.messages import Message
from sixnd.planner.problem import Problem
from sixnd.planner.results.rent import Cause, Exclusion, RankedOffer
from sixnd.planner.solve.on_offer import Billed, OnOffer, cheapest
from sixnd.scenario.inputs import Scenario
from sixnd.site.rent import network_mark, price_date, price_marks, size_limit
from sixnd.units import BYTES, DAYS, GPU_BYTES, HOURS_PER_DAY, USD, counted

_FAR_DEARER = 2  # a machine that costs this many times the cheapest even at its peak is not planned
# Unsourced: more nodes than this are not planned on an ordinary network.
_MOST_SLOW_NODES, _FAST_GBPS = 128, 100
_CONTENDING = 1.5  # up to this many times the cheapest, larger clusters are tried too
_CONTENDERS = 12
_MAX_DOUBLINGS = 3
_MUCH_FASTER = 0.8  # of the time


@dataclass(frozen=True)
class Choice:
    offer: Offer
    spot: bool


class _Out(Exception):
    def __init__(self, cause: Cause, reason: str) -> None:
        self.cause, self.reason = cause, reason


@dataclass
class Ranker:
    job: Scenario
    days: float
    nearest: RankedOffer | None = None  # of those that break a limit
    _excluded: list[Exclusion] = field(default_factory=list)

    def rank(
        self, choices: Sequence[Choice], progress: Callable[[Sequence[Any]], Iterable[Any]]
    ) -> tuple[tuple[RankedOffer, ...], tuple[RankedOffer, ...], tuple[Exclusion, ...]]:
        """The offers by invoice, those worth paying more for, and the machines that are out."""
        placed = [each for choice in choices if (each := self._placed(choice))]
        planned: list[tuple[OnOffer, list[Billed]]] = []
        least_usd = math.inf
        for on_offer in progress(sorted(placed, key=lambda each: each.least_usd)):
            try:
                options = self._options(on_offer, least_usd)
            except (_Out, InputError, NoPlanError) as out:
                self._exclude(Choice(on_offer.offer, on_offer.problem.scenario.spot), out)
                continue
            planned.append((on_offer, options))
            scenario = on_offer.problem.scenario
            if not (scenario.spot or price_marks(scenario)):  # which the user may not get
                least_usd = min(least_usd, cheapest(options).usd)
        planned.sort(key=lambda each: cheapest(each[1]).usd)
        for on_offer, options in planned[:_CONTENDERS]:
            if cheapest(options).usd <= _CONTENDING * least_usd:
                options += self._larger(on_offer, cheapest(options))

        best = sorted((_ranked(cheapest(options)) for _, options in planned), key=_by_invoice)
        every = [_ranked(option) for _, options in planned for option in options]
        return tuple(best), tuple(_worth_more(every)), tuple(self._excluded)

    def _placed(self, choice: Choice) -> OnOffer | None:
        job, offer = self.job, choice.offer
        changes = {"machine": offer.name, "gpus": None, "spot": choice.spot or None}
        if not job.offer:
            changes["gpu"] = None  # it was only a filter
        try:
            scenario = Scenario.of(job.given() | changes | {"offers": offer.entries})
            if not scenario.given_price:
                spot = Message("; it has a spot price ({--spot})")
                is_spot = offer.spot_price_per_node_hour and not job.spot
                raise _Out("price", "no on-demand price is known" + (spot if is_spot else ""))
            problem = Problem.of(scenario, job)
            return OnOffer(offer, problem, problem.workload(), job.gpus)
        except (_Out, InputError) as out:
            self._exclude(choice, out)
            return None

    def _exclude(self, choice: Choice, out: _Out | InputError | NoPlanError) -> None:
        cause, reason = (
            (out.cause, out.reason) if isinstance(out, _Out) else ("software", out.message)
        )
        offer = choice.offer
        out_as = offer.name, offer.provider, choice.spot, offer.own
        self._excluded.append(Exclusion(*out_as, cause, reason))

    def _options(self, on_offer: OnOffer, least_usd: float) -> list[Billed]:
        """The sizes within the limits that may be the cheapest."""
        self._refuse_unplanned(on_offer, least_usd)
        smallest = on_offer.smallest(self.days)
        if smallest is None:
            raise _Out("memory", _too_little_memory(on_offer))
        if not smallest.meets(self.days):
            self._consider(Billed(smallest))
            time, gpus = DAYS.show(smallest.planned_days), counted(smallest.gpus, "GPU")
            raise _Out("deadline", f"at its fastest it takes {time}, on {gpus}")
        options = [Billed(each) for each in (smallest, *on_offer.alternatives(smallest, self.days))]
        if not (affordable := [each for each in options if self._is_affordable(each)]):
            self._consider(cheapest(options))
            raise _Out("budget", f"its invoice of {USD.show(cheapest(options).usd)} is over budget")
        return affordable

    def _refuse_unplanned(self, on_offer: OnOffer, least_usd: float) -> None:
        """What is known without a search. The user's own offers are planned in any case."""
        offer, job, most = on_offer.offer, on_offer.workload.job, on_offer.most_gpus
        if offer.max_gpus and (self.job.gpus or 0) > offer.max_gpus:
            raise _Out("size", size_limit(offer, job.machine))
        stated, gpu = dict(job.given), job.machine.gpu
        if "bf16" in gpu.lacks and "bf16" in (stated.get("precision"), stated.get("weight_dtype")):
            raise _Out("software", f"the {gpu.name} has no BF16")
        is_chosen = offer.own or self.job.names_gpu or self.job.framework == MAXTEXT.name
        needs_porting = job.is_fine_tune or job.framework is not MAXTEXT
        if job.machine.gpu.vendor == "Google" and needs_porting and not is_chosen:
            raise _Out(
                "software", Message("a TPU needs other software, such as {--framework maxtext}")
            )
        if offer.own:
            return
        if (days := on_offer.least_gpu_days / most) > self.days:
            reason = f"even at its peak it takes {DAYS.show(days)}, on {counted(most, 'GPU')}"
            raise _Out("deadline", reason)
        nodes = on_offer.least_gpu_days / self.days / job.machine.gpus_per_node
        if not offer.rdma and job.machine.nic_gbps < _FAST_GBPS and nodes > _MOST_SLOW_NODES:
            raise _Out("network", f"it would need over {nodes:,.0f} nodes, and has no RDMA")
        # One node has one speed, which may be worth its price. More nodes can be had anywhere.
        if nodes > 1 and on_offer.least_usd > _FAR_DEARER * least_usd:
            raise _Out("dear", f"even at its peak it costs {USD.show(on_offer.least_usd)}")

    def _larger(self, on_offer: OnOffer, option: Billed) -> Iterator[Billed]:
        """Twice the GPUs, and again while that costs less, as it may where memory was short."""
        for _ in range(_MAX_DOUBLINGS):
            candidate = on_offer.doubled(option.candidate.gpus)
            if not candidate or not candidate.meets(self.days):
                return
            smaller, option = option, Billed(candidate)
            if self._is_affordable(option):
                yield option
            if option.usd >= smaller.usd:
                return

    def _is_affordable(self, option: Billed) -> bool:
        return option.usd <= (self.job.budget or math.inf)

    def _consider(self, option: Billed) -> None:
        def excess(offer: RankedOffer) -> float:
            return max(offer.days / self.days, offer.invoice_usd / (self.job.budget or math.inf))

        self.nearest = min(filter(None, (self.nearest, _ranked(option))), key=excess)


def _too_little_memory(on_offer: OnOffer) -> str:
    machine, most = on_offer.problem.machine, on_offer.most_gpus
    count = f"{most:,} x " if on_offer.count or on_offer.offer.max_gpus else "GPUs of "
    host = machine.host_memory_bytes
    hosted = f", with {BYTES.show(host)} on the host" if host else ""
    return f"no layout fits {count}{GPU_BYTES.show(machine.usable_bytes)}{hosted}"


def _ranked(option: Billed) -> RankedOffer:
    candidate, sheet = option.candidate, option.sheet
    scenario, machine = candidate.problem.scenario, candidate.problem.machine
    offer, nodes, days = scenario.offer, sheet["nodes"].whole, sheet["days"].value
    assert offer
    life_hours = sheet.known("eviction_hours")
    return RankedOffer(
        machine=offer.name,
        provider=offer.provider,
        gpu=machine.gpu.id,
        gpu_name=machine.gpu.name,
        gpus=candidate.gpus,
        nodes=nodes,
        billed_gpus=sheet["billed_gpus"].whole,
        spot=scenario.spot,
        own=offer.own,
        framework=candidate.job.framework.name,
        mfu=sheet["mfu"].value,
        days=days,
        days_p90=sheet["days_p90"].value,
        billed_days=sheet["billed_days"].value,
        evictions=life_hours and nodes * days * HOURS_PER_DAY / life_hours,
        price_per_gpu_hour=sheet["price_per_gpu_hour"].value,
        price_date=price_date(scenario),
        invoice_usd=option.usd,
        invoice_usd_p90=sheet["invoice_usd_p90"].value,
        due_at_signing_usd=sheet.known("due_at_signing_usd"),
        marks=(
            *price_marks(scenario),
            *filter(None, [network_mark(scenario, candidate.gpus, machine)]),
        ),
    )


def _by_invoice(offer: RankedOffer) -> tuple[float, float]:
    return offer.invoice_usd, offer.days


def _worth_more(options: Sequence[RankedOffer]) -> list[RankedOffer]:
    """Each is much faster than the one before it, and by a larger factor than it is dearer."""
    ordered = sorted(options, key=_by_invoice)
    steps = ordered[:1]
    for option in ordered:
        time = option.days / steps[-1].days
        if time <= _MUCH_FASTER and option.invoice_usd * time <= steps[-1].invoice_usd:
            steps.append(option)
    return steps[1:]
