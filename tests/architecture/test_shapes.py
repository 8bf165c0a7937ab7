"""A model by its sizes. The expected counts are those of released models with the same sizes."""

import json

import pytest

import sixnd
from sixnd.architecture.load import architecture_from_config, load_architecture
from sixnd.architecture.presets import find_preset, preset_names
from sixnd.errors import InputError

LLAMA = find_preset("llama-3.1-8b").config
LLAMA_70B = 70_553_706_496
JOB = "--tokens 100B --gpus 64 --mfu 40%"


@pytest.mark.parametrize(
    ("line", "params", "active"),
    [
        ("--layers 32 --hidden 4k", 8_030_261_248, None),
        ("--layers 80 --hidden 8192", LLAMA_70B, None),
        ("--layers 32 --hidden 4096 --kv-heads 32 --ffn 11008 --vocab 32k", 6_738_415_616, None),
        ("--layers 32 --hidden 4096 --vocab 32000 --experts 8", 46_702_792_704, 12_879_925_248),
        ("llama-3.1-8b --layers 80 --hidden 8192 --heads 64 --ffn 28672", LLAMA_70B, None),
        ("llama-3.1-8b --experts 1", 8_030_261_248, None),
        ("mistral-7b --experts 8 --top-k 2", 46_702_792_704, 12_879_925_248),
        ("gpt-oss-120b --layers 24 --experts 32", 20_914_757_184, 4_187_440_704),
        (
            "qwen3-30b-a3b --layers 94 --hidden 4096 --heads 64 --ffn 1536",
            *(235_093_634_560, 22_190_763_520),
        ),
    ],
)
def test_sizes_give_a_shape_or_change_one(cli, line, params, active):
    result = cli(f"model {line} --json").json
    assert (result["params"], result["active_params"]) == (params, active or params)


def test_sizes_that_a_file_derives_follow_a_change():
    spelt_out = {**find_preset("llama-2-7b").config, "head_dim": 128, "num_key_value_heads": 32}
    assert (
        sixnd.model(spelt_out, layers=40, hidden=5120, heads=40, ffn=13824).params == 13_015_864_320
    )
    wider = sixnd.model(spelt_out, hidden=8192)
    assert wider.params == sixnd.model("llama-2-7b", hidden=8192).params
    assert "Each head is now 256 wide, not 128" in wider.notes[0]
    assert sixnd.model("qwen3-8b", hidden=8192).parts[1].sizes["qk_dim"] == 128


@pytest.mark.parametrize("layers", [5, 62])
def test_a_list_of_layers_is_cut_or_continued(layers):
    kinds = [f"{'sliding' if (index + 1) % 6 else 'full'}_attention" for index in range(26)]
    config = {**find_preset("gemma-3-1b").config, "layer_types": kinds}
    blocks = architecture_from_config(config, "x", {"layers": layers}).blocks
    full = [index for index, block in enumerate(blocks) if not block.mixer.window]
    assert (len(blocks), full) == (layers, list(range(5, layers, 6)))


def test_leading_dense_layers_are_not_repeated():
    config = {**find_preset("qwen3-30b-a3b").config, "mlp_only_layers": [0, 1]}
    blocks = architecture_from_config(config, "x", {"layers": 100}).blocks
    assert [index for index, block in enumerate(blocks) if not block.experts] == [0, 1]


@pytest.mark.parametrize(
    ("line", "note"),
    [
        ("--layers 32 --hidden 4096 --heads 32", "--kv-heads 8, --ffn 14336, --vocab 128256."),
        ("llama-3.1-8b --experts 8", "No --top-k given: a token uses 2"),
        ("nemotron-3-nano --layers 60", "no simple pattern, so further ones start over"),
    ],
)
def test_what_is_assumed_is_said(cli, line, note):
    assert note in cli(f"model {line} --json").json["notes"][0]


