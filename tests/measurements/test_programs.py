"""Other versions and states of the programs whose logs are in tests/tracking/reports."""

import json
import re
from datetime import timedelta

import pytest
from log_samples import dump, iteration, iterations, report_text, saved, stamp, text_of

import sixnd
from sixnd.architecture.load import load_preset
from sixnd.errors import InputError
from sixnd.measurements.reading import read_measurements


@pytest.fixture
def track(tmp_path):
    return lambda text, **inputs: sixnd.track(saved(tmp_path, text), **inputs)


def notes(report):
    return " ".join(report.notes)


def bar(step, total, at_s, label="", rate=" 2.50it/s"):
    hours, rest = divmod(int(at_s), 3600)
    elapsed = f"{hours}:" * bool(hours) + f"{rest // 60:02}:{rest % 60:02}"
    return f"\r{label}{100 * step // total:3}%|#  | {step}/{total} [{elapsed}<10:00, {rate}]"


def bars(first, last, total, step_s, at_s=0, **options):
    steps = range(first, last + 1)
    return "".join(bar(n, total, at_s + (n - first + 1) * step_s, **options) for n in steps)


LOSS = "\n{'loss': '1.4', 'grad_norm': '1.02', 'epoch': '0.07'}\n"


def test_steps_shorter_than_the_bars_second(track):
    measured = track(bars(1, 400, 9000, 0.37) + LOSS).measured
    assert measured.step_time_s == pytest.approx(0.37, rel=0.01)


def test_the_bar_being_drawn_counts(track):
    assert track(LOSS + bars(1, 30, 900, 4000)).measured.last_step == 30


@pytest.mark.parametrize("loss", [LOSS, ""], ids=["both streams", "standard error alone"])
def test_the_training_bar_among_others(track, loss):
    before = bars(1, 50, 50, 60, label="Map (num_proc=8): ") + bars(1, 20, 20, 1)
    evaluation = bars(1, 28, 30, 2)
    text = before + bars(1, 40, 100, 3) + loss + evaluation + bars(41, 100, 100, 3, at_s=180)
    report = track(text + loss + evaluation + "\n")
    assert (report.measured.last_step, report.measured.restarts) == (100, 0)
    assert report.measured.step_time_s == pytest.approx(3)
    assert ("without a label" in notes(report)) == (not loss)


def test_an_evaluation_every_few_steps_is_not_step_time(track):
    rounds = (bars(n + 1, n + 5, 900, 2, at_s=8 * n) + bars(1, 6, 6, 5) for n in range(0, 60, 5))
    measured = track(LOSS.join(rounds)).measured
    assert measured.step_time_s == pytest.approx(2)


def test_an_unlabelled_bar_never_outvotes_a_known_program(track):
    assert track(bars(1, 300, 300, 1) + "\n" + iterations(10, 40)).measured.step_time_s == 4


def test_a_resumed_trainer(track):
    first = report_text("trainer-console.log")
    start = first[first.index("[INFO") : first.index("1,200\n") + 6].replace("08:30:02", "09:30:02")
    resumed = "  Resuming training from checkpoint with epoch 0 and global step 20\n"
    report = track(first + start + resumed + bar(0, 1200, 0) + bars(21, 60, 1200, 7.45, at_s=9))
    measured = report.measured
    assert (measured.restarts, measured.repeated_steps, measured.last_step) == (1, 20, 60)
    assert (measured.gpus, measured.elapsed_hours) == (8, pytest.approx(1 + 307 / 3600))


def test_the_trainers_summary_without_a_bar(track):
    text = (
        "  Total optimization steps = 500\n"
        "{'eval_loss': 1.2, 'eval_runtime': 250.0, 'epoch': 1.0}\n"
        "{'train_runtime': '1250', 'train_samples_per_second': '12.8', "
        "'train_steps_per_second': '0.4', 'train_loss': '1.3', 'epoch': '1'}\n"
    )
    measured = track(text).measured
    assert (measured.step_time_s, measured.wall_step_time_s) == (2, 2.5)
    assert measured.global_batch_size == 32


def test_adapters_and_counted_tokens_in_the_console(track):
    text = (
        "trainable params: 20,971,520 || all params: 8,051,232,768 || trainable%: 0.2605\n"
        + report_text("trainer-console.log")
        + "{'loss': '1.4', 'epoch': '0.07', 'num_input_tokens_seen': 1600000}\n"
    )
    report = track(text, gpu="a100", seq_len=4096)
    rate = 40_000 / 7.45 / 8
    assert report.measured.tokens_per_s_per_gpu == pytest.approx(rate, rel=0.01)
    assert report.measured.mfu == pytest.approx(4 * 7_504_658_432 * rate / 312e12, rel=0.01)
    assert "shorter than their cut-off" in notes(report)


