"""A job that configs describe: what they mean, its plan, and what to change."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from sixnd.planner.results.plan import Plan
from sixnd.records import NOT_IN_JSON, Record
from sixnd.scenario.inputs import Scenario
from sixnd.scenario.plan_file import PlanFile, stored_form


@dataclass(frozen=True)
class Source:
    """Where a value comes from. `origin` is "file", "flag" or "default", which is the tool's."""

    origin: str
    file: str | None
    key: str | None
    written: str | None


@dataclass(frozen=True, kw_only=True)
class Read:
    format: str
    tool: str
    defaults_of: str  # the release
    files: tuple[str, ...]
    model: str
    layers: int
    hidden: int
    method: str
    objective: str
    lora_rank: int | None
    lora_targets: str | None  # qv, attention, all-linear or other
    seq_len: int
    micro_batch: int
    grad_accum: int
    gpus: int
    global_batch: int
    epochs: float | None
    steps: int | None
    packed: bool
    recompute: str
    optimizer: str
    optimizer_offload: bool
    param_offload: bool
    zero: int
    tp: int
    pp: int
    cp: int
    ep: int
    precision: str
    loss_kernel: str
    inputs: Mapping[str, Any]  # all that were read, by the names of inputs
    sources: Mapping[str, Source]
    not_modelled: tuple[Source, ...]  # keys that change memory or time
    missing: tuple[str, ...]  # inputs that the files cannot give


@dataclass(frozen=True)
class KeyEdit:
    """`old` is None for a key to add, and `new` for one to remove."""

    file: str | None
    key: str
    old: Any
    new: Any
    text: str


@dataclass(frozen=True)
class Advice:
    """A diff, and what `check` says once it is made."""

    edits: tuple[KeyEdit, ...]
    changes: Mapping[str, Any]  # the same, as inputs
    peak_bytes: float
    host_bytes_per_node: float
    step_s: float
    days: float | None
    speedup: float | None


@dataclass(frozen=True)
class PerStep:
    step_s: float
    rental_usd_per_1000_steps: float | None


@dataclass(frozen=True, kw_only=True, repr=False)
class Check(Record):
    """`advice` makes it fit, the least harmful first; or faster, the largest gain first."""

    fits: bool
    read: Read
    peak_bytes: float | None  # None where the layout is not legal
    usable_bytes: float
    per_step: PerStep | None
    advice: tuple[Advice, ...]
    notes: tuple[str, ...]
    error: str | None  # why the job should not be launched
    plan: Plan | None = field(metadata=NOT_IN_JSON)
    scenario: Scenario = field(metadata=NOT_IN_JSON)
    gpu_name: str = field(metadata=NOT_IN_JSON)

    def __repr__(self) -> str:
        verdict = "fits" if self.fits else "does not fit"
        return f"<Check: {self.read.model} {verdict} on {self.read.gpus:,} x {self.gpu_name}>"

    @property
    def plan_file(self) -> PlanFile:
        return PlanFile(self.scenario)

    @property
    def knows_length(self) -> bool:
        return not {"examples", "tokens"}.intersection(self.read.missing)

    def to_dict(self) -> dict[str, Any]:
        """The plan's keys too. Without a plan, those that say why there is none."""
        own = super().to_dict()
        if own["error"] is None:
            del own["error"]
        if self.plan:
            return self.plan.to_dict() | own
        memory = {name: own[name] for name in ("fits", "peak_bytes", "usable_bytes")}
        return own | {"memory": memory, "inputs": stored_form(self.plan_file)}
