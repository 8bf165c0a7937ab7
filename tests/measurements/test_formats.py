"""The variants of each format that the samples do not show."""

import json
import random
import re
import statistics
from dataclasses import replace

import pytest
from log_samples import dump, iteration, iterations, nccl, saved, stamp, text_of

from sixnd.architecture.load import load_preset
from sixnd.errors import InputError
from sixnd.measurements.formats.probe import Probe
from sixnd.measurements.reading import read_measurements
from sixnd.measurements.sample import Sample


@pytest.fixture
def read(tmp_path):
    def one(text, name="train.log"):
        (found,) = read_measurements(saved(tmp_path, text, name))
        return found

    return one


def test_the_median_of_a_long_run_in_little_memory():
    rng, sample = random.Random(0), Sample()
    values = [rng.gauss(4 + n / 1e5, 0.1) + (n % 2) for n in range(60_000)]
    for value in values:
        sample.add(value)
    median = sample.median
    rank = sum(value < median for value in values) / len(values)
    assert rank == pytest.approx(0.5, abs=0.003)
    assert sum(map(len, sample._levels)) < len(values) / 8


def test_megatron_in_seconds(read):
    text = text_of("megatron_deepspeed_ms_excerpt.log")
    text = re.sub(r"\(ms\): (\d)(\d+)\.(\d)", r"(s): \1.\2\3", text)
    assert read(text).speed.step_time_s == 5.469


@pytest.mark.parametrize("first", [1, 451])
def test_megatrons_first_iteration_line_and_the_next_are_dropped(read, first):
    lines = [(first, 60), (first + 9, 9.6), (first + 19, 4), (first + 29, 4.2)]
    text = "".join(iteration(step, 4 * step, s, fraction=".250000") for step, s in lines)
    assert read(text).speed.step_time_s == pytest.approx(4.1)


def test_megatrons_checkpoint_stall_from_the_clock(read):
    # 404 s between the lines of steps 500 and 600, less 100 steps of 3.7303 s; and 402 less 371.25
    stall_s = read(text_of("megatron_0.12_restart_truncated.log")).checkpoint_stall_s
    assert stall_s == pytest.approx(statistics.mean([30.97, 30.75]))


def test_megatrons_progress_file(read):
    def line(at_s, event):
        return f"{stamp(at_s)}\tJob ID: 7\t# GPUs: 64\t{event}\n"

    def saved_at(at_s, step):
        rates = "Job throughput: 450.0 TFLOP/s/GPU\tCumulative throughput: 440.0 TFLOP/s/GPU"
        tokens = f"Tokens (in billions): {step * 2**21 / 1e9:.2f}"
        return line(at_s, f"Saved checkpoint\tIteration: {step}\t{rates}\t{tokens}")

    first = [line(0, "Starting job"), saved_at(4000, 1000), saved_at(8000, 2000)]
    run = read("".join([*first, line(9000, "Starting job"), saved_at(13_000, 3000)]))
    assert (run.launches, run.last_step, run.tokens_seen) == (2, 3000, 6.29e9)
    assert run.speed.tokens_per_s_per_gpu == pytest.approx(2**21 / 4 / 64, rel=0.005)
    assert run.goodput == pytest.approx(8 / 9)


DEEPSEEK_V3 = {
    "num_layers": 61,
    "hidden_size": 7168,
    "ffn_hidden_size": 18432,
    "num_attention_heads": 128,
    "vocab_size": 129280,
    "multi_latent_attention": True,
    "q_lora_rank": 1536,
    "kv_lora_rank": 512,
    "qk_head_dim": 128,
    "qk_pos_emb_head_dim": 64,
    "v_head_dim": 128,
    "num_experts": 256,
    "moe_router_topk": 8,
    "moe_ffn_hidden_size": 2048,
    "moe_shared_expert_intermediate_size": 2048,
    "moe_layer_freq": [0] * 3 + [1] * 58,
}
MIXTRAL = {"num_experts": 8, "moe_router_topk": 2, "vocab_size": 32000}
LLAMA_2_7B = {"group_query_attention": False, "ffn_hidden_size": 11008, "vocab_size": 32000}


