"""Logs as launchers, loggers and pastes leave them."""

import json
import re
from itertools import accumulate

import pytest
from log_samples import XID, iterations, report_text, saved, stamp, text_of

import sixnd
from sixnd.errors import InputError

LOSS = "\n{'loss': 1.4, 'epoch': 0.07}\n"
SUMMARY = (
    "\n{'train_runtime': 900.0, 'train_samples_per_second': 42.667, "
    "'train_steps_per_second': 0.333, 'train_loss': 1.2, 'epoch': 1.0}\n"
)
STARTED = "  Total optimization steps = 300\n"
CRASH = "torch.distributed.elastic.multiprocessing.errors.ChildFailedError: \n"
CANCELLED = (
    "slurmstepd: error: *** JOB 7 ON node01 CANCELLED AT 2026-03-01T00:07:00 DUE TO {} ***\n"
)


@pytest.fixture
def track(tmp_path):
    def tracked(*texts, **inputs):
        files = (saved(tmp_path, text, f"{number}.log") for number, text in enumerate(texts))
        return sixnd.track(*files, **inputs)

    return tracked


def bars(seconds, total=300, after=0, drawn="|# |"):
    return "".join(
        f"\r{100 * step // total:3}%{drawn} {step}/{total} "
        f"[{int(at_s) // 60:02}:{int(at_s) % 60:02}<10:00,  3.00s/it]"
        for step, at_s in enumerate(accumulate(seconds), after + 1)
    )


@pytest.mark.parametrize("escape", ["", "^[", "#033", "\ufffd", "\u241b"])
def test_colour_codes_without_their_escape(track, escape):
    text = text_of("torchtitan_2024_wps_ansi.log")
    assert track(text.replace("\x1b", escape)).measured == track(text).measured


def test_spaces_lost_in_a_paste(track):
    text = report_text("torchtitan-0.4.log")
    assert track(re.sub(" +", " ", text)).measured == track(text).measured


def test_a_bar_in_a_terminal_without_width(track):
    measured = track(bars([3] * 90, drawn="") + LOSS).measured
    assert (measured.last_step, measured.step_time_s) == (90, 3)


@pytest.mark.parametrize("lines", [200, 3000], ids=["one by one", "in stretches"])
def test_frequent_saves_between_short_windows(track, lines):
    seconds = accumulate(2 + 30 * (line % 10 == 0) for line in range(lines))
    entries = (
        {"current_steps": 5 * line, "loss": 1, "epoch": 1, "elapsed_time": stamp(at_s)[11:]}
        for line, at_s in enumerate(seconds, 1)
    )
    assert track("\n".join(map(json.dumps, entries))).measured.step_time_s == pytest.approx(0.4)


def test_generation_every_few_steps_is_step_time(track):
    assert track(bars([30, 1, 1, 1] * 50) + LOSS).measured.step_time_s == pytest.approx(8.25)


def test_steps_that_are_logged_in_bursts(track):
    rows = (f"{step},{1.77e9 + step // 10 * 70 + step % 10 * 0.02}\n" for step in range(1, 200))
    assert track("step,timestamp\n" + "".join(rows)).measured.step_time_s == pytest.approx(7)


def test_the_summary_picks_the_bar_when_the_losses_come_last(track):
    measured = track(bars([3] * 300) + bars([1.5] * 40, total=40) + LOSS + SUMMARY).measured
    assert (measured.last_step, measured.step_time_s, measured.global_batch_size) == (300, 3, 128)


@pytest.mark.parametrize("start", ["", f"{stamp(0)} {STARTED}"], ids=["silent", "announced"])
def test_an_evaluation_with_as_many_batches_as_there_are_steps(track, start):
    before, _, after = bars([3] * 100 + [153] + [3] * 99).partition("\r 33%|# | 101/")
    evaluation = bars([0.5] * 300) + "\n{'eval_runtime': 150.4, 'epoch': 1}\n"
    measured = track(f"{start}{before}{LOSS}{evaluation}\r 33%|# | 101/{after}").measured
    assert (measured.step_time_s, measured.restarts, measured.last_step) == (3, 0, 200)


def test_an_earlier_runs_summary_gives_no_batch(track):
    measured = track(bars([3] * 300) + SUMMARY + bars([5] * 40, total=900) + LOSS).measured
    assert (measured.step_time_s, measured.global_batch_size) == (5, None)


def test_standard_output_and_error_in_two_files(track):
    measured = track(STARTED + LOSS + SUMMARY, bars([2.9] * 300)).measured
    assert (measured.step_time_s, measured.global_batch_size) == (pytest.approx(2.9, 0.01), 128)


