"""What a prediction assumes of a training script that is the user's own."""

from collections.abc import Iterator
from typing import Any

from sixnd.errors import printable
from sixnd.launchers.launch import LaunchSpec
from sixnd.launchers.settings import assumed, is_plain
from sixnd.scenario.inputs import INPUTS
from sixnd.units import listed, lower_first, spelt

_ALWAYS_SAID = ("precision", "loss_kernel", "lora_rank", "lora_targets")
_WORDS = {
    "precision": "{} matmuls",
    "fp8_recipe": "{} FP8 scales",
    "pipeline_schedule": "the {} schedule",
    "attention": "{} attention",
    "compile": "torch.compile",
    "routing": "{} routing",
    "dispatcher": "the {} dispatcher",
    "grad_bytes": "{}-byte gradients",
    "loss_kernel": "a {} loss",
    "method": "{}",
    "lora_rank": "rank {} adapters",
    "lora_targets": "adapter targets {}",
    "objective": "{}",
    "packed": "padded batches",
    "optimizer": "the {} optimizer",
    "weight_dtype": "trained weights in {}",
    "frozen_dtype": "frozen weights in {}",
    "backend": "{}",
}
_UNTUNED: dict[str, Any] = {"compile": False, "fused_layers": False, "loss_kernel": "plain"}


def own_script_notes(launch: LaunchSpec) -> Iterator[str]:
    layout, settings = launch.layout, assumed(launch)
    said = [
        _in_words(name, value)
        for name, value in settings.items()
        if name in _ALWAYS_SAID or not is_plain(name, value)
    ]
    yield (
        f"The plan assumes that your script has its layout, {launch.plan.work.steps:,} steps of "
        f"{layout.global_batch:,} x {launch.job.seq_len:,} tokens, {listed(said)}."
    )
    if any(settings[name] != value for name, value in _UNTUNED.items()):
        yield f"With eager layers and a plain loss, this layout {launch.outcome(**_UNTUNED)}."


def _in_words(name: str, value: object) -> str:
    """An input that has no words of its own here goes by its label."""
    label = lower_first(INPUTS[name].label)
    words = _WORDS.get(name, label if value is True else label + " {}")
    return words.format(printable(spelt(value)))