@pytest.mark.parametrize(
    ("arguments", "preset"),
    [(DEEPSEEK_V3, "deepseek-v3"), (MIXTRAL, "mixtral-8x7b"), (LLAMA_2_7B, "llama-2-7b")],
)
def test_the_shape_in_megatrons_dump(read, arguments, preset):
    found, published = read(dump(**arguments)).architecture, load_preset(preset)
    assert found.params == pytest.approx(published.params, rel=1e-7)
    assert found.flop_params == published.flop_params


def test_a_vocabulary_that_the_dump_lacks(read):
    assert read(dump(vocab_size=None)).architecture is None
    padded = " > padded vocab (size: 50257) with 47 dummy tokens (new size: 50304)\n"
    assert read(dump(vocab_size=None) + padded).architecture.vocab == 50257
    assert read(text_of("megatron_2021_rampup_fp16.log")).architecture.vocab == 50304


def test_megatrons_settings(read):
    settings = read(dump(fp8="hybrid", fp8_recipe="mxfp8", recompute_granularity="full")).settings
    assert (settings["precision"], settings["recompute"], settings["zero"]) == ("mxfp8", "full", 1)


def test_deepspeeds_rows_do_not_replace_megatrons(read):
    rows = "".join(text_of("deepspeed_0.15_running_avg.log").splitlines(keepends=True)[:7])
    steps = text_of("deepspeed_pipeline_engine.log")
    assert read(dump() + rows + iterations(10, 40) + steps).speed.step_time_s == 4
    assert read(dump() + rows + steps).settings["gpus"] == 64


def test_bridges_two_lines_in_either_order_or_apart(read):
    lines = [line for line in text_of("bridge_2025_mib.log").splitlines() if "memory" not in line]
    swapped = [line for pair in zip(lines[1::2], lines[::2], strict=True) for line in pair]
    assert read("\n".join([*swapped, ""])).rates["tflops_per_gpu"] == 527.6
    first_node = read("\n".join([*lines[::2], ""]))
    assert (first_node.speed.step_time_s, first_node.last_step) == (12.79, None)


@pytest.mark.parametrize(("pace", "step_s"), [("41.36s/it", 41.36), (" 2.50it/s", 0.4)])
def test_an_old_nemo_bar(read, pace, step_s):
    bar = "\rEpoch 0:   1%|  | {}/2000 [00:4{}<22:00:00, {}, loss=9.1, global_step=2e+3]"
    run = read("".join(bar.format(step, step, pace) for step in range(1, 5)) + "\n")
    assert (run.speed.step_time_s, run.last_step) == (step_s, 4)


def test_torchtitans_mesh_and_saves(read):
    text = text_of("torchtitan_2024_wps_ansi.log").replace(
        "1-D device mesh with ['dp'], [64]",
        "3-D device mesh with ['pp', 'dp_shard', 'tp'], [4, 8, 8]",
    )
    run = read(
        text + "Finished saving the checkpoint (or staging if async is enabled)in 61.48 seconds.\n"
    )
    assert [run.settings[name] for name in ("gpus", "tp", "pp")] == [256, 8, 4]
    assert run.checkpoint_stall_s == 61.48


def old_deepspeed(rate, *, accumulation=4):
    """A batch of 128 every 2 s."""
    lines = ["[config.py:9:print]   train_batch_size ............. 128"]
    for micro_step in range(10, 170, 10):
        head = f"[{stamp(2 * micro_step / accumulation)},000] [INFO]"
        if micro_step % (10 * accumulation) == 0:
            lines.append(f"{head} [Rank 0] step={micro_step // accumulation}, skipped=0, lr=[1]")
        lines.append(f"{head} 0/{micro_step}, RunningAvgSamplesPerSec=9, CurrSamplesPerSec={rate}")
    return "\n".join([*lines, ""])