def test_uncounted_tokens_are_flagged(track):
    assert "several times lower" in notes(track(report_text("trainer-console.log"), seq_len=1024))


def test_only_evaluations_inside_the_runtime_are_taken_out(track):
    history = [
        {"step": 100, "loss": 2.0},
        {"step": 100, "eval_code_runtime": 60, "eval_code_loss": 1},
        {"step": 100, "eval_chat_runtime": 40, "eval_chat_loss": 1},
        {"step": 100, "train_loss": 2.0, "train_runtime": 900},
        {"step": 100, "eval_runtime": 500},
    ]
    assert track(json.dumps({"log_history": history})).measured.step_time_s == 8


def test_a_timed_state_with_an_evaluation_in_every_window(track):
    history = [
        entry
        for n in range(1, 6)
        for entry in (
            {"step": 10 * n, "loss": 2.0, "train_runtime": 130.5 * n - 100},
            {"step": 10 * n, "eval_runtime": 100},
        )
    ]
    measured = track(json.dumps({"log_history": history, "max_steps": 500})).measured
    assert (measured.step_time_s, measured.wall_step_time_s) == pytest.approx((3.05, 13.05))


def factory(step, at_s, **fields):
    entry = {"current_steps": step, "total_steps": 1500, **({"loss": 1.5} | fields)}
    entry |= {"epoch": 0.1, "elapsed_time": str(timedelta(seconds=at_s))}
    return json.dumps({name: value for name, value in entry.items() if value is not None}) + "\n"


def test_llama_factory_past_a_day_with_an_evaluation_at_each_line(track):
    text = "".join(
        factory(10 * n, 86_000 + 150 * n)
        + factory(10 * n, 86_100 + 150 * n, loss=None, eval_loss=1)
        for n in range(1, 8)
    )
    measured = track(text).measured
    assert (measured.step_time_s, measured.evaluation_s, measured.last_step) == (5, 100, 70)


def test_llama_factory_resumed_and_closed(track):
    first = "".join(factory(n, 5 * n, total_tokens=0, throughput="0.00") for n in (100, 200, 300))
    second = "".join(factory(n, 5 * (n - 200), vram_reserved=31.5) for n in range(300, 1500, 100))
    prediction = '{"current_steps": 5, "total_steps": 40, "elapsed_time": "0:00:09"}\n'
    report = track(first + second + factory(1500, 6900, loss=None) + prediction)
    measured = report.measured
    assert (measured.step_time_s, measured.last_step, measured.tokens_seen) == (5, 1500, None)
    assert (measured.restarts, measured.repeated_steps, measured.peak_reserved_gib) == (
        1,
        100,
        31.5,
    )
    assert report.unread_lines == 1


SWIFT = [json.loads(line) for line in report_text("swift/logging.jsonl").splitlines()]


def swift_of_2024(entry):
    step = int(entry["global_step/max_steps"].partition("/")[0])
    kept = {name: entry[name] for name in entry if "loss" in name or "iter/s" in name}
    return json.dumps(kept | {"global_step": step})


@pytest.mark.parametrize(
    "written",
    [
        str,
        swift_of_2024,
        lambda entry: json.dumps(entry).replace("(iter/s)", "(s/it)"),
        lambda entry: json.dumps(entry, separators=(",", ":")),
        lambda entry: json.dumps(entry).replace("global_step/max_steps", "iteration"),
        lambda entry: str({name: str(value) for name, value in entry.items()}),
    ],
    ids=["console", "2024", "4.x", "compact", "Megatron", "console of Transformers 5"],
)
def test_ms_swift(track, written):
    end = json.dumps({"last_model_checkpoint": "/run", "log_history": SWIFT})
    report = track("\n".join([*map(written, SWIFT), end, ""]))
    assert report.measured.step_time_s == pytest.approx(9.6, rel=0.005)
    assert (report.measured.last_step, report.measured.restarts, report.unread_lines) == (375, 0, 0)


@pytest.mark.parametrize(
    "before",
    ["(RayTrainWorker pid=123, ip=10.0.0.1) ", "trainer-1  | ", "41.5s\t7\t", LOSS.strip()],
)
def test_a_bar_after_any_text_but_a_label(track, before):
    loading = bars(1, 900, 900, 1, label=f"{before}Map: ")
    measured = track(loading + bars(1, 40, 500, 3, label=before) + LOSS).measured
    assert (measured.step_time_s, measured.total_steps) == (3, 500)


