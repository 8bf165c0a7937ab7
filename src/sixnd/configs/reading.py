"""What the files mean, as sixnd's inputs: each with its source, and the flags over them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sixnd.configs.documents import Files
from sixnd.configs.header import planned_gpu
from sixnd.configs.keys import Setting
from sixnd.configs.recipe import ONE_NODE, WHOLE_CONTEXT, Recipe, Settings, Tool, fixed, held
from sixnd.configs.recognition import recognise
from sixnd.configs.shell.slurm import gpu_type_in
from sixnd.errors import InputError, InvalidValueError
from sixnd.hardware.accelerators import is_catalogued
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
_OF_THE_METHOD = {"frozen_dtype", "weight_dtype", "upcast"}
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
        return held(self.settings, name)

    @property
    def flags(self) -> Mapping[str, Any]:
        return self.recipe.flags


def read_files(files: Files, flags: Mapping[str, Any]) -> Reading:
    return reading_of(*recognise(files, _validated(flags)))


def reading_of(tool: Tool, recipe: Recipe) -> Reading:
    stated = _of_the_launch(recipe) | tool.read(recipe)
    recipe.not_modelled += recipe.keys.turned_on(tool.not_modelled)
    replaced = {name for each in recipe.flags for name in (each, *_REPLACED_BY.get(each, ()))}
    if recipe.flags.get("method") not in (None, held(stated, "method")):
        replaced |= _OF_THE_METHOD
    settings = {name: fixed(value) for name, value in _ABSENT.items()}
    for name, setting in stated.items():
        if name not in replaced and (checked := _checked(name, setting, recipe)) is not None:
            settings[name] = checked
    settings |= {name: Setting(value, flag(name), FLAG) for name, value in recipe.flags.items()}
    assumes_gpus = "gpus" not in settings
    if assumes_gpus:
        settings["gpus"] = fixed(_fewest_gpus(settings))
    for name in _NEEDED:
        if name not in settings and not (
            name == "model" and {"params", "layers"} & settings.keys()
        ):
            key = stated[name].key if name in stated and stated[name].key[:1] != "_" else ""
            said = f"{key} has no value in the files" if key else "the files do not give it"
            raise InputError(Message("{} is needed: {}.", flag(name), said), name)
    settings |= _batch(settings)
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
    """The GPU that Slurm is asked for, or that an export was planned for; and a node's count."""
    launch, settings = recipe.launch, {}
    for gpu in filter(None, map(planned_gpu, recipe.files.given)):
        settings["gpu"] = gpu
    kind, per_node = gpu_type_in(launch.allocation), launch.node_gpus()
    if not kind.unknown and kind and is_catalogued(kind.value):
        settings["gpu"] = kind
    return settings | ({} if per_node.unknown else {"gpus_per_node": per_node})


def _checked(name: str, setting: Setting, recipe: Recipe) -> Setting | None:
    """None for one that has no value. A wrong value is an error that names the key."""
    if setting.unknown and name in (*_LENGTHS, "gpus_per_node"):
        recipe.notes += [f"{setting.key} {setting.unknown}."] * (name in _LENGTHS)
        return None
    value = setting.needed_for(name) if name in INPUTS else setting.value
    if value is None or (name in _LENGTHS and value <= 0):
        return None
    if name not in INPUTS or name == "model" or value in (ONE_NODE, WHOLE_CONTEXT):
        return setting
    try:
        return setting.means(INPUTS[name].read(value))
    except InputError as error:
        raise setting.fault(Message("is not usable: {}", error)) from None


def _fewest_gpus(settings: Settings) -> int:
    def size(name: str) -> int:
        value = settings[name].held if name in settings else 1
        return value if isinstance(value, int) else 1

    sharded = size("shard_size") * size("shard_copies") * size("tp")
    return math.lcm(size("tp") * size("cp"), size("ep") * size("etp"), sharded) * size("pp")


def _batch(settings: Settings) -> Settings:
    """The accumulation gives the global batch, or the other way round."""
    gpus, micro = settings["gpus"].held, settings["micro_batch"]
    degrees = [settings[name] for name in ("tp", "pp", "cp") if settings[name].held > 1]
    replicas, left_over = divmod(gpus, math.prod(each.held for each in degrees))
    if left_over:
        product = " x ".join(f"{each.key} {each.held}" for each in degrees)
        raise InputError(f"the job cannot start: {product} must divide the {gpus:,} GPUs.", "gpus")
    rounds, whole = settings.get("grad_accum"), settings.get("global_batch")
    each_round = micro.held * replicas
    if whole is None:
        rounds = rounds or fixed(1)
        return {"grad_accum": rounds, "global_batch": fixed(rounds.held * each_round)}
    fault = f"the job cannot start: {whole.key} {whole.held:,} is"
    factors = f"{micro.key} {micro.held} x {replicas:,} data-parallel ranks"
    if rounds and rounds.held * each_round != whole.held:
        raise InputError(f"{fault} not {factors} x {rounds.key} {rounds.held}.", "gpus")
    if whole.held % each_round:
        raise InputError(f"{fault} no multiple of {factors}.", "gpus")
    return {"grad_accum": rounds or fixed(whole.held // each_round)}


def _length(settings: Settings) -> Settings:
    """The steps, where the files limit them; and the examples, under their cap."""
    batch = settings["global_batch"].held
    limits = [settings["steps"]] if "steps" in settings else []
    if samples := settings.get("samples"):
        limits.append(samples.means(max(1, samples.held // batch)))
    if limits and (tokens := settings.get("tokens")):  # the first limit that is reached holds
        limits.append(tokens.means(max(1, int(tokens.held) // (batch * settings["seq_len"].held))))
    if limits:
        return {"steps": min(limits, key=lambda steps: steps.held)}
    examples, epochs = settings.get("examples"), settings.get("epochs") or fixed(1)
    if (cap := settings.get("max_steps")) and not (
        examples and examples.held * epochs.held < cap.held * batch
    ):
        return {"steps": cap}
    if examples and (cap := settings.get("max_examples")) and cap.held < examples.held:
        return {"examples": cap}
    return {}
