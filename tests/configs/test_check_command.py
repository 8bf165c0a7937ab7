"""`sixnd check` as it is used: the verdict, the advice, and the files that it saves."""

import json
import shutil
from pathlib import Path

import pytest
import yaml

import sixnd
from sixnd.files import names_only
from sixnd.planner.configured import portable_inputs

CASES = Path(__file__).with_name("cases")
TOO_BIG = {
    "base_model": "meta-llama/Llama-3.1-8B",
    "adapter": "qlora",
    "load_in_4bit": True,
    "lora_r": 16,
    "lora_target_linear": True,
    "sequence_len": 2048,
    "micro_batch_size": 16,
    "gradient_accumulation_steps": 2,
    "gradient_checkpointing": True,
}
SMALL = TOO_BIG | {"micro_batch_size": 1, "max_steps": 200, "sample_packing": True}
FULL = {
    "model_name_or_path": "Qwen/Qwen3-8B",
    "stage": "sft",
    "finetuning_type": "full",
    "bf16": True,
}


@pytest.fixture
def job(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(keys):
        Path("job.yml").write_text(yaml.safe_dump(keys))
        return "job.yml"

    return write


def test_a_job_that_does_not_fit_stops_a_launch(cli, job):
    outcome = cli(f"check {job(TOO_BIG)} --gpu l4")
    assert outcome.status == 3
    assert outcome.out.startswith("It does not fit.")
    assert "micro_batch_size: 16 -> " in outcome.out
    assert "gradient_accumulation_steps: 2 -> " in outcome.out
    assert "Defaults of axolotl" in outcome.out


@pytest.mark.parametrize(
    ("keys", "gpu", "gpus"), [(TOO_BIG, "l4", 1), (FULL, "h100", 8), (SMALL, "h100", 1)]
)
def test_advice_does_what_it_says_once_it_is_typed_in(job, keys, gpu, gpus):
    before = sixnd.check(job(keys), gpu=gpu, gpus=gpus)
    assert before.advice
    for advice in before.advice[:3]:
        files = {"job.yml": dict(keys)}
        for edit in filter(lambda edit: edit.file, advice.edits):
            *tables, key = edit.key.split(".")
            table = files.setdefault(edit.file, {})
            for name in tables:
                table = table.setdefault(name, {})
            table[key] = yaml.safe_load(edit.new) if isinstance(edit.new, str) else edit.new
        count = advice.changes.get("gpus", gpus)
        after = sixnd.check(
            {name: json.dumps(each) for name, each in files.items()}, gpu=gpu, gpus=count
        )
        assert after.fits
        assert after.read.global_batch == before.read.global_batch
        assert after.peak_bytes == pytest.approx(advice.peak_bytes)
        assert after.per_step.step_s == pytest.approx(advice.step_s)
        assert not before.fits or after.per_step.step_s < before.per_step.step_s


def test_advice_keeps_a_deepspeed_config_in_step():
    engine = {"train_micro_batch_size_per_gpu": 16, "zero_optimization": {"stage": 2}}
    files = {"job.yml": yaml.safe_dump(TOO_BIG), "ds.json": json.dumps(engine)}
    edits = sixnd.check(files, gpu="l4").advice[0].edits
    sizes = {each.key: each.new for each in edits}
    assert sizes["train_micro_batch_size_per_gpu"] == sizes["micro_batch_size"] < 16


def test_more_gpus_keep_the_global_batch():
    keys = {"base_model": "Qwen/Qwen3-14B", "gradient_accumulation_steps": 8}
    files = {"job.yml": yaml.safe_dump(keys | {"deepspeed": "deepspeed_configs/zero3.json"})}
    advice = sixnd.check(files, gpu="h100", gpus=2).advice
    (edits,) = [each.edits for each in advice if "gpus" in each.changes]
    gpus, rounds = edits
    assert (rounds.key, gpus.new * rounds.new) == ("gradient_accumulation_steps", 16)


def test_without_the_datas_size_the_answer_is_for_a_step(cli, job):
    line = f"check {job(TOO_BIG | {'micro_batch_size': 1})} --gpu l4 --price-per-gpu-hour 3.6"
    result = cli(f"{line} --json").json
    assert "examples" in result["read"]["missing"]
    assert result["per_step"]["rental_usd_per_1000_steps"] == pytest.approx(
        result["per_step"]["step_s"]
    )
    assert "A step of" in cli(line).out
    assert cli(f"{line} --examples 3000 --json").json["work"]["steps"] == 1500


def test_a_layout_that_cannot_start_is_an_answer():
    result = sixnd.check({"job.yml": yaml.safe_dump(SMALL | {"tensor_parallel_size": 3})})
    assert not result.fits
    assert "must divide the 32 attention heads" in str(result)


def test_a_saved_plan_file_plans_the_same(cli, job):
    shutil.copy(CASES / "megatron-arrays/pretrain.sh", ".")
    for name in (job(SMALL), "pretrain.sh"):
        checked = cli(f"check {name} --gpu h100 -o plan.toml --json").json
        planned = cli("plan plan.toml --json").json
        assert [planned[key] for key in ("work", "memory", "schedule")] == [
            checked[key] for key in ("work", "memory", "schedule")
        ]


def test_the_output_cannot_replace_an_input(cli, job):
    shutil.copy(CASES / "torchtitan-fp8/llama3_8b.toml", "a.toml")
    assert "is an input" in cli("check a.toml --gpus 32 -o a.toml").err


@pytest.mark.parametrize(
    "name", ["axolotl-qlora/qlora.yml", "swift-lora/lora.sh", "torchtitan-fp8/llama3_8b.toml"]
)
def test_plan_points_to_check(cli, name):
    outcome = cli(["plan", CASES / name])
    assert outcome.status == 2
    assert "sixnd check" in outcome.err


def test_track_takes_the_same_files(cli, job):
    history = [{"step": step, "loss": 1.0, "epoch": step / 200} for step in (10, 20)]
    history.append({"step": 20, "train_runtime": 100.0, "train_steps_per_second": 0.2})
    Path("trainer_state.json").write_text(
        json.dumps({"global_step": 20, "max_steps": 200, "log_history": history})
    )
    Path("two.yaml").write_text("distributed_type: MULTI_GPU\nnum_processes: 2")
    line = f"track trainer_state.json --gpu l4 --json --plan {job(SMALL)}"
    assert cli(line).json["measured"]["tokens_per_s"] == pytest.approx(2 * 2048 / 5)
    assert cli(f"{line} --plan two.yaml").json["measured"]["tokens_per_s"] == pytest.approx(
        4 * 2048 / 5
    )


def test_contents_open_no_file(job):
    Path("ds.json").write_text('{"zero_optimization": {"stage": 3}}')
    files = {"job.yml": yaml.safe_dump(SMALL | {"deepspeed": "ds.json"})}
    with pytest.raises(sixnd.InputError, match="was not found"):
        sixnd.check(files)
    with names_only(), pytest.raises(sixnd.InputError, match="files are not read here"):
        sixnd.check(job(SMALL))


def test_portable_inputs_leave_the_cluster_open(job):
    inputs = portable_inputs([job(SMALL)], {})
    assert not inputs.keys() & {"gpu", "gpus", "shard_size"}
    assert (inputs["global_batch"], inputs["tokens"]) == (2, 200 * 2 * 2048)