def test_llama_factory_with_nulls_for_absent_losses(track):
    def line(step, at_s, loss, eval_loss):
        entry = {"current_steps": step, "loss": loss, "eval_loss": eval_loss, "epoch": 0.1}
        return json.dumps(entry | {"elapsed_time": f"0:{at_s // 60:02}:{at_s % 60:02}"}) + "\n"

    lines = (
        line(10 * n, 100 * n - 60, 1.5, None) + line(10 * n, 100 * n, None, 1.2)
        for n in range(1, 9)
    )
    measured = track("".join(lines)).measured
    assert (measured.step_time_s, measured.evaluation_s) == (4, 60)


@pytest.mark.parametrize(
    ("file", "left_out", "figure", "value"),
    [
        ("maxtext.log", r", shape.*", "gpus", 16),
        ("nanochat.log", r"/07200", "step_time_s", 1.385),
        ("olmo-core.log", r",epoch=1,eta=\w+", "step_time_s", 7.12),
        ("nanogpt.log", r", mfu .*", "parameters", 353.55e6),
    ],
)
def test_shorter_lines(track, file, left_out, figure, value):
    measured = track(re.sub(left_out, "", report_text(file))).measured
    assert getattr(measured, figure) == pytest.approx(value, rel=0.01)


def test_deepspeed_with_several_engines(track):
    text = report_text("deepspeed-start.log")
    lines = text.splitlines(keepends=True)
    frozen = "".join(lines[1:8]).replace("...... 2", "...... 3")
    critic = lines[8].replace("14:20:54", "14:22:56")
    file = "".join([*lines[:8], frozen, *lines[8:20], critic, *lines[20:]])
    assert (track(file).measured.restarts, track(file).measured.last_step) == (0, 80)
    assert track(file, model="llama-3.1-8b", gpu="h100", seq_len=512).predicted.layout.zero == 2


def test_timer_and_clock_at_odds(track):
    assert "1.03 s a step, but the log's clock gives 5.2 s. The clock is used" in notes(
        track(report_text("deepspeed-clock.log"))
    )
    # Megatron's timer leaves out only saves and evaluation, which are no step time.
    report = track("".join(iteration(step, 9 * step, 4) for step in range(10, 60, 10)))
    assert (report.measured.step_time_s, report.measured.goodput) == (4, pytest.approx(4 / 9))
    assert "4 s a step, but the log's clock gives 9 s" in notes(report)
    assert "clock" not in notes(track("".join(iteration(n, 3.7 * n, 3.7) for n in range(1, 99))))


def event(key, at_s=None, value=None, **metadata):
    time = {"time_ms": 1_776_240_000_000 + 1000 * at_s} if at_s is not None else {}
    return f"0: :::MLLOG {json.dumps(time | {'key': key, 'value': value, 'metadata': metadata})}\n"


SIZES = event("global_batch_size", 0, 64) + event("max_sequence_length", 0, 2048)


@pytest.mark.parametrize(
    "counts",
    [
        lambda start, stop: [{"samples_count": 640, "step": step} for step in (start, stop, stop)],
        lambda start, stop: [
            {name: step * 64 * 2048}
            for name, step in zip(
                ("first_epoch_num",) * 2 + ("epoch_num",), (start, start, stop), strict=True
            )
        ],
    ],
    ids=["NeMo", "GPT-3"],
)
def test_mlperfs_counts(track, counts):
    text = event("submission_benchmark", 0, "gpt3") + SIZES
    for block in range(3):
        start, stop, evaluation = counts(4000 + 10 * block, 4010 + 10 * block)
        at_s = 100 * block
        text += event("block_start", at_s, **start) + event("block_stop", at_s + 30, **stop)
        text += event("eval_start", at_s + 31, **evaluation) + event("eval_stop", at_s + 99)
    measured = track(text).measured
    assert (measured.step_time_s, measured.last_step, measured.restarts) == (3, 4030, 0)


def test_mlperf_without_times(track):
    report = track(re.sub(r'"time_ms": \d+, ', "", report_text("mllog.txt")))
    assert report.measured.samples_per_s == pytest.approx(17.8, rel=0.01)
    assert "may include evaluation" in notes(report)


