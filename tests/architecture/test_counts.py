"""Parameter counts. The expected figures are those of transformers 5.27 on the meta device."""

import csv

import pytest

from sixnd.architecture.breakdown import parts_of
from sixnd.architecture.load import architecture_from_config, load_architecture, load_preset
from sixnd.architecture.presets import find_preset, preset_names
from sixnd.errors import InputError

PUBLISHED = {
    "llama-2-7b": (6_738_415_616, 6_738_415_616),
    "llama-3.1-8b": (8_030_261_248, 8_030_261_248),
    "llama-3.1-70b": (70_553_706_496, 70_553_706_496),
    "llama-3.1-405b": (405_853_388_800, 405_853_388_800),
    "llama-3.2-1b": (1_235_814_400, 1_235_814_400),
    "llama-4-scout": (107_769_861_120, 17_172_894_720),
    "llama-4-maverick": (400_711_848_960, 17_184_691_200),
    "deepseek-v2-lite": (15_706_484_224, 2_661_150_208),
    "deepseek-v3": (671_026_404_352, 37_552_282_624),
    "kimi-k2": (1_026_408_209_408, 32_861_477_888),
    "glm-4.5": (352_797_814_784, 33_632_251_904),
    "qwen2.5-72b": (72_706_203_648, 72_706_203_648),
    "qwen3-0.6b": (596_049_920, 596_049_920),
    "qwen3-4b": (4_022_468_096, 4_022_468_096),
    "qwen3-32b": (32_762_123_264, 32_762_123_264),
    "qwen3-30b-a3b": (30_532_122_624, 3_353_032_704),
    "qwen3-235b-a22b": (235_093_634_560, 22_190_763_520),
    "qwen3-next-80b-a3b": (79_674_391_296, 3_874_929_408),
    "mistral-7b": (7_241_732_096, 7_241_732_096),
    "mixtral-8x7b": (46_702_792_704, 12_879_925_248),
    "mixtral-8x22b": (140_620_634_112, 39_152_031_744),
    "gemma-3-27b": (27_009_346_304, 27_009_346_304),
    "gpt-oss-20b": (20_914_757_184, 4_187_440_704),
    "gpt-oss-120b": (116_829_156_672, 5_711_982_912),
    "gpt-2": (124_439_808, 124_439_808),
    "mpt-7b": (6_649_286_656, 6_649_286_656),
    "nemotron-4-340b": (341_029_195_776, 341_029_195_776),
    "nemotron-3-nano-30b-a3b": (31_577_937_344, 3_580_073_408),
    "olmo-3-32b": (32_233_522_176, 32_233_522_176),
    "smollm3-3b": (3_075_098_624, 3_075_098_624),
    "llama-3.2-3b": (3_212_749_824, 3_212_749_824),
    "qwen2.5-0.5b": (494_032_768, 494_032_768),
    "qwen2.5-1.5b": (1_543_714_304, 1_543_714_304),
    "qwen2.5-3b": (3_085_938_688, 3_085_938_688),
    "qwen2.5-7b": (7_615_616_512, 7_615_616_512),
    "qwen2.5-14b": (14_770_033_664, 14_770_033_664),
    "qwen2.5-32b": (32_763_876_352, 32_763_876_352),
    "qwen3-1.7b": (1_720_574_976, 1_720_574_976),
    "qwen3-4b-2507": (4_022_468_096, 4_022_468_096),
    "qwen3-14b": (14_768_307_200, 14_768_307_200),
    "mistral-7b-v0.2": (7_241_732_096, 7_241_732_096),
    "mistral-7b-v0.3": (7_248_023_552, 7_248_023_552),
    "mistral-nemo-12b": (12_247_782_400, 12_247_782_400),
    "gemma-2-2b": (2_614_341_888, 2_614_341_888),
    "gemma-2-9b": (9_241_705_984, 9_241_705_984),
    "gemma-2-27b": (27_227_128_320, 27_227_128_320),
    "gemma-3-1b": (999_885_952, 999_885_952),
    "gemma-3-4b": (3_880_263_168, 3_880_263_168),
    "gemma-3-12b": (11_766_034_176, 11_766_034_176),
    "phi-3-mini": (3_821_079_552, 3_821_079_552),
    "phi-4-mini": (3_836_021_760, 3_836_021_760),
    "phi-4": (14_659_507_200, 14_659_507_200),
    "smollm2-135m": (134_515_008, 134_515_008),
    "smollm2-360m": (361_821_120, 361_821_120),
    "smollm2-1.7b": (1_711_376_384, 1_711_376_384),
    "qwen3-30b-a3b-2507": (30_532_122_624, 3_353_032_704),
}


