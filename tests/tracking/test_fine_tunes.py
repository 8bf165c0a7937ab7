"""Logs of the Trainer and the programs built on it, with what the user knows of the data."""

import pytest
from log_samples import REPORTS, report_text, saved

import sixnd
from sixnd.measurements.reading import read_measurements
from sixnd.tracking.options import track_options
from sixnd.tracking.tracked_run import tracked_run

CONSOLE, SWIFT = REPORTS / "trainer-console.log", REPORTS / "swift/logging.jsonl"
FACTORY, STATE = REPORTS / "factory/trainer_log.jsonl", REPORTS / "state-tokens/trainer_state.json"
TUNE = {"model": "llama-3.1-8b", "gpu": "a100", "method": "lora", "seq_len": 2048}


def job_of(file, **inputs):
    (log,) = read_measurements(file)
    return tracked_run(log, None, track_options(None, None, TUNE | inputs)).problem.workload().job


@pytest.mark.parametrize("file", [CONSOLE, SWIFT, FACTORY, STATE], ids=lambda path: path.name)
def test_the_framework_is_hf(file):
    assert job_of(file, gpus=4, method="full").framework.name == "hf"


@pytest.mark.parametrize(("planned", "run"), [("unsloth", "unsloth"), ("megatron", "hf")])
def test_a_plans_framework_stands_if_the_files_cannot_tell(planned, run):
    (log,) = read_measurements(STATE)
    assert log.planned_with(planned).settings["framework"] == run


@pytest.mark.parametrize(
    "banner",
    [
        "Num GPUs used = 1\n   Num examples = 9,600 | Num Epochs = 1 | Total steps = 1,200\n"
        "O^O/ \\_/ \\    Batch size per device = 2 | Gradient accumulation steps = 4\n"
        "\\        /    Data Parallel GPUs = 1 | Total batch size (2 x 4 x 1) = 8\n",
        "Num GPUs = 1\n   Num examples = 9,600 | Num Epochs = 1\n"
        "O^O/ \\_/ \\    Batch size per device = 2 | Gradient Accumulation steps = 4\n"
        "\\        /    Total batch size = 8 | Total steps = 1,200\n",
    ],
)
def test_unsloths_banner(tmp_path, banner):
    bars = report_text("trainer-console.log").partition("steps = 1,200\n")[2]
    text = f"==((====))==  Unsloth - 2x faster free finetuning | {banner}{bars}"
    (log,) = read_measurements(saved(tmp_path, text))
    expected = {"framework": "unsloth", "gpus": 1, "global_batch": 8, "micro_batch": 2}
    assert log.settings == expected


@pytest.mark.parametrize(
    ("inputs", "tokens"),
    [
        ({"mean_len": 400}, 128 * 400),
        ({"mean_len": 400, "objective": "dpo"}, 128 * 2 * 400),
        ({"mean_len": 400, "packed": True}, 128 * 2048),
        ({"mean_len": 3000}, 128 * 2048),
    ],
)
def test_tokens_follow_the_mean_length_in_the_log_and_the_prediction_alike(inputs, tokens):
    report = sixnd.track(CONSOLE, **TUNE, **inputs)
    assert report.measured.tokens_per_step == tokens
    assert report.predicted.tokens_per_s_per_gpu * 8 * report.predicted.step_s == pytest.approx(
        tokens
    )
    assert not any("taken to fill" in note for note in report.notes)
    plan = sixnd.plan(**TUNE, **inputs, gpus=8, tokens="1B", calibration=[CONSOLE])
    assert f"ran at {report.measured.tokens_per_s_per_gpu:,.0f} tokens/s" in " ".join(plan.notes)


def test_counted_tokens_are_not_padded_again():
    """The log counts 36,000 tokens in 64 samples, with their padding."""
    assert job_of(STATE, gpus=4, mean_len=300).tokens_per_sample == pytest.approx(562, rel=0.03)
    assert job_of(STATE, gpus=4, mean_len=560).seq_len == 2048  # here they were counted without


def test_accumulation_gives_the_batch():
    report = sixnd.track(SWIFT, **TUNE, gpus=4, micro_batch=2, grad_accum=8, mean_len=900)
    assert report.measured.tokens_per_s == pytest.approx(4 * 2 * 8 * 900 / 9.6, rel=0.01)
    assert report.predicted.layout.global_batch == 64


def test_an_unknown_method_is_flagged():
    def is_flagged(**inputs):
        report = sixnd.track(STATE, model="llama-3.1-8b", gpus=4, **inputs)
        return any("--method" in note for note in report.notes)

    assert is_flagged()
    assert not is_flagged(method="full")


def test_evaluations_are_taken_out_of_a_wandb_history(tmp_path):
    rows = ["_runtime,train/global_step,train/loss,train/epoch,train/learning_rate,eval/runtime"]
    for n in range(1, 9):  # 10 steps of 3 s, then 45 s of evaluation
        rows += [f"{75 * n - 45},{10 * n},1.5,0.1,1e-5,", f"{75 * n},{10 * n},,0.1,,45"]
    (log,) = read_measurements(saved(tmp_path, "\n".join(rows) + "\n", "history.csv"))
    assert (log.speed.step_time_s, log.evaluation_s, log.settings["framework"]) == (3, 45, "hf")
