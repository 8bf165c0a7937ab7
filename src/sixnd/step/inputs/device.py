"""A machine reduced to rates, in FLOP/s and bytes a second.

Kernel rates come from kernel_rates.csv, for the first part in each row. The others in the row take
its shares of peak, and a part in no row those of the most similar. `fp32_share` is the FP32 peak
over the 16-bit one, unsourced throughout.
"""

import csv
from dataclasses import dataclass
from functools import cache
from math import log
from pathlib import Path

from sixnd.hardware.accelerators import Accelerator, accelerators, catalogue_accelerator
from sixnd.hardware.machine import Machine
from sixnd.job.software import Precision
from sixnd.step.inputs.arrays import Values
from sixnd.units import TERA

GIGA = 1e9
_TORUS_AXES = {"torus-2d": 2, "torus-3d": 3}


@dataclass(frozen=True, kw_only=True)
class Device:
    matmul_flops: Values  # large 16-bit products, in a short burst
    peak_gain: Values  # the peak of the run's precision over that of BF16
    flash2_flops: Values  # attention at long sequences, with backward as 2.5 forwards
    vendor_attention_flops: Values
    fp32_flops: Values
    memory_bytes_s: Values
    memory_bytes: Values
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

    # Whose sustained rate applies. A vendor without measured kernels counts as AMD.
    turing: Values
    hopper: Values
    superchip: Values
    blackwell: Values
    amd: Values
    tpu: Values
    power_share: Values  # watts for each FLOP of peak, against the part whose rates it borrows


def device_of(machine: Machine, precision: Precision) -> Device:
    gpu = machine.gpu
    twin, rates = _most_similar(gpu)
    scale = TERA * gpu.bf16_tflops / twin.bf16_tflops
    sustained = rates["sustained"]
    power_share = 1.0
    best_tflops, is_kin = gpu.best_matmul_bf16_tflops, gpu.vendor == twin.vendor
    if is_kin and best_tflops and _is_users_figure(best_tflops):
        # Like against like: a best product is above the sweeps, and has its power cap in it.
        scale = TERA * best_tflops / (twin.best_matmul_bf16_tflops or twin.bf16_tflops)
    elif is_kin and gpu.tdp_w and twin.tdp_w:
        power_share = min(gpu.tdp_w / gpu.bf16_tflops / (twin.tdp_w / twin.bf16_tflops), 1.0)
    matmul_flops = scale * float(rates["matmul_tflops"])
    if best_tflops and not is_kin:
        matmul_flops = TERA * best_tflops
    return Device(
        matmul_flops=matmul_flops,
        peak_gain=gpu.peak_tflops(precision) / gpu.bf16_tflops,
        flash2_flops=scale * float(rates["flash2_tflops"]),
        vendor_attention_flops=scale * float(rates["vendor_attention_tflops"]),
        fp32_flops=TERA * gpu.bf16_tflops * float(rates["fp32_share"]),
        memory_bytes_s=TERA * gpu.memory_tb_s,
        memory_bytes=gpu.memory_bytes,
        usable_bytes=machine.usable_bytes,
        host_link_bytes_s=GIGA * float(rates["host_link_gb_s"]),
        gpus_per_node=float(machine.gpus_per_node),
        year=float(gpu.year or 0),
        domain_size=float(machine.domain_size),
        scaleup_bytes_s=GIGA * gpu.scaleup_gb_s,
        peer_bytes_s=GIGA * (gpu.single_peer_gb_s or gpu.scaleup_gb_s),
        nic_bytes_s=GIGA * machine.nic_gbps / 8,
        oversubscription=float(machine.oversubscription),
        pcie=float(gpu.topology == "pcie"),
        torus_axes=float(_TORUS_AXES.get(gpu.topology, 0)),
        turing=float(sustained == "turing"),
        superchip=float(sustained == "superchip"),
        hopper=float(sustained == "hopper"),
        blackwell=float(sustained == "blackwell"),
        amd=float(sustained == "amd"),
        tpu=float(sustained == "tpu"),
        power_share=power_share,
    )


def _is_users_figure(best_tflops: float) -> bool:
    """A part that is `based_on` another inherits the catalogue's, which the rates already hold."""
    return all(part.best_matmul_bf16_tflops != best_tflops for part in accelerators())


@cache
def _most_similar(gpu: Accelerator) -> tuple[Accelerator, dict[str, str]]:
    """The measured part nearest in peak, and then in form. Where its vendor has none, a part
    borrows from AMD's, the other challenger; where it names no vendor, from NVIDIA's."""
    known = _kernel_rates()
    if listed := [pair for pair in known if gpu.id in pair[1]["gpus"].split()]:
        return listed[0]
    stand_in = "AMD" if gpu.vendor else "NVIDIA"
    peers = [pair for pair in known if pair[0].vendor.lower() == gpu.vendor.lower()]
    peers = peers or [pair for pair in known if pair[0].vendor == stand_in]

    def distance(pair: tuple[Accelerator, dict[str, str]]) -> tuple[bool, float, bool, float]:
        part = pair[0]
        peaks = abs(log(part.bf16_tflops / gpu.bf16_tflops))
        return (
            part.lacks != gpu.lacks,
            peaks,
            part.domain_size != gpu.domain_size,
            abs(part.memory_gb - gpu.memory_gb),
        )

    return min(peers, key=distance)


@cache
def _kernel_rates() -> list[tuple[Accelerator, dict[str, str]]]:
    with Path(__file__).with_name("kernel_rates.csv").open(encoding="utf-8") as file:
        return [
            (catalogue_accelerator(row["gpus"].split()[0]), row) for row in csv.DictReader(file)
        ]
