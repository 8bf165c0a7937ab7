"""The Plan: an immutable answer, from which every view is drawn."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Literal, TypeAlias

from sixnd.evidence.published import PublishedRun
from sixnd.formula import Figure, Origin
from sixnd.job.job import Job, Layout
from sixnd.planner.problem import Problem
from sixnd.planner.workload import Workload
from sixnd.records import NOT_IN_JSON, Record
from sixnd.reliability.finish import Finish
from sixnd.reliability.goodput import Reliability
from sixnd.scaling.assessment import Scaling
from sixnd.scenario.inputs import Scenario
from sixnd.scenario.plan_file import PlanFile
from sixnd.site.allocation import Allocation
from sixnd.site.budget import HourBudget
from sixnd.site.cost import Cost
from sixnd.site.fabric import Fabric
from sixnd.site.power import Power
from sixnd.step.predict import Prediction
from sixnd.units import DAYS

TOPICS = ("Work", "Speed", "Cluster", "Failures", "Schedule", "Memory", "Site", "Fabric", "Cost")

Question: TypeAlias = Literal[
    "days", "gpus", "tokens", "params", "params and tokens", "verdict", "sizes"
]


@dataclass(frozen=True)
class Work:
    model: str
    method: str
    params: float
    active_params: float
    flop_params: float
    mtp_params: int
    trainable_params: float
    tokens: float
    flops: float
    attention_flops: float
    recompute_flops: float | None
    seq_len: int
    global_batch: int
    steps: int
    objective: str
    examples: float | None
    epochs: float | None


@dataclass(frozen=True)
class Cluster:
    gpu: str
    gpu_name: str
    gpus: int
    nodes: int
    gpus_needed: int | None
    spare_nodes: int
    gpus_per_node: int
    domain_size: int
    nic_gbps: float


@dataclass(frozen=True)
class Speed:
    """`mfu` is 6N over the dense BF16 peak. The other forms say in their name how they differ."""

    origin: Origin
    mfu: float
    mfu_p10: float
    mfu_p90: float
    effective_tflops: float
    tokens_per_s: float
    tokens_per_s_per_gpu: float
    tokens_per_s_per_gpu_p10: float
    tokens_per_s_per_gpu_p90: float
    cluster_pflops: float
    peak_pflops: float
    mfu_causal_attention: float
    mfu_full_attention: float
    mfu_of_precision_peak: float
    hfu: float | None
    mean_network_gbps: float | None  # what a GPU sends beyond its fast domain


@dataclass(frozen=True)
class Memory:
    """`fits` is about the worst GPU's peak; with a given speed, about the state alone."""

    state_bytes: float
    weights_bytes: float
    gradients_bytes: float
    optimizer_bytes: float
    state_bytes_per_gpu_by_zero: tuple[float, ...]  # stages 0 to 3, data parallel over all GPUs
    min_gpus_for_state: int
    gpu_bytes: float
    usable_bytes: float
    cluster_bytes: float
    peak_bytes: float | None
    host_bytes_per_node: float
    fits: bool
    # Of a fine-tune: the largest that fit, each with all else as planned.
    max_micro_batch: int | None
    max_seq_len: int | None


@dataclass(frozen=True)
class Schedule:
    days: float
    days_p10: float
    days_p50: float
    days_p90: float
    training_days: float
    ideal_days: float
    gpu_hours: float
    step_s: float


@dataclass(frozen=True)
class ExecutionSummary:
    """Why the run takes longer than its best layout would, and what an expert team would need."""

    level: str
    step_factor: float  # the steady speed, over that of the best layout
    lost_share: float  # of calendar time, between steps
    expert_days: float | None = None  # on the same cluster
    expert_rental_usd: float | None = None
    expert_invoice_usd: float | None = None


@dataclass(frozen=True)
class Indicative:
    """A usual layout for a run whose speed was given, at that speed."""

    layout: str
    peak_bytes: float
    activation_bytes: float
    hfu: float
    mean_network_gbps: float


@dataclass(frozen=True)
class FastestLayout:
    """One that was passed over for a more usual layout."""

    name: str
    speed_factor: float
    peak_bytes: float


@dataclass(frozen=True)
class Verdict:
    """The plan against the limits that were given. A margin is what is left over."""

    holds: bool
    deadline_days: float | None
    meets_deadline: bool | None
    margin_days: float | None
    mfu_needed: float | None
    effective_tflops_needed: float | None
    budget_usd: float | None
    margin_usd: float | None
    hour_budget: HourBudget | None
    power_cap_kw: float | None
    margin_kw: float | None


