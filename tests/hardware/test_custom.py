import json

import pytest

from sixnd.errors import InputError
from sixnd.hardware.accelerators import catalogue_accelerator
from sixnd.hardware.find import find_accelerator
from sixnd.units import GB

BASED = 'based_on = "h100"\n'


@pytest.fixture
def read(tmp_path):
    def from_text(text, name="mine.toml"):
        (tmp_path / name).write_text(text)
        return find_accelerator(str(tmp_path / name))

    return from_text


def test_four_figures_make_a_part(read):
    figures = {"bf16_tflops": "1,200", "memory_gb": 96, "memory_tb_s": 3, "scaleup_gb_s": 300}
    gpu = read(json.dumps(figures), "mine.json")
    assert (gpu.id, gpu.peak_tflops(), gpu.memory_bytes) == ("mine", 1200, 96 * GB)
    assert gpu.tdp_w is gpu.rent is None


def test_a_change_to_a_known_part_drops_the_figures_it_outdates(read):
    gpu = read(BASED + 'memory_gb = 120\nscaleup_gb_s = 200\ntdp_w = 500\ngpu_price = "$20k"')
    assert (gpu.bf16_tflops, gpu.memory_bytes, gpu.single_peer_gb_s) == (989, 120 * GB, 200)
    assert gpu.server.max_kw == pytest.approx(10.2 - 8 * 0.2)
    assert gpu.purchase.usd == 20_000


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("bf16_tflops = 100", "memory_gb, memory_tb_s, scaleup_gb_s must be given"),
        (BASED + "bf16_tflop = 100", "Did you mean bf16_tflops"),
        (BASED + "memory_tb_s = 3350", "memory_tb_s must be from"),
        (BASED + "tdp_w = nan", "tdp_w: cannot read"),
        (BASED + "tdp_w = [1]", "tdp_w: expected a number"),
        (BASED + "domain_size = 2.5", "whole number"),
        (BASED + 'topology = "ring"', "not one of switch"),
        (BASED + "best_matmul_bf16_tflops = 2000", "cannot be above bf16_tflops"),
        (BASED + "server_kw = 2", "less than its 8 GPUs draw"),
        (BASED + "format_version = 2", "Upgrade sixnd"),
        ('based_on = "h1000"', "unknown GPU"),
        ("name = ", "not valid TOML"),
    ],
)
def test_a_faulty_file_is_named_with_its_fault(read, text, message):
    with pytest.raises(InputError, match=rf"mine\.toml.*{message}"):
        read(text)


def test_a_missing_file_is_not_an_unknown_gpu(tmp_path):
    with pytest.raises(InputError, match="cannot read"):
        find_accelerator(str(tmp_path / "absent.toml"))


def test_the_catalogue_alone_never_opens_a_file(read, tmp_path):
    read(BASED)
    with pytest.raises(InputError, match="unknown GPU"):
        catalogue_accelerator(str(tmp_path / "mine.toml"))
