import tomllib
from functools import reduce
from pathlib import Path

import pytest

import sixnd

CASES = tomllib.loads(Path(__file__).with_name("published_sizings.toml").read_text())["case"]


def lookup(result, path):
    return reduce(
        lambda part, key: part[int(key) if key.isdigit() else key], path.split("."), result
    )


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["run"][:60])
def test_published_sizing(cli, case):
    result = cli(case["run"] + " --json").json
    for path, expected in case["expect"].items():
        is_count = isinstance(expected, int) and expected < 100_000
        assert lookup(result, path) == pytest.approx(expected, rel=0 if is_count else 1e-3), path


@pytest.mark.parametrize(
    ("gpu", "tflops", "mfu"),
    [
        ("NVIDIA H200", 420, 0.425),
        ("b200", 900, 0.400),
        ("h100-sxm", 400, 0.404),
        ("h100-nvl", 400, 0.479),
        ("h100-pcie", 400, 0.529),
    ],
)
def test_mfu_is_against_the_dense_peak_of_the_very_part(gpu, tflops, mfu):
    plan = sixnd.plan(params="8B", gpus=64, gpu=gpu, effective_tflops=tflops)
    assert plan.speed.mfu == pytest.approx(mfu, abs=5e-4)


def test_fp8_is_shown_against_both_peaks_and_the_time_depends_on_neither():
    bf16, fp8 = (
        sixnd.plan(params="8B", gpus=64, effective_tflops=600, precision=precision)
        for precision in ("bf16", "fp8")
    )
    assert fp8.speed.mfu == pytest.approx(0.607, abs=5e-4)
    assert fp8.speed.mfu_of_precision_peak == pytest.approx(0.303, abs=5e-4)
    assert fp8.schedule.training_days == bf16.schedule.training_days


def test_attention_conventions_of_llama_3_8b():
    plan = sixnd.plan(model="llama-3.1-8b", seq_len=8192, gpus=64, tokens_per_s_per_gpu=8000)
    causal = 8000 * 51_470_401_536 / 989e12
    assert plan.speed.mfu == pytest.approx(8000 * 6 * 7_504_658_432 / 989e12)
    assert plan.speed.mfu_causal_attention == pytest.approx(causal)
    assert plan.speed.mfu_full_attention == pytest.approx(1.125 * causal, rel=1e-3)


def test_weights_of_llama_70b_and_capacity_of_an_h100():
    memory = sixnd.plan(model="llama-3.1-70b", gpus=64, mfu=0.4).memory
    assert memory.weights_bytes == 141_107_412_992
    assert memory.gpu_bytes == 81_559 * 2**20


def test_state_per_gpu_is_that_of_the_zero_paper():
    memory = sixnd.plan(params="7.5B", gpus=64, mfu=0.4, grad_bytes=2).memory
    assert memory.state_bytes_per_gpu_by_zero == pytest.approx(
        (120e9, 31.4e9, 16.6e9, 1.9e9), rel=0.015
    )


def test_multi_token_prediction_is_in_the_state_but_not_in_6nd():
    plan = sixnd.plan(model="deepseek-v3", tokens="1T", gpus=2048, mfu=0.3, grad_bytes=2)
    assert plan.work.params == 671_026_404_352
    assert plan.memory.state_bytes == 16 * (671_026_404_352 + 11_610_067_968)
    assert plan.work.flops == 6e12 * plan.work.flop_params


def test_lora_costs_4n_and_the_whole_attention():
    plan = sixnd.plan(
        model="llama-3.1-70b", method="lora", tokens="1B", seq_len=4096, gpus=8, mfu=0.4
    )
    assert (plan.work.flops + plan.work.attention_flops) / 1e9 == pytest.approx(294_112_985_088)