def test_current_nanotron(track):
    line = (
        "\x1b[2;3m04/07 13:05:16\x1b[0m [INFO]: iteration: {} / 50000 | consumed_tokens: 4.3B | "
        "time_per_iteration_ms: 805 | tokens_per_sec: 5.21M | tokens_per_sec_per_gpu: 10.2K | "
        "global_batch_size: 4.19M | lm_loss: 2.89 | eta: 3 days, 2:00:00\n"
    )
    measured = track("".join(map(line.format, range(1024, 1030)))).measured
    assert (measured.gpus, measured.tokens_per_step, measured.global_batch_size) == (
        512,
        2**22,
        None,
    )
    assert (measured.step_time_s, measured.tokens_seen) == (0.805, 4.3e9)


def test_maxtext_after_a_batch_ramp(track):
    ramp = "[Rampup Batch Size Phase], completed step: {}, seconds: 1.100, loss: 9.1\n"
    full = "completed step: {}, seconds: 4.600, TFLOP/s/device: 364.270, loss: 9.0\n"
    text = "".join([*map(ramp.format, range(20)), *map(full.format, range(20, 24))])
    assert track(text).measured.step_time_s == 4.6


def test_nanogpt_of_early_2023_with_frequent_evaluation(track):
    text = "".join(
        f"step {n}: train loss 7.1, val loss 7.2\niter {n}: loss 7.5, time 15000.10ms\n"
        if n % 30
        else f"iter {n}: loss 7.5, time 840.00ms\n"
        for n in range(0, 120, 10)
    )
    assert track(text).measured.step_time_s == 0.84


def test_the_gpus_follow_from_the_log(track):
    assert track(report_text("nanochat.log")).measured.gpus == 8
    assert track(report_text("olmo-core.log")).measured.gpus == 32


def test_olmo_core_with_bare_markers_and_no_total(track):
    def with_marker(header):  # metrics are collected late, after later steps' markers
        return (
            f"{header[1]}[step={int(header[2]) + 3}/???,epoch=1]\n{header[1]}[step={header[2]}/???"
        )

    text = re.sub(r"(?m)^(.*)\[step=(\d+)/48000", with_marker, report_text("olmo-core.log"))
    measured = track(text).measured
    assert (measured.last_step, measured.total_steps, measured.restarts) == (570, None, 0)


def test_gpt_neox_with_a_value_that_touches_its_suffix(track):
    text = report_text("gpt-neox.log").replace(
        "pipe_parallel_size .............. 1.", "pipe_parallel_size .............. 0."
    )
    rows = "  pos_emb ......................... rotary......................updated\n"
    rows += "  no_weight_tying ................. True........................updated\n"
    rows += "  save ............................ /a/long/path/to/the/checkpointsupdated\n"
    vocabulary = " > padded vocab (size: 50304) with 0 dummy tokens (new size: 50304)\n"
    text = text.replace("  precision", rows + "  precision").replace(
        " samples/sec: 215", vocabulary + " samples/sec: 215"
    )
    measured = track(text).measured
    assert measured.parameters == 1_414_647_808  # Pythia 1.4B's model card
    assert (measured.program, measured.layout) == ("GPT-NeoX", "tp1 pp1 cp1 dp32")


QWEN3_NEXT = {
    "num_layers": 48,
    "hidden_size": 2048,
    "num_attention_heads": 16,
    "num_query_groups": 2,
    "kv_channels": 256,
    "vocab_size": 151936,
    "qk_layernorm": True,
    "attention_output_gate": True,
    "experimental_attention_variant": "gated_delta_net",
    "linear_attention_freq": 4,
    "num_experts": 512,
    "moe_router_topk": 10,
    "moe_ffn_hidden_size": 512,
    "moe_shared_expert_intermediate_size": 512,
    "moe_shared_expert_gate": True,
}


@pytest.mark.parametrize("frequency", [4, [1, 1, 1, 0] * 12])
def test_megatrons_gated_delta_net(tmp_path, frequency):
    (run,) = read_measurements(
        saved(tmp_path, dump(**QWEN3_NEXT | {"linear_attention_freq": frequency}))
    )
    assert run.architecture.params == load_preset("qwen3-next-80b-a3b").params


def test_megatrons_pattern_with_stages_and_a_predictor(track):
    text = report_text("megatron-hybrid.log").replace(
        "M-M-M-M*-M-M-M-M*-M", "M-M-M-M*-|M-M-M-M*-|M", 1
    )
    text = re.sub(r"(?m)^ > number.*\n", "", text).replace("M*-\n", "M*-/*-\n")
    assert track(text).measured.parameters == 3_126_152_704


@pytest.mark.parametrize("change", [("M-M-M-M*-\n", "K-K-K-K*-\n"), ("..... 12288", "..... 4096")])
def test_layers_that_cannot_be_counted_leave_the_printed_count(track, change):
    report = track(report_text("megatron-hybrid.log").replace(*change), gpu="h100")
    assert (report.measured.parameters, report.measured.mfu) == (3_126_152_704, None)
    assert "cannot count" in notes(report)


