"""The catalogue of accelerators, and the names that people and drivers give them."""

import re
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cache
from typing import Any

from sixnd.errors import InputError, quoted
from sixnd.hardware.catalogue import Price, Server, purchase_prices, rent_of, server_of, table
from sixnd.messages import Message
from sixnd.records import NOT_IN_JSON
from sixnd.units import GB, GIB, MIB

WHOLE_COLUMNS = ("year", "domain_size")
NUMBER_COLUMNS = (
    *("bf16_tflops", "fp8_tflops", "fp4_tflops"),
    *("best_matmul_bf16_tflops", "best_matmul_fp8_tflops"),
    *("memory_gb", "driver_memory_mib", "memory_tb_s", "tdp_w"),
    *("scaleup_gb_s", "single_peer_gb_s", "nic_gbps"),
)
_NOT_PART_OF_A_NAME = {
    *("nvidia", "amd", "intel", "google", "aws", "habana"),
    *("tesla", "geforce", "instinct", "hgx", "dgx", "oam", "gpu", "edition"),
}


@dataclass(frozen=True, kw_only=True)
class Accelerator:
    """One package. Peaks are dense; link rates are per device, in one direction."""

    id: str
    name: str
    vendor: str = ""
    year: int | None = None
    bf16_tflops: float
    fp8_tflops: float | None = None
    fp4_tflops: float | None = None
    memory_gb: float  # the label, whose unit varies from part to part
    memory_in_gib: bool = field(default=False, metadata=NOT_IN_JSON)
    driver_memory_mib: float | None = None
    memory_tb_s: float
    tdp_w: float | None = None
    scaleup_gb_s: float
    single_peer_gb_s: float | None = None
    domain_size: int = 8
    topology: str = "switch"
    nic_gbps: float | None = None
    best_matmul_bf16_tflops: float | None = None
    best_matmul_fp8_tflops: float | None = None
    provisional: bool = False
    second_hand: tuple[str, ...] = ()
    unverified: tuple[str, ...] = ()
    lacks: tuple[str, ...] = ()  # of bf16 and flash2 (FlashAttention-2)
    aliases: tuple[str, ...] = ()
    source: str = ""
    notes: str = ""
    caution: str = ""  # a note that every plan repeats
    server: Server = field(default_factory=Server)
    rent: Price | None = None  # per GPU-hour
    purchase: Price | None = None  # per GPU, with its share of the server

    @property
    def memory_bytes(self) -> float:
        """What the driver reports; where that is unknown, the label."""
        if self.driver_memory_mib:
            return self.driver_memory_mib * MIB
        return self.memory_gb * (GIB if self.memory_in_gib else GB)

    @property
    def peaks_tflops(self) -> dict[str, float]:
        """The dense peak of each precision that the part supports."""
        peaks = {
            "bf16": self.bf16_tflops,
            "fp16": self.bf16_tflops,
            "fp8": self.fp8_tflops,
            # Hardware for block-scaled formats came with FP4.
            "mxfp8": self.fp8_tflops if self.fp4_tflops else None,
            "nvfp4": self.fp4_tflops,
        }
        return {precision: peak for precision, peak in peaks.items() if peak}

    def peak_tflops(self, precision: str = "bf16") -> float:
        peaks = self.peaks_tflops
        if precision == "fp32":  # the catalogue has no such peak, but this one bounds it
            return self.bf16_tflops
        if precision not in peaks:
            raise InputError(
                Message(
                    "the {} does not support {}. Set {--precision} to one of {}.",
                    self.name,
                    precision,
                    ", ".join(peaks),
                ),
                "precision",
            )
        return peaks[precision]


@cache
def accelerators() -> tuple[Accelerator, ...]:
    return tuple(map(_from_row, table("accelerators")))


def catalogue_accelerator(name: str) -> Accelerator:
    """The part with this id, alias or driver name. No file is opened."""
    known, key = _by_key(), _key(name)
    if key in known:
        return known[key]
    keys = get_close_matches(key, list(known), n=8, cutoff=0.6)
    nearest = list(dict.fromkeys(known[match].id for match in keys))[:3]
    raise InputError(
        f"unknown GPU {quoted(name)}."
        + (f" Did you mean {' or '.join(nearest)}?" if nearest else "")
        + " `sixnd gpus` lists the known ones; for any other, give the path of a TOML file.",
        "gpu",
    )


def is_catalogued(name: str) -> bool:
    return _key(name) in _by_key()


def _key(name: str) -> str:
    words = re.findall(r"[^\W_]+", name[:200].lower())
    return "".join(word for word in words if word not in _NOT_PART_OF_A_NAME)


@cache
def _by_key() -> dict[str, Accelerator]:
    return {_key(name): gpu for gpu in accelerators() for name in (gpu.id, gpu.name, *gpu.aliases)}


def _from_row(row: dict[str, str]) -> Accelerator:
    values: dict[str, Any] = {name: text for name, text in row.items() if text}
    for names, convert in (
        (NUMBER_COLUMNS, float),
        (WHOLE_COLUMNS, int),
        (("provisional", "memory_in_gib"), bool),
        (("second_hand", "unverified", "lacks", "aliases"), lambda text: tuple(text.split())),
    ):
        values |= {name: convert(row[name]) for name in names if row[name]}
    part = row["id"]
    return Accelerator(
        **values, server=server_of(part), rent=rent_of(part), purchase=purchase_prices().get(part)
    )
