"""How many GPUs, for how long, at what cost, to train this model?"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Imported on first use, so that each command loads only what it needs.
_HOMES = {
    "InputError": "errors",
    "NoPlanError": "errors",
    "PhasedPlan": "planner.phases",
    "Plan": "planner.result",
    "Scenario": "scenario.inputs",
    "SixndError": "errors",
    "fit_law": "scaling.fitting",
    "gpus": "hardware.summary",
    "layouts": "planner.ranking",
    "model": "architecture.summary",
    "plan": "planner.planning",
    "save": "views.outputs",
    "scale": "planner.sizing",
    "sweep": "planner.sweeps",
    "validate": "evidence.validation",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'sixnd' has no attribute {name!r}")
    return getattr(import_module(f"sixnd.{_HOMES[name]}"), name)
