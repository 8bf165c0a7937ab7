"""FLOPs per token, with the cases that other calculators have got wrong."""

import csv

import pytest

from sixnd.architecture import layers
from sixnd.architecture.flops import megatron_flops, palm_flops, token_flops, torchtitan_flops
from sixnd.architecture.load import architecture_from_config, load_architecture, load_preset
from sixnd.architecture.presets import find_preset


def changed(name, **settings):
    return architecture_from_config({**find_preset(name).config, **settings}, name)


@pytest.mark.parametrize(
    ("name", "weights"),
    [
        ("llama-3.2-1b", 1_235_746_816),
        ("qwen3-4b", 4_022_272_000),
        ("llama-2-7b", 6_607_077_376),
        ("llama-3-8b", 7_504_658_432),
        ("llama-3-70b", 69_501_714_432),
        ("mixtral-8x7b", 12_748_587_008),
        ("qwen3-30b-a3b", 3_041_656_832),
        ("qwen3-235b-a22b", 21_567_635_456),
    ],
)
def test_weights_that_a_token_is_multiplied_by(name, weights):
    assert load_preset(name).flop_params == weights


@pytest.mark.parametrize(
    ("seq_len", "causal", "full_over_causal"),
    [(8192, 51_470_401_536, 1.125), (131_072, 148_107_165_696, 1.696)],
)
def test_the_masked_half_of_attention_earns_nothing(seq_len, causal, full_over_causal):
    flops = token_flops(load_preset("llama-3-8b"), seq_len)
    assert flops.causal == causal
    assert round(flops.full / flops.causal, 3) == full_over_causal


def test_llama_2_7b_gives_the_pair_that_maxtext_reports():
    flops = token_flops(load_preset("llama-2-7b"), 8192)
    step_tflop = [round(4 * 8192 * each / 1e12, 2) for each in (flops.causal, flops.full)]
    assert step_tflop == [1510.11, 1721.22]


@pytest.mark.parametrize(("window", "keys"), [(512, 448), (2048, 1024), (9999, 1024), (None, 1024)])
def test_a_window_limits_the_keys(window, keys):
    flops = token_flops(changed("mistral-7b", sliding_window=window), 2048)
    assert flops.causal_attention == 12 * 32 * 32 * 128 * keys


def test_only_the_window_layers_are_limited():
    windows = [block.mixer.window for block in load_preset("gemma-3-27b").blocks]
    assert windows[:7] == [1024] * 5 + [None, 1024]


@pytest.mark.parametrize(
    ("config", "keys_at"),
    [
        ({"model_type": "llama4_text", "attention_chunk_size": 300}, lambda at: at % 300),
        ({"model_type": "deepseek_v32", "index_topk": 200}, lambda at: min(at, 200)),
        ({"model_type": "deepseek_v4"}, lambda at: min(at, 128) + at / 128),
        (
            {
                "model_type": "deepseek_v4",
                "num_hidden_layers": 1,
                "compress_ratios": [4],
                "index_topk": 64,
            },
            lambda at: min(at, 128) + min(at / 4, 64),
        ),
    ],
)
def test_mean_keys_equal_a_count_over_the_positions(config, keys_at):
    layer = architecture_from_config(config, "x").blocks[0].mixer
    counted = sum(keys_at(position + 0.5) for position in range(1000)) / 1000
    assert layer.mean_keys(1000) == pytest.approx(counted)


def test_grouped_queries_narrow_the_projections_and_not_the_scores():
    grouped, full_width = load_preset("llama-3-70b"), changed("llama-3-70b", num_key_value_heads=64)
    assert grouped.blocks[0].mixer.matmul_params == 150_994_944
    flops, wide = token_flops(grouped, 8192), token_flops(full_width, 8192)
    assert flops.causal == 449_222_541_312
    assert flops.causal_attention == wide.causal_attention
    assert round(wide.causal / flops.causal, 3) == 1.125


