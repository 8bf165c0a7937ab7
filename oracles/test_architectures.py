"""Parameter counts against models that transformers builds on the meta device.

The mutations come from the fields of transformers' own config classes, so they reach settings
that sixnd does not know of. Whatever transformers builds must be counted exactly or refused.
"""

import copy
import dataclasses
import json
import os
import random
import re
from pathlib import Path

import pytest
import torch
import transformers

from sixnd.architecture.blocks import Attention
from sixnd.architecture.families.registry import FAMILIES, MULTIMODAL
from sixnd.architecture.load import architecture_from_config
from sixnd.architecture.presets import find_preset, preset_names
from sixnd.errors import InputError

transformers.logging.set_verbosity(transformers.logging.CRITICAL)

REFERENCE = Path(os.environ.get("SIXND_REFERENCE", Path(__file__).parents[2] / "shared"))
PUBLISHED = sorted((REFERENCE / "models" / "configs").glob("*.json"))
MUTANTS = int(os.environ.get("SIXND_MUTANTS", "30"))

BUILT_AS = {"kimi_k2": "deepseek_v3"}
# The class defaults of these families do not make a model.
NEEDED = {
    "dbrx": {"attn_config": {"rope_theta": 1e4}},
    "deepseek_v2": {"num_experts_per_tok": 6},
    "gemma4_text": {"num_experts": 8, "top_k_experts": 2, "moe_intermediate_size": 64},
    "nemotron": {"num_key_value_heads": 8},
}
# What the makers' own files say and the classes take as extra keywords.
EXTRA_FIELDS = {
    "head_dim": 64,
    "global_head_dim": 96,
    "num_global_key_value_heads": 2,
    "full_attention_interval": 3,
    "sliding_window_pattern": 3,
    "index_topk_freq": 3,
    "mlp_only_layers": [1, 2],
    "moe_layers": [0, 3],
}
NOT_SIZES = re.compile(r"token_id|token_index|^_|transformers_version|chunk_size_feed_forward")
# A refusal is right for a model that cannot run, or on which its implementations disagree.
RIGHT_REFUSALS = re.compile(
    r"not divide among|cannot use|(per_tok|top_k_experts) is missing"
    r"|is not supported, only with|usual pattern"
)
NOT_MULTIPLIED = re.compile(
    r"bias|conv1d|A_log|_norm.weight|wpe|embed_positions|per_layer\.|hc_head"
)


def build(values):
    """The language model of a config, without its weights."""
    if "text_config" in values:
        tie = {key: value for key, value in values.items() if key == "tie_word_embeddings"}
        values = tie | values["text_config"]
    values = copy.deepcopy(values)
    model_type = values.pop("model_type")
    config = transformers.CONFIG_MAPPING[BUILT_AS.get(model_type, model_type)](**values)
    with torch.device("meta"):
        if model_type != "muse_glimmer_text":
            return transformers.AutoModelForCausalLM.from_config(config)
        model = transformers.MuseGlimmerTextModel(config)  # it has a head only beside its vision
        model.lm_head = torch.nn.Linear(config.hidden_size, config.vocab_size, bias=False)
        if config.tie_word_embeddings:
            model.lm_head.weight = model.embed_tokens.weight
        return model


def share_of_experts_used(config):
    def first(*names):
        holder = getattr(config, "ffn_config", config)
        return next(value for name in names if (value := getattr(holder, name, None)))

    return (
        first("num_experts_per_tok", "top_k_experts", "moe_top_k"),
        first("num_local_experts", "n_routed_experts", "num_experts", "moe_num_experts"),
    )


def counts(model):
    embedding = model.get_input_embeddings().weight
    total, active, multiplied = 0, 0, 0
    for name, weight in model.named_parameters():
        used, experts = share_of_experts_used(model.config) if ".experts." in name else (1, 1)
        total += weight.numel()
        active += weight.numel() * used // experts
        is_lookup = weight is embedding and weight is not model.lm_head.weight
        if weight.ndim > 1 and not is_lookup and not NOT_MULTIPLIED.search(name):
            multiplied += weight.numel() * used // experts
    return total, active, multiplied, embedding.numel()


def check(values, model):
    ours = architecture_from_config(values, "config")
    assert (ours.params, ours.active_params, ours.flop_params, ours.embedding_params) == counts(
        model
    ), values
    kinds = getattr(model.config, "layer_types", None) or []
    if "sliding_attention" in kinds and "full_attention" in kinds and model.config.sliding_window:
        slides = [isinstance(b.mixer, Attention) and bool(b.mixer.window) for b in ours.blocks]
        assert slides == [kind == "sliding_attention" for kind in kinds], values


