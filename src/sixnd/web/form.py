"""The page's fields, made from the Scenario's declarations, and values as they are typed."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from importlib.resources import files

from sixnd.job.methods import METHODS
from sixnd.planner.results.plan import Plan
from sixnd.scenario.fields import UNSET, Choice, Day, Reference
from sixnd.scenario.inputs import GROUPS, INPUTS, SWITCHES, Scenario
from sixnd.scenario.plan_file import PlanFile, as_toml
from sixnd.units import COUNT, DAYS, WHOLE, spelt
from sixnd.views.render.wording import label_of
from sixnd.web.guard import BY_NAME


@dataclass(frozen=True)
class Field:
    """A menu where there are `options`, which map values to labels; else a box of this `kind`."""

    name: str
    label: str
    help: str
    words: str  # by which a search finds it
    default: str
    kind: str = "text"
    options: Mapping[str, str] = field(default_factory=dict)


def groups() -> dict[str, list[Field]]:
    """Every input that needs no file, under its title."""
    return {
        title: [
            _field(name, title)
            for name in group.model_fields
            if name in BY_NAME or not isinstance(INPUTS[name], Reference)
        ]
        for title, group in GROUPS.items()
    }


@cache
def everyday_words() -> Mapping[str, str]:
    return tomllib.loads(files("sixnd.web").joinpath("everyday_words.toml").read_text("utf-8"))


def values_used(plan: Plan) -> dict[str, str]:
    """What the plan took for each input, for the form to show in grey where nothing is typed."""
    layout = vars(plan.layout) if plan.layout else {}
    used = {name: spelt(value) for name, value in layout.items()}
    used |= {step.name: step.shown for step in plan.explanation}
    used |= {assumption.name: assumption.shown for assumption in plan.assumptions}
    used |= {
        "params": COUNT.show(plan.work.params),
        "tokens": COUNT.show(plan.work.tokens),
        "gpu": plan.cluster.gpu_name,
        "gpus": WHOLE.show(plan.cluster.gpus),
        "days": DAYS.show(plan.schedule.days),
        "nic_gbps": f"{plan.cluster.nic_gbps:g}",
        "domain_size": WHOLE.show(plan.cluster.domain_size),
    }
    return {name: shown for name, shown in used.items() if name in INPUTS}


def as_typed(scenario: Scenario) -> dict[str, str]:
    """The given inputs as a person would type them, and as a plan file has them."""
    saved = tomllib.loads(as_toml(PlanFile(scenario)))
    return {name: spelt(value) for name, value in saved.items() if name in INPUTS}


def _field(name: str, title: str) -> Field:
    input_, default = INPUTS[name], Scenario.model_fields[name].default
    catalogue, label = BY_NAME.get(name), label_of(name)
    help_ = catalogue.takes if catalogue else input_.help
    words = " ".join((name, label, input_.label, help_, title, everyday_words().get(name, "")))
    plain = Field(name, label, help_, words, "" if default is None else input_.shown(default))
    if catalogue:
        options = catalogue.labels()
    elif isinstance(input_, Choice):
        options = {
            choice: METHODS[choice].title if name == "method" else choice
            for choice in input_.choices
        }
    elif name in SWITCHES:
        options = {word: word for word in map(spelt, (True, False))}
    else:
        return replace(plain, kind="date" if isinstance(input_, Day) else "text")
    return replace(plain, options={"": UNSET, **options})
