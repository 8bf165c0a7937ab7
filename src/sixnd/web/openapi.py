"""The API's description. Bodies are read as the command line reads them, so they are told here."""

from typing import Any

from sixnd.planner.model import MODEL_INPUTS
from sixnd.scenario.fields import Reference
from sixnd.scenario.inputs import INPUTS, Scenario
from sixnd.web.guard import BY_NAME, MAX_PHASES
from sixnd.web.protocol import BAD_INPUT, NO_PLAN, TOO_LARGE, Options

_EXAMPLE = {"model": "llama-3.1-70b", "tokens": "15T", "gpu": "h100", "days": 60}
_FAILURES = {
    BAD_INPUT: "Bad input; `field` names the input at fault",
    TOO_LARGE: "The body is too large",
    NO_PLAN: "No plan exists; the keys of the nearest one come with the error",
}
_FAILURE = {
    "type": "object",
    "required": ["error", "field"],
    "properties": {"error": {"type": "string"}, "field": {"type": ["string", "null"]}},
}


def taking(options: type[Options] | None, **example: Any) -> dict[str, Any]:
    """A route's settings for a body of a scenario and `options`; with None, of a model alone."""
    schema = _named("Model")
    if options:
        own = {"properties": options.model_json_schema()["properties"]}
        schema, example = {"allOf": [_named("PlanFile"), own]}, _EXAMPLE | example
    body = {"schema": schema, "example": example or {"model": _EXAMPLE["model"]}}
    return {
        "openapi_extra": {"requestBody": {"required": True, "content": {"application/json": body}}},
        "responses": {
            status: {
                "description": meaning,
                "content": {"application/json": {"schema": _named("Failure")}},
            }
            for status, meaning in _FAILURES.items()
        },
    }


def with_schemas(description: dict[str, Any]) -> dict[str, Any]:
    inputs = {
        name: schema | ({"description": BY_NAME[name].takes} if name in BY_NAME else {})
        for name, schema in Scenario.model_json_schema()["properties"].items()
        if name in BY_NAME or not isinstance(INPUTS[name], Reference)
    }
    phase = {"allOf": [_named("Scenario"), {"properties": {"runs": {"type": "integer"}}}]}
    in_phases = {
        "phases": {"type": "array", "items": phase, "maxItems": MAX_PHASES},
        "margin": {"type": ["number", "string"], "description": "Share added on top of the phases"},
    }
    description.setdefault("components", {}).setdefault("schemas", {}).update(
        Scenario={
            "type": "object",
            "description": Scenario.__doc__,
            "properties": {name: inputs[name] for name in INPUTS if name in inputs},
        },
        PlanFile={"allOf": [_named("Scenario"), {"properties": in_phases}]},
        Model={"type": "object", "properties": {name: inputs[name] for name in MODEL_INPUTS}},
        Failure=_FAILURE,
    )
    return description


def _named(schema: str) -> dict[str, Any]:
    return {"$ref": f"#/components/schemas/{schema}"}
