"""The page's form, made from the Scenario's declarations, and the plans that it starts from."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from sixnd.planner.results.plan import Plan
from sixnd.scenario.fields import UNSET, Choice, Day, Reference
from sixnd.scenario.inputs import GROUPS, INPUTS, SWITCHES, Scenario
from sixnd.scenario.plan_file import PlanFile, as_toml
from sixnd.units import COUNT, DAYS, WHOLE, spelt
from sixnd.views.render.wording import label_of
from sixnd.web.guard import BY_NAME

# All other inputs are folded away under their groups.
IN_VIEW = (
    *("model", "params", "active_params", "tokens", "days", "gpu", "gpus"),
    *("budget", "price_per_gpu_hour", "confidence", "precision", "seq_len", "mfu"),
)

# What can be solved for: the inputs that are left out, and the words for it.
QUESTIONS = {
    "gpus": "GPUs",
    "days": "Time",
    "tokens": "Tokens",
    "model": "Model size",
    "model tokens": "Size and tokens",
    "": "Check a plan",
    "model tokens gpus": "The best model for a budget",
}


def _worked(model: str, tokens: str, seq_len: str, days: int) -> dict[str, str]:
    work = {"model": model, "tokens": tokens, "seq_len": seq_len}
    return work | {"days": f"{days} days", "gpu": "h100-sxm"}


# Places to start from, and not records of how these models were trained. The page opens on OPENING.
OPENING = "Llama 3.1 70B"
PRESETS = {
    "Llama 3.1 8B": _worked("llama-3.1-8b", "15T", "8192", 30),
    OPENING: _worked("llama-3.1-70b", "15T", "8192", 60),
    "Llama 3.1 405B": _worked("llama-3.1-405b", "15.6T", "8192", 90),
    "DeepSeek-V3": _worked("deepseek-v3", "14.8T", "4096", 60) | {"precision": "fp8"},
    "Mixtral 8x22B": _worked("mixtral-8x22b", "8T", "4096", 60),
    "GPT-3": _worked("gpt-3-175b", "300B", "2048", 30) | {"gpu": "a100-sxm-80gb"},
    "500B on B200": {"params": "500B", "tokens": "10T", "days": "90 days", "gpu": "b200"},
    "$10M in 90 days": {"budget": "$10M", "days": "90 days", "gpu": "b200", "confidence": "90%"},
}


@dataclass(frozen=True)
class Field:
    """A menu where there are `options`, which map values to labels; else a box of this `kind`."""

    name: str
    label: str
    help: str
    kind: str = "text"
    placeholder: str = ""
    default: str = ""
    options: Mapping[str, str] = field(default_factory=dict)


def fields_in_view() -> list[Field]:
    return [_field(name) for name in IN_VIEW]


def folded_groups() -> dict[str, list[Field]]:
    return {
        title: [
            _field(name)
            for name in group.model_fields
            if name not in IN_VIEW and (name in BY_NAME or not isinstance(INPUTS[name], Reference))
        ]
        for title, group in GROUPS.items()
    }


def values_used(plan: Plan) -> dict[str, str]:
    """What the plan took for each input, for the form to show where nothing is typed.

    The rent comes too, since a budget starts from it.
    """
    layout = vars(plan.layout) if plan.layout else {}
    used = {name: spelt(value) for name, value in layout.items()}
    used |= {step.name: step.shown for step in plan.explanation}
    used |= {assumption.name: assumption.shown for assumption in plan.assumptions}
    used |= {
        "params": COUNT.show(plan.work.params),
        "tokens": COUNT.show(plan.work.tokens),
        "gpus": WHOLE.show(plan.cluster.gpus),
        "days": DAYS.show(plan.schedule.days),
        "nic_gbps": f"{plan.cluster.nic_gbps:g}",
        "domain_size": WHOLE.show(plan.cluster.domain_size),
    }
    return {name: shown for name, shown in used.items() if name in (*INPUTS, "rental_usd")}


def as_typed(scenario: Scenario) -> dict[str, str]:
    """The given inputs as a person would type them, and as a plan file has them."""
    saved = tomllib.loads(as_toml(PlanFile(scenario)))
    return {name: spelt(value) for name, value in saved.items() if name in INPUTS}


def _field(name: str) -> Field:
    input_, default = INPUTS[name], Scenario.model_fields[name].default
    plain = Field(name, label_of(name), input_.help)
    if name in BY_NAME:
        catalogue = BY_NAME[name]
        plain = replace(plain, help=catalogue.takes)
        options, default = catalogue.labels(), default and catalogue.find(default)
    elif isinstance(input_, Choice):
        options = {choice: choice for choice in input_.choices}
    elif name in SWITCHES:
        options = {word: word for word in map(spelt, (True, False))}
    elif isinstance(input_, Day):
        return replace(plain, kind="date")
    else:
        return replace(plain, placeholder="" if default is None else input_.shown(default))
    if default is None:
        return replace(plain, options={"": UNSET, **options})
    return replace(plain, options=options, default=spelt(default))
