"""A scenario with its names looked up: all that stays fixed while the solver tries sizes."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

from sixnd.architecture.config import MAX_PARAMS, MIN_PARAMS
from sixnd.architecture.conventional import conventional_shape
from sixnd.architecture.flops import FLOPS_PER_WEIGHT
from sixnd.calibration.calibration import Calibration
from sixnd.calibration.load import load_calibration
from sixnd.errors import InputError, for_input
from sixnd.formula import Origin
from sixnd.hardware.machine import Machine, machine_for
from sixnd.job.job import Job
from sixnd.job.methods import METHODS
from sixnd.messages import Message, example
from sixnd.planner.batch import batch_of
from sixnd.planner.workload import EXAMPLES, Size, Workload, given_size
from sixnd.reliability.campaign import CampaignModel, campaign_model
from sixnd.scaling.batch import OPTIMAL_TOKENS_PER_PARAM
from sixnd.scaling.forms import Law
from sixnd.scaling.laws import find_law
from sixnd.scaling.optimum import optimal_split
from sixnd.scenario.inputs import Scenario
from sixnd.scenario.layout import LayoutConstraints
from sixnd.scenario.resolve import JobSpec, constraints_in, resolve
from sixnd.scenario.work import MAX_TOKENS
from sixnd.step.inputs.constants import Constants
from sixnd.units import COUNT, FLOPS

_AGREEING = 0.01  # inputs that repeat each other may differ by this much


@dataclass(frozen=True)
class Problem:
    scenario: Scenario
    calibration: Calibration
    law: Law
    given_size: Size | None
    campaigns: CampaignModel = field(default_factory=campaign_model)

    @classmethod
    def of(cls, scenario: Scenario, logged: Scenario | None = None) -> Self:
        """`logged` supplies what a calibration log leaves out; by default the scenario does."""
        machine, size = _machine(scenario), given_size(scenario)
        with for_input("law"):
            law = find_law(scenario.law)
        logged = logged if logged and scenario.calibration else scenario
        logged_size = size if logged is scenario else given_size(logged)
        planned = logged.spec(logged_size.architecture if logged_size else None, _machine(logged))
        with for_input("calibration"):
            calibration = load_calibration(scenario.calibration, scenario.models, machine, planned)
        return cls(scenario, calibration, law, size)

    @property
    def machine(self) -> Machine:
        return self.calibration.machine

    @property
    def constants(self) -> Constants:
        return self.calibration.constants

    @cached_property
    def constraints(self) -> LayoutConstraints:
        stated = vars(self.scenario)
        if self.scenario.grad_accum:  # it gives a batch only if the replicas are known
            stated = stated | {name: stated[name] or 1 for name in ("tp", "pp", "cp")}
        return constraints_in(stated)

    @property
    def fixes_compute(self) -> bool:
        """Whether the inputs settle the work, so that only the cluster or the time is open."""
        scenario = self.scenario
        data = scenario.tokens or scenario.examples or scenario.epochs
        known = (self.given_size, data, scenario.tokens_per_param)
        return bool(scenario.flops) or sum(map(bool, known)) >= 2

    @property
    def solves_work(self) -> bool:
        """Whether the model or the tokens are to fill a cluster and its time, or a budget."""
        scenario = self.scenario
        has_time_and_cluster = scenario.days and (scenario.gpus or scenario.power_mw)
        return not self.fixes_compute and bool(has_time_and_cluster or scenario.has_budget)

    def overridden(self, **changes: Any) -> Self:
        """With other inputs, none of which has a name to look up."""
        return replace(self, scenario=self.scenario.overridden(**changes))

    def workload(self, flops: float | None = None) -> Workload:
        """The model and tokens that the inputs fix. `flops`, or the user's, settles the rest."""
        scenario, flops = self.scenario, flops or self.scenario.flops
        size = self.given_size or self._solved_size(flops)
        measured = JobSpec({"year": self.calibration.year})
        job = resolve(scenario.spec(size.architecture, self.machine), measured)
        tokens, origin = self._tokens(size, job, flops)
        if not 1 <= tokens <= MAX_TOKENS:
            raise InputError(
                f"this comes to {COUNT.show(tokens)} tokens, outside the limits of 1 and "
                f"{COUNT.show(MAX_TOKENS)}. Check the units of the other inputs."
            )
        batch = batch_of(scenario, job, size.active_params, tokens)
        workload = Workload(size, job, tokens, origin, batch, scenario.tokens_done or 0)
        self._refuse_disagreement(workload)
        return workload

    def _solved_size(self, flops: float | None) -> Size:
        scenario = self.scenario
        if scenario.examples or scenario.epochs or METHODS[scenario.method].trains_adapters:
            raise InputError(Message("a fine-tune needs {--model} or {--params}."), "model")
        if scenario.tokens_done:
            raise InputError(Message("{--tokens-done} needs {--model} or {--params}."), "model")
        if scenario.tokens and scenario.tokens_per_param:
            params = scenario.tokens / scenario.tokens_per_param
        elif not flops:
            raise InputError(
                Message(
                    "say what to train ({--model}, {--params} or {--flops}), or what there is to "
                    "train it with ({--gpus} and {--days}, or {--budget}).{}",
                    example("sixnd plan --model llama-3.1-70b --tokens 15T --gpu h100 --days 60"),
                ),
                "model",
            )
        elif scenario.tokens:
            params = flops / (FLOPS_PER_WEIGHT * scenario.tokens)
        elif scenario.tokens_per_param:
            params = (flops / (FLOPS_PER_WEIGHT * scenario.tokens_per_param)) ** 0.5
        else:
            params, _ = optimal_split(
                self.law, flops, scenario.unique_tokens, scenario.inference_tokens
            )
        if not MIN_PARAMS <= params <= MAX_PARAMS:
            raise InputError(
                f"this comes to a model of {COUNT.show(params)} parameters, outside the limits of "
                f"{COUNT.show(MIN_PARAMS)} and {COUNT.show(MAX_PARAMS)}. Check the other inputs."
            )
        return Size(conventional_shape(params), params, params, params, "solved")

    def _tokens(self, size: Size, job: Job, flops: float | None) -> tuple[float, Origin]:
        scenario = self.scenario
        if scenario.tokens:
            return scenario.tokens, "given"
        if scenario.tokens_per_param:
            return scenario.tokens_per_param * size.active_params, "derived"
        if flops:
            return flops / size.flops_per_token(job) + (scenario.tokens_done or 0), "solved"
        if job.is_fine_tune:
            examples = (scenario.examples or EXAMPLES) * (scenario.epochs or 1)
            return examples * job.sequences_per_example * job.example_len, "derived"
        return OPTIMAL_TOKENS_PER_PARAM * size.active_params, "derived"

    def _refuse_disagreement(self, workload: Workload) -> None:
        flops, ratio = self.scenario.flops, self.scenario.tokens_per_param
        if workload.tokens_done >= workload.tokens:
            raise InputError(
                Message("{--tokens-done} leaves none of {} tokens.", COUNT.show(workload.tokens)),
                "tokens_done",
            )
        if flops and abs(workload.flops / flops - 1) > _AGREEING:
            raise InputError(
                Message(
                    "the model and tokens come to {} FLOPs, not {--flops} {}. Leave one of the "
                    "three out.",
                    FLOPS.show(workload.flops),
                    FLOPS.show(flops),
                ),
                "flops",
            )
        if ratio and abs(workload.tokens / workload.size.active_params / ratio - 1) > _AGREEING:
            raise InputError(
                Message(
                    "{--tokens} and {--tokens-per-param} disagree for this model. Give one of them."
                ),
                "tokens_per_param",
            )


def _machine(scenario: Scenario) -> Machine:
    gpu = scenario.accelerator()
    with for_input("precision"):
        gpu.peak_tflops(scenario.precision)
    return machine_for(
        gpu,
        gpus_per_node=scenario.gpus_per_node,
        domain_size=scenario.domain_size,
        nic_gbps=scenario.nic_gbps,
        memory_bytes=scenario.gpu_memory,
        usable_memory=scenario.usable_memory,
        oversubscription=scenario.oversubscription,
        host_memory_bytes=scenario.host_memory,
    )
