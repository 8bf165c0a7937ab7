"""One job on one machine, at the count of GPUs for which the invoice is least."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

from sixnd.formula import Worksheet
from sixnd.hardware.offers import Offer
from sixnd.planner.problem import Problem
from sixnd.planner.solve.candidate import Candidate, try_cluster
from sixnd.planner.solve.clusters import ClusterSizes, fewest_gpus
from sixnd.planner.solve.limits import most_gpus_to_have
from sixnd.planner.solve.state import min_gpus_for_state
from sixnd.planner.workload import Workload
from sixnd.reliability.finish import enter_percentiles
from sixnd.site.cost import invoice
from sixnd.units import HOURS_PER_DAY, SECONDS_PER_DAY, TERA

_ALIKE = 1e-9


@dataclass(frozen=True)
class Billed:
    candidate: Candidate

    @cached_property
    def sheet(self) -> Worksheet:
        sheet = self.candidate.sheet.continued()
        enter_percentiles(sheet, self.candidate.finish)
        invoice(sheet)
        return sheet

    @property
    def usd(self) -> float:
        return self.sheet["invoice_usd"].value


@dataclass(frozen=True)
class OnOffer:
    """`problem` names no `gpus`; `count` is the user's, if they gave one."""

    offer: Offer
    problem: Problem
    workload: Workload
    count: int | None

    @cached_property
    def most_gpus(self) -> int:
        limits = (self.count, self.offer.max_gpus, most_gpus_to_have(self.problem))
        return min(filter(None, limits))

    @property
    def least_gpu_days(self) -> float:
        """At the peak, which no run reaches."""
        job = self.workload.job
        peak = job.machine.gpu.peak_tflops(job.software.precision) * TERA
        return self.workload.flops / peak / SECONDS_PER_DAY

    @property
    def least_usd(self) -> float:
        scenario = self.problem.scenario
        price = scenario.usd_per_gpu_hour(self.problem.machine.gpu) or 0
        if scenario.supplier_of("price_per_node_hour") and not scenario.spot:
            discounted = self.offer.from_nodes.get("price_per_node_hour", {}).values()
            price = min([price, *(usd / self.problem.machine.gpus_per_node for usd in discounted)])
        return self.least_gpu_days * HOURS_PER_DAY * price

    def on(self, gpus: int) -> Candidate | None:
        """Planned without what cannot matter, so that like machines share one search."""
        machine = self.problem.machine
        plain = replace(machine, host_memory_bytes=None)
        if gpus <= min(machine.gpus_per_node, machine.domain_size):
            plain = replace(plain, nic_gbps=machine.gpu.nic_gbps or 1)
        workload = replace(self.workload, job=replace(self.workload.job, machine=plain))
        candidate = try_cluster(self.problem, workload, gpus)
        if candidate and candidate.job.software.offloads:
            return try_cluster(self.problem, self.workload, gpus)
        is_too_small = self.problem.scenario.given_speed and gpus < self._holding_state
        return None if is_too_small else candidate

    def smallest(self, days: float) -> Candidate | None:
        """The fewest GPUs that meet `days`, else the fastest. None if the job never fits."""
        if self.count:
            return self.on(self.count)
        # What is sold at the least is paid for, so it is all used.
        least = min(max(self.offer.min_gpus, self._lot), self.most_gpus)
        first = self.on(least) if self.least_gpu_days <= least * days else None
        if first and (first.meets(days) or least == self.most_gpus):
            return first
        found = fewest_gpus(self.problem, self.workload, days, self.most_gpus)
        if found and self.problem.scenario.given_speed and found.gpus < self._holding_state:
            holding = ClusterSizes.of(self.problem).between(self._holding_state - 1, self.most_gpus)
            return self.on(holding[0]) if holding else None
        return found or self._on_part_of(least)

    def _on_part_of(self, gpus: int) -> Candidate | None:
        """A given batch may be too small to divide among all the GPUs of a node."""
        parts = (gpus >> halvings for halvings in range(1, gpus.bit_length()))
        tried = map(self.on, parts) if self.workload.batch.exact else ()
        return next(filter(None, tried), None)

    def alternatives(self, smallest: Candidate, days: float) -> list[Candidate]:
        """Sizes on time that the terms may favour: one that fills its racks, or saves a period."""
        if self.count:
            return []
        period, found = self.problem.scenario.billing_days, []
        whole = math.floor(smallest.planned_days / period) * period if period else 0
        if whole >= max(self.problem.scenario.min_term_days or 0, _ALIKE):
            found.append(self.smallest(whole))
        spares = smallest.sheet["spare_nodes"].whole * self.problem.machine.gpus_per_node
        paid = min(smallest.sheet["billed_gpus"].whole - spares, self.most_gpus)
        if (filled := ClusterSizes.of(self.problem).within(paid)) > smallest.gpus:
            found.append(self.on(filled))
        return [each for each in found if each and each.meets(days)]

    def doubled(self, gpus: int) -> Candidate | None:
        return self.on(2 * gpus) if not self.count and 2 * gpus <= self.most_gpus else None

    @property
    def _lot(self) -> int:
        scenario = self.problem.scenario
        return self.problem.machine.gpus_per_node if scenario.is_sold_by_node else 1

    @cached_property
    def _holding_state(self) -> int:
        return min_gpus_for_state(self.problem, self.workload)


def cheapest(options: list[Billed]) -> Billed:
    """Of those that cost the same, as under a minimum term, the fastest."""
    least = min(option.usd for option in options)
    tied = (option for option in options if option.usd <= least * (1 + _ALIKE))
    return min(tied, key=lambda option: option.candidate.planned_days)
