"""Presets by Hub id and by path, and the Hub itself, for which a stand-in answers."""

import json

import huggingface_hub
import pytest
from huggingface_hub import constants, errors

from sixnd.architecture.hub import download_config
from sixnd.architecture.load import load_architecture, load_preset
from sixnd.architecture.presets import find_preset, preset_at
from sixnd.errors import InputError


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """The real client, offline, on a cache in which a test puts the files of a repository."""
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))

    def publish(repository, file, values):
        folder, commit = tmp_path / f"models--{repository.replace('/', '--')}", "0" * 40
        for path, text in (
            ("refs/main", commit),
            (f"snapshots/{commit}/{file}", json.dumps(values)),
        ):
            (folder / path).parent.mkdir(parents=True)
            (folder / path).write_text(text)

    yield publish
    download_config.cache_clear()


@pytest.mark.parametrize(
    ("hub_id", "name", "frozen_dtype"),
    [
        ("Qwen/Qwen2.5-7B-Instruct", "qwen2.5-7b", None),
        ("Qwen/Qwen2.5-Coder-32B-Instruct-AWQ", "qwen2.5-32b", "int4"),
        ("Qwen/Qwen2.5-14B-Instruct-GPTQ-Int8", "qwen2.5-14b", "int8"),
        ("Qwen/Qwen3-4B-Instruct-2507-FP8", "qwen3-4b-2507", "fp8"),
        ("meta-llama/Llama-2-7b-chat-hf", "llama-2-7b", None),
        ("NousResearch/Meta-Llama-3.1-8B", "llama-3.1-8b", None),
        ("RedHatAI/Llama-3.2-3B-Instruct-quantized.w8a8", "llama-3.2-3b", "int8"),
        ("unsloth/Llama-3.2-3B-Instruct-bnb-4bit", "llama-3.2-3b", "nf4"),
        ("unsloth/gemma-3-12b-it-unsloth-bnb-4bit", "gemma-3-12b", "nf4"),
        ("mistralai/Mistral-7B-Instruct-v0.3", "mistral-7b-v0.3", None),
        ("microsoft/phi-4", "phi-4", None),
        ("openai/gpt-oss-20b", "gpt-oss-20b", "mxfp4"),
        ("unsloth/gpt-oss-20b-BF16", "gpt-oss-20b", None),
    ],
)
def test_the_hub_id_of_a_preset_needs_no_network(hub, hub_id, name, frozen_dtype):
    model = load_architecture(hub_id)
    assert (model.name, model.blocks) == (hub_id, load_preset(name).blocks)
    assert dict(model.settings).get("frozen_dtype") == frozen_dtype
    assert "No config was found" not in str(model.notes)


def test_a_plain_name_is_a_shape_and_an_id_is_a_checkpoint():
    assert load_preset("gpt-oss-20b").settings == load_preset("gemma-3-4b").notes == ()
    notes = load_preset("unsloth/gemma-3-4b-it-unsloth-bnb-4bit").notes
    assert "Only the language model" in notes[0] and "some layers unquantised" in notes[1]


@pytest.mark.parametrize(
    ("place", "name"),
    [
        ("/data/Qwen3-8B", "qwen3-8b"),
        ("anyone/Qwen3-8B-Base", "qwen3-8b"),
        ("C:\\models\\gemma-2-9b-it\\", "gemma-2-9b"),
        ("~/.cache/hub/models--Qwen--Qwen2.5-3B/snapshots/3aab1f/config.json", "qwen2.5-3b"),
        ("/root/modelscope/Qwen/Qwen2___5-0___5B-Instruct", "qwen2.5-0.5b"),
        ("llama3_1_8b", "llama-3.1-8b"),
        ("qwen3_0_6b_instruct", "qwen3-0.6b"),
        *[(other, None) for other in ("Qwen/Qwen2-7B", "Qwen/Qwen2.5-VL-7B-Instruct", "", "/")],
        *[(other, None) for other in ("google/gemma-2b", "/data/Qwen3-8B/out", "me/Qwen3-8B-sql")],
    ],
)
def test_the_preset_that_a_path_or_an_id_ends_in(place, name):
    assert getattr(preset_at(place), "name", None) == name


def test_a_strangers_config_comes_before_the_preset_of_its_name(hub):
    hub("someone/Qwen3-8B", "config.json", find_preset("gpt2").config)
    assert load_architecture("someone/Qwen3-8B").params == 124_439_808
    guessed = load_architecture("another/Qwen3-8B")
    assert guessed.params == 8_190_735_360 and "taken to be qwen3-8b" in guessed.notes[0]


def test_an_id_that_cannot_be_fetched_says_why(hub):
    with pytest.raises(InputError, match="Hub cannot be reached"):
        load_architecture("someone/unknown")


def test_a_repository_that_holds_only_an_adapter(hub, tmp_path, monkeypatch):
    hub("someone/base", "config.json", find_preset("mistral-7b").config)
    path, download = tmp_path / "adapter.json", huggingface_hub.hf_hub_download
    path.write_text(json.dumps({"base_model_name_or_path": "someone/base", "r": 4}))

    def with_adapter(repository, file):
        if (repository, file) == ("someone/tuned", "config.json"):
            raise errors.EntryNotFoundError(file)
        return path if repository == "someone/tuned" else download(repository, file)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", with_adapter)
    model = load_architecture("someone/tuned")
    assert (model.params, dict(model.settings)["lora_rank"]) == (7_241_732_096, 4)


def test_presets_have_the_shapes_that_published_fine_tunes_name(reference):
    paths = [path for path in reference.glob("evidence/tuning/models/*") if find_preset(path.stem)]
    assert len(paths) >= 29
    for path in paths:
        assert load_preset(path.stem).params == load_architecture(path).params, path.stem