@pytest.mark.parametrize("rate", [64, 16], ids=["right", "low by the accumulation"])
def test_old_deepspeed_counts_micro_steps(read, rate):
    run = read(old_deepspeed(rate))
    assert (run.last_step, run.launches, run.speed.samples_per_s) == (40, 1, 64)


def test_a_resumed_trainers_summary_gives_no_speed(read):
    state = json.loads(text_of("hf_trainer_state_finished.json"))
    state["log_history"][-1]["train_loss"] = 0.19  # a sixth of the steps, over all of them
    run = read(json.dumps(state))
    assert (run.speed.step_time_s, run.settings["global_batch"]) == (None, 128)
    assert "resumed" in run.notes[0]


def test_tensorboard_by_samples(read):
    text = "Wall time,Step,Value\n" + "".join(
        f"{1.76e9 + 20 * n},{2560 * n},3\n" for n in (1, 2, 3)
    )
    run = read(text, "run-a-tag-lm loss vs samples.csv")
    assert (run.speed.samples_per_s, run.speed.step_time_s, run.last_step) == (128, None, None)


def test_tensorboards_tag_is_not_taken_from_the_runs_name(read):
    run = read(text_of("tensorboard_loss_sampled.csv"), "run-iteration-time-test-tag-loss.csv")
    assert run.speed.step_time_s == pytest.approx(2.1405, rel=1e-4)


def test_an_export_saved_with_decimal_commas(read):
    text = text_of("wandb_history_hf.csv").replace(",", ";").replace(".", ",")
    assert read(text).speed.step_time_s == pytest.approx(9.5982)


def test_torchtitans_metrics_in_a_history(read):
    rows = "".join(f"{n},{10 * n},{20 * n},5000.5,41.125\n" for n in (1, 2, 3))
    run = read(",_step,_runtime,throughput(tps),mfu(%)\n" + rows)
    assert run.rates == {"tokens_per_s_per_gpu": 5000.5, "mfu": 0.41125, "clock_step_time_s": 2}


def test_a_panel_with_a_chosen_axis(read):
    header = '"train/global_step","a - _step","a - _step__MIN","a - iteration-time"\n'
    run = read(header + '"10","0","0","9"\n"20","1","1","2.5"\n"30","2","2","2.7"')
    assert (run.label, run.last_step, run.speed.step_time_s) == ("a", 30, 2.6)


SACCT = text_of("sacct_chain_with_steps.psv")


@pytest.mark.parametrize(
    "text",
    [
        SACCT.replace("\n", "|\n"),
        SACCT.partition("\n")[2],
        SACCT.replace("|", ";"),
        SACCT.replace("|", ","),
        SACCT.replace("pretrain", "pre|train"),
        SACCT.replace("gres/gpu=128", "gres/gpumem=80000,gres/gpuutil=99"),
        re.sub(r"(?m)^70\d\d\|", "7001|", SACCT),
        re.sub(r"(?m)^70(\d\d)", r"8200_\1", SACCT),
        SACCT + SACCT,
    ],
    ids=["-p", "-n", "semicolons", "commas", "name", "typed", "requeued", "array", "twice"],
)
def test_sacct(read, text):
    account = read(text)
    assert len(account.attempts) == 6
    assert account.hours_of("gpus") == pytest.approx(9789.12, rel=1e-6)


def test_a_site_that_does_not_track_gpus(read):
    account = read(re.sub(r"gres/gpu\S*?=\d+,", "", SACCT))
    assert (account.gpus, account.hours_of("gpus")) == (None, None)


def test_nvidia_smi_without_a_header(read):
    devices = read(text_of("nvidia-smi_h100_units.csv").partition("\n")[2]).devices
    assert (len(devices), devices[3].free_mib, devices[3].used_mib) == (8, 74867, 6213)
    (device,) = read("NVIDIA H200, 143771 MiB\n").devices
    assert (device.name, device.total_mib) == ("NVIDIA H200", 143771)


def test_nvidia_smi_with_other_columns(read):
    text = "name, memory.used [MiB], uuid, memory.total [MiB]\nNVIDIA L4, 7 MiB, GPU-1, 23034 MiB\n"
    assert (read(text).devices[0].total_mib, read(text).devices[0].used_mib) == (23034, 7)


