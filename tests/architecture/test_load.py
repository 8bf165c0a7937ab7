"""Naming a model, and configs as they come: incomplete, mistyped or beyond what is counted."""

import contextlib
import json
import subprocess
import sys
from pathlib import Path

import pytest

from sixnd.architecture.families.registry import FAMILIES, MULTIMODAL
from sixnd.architecture.load import architecture_from_config, load_architecture, load_preset
from sixnd.architecture.presets import find_preset, preset_names, preset_spellings
from sixnd.errors import InputError

LLAMA = dict(find_preset("llama-3.1-8b").config)
QWEN = dict(find_preset("qwen2.5-7b").config)
LLAMA_PARAMS = 8_030_261_248


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A working directory with my-model/config.json, from which the Hub must not be asked."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    (tmp_path / "my-model").mkdir()
    (tmp_path / "my-model/config.json").write_text(json.dumps(LLAMA))
    return tmp_path / "my-model"


@pytest.mark.parametrize(
    ("typed", "name"),
    [
        ("Llama-3.1-70B", "llama-3.1-70b"),
        ("llama3-70b", "llama-3.1-70b"),
        ("Meta-Llama-3.1-70B-Instruct", "llama-3.1-70b"),
        (" llama 3.1 8B ", "llama-3.1-8b"),
        ("gpt3_175b", "gpt-3-175b"),
        ("gpt2", "gpt-2"),
        ("DeepSeek V3", "deepseek-v3"),
        ("Qwen3-235B-A22B", "qwen3-235b-a22b"),
        ("Mixtral-8x22B-v0.1", "mixtral-8x22b"),
    ],
)
def test_presets_forgive_case_and_spelling(typed, name):
    assert load_architecture(typed).name == name


def test_no_name_stands_for_two_presets_and_each_has_a_source():
    assert all(find_preset(typed).name == name for typed, name in preset_spellings().items())
    assert all(load_preset(name).source for name in preset_names())


@pytest.mark.parametrize("ref", ["my-model", "my-model/", "my-model/config.json", "./my-model"])
def test_a_config_or_its_folder(folder, ref):
    model = load_architecture(ref)
    assert (model.name, model.params, model.notes) == ("my-model", LLAMA_PARAMS, ())


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_saved_on_windows(folder, encoding):
    text = json.dumps(LLAMA, indent=2).replace("\n", "\r\n")
    (folder / "config.json").write_bytes(text.encode(encoding))
    assert load_architecture(folder).params == LLAMA_PARAMS


def test_a_folder_hides_a_preset_only_if_it_has_a_config(folder):
    folder.rename("gpt2")
    (folder.parent / "mistral-7b").mkdir()
    assert load_architecture("gpt2").params == LLAMA_PARAMS
    assert load_architecture("mistral-7b").family == "mistral"
    assert load_preset("gpt2").family == "gpt2"


@pytest.mark.parametrize(
    ("ref", "message"),
    [
        ("lama-3.1-70b", "Did you mean llama-3.1-70b"),
        ("llama-3-18b", "unknown model 'llama-3-18b'"),
        ("70B", "Write --params 70B"),
        ("", "unknown model ''"),
        ("~\0", "unknown model"),
        ("x" * 5000, "unknown model"),
        (70, "unknown model '70'"),
        ("my-model/confg.json", "no file or folder .* Did you mean config.json"),
        ("my-model/other", "no file or folder"),
        ("nowhere/config.json", "no file or folder"),
        ("./nowhere", "unknown model|no file or folder"),
        ("a/b/c", "no file or folder"),
        (".", "has no config.json"),
    ],
)
def test_a_wrong_name_gets_a_message_without_the_network(folder, ref, message):
    with pytest.raises(InputError, match=message) as caught:
        load_architecture(ref)
    assert caught.value.field == "model"


