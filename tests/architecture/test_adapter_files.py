"""Adapters and their targets. The counts are those that peft 0.22 reports as trainable."""

import contextlib
import json
from pathlib import Path

import pytest

import sixnd
from sixnd.architecture.load import architecture_from_config, load_architecture
from sixnd.architecture.presets import find_preset
from sixnd.errors import InputError
from sixnd.files import names_only

SAMPLES = Path(__file__).with_name("samples")
ADAPTER = json.loads((SAMPLES / "adapter_config.json").read_text())
SEVEN = ADAPTER["target_modules"]
JOB = [
    "--gpu",
    "h100",
    "--gpus",
    "1",
    "--tokens",
    "40M",
    "--seq-len",
    "2048",
    "--global-batch",
    "16",
    "--json",
]


def adapter(base="llama-3.1-8b", **changes):
    return ADAPTER | {"base_model_name_or_path": base, "r": 16} | changes


def saved(path, values):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(values))
    return path


@pytest.mark.parametrize("ref", [SAMPLES, SAMPLES / "adapter_config.json"])
def test_an_adapter_is_planned_as_lora_on_the_base_beside_it(cli, ref):
    work = cli(["plan", "--model", ref, *JOB]).json["work"]
    assert (work["method"], work["trainable_params"]) == ("lora", 51_609_600)