FOUR_NODES = text_of("nccl_all_reduce_2024_four_nodes.txt")


@pytest.mark.parametrize(
    "text",
    [
        re.sub(r"(?m)( 0)$", r"\1  2026-01-02 03:04:05", FOUR_NODES),
        FOUR_NODES.replace("-1    45984", "-1node-a:41:42 [0] NCCL INFO Connected\n    45984"),
        re.sub(r"(\.\d\d      0)", r"\1  1.00  2.00  2.00  0.10", FOUR_NODES).replace(
            "#wrong", "#wrong i_min i_max i_p99 i_cv%"
        ),
    ],
    ids=["dated rows", "split by a message", "statistics"],
)
def test_nccl_rows(read, text):
    assert text != FOUR_NODES
    test = read(text)
    assert (test.collective, test.largest.busbw_gb_s, len(test.points)) == (
        "all_reduce",
        361.93,
        11,
    )


def test_nccl_of_2018(read):
    test = read(
        "#   Rank  0 on dgx device  0 [0x06] Tesla V100-SXM2-32GB\n"
        "#   Rank  1 on dgx device  1 [0x07] Tesla V100-SXM2-32GB\n"
        "# bytes  N  type  op  time  algbw  busbw  res  time  algbw  busbw  res\n"
        "134217728 33554432 float sum 3.196 42.00 42.00 0e+00 3.196 42.00 42.00 0e+00\n"
    )
    assert (test.collective, test.largest.busbw_gb_s, test.latency_us) == ("all_reduce", 42, 3196)


def test_which_collective_it_was(read):
    all_to_all = nccl(300, kind="none")
    assert read(all_to_all).collective == "alltoall"
    assert read(all_to_all.replace("N/A", "0")).collective == "all_gather"
    assert read(all_to_all.replace("none", "sum")).collective == "reduce_scatter"
    assert read("# Collective test starting: sendrecv_perf\n" + all_to_all).collective == "sendrecv"


def test_nccl_in_groups(read):
    text = re.sub(r"Group  0( .* device  (\d))", r"Group  \2\1", nccl(45, nodes=4))
    test = read("# Collective test starting: all_reduce_perf\n" + text)
    assert (test.groups, test.busbw_per_nic_gb_s) == (8, 45)


def test_wrong_values_void_a_test(read):
    assert read(FOUR_NODES.replace("361.93      0", "361.93     12")).largest is None
    assert read(FOUR_NODES.replace("0 OK", "3 FAILED")).largest is None


def test_several_tests_in_one_file(tmp_path):
    text = nccl(480) + nccl(300, kind="none") + text_of("p2p_4x_bridged_pairs.txt")
    first, second, peers = read_measurements(saved(tmp_path, text))
    assert (first.collective, second.collective, peers.gpus) == ("all_reduce", "alltoall", 4)


@pytest.mark.parametrize(
    "preamble",
    [
        "Mon Mar  2\n+----+\n| NVIDIA-SMI 550.54  Driver Version: 550.54 |\n",
        "JOBID PARTITION NAME USER STATE TIME\n7001 gpu run ada RUNNING 0:01\n",
        text_of("nvidia-smi_h100_units.csv"),
        nccl(480),
    ],
    ids=["nvidia-smi", "squeue", "nvidia-smi as CSV", "nccl-tests"],
)
def test_what_a_job_script_prints_first(tmp_path, preamble):
    run, *others = read_measurements(saved(tmp_path, preamble + dump() + iterations(10, 30)))
    assert run.speed.step_time_s == 4
    assert len(others) == ("," in preamble or "busbw" in preamble)


def test_an_old_p2p_test(read):
    text = text_of("p2p_4x_bridged_pairs.txt").replace("(P2P Writes) ", "")
    assert max(read(text).unidirectional_gb_s.values()) == 53.01


PROBE = Probe(
    device="cuda", device_name="L4", memory_bytes=2e10, matmul_tflops={"bf16": 60}, memory_gb_s=230
)