@pytest.mark.parametrize("name", preset_names())
def test_every_preset_can_be_changed(name):
    model = load_architecture(name, {"layers": 9, "vocab": 1000, "experts": 12})
    assert (len(model.blocks), model.vocab, model.name) == (9, 1000, f"{name} (modified)")
    assert {block.experts.count for block in model.blocks if block.experts} == {12}


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"layers": 8}, "--layers needs --model to change, or both"),
        ({"layers": 8, "hidden": 1000}, "Give --heads"),
        ({"layers": 8, "params": "7B"}, "Give one of them"),
        ({"model": "gpt2", "layers": 5000}, "above the limit of 4,096"),
        ({"model": "gpt2", "heads": 7}, "with --heads 7, .* does not divide among 7"),
        ({"model": "deepseek-v3", "kv_heads": 8}, "no size that --kv-heads could change"),
        ({"model": "mistral-7b", "top_k": 2}, "--top-k needs --experts"),
        ({"model": "mistral-7b", "experts": 2, "top_k": 4}, "cannot use 4 experts of 2"),
        ({"model": "qwen3-30b-a3b", "experts": 4}, "cannot use 8 experts of 4"),
        ({"model": "llama-3.1-8b", "hidden": "16m"}, "the limit is 1,000T"),
    ],
)
def test_a_bad_size_is_refused_and_the_model_is_not_blamed(inputs, message):
    with pytest.raises(InputError, match=message) as caught:
        sixnd.model(**inputs)
    assert caught.value.field != "model"


def test_python_takes_no_other_keyword():
    with pytest.raises(TypeError, match="tokens"):
        sixnd.model("gpt2", tokens="1B")


def test_a_sweep_goes_on_past_a_size_that_makes_no_model(cli):
    result = cli(f"sweep --model mixtral-8x7b {JOB} --vary experts=1,8 --json").json
    assert [plan["work"]["params"] for plan in result["plans"]] == [46_702_792_704]


def test_a_shape_is_saved_pinned_and_overridden(cli, tmp_path):
    path = tmp_path / "plan.toml"
    assert cli(f"plan --layers 32 --hidden 4096 {JOB} --pin -o {path}").status == 0
    assert cli(f"plan {path} --json").json["work"]["params"] == 8_030_261_248
    assert sixnd.plan(path, layers=80, hidden="8k", gpus=512).work.params == LLAMA_70B
    assert sixnd.plan(path, params="1B").work.params == 1e9


def test_a_shape_is_exported(cli):
    script = cli(f"export megatron --layers 24 --hidden 2048 --experts 16 {JOB}").out
    assert "--num-layers 24" in script and "--num-experts 16" in script


def test_a_shape_is_tracked(cli, tmp_path):
    log = tmp_path / "trainer_state.json"
    log.write_text(json.dumps({"global_step": 10, "log_history": [{"step": 10, "loss": 1.0}]}))
    by_shape = cli(f"track {log} --layers 32 --hidden 4096 --json")
    assert "--model" in cli(f"track {log} --json").out
    assert by_shape.status == 0 and "--model" not in by_shape.out


@pytest.mark.parametrize(
    ("changes", "note"),
    [
        ({"num_experts": 8}, "num_experts is ignored: llama has no such setting. Give --experts "),
        ({"num_local_experts": 8, "num_experts_per_tok": 2}, "Give --experts, --top-k instead"),
        ({"n_layer": 40, "ffn_dim": 1}, "n_layer, ffn_dim are ignored"),
        ({"kv_lora_rank": 512, "sliding_window": 4096}, "kv_lora_rank, sliding_window are"),
        ({"model_type": "gpt2"}, "num_key_value_heads, intermediate_size are ignored: gpt2"),
        ({"model_type": "mistral", "attention_bias": True}, "attention_bias is ignored"),
    ],
)
def test_a_shape_key_that_the_family_does_not_use_is_named(changes, note):
    assert note in architecture_from_config({**LLAMA, **changes}, "x").notes[-1]


def test_a_key_that_agrees_or_is_empty_is_not_named():
    config = {**LLAMA, "n_layer": 32, "num_experts": None, "pretraining_tp": 1}
    assert architecture_from_config(config, "x").notes == ()


def test_no_published_shape_is_refused_or_has_a_key_named(reference):
    paths = [*reference.glob("models/configs/*.json"), *reference.glob("evidence/**/models/*.json")]
    assert len(paths) > 300
    for path in paths:
        if path.stem != "kimi-k3":
            assert "no such setting" not in str(load_architecture(path).notes), path