def test_a_gated_mlp_has_three_matrices_of_its_real_width():
    assert layers.mlp(4096, 14336).matmul_params == 176_160_768


def test_head_size_is_not_hidden_over_heads():
    flops = token_flops(load_preset("qwen3-235b-a22b"), 196_608)
    assert round(196_608 * flops.causal / 1e15, 1) == 204.0
    assert load_preset("qwen3-4b").blocks[0].mixer.matmul_params == 26_214_400


@pytest.mark.parametrize(("tied", "params"), [(True, 1_235_814_400), (False, 1_498_482_688)])
def test_tying_changes_the_size_and_not_the_flops(tied, params):
    model = changed("llama-3.2-1b", tie_word_embeddings=tied)
    assert (model.params, token_flops(model, 1).weights) == (params, 7_414_480_896)


def test_the_head_counts_in_small_models():
    model = changed(
        "gpt-2", num_hidden_layers=6, hidden_size=512, num_attention_heads=8, vocab_size=50304
    )
    assert model.flop_params == 18_874_368 + 25_755_648


def test_idle_experts_add_only_to_the_router():
    assert token_flops(load_preset("mixtral-8x7b"), 1).weights == 76_491_522_048
    more = changed("mixtral-8x7b", num_local_experts=16)
    assert token_flops(more, 1).weights == 76_491_522_048 + 6 * 32 * 4096 * 8


def test_experts_have_their_own_width():
    model = changed("qwen3-30b-a3b", intermediate_size=6144)
    assert token_flops(model, 1).weights == 18_249_940_992


def test_multi_token_prediction_counts_in_training_only():
    flops = token_flops(load_preset("deepseek-v3"), 4096)
    attention, experts, router = 187_105_280, 9 * 3 * 7168 * 2048, 256 * 7168
    weights = attention + experts + router + 2 * 7168**2 + 129_280 * 7168
    assert flops.training - flops.causal == 6 * weights + 6 * 128 * (192 + 128) * 2048


@pytest.mark.parametrize(
    ("name", "seq_len", "gflops"),
    [
        ("llama-3.1-8b", 8192, [57.9, 57.9, 51.5]),
        ("llama-3.1-8b", 131_072, [251.2, 251.2, 148.1]),
        ("qwen3-30b-a3b", 4096, [27.9, 27.9, 23.0]),
        ("deepseek-v3", 4096, [281.2, 281.2, 249.8]),
        ("gpt-oss-120b", 8192, [45.3, 38.2, 38.0]),
    ],
)
def test_the_conventions_of_palm_torchtitan_and_megatron(name, seq_len, gflops):
    conventions = (palm_flops, torchtitan_flops, megatron_flops)
    assert [round(count(load_preset(name), seq_len) / 1e9, 1) for count in conventions] == gflops


def test_megatron_counts_a_gate_only_for_swiglu():
    geglu, swiglu = load_preset("gemma-3-27b"), changed("gemma-3-27b", hidden_activation="silu")
    assert megatron_flops(swiglu, 1) - megatron_flops(geglu, 1) == 6 * 62 * 5376 * 21504


def test_flops_equal_those_that_torch_counted(reference):
    with (reference / "models/flops.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 18
    for row in rows:
        model = load_architecture(reference / "models" / row["config"])
        flops = token_flops(model, int(row["seq_len"]))
        tokens = int(row["batch"]) * int(row["seq_len"])
        assert model.params == int(row["total_params"]), row
        assert model.flop_params == int(row["matmul_params"]), row
        assert tokens * (flops.weights + flops.full_attention) == int(row["formula_flops"]), row
        assert tokens * flops.full <= int(row["matmul_flops"]), row  # torch's scans are chunked


@pytest.mark.parametrize("typed", ["SiLU", " silu "])
def test_an_activation_is_known_however_it_is_typed(typed):
    assert changed("llama-3-8b", hidden_act=typed).style.activation == "silu"
