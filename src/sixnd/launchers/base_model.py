"""The checkpoint that a fine-tune loads. A plan needs only its shape."""

import tomllib
from functools import cache
from pathlib import Path

from sixnd.architecture.config import CONFIG_FILE
from sixnd.architecture.presets import find_preset
from sixnd.errors import quoted
from sixnd.launchers.launch import LaunchSpec
from sixnd.messages import Message

CHECKPOINTS = "checkpoints"


@cache
def hub_ids() -> dict[str, str]:
    return tomllib.loads(Path(__file__).with_name("hub_ids.toml").read_text(encoding="utf-8"))


def base_model(launch: LaunchSpec) -> tuple[str, tuple[str, ...]]:
    """A Hub id or a folder, and what to say about it."""
    scenario, model = launch.plan.scenario, launch.job.architecture
    if launch.folders.earlier:
        note = (
            f"It starts from the phase {quoted(launch.folders.earlier_name)}, whose model must "
            "be saved in the format of transformers."
        )
        return CHECKPOINTS + launch.folders.earlier, (note,)
    if not isinstance(scenario.model, str) or scenario.shape:
        advice = Message("It trains a checkpoint: give a Hub id or a folder as {--model}.")
        launch.refuse("a model that is only a size or a shape", advice, "model")
    is_adapter = "method" in dict(model.settings)
    named = model.name if is_adapter else scenario.model.strip()
    if Path(named).name == CONFIG_FILE:
        return str(Path(named).parent), ()
    is_preset = (
        "/" not in named and (preset := find_preset(named)) and model.source == preset.source
    )
    if is_preset and model.name in hub_ids() and not model.settings:
        hub_id = hub_ids()[model.name]
        return hub_id, (f"It loads {hub_id}. Any checkpoint of the same shape can take its place.",)
    if is_preset or is_adapter or named.endswith(".json"):
        return named, (f"Put the Hub id or the folder of your base model in place of {named}.",)
    return named, ()
