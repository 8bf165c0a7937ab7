"""The API's description. Bodies are read as the command line reads them, so they are told here."""

from collections.abc import Mapping
from typing import Any

from sixnd.architecture.summary import ModelSummary, PresetList
from sixnd.hardware.summary import Gpus
from sixnd.launchers.exporting import Export
from sixnd.planner.commands.model import MODEL_INPUTS
from sixnd.planner.results.check import Check
from sixnd.planner.results.layouts import RankedLayouts
from sixnd.planner.results.phases import PhasedPlan
from sixnd.planner.results.plan import Plan
from sixnd.planner.results.rent import Rentals
from sixnd.planner.results.sizing import Sizing
from sixnd.planner.results.sweep import Sweep
from sixnd.scenario.fields import Reference
from sixnd.scenario.inputs import INPUTS, Scenario
from sixnd.tracking.tracker import TrackReport
from sixnd.web.guard import BY_NAME, MAX_PHASES
from sixnd.web.protocol import BAD_INPUT, BUSY, NO_PLAN, TOO_LARGE, Options
from sixnd.web.schemas import named, object_schema, schema_of

_RESULTS = (
    *(Plan, PhasedPlan, Sweep, RankedLayouts, Sizing, Export, Rentals, TrackReport),
    *(ModelSummary, PresetList, Gpus),
)
EXAMPLE = {"model": "llama-3.1-70b", "tokens": "15T", "gpu": "h100", "days": 60}
_FAILURES = {
    BAD_INPUT: "Bad input; `field` names the input at fault",
    TOO_LARGE: "The body is too large",
    NO_PLAN: "No plan exists; the keys of the nearest one come with the error",
    BUSY: "Too many requests are waiting",
}
_FAILURE = {
    "type": "object",
    "required": ["error", "field"],
    "properties": {"error": {"type": "string"}, "field": {"type": ["string", "null"]}},
}


def replies(result: Any) -> dict[int | str, dict[str, Any]]:
    """The reply that holds a result of this type; with None, a file."""
    content = {"application/json": {"schema": schema_of(result)}} if result else {"*/*": {}}
    return {200: {"description": "The result", "content": content}}


def taking(
    options: type[Options] | None, result: Any, example: Mapping[str, Any] = EXAMPLE
) -> dict[str, Any]:
    """A route's settings for a body of a scenario and `options`; with None, of a model alone."""
    body: dict[str, Any] = {"schema": named("Model"), "example": {"model": example.get("model")}}
    if options:
        own = {"properties": options.model_json_schema()["properties"]}
        body = {"schema": {"allOf": [named("PlanFile"), own]}, "example": example}
    failure = {"application/json": {"schema": named("Failure")}}
    failures = {code: {"description": why, "content": failure} for code, why in _FAILURES.items()}
    return {
        "openapi_extra": {"requestBody": {"required": True, "content": {"application/json": body}}},
        "responses": {**replies(result), **failures},
    }


def with_schemas(description: dict[str, Any]) -> dict[str, Any]:
    inputs = {
        name: schema | ({"description": BY_NAME[name].takes} if name in BY_NAME else {})
        for name, schema in Scenario.model_json_schema()["properties"].items()
        if name in (*BY_NAME, "offers") or not isinstance(INPUTS[name], Reference)
    }
    phase = {"allOf": [named("Scenario"), {"properties": {"runs": {"type": "integer"}}}]}
    in_phases = {
        "phases": {"type": "array", "items": phase, "maxItems": MAX_PHASES},
        "margin": {"type": ["number", "string"], "description": "Share added on top of the phases"},
    }
    description.setdefault("components", {}).setdefault("schemas", {}).update(
        {result.__name__: object_schema(result) for result in _RESULTS},
        Check=_check_schema(),
        Scenario={
            "type": "object",
            "description": Scenario.__doc__,
            "properties": {name: inputs[name] for name in INPUTS if name in inputs},
        },
        PlanFile={"allOf": [named("Scenario"), {"properties": in_phases}]},
        Model={"type": "object", "properties": {name: inputs[name] for name in MODEL_INPUTS}},
        Failure=_FAILURE,
    )
    return description


def _check_schema() -> dict[str, Any]:
    """A plan's keys come too, where there is a plan."""
    own = object_schema(Check)
    properties = object_schema(Plan)["properties"] | own["properties"]
    required = [key for key in own["required"] if key != "error"]
    return own | {"properties": properties, "required": required}