def test_a_probe_file_reads_back(read):
    found = read(PROBE.to_json())
    assert replace(found, files=()) == PROBE


@pytest.mark.parametrize(
    ("change", "message"),
    [({"format_version": 2}, "Upgrade sixnd"), ({"memory_gb_s": "fast"}, "above zero")],
)
def test_a_bad_probe_file(read, change, message):
    with pytest.raises(InputError, match=message):
        read(json.dumps(json.loads(PROBE.to_json()) | change))


def test_megatrons_gpus_without_world_size(read):
    line = "using world size: 48, data-parallel-size: 24, tensor-model-parallel size: 2\n"
    by_product = dump(world_size=None, data_parallel_size=24, tensor_model_parallel_size=2)
    for start in (line, by_product):
        assert read(start + iterations(10, 30)).settings["gpus"] == 48


def test_a_dump_without_a_vocabulary_still_shows_experts(read):
    run = read(dump(vocab_size=None, num_experts=8) + iterations(10, 30))
    assert (run.architecture, run.is_moe) == (None, True)


def test_an_excerpt_of_a_recent_megatron_keeps_its_second_line(read):
    lines = [(100, 9), (110, 4), (120, 4.2)]
    text = "".join(iteration(step, 4 * step, s, fraction=".250000") for step, s in lines)
    assert read(text).speed.step_time_s == pytest.approx(4.1)


def test_the_sequence_length_follows_from_tokens_and_samples(read):
    text = re.sub(r"actual seqlen: +\d+ \|", "", text_of("megatron_deepspeed_ms_excerpt.log"))
    assert "seqlen" not in text
    assert read(text).settings["seq_len"] == 4096


def test_nemos_rounded_counts_are_not_used(read):
    run = read(
        "".join(
            f"Training epoch 0, iteration {n}/99999 | global_step: {n:.4g} | "
            f"train_step_timing in s: 2.5 | consumed_samples: {64 * n:.4g} | TFLOPS_per_GPU: 300\n"
            for n in range(12340, 12344)
        )
    )
    assert (run.last_step, run.steps_logged, run.samples_seen) == (12344, 4, None)
    assert run.rates["tflops_per_gpu"] == 300


def test_a_bar_with_only_its_pace(read):
    bars = (f"\rEpoch 0:  2%|#  | {n}/900 [{n}:00<9:00:00, 60.00s/it]" for n in (20, 21, 22))
    assert read("".join(bars) + "\n").speed.step_time_s == 60


def test_torchtitan_on_one_gpu(read):
    text = text_of("torchtitan_2024_wps_ansi.log").replace("['dp'], [64]", "[], []")
    assert read(text).settings["gpus"] == 1


DEEPSPEED_ROWS = (
    "  gradient_accumulation_steps .. 4\n  train_batch_size ............. 128\n"
    "  world_size ................... 8\n"
)


def deepspeed_step(step, at_s):
    return f"[{stamp(at_s)},000] [INFO] [logging.py:96:log_dist] [Rank 0] step={step}, skipped=0,\n"


def deepspeed_timer(text, at_s):
    return f"[{stamp(at_s)},000] [INFO] [timer.py:259:stop] {text}, MemAllocated=9.41GB\n"


def test_deepspeeds_timer_counts_anew_after_a_resume(read):
    def launch(resumed, at_s):
        return DEEPSPEED_ROWS + "".join(
            deepspeed_step(resumed + n, at_s + 5 * n)
            + deepspeed_timer(
                f"epoch=0/micro_step={4 * n}/global_step={n}, RunningAvgSamplesPerSec=29.0, "
                "CurrSamplesPerSec=32.0",
                at_s + 5 * n,
            )
            for n in (10, 20, 30, 40)
        )

    run = read(launch(0, 0) + launch(30, 900))
    assert (run.launches, run.last_step, run.repeated_steps) == (2, 70, 10)
    assert (run.speed.step_time_s, run.settings["gpus"]) == (4, 8)


