"""Files as past releases wrote them, in a folder named for the commit. Never edit one."""

import json
import tomllib
from pathlib import Path

import pytest

import sixnd

FIRST = Path(__file__).with_name("385e905")


def stored(name):
    text = (FIRST / name).read_text()
    return json.loads(text) if name.endswith(".json") else tomllib.loads(text)


def keys_in(value, path=""):
    if isinstance(value, dict):
        for key, item in value.items():
            yield from (f"{path}.{key}", *keys_in(item, f"{path}.{key}"))
    elif isinstance(value, list):
        for item in value:
            yield from keys_in(item, path)


@pytest.mark.parametrize("name", ["plan.toml", "phases.toml"])
def test_a_plan_file_saves_again_with_nothing_lost(name, tmp_path):
    sixnd.save(sixnd.plan(FIRST / name), tmp_path / name)
    assert tomllib.loads((tmp_path / name).read_text()) == stored(name)


def test_a_pinned_plan_keeps_its_layout():
    plan, pinned = sixnd.plan(FIRST / "plan.toml"), stored("plan.toml")
    names = pinned.keys() & vars(plan.layout).keys()
    assert len(names) == 14
    assert {name: getattr(plan.layout, name) for name in names} == {n: pinned[n] for n in names}


def test_a_result_is_planned_again_with_every_key():
    before, now = stored("result.json"), sixnd.plan(FIRST / "result.json").to_dict()
    assert now["inputs"] == before["inputs"]
    assert set(keys_in(before)) - set(keys_in(now)) == set()


def test_a_plan_opens_the_hardware_and_runs_that_it_names():
    plan = sixnd.plan(FIRST / "adapter.toml")
    assert (plan.cluster.gpu_name, plan.cluster.nic_gbps) == ("H100 at 600 W", 200)
    assert plan.cost.price_per_gpu_hour == 2.10
    assert plan.work.trainable_params == 2 * 41_943_040  # twice PEFT's count for rank 16
    assert any("2 timed runs" in note for note in plan.notes)


def test_a_law_predicts_with_its_stored_constants():
    law = stored("law.toml")
    plan = sixnd.plan(params=1e9, tokens=1e11, gpus=8, mfu=0.4, law=FIRST / "law.toml")
    loss = law["E"] + law["A"] / 1e9 ** law["alpha"] + law["B"] / 1e11 ** law["beta"]
    assert plan.scaling.loss == pytest.approx(loss, rel=1e-4)


def test_a_probe_is_audited_with_its_figures(cli):
    outcome = cli(["audit", FIRST / "probe.json"])
    assert outcome.status == 0
    assert f"{stored('probe.json')['memory_gb_s']:.3g} GB/s" in outcome.out
