"""Each command as an endpoint. A body is a plan file's content, with the command's own options."""

from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Response
from pydantic import Field

from sixnd.architecture.summary import ModelSummary, PresetList
from sixnd.errors import InputError, quoted
from sixnd.hardware.summary import Gpus, gpus
from sixnd.launchers.exporting import Export, export
from sixnd.planner.commands.layouts import DEFAULT_TOP, layouts
from sixnd.planner.commands.model import MODEL_INPUTS, model
from sixnd.planner.commands.plan import SUBJECTS, plan_of, run_of, subjects_in
from sixnd.planner.commands.rent import rent
from sixnd.planner.commands.scale import scale
from sixnd.planner.commands.sweep import combinations, sweep_of
from sixnd.planner.results.check import Check
from sixnd.planner.results.layouts import RankedLayouts
from sixnd.planner.results.phases import PhasedPlan
from sixnd.planner.results.plan import Plan
from sixnd.planner.results.rent import Rentals
from sixnd.planner.results.sizing import Sizing
from sixnd.planner.results.sweep import Sweep
from sixnd.saving import FORMS
from sixnd.tracking.tracker import TrackReport
from sixnd.web.guard import MAX_LAYOUTS, MAX_SWEEP_POINTS, check_references, checked_plan_file
from sixnd.web.openapi import EXAMPLE, replies, taking
from sixnd.web.protocol import NO_PLAN, Body, Options, RunOptions, as_file, as_json, read
from sixnd.web.with_files import FileOptions, TrackOptions, checked, tracked

# The handlers are not async, so each runs in a thread and a slow one holds up no other.
router = APIRouter(prefix="/api", generate_unique_id_function=lambda route: route.name)

