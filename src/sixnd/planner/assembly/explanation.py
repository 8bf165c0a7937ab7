"""What a plan rests on, and how each of its figures follows from that."""

from sixnd.formula import Worksheet
from sixnd.planner.results.plan import Assumption, Equation
from sixnd.planner.solve.candidate import Candidate
from sixnd.scenario.inputs import INPUTS
from sixnd.units import spelt

# Choices that move the answer and are no number on the sheet.
_CHOICES = (
    "execution",
    "gpu",
    "precision",
    "method",
    "network",
    "topology",
    "checkpoint_mode",
    "law",
)
_SOFTWARE = (
    "year",
    "attention",
    "compile",
    "fused_layers",
    "tp_overlap",
    "cuda_graphs",
    "loss_kernel",
    "pipeline_schedule",
)
_TUNING_SOFTWARE = ("objective", "weight_dtype", "frozen_dtype", "packed", "activation_offload")
_EXPERT_SOFTWARE = ("routing", "dispatcher", "ep_overlap")


def assumptions_of(sheet: Worksheet, candidate: Candidate) -> tuple[Assumption, ...]:
    scenario, job = candidate.problem.scenario, candidate.job
    chosen = {
        name: (getattr(scenario, name), scenario.supplier_of(name) or INPUTS[name].source)
        for name in _CHOICES
    }
    chosen["method"] = job.method.name, INPUTS["method"].source
    chosen["precision"] = job.software.precision, INPUTS["precision"].source
    if candidate.fastest:
        names = _SOFTWARE + _EXPERT_SOFTWARE * job.architecture.is_moe
        chosen["framework"] = job.framework.name, "the usual one for this job and GPU"
        source = f"{job.release.name}: {job.release.source}"
        names += _TUNING_SOFTWARE * job.is_fine_tune
        chosen |= {name: (getattr(job.software, name), source) for name in names}
        chosen |= {"optimizer": (job.optimizer.name, source)} if job.is_fine_tune else {}
        searched = candidate.fastest.options.items()
        chosen |= {name: (value, "the search found it to pay") for name, value in searched}
    choices = (
        Assumption(name, INPUTS[name].label, value, spelt(value), "given", "")
        if name in scenario.model_fields_set
        else Assumption(name, INPUTS[name].label, value, spelt(value), "default", source)
        for name, (value, source) in chosen.items()
    )
    numbers = (
        Assumption(each.name, each.label, each.value, str(each), each.origin, each.source)
        for each in sheet
        if not each.definition
    )
    return (*numbers, *choices)


def equations_of(sheet: Worksheet) -> tuple[Equation, ...]:
    return tuple(
        Equation(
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
