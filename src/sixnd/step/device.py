"""A machine reduced to rates, in FLOP/s and bytes a second.

Measured kernel rates come from kernel_rates.csv. A part that has none gets the share of its peak
that the measured parts reach.
"""

import csv
from dataclasses import dataclass
from functools import cache
from math import log2
from pathlib import Path
from statistics import median

from sixnd.hardware.accelerators import Accelerator, accelerators
from sixnd.hardware.machine import Machine
from sixnd.scenario.layout import Precision
from sixnd.step.arrays import Values

TERA, GIGA = 1e12, 1e9
_RATE_COLUMNS = {"fp8": "matmul_fp8", "mxfp8": "matmul_fp8", "nvfp4": "matmul_fp4"}
_TORUS_AXES = {"torus-2d": 2, "torus-3d": 3}
_HOPPER_TFLOPS, _HOPPER_TDP_W = 989, 700


@dataclass(frozen=True, kw_only=True)
class Device:
    matmul_flops: Values  # large 16-bit products, in a short burst
    layer_flops: Values  # the same in the run's precision
    flash2_flops: Values  # attention at long sequences, with backward as 2.5 forwards
    vendor_attention_flops: Values
    memory_bytes_s: Values
    usable_bytes: Values
    host_link_bytes_s: Values
    gpus_per_node: Values
    year: Values

    domain_size: Values
    scaleup_bytes_s: Values
    peer_bytes_s: Values
    nic_bytes_s: Values
    oversubscription: Values
    pcie: Values
    torus_axes: Values

    # Which sustained rate applies.
    hopper: Values
    blackwell: Values
    amd: Values
    tpu: Values
    power_share: Values  # of what the same chip gets in its usual form


def device_of(machine: Machine, precision: Precision) -> Device:
    gpu = machine.gpu
    measured = _kernel_rates().get(gpu.id, {})
    matmul = measured.get("matmul_bf16") or gpu.best_matmul_bf16 or _usual_matmul(gpu)
    gain = gpu.peak_tflops(precision) / gpu.bf16_tflops
    layer = measured.get(_RATE_COLUMNS.get(precision, "")) or matmul * gain ** _usual_scaling()
    is_hopper = gpu.vendor == "NVIDIA" and gpu.bf16_tflops == _HOPPER_TFLOPS

    def attention(column: str) -> float:
        return TERA * (measured.get(column) or matmul * _usual_ratio(column))

    return Device(
        matmul_flops=TERA * matmul,
        layer_flops=TERA * layer,
        flash2_flops=attention("attention_flash2"),
        vendor_attention_flops=attention("attention_vendor"),
        memory_bytes_s=TERA * gpu.memory_tb_s,
        usable_bytes=machine.usable_bytes,
        host_link_bytes_s=GIGA * measured.get("host_link_gb_s", _slowest_host_link()),
        gpus_per_node=float(machine.gpus_per_node),
        year=float(gpu.year or 0),
        domain_size=float(machine.domain_size),
        scaleup_bytes_s=GIGA * gpu.scaleup_gb_s,
        peer_bytes_s=GIGA * (gpu.single_peer_gb_s or gpu.scaleup_gb_s),
        nic_bytes_s=GIGA * machine.nic_gbps / 8,
        oversubscription=float(machine.oversubscription),
        pcie=float(gpu.topology == "pcie"),
        torus_axes=float(_TORUS_AXES.get(gpu.topology, 0)),
        hopper=float(is_hopper),
        blackwell=float(gpu.vendor == "NVIDIA" and gpu.bf16_tflops > _HOPPER_TFLOPS),
        amd=float(gpu.vendor == "AMD"),
        tpu=float(gpu.vendor == "Google"),
        power_share=min((gpu.tdp_w or _HOPPER_TDP_W) / _HOPPER_TDP_W, 1.0) if is_hopper else 1.0,
    )


@cache
def _kernel_rates() -> dict[str, dict[str, float]]:
    with Path(__file__).with_name("kernel_rates.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    return {
        gpu: {name: float(row[name]) for name in row.keys() - {"gpus", "source"} if row[name]}
        for row in rows
        for gpu in row["gpus"].split()
    }


def _usual_matmul(gpu: Accelerator) -> float:
    """Its peak at the median share that measured parts reach: its vendor's, if it has any."""
    known = [part for part in accelerators() if part.best_matmul_bf16]
    peers = [part for part in known if part.vendor == gpu.vendor] or known
    return gpu.bf16_tflops * median((p.best_matmul_bf16 or 0) / p.bf16_tflops for p in peers)


@cache
def _usual_ratio(column: str) -> float:
    rates = _kernel_rates().values()
    return median(rate[column] / rate["matmul_bf16"] for rate in rates if column in rate)


@cache
def _usual_scaling() -> float:
    """The power of a precision's gain in peak that its matmuls realise. FP8 doubles the peak."""
    return log2(_usual_ratio("matmul_fp8"))


@cache
def _slowest_host_link() -> float:
    return min(rate["host_link_gb_s"] for rate in _kernel_rates().values())
