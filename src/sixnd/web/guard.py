"""What a request may ask: names and never files, and no more than a shared machine can answer."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from sixnd.architecture.load import load_preset
from sixnd.architecture.presets import preset_names
from sixnd.errors import InputError, quoted
from sixnd.hardware.accelerators import accelerators, catalogue_accelerator
from sixnd.hardware.offers import Offer, instances, supercomputers
from sixnd.messages import Message, flag
from sixnd.scaling.laws import PUBLISHED_LAWS, named_law
from sixnd.scenario.fields import Reference
from sixnd.scenario.inputs import INPUTS, Scenario
from sixnd.scenario.plan_file import PlanFile, load_plan_file

MAX_SWEEP_POINTS = 64
MAX_PHASES = 20
MAX_LAYOUTS = 100

_LIKE_A_PATH = re.compile(r"[/\\]|^[.~]|\.(json|toml)\s*$", re.IGNORECASE)


@dataclass(frozen=True)
class Catalogue:
    """The names that an input may take. `find` gives a name's own spelling, and opens no file."""

    takes: str
    find: Callable[[str], str]
    labels: Callable[[], Mapping[str, str]]


# An input that may name a file is refused, and left off the form, unless it is listed here.
BY_NAME = {
    "model": Catalogue(
        "A preset, or the contents of a config.json",
        lambda name: load_preset(name).name,
        lambda: {name: name for name in preset_names()},
    ),
    "gpu": Catalogue(
        "An accelerator of the catalogue",
        lambda name: catalogue_accelerator(name).id,
        lambda: {gpu.id: gpu.name for gpu in accelerators()},
    ),
    "machine": Catalogue(
        "A cloud instance or a supercomputer",
        str,  # a Scenario has looked it up, perhaps among the request's own offers
        lambda: {offer.name: _in_a_menu(offer) for offer in (*instances(), *supercomputers())},
    ),
    "law": Catalogue(
        "A published scaling law",
        lambda name: named_law(name).name,
        lambda: {name: name for name in PUBLISHED_LAWS},
    ),
}


def _in_a_menu(offer: Offer) -> str:
    """The provider comes first, so that typing its name finds it."""
    place = offer.title if offer.billing_unit else f"{offer.provider} {offer.name}"
    return f"{place}, {offer.gpu_id}"


def checked_plan_file(content: Mapping[str, Any]) -> PlanFile:
    plan_file = load_plan_file(content, {})
    if len(plan_file.phases) > MAX_PHASES:
        raise InputError(
            f"{len(plan_file.phases)} phases are above this server's limit of {MAX_PHASES}.",
            "phases",
        )
    for scenario in plan_file.scenarios:
        check_references(scenario)
    return plan_file


def check_references(scenario: Scenario) -> None:
    for name, value in scenario.given().items():
        if isinstance(INPUTS[name], Reference) and not isinstance(value, Mapping):
            for typed in value if isinstance(value, tuple) else [value]:
                if not isinstance(typed, Mapping):
                    _check_name(name, typed)


def _check_name(name: str, typed: str) -> None:
    catalogue = BY_NAME.get(name)
    if catalogue and not _LIKE_A_PATH.search(typed):
        catalogue.find(typed)
        return
    advice = f"Give a{catalogue.takes[1:]}" if catalogue else "Use the command line"
    raise InputError(
        Message(
            "{}: the server opens no file and fetches nothing, so it cannot use {}. {}.",
            flag(name),
            quoted(typed),
            advice,
        ),
        name,
    )