@pytest.mark.parametrize("rate", [32.0, 8.0])
def test_an_old_timer_alone_with_its_accumulation(read, rate):
    lines = (deepspeed_timer(f"0/{n}, SamplesPerSec={rate}", n) for n in (100, 200, 300))
    run = read(DEEPSPEED_ROWS + "".join(lines))
    assert (run.last_step, run.speed.step_time_s) == (75, 4)


def test_the_pipeline_engine_beside_other_lines(read):
    run = read(
        "".join(
            deepspeed_step(n, 5 * n)
            + deepspeed_timer(f"0/{4 * n}, RunningAvgSamplesPerSec=8, CurrSamplesPerSec=8", 5 * n)
            + f"steps: {n} loss: 9.9000 iter time (s): 4.000 samples/sec: 32.000\n"
            for n in (10, 20, 30)
        )
    )
    assert (run.speed.step_time_s, run.speed.samples_per_s, run.wall_step_time_s) == (4, 32, 5)


def test_a_summary_that_may_follow_an_early_resume(read):
    history = [{"step": 100, "loss": 2.0}, {"step": 100, "train_loss": 1.8, "train_runtime": 900}]
    run = read(json.dumps({"global_step": 100, "log_history": history}))
    assert run.speed.step_time_s == 9
    assert "10% below" in run.notes[0]


def test_tensorboards_other_axes_are_not_steps(read):
    rows = [(20, 2560), (40, 5120), (60, 7680), (900, 5120), (920, 7680)]
    text = "Wall time,Step,Value\n" + "".join(f"{1.76e9 + s},{x},3\n" for s, x in rows)
    run = read(text, "run-a-tag-lm loss vs samples.csv")
    assert (run.speed.samples_per_s, run.samples_seen, run.launches) == (128, 7680, 2)
    assert read(text, "run-a-tag-lm loss vs tokens.csv").speed.step_time_s is None


@pytest.mark.parametrize(
    ("axis", "origin", "metric", "step_s", "last_step"),
    [
        ("_runtime", 0, "loss", 2, 30),
        ("_timestamp", 1.76e9, "loss", 2, 30),
        ("Relative Time (Process)", 0, "train/loss", None, None),  # _step counts calls there
        ("epoch", 0, "iteration-time", 2.5, 30),
        ("time_metrics/data_loading(s)", 0, "iteration-time", 2.5, 30),
    ],
)
def test_a_panels_axis(read, axis, origin, metric, step_s, last_step):
    header = f'"{axis}","a - _step","a - _step__MIN","a - {metric}"\n'
    run = read(header + "".join(f'"{origin + 2 * n}","{n}","{n}","2.5"\n' for n in (10, 20, 30)))
    assert (run.speed.step_time_s, run.last_step) == (step_s, last_step)


def test_sacct_with_planned_and_jobs_side_by_side(read):
    account = read(
        "JobID::State::Submit::Start::Elapsed::Planned\n"
        + "".join(
            f"{job}::COMPLETED::2026-03-01T00:00:00::2026-03-01T0{hour}:00:00::01:00:00::00:30:00\n"
            for job, hour in (("7_1", 2), ("7_2", 2), ("8", 5))
        )
    )
    assert (account.queue_wait_hours, account.allocated_fraction) == (1.5, 0.5)


def test_nvidia_smi_with_the_name_last(read):
    (device,) = read("143771 MiB, 143000 MiB, NVIDIA H200\n").devices
    assert (device.name, device.total_mib, device.free_mib) == ("NVIDIA H200", 143771, 143000)


def test_a_later_idle_reading_does_not_hide_a_busy_gpu(read):
    node = text_of("nvidia-smi_h100_units.csv")
    both = read(node + node.replace("74867", "81079").replace("6213", "1"))
    assert both.devices[3].used_mib == 6213
    assert "more than once" in both.notes[0]


def test_a_broadcast(read):
    half = "10000 100.00 100.00 0"
    text = (
        f"# size count type redop root time algbw busbw #wrong\n 1000000000 1 float none 0 {half}\n"
    )
    assert read(text).collective == "broadcast"
