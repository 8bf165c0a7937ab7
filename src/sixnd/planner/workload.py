"""What is trained: a model of some size, on some tokens."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import PureWindowsPath
from typing import Any, Literal, Self

from sixnd.architecture.blocks import Architecture
from sixnd.architecture.conventional import conventional_shape
from sixnd.architecture.load import (
    YOUR_MODEL,
    architecture_from_config,
    architecture_from_shape,
    load_architecture,
)
from sixnd.errors import for_input
from sixnd.formula import Expr, Figure, Origin, Worksheet, smaller
from sixnd.job.adapters import trainable_params
from sixnd.job.job import Job
from sixnd.scaling.batch import OPTIMAL_TOKENS_PER_PARAM
from sixnd.scenario.fields import UNSOURCED
from sixnd.scenario.inputs import Scenario
from sixnd.search.search import Batch
from sixnd.units import COUNT, FLOPS, RATIO, WHOLE

EXAMPLES = 10_000  # of a fine-tune whose data is not given; unsourced
_LONGEST_NAME = 60


@dataclass(frozen=True)
class Size:
    """A typed or solved size is used exactly; its architecture is only a shape near that size."""

    architecture: Architecture
    params: float
    active_params: float
    flop_params: float
    origin: Literal["counted", "given", "solved"]

    @classmethod
    def counted(cls, model: Architecture) -> Self:
        return cls(model, model.params, model.active_params, model.flop_params, "counted")

    def flops_per_token(self, job: Job) -> float:
        return job.method.flops_per_weight * self.flop_params


@dataclass(frozen=True)
class Workload:
    size: Size
    job: Job
    tokens: float
    tokens_origin: Origin
    batch: Batch
    tokens_done: float = 0  # in the checkpoint from which the run continues

    @property
    def flops(self) -> float:
        return self.size.flops_per_token(self.job) * (self.tokens - self.tokens_done)


def given_size(scenario: Scenario) -> Size | None:
    if scenario.params:
        active = scenario.active_params or scenario.params
        shape = conventional_shape(scenario.params, active if active < scenario.params else None)
        return Size(shape, scenario.params, active, active, "given")
    if scenario.model is None:
        return Size.counted(architecture_from_shape(scenario.shape)) if scenario.shape else None
    with for_input("model"):
        if isinstance(scenario.model, dict):
            model = architecture_from_config(
                scenario.model, _name_in(scenario.model), scenario.shape
            )
        else:
            model = load_architecture(scenario.model, scenario.shape)
    return Size.counted(model)


def _name_in(config: Mapping[str, Any]) -> str:
    last_part = PureWindowsPath(str(config.get("_name_or_path") or "")).name  # either kind of slash
    return last_part.strip(". ")[:_LONGEST_NAME] or YOUR_MODEL


def enter_work(sheet: Worksheet, workload: Workload) -> None:
    """Put the model's sizes, the tokens and their product on the sheet."""
    size, job = workload.size, workload.job
    label = "Weights that a token is multiplied by"
    if size.origin == "counted":
        source = f"counted in {size.architecture.name}"
        params = sheet.enter("params", size.params, COUNT, "Parameters", "given", source)
        active = sheet.enter(
            "active_params", size.active_params, COUNT, "Active parameters", "given", source
        )
        flop_params = sheet.enter("flop_params", size.flop_params, COUNT, label, "given", source)
    else:
        params = sheet.settle("params", size.params, COUNT, "Parameters")
        active = sheet["active_params" if "active_params" in sheet else "params"]
        flop_params = sheet.derive("flop_params", active, COUNT, label)

    if job.method.trains_adapters:
        source = f"rank {job.software.lora_rank} adapters"
        sheet.enter(
            "trainable_params", trainable_params(job), COUNT, "Trained parameters", "given", source
        )
    elif mtp_params := size.architecture.mtp_params:
        mtp = sheet.enter(
            "mtp_params", mtp_params, COUNT, "Multi-token prediction", "given", source
        )
        sheet.derive("trainable_params", params + mtp, COUNT, "Trained parameters")
    else:
        sheet.derive("trainable_params", params, COUNT, "Trained parameters")

    if workload.tokens_origin == "derived" and job.is_fine_tune and "tokens_per_param" not in sheet:
        tokens = _enter_examples(sheet, job)
    elif workload.tokens_origin == "derived":
        source = "Hoffmann et al. 2022, arXiv 2203.15556"
        ratio = sheet.assume(
            "tokens_per_param", OPTIMAL_TOKENS_PER_PARAM, RATIO, "Tokens per parameter", source
        )
        tokens = sheet.derive("tokens", ratio * active, COUNT, "Tokens")
    else:
        tokens = sheet.settle("tokens", workload.tokens, COUNT, "Tokens")
    if "tokens_done" in sheet:
        tokens = sheet.derive("tokens_left", tokens - sheet["tokens_done"], COUNT, "Tokens left")
    passes = job.method.flops_per_weight
    per_token = sheet.derive("flops_per_token", passes * flop_params, COUNT, "FLOPs per token")
    sheet.derive("flops", per_token * tokens, FLOPS, "Compute")


def _enter_examples(sheet: Worksheet, job: Job) -> Figure:
    examples = sheet.assume("examples", EXAMPLES, COUNT, "Examples", UNSOURCED)
    passes = examples * sheet.assume("epochs", 1, RATIO, "Epochs", "one pass")
    if job.sequences_per_example > 1:
        passes *= job.sequences_per_example
    return sheet.derive("tokens", passes * example_len(sheet, job), COUNT, "Tokens")


def sequence_length(sheet: Worksheet, job: Job) -> Figure:
    return sheet.assume("seq_len", job.seq_len, WHOLE, "Sequence length", UNSOURCED)


def example_len(sheet: Worksheet, job: Job) -> Expr:
    cap = sequence_length(sheet, job)
    return smaller(sheet["mean_len"], cap) if "mean_len" in sheet else cap
