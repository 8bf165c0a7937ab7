import csv

import pytest

import sixnd
from sixnd.errors import InputError
from sixnd.hardware.accelerators import NUMBER_COLUMNS, accelerators, catalogue_accelerator
from sixnd.hardware.catalogue import table
from sixnd.hardware.find import find_accelerator
from sixnd.hardware.machine import hardware_notes, machine_for
from sixnd.units import GB, GIB


@pytest.mark.parametrize(
    ("typed", "part"),
    [
        ("H100", "h100-sxm"),
        ("NVIDIA H100 80GB HBM3", "h100-sxm"),
        (" h100_sxm5 ", "h100-sxm"),
        ("NVIDIA H100 PCIe", "h100-pcie"),
        ("NVIDIA H100 NVL", "h100-nvl"),
        ("a100", "a100-sxm-80gb"),
        ("NVIDIA A100-SXM4-40GB", "a100-sxm-40gb"),
        ("NVIDIA A100 80GB PCIe", "a100-pcie-80gb"),
        ("Tesla V100-SXM2-32GB", "v100-sxm2-32gb"),
        ("NVIDIA H20", "h20"),
        ("NVIDIA H200", "h200"),
        ("NVIDIA GH200 480GB", "gh200"),
        ("GB200 NVL72", "gb200"),
        ("NVIDIA GeForce RTX 4090", "rtx-4090"),
        ("NVIDIA RTX PRO 6000 Blackwell Server Edition", "rtx-pro-6000"),
        ("AMD Instinct MI300X", "mi300x"),
        ("TPU v5p", "tpu-v5p"),
        ("Gaudi 3", "gaudi3"),
    ],
)
def test_names_as_people_and_drivers_write_them(typed, part):
    assert find_accelerator(typed).id == part


def test_no_name_belongs_to_two_parts():
    for gpu in accelerators():
        assert {catalogue_accelerator(name) for name in (gpu.id, gpu.name, *gpu.aliases)} == {gpu}


@pytest.mark.parametrize(
    "typed", ["NVIDIA H200 NVL", "NVIDIA A16", "NVIDIA A100-PCIE-40GB", "NVIDIA", "", "x" * 5000]
)
def test_a_similar_part_is_never_taken_for_a_known_one(typed):
    with pytest.raises(InputError, match="unknown GPU"):
        find_accelerator(typed)


def test_an_unknown_name_is_told_the_nearest():
    with pytest.raises(InputError, match="Did you mean h100-sxm"):
        find_accelerator("h1000")


@pytest.mark.parametrize(
    ("part", "precision", "tflops", "share"),
    [
        ("h200", "bf16", 420, 0.425),
        ("b200", "bf16", 900, 0.400),
        ("h100", "bf16", 400, 0.404),
        ("h100-nvl", "bf16", 400, 0.479),
        ("h100-pcie", "bf16", 400, 0.529),
        ("h100", "fp8", 600, 0.303),
    ],
)
def test_peaks_are_dense_and_belong_to_the_variant(part, precision, tflops, share):
    assert tflops / find_accelerator(part).peak_tflops(precision) == pytest.approx(share, abs=5e-4)


@pytest.mark.parametrize(("part", "precision"), [("a100", "fp8"), ("h100", "mxfp8")])
def test_an_unsupported_precision_is_refused(part, precision):
    with pytest.raises(InputError, match=f"does not support {precision}"):
        find_accelerator(part).peak_tflops(precision)


def test_memory_is_what_the_driver_reports():
    assert find_accelerator("h100").memory_bytes / GIB == pytest.approx(79.65, abs=0.005)
    assert find_accelerator("b200").memory_bytes / GB == pytest.approx(192.27, abs=0.005)
    assert find_accelerator("tpu-v5p").memory_bytes == 95 * GIB


def test_default_rent_is_the_dated_median_of_gpu_clouds():
    rent = find_accelerator("h100").rent
    assert (rent.usd, rent.date, rent.low_usd, rent.high_usd) == (4.39, "2026-11-28", 1.789, 12.29)


def test_the_tables_name_only_known_parts():
    named = {row["gpu"] for row in table("rents")}
    named |= {part for row in table("servers") for part in row["gpus_of"].split()}
    named |= {row["item"] for row in table("prices") if row["gpus"]}
    assert named <= {gpu.id for gpu in accelerators()}


def test_the_catalogue_holds_every_reference_figure(reference):
    with (reference / "facts/accelerators.csv").open() as file:
        for row in csv.DictReader(file):
            gpu = catalogue_accelerator(row["id"])
            row["nic_gbps"] = row["nic_gbit_s"]
            row |= {f"{name}_tflops": row[name] for name in ("best_matmul_bf16", "best_matmul_fp8")}
            for name in NUMBER_COLUMNS:
                assert getattr(gpu, name) == (float(row[name]) if row[name] else None)


def test_a_rack_scale_domain_spans_trays_and_a_server_domain_does_not():
    rack = machine_for(find_accelerator("gb200"))
    assert (rack.gpus_per_node, rack.domain_size) == (4, 72)
    assert machine_for(find_accelerator("h100"), gpus_per_node=4).domain_size == 4


def test_weak_figures_are_noted():
    assert "provisional" in hardware_notes(machine_for(find_accelerator("rubin")), 72)[0]
    cards = machine_for(find_accelerator("rtx-4090"))
    assert "--nic-gbps" in hardware_notes(cards, 16)[0]
    assert hardware_notes(cards, 8) == ()


def test_a_part_without_bf16_trains_in_fp16():
    assert sixnd.plan(model="llama-3.2-1b", gpu="v100", gpus=8).layout.precision == "fp16"
