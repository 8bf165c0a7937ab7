"""What a plan rests on, and how each of its figures follows from that."""

from sixnd.formula import Worksheet
from sixnd.planner.result import Assumption, Working
from sixnd.planner.trial import Trial
from sixnd.scenario.inputs import INPUTS
from sixnd.units import spelt

# Choices that move the answer and are no number on the sheet.
_CHOICES = ("gpu", "precision", "method", "network", "topology", "checkpoint_mode", "law")
_SOFTWARE = (
    "framework",
    "year",
    "attention",
    "compile",
    "tp_overlap",
    "cuda_graphs",
    "loss_kernel",
    "pipeline_schedule",
)
_EXPERT_SOFTWARE = ("routing", "dispatcher", "ep_overlap")


def assumptions_of(trial: Trial) -> tuple[Assumption, ...]:
    scenario, job = trial.setting.scenario, trial.workload.job
    chosen = {name: (getattr(scenario, name), INPUTS[name].source) for name in _CHOICES}
    if trial.fastest:
        names = _SOFTWARE + _EXPERT_SOFTWARE * job.architecture.is_moe
        chosen |= {
            name: (getattr(job.recipe, name), "a real run on current software") for name in names
        }
    choices = (
        Assumption(name, INPUTS[name].label, value, spelt(value), "given", "")
        if name in scenario.model_fields_set
        else Assumption(name, INPUTS[name].label, value, spelt(value), "default", source)
        for name, (value, source) in chosen.items()
    )
    numbers = (
        Assumption(each.name, each.label, each.value, str(each), each.origin, each.source)
        for each in trial.sheet
        if not each.definition
    )
    return (*numbers, *choices)


def working_of(sheet: Worksheet) -> tuple[Working, ...]:
    return tuple(
        Working(
            name=figure.name,
            label=figure.label,
            topic=figure.topic,
            formula=figure.definition.in_names(),
            values=figure.definition.in_values(),
            value=figure.value,
            shown=str(figure),
            source=figure.source,
        )
        for figure in sheet
        if figure.definition
    )