def mutated(values, chance, rng):
    """The settings, with some of the switches flipped, sizes changed and keys left out."""
    changed = {}
    for key, value in values.items():
        if isinstance(value, dict) and key.endswith("_config"):
            changed[key] = mutated(value, chance, rng)
        elif NOT_SIZES.search(key) or key in ("model_type", "rope_theta") or rng.random() > chance:
            changed[key] = value
        elif rng.random() < 0.25:
            continue
        elif isinstance(value, bool):
            changed[key] = not value
        elif isinstance(value, int):
            changed[key] = rng.choice([2 * value or 2, max(value // 2, 1)])
        elif value is None and re.search(r"(size|dim|heads|rank|inner|window|attn)$", key):
            changed[key] = 2 if key.endswith(("heads", "attn")) else rng.choice([32, 96])
        else:
            changed[key] = value
    return changed


def shallow(values, rng):
    """The config with a few layers, which builds faster and ends its patterns anywhere."""
    values = copy.deepcopy(values)
    text = values.get("text_config", values)
    depth = rng.randint(1, 13)
    for key, value in text.items():
        if key in ("n_layer", "n_layers"):
            text[key] = depth
        elif key.endswith(("types", "block_type", "override_pattern", "ratios")) and value:
            text[key] = value if key.startswith("mtp") else value[:depth]
    return text.update(num_hidden_layers=depth, pad_token_id=None) or values


def check_mutants(values, seed, count):
    rng = random.Random(seed)
    exact = 0
    for _ in range(count):
        mutant = shallow(mutated(values, rng.choice([0.1, 0.25, 0.5]), rng), rng)
        try:
            model = build(mutant)
        except Exception:
            continue  # not a model, says transformers
        try:
            check(mutant, model)
            exact += 1
        except InputError as refusal:
            assert RIGHT_REFUSALS.search(str(refusal)), mutant
    assert exact >= count // 6


def class_defaults(family):
    config_class = transformers.CONFIG_MAPPING[BUILT_AS.get(family, family)]
    inherited = {field.name for field in dataclasses.fields(transformers.PreTrainedConfig)}
    defaults = {
        field.name: field.default
        for field in dataclasses.fields(config_class)
        if field.name not in inherited
    }
    return defaults | NEEDED.get(family, {}) | {"model_type": family}


@pytest.mark.parametrize("family", FAMILIES)
def test_a_config_that_omits_everything_has_the_class_defaults(family):
    values = {"model_type": family, **NEEDED.get(family, {})}
    check(values, build(values))


@pytest.mark.parametrize("family", FAMILIES)
def test_a_config_as_transformers_saves_it(family):
    model = build(shallow(class_defaults(family), random.Random(5)))
    saved = json.loads(model.config.to_json_string(use_diff=False))
    check(saved, model)
    omitting = architecture_from_config({"model_type": family, **NEEDED.get(family, {})}, "x")
    spelled_out = architecture_from_config(saved, "x")
    assert (spelled_out.style, spelled_out.max_seq_len) == (omitting.style, omitting.max_seq_len)


@pytest.mark.parametrize("family", FAMILIES)
def test_mutants_of_the_class_defaults(family):
    check_mutants(class_defaults(family), family, MUTANTS)
    if family != "falcon":  # its head_dim cannot be set
        check_mutants(class_defaults(family) | EXTRA_FIELDS, family, MUTANTS // 3)


@pytest.mark.parametrize("name", preset_names())
def test_presets(name):
    values = dict(find_preset(name).config)
    check(values, build(values))


@pytest.mark.parametrize("model_type", MULTIMODAL)
def test_multimodal_configs_name_their_text_family(model_type):
    text_type = transformers.CONFIG_MAPPING[model_type]().text_config.model_type
    assert text_type == BUILT_AS.get(MULTIMODAL[model_type], MULTIMODAL[model_type])


@pytest.mark.skipif(not PUBLISHED, reason="the reference files are absent")
@pytest.mark.parametrize(
    "path", [path for path in PUBLISHED if path.stem != "kimi-k3"], ids=lambda path: path.stem
)
def test_mutants_of_published_configs(path):
    check_mutants(json.loads(path.read_text()), path.stem, MUTANTS // 2)