@pytest.mark.parametrize("name", PUBLISHED)
def test_presets_have_the_counts_of_their_releases(name):
    model = load_preset(name)
    assert (model.params, model.active_params) == PUBLISHED[name]


@pytest.mark.parametrize("name", sorted(set(preset_names()) - set(PUBLISHED)))
def test_other_presets_have_the_size_in_their_name(name):
    nominal = float(name.rpartition("-")[2].removesuffix("b")) * 1e9
    assert load_preset(name).params == pytest.approx(nominal, rel=0.05)


def test_every_published_config_is_exact(reference):
    with (reference / "models/expected.csv").open() as file:
        counted = [row for row in csv.DictReader(file) if row["total_params"]]
    assert len(counted) == 66
    for row in counted:
        model = load_architecture(reference / f"models/configs/{row['key']}.json")
        expected = [int(row[f"{kind}_params"]) for kind in ("total", "active", "embedding")]
        assert [model.params, model.active_params, model.embedding_params] == expected, row["key"]


def test_a_published_config_of_an_unknown_family_is_refused_by_name(reference):
    with pytest.raises(InputError, match="'kimi_k3' is not supported"):
        load_architecture(reference / "models/configs/kimi-k3.json")


@pytest.mark.parametrize(
    ("family", "params"),
    [
        ("deepseek_v32", 671_877_929_216),
        ("glm_moe_dsa", 743_911_199_232),
        ("jamba", 51_570_323_328),
        ("mimo_v2_flash", 308_778_768_832),
        ("minimax_m2", 228_689_748_992),
        ("muse_glimmer_text", 27_854_780_928),
        ("falcon", 6_921_720_704),
        ("gpt_neox", 20_554_567_680),
        ("phi3", 3_821_079_552),
        ("qwen2_moe", 14_315_784_192),
    ],
)
def test_families_whose_defaults_are_a_release(family, params):
    assert architecture_from_config({"model_type": family}, "x").params == params


@pytest.mark.parametrize(
    ("name", "mtp_params"), [("deepseek-v3", 11_610_067_968), ("glm-4.5", 3_988_069_632)]
)
def test_multi_token_prediction_is_counted_apart(name, mtp_params):
    config = {**find_preset(name).config, "num_nextn_predict_layers": 0}
    without = architecture_from_config(config, name)
    assert (load_preset(name).mtp_params, without.mtp_params) == (mtp_params, 0)
    assert load_preset(name).params == without.params


def test_only_norms_and_positions_are_left_to_the_last_part():
    parts = {part.kind: part for part in parts_of(load_preset("gpt-2"))}
    assert parts["other"].params == 1024 * 768 + (2 * 12 + 1) * 2 * 768


@pytest.mark.parametrize("name", preset_names())
def test_the_active_parts_sum_to_the_model(name):
    model = load_preset(name)
    assert sum(part.active_params for part in parts_of(model)) == model.active_params


def test_style_is_read_for_launchers():
    llama, gpt = load_preset("llama-3.1-8b").style, load_preset("gpt-2").style
    assert (llama.norm, llama.activation, llama.rope_base) == ("rms", "silu", 5e5)
    assert (gpt.norm, gpt.activation, gpt.positions) == ("layer", "gelu", "learned")
    assert (llama.attention_dropout, gpt.attention_dropout) == (0, 0.1)
