"""Plans at the far ends of the catalogue still read as a practitioner would expect."""

import re

import pytest

import sixnd


def test_no_range_passes_the_peak():
    job = {
        "model": "bloom-176b",
        "tokens": "15T",
        "gpu": "tpu-v5p",
        "gpus": 4096,
        "execution": "expert",
    }
    speed = sixnd.plan(**job).speed
    assert speed.mfu < speed.mfu_p90 <= 1 + 1e-9
    best = sixnd.layouts(**job).layouts[0]
    assert best.tokens_per_s_per_gpu_p90 == pytest.approx(speed.tokens_per_s_per_gpu_p90)


def test_an_idle_cluster_still_shows_its_range():
    plan = sixnd.plan(model="gpt-2", tokens="30T", gpu="mi455x", gpus=65536)
    low, high = map(float, re.search(r"predicted \((\S+)% to (\S+)%\)", str(plan)).groups())
    assert 0 < low < 100 * plan.speed.mfu < high < 1


def test_no_part_of_a_step_is_negative():
    plan = sixnd.plan(model="llama-3.1-8b", tokens="1T", gpu="h100", gpus=64)
    assert min(plan.step.parts_s.values()) >= 0