def test_megatrons_weight_shards_and_sample_schedule(track):
    start = dump(world_size=None, data_parallel_size=4, gtp_weight_remat_size=2)
    lines = re.sub(r"(samples: +\d+)", r"\1/  2560000 (0.10%)", iterations(10, 30))
    measured = track(start + lines).measured
    assert (measured.gpus, measured.tokens_seen) == (8, 30 * 256 * 8192)


TITAN = report_text("torchtitan-0.4.log")


@pytest.mark.parametrize(
    ("line", "recompute"),
    [
        ("DefaultActivationRematConfig to 32 transformer blocks", "selective"),
        ("FullAC activation checkpointing to the model", "full"),
        ("SelectiveAC activation checkpointing to the model", "selective"),
    ],
)
def test_torchtitans_recomputation(tmp_path, line, recompute):
    text = TITAN.replace("FullActivationRematConfig to 32 transformer blocks", line)
    (run,) = read_measurements(
        saved(tmp_path, text + "Finished staging the checkpoint in 1.20 seconds.\n")
    )
    assert (run.settings["recompute"], run.checkpoint_stall_s) == (recompute, 1.2)


def test_torchtitans_precision(track):
    measured = track(TITAN.replace("NVFP4Linear", "MXFP8Linear with saved input")).measured
    assert measured.mfu_of_precision_peak == pytest.approx(measured.mfu / 2)
    unnamed = track(re.sub(r".*Converted.*\n", "", TITAN))
    assert (unnamed.measured.mfu_of_precision_peak, unnamed.predicted) == (None, None)
    assert "Give --precision" in notes(unnamed)


def test_a_chain_of_jobs_restarts_but_an_array_does_not(track):
    assert track(text_of("sacct_chain_with_steps.psv")).measured.restarts == 5
    array = "".join(f"7_{n}|run|COMPLETED|2026-03-01T00:0{n}:00|01:00:00\n" for n in range(4))
    assert track("JobID|JobName|State|Start|Elapsed\n" + array).measured.restarts == 0


def test_lines_that_are_not_read_are_counted(track):
    changed = iterations(50, 70).replace("(ms)", "(us)")
    report = track(iterations(10, 40) + changed)
    assert (report.unread_lines, report.measured.last_step) == (3, 40)
    assert "3 lines of" in notes(report)
    with pytest.raises(InputError, match=r"3 lines of .* looked like steps of Megatron-LM"):
        track(changed)


def test_an_unknown_log_is_shown_a_csv_that_works(track):
    with pytest.raises(InputError) as error:
        track("epoch 1, batch 20: 3.2 sec\n")
    table = "\n".join(line for line in str(error.value).splitlines() if " " not in line)
    assert track(table).measured.step_time_s == pytest.approx((801.3 - 412.5) / 100)


@pytest.mark.parametrize(
    ("header", "cell"),
    [
        ("Step,Time", lambda step: stamp(2.5 * step)),
        ("step,timestamp", lambda step: 1.76e9 + 2.5 * step),
        ("step,time", lambda step: 2.5 * step),
        ("step,time", lambda step: 2.5),
        ("iteration,step_time_s", lambda step: 2.5),
        ("step,elapsed", lambda step: timedelta(seconds=2.5 * step)),
    ],
)
def test_steps_and_times_as_a_csv(track, header, cell):
    rows = "".join(f"{step},{cell(step)},{1000 * step}\n" for step in range(10, 60, 10))
    measured = track(f"{header},tokens\n{rows}").measured
    assert (measured.step_time_s, measured.tokens_per_s, measured.last_step) == (2.5, 400, 50)


@pytest.mark.parametrize(
    "times", [("03/04/2026 09:30", "03/04/2026 09:40"), (46095.3958, 46095.4004)]
)
def test_dates_that_are_open_to_doubt(track, times):
    with pytest.raises(InputError, match=r"line 2, column 'time'.*Write it like 2026"):
        track("step,time\n100,{}\n200,{}\n".format(*times))


def test_json_lines_rewritten_with_sorted_keys_and_no_last_line_end(track):
    entries = map(json.loads, report_text("factory/trainer_log.jsonl").splitlines())
    reordered = (dict(sorted(entry.items(), reverse=True)) for entry in entries)
    report = track("\n".join(map(json.dumps, reordered)))
    assert (report.measured.last_step, report.measured.tokens_seen) == (320, 13_218_168)
    assert "has no end" not in notes(report)
