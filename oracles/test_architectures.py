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
from collections import Counter
from pathlib import Path

import pytest
import torch
import transformers

from sixnd.architecture.blocks import Attention
from sixnd.architecture.families.registry import FAMILIES, MULTIMODAL
from sixnd.architecture.load import (
    architecture_from_config,
    architecture_from_shape,
    load_architecture,
)
from sixnd.architecture.presets import find_preset, preset_names
from sixnd.architecture.targets import block_adapter_params, targets_in
from sixnd.errors import InputError

transformers.logging.set_verbosity(transformers.logging.CRITICAL)

REFERENCE = Path(os.environ.get("SIXND_REFERENCE", Path(__file__).parents[2] / "shared"))
PUBLISHED = sorted((REFERENCE / "models" / "configs").glob("*.json"))
MUTANTS = int(os.environ.get("SIXND_MUTANTS", "30"))

BUILT_AS = {"kimi_k2": "deepseek_v3"}
# These have a head only beside their vision encoder.
HEADLESS = {
    "glm4v_moe_text": "Glm4vMoeTextModel",
    "glm4v_text": "Glm4vTextModel",
    "muse_glimmer_text": "MuseGlimmerTextModel",
    "qwen2_5_vl_text": "Qwen2_5_VLTextModel",
    "qwen2_vl_text": "Qwen2VLTextModel",
    "qwen3_vl_moe_text": "Qwen3VLMoeTextModel",
    "qwen3_vl_text": "Qwen3VLTextModel",
}
# The class defaults of these families do not make a model.
NEEDED = {
    "dbrx": {"attn_config": {"rope_theta": 1e4}},
    "deepseek_v2": {"num_experts_per_tok": 6},
    "gemma4_text": {"num_experts": 8, "top_k_experts": 2, "moe_intermediate_size": 64},
    "nemotron": {"num_key_value_heads": 8},
    "qwen3_vl_moe_text": {"tie_word_embeddings": False},  # as the outer config, which decides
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
OTHER_MULTIMODAL = ("idefics3", "internvl", "llava_next", "llava_onevision", "paligemma", "smolvlm")
# At other depths transformers does not continue the layers of these as their files list them.
DEPTHS = {"mllama_text_model": (7, 43), "muse_glimmer_text": (8, 56)}
# Their compressors and per-layer inputs are divided into modules in other ways than ours.
ADAPTERS_NOT_EXACT = {"deepseek_v4", "gemma4_text"}
HEAD_OR_ROUTER = re.compile(r"(lm_head|embed_out|\.gate|router(\.\w+)?|expert_gate|latent_proj)$")


def config_class(family):
    if family == "mllama_text_model":
        return transformers.MllamaTextConfig
    return transformers.CONFIG_MAPPING[BUILT_AS.get(family, family)]


def build(values):
    """The language model of a config, without its weights."""
    if "text_config" in values:
        tie = {key: value for key, value in values.items() if key == "tie_word_embeddings"}
        values = tie | values["text_config"]
    values = copy.deepcopy(values)
    model_type = values.pop("model_type")
    if model_type == "qwen3_vl_moe_text":
        values = NEEDED[model_type] | values
    config = config_class(model_type)(**values)
    with torch.device("meta"):
        if model_type == "mllama_text_model":
            return transformers.MllamaForCausalLM(config)
        if model_type not in HEADLESS:
            return transformers.AutoModelForCausalLM.from_config(config)
        model = getattr(transformers, HEADLESS[model_type])(config)
        model.lm_head = torch.nn.Linear(config.hidden_size, config.vocab_size, bias=False)
        if getattr(config, "tie_word_embeddings", False):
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
    return total, active, multiplied, embedding[: model.config.vocab_size].numel()


def our_counts(ours):
    return ours.params, ours.active_params, ours.flop_params, ours.embedding_params


def check(values, model, shape=None):
    ours = architecture_from_config(values, "config", shape)
    assert our_counts(ours) == counts(model), (values, shape)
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
    inherited = {field.name for field in dataclasses.fields(transformers.PreTrainedConfig)}
    defaults = {
        field.name: field.default
        for field in dataclasses.fields(config_class(family))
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
    assert not [note for note in spelled_out.notes if "no such setting" in note]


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


def names_of(config):
    """The key that each input stands for, by the fields of transformers' own class."""
    candidates = {
        "layers": ("num_hidden_layers", "n_layer", "n_layers"),
        "hidden": ("hidden_size", "n_embd", "d_model"),
        "heads": ("num_attention_heads", "n_head", "n_heads"),
        "kv_heads": ("num_key_value_heads",),
        "ffn": ("moe_intermediate_size", "intermediate_size", "n_inner", "ffn_dim"),
        "vocab": ("vocab_size",),
        "experts": ("n_routed_experts", "num_local_experts", "num_experts"),
        "top_k": ("num_experts_per_tok", "top_k_experts"),
    }
    fields = {field.name for field in dataclasses.fields(config)}
    found = {name: [key for key in keys if key in fields] for name, keys in candidates.items()}
    return {name: keys[0] for name, keys in found.items() if keys}


@pytest.mark.parametrize("family", [family for family in FAMILIES if family != "nemotron_h"])
def test_a_changed_shape_is_the_model_that_transformers_builds_from_those_sizes(family):
    """The file is as transformers saves it, with its lists of layers and its derived sizes."""
    values = {"model_type": family, **NEEDED.get(family, {}), "pad_token_id": None}
    original = build(values).config
    saved = json.loads(original.to_json_string(use_diff=False))
    keys, is_moe = names_of(original), architecture_from_config(saved, "x").is_moe
    if family == "gemma4_text":
        keys["ffn"] = "intermediate_size"
    sizes = {"hidden": 1536, "heads": 24, "ffn": 640, "vocab": 5000}
    if is_moe:
        sizes |= {"experts": 24, "top_k": 3}
    if not hasattr(original, "q_lora_rank"):
        sizes["kv_heads"] = 3
    if family == "granitemoehybrid":  # by default it has no attention
        del sizes["heads"], sizes["kv_heads"]
    for layers in DEPTHS.get(family, (7, original.num_hidden_layers + 5)):
        shape = {name: size for name, size in (sizes | {"layers": layers}).items() if name in keys}
        check(saved, build(values | {keys[name]: size for name, size in shape.items()}), shape)


@pytest.mark.parametrize("experts", [{}, {"experts": 16, "top_k": 4}])
def test_a_shape_alone_is_a_llama_or_a_mixtral(experts):
    sizes = {"layers": 5, "hidden": 1536, "heads": 12, "kv_heads": 3, "ffn": 4000, "vocab": 50_000}
    family = "mixtral" if experts else "llama"
    keys = names_of(config_class(family))
    theirs = build(
        {"model_type": family} | {keys[n]: size for n, size in (sizes | experts).items()}
    )
    assert our_counts(architecture_from_shape(sizes | experts)) == counts(theirs)


@pytest.mark.parametrize("is_tied", [False, True])
@pytest.mark.parametrize("model_type", [*MULTIMODAL, *OTHER_MULTIMODAL])
def test_the_language_model_of_a_whole_multimodal_model(model_type, is_tied):
    text = {"num_hidden_layers": 4}
    if model_type != "qwen3_vl_moe":
        text["tie_word_embeddings"] = is_tied
    config = transformers.CONFIG_MAPPING[model_type](text_config=text, tie_word_embeddings=is_tied)
    with torch.device("meta"):
        model = transformers.AutoModelForImageTextToText.from_config(config)
    language = re.compile(r"(^|\.)(language_model|text_model|lm_head)\.")
    theirs = sum(w.numel() for name, w in model.named_parameters() if language.search(name))
    assert architecture_from_config(json.loads(config.to_json_string()), "x").params == theirs


@pytest.mark.parametrize("family", sorted(set(FAMILIES) - ADAPTERS_NOT_EXACT))
def test_adapters_on_each_linear_module(family, tmp_path):
    """An adapter of rank r on a module of n inputs and m outputs has r (n + m) parameters."""
    values = {"model_type": family, **NEEDED.get(family, {})}
    widths = Counter()
    for path, module in build(values).named_modules():
        is_linear = isinstance(module, torch.nn.Linear | transformers.Conv1D)
        if is_linear and not HEAD_OR_ROUTER.search(path):
            widths[path.rpartition(".")[2]] += sum(module.weight.shape)
    (tmp_path / "config.json").write_text(json.dumps(values))
    for name, width in widths.items():
        adapter = {"peft_type": "LORA", "r": 3, "target_modules": [name]}
        (tmp_path / "adapter_config.json").write_text(json.dumps(adapter))
        model = load_architecture(tmp_path)
        targets = targets_in(dict(model.settings)["lora_targets"])
        ours = sum(block_adapter_params(block, 3, targets)[0] for block in model.blocks)
        assert ours == 3 * width, name
    everything = sum(block_adapter_params(b, 3, targets_in("all-linear"))[0] for b in model.blocks)
    assert everything == 3 * widths.total()
