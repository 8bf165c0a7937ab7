"""How a checkpoint stores its weights, from its quantization_config or the end of its name."""

import re
from collections.abc import Mapping
from typing import Any

from sixnd.architecture.config import Config, shown

FOUR_BIT = ("nf4", "int4", "mxfp4")

_NF4 = {"quant_method": "bitsandbytes", "load_in_4bit": True, "bnb_4bit_use_double_quant": True}
# The endings that publishers give a model's name, and the quantization_config of each.
NAME_ENDINGS: Mapping[str, Mapping[str, Any] | None] = {
    "(unsloth-)?bnb-(4bit|nf4)": _NF4,
    "bnb-8bit": {"quant_method": "bitsandbytes", "load_in_8bit": True},
    "(gptq|awq)(-int4)?|quantized-w4a16": {"bits": 4},
    "gptq-int8|quantized-w8a(8|16)": {"bits": 8},
    "fp8(-dynamic|-block)?": {"quant_method": "fp8"},
    "bf16|fp16": None,
}

_FLOAT_METHODS = {
    "fp8": (8, "float"),
    "fbgemm_fp8": (8, "float"),
    "mxfp8": (8, "float"),
    "mxfp4": (4, "float"),
    "nvfp4": (4, "float"),
}
_USUAL_BITS = {"awq": 4, "eetq": 8}
_DTYPES = {(4, "int"): "int4", (8, "int"): "int8", (4, "float"): "mxfp4", (8, "float"): "fp8"}
_SKIP_LISTS = ("modules_to_not_convert", "llm_int8_skip_modules", "ignore")
_IN_A_BLOCK = re.compile(r"attn|attention|expert|_proj|mlp\W*$|layers\W+\d+\W*$")
OUTSIDE_LANGUAGE_MODEL = re.compile(r"vis(ion|ual)|audio|projector|merger")


def stored_as(config: Config) -> dict[str, Any]:
    """The inputs that a config's quantization_config settles. What it leaves open is noted."""
    values = config.get("quantization_config") or config.get("compression_config")
    if not values:
        return {}
    if not isinstance(values, Mapping):
        config.refuse(f"quantization_config must hold keys and values, not {shown(values)}.")
    stated = Config(values, f"{config.name}: quantization_config")
    method = str(values.get("quant_algo") or values.get("quant_method") or "").lower()
    settings = _bitsandbytes(stated) or _by_bits(config, method, _formats(stated, method))
    skipped = [name for name in _skipped(values) if not OUTSIDE_LANGUAGE_MODEL.search(name)]
    # MXFP4 is a format for experts, and always leaves attention out.
    if settings and method != "mxfp4" and (first := next(filter(_IN_A_BLOCK.search, skipped), "")):
        config.note(
            f"The config leaves some layers unquantised, such as {shown(first)}. As frozen "
            f"weights they are planned in {settings['frozen_dtype']} too, and will take more."
        )
    return settings


def _bitsandbytes(stated: Config) -> dict[str, Any]:
    """Its FP4 takes the same space as its NF4."""
    if stated.switch("load_in_4bit") or stated.switch("_load_in_4bit"):
        return {"frozen_dtype": "nf4", "double_quant": stated.switch("bnb_4bit_use_double_quant")}
    if stated.switch("load_in_8bit") or stated.switch("_load_in_8bit"):
        return {"frozen_dtype": "int8"}
    return {}


def _formats(stated: Config, method: str) -> set[tuple[float, str]]:
    """The bits and the kind of number of each group of weights."""
    if method in _FLOAT_METHODS:
        return {_FLOAT_METHODS[method]}
    groups = stated.get("config_groups")
    if not isinstance(groups, Mapping):
        bits = stated.number("bits", 0) or stated.number("w_bit", _USUAL_BITS.get(method, 0))
        return {(bits, "int")} if bits else set()
    schemes = (group.get("weights") for group in groups.values() if isinstance(group, Mapping))
    return {
        (bits, "float" if scheme.get("type") == "float" else "int")
        for scheme in schemes
        if isinstance(scheme, Mapping)
        and (bits := Config(scheme, stated.name).number("num_bits", 0))
    }


def _by_bits(config: Config, method: str, formats: set[tuple[float, str]]) -> dict[str, Any]:
    """The narrowest format that holds the widest of them."""
    bits, kind = max(formats, default=(16, ""))
    if bits > 8:
        named = f" ({shown(method)})" if method else ""
        config.note(
            f"The config's quantization{named} states no width of 8 bits or less, so its weights "
            "are planned in 16."
        )
        return {}
    dtype = _DTYPES[4 if bits <= 4 else 8, kind]
    if len(formats) > 1 or (bits, kind) not in _DTYPES:
        widths = " and ".join(f"{each:g}" for each in sorted({bits for bits, _ in formats}))
        config.note(f"The config stores weights in {widths} bits. They are planned as {dtype}.")
    return {"frozen_dtype": dtype}


def _skipped(values: Mapping[str, Any]) -> list[str]:
    lists = (values.get(key) for key in _SKIP_LISTS)
    return [str(name) for names in lists if isinstance(names, list) for name in names]