@dataclass(frozen=True)
class LayoutSettings:
    """A layout as results give it."""

    tp: int
    pp: int
    vp: int
    cp: int
    ep: int
    etp: int
    dp: int
    zero: int
    shard_size: int
    micro_batch: int
    micro_batches: int
    global_batch: int
    recompute: str
    sequence_parallel: bool


def settings_of(layout: Layout) -> dict[str, Any]:
    return {each.name: getattr(layout, each.name) for each in fields(LayoutSettings)}


@dataclass(frozen=True)
class ChosenLayout(LayoutSettings):
    framework: str
    release: str  # whose defaults were assumed
    precision: str
    options: Mapping[str, Any]  # software inputs that the search turned on
    searched: int
    fastest: FastestLayout | None


@dataclass(frozen=True)
class Assumption:
    name: str
    label: str
    value: float | str | bool
    shown: str
    origin: Origin
    source: str


@dataclass(frozen=True)
class Equation:
    """One line of the working: `name` = `formula` = `values` = `shown`."""

    name: str
    label: str
    topic: str
    formula: str
    values: str
    value: float
    shown: str
    source: str


@dataclass(frozen=True)
class SizeOption:
    gpus: int
    nodes: int
    days: float
    days_p10: float
    days_p90: float
    mfu: float
    goodput: float
    rental_usd: float | None
    facility_kw: float | None
    invoice_usd: float | None
    global_batch: int


@dataclass(frozen=True)
class NetworkOption:
    nic_gbps: float
    oversubscription: float
    days: float
    rental_usd: float | None
    fabric_usd: float | None


@dataclass(frozen=True)
class OwnershipOption:
    """This run's cost on a bought cluster that is busy for this share of its life."""

    utilization: float
    owned_usd: float


@dataclass(frozen=True)
class Sensitivity:
    """What the answer becomes when one input alone is `low`, or `high`."""

    name: str
    label: str
    low: float
    high: float
    low_shown: str
    high_shown: str
    days_at_low: float
    days_at_high: float
    rental_usd_at_low: float | None
    rental_usd_at_high: float | None


@dataclass(frozen=True, kw_only=True, repr=False)
class Plan(Record):
    name: str | None
    solved_for: Question
    work: Work
    cluster: Cluster
    speed: Speed
    schedule: Schedule
    execution: ExecutionSummary
    verdict: Verdict | None
    layout: ChosenLayout | None
    step: Prediction | None
    memory: Memory
    reliability: Reliability
    finish: Finish
    power: Power
    fabric: Fabric
    cost: Cost
    allocation: Allocation | None
    scaling: Scaling | None
    nearest_runs: tuple[PublishedRun, ...]
    notes: tuple[str, ...]
    indicative: Indicative | None = None
    # Studies plan the run again under other conditions, so they are made only on request.
    sizes: tuple[SizeOption, ...] = ()
    networks: tuple[NetworkOption, ...] = ()
    nic_gbps_needed: float | None = None  # the slowest of `networks` that costs under 2%
    ownership: tuple[OwnershipOption, ...] = ()
    sensitivity: tuple[Sensitivity, ...] = ()
    subjects: tuple[str, ...] = field(default=(), metadata=NOT_IN_JSON)  # opened in detail
    inputs: Mapping[str, Any]
    assumptions: tuple[Assumption, ...]
    explanation: tuple[Equation, ...]

    problem: Problem = field(metadata=NOT_IN_JSON, compare=False)
    workload: Workload = field(metadata=NOT_IN_JSON, compare=False)
    job: Job = field(metadata=NOT_IN_JSON, compare=False)  # with the options that were chosen
    chosen_layout: Layout | None = field(metadata=NOT_IN_JSON, compare=False)
    # Every input and result, each after those that it is computed from.
    figures: tuple[Figure, ...] = field(metadata=NOT_IN_JSON, compare=False)

    def __repr__(self) -> str:
        cluster = f"{self.cluster.gpus:,} x {self.cluster.gpu_name}"
        return f"<Plan: {self.work.model} on {cluster}, {DAYS.show(self.schedule.days)}>"

    @property
    def scenario(self) -> Scenario:
        return self.problem.scenario

    @property
    def plan_file(self) -> PlanFile:
        return PlanFile(self.scenario)