def test_a_preset_imports_no_heavy_library():
    code = (
        "import sys; from sixnd.architecture.load import load_architecture as load; load('gpt2');"
        "sys.exit(bool({'huggingface_hub', 'torch', 'transformers'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model_type": None}, "no model_type"),
        ({"model_type": "lama"}, "'lama' is not supported. Did you mean llama"),
        ({"model_type": "gemma3"}, "needs a text_config"),
        ({"model_type": "llava", "text_config": {"model_type": "opaque"}}, "'opaque' is not"),
        ({"hidden_size": None}, "hidden_size must be a whole number, not null"),
        ({"hidden_size": "4096"}, "hidden_size must be a whole number, not '4096'"),
        ({"hidden_size": 4096.5}, "hidden_size must be a whole number, not 4096.5"),
        ({"hidden_size": True}, "hidden_size must be a whole number, not true"),
        ({"hidden_size": float("nan")}, "hidden_size must be a whole number, not NaN"),
        ({"vocab_size": 0}, "vocab_size must be at least 1, not 0"),
        ({"num_hidden_layers": -2}, "num_hidden_layers must be at least 1, not -2"),
        ({"num_hidden_layers": 10**9}, "the limit is 4,096"),
        ({"intermediate_size": 10**5000}, "about 1e5000; the limit is 16,777,216"),
        ({"hidden_size": 2**24, "num_hidden_layers": 4096}, "the limit is 1,000T"),
        ({"tie_word_embeddings": "false"}, "must be true or false, not 'false'"),
        ({"rope_theta": "big"}, "rope_theta must be a number"),
        ({"num_attention_heads": 24}, "4,096 does not divide among 24 heads"),
        ({"num_key_value_heads": 5}, "32 attention heads do not divide among 5"),
        ({"hidden_act": "prelu"}, "hidden_act = 'prelu' is not supported"),
        ({"per_layer_config": {"0": {"intermediate_size": 8}}}, "per_layer_config"),
        ({"model_type": "mixtral", "num_local_experts": 10**6}, "the limit is 65,536"),
        ({"model_type": "mixtral", "num_experts_per_tok": 9}, "cannot use 9 experts of 8"),
        ({"model_type": "gemma2", "layer_types": ["full_attention"]}, "lists 1 layers, but"),
        ({"model_type": "gemma2", "layer_types": ["other"] * 32}, "holds 'other'"),
        ({"model_type": "deepseek_v3", "moe_layer_freq": 2}, "moe_layer_freq = 2 is not"),
        ({"model_type": "mpt", "expansion_ratio": 3}, "expansion_ratio = 3 is not"),
        ({"model_type": "gpt2", "add_cross_attention": True}, "add_cross_attention = true"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_config_is_refused_with_its_cause(settings, message):
    with pytest.raises(InputError, match=f"^mine: .*{message}"):
        architecture_from_config(LLAMA | settings, "mine")


@pytest.mark.parametrize("family", FAMILIES)
def test_no_value_of_any_key_raises_anything_but_an_input_error(family):
    class Watched(dict):
        def __contains__(self, key):
            read.add(key)
            return super().__contains__(key)

    read = set()
    usual = {"model_type": family, "num_hidden_layers": 4, "num_experts_per_tok": 2}
    architecture_from_config(Watched(usual), "x")
    assert "vocab_size" in read
    for key in [*sorted(read), "rope_parameters", "attn_config"]:
        for value in (None, True, 0, -1, 1, 0.5, 10**40, "x", [], [None], [[1]], {"0": 1}):
            with contextlib.suppress(InputError):
                assert architecture_from_config(usual | {key: value}, "x").params > 0


def test_a_default_that_stands_in_for_a_size_is_stated():
    config = {key: value for key, value in LLAMA.items() if key != "vocab_size"}
    model = architecture_from_config(config, "mine")
    assert model.vocab == 32000
    assert model.notes == (
        "The config leaves out sizes, so llama's defaults stand: vocab_size 32,000.",
    )


def test_two_spellings_that_disagree_are_stated():
    model = architecture_from_config({**find_preset("gpt-2").config, "n_layer": 24}, "mine")
    assert len(model.blocks) == 12
    assert "num_hidden_layers and n_layer disagree" in model.notes[0]


def test_a_nested_text_config_is_counted_without_the_vision_encoder():
    text = {key: value for key, value in LLAMA.items() if key != "model_type"}
    config = {"model_type": "llava", "text_config": text, "vision_config": {"hidden_size": 1024}}
    model = architecture_from_config(config, "mine")
    assert model.params == LLAMA_PARAMS
    assert "Only the language model" in model.notes[0]
    assert architecture_from_config(config | {"tie_word_embeddings": True}, "x").tied_embeddings


def test_a_vision_language_config_is_counted_by_its_language_model(cli):
    result = cli(["model", Path(__file__).with_name("samples") / "qwen3-vl.json", "--json"]).json
    assert (result["params"], result["layers"]) == (4_241_816_064, 30)
    assert "Only the language model" in result["notes"][0]


@pytest.mark.parametrize(
    "config",
    [
        {**QWEN, "model_type": "qwen2_5_vl", "vision_config": {"depth": 32}},
        {"model_type": "qwen2_vl", "text_config": {**QWEN, "model_type": "qwen2_vl_text"}},
        {"model_type": "internvl_chat", "llm_config": QWEN},
        {"model_type": "a_new_kind", "text_config": QWEN},
    ],
)
def test_the_language_model_is_found_flat_or_nested_in_any_model(config):
    model = architecture_from_config(config, "mine")
    assert model.params == 7_615_616_512 and len(model.notes) == 1


def test_the_manual_lists_every_family():
    page = (Path(__file__).parents[2] / "docs/models.md").read_text(encoding="utf-8")
    names = (*FAMILIES.keys() - MULTIMODAL.values(), *MULTIMODAL)
    assert [name for name in names if f"`{name}`" not in page] == []
