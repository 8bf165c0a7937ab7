"""The one validated model of everything that a user can say."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import ValidationError, model_validator

from sixnd.architecture.blocks import Architecture
from sixnd.errors import InputError, InvalidValueError, did_you_mean, quoted
from sixnd.formula import Figure
from sixnd.hardware.machine import Machine
from sixnd.messages import Message, flags
from sixnd.scenario.failures import FailureInputs
from sixnd.scenario.fields import UNSET, Inputs, Number, Reference, declarations
from sixnd.scenario.layout import LayoutConstraints, SoftwareInputs
from sixnd.scenario.placement import Placed
from sixnd.scenario.quote import PRICES, SPARES, QuoteInputs
from sixnd.scenario.resolve import JobSpec
from sixnd.scenario.scaling import ScalingInputs
from sixnd.scenario.shape import SHAPE, ShapeInputs
from sixnd.scenario.site import FabricInputs, MoneyInputs, SiteInputs
from sixnd.scenario.tuning import DataInputs, TuningInputs
from sixnd.scenario.work import BUDGETS, ClusterInputs, LimitInputs, SpeedInputs, WorkInputs
from sixnd.units import COUNT

GROUPS: dict[str, type[Inputs]] = {
    "Work": WorkInputs,
    "Shape": ShapeInputs,
    "Fine-tuning data": DataInputs,
    "Fine-tuning": TuningInputs,
    "Cluster": ClusterInputs,
    "Machine and quote": QuoteInputs,
    "Limits": LimitInputs,
    "Speed": SpeedInputs,
    "Software": SoftwareInputs,
    "Layout": LayoutConstraints,
    "Scaling": ScalingInputs,
    "Failures": FailureInputs,
    "Site": SiteInputs,
    "Fabric": FabricInputs,
    "Money": MoneyInputs,
}
INPUTS = {name: input_ for group in GROUPS.values() for name, input_ in declarations(group).items()}

SPEEDS = ("mfu", "effective_tflops", "tokens_per_s_per_gpu")
_BATCH_IN_TOKENS = 500_000  # no run has had this many sequences in a step

# On a worksheet these names belong to the results.
_SHEET_NAMES = {"days": "deadline_days", "flops": "flops_given"}

# Ways to say the same thing: one may be given, and an override of one drops the others.
_RIVALS = (
    *(SPEEDS, PRICES, SPARES, BUDGETS),
    *((name, size) for name in ("model", *SHAPE) for size in ("params", "active_params")),
    ("gpu_price", "node_price"),
    ("examples", "tokens"),
    ("examples", "tokens_per_param"),
    ("examples", "flops"),
    ("global_batch", "grad_accum"),
)


class Scenario(
    MoneyInputs,
    FabricInputs,
    SiteInputs,
    FailureInputs,
    ScalingInputs,
    LayoutConstraints,
    SoftwareInputs,
    SpeedInputs,
    LimitInputs,
    Placed,
    TuningInputs,
    DataInputs,
    ShapeInputs,
    WorkInputs,
):
    """A question about a training run. Give what you know; the rest is solved or defaulted."""

    @classmethod
    def of(cls, inputs: Mapping[str, Any]) -> Self:
        """Validate `inputs`, raising InputError. None and "auto" stand for not given."""
        for name in inputs:
            if name not in INPUTS:
                raise InputError(f"{quoted(name)} is not an input.{did_you_mean(name, INPUTS)}")
        given = {name: value for name, value in inputs.items() if not is_unset(name, value)}
        try:
            return cls.model_validate(given)
        except ValidationError as invalid:
            raise _first_fault(invalid) from None

    def given(self) -> dict[str, Any]:
        """The inputs that the user set, in a form that reads back the same."""
        return {
            name: input_.written(self.as_typed(name))
            for name, input_ in INPUTS.items()
            if name in self.model_fields_set and getattr(self, name) is not None
        }

    def overridden(self, **changes: Any) -> Self:
        return self.of(override(self.given(), changes))

    def spec(
        self, architecture: Architecture | None = None, machine: Machine | None = None
    ) -> JobSpec:
        """What the user says about the job."""
        settings = {name: getattr(self, name) for name in self.model_fields_set}
        if self.examples or self.epochs or self.mean_len:
            settings["objective"] = self.objective or "sft"
        return JobSpec(settings, architecture, machine)

    @property
    def has_shape(self) -> bool:
        """Whether the model is counted from its shape, and not given or solved as a size."""
        return bool(self.model or self.shape)

    def references(self) -> list[str]:
        """The names among the inputs that may be files."""
        values = (
            getattr(self, name) for name, input_ in INPUTS.items() if isinstance(input_, Reference)
        )
        listed = (value if isinstance(value, tuple) else (value,) for value in values)
        return [name for names in listed for name in names if isinstance(name, str)]

    def figures(self) -> dict[str, Figure]:
        """The numeric inputs that have a value, for a worksheet."""
        return {
            _SHEET_NAMES.get(name, name): Figure(
                value,
                name=_SHEET_NAMES.get(name, name),
                label=input_.label,
                unit=input_.unit,
                origin="given" if name in self.model_fields_set else "default",
                source=self.source_of(name, input_),
            )
            for name, input_ in INPUTS.items()
            if isinstance(input_, Number) and (value := getattr(self, name)) is not None
        }

    @property
    def has_budget(self) -> bool:
        return any(getattr(self, name) for name in BUDGETS)

    @property
    def given_speed(self) -> str | None:
        """The name of the input that gives the speed, if one does."""
        return next((name for name in SPEEDS if getattr(self, name) is not None), None)

    @property
    def speed_name(self) -> str:
        """The speed from which a worksheet derives the other forms."""
        return self.given_speed or "tokens_per_s_per_gpu"

    @model_validator(mode="after")
    def _refuse_contradictions(self) -> Self:
        for rivals in _RIVALS:
            given = [name for name in rivals if getattr(self, name) is not None]
            if len(given) > 1:
                raise InputError(
                    Message(
                        "{} each settle the same thing. Give one of them.", flags(given, " and ")
                    ),
                    given[1],
                )
        if self.active_params and not self.params:
            raise InputError(
                Message("{--active-params} needs {--params}, the total."), "active_params"
            )
        if self.active_params and self.params and self.active_params > self.params:
            raise InputError(
                Message(
                    "{--active-params} {} is more than the total, {--params} {}. Are the two "
                    "swapped?",
                    COUNT.show(self.active_params),
                    COUNT.show(self.params),
                ),
                "active_params",
            )
        if self.epochs and (self.tokens or self.tokens_per_param or self.flops):
            raise InputError(
                Message(
                    "{--epochs} counts passes over {--examples}. With {--tokens}, leave it out "
                    "and give the tokens of all passes."
                ),
                "epochs",
            )
        if self.grad_accum and not self.micro_batch:
            raise InputError(
                Message("{--grad-accum} needs {--micro-batch} to give a batch."), "micro_batch"
            )
        if (self.global_batch or 0) >= _BATCH_IN_TOKENS:
            raise InputError(
                Message(
                    "{--global-batch} {:,} could mean that many sequences, or that many "
                    "tokens. It counts sequences: divide tokens by {--seq-len}.",
                    self.global_batch,
                ),
                "global_batch",
            )
        return self


SWITCHES = {
    name for name, field in Scenario.model_fields.items() if field.annotation in (bool, bool | None)
}


def is_unset(name: str, value: Any) -> bool:
    return value is None or (name != "name" and isinstance(value, str) and value == UNSET)


def override(inputs: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """`inputs` with `changes` laid over them, less the inputs that a change stands in for."""
    made = {name for name, value in changes.items() if not is_unset(name, value)}
    replaced = {
        name
        for rivals in (*_RIVALS, ("tokens", "tokens_per_param"))
        if made.intersection(rivals)
        for name in rivals
    }
    replaced.update(("gpu", *PRICES) if "machine" in made else ())
    return {name: value for name, value in inputs.items() if name not in replaced} | dict(changes)


def _first_fault(invalid: ValidationError) -> InputError:
    fault = invalid.errors()[0]
    cause = fault.get("ctx", {}).get("error")
    if not fault["loc"]:
        return cause if isinstance(cause, InputError) else InputError(fault["msg"])
    name = str(fault["loc"][0])
    reason = cause or f"{fault['msg'].removeprefix('Input ')}; got {quoted(fault['input'])}."
    return InvalidValueError(Message("{}", reason), name)
