"""What peft's adapter_config.json says about a fine-tune. Defaults are those of peft 0.22."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from sixnd.architecture.blocks import Architecture
from sixnd.architecture.config import MAX_LORA_RANK, Config, shown
from sixnd.architecture.quantization import FOUR_BIT, OUTSIDE_LANGUAGE_MODEL
from sixnd.architecture.targets import (
    FUSED,
    GROUPS,
    OTHER_NAMES,
    adaptable_layers,
    adapted,
    targets_in,
)
from sixnd.messages import Message

ADAPTER_FILE = "adapter_config.json"
BASE_KEY = "base_model_name_or_path"

_DEFAULT_RANK = 8
_EMBEDDINGS = {"embed_tokens", "embed_in", "embeddings", "word_embeddings", "wte"}
_HEADS = {"lm_head", "embed_out"}
_NOT_COUNTED = (
    *("layers_to_transform", "exclude_modules", "layer_replication"),
    *("use_dora", "trainable_token_indices"),
)
_MOST_NAMED = 6


def is_adapter(values: Mapping[str, Any]) -> bool:
    return "model_type" not in values and ("peft_type" in values or BASE_KEY in values)


def adapter_config(values: Mapping[str, Any], name: str) -> Config:
    config = Config(values, name, "peft", {"r": _DEFAULT_RANK})
    kind = config.get("peft_type") or "LORA"
    if str(kind).upper() != "LORA":
        config.refuse(f"its peft_type is {shown(kind)}, and only LORA adapters can be planned.")
    return config


def with_adapter(base: Architecture, config: Config) -> Architecture:
    """The base model, with the settings of the job that trains this adapter on it."""
    stored = dict(base.settings)
    settings = {
        "method": "qlora" if stored.get("frozen_dtype") in FOUR_BIT else "lora",
        "lora_rank": config.size("r", most=MAX_LORA_RANK),
        "lora_targets": _with_ranks(_targets(config, base), config, base),
        "train_embeddings": _trains_embeddings(config, base),
    }
    # A layers_to_transform of 0 is the first layer.
    if ignored := [key for key in _NOT_COUNTED if config.get(key) or str(config.get(key)) == "0"]:
        config.note(f"The count of trained parameters ignores the adapter's {_listed(ignored)}.")
    if not stored:
        config.note(
            Message(
                "An adapter's file does not say if its base was loaded in 4 bits. "
                "{--method qlora} plans for that."
            )
        )
    return replace(
        base, settings=(*settings.items(), *base.settings), notes=base.notes + config.notes
    )


def _targets(config: Config, model: Architecture) -> str:
    """The modules that peft would match, under the name of their group if they make one."""
    layers = adaptable_layers(model)
    own = {module.name for layer in layers for module in layer.modules}
    pattern = config.get("target_modules")
    if isinstance(pattern, str) and pattern.lower() == "all-linear":
        return "all"
    if isinstance(pattern, str):  # a regular expression, which is read and never run
        words = re.findall(r"[A-Za-z]\w*", re.sub(r"\(\?![^)]*\)", "", pattern))
        names = own.intersection(word + end for word in words for end in ("", "_proj"))
        if not names:
            config.note("The adapter's target_modules names no module, so all are counted.")
            return "all"
    else:
        names = _named_modules(config, model, own)

    def modules(text: str) -> list[set[object]]:
        return [set(adapted(layer, targets_in(text))) for layer in layers]

    listed = ",".join(sorted(names))
    if not any(modules(listed)):
        config.refuse(
            f"its target_modules are not those of {model.name}, which has {_listed(own, 20)}."
        )
    return next((group for group in GROUPS if modules(group) == modules(listed)), listed)


def _with_ranks(targets: str, config: Config, model: Architecture) -> str:
    """The targets with rank_pattern's ranks. peft doubles that of the experts' gate_up_proj."""
    patterns = config.get("rank_pattern") or {}
    if not isinstance(patterns, Mapping):
        config.refuse(f"rank_pattern must hold keys and values, not {shown(patterns)}.")
    chosen = targets_in(targets)
    modules = (module for layer in adaptable_layers(model) for module in adapted(layer, chosen))
    names = {module.name for module in modules}
    ranks = {}
    for pattern, rank in patterns.items():
        path, _, name = str(pattern).rpartition(".")
        if name in names and not re.search(r"\d", path):
            ranks[name] = Config({name: rank}, config.name).size(name, most=MAX_LORA_RANK)
        else:
            config.note(
                "The adapter's rank_pattern is ignored where it names layers or other modules."
            )
    plain = (name for name in targets.split(",") if name not in ranks)
    return ",".join((*plain, *(f"{name}:{rank}" for name, rank in ranks.items())))


def _named_modules(config: Config, model: Architecture, own: set[str]) -> set[str]:
    paths = _paths(config, "target_modules") + _paths(config, "target_parameters")
    if not paths:
        fused = own & {"c_attn", "query_key_value", "Wqkv", "qkv_proj"}
        names = fused or {"q_proj", "v_proj"}
        config.note(f"The adapter lists no target_modules, so it is counted on {_listed(names)}.")
        return names
    paths = [path for path in paths if not OUTSIDE_LANGUAGE_MODEL.search(path)]
    named = {path.removesuffix(".weight").rpartition(".")[2] for path in paths}
    usable = {
        name
        for name in named - own
        if name in (*FUSED, *OTHER_NAMES)
        and any(adapted(layer, targets_in(name)) for layer in adaptable_layers(model))
    }
    names = usable | (named & own)
    if left_out := named - names:
        config.note(
            f"Adapters on {_listed(left_out)} are not counted: they match nothing in the "
            f"attention or the MLPs of {model.name}."
        )
    numbers = {number for path in paths for number in re.findall(r"(?<![^.])\d+(?![^.])", path)}
    if 0 < len(numbers) < len(model.blocks):
        config.note("The adapter names modules in some layers only. They are counted in all.")
    return names


def _trains_embeddings(config: Config, model: Architecture) -> bool:
    saved = {path.rpartition(".")[2] for path in _paths(config, "modules_to_save")}
    tables = saved & (_EMBEDDINGS | _HEADS)
    if tables and not (saved & _EMBEDDINGS and saved & _HEADS):
        config.note(
            f"The adapter trains {_listed(tables)}; both embedding and head are planned for."
        )
    if saved - tables:
        config.note(f"Of the adapter's modules_to_save, {_listed(saved - tables)} is not counted.")
    return bool(tables)


def _paths(config: Config, key: str) -> list[str]:
    paths = config.get(key) or []
    if not isinstance(paths, list | tuple | set) or not all(isinstance(p, str) for p in paths):
        config.refuse(f"{key} must be a list of names, not {shown(paths)}.")
    return list(paths)


def _listed(names: Iterable[str], most: int = _MOST_NAMED) -> str:
    ordered = [name if re.fullmatch(r"\w{1,40}", name) else shown(name) for name in sorted(names)]
    more = f" and {len(ordered) - most:,} more" if len(ordered) > most else ""
    return ", ".join(ordered[:most]) + more
