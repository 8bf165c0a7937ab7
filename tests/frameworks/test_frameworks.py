from pathlib import Path

import pytest
from step_cases import described, job_of

import sixnd
from sixnd.errors import InputError
from sixnd.frameworks.registry import FRAMEWORKS
from sixnd.job.framework import Capabilities, Framework, Release, Rule
from sixnd.job.optimizers import bytes_per_param
from sixnd.scenario.resolve import JobSpec, changed, merged

MODEL = "llama-3.1-8b"


def test_a_framework_that_is_only_registered_can_be_planned(monkeypatch, cli):
    home_made = Framework(
        name="home-made",
        title="Home-made",
        capabilities=Capabilities(degrees=("tp",), zero_stages=(3,)),
        releases=(
            Release("v1", 2025, "a test", {"attention": "flash"}),
            Release("v2", 2026, "a test"),
        ),
        rules=lambda job: [Rule(lambda tp: tp == 2, "it runs only TP 2, not {tp}")],
    )
    monkeypatch.setitem(FRAMEWORKS, home_made.name, home_made)
    command = f"plan --model {MODEL} --tokens 10B --gpus 16 --framework home-made"
    layout = cli(f"{command} --year 2025.5 --json").json["layout"]
    assert [layout[key] for key in ("framework", "release", "tp", "zero")] == [
        "home-made",
        "v1",
        2,
        3,
    ]
    assert "it runs only TP 2, not 4" in cli(f"{command} --tp 4").err


def test_step_formulas_never_see_a_framework():
    files = list((Path(sixnd.__file__).parent / "step").rglob("*.py"))
    assert len(files) > 15
    for word in (".framework", ".release", *(f'"{name}"' for name in FRAMEWORKS)):
        assert [
            path.name
            for path in files
            if word in path.read_text().replace("job.framework import", "")
        ] == []


@pytest.mark.parametrize("framework", FRAMEWORKS.values(), ids=FRAMEWORKS)
def test_releases_are_in_order_and_each_can_be_planned(framework):
    years = [release.year for release in framework.releases]
    assert years == sorted(set(years))
    for release in framework.releases:
        assert job_of(MODEL, framework=framework.name, year=release.year).release is release


def test_days_barely_move_between_two_dates_of_one_release():
    run = {"model": "deepseek-v3", "tokens": "14.8T", "gpus": 2048}
    before, after = (sixnd.plan(**run, year=year) for year in (2026.44, 2026.46))
    assert before.layout.release == after.layout.release
    assert before.schedule.days == pytest.approx(after.schedule.days, rel=0.005)


def test_open_settings_take_the_defaults_of_their_release():
    old, new = job_of(MODEL, year=2021).software, job_of(MODEL).software
    assert (old.attention, old.tp_overlap, old.loss_kernel) == ("unfused", False, "plain")
    assert (new.attention, new.tp_overlap, new.loss_kernel) == ("flash", True, "fused")
    assert job_of(MODEL, gpu="tpu-v5p").framework.name == "maxtext"
    assert (
        changed(job_of(MODEL, tp_overlap=False), framework="maxtext").software.tp_overlap is False
    )


def test_a_precision_that_the_gpu_lacks_is_refused():
    with pytest.raises(InputError, match="does not support fp8"):
        job_of(MODEL, gpu="a100-sxm-80gb", precision="fp8")


def test_earlier_sources_win_and_another_framework_s_settings_do_not_carry_over():
    plan = JobSpec({"framework": "megatron", "cuda_graphs": True, "tp": 8, "gpus": 64})
    assert merged(JobSpec({"tp": 2}), plan) == plan.settings | {"tp": 2}
    log = JobSpec({"framework": "torchtitan", "pp": 2}, exhaustive=True)
    assert merged(log, plan) == {"framework": "torchtitan", "pp": 2, "gpus": 64}


@pytest.mark.parametrize(
    ("software", "total"),
    [({}, 18), ({"grad_bytes": 2}, 16), ({"precision": "fp16"}, 20), ({"framework": "fsdp"}, 16)],
)
def test_bytes_per_parameter_as_documented(software, total):
    job = job_of(MODEL, **software)
    assert bytes_per_param(job.software, job.optimizer).total == total


def test_the_loss_kernel_leaves_the_layers_alone():
    def block_bytes(**software):
        step = described(job_of(MODEL, framework="fsdp", compile=False, **software), 8, zero=3)
        (part,) = (each for each in step.memory_terms if each.part == "activations")
        return {term.name: term.value for term in part.terms}["bytes_per_token"]

    assert len({block_bytes(loss_kernel=kernel) for kernel in ("plain", "fused", "chunked")}) == 1
    assert block_bytes(fused_layers=True) < block_bytes()


@pytest.mark.parametrize("zero", [0, 2, 3])
@pytest.mark.parametrize("method", ["full", "qlora"])
def test_the_table_of_zero_stages_agrees_with_the_step(zero, method):
    plan = sixnd.plan(
        model="llama-3.1-8b",
        tokens="1B",
        gpus=8,
        gpu="b200",
        framework="fsdp",
        zero=zero,
        method=method,
        micro_batch=1,
        grad_accum=2,  # so that gradients are held at the peak
    )
    state = sum(plan.step.parts_bytes[part] for part in ("weights", "gradients", "optimizer"))
    assert plan.memory.state_bytes_per_gpu_by_zero[zero] == pytest.approx(state)
