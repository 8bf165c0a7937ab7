"""The legal layouts of a job, enumerated one column at a time.

After each column every rule that can be checked is, so the table never grows far beyond its
final size, and the rule that removes its last row is the reason why no layout exists.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from sixnd.allowance import spend
from sixnd.architecture.blocks import Experts
from sixnd.errors import InputError
from sixnd.frameworks.rules import layers_of, pipeline_slots, rules_for
from sixnd.job.framework import DEGREES, RECOMPUTE, Rule
from sixnd.job.job import Job
from sixnd.messages import Message, flags
from sixnd.scenario.layout import LayoutConstraints
from sixnd.search.shortlist import shortlist
from sixnd.step.inputs.layouts import Bools, Ints, Layouts

Table = dict[str, np.ndarray]

LEAST_BATCH_SHARE = 0.75
MAX_TP = 64
MICRO_BATCHES = (1, 2, 3, 4, 5, 6, 7, 8, 12, 16, 24, 32, 48, 64, 128)


@dataclass(frozen=True)
class Batch:
    """Sequences in a step. Unless `exact`, a ceiling that a layout may trim by up to a quarter.

    With `per_gpu`, it grows with the cluster once that would otherwise have less.
    """

    sequences: int
    exact: bool
    per_gpu: float = 0

    def on(self, gpus: int) -> "Batch":
        if not self.per_gpu:
            return self
        sequences = max(self.sequences, math.ceil(gpus * self.per_gpu))
        one_round = math.ceil(gpus * max(self.per_gpu, 1))
        if not self.exact and sequences >= one_round:
            sequences = round(sequences / one_round) * one_round
        return Batch(sequences, self.exact)


@dataclass(frozen=True)
class Violation:
    """Why no layout is legal: the rule that the last one failed, and the columns it read."""

    sentence: str
    columns: tuple[str, ...]


def candidates(
    job: Job, gpus: int, batch: Batch, constraints: LayoutConstraints, *, wide: bool = False
) -> Layouts | Violation:
    """The legal layouts that are worth timing, each with the most recomputation on offer.

    `wide` adds those that are worth it only when nothing else fits.
    """
    rules = [_sequence_parallel(job, constraints), _near(batch), *_offload(job), *rules_for(job)]
    rules += shortlist(job, divisors(gpus), batch.sequences, constraints, wide)
    start = {"gpus": np.array([gpus])}
    table = _enumerate(start, _choices(job, divisors(gpus), constraints), rules, batch)
    if isinstance(table, Violation):
        return table
    table["recompute"] = np.full_like(table["tp"], recompute_choices(job, constraints)[-1])
    return Layouts(**{field.name: table[field.name] for field in fields(Layouts)})


def recompute_choices(job: Job, constraints: LayoutConstraints) -> list[int]:
    """Positions in `RECOMPUTE`, least recomputation first."""
    can = job.framework.capabilities
    names = can.recompute
    if job.software.cuda_graphs and job.architecture.is_moe and not can.graphs_whole_layers:
        names = ("none", "selective")
    if job.software.activation_offload and job.software.offloads_all_activations:
        names = ("full",)  # only checkpoints are few enough to send to the host
    return [
        RECOMPUTE.index(name)
        for name in ([constraints.recompute] if constraints.recompute else names)
    ]


def check_constraints(job: Job, batch: Batch, constraints: LayoutConstraints) -> None:
    """Refuse pins that break a rule on a cluster of any size."""
    experts = [mixture.count for mixture in layers_of(job.architecture, Experts)]
    choices = _choices(job, divisors(2 * math.lcm(*experts)), constraints)
    # Nothing but EP ever has to exceed 2 for the sake of another pin.
    few = {name: values if name == "ep" else values[:2] for name, values in choices.items()}
    if constraints.shard_size is None:
        del few["shard_size"]
    start = {"global_batch" if batch.exact else "ceiling": np.array([batch.sequences])}
    rules = [_sequence_parallel(job, constraints), _within(batch), *_offload(job), *rules_for(job)]
    violation = _enumerate(start, few, rules, batch)
    if isinstance(violation, Violation):
        at_fault = [
            name for name in violation.columns if getattr(constraints, name, None) is not None
        ]
        advice = Message(
            " Change {}, or leave it out to have it searched.", flags(at_fault, " or ")
        )
        raise InputError(
            f"{violation.sentence}." + (advice if at_fault else ""),
            at_fault[0] if at_fault else None,
        )


def divisors(number: int) -> Ints:
    small = np.arange(1, math.isqrt(number) + 1)
    small = small[number % small == 0]
    return np.unique(np.concatenate([small, number // small]))


def _choices(job: Job, factors: Ints, constraints: LayoutConstraints) -> Table:
    """The values that each column may take, in the order of enumeration."""
    can, model = job.framework.capabilities, job.architecture
    free: dict[str, Sequence[int] | Ints] = {
        "tp": factors[factors <= MAX_TP],
        "cp": factors[factors <= job.seq_len],
        "sequence_parallel": [False, True],
        "pp": factors[factors <= len(model.blocks)],
        "vp": range(1, pipeline_slots(model) // 2 + 1),
        "micro_batch": MICRO_BATCHES,
        "ep": factors,
        "etp": factors[factors <= MAX_TP],
        "zero": can.zero_stages,
        "shard_size": factors,
    }
    free |= {name: [1] for name in DEGREES if name not in can.degrees}
    pinned = {name: [value] for name in free if (value := getattr(constraints, name)) is not None}
    pinned.pop("sequence_parallel", None)  # it follows TP: see `_sequence_parallel`
    if not model.is_moe:  # Megatron's ETP follows TP by default, and without experts does nothing
        pinned["etp"] = [1]
    return {name: np.asarray(values) for name, values in (free | pinned).items()}


def _enumerate(table: Table, choices: Table, rules: list[Rule], batch: Batch) -> Table | Violation:
    for name, values in choices.items():
        # Rows by values, as a grid: only the cells that pass are ever copied.
        grid = {key: column[:, None] for key, column in table.items()} | {name: values[None, :]}
        _derive(grid, batch)
        passing: Bools = np.ones(np.broadcast_shapes(*(c.shape for c in grid.values())), bool)
        for rule in (rule for rule in rules if grid.keys() >= set(rule.needs)):
            still_passing = passing & rule.on(grid)
            if not still_passing.any():
                return _violation(rule, _cells(grid, passing))
            passing = still_passing
        rules = [rule for rule in rules if not grid.keys() >= set(rule.needs)]
        spend(layouts=int(np.count_nonzero(passing)))
        table = _cells(grid, passing)
    return table


def _cells(grid: Table, passing: Bools) -> Table:
    rows, values = np.nonzero(passing)

    def picked(column: np.ndarray) -> np.ndarray:
        if column.shape == (len(passing), 1):
            return column[:, 0][rows]
        return np.broadcast_to(column, passing.shape)[rows, values]

    return {name: picked(column) for name, column in grid.items()}


def _violation(rule: Rule, table: Table) -> Violation:
    # Cite the layout that came closest: few replicas ask least of the batch.
    is_about_batch = "dp" in table and {"global_batch", "micro_batches"} & set(rule.needs)
    row = int(np.argmin(table["dp"])) if is_about_batch else 0
    values = {name: column[row].item() for name, column in table.items()}
    return Violation(rule.violation.format(**values), rule.needs)


def _derive(grid: Table, batch: Batch) -> None:
    """Add the columns that follow from the others."""
    if {"gpus", "pp"} <= grid.keys() and "dp" not in grid:
        grid["dp"] = grid["gpus"] // (grid["tp"] * grid["pp"] * grid["cp"])
    if {"dp", "micro_batch"} <= grid.keys() and "micro_batches" not in grid:
        one_round = grid["dp"] * grid["micro_batch"]
        multiple = one_round * np.where(grid["vp"] > 1, grid["pp"], 1)
        trimmed_by = 0 * multiple if batch.exact else batch.sequences % multiple
        grid["global_batch"] = batch.sequences - trimmed_by
        grid["micro_batches"] = grid["global_batch"] // one_round
        grid["batch_multiple"] = multiple


def _offload(job: Job) -> list[Rule]:
    rule = Rule(lambda zero: zero == 3, "weights are offloaded only under ZeRO 3, not {zero}")
    return [rule] * job.software.param_offload


def _within(batch: Batch) -> Rule:
    return Rule(
        lambda micro_batch: micro_batch <= batch.sequences,
        f"the micro-batch {{micro_batch}} is more than the global batch of {batch.sequences:,}",
    )


def _near(batch: Batch) -> Rule:
    return Rule(
        lambda global_batch: global_batch >= LEAST_BATCH_SHARE * batch.sequences,
        "DP {dp:,} needs a global batch that is a multiple of {batch_multiple:,}, "
        f"and none lies at or just below the default of {batch.sequences:,}",
    )


def _sequence_parallel(job: Job, constraints: LayoutConstraints) -> Rule:
    """It is on wherever it can be, as it costs nothing, and means nothing without TP."""
    if constraints.sequence_parallel is not None:
        asked = constraints.sequence_parallel
        return Rule(lambda sequence_parallel, tp: sequence_parallel == (asked & (tp > 1)))
    offered = job.framework.capabilities.sequence_parallel
    return Rule(
        lambda sequence_parallel, tp, cp: (
            sequence_parallel == (offered & (tp > 1) & (job.seq_len % (tp * cp) == 0))
        )
    )
