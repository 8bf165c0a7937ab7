"""How many GPUs, for how long, at what cost, to train this model?"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sixnd.errors import InputError as InputError
    from sixnd.errors import NoPlanError as NoPlanError
    from sixnd.errors import SixndError as SixndError
    from sixnd.hardware.summary import gpus as gpus
    from sixnd.launchers.exporting import export as export
    from sixnd.planner.commands.check import check as check
    from sixnd.planner.commands.layouts import layouts as layouts
    from sixnd.planner.commands.model import model as model
    from sixnd.planner.commands.plan import plan as plan
    from sixnd.planner.commands.rent import rent as rent
    from sixnd.planner.commands.scale import scale as scale
    from sixnd.planner.commands.sweep import sweep as sweep
    from sixnd.planner.results.phases import PhasedPlan as PhasedPlan
    from sixnd.planner.results.plan import Plan as Plan
    from sixnd.saving import save as save
    from sixnd.scaling.fitting import fit_law as fit_law
    from sixnd.scenario.inputs import Scenario as Scenario
    from sixnd.tracking.auditor import audit as audit
    from sixnd.tracking.tracker import track as track
    from sixnd.validation.validate import validate as validate
    from sixnd.web.server import serve as serve

__version__ = "0.1.0"

# Each name is imported on first use, so that a command loads only what it needs.
_HOMES = {
    "InputError": "errors",
    "NoPlanError": "errors",
    "PhasedPlan": "planner.results.phases",
    "Plan": "planner.results.plan",
    "Scenario": "scenario.inputs",
    "SixndError": "errors",
    "audit": "tracking.auditor",
    "check": "planner.commands.check",
    "export": "launchers.exporting",
    "fit_law": "scaling.fitting",
    "gpus": "hardware.summary",
    "layouts": "planner.commands.layouts",
    "model": "planner.commands.model",
    "plan": "planner.commands.plan",
    "rent": "planner.commands.rent",
    "save": "saving",
    "scale": "planner.commands.scale",
    "serve": "web.server",
    "sweep": "planner.commands.sweep",
    "track": "tracking.tracker",
    "validate": "validation.validate",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'sixnd' has no attribute {name!r}")
    return getattr(import_module(f"sixnd.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
