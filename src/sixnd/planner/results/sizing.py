"""The best model size and token count for a budget, and the alternatives."""

from dataclasses import dataclass, field

from sixnd.planner.results.plan import Plan
from sixnd.records import NOT_IN_JSON, Record
from sixnd.scaling.assessment import Scaling
from sixnd.scaling.choices import LawChoice, Serving, SizeChoice
from sixnd.scaling.estimate import Optimum
from sixnd.scenario.inputs import Scenario


@dataclass(frozen=True)
class TrainingLength:
    """The model trained on `tokens`, at the batch and speed of the plan, if there is one."""

    params: float
    tokens: float
    epochs: float | None
    effective_tokens: float
    loss: float | None
    days: float | None
    rental_usd: float | None
    optimal_params: float  # for the same compute
    optimal_loss: float | None


@dataclass(frozen=True)
class Comparison(TrainingLength):
    """Another token count, and how it differs from the run's."""

    loss_change: float | None
    days_change: float | None
    rental_usd_change: float | None


@dataclass(frozen=True)
class SizingCluster:
    """The cluster behind the days and dollars."""

    gpu_name: str
    gpus: int
    mfu: float
    goodput: float
    days_p10: float
    days_p90: float


@dataclass(frozen=True, kw_only=True)
class Sizing(Record):
    """`run` is what the inputs describe: the optimum, unless they fix the size or the tokens."""

    optimum: Optimum
    run: TrainingLength
    run_is_optimal: bool
    scaling: Scaling
    cluster: SizingCluster | None
    sizes: tuple[SizeChoice, ...]
    comparisons: tuple[Comparison, ...]
    serving: Serving | None
    laws: tuple[LawChoice, ...]
    notes: tuple[str, ...]

    scenario: Scenario = field(metadata=NOT_IN_JSON, repr=False)
    plan: Plan | None = field(metadata=NOT_IN_JSON, repr=False)
    is_comparing: bool = field(metadata=NOT_IN_JSON, repr=False)
