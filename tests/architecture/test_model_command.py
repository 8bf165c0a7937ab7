import json

import pytest

from sixnd import model
from sixnd.architecture.presets import find_preset, preset_names


def test_json_has_the_counts_and_the_causal_flops(cli):
    result = cli("model llama-3.1-70b --seq-len 8k --json").json
    assert result["params"] == result["active_params"] == 70_553_706_496
    assert result["embedding_params"] == 1_050_673_152
    assert result["flops_per_token"] == 449_222_541_312
    assert result == model("llama-3.1-70b", seq_len=8192).to_dict()


def test_weights_take_two_bytes_each_in_either_unit(cli):
    assert model("llama-3.1-70b").bf16_weight_bytes == 141_107_412_992
    text = cli("model llama-3.1-70b").out
    assert "141 GB" in text and "131 GiB" in text


def test_the_text_shows_experts_and_multi_token_prediction(cli):
    text = cli("model deepseek-v3").out
    for shown in ("671,026,404,352", "37,552,282,624", "11,610,067,968", "8 of 256", "With MTP"):
        assert shown in text
    assert len(text.splitlines()) <= 45


@pytest.mark.parametrize("family", ["jamba", "deepseek_v4", "qwen3_next", "nemotron_h", "opt"])
def test_every_kind_of_layer_is_shown(cli, tmp_path, family):
    path = tmp_path / "mine.json"
    path.write_text(json.dumps({"model_type": family}))
    outcome = cli(["model", path])
    assert outcome.status == 0 and "mine has" in outcome.out and "defaults stand" in outcome.out


def test_without_a_model_it_lists_the_presets(cli):
    assert all(name in cli("model").out for name in ("llama-3.1-70b", "gpt-3-175b"))
    assert tuple(each["name"] for each in cli("model --json").json["presets"]) == preset_names()


def test_a_size_alone_gets_a_shape_and_says_so(cli):
    result = cli("model --params 500B --active-params 40B --json").json
    assert result["params"] == pytest.approx(500e9, rel=0.015)
    assert result["active_params"] == pytest.approx(40e9, rel=0.015)
    assert "made up" in result["notes"][0]


def test_the_sequence_is_no_longer_than_the_model_allows_unless_asked():
    assert (model("gpt2").seq_len, model("llama-3.1-8b").seq_len) == (1024, 4096)
    assert "longer than the 1,024 positions" in model("gpt2", seq_len="2k").notes[0]


def test_python_takes_the_contents_of_a_config():
    assert model(find_preset("gpt-2").config).params == 124_439_808


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--params 70", "could mean just 70, or 70B"),
        ("--params 0", "above zero"),
        ("--params nan", "--params: cannot read"),
        ("--params 7B --active-params 8B", "more than the total"),
        ("--active-params 8B", "needs --params"),
        ("gpt2 --params 7B", "Give one of them"),
        ("gpt2 --model mistral-7b", "give one model"),
        ("gpt2 --seq-len 0", "above zero"),
        ("gpt2 --seq-len 10.5", "whole number"),
        ("gpt2 --seq-len 1e12", "above the limit"),
        ("mixtrl-8x7b", "Did you mean mixtral-8x7b"),
    ],
)
def test_bad_input_exits_2_with_its_cause(cli, line, message):
    outcome = cli(f"model {line}")
    assert (outcome.status, outcome.out) == (2, "")
    assert message in outcome.err
