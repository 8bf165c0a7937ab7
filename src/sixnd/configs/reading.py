"""What the files mean, as sixnd's inputs: each with its source, and the flags over them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sixnd.configs.documents import Files
from sixnd.configs.keys import Setting
from sixnd.configs.recipe import ONE_NODE, WHOLE_CONTEXT, Recipe, Settings, Tool, fixed
from sixnd.configs.recognition import recognise
from sixnd.configs.shell.slurm import gpu_type_in
from sixnd.errors import InputError, InvalidValueError, quoted
from sixnd.hardware.find import find_accelerator
from sixnd.messages import Message, flag
from sixnd.scenario.fields import Number
from sixnd.scenario.inputs import INPUTS, is_unset

FLAG = "sixnd's flag"  # as the file of a setting
# How much is trained. Where only a run would show that, the answer is given for each step.
_LENGTHS = ("steps", "samples", "epochs", "tokens", "max_steps", "max_examples")
_REPLACED_BY = {
    "params": ("model",),
    "global_batch": ("grad_accum",),
    "grad_accum": ("global_batch",),
    "tokens": _LENGTHS,
    "tokens_per_param": _LENGTHS,
    "flops": _LENGTHS,
    "epochs": ("steps", "samples", "tokens", "max_steps"),
    "gpus": ("gpus_per_node",),
    "machine": ("gpu", "gpus_per_node"),
}
# A file that leaves one of these out has none of it, so that nothing is left to a search.
_ABSENT = {
    **dict.fromkeys(("tp", "pp", "vp", "cp", "ep"), 1),
    "zero": 0,
    "recompute": "none",
    "sequence_parallel": False,
    "cuda_graphs": False,
    "ep_overlap": False,
    "pipeline_schedule": "1f1b",
}
_NEEDED = ("model", "seq_len", "micro_batch")


@dataclass(frozen=True)
class Reading:
    tool: Tool
    recipe: Recipe
    settings: Settings  # those that have a value
    stated: Settings  # as the reader gave them, with the keys that would set the others
    assumes_gpus: bool  # the files give no count, so it is the least that the layout takes

    def value(self, name: str) -> Any:
        return self.settings[name].held if name in self.settings else None

    @property
    def replicas(self) -> int:
        return int(self.value("gpus") // _gpus_per_replica(self.settings))


def read_files(files: Files, flags: Mapping[str, Any]) -> Reading:
    return reading_of(*recognise(files, _validated(flags)))


def reading_of(tool: Tool, recipe: Recipe) -> Reading:
    stated = _of_the_launch(recipe) | tool.read(recipe)
    recipe.not_modelled += recipe.keys.turned_on(tool.not_modelled)
    replaced = {name for each in recipe.flags for name in (each, *_REPLACED_BY.get(each, ()))}
    settings = {name: fixed(value) for name, value in _ABSENT.items()}
    for name, setting in stated.items():
        if name not in replaced and (checked := _checked(name, setting, recipe)) is not None:
            settings[name] = checked
    settings |= {name: Setting(value, flag(name), FLAG) for name, value in recipe.flags.items()}
    assumes_gpus = "gpus" not in settings
    if assumes_gpus:
        ranks = settings["ep"].held * (settings["etp"].held if "etp" in settings else 1)
        least = max(_gpus_per_replica(settings), ranks * settings["pp"].held)
        group = settings["shard_size"].held if "shard_size" in settings else 1
        sharded = group * settings["tp"].held * settings["pp"].held if group != ONE_NODE else 1
        settings["gpus"] = fixed(max(least, sharded))
    settings |= _batch(settings)
    for name in _NEEDED:
        if name not in settings and not (
            name == "model" and {"params", "layers"} & settings.keys()
        ):
            key = stated[name].key if name in stated and stated[name].key[:1] != "_" else ""
            said = f"{key} has no value in the files" if key else "the files do not give it"
            raise InputError(Message("{} is needed: {}.", flag(name), said), name)
    return Reading(tool, recipe, settings | _length(settings), stated, assumes_gpus)


def _validated(flags: Mapping[str, Any]) -> dict[str, Any]:
    """The numbers, which readers compute with. The scenario checks the rest."""
    read = {name: value for name, value in flags.items() if not is_unset(name, value)}
    for name, value in read.items():
        if isinstance(number := INPUTS.get(name), Number):
            try:
                read[name] = number.written(number.read(value))
            except InputError as error:
                raise InvalidValueError(Message("{}", error), name) from None
    return read


def _of_the_launch(recipe: Recipe) -> Settings:
    launch, settings = recipe.launch, {}
    kind, per_node = gpu_type_in(launch.allocation), launch.node_gpus()
    if kind.held and not kind.unknown and kind.held.replace("_", "").replace("-", "").isalnum():
        try:
            settings["gpu"] = kind.means(find_accelerator(kind.held).id)
        except InputError:
            recipe.notes += (
                [] if "gpu" in recipe.flags else [f"sixnd knows no GPU named {quoted(kind.held)}."]
            )
    return settings | ({} if per_node.unknown else {"gpus_per_node": per_node})


def _checked(name: str, setting: Setting, recipe: Recipe) -> Setting | None:
    """None for one that has no value. A wrong value is an error that names the key."""
    if setting.unknown and name in (*_LENGTHS, "gpus_per_node"):
        recipe.notes += [f"{setting.key} {setting.unknown}."] * (name in _LENGTHS)
        return None
    if setting.unknown:
        advice = Message(" Give {}.", flag(name)) if name in INPUTS else ""
        reason = "sixnd runs nothing, so it cannot tell the value."
        raise InputError(
            setting.fault(Message("{}. {}{}", setting.unknown, reason, advice)).message, name
        )
    if setting.held is None or (name in _LENGTHS and setting.held <= 0):
        return None
    if name not in INPUTS or name == "model" or setting.held in (ONE_NODE, WHOLE_CONTEXT):
        return setting
    try:
        return setting.means(INPUTS[name].read(setting.held))
    except InputError as error:
        raise setting.fault(Message("is not usable: {}", error)) from None


def _gpus_per_replica(settings: Settings) -> int:
    return int(settings["tp"].held * settings["pp"].held * settings["cp"].held)


def _batch(settings: Settings) -> Settings:
    """Any two of the three sizes give the third."""
    gpus, replica = settings["gpus"].held, _gpus_per_replica(settings)
    if gpus % replica:
        degrees = [settings[name] for name in ("tp", "pp", "cp") if settings[name].held > 1]
        product = " x ".join(f"{each.key} {each.held}" for each in degrees)
        raise InputError(f"the job cannot start: {product} must divide the {gpus:,} GPUs.", "gpus")
    replicas = gpus // replica
    micro, rounds, whole = (
        settings.get(name) for name in ("micro_batch", "grad_accum", "global_batch")
    )
    if (
        micro is None
        and whole is not None
        and "backend" not in settings
        and settings["framework"].held == "deepspeed"
    ):
        micro = fixed(max(1, whole.held // (replicas * (rounds.held if rounds else 1))))
    if micro is None:
        return {}
    each_round = micro.held * replicas
    if whole is None:
        rounds = rounds or fixed(1)
        return {"grad_accum": rounds, "global_batch": fixed(rounds.held * each_round)}
    if whole.held % each_round or (rounds and rounds.held * each_round != whole.held):
        factors = f"{micro.key} {micro.held} x {replicas:,} data-parallel ranks"
        fault = (
            f"is not {factors} x {rounds.key} {rounds.held}"
            if rounds
            else f"is no multiple of {factors}"
        )
        raise InputError(f"the job cannot start: {whole.key} {whole.held:,} {fault}.", "gpus")
    return {"micro_batch": micro, "grad_accum": rounds or fixed(whole.held // each_round)}


def _length(settings: Settings) -> Settings:
    """The steps, where the files limit them; and the examples, under their cap."""
    batch = settings["global_batch"].held
    if "samples" in settings and "steps" not in settings:
        return {"steps": settings["samples"].then(lambda samples: max(1, samples // batch))}
    examples, epochs = settings.get("examples"), settings.get("epochs") or fixed(1)
    if (cap := settings.get("max_steps")) and not (
        examples and examples.held * epochs.held < cap.held * batch
    ):
        return {"steps": cap}
    if examples and (cap := settings.get("max_examples")) and cap.held < examples.held:
        return {"examples": cap}
    return {}
