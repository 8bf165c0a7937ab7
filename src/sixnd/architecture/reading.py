"""An architecture from the keys and values of a config.json."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from sixnd.architecture.blocks import Architecture
from sixnd.architecture.config import Config
from sixnd.architecture.families.registry import FAMILIES, MULTIMODAL
from sixnd.architecture.megatron import MODEL_TYPE, megatron_model
from sixnd.architecture.quantization import stored_as
from sixnd.architecture.reshape import Shape, blamed_on, check_size, reshaped
from sixnd.architecture.unused_keys import unused_keys
from sixnd.errors import InputError, did_you_mean, quoted
from sixnd.messages import Message

LANGUAGE_MODEL_ONLY = "Only the language model is counted, without any vision or audio encoder."

_SIZE_INSTEAD = Message(
    "Give its size with {--params} (and {--active-params}) to plan with a conventional shape."
)
_TEXT_KEYS = ("text_config", "llm_config", "language_config")
_FLAT_ON_THE_HUB = ("glm4v", "qwen2_5_vl", "qwen2_vl")  # the sizes may stand beside vision_config
_TIE = "tie_word_embeddings"


def read_config(
    values: Mapping[str, Any], name: str, shape: Shape, *, is_preset: bool = False
) -> Architecture:
    """The language model, with the sizes in `shape` for its own. A preset relies on defaults."""
    outer = Config(values, name)
    if values.get("model_type") == MODEL_TYPE:
        model = megatron_model(values, name, shape)
        check_size(model, outer)
        return model
    text = _language_model(outer, values)
    family = FAMILIES[text["model_type"]]
    config = family.config(text, name)
    if text.get("per_layer_config") and config.family != "gemma4_text":
        config.refuse(f"{config.family} with a per_layer_config is not supported. " + _SIZE_INSTEAD)
    model = family.build(config)
    check_size(model, config)
    unused = unused_keys(config, model)
    if shape:
        try:
            model, config = reshaped(family, config, model, shape)
            check_size(model, config)
        except InputError as error:
            raise blamed_on(shape, error) from None
    settings = stored_as(outer) or stored_as(config)
    on_the_file = () if is_preset else (*config.omissions, *unused)
    notes = dict.fromkeys((*on_the_file, *config.notes, *outer.notes))
    return replace(model, notes=tuple(notes), settings=tuple(settings.items()))


def _language_model(outer: Config, values: Mapping[str, Any]) -> Mapping[str, Any]:
    """The config itself, or the part of a multimodal one that is its language model's."""
    model_type = values.get("model_type")
    if not isinstance(model_type, str):
        outer.refuse("it has no model_type, so it is not a Hugging Face config.json.")
    if model_type in FAMILIES:
        return values
    nested = (values[key] for key in _TEXT_KEYS if isinstance(values.get(key), Mapping))
    text = next(nested, values if model_type in _FLAT_ON_THE_HUB else None)
    if text is None and model_type in MULTIMODAL:
        outer.refuse(f"a {model_type} config needs a text_config with the language model's sizes.")
    text_type = str((text or {}).get("model_type") or model_type)
    text_type = MULTIMODAL.get(text_type, text_type)
    if text is None or text_type not in FAMILIES:
        unknown = text_type if model_type in MULTIMODAL else model_type
        nearest = did_you_mean(unknown, [*FAMILIES, *MULTIMODAL])
        outer.refuse(f"model_type {quoted(unknown)} is not supported.{nearest} " + _SIZE_INSTEAD)
    tie = _tie(outer, text, model_type)
    outer.note(LANGUAGE_MODEL_ONLY)
    return {**text, **tie, "model_type": text_type}


def _tie(outer: Config, text: Mapping[str, Any], model_type: str) -> dict[str, Any]:
    """The outer config's word on tied embeddings, where transformers goes by it."""
    said = outer.get(_TIE)
    if said is None or model_type == "llama4":
        return {}
    if _TIE not in text or model_type == "qwen3_vl_moe":  # whose text_config is saved as tied
        return {_TIE: said}
    if said != text[_TIE]:
        outer.note(f"The config gives {_TIE} twice; the value in text_config is used.")
    return {}