_AXOLOTL = "base_model: llama-3.1-8b\nadapter: lora\nsequence_len: 2048\nmicro_batch_size: 1\n"
_NANOGPT = "".join(f"iter {step}: loss 2.5, time 400.00ms, mfu 40.00%\n" for step in range(1, 6))
_TO_SWEEP = EXAMPLE | {"vary": {"gpu": ["h100", "b200"]}}
_TO_RENT = {"model": "llama-3.1-8b", "method": "qlora", "examples": "50k", "gpu": "l40s"}
_TO_CHECK = {"files": {"job.yml": _AXOLOTL}, "gpu": "l40s"}
_TO_TRACK = {"files": {"train.log": _NANOGPT}}
_MEDIA_TYPES = {
    ".html": "text/html",
    ".json": "application/json",
    ".md": "text/markdown",
    ".toml": "application/toml",
    ".xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}


class PlanOptions(RunOptions):
    show: str | list[str] = Field("", description=f"Studies to add: {', '.join(SUBJECTS)} or all")


class SweepOptions(RunOptions):
    vary: dict[str, str | list[Any]] | list[str] | str = Field(
        [], description=f"Inputs and their values; at most {MAX_SWEEP_POINTS} combinations"
    )
    paired: bool = Field(False, description="Take the values in step, not in every combination")


class LayoutOptions(RunOptions):
    top: int = Field(DEFAULT_TOP, ge=1, le=MAX_LAYOUTS, description="Layouts to list")


class ScaleOptions(RunOptions):
    compare_tokens: float | str | list[float | str] = Field([], description="Other token counts")


@router.post("/plan", name="plan", **taking(PlanOptions, Plan | PhasedPlan))
def post_plan(body: Body) -> Response:
    """How many GPUs, for how long, at what cost: the JSON of `sixnd plan --json`."""
    asked = read(body, PlanOptions)
    subjects = subjects_in(asked.show)
    return as_json(plan_of(checked_plan_file(asked.inputs), asked.phase_name, subjects))


@router.post("/sweep", name="sweep", **taking(SweepOptions, Sweep, _TO_SWEEP))
def post_sweep(body: Body) -> Response:
    """Plans side by side: the JSON of `sixnd sweep --json`."""
    asked = read(body, SweepOptions)
    changes = combinations(asked.vary, asked.paired, MAX_SWEEP_POINTS)
    base = run_of(checked_plan_file(asked.inputs), asked.phase_name)
    for change in changes:
        check_references(base.overridden(**change))
    return as_json(sweep_of(base, changes))


@router.post("/layouts", name="layouts", **taking(LayoutOptions, RankedLayouts))
def post_layouts(body: Body) -> Response:
    """The parallel layouts of a job, best first: the JSON of `sixnd layouts --json`."""
    asked = read(body, LayoutOptions)
    checked_plan_file(asked.inputs)
    return as_json(layouts(asked.inputs, phase=asked.phase_name, top=asked.top))


@router.post("/rent", name="rent", **taking(RunOptions, Rentals, _TO_RENT))
def post_rent(body: Body) -> Response:
    """The cheapest places for a job: `sixnd rent --json`. Your own `offers` go in as objects."""
    asked = read(body, RunOptions)
    checked_plan_file(asked.inputs)
    return as_json(rent(asked.inputs, phase=asked.phase_name))


@router.post("/scale", name="scale", **taking(ScaleOptions, Sizing))
def post_scale(body: Body) -> Response:
    """The best model size and token count for a budget: the JSON of `sixnd scale --json`."""
    asked = read(body, ScaleOptions)
    checked_plan_file(asked.inputs)
    return as_json(scale(asked.inputs, phase=asked.phase_name, compare_tokens=asked.compare_tokens))


@router.post(
    "/download/{form}", name="download", response_class=Response, **taking(RunOptions, None)
)
def post_download(form: str, body: Body) -> Response:
    """The plan as a file, as `sixnd plan -o` writes it.

    `form` is html, brief.html, md, xlsx, toml or json.
    """
    ending, asked = f".{form}", read(body, RunOptions)
    if ending not in FORMS:
        forms = ", ".join(each.removeprefix(".") for each in FORMS)
        raise HTTPException(404, f"there is no form {quoted(form)}. Ask for one of {forms}.")
    result = plan_of(checked_plan_file(asked.inputs), asked.phase_name)
    media_type = _MEDIA_TYPES.get(Path(f"plan{ending}").suffix, "application/octet-stream")
    return as_file(f"plan{ending}", FORMS[ending](result, Path()), media_type)


@router.post("/export/{target}", name="export", **taking(RunOptions, Export))
def post_export(target: str, body: Body) -> Response:
    """A launch file for a trainer or for Slurm: `sixnd export --json`."""
    asked = read(body, RunOptions)
    checked_plan_file(asked.inputs)
    return as_json(export(target, asked.inputs, phase=asked.phase_name))


@router.post("/check", name="check", **taking(FileOptions, Check, _TO_CHECK))
def post_check(body: Body) -> Response:
    """Whether a training config's job fits, from its files' contents: `sixnd check --json`."""
    result = checked(read(body, FileOptions))
    if result.fits and not result.error:
        return as_json(result)
    return as_json({"error": "the job does not fit."} | result.to_dict() | {"field": None}, NO_PLAN)


@router.post("/track", name="track", **taking(TrackOptions, TrackReport, _TO_TRACK))
def post_track(body: Body) -> Response:
    """A run's speed, cost and finish, from the contents of its logs: `sixnd track --json`."""
    return as_json(tracked(read(body, TrackOptions)))


@router.post("/model", name="model", **taking(None, ModelSummary | PresetList))
def post_model(body: Body) -> Response:
    """The shape, parameters and FLOPs of a model: the JSON of `sixnd model --json`."""
    inputs = checked_plan_file(read(body, Options).inputs).scenario.given()
    if other := next((name for name in inputs if name not in MODEL_INPUTS), None):
        raise InputError(f"{other} has no bearing on a model's size. Leave it out.", other)
    return as_json(model(**inputs))


@router.get("/model", name="presets", responses=replies(PresetList))
def get_presets() -> Response:
    """The models that are known by name: the JSON of `sixnd model --json`."""
    return as_json(model())


@router.get("/gpus", name="gpus", responses=replies(Gpus))
def get_gpus(name: Annotated[list[str] | None, Query()] = None) -> Response:
    """The catalogue, or the accelerators named: the JSON of `sixnd gpus --json`."""
    return as_json(gpus(*(each for typed in name or () for each in typed.split(","))))
