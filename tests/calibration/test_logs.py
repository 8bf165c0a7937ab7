"""Every log that `track` reads can calibrate a plan."""

import re

import pytest
from log_samples import REPORTS, report_text, saved

import sixnd

LLAMA = {"model": "llama-3.1-8b", "gpu": "h100"}
TUNE = {"model": "llama-3.1-8b", "gpu": "a100", "method": "lora"}
# The plan, and the tokens/s per GPU that follow from cases.toml.
LOGS = {
    "trainer-console.log": (TUNE | {"gpus": 8, "seq_len": 1024}, 128 * 1024 / 7.45 / 8),
    "state-tokens/trainer_state.json": (TUNE | {"gpus": 4, "seq_len": 2048}, 1719.2),
    "factory/trainer_log.jsonl": (TUNE | {"gpus": 4, "seq_len": 2048}, 2401.2),
    "swift/logging.jsonl": (TUNE | {"gpus": 4, "seq_len": 2048, "global_batch": 64}, 32768 / 9.6),
    "mllog.txt": (LLAMA | {"gpus": 16}, 9781.5),
    "nanotron.log": ({"params": "3B", "gpu": "h100", "gpus": 64}, 10208.1),
    "maxtext.log": (LLAMA | {"gpu": "tpu-v6e", "gpus": 64, "seq_len": 8192}, 7077.3),
    "nanogpt.log": ({"params": "354M", "gpu": "a100", "gpus": 8, "seq_len": 1024}, 58375.3),
    "nanochat.log": ({"params": "800M", "gpu": "h100", "gpus": 8}, 94636.8),
    "olmo-core.log": (LLAMA | {"gpus": 128, "seq_len": 4096}, 9204.5),
    "gpt-neox.log": ({"params": "1.4B", "gpu": "a100", "gpus": 64}, 15753.8),
    "megatron-hybrid.log": (LLAMA | {"gpus": 64}, 128 * 8192 / 4.1 / 16),
    "primus.log": (LLAMA | {"gpu": "mi355x", "gpus": 8}, 22329.1),
    "torchtitan-0.4.log": (LLAMA | {"gpu": "b200", "gpus": 8}, 21400),
    "events.out.tfevents.1773900000.node01.4242.0": (
        LLAMA | {"gpus": 8, "seq_len": 4096, "global_batch": 64},
        8808.6,
    ),
}


@pytest.mark.parametrize("name", LOGS)
def test_a_log_calibrates(name):
    inputs, speed = LOGS[name]
    plan = sixnd.plan(tokens="10B", calibration=[REPORTS / name], **inputs)
    logged = re.search(r"ran at ([\d,]+) tokens/s per GPU", " ".join(plan.notes))
    assert float(logged[1].replace(",", "")) == pytest.approx(speed, rel=0.01)
    assert plan.speed != sixnd.plan(tokens="10B", **inputs).speed


@pytest.mark.parametrize(
    ("name", "start", "assumed"),
    [
        ("gpt-neox.log", "", "the logged layers and the plan's vocabulary"),
        ("nanogpt.log", "", "dense model of 354M"),
        ("nanochat.log", "Number of parameters: 800,000,000\n", "dense model of 800M"),
        ("nanotron.log", "Total number of parameters: 3.08G (5874.63MiB)\n", "model of 3.08B"),
    ],
)
def test_a_small_run_calibrates_the_plan_of_a_larger_model(tmp_path, name, start, assumed):
    log = saved(tmp_path, start + report_text(name))
    inputs = LLAMA | {"gpu": "a100" if "gpt" in name else "h100", "gpus": 8, "seq_len": 1024}
    plan = sixnd.plan(**inputs, tokens="10B", calibration=[log])
    assert assumed in " ".join(plan.notes)


def test_a_fine_tunes_default_length_is_the_one_that_its_log_borrows():
    plan = sixnd.plan(**TUNE, gpus=8, examples="50k", calibration=[REPORTS / "trainer-console.log"])
    assert "samples of a full 1,024 tokens each" in " ".join(plan.notes)


def test_a_slow_port_slows_the_network_and_a_crashed_test_is_not_used():
    inputs = LLAMA | {"gpus": 64, "tokens": "10B"}
    files = [REPORTS / name for name in ("ib-write-bw.txt", "nccl-crashed.txt", "topo.txt")]
    notes = " ".join(sixnd.plan(**inputs, calibration=files).notes)
    assert "the network is taken as 26% of the usual" in notes  # 94.65 of 90% of 400
    assert "crashed or hung, which is not used" in notes


def test_a_log_that_trains_few_weights_is_a_run_of_adapters(tmp_path):
    def plan(trained):
        count = f"  Number of trainable parameters = {trained:,}\n"
        text = re.sub(r".*(trainable|Trainable).*\n", "", report_text("trainer-console.log"))
        job = TUNE | {"gpus": 8, "seq_len": 1024, "method": "full", "objective": "sft"}
        return sixnd.plan(calibration=[saved(tmp_path, count + text, "run.log")], **job)

    adapters, full = plan(20_971_520), plan(8_030_261_248)
    assert adapters.speed.tokens_per_s_per_gpu != full.speed.tokens_per_s_per_gpu
    assert "all weights trained" not in " ".join((*adapters.notes, *full.notes))
