"""DeepSpeed trains tiny exports on two CPU ranks, and `sixnd track` reads the planned run back."""

import json

import pytest

from oracles.launchers.starting import (
    BATCH,
    MOE,
    STEPS,
    TINY,
    exported,
    run,
    saved_model,
    torchrun,
    tracked,
)

PLAIN = {"steps": STEPS, "dp": 2, "tp": 1, "pp": 1, "cp": 1, "ep": 1, "zero": 1}
LAYOUTS = {
    "zero3": ({"zero": 3, "recompute": "full"}, {"zero": 3}),
    "tp": ({"tp": 2}, {"dp": 1, "tp": 2}),
    "pp": ({"pp": 2}, {"dp": 1, "pp": 2}),
    "cp": ({"cp": 2}, {"dp": 1, "cp": 2}),
    "ep": ({"model": MOE, "ep": 2}, {"ep": 2}),
}


@pytest.fixture(scope="module", params=LAYOUTS)
def launch(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    pins, expected = LAYOUTS[request.param]
    inputs = TINY | {"zero": 1} | pins
    config, model = exported(folder, "deepspeed", **inputs), saved_model(folder, inputs["model"])
    command = torchrun(2, "train_deepspeed.py", config, model)
    return run(command, folder / "log", WITH_DEEPSPEED="1"), PLAIN | expected


def test_the_engine_has_the_planned_groups_and_the_model_learns(launch):
    log, expected = launch
    result = json.loads(log.with_name("result.json").read_text())
    losses = result.pop("losses")
    assert result == expected
    assert losses[-1] < 0.8 * losses[0]


def test_the_log_reads_back(launch):
    seen = tracked(launch[0], gpus=2)
    assert (seen.program, seen.last_step, seen.global_batch_size) == ("DeepSpeed", STEPS, BATCH)
    assert seen.step_time_s > 0
    assert seen.restarts == 0
