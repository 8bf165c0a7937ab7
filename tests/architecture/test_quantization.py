"""quantization_config, with the keys that transformers and llm-compressor write."""

import contextlib
from pathlib import Path

import pytest

from sixnd.architecture.load import architecture_from_config, load_architecture
from sixnd.architecture.presets import find_preset
from sixnd.errors import InputError

LLAMA = find_preset("llama-3.1-8b").config
BNB = {"quant_method": "bitsandbytes", "load_in_4bit": False, "load_in_8bit": False}


def quantised(values):
    return architecture_from_config({**LLAMA, "quantization_config": values}, "mine")


def compressed(*weights, **more):
    groups = {
        f"group_{index}": {"weights": {"num_bits": bits, "type": kind}}
        for index, (bits, kind) in enumerate(weights)
    }
    return {"quant_method": "compressed-tensors", "config_groups": groups, **more}


def test_a_quantised_model_says_how_it_is_stored_and_nothing_of_the_method(cli):
    path = Path(__file__).with_name("samples") / "awq-lora.json"
    assert load_architecture(path).settings == (("frozen_dtype", "int4"),)
    assert "int4" in cli(["model", path]).out


@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        ({"quant_method": "gptq", "bits": 4, "group_size": 128}, "int4"),
        ({"quant_method": "gptq", "bits": 8}, "int8"),
        ({"quant_method": "AWQ"}, "int4"),
        (BNB | {"load_in_8bit": True, "bnb_4bit_quant_type": "fp4"}, "int8"),
        ({"quant_method": "fp8", "modules_to_not_convert": ["lm_head", "mlp.gate"]}, "fp8"),
        ({"quant_method": "fbgemm_fp8"}, "fp8"),
        ({"quant_method": "modelopt", "quant_algo": "FP8"}, "fp8"),
        ({"quant_method": "mxfp4", "modules_to_not_convert": ["layers.*.self_attn"]}, "mxfp4"),
        (compressed((4, "int"), ignore=["lm_head", "visual.blocks.0.attn.qkv"]), "int4"),
        (compressed((8, "int")), "int8"),
        (compressed((8, "float")), "fp8"),
        (compressed((4, "float")), "mxfp4"),
    ],
)
def test_formats(values, dtype):
    model = quantised(values)
    assert (model.settings, model.notes) == ((("frozen_dtype", dtype),), ())


@pytest.mark.parametrize("is_double", [False, True])
def test_bitsandbytes_says_whether_the_scales_are_quantised(is_double):
    model = quantised(BNB | {"load_in_4bit": True, "bnb_4bit_use_double_quant": is_double})
    assert dict(model.settings) == {"frozen_dtype": "nf4", "double_quant": is_double}


@pytest.mark.parametrize(
    ("values", "dtype", "note"),
    [
        ({"quant_method": "gptq", "bits": 3}, "int4", "in 3 bits"),
        (compressed((4, "int"), (8, "int")), "int8", "in 4 and 8 bits"),
        (compressed((4, "int"), ignore=["re:.*self_attn.*"]), "int4", "will take more"),
        (compressed(), None, "planned in 16"),
        ({"quant_method": "aqlm"}, None, "('aqlm') states no width"),
    ],
)
def test_a_format_that_is_only_approached_is_noted(values, dtype, note):
    model = quantised(values)
    assert dict(model.settings).get("frozen_dtype") == dtype
    assert note in model.notes[0]


def test_a_multimodal_config_may_have_it_at_either_level():
    stored = {"quantization_config": {"quant_method": "awq", "bits": 4}}
    for outer, inner in ((stored, {}), ({}, stored)):
        config = {"model_type": "llava", "text_config": {**LLAMA, **inner}, **outer}
        assert architecture_from_config(config, "x").settings == (("frozen_dtype", "int4"),)


def test_no_value_of_any_key_raises_anything_but_an_input_error():
    for value in (
        None,
        True,
        -1,
        10**40,
        float("nan"),
        "x",
        [[1]],
        {"0": 1},
        {"0": {"weights": 1}},
    ):
        keys = ("quant_method", "bits", "config_groups", "ignore", "load_in_4bit")
        for values in (value, compressed((value, value)), *({"bits": 4, k: value} for k in keys)):
            with contextlib.suppress(InputError):
                assert quantised(values).params == 8_030_261_248