def test_flags_outrank_the_file(cli):
    work = cli(["plan", "--model", SAMPLES, "--method", "qlora", "--lora-rank", 8, *JOB]).json[
        "work"
    ]
    assert (work["method"], work["trainable_params"]) == ("qlora", 51_609_600 // 3)


def test_the_model_command_shows_the_adapter(cli):
    assert "51,609,600" in cli(["model", SAMPLES]).out
    assert cli(["model", SAMPLES, "--json"]).json["settings"] == {
        "method": "lora",
        "lora_rank": 24,
        "lora_targets": "all",
        "train_embeddings": False,
    }
    assert load_architecture(SAMPLES) in {load_architecture(SAMPLES)}


def test_an_adapter_is_no_plan_file(cli):
    assert "Give it as --model" in cli(["plan", SAMPLES / "adapter_config.json"]).err


@pytest.mark.parametrize(
    ("base", "targets", "params"),
    [
        ("llama-3.1-8b", "all-linear", 41_943_040),
        ("llama-3.1-8b", None, 6_815_744),
        ("llama-3.1-8b", r".*\.(q|k)_proj", 6_815_744),
        ("llama-3.1-8b", r"^(?!.*up_proj).*(mlp|self_attn)\.(q_proj|v_proj)$", 6_815_744),
        ("llama-3.1-8b", ["self_attn.q_proj", "v_proj", "visual.mlp.up_proj", "qkv"], 6_815_744),
        ("phi-4-mini", ["qkv_proj", "o_proj", "gate_up_proj", "down_proj"], 23_068_672),
        ("phi-4-mini", SEVEN, 8_912_896),  # only o_proj and down_proj exist
        ("gpt2", None, 589_824),
        ("gpt2", ["c_proj"], 1_032_192),
        ("deepseek-v2-lite", ["q_proj", "kv_a_proj_with_mqa", "kv_b_proj", "o_proj"], 7_105_536),
        ("qwen3-next-80b-a3b", ["q_proj", "in_proj_qkvz", "in_proj_ba"], 11_440_128),
    ],
)
def test_target_modules_match_as_in_peft(base, targets, params):
    assert sixnd.model(adapter(base, target_modules=targets)).adapter_params == params


def test_adapters_on_experts_as_peft_saves_them():
    values = adapter(
        "qwen3-30b-a3b",
        target_modules=["q_proj", "k_proj", "v_proj", "o_proj"],
        target_parameters=["down_proj", "gate_up_proj"],
        rank_pattern={r".*\.gate_up_proj": 32},
    )
    assert sixnd.model(values).adapter_params == 994_836_480


@pytest.mark.parametrize(
    ("model", "targets", "params"),
    [
        ("llama-3.1-8b", "qv", 6_815_744),
        ("llama-3.1-8b", "['q_proj', 'v_proj']", 6_815_744),
        ("llama-3.1-8b", "all-linear", 41_943_040),
        ("llama-3.1-8b", "qkv_proj", 32 * 16 * (4096 + 6144)),
        ("llama-3.1-8b", "q:32,v:32", 2 * 6_815_744),
        ("phi-4-mini", "all-linear", 23_068_672),
        ("phi-4-mini", "qkv_proj,gate_up_proj", 14_155_776),
        ("phi-4-mini", "qkv_proj,q_proj", 4_194_304),
        ("gpt2", "all", 2_359_296),
        ("gpt2", "qv", 12 * 2 * 16 * (768 + 768)),
    ],
)
def test_targets_as_typed(model, targets, params):
    job = {"tokens": "1B", "gpus": 8, "mfu": 0.3, "method": "lora", "lora_rank": 16}
    assert sixnd.plan(model=model, lora_targets=targets, **job).work.trainable_params == params


@pytest.mark.parametrize(
    ("base", "method", "frozen_dtype"),
    [
        ("meta-llama/Llama-3.1-8B-Instruct", "lora", None),
        ("unsloth/Meta-Llama-3.1-8B-Instruct-bnb-4bit", "qlora", "nf4"),
        ("/data/Meta-Llama-3.1-8B-Instruct-AWQ-INT4", "qlora", "int4"),
        (r"D:\models\Llama-3.1-8B-FP8", "lora", "fp8"),
    ],
)
def test_the_base_by_name_and_the_method_by_its_format(base, method, frozen_dtype):
    model = sixnd.model(adapter(base))
    assert model.params == 8_030_261_248
    assert (model.settings["method"], model.settings.get("frozen_dtype")) == (method, frozen_dtype)
    assert any("--method qlora" in note for note in model.notes) == (frozen_dtype is None)


def test_the_base_is_looked_for_from_the_folders_above(tmp_path):
    saved(tmp_path / "models/qwen3-8b/config.json", find_preset("gpt2").config)
    path = tmp_path / "out/step-5/adapter_config.json"
    saved(path, adapter("models/qwen3-8b", target_modules=["c_attn"]))
    assert load_architecture(path.parent).params == 124_439_808


def test_a_config_beside_the_adapter_is_its_base(tmp_path):
    saved(tmp_path / "config.json", json.loads((SAMPLES / "awq-lora.json").read_text()))
    saved(tmp_path / "adapter_config.json", adapter("/gone"))
    assert dict(load_architecture(tmp_path).settings)["method"] == "qlora"
    assert "method" not in dict(load_architecture(tmp_path / "config.json").settings)


def test_a_server_opens_no_base_that_an_adapter_names():
    with names_only():
        assert architecture_from_config(adapter("Qwen/Qwen3-8B"), "x").params == 8_190_735_360
        with pytest.raises(InputError, match="base model cannot be read"):
            architecture_from_config(adapter(str(SAMPLES / "base-model")), "x")


def test_modules_to_save_train_the_embeddings():
    model = sixnd.model(adapter(modules_to_save=["embed_tokens", "lm_head"]))
    assert model.settings["train_embeddings"] and len(model.notes) == 1


@pytest.mark.parametrize(
    ("changes", "note"),
    [
        ({"use_dora": True, "layers_to_transform": 0}, "layers_to_transform, use_dora"),
        ({"rank_pattern": {"layers.3.self_attn.q_proj": 4}}, "rank_pattern is ignored"),
        ({"target_modules": [*SEVEN, "lm_head"]}, "lm_head are not counted"),
        ({"target_modules": ["layers.0.self_attn.q_proj"]}, "in some layers only"),
        ({"target_modules": ".*"}, "all are counted"),
        ({"modules_to_save": ["lm_head"]}, "both embedding and head"),
        ({"modules_to_save": ["score"]}, "score is not counted"),
    ],
)
def test_what_is_not_counted_is_said(changes, note):
    assert note in " ".join(sixnd.model(adapter(**changes)).notes)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"peft_type": "PREFIX_TUNING"}, "'PREFIX_TUNING', and only LORA"),
        ({"base_model_name_or_path": None}, "no base_model_name_or_path"),
        ({"base_model_name_or_path": "/data/mine"}, "no file or folder '/data/mine'"),
        ({"base_model_name_or_path": "adapter_config.json"}, "itself an adapter"),
        ({"r": 0}, "r must be at least 1"),
        ({"r": 10**6}, "the limit is 4,096"),
        ({"target_modules": ["query", "value"]}, "not those of llama-3.1-8b, which has down_proj"),
        ({"target_modules": [1]}, "must be a list of names"),
    ],
)
def test_a_bad_adapter_is_refused_with_its_cause(tmp_path, changes, message):
    saved(tmp_path / "adapter_config.json", adapter(**changes))
    with pytest.raises(InputError, match=message):
        load_architecture(tmp_path)


def test_no_value_of_any_key_raises_anything_but_an_input_error():
    for key in (*ADAPTER, "target_parameters"):
        for value in (None, True, 0, -1, 0.5, "x", "\0", [], [None], ["x"], {"q_proj": "x"}):
            with contextlib.suppress(InputError):
                assert sixnd.model(adapter() | {key: value}).adapter_params > 0
