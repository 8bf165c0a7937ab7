"""An accelerator of the user's own, described in a small TOML or JSON file."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from sixnd.errors import InputError, did_you_mean, for_input, printable, quoted, within
from sixnd.files import check_format_version, read_mapping
from sixnd.hardware.accelerators import Accelerator, catalogue_accelerator
from sixnd.hardware.catalogue import Price
from sixnd.units import GBPS, KW, USD, WHOLE, Unit, unit_of

TOPOLOGIES = ("switch", "mesh", "pcie", "torus-2d", "torus-3d")
MAX_TEXT_LENGTH = 500

_REQUIRED = ("bf16_tflops", "memory_gb", "memory_tb_s", "scaleup_gb_s")
_TEXTS = ("based_on", "id", "name", "vendor", "topology", "source", "notes")
_TFLOPS = (unit_of("TFLOP/s"), 1, 1e6)
_GB_S = (unit_of("GB/s"), 1, 1e5)
# The limits are far from any real part, and close enough to catch a figure in the wrong unit.
_NUMBERS: dict[str, tuple[Unit, float, float]] = {
    "year": (WHOLE, 2000, 2100),
    "bf16_tflops": _TFLOPS,
    "fp8_tflops": _TFLOPS,
    "fp4_tflops": _TFLOPS,
    "best_matmul_bf16_tflops": _TFLOPS,
    "memory_gb": (unit_of("GB"), 1, 1e4),
    "driver_memory_mib": (unit_of("MiB"), 1024, 1e7),
    "memory_tb_s": (unit_of("TB/s"), 0.01, 200),
    "tdp_w": (unit_of("W"), 10, 1e5),
    "scaleup_gb_s": _GB_S,
    "single_peer_gb_s": _GB_S,
    "domain_size": (WHOLE, 1, 1e6),
    "nic_gbps": (GBPS, 1, 1e5),
    "gpus_per_node": (WHOLE, 1, 1024),
    "server_kw": (KW, 0.05, 1000),
    "price_per_gpu_hour": (USD, 0, 1e4),
    "gpu_price": (USD, 0, 1e8),
}
# A figure of the base part that no longer holds once another is changed.
_DEPENDS_ON = {
    "driver_memory_mib": "memory_gb",
    "best_matmul_bf16_tflops": "bf16_tflops",
    "best_matmul_fp8_tflops": "fp8_tflops",
}


def read_accelerator(path: Path) -> Accelerator:
    with for_input("gpu"):
        entries = read_mapping(path)
        with within(path):
            check_format_version(entries.pop("format_version", None))
            given = {key: _read(key, value) for key, value in entries.items() if value is not None}
            return _checked(_build(given, path))


def _read(key: str, value: object) -> str | float:
    if key in _TEXTS:
        if not isinstance(value, str) or len(value) > MAX_TEXT_LENGTH:
            raise InputError(f"{key} must be text of at most {MAX_TEXT_LENGTH} characters.")
        text = " ".join(printable(value).split())
        return text.lower() if key == "topology" else text
    if key not in _NUMBERS:
        keys = (*_TEXTS, *_NUMBERS)
        hint = did_you_mean(key, keys) or f" The keys are {', '.join(keys)}."
        raise InputError(f"unknown key {quoted(key)}.{hint}")
    unit, low, high = _NUMBERS[key]
    with within(key):
        number = unit.read(value)
    if not low <= number <= high:
        raise InputError(
            f"{key} must be from {unit.show(low)} to {unit.show(high)}, not {quoted(value)}."
        )
    if unit is WHOLE and number != round(number):
        raise InputError(f"{key} must be a whole number, not {quoted(value)}.")
    return round(number) if unit is WHOLE else number


def _build(given: dict[str, Any], path: Path) -> Accelerator:
    origin = f"given in {path.name}"
    gpus_per_node, server_kw = given.pop("gpus_per_node", None), given.pop("server_kw", None)
    for key, name in (("price_per_gpu_hour", "rent"), ("gpu_price", "purchase")):
        if key in given:
            given[name] = Price(given.pop(key), "undated", origin, own=True)
    given["id"] = given.get("id") or path.stem
    given["name"] = given.get("name") or given["id"]
    given.setdefault("source", origin)
    if "based_on" in given:
        gpu = _changed(catalogue_accelerator(given.pop("based_on")), given)
    elif missing := [key for key in _REQUIRED if key not in given]:
        raise InputError(
            f"{', '.join(missing)} must be given, or taken from a known part "
            'with a line such as based_on = "h100".'
        )
    else:
        gpu = Accelerator(**given)
    server = gpu.server
    if gpus_per_node and gpus_per_node != server.gpus:
        server = replace(
            server, name=f"{gpus_per_node}-GPU server", gpus=gpus_per_node, max_kw=None
        )
    if server_kw:
        server = replace(server, max_kw=server_kw, placeholder=False, source=origin)
    return replace(gpu, server=server)


def _changed(base: Accelerator, given: dict[str, Any]) -> Accelerator:
    stale: dict[str, Any] = {name: None for name, cause in _DEPENDS_ON.items() if cause in given}
    if "scaleup_gb_s" in given and base.single_peer_gb_s:
        share = base.single_peer_gb_s / base.scaleup_gb_s
        stale["single_peer_gb_s"] = share * given["scaleup_gb_s"]
    if "tdp_w" in given and base.tdp_w and base.server.max_kw:
        added_kw = base.server.gpus * (given["tdp_w"] - base.tdp_w) / 1000
        stale["server"] = replace(base.server, max_kw=base.server.max_kw + added_kw)
    stale |= {
        "aliases": (),
        "notes": f"Based on the {base.name}.",
        "second_hand": tuple(name for name in base.second_hand if name not in given),
        "unverified": tuple(name for name in base.unverified if name not in given),
    }
    return replace(base, **(stale | given))


def _checked(gpu: Accelerator) -> Accelerator:
    if gpu.topology not in TOPOLOGIES:
        raise InputError(f"topology {quoted(gpu.topology)} is not one of {', '.join(TOPOLOGIES)}.")
    for part, whole in (
        ("best_matmul_bf16_tflops", "bf16_tflops"),
        ("single_peer_gb_s", "scaleup_gb_s"),
    ):
        if (getattr(gpu, part) or 0) > (getattr(gpu, whole) or 0):
            raise InputError(f"{part} cannot be above {whole}.")
    if gpu.server.max_kw and gpu.server.max_kw * 1000 < gpu.server.gpus * (gpu.tdp_w or 0):
        raise InputError(f"server_kw is less than its {gpu.server.gpus} GPUs draw at tdp_w.")
    return gpu