@pytest.mark.parametrize("after", [0, 100], ids=["whole", "resumed"])
def test_trls_count_of_tokens(track, after):
    console = bars([4] * 100, after=after) + "\n{'loss': 1, 'num_tokens': 4e6, 'epoch': 1}\n"
    assert track(console, seq_len=2048).measured.tokens_per_s == 10_000
    counts = ((step, step - after * (step > after)) for step in range(10, after + 51, 10))
    history = [{"step": step, "loss": 1, "num_tokens": 4e4 * own} for step, own in counts]
    assert track(json.dumps({"log_history": history})).measured.tokens_per_step == 40_000


def test_few_trainable_parameters_are_adapters(track):
    text = f"{STARTED}  Number of trainable parameters = {{:,}}\n{bars([3] * 90)}"
    inputs = {"model": "llama-3.1-8b", "gpus": 8, "global_batch": 128, "seq_len": 1024}
    lora, full = (track(text.format(count), **inputs) for count in (20_971_520, 8_030_261_248))
    assert lora.measured.effective_tflops == pytest.approx(full.measured.effective_tflops * 4 / 6)
    assert "All weights" not in " ".join((*lora.notes, *full.notes))


def test_unsloth_with_one_model_on_two_gpus(track):
    banner = (
        "   \\\\   /|    NVIDIA A100-SXM4-80GB. Num GPUs = 2. Max memory: 79.151 GB.\n"
        "==((====))==  Unsloth - 2x faster free finetuning | Num GPUs used = 2\n"
        "   \\\\   /|    Num examples = 51,760 | Num Epochs = 1 | Total steps = 300\n"
        "\\        /    Data Parallel GPUs = 1 | Total batch size (2 x 4 x 1) = 8\n"
    )
    measured = track(banner + bars([3] * 90)).measured
    assert (measured.gpus, measured.gpu, measured.global_batch_size) == (2, "a100-sxm-80gb", 8)


@pytest.mark.parametrize(
    ("line", "cause", "failures"),
    [
        (CANCELLED.format("PREEMPTION"), "preemption", 0),
        (CANCELLED.format("JOB REQUEUE"), "preemption", 0),
        (CANCELLED.format("NODE FAILURE, SEE SLURMCTLD LOG FOR DETAILS"), "node_failure", 1),
        (f"RuntimeError: CUDA error: uncorrectable ECC error encountered\n{CRASH}", "gpu_fault", 1),
        (CRASH, "crash", 1),
        (f"{CRASH}{XID}\n", "gpu_fault", 1),
    ],
)
def test_a_restart_that_loses_no_step(track, line, cause, failures):
    report = track(iterations(10, 100) + line + iterations(110, 200, at_s=4000))
    assert (report.measured.restarts, report.measured.failures) == (1, failures)
    assert [ending.cause for ending in report.endings] == [cause]


def test_a_crash_after_the_end_is_no_failure(track):
    done = f"[after training is done] datetime: {stamp(400)}\n"
    assert track(iterations(10, 100) + done + CRASH).measured.failures == 0


def test_an_unknown_program_that_crashed_is_shown_a_csv(track):
    with pytest.raises(InputError, match="as a CSV"):
        track(f"batch 7 took 3 s\n{CRASH}")


def test_hosts_that_lag_without_a_clock(track):
    lines = report_text("maxtext.log").splitlines(keepends=True)
    text = "".join("".join(lines[at : at + 2]) * 2 for at in range(0, len(lines), 2))
    assert track(text).measured == track("".join(lines)).measured


def test_ranks_joined_one_after_the_other(track):
    assert track(iterations(10, 100, at_s=1) + iterations(10, 100)).measured.restarts == 0


def test_a_rate_that_leaves_out_the_accumulation(track):
    report = track(re.sub(r"tok/sec: [\d,]+", "tok/sec: 189,246", report_text("nanochat.log")))
    assert report.measured.tokens_per_s == pytest.approx(1_048_576 / 1.385, rel=0.005)
    assert "printed rate is not used" in " ".join(report.notes)


def test_the_first_olmo(track):
    text = report_text("olmo-core.log")
    first = text.replace("/TPS", "/tokens_per_second").replace("/BPS", "/batches_per_second")
    assert track(first.replace("total tokens", "total_tokens")).measured == track(text).measured


def test_primus_dates_without_hyphens(track):
    text = iterations(10, 900)
    assert track(text.replace("2026-03-01", "20260301")).measured == track(text).measured
