import json
import math
from dataclasses import replace

import numpy as np
import pytest
from log_samples import NAMES, SAMPLES, dump, iterations, nccl, saved, text_of
from user_runs import job, layout, table

import sixnd
from sixnd.architecture.load import load_preset
from sixnd.calibration.load import load_calibration
from sixnd.calibration.ranges import speed_range
from sixnd.errors import InputError
from sixnd.evidence.runs import read_runs
from sixnd.scenario.resolve import JobSpec, changed, spec_of
from sixnd.step.inputs.constants import shipped_constants
from sixnd.step.predict import describe
from tools.scoring import calibration_trial

JOB = job()
TOKENS_PER_GPU = 256 * 8192 / 64  # in a step of the logs below
PLAN = "--model llama-3.1-8b --gpu h100 --gpus 64 --seq-len 8192 --global-batch 256"


def calibrated(*files, plan=JOB, **sizes):
    spec = spec_of(plan) if plan else JobSpec({})
    planned = replace(spec, settings=spec.settings | sizes)
    return load_calibration([str(file) for file in files], None, JOB.machine, planned)


def speed(calibration, planned=JOB, spread=None):
    planned = changed(planned, year=calibration.year) if calibration.year else planned
    spread = spread or layout()
    plain = describe(planned, spread, calibration.constants).tokens_per_s_per_gpu
    return plain * speed_range(planned, spread, calibration).factor


def width(calibration, planned=JOB, spread=None):
    planned = changed(planned, year=calibration.year) if calibration.year else planned
    found = speed_range(planned, spread or layout(), calibration)
    return math.log(found.p90 / found.p10)


NEUTRAL = calibrated()
USUAL = speed(NEUTRAL)


def log_at(folder, share, **changes):
    return saved(
        folder, dump(**changes) + iterations(10, 80, step_s=TOKENS_PER_GPU / USUAL / share)
    )


def test_one_run_predicts_the_rest_of_its_series():
    trial = calibration_trial()
    assert np.median(trial.errors) < 0.75 * np.median(trial.errors_before)
    assert 0.6 <= trial.inside.mean() <= 0.95


@pytest.mark.parametrize("share", [0.5, 0.8, 1.2])
def test_the_measured_run_itself_is_predicted_as_measured(tmp_path, share):
    row = table(tmp_path, {"tokens_per_s_per_gpu": share * USUAL})
    for file in (row, log_at(tmp_path, share)):
        assert speed(calibrated(file)) == pytest.approx(share * USUAL, rel=0.015)
        assert width(calibrated(file)) < 0.4 * width(NEUTRAL)


def test_a_log_is_the_same_job_to_track_and_to_calibration(tmp_path):
    log = log_at(tmp_path, 0.8)
    ratio = sixnd.track(log, gpu="h100").predicted.measured_over_predicted
    assert np.exp(calibrated(log).correction.errors) == pytest.approx([ratio])


def test_it_fades_with_distance(tmp_path):
    own = calibrated(log_at(tmp_path, 0.8))
    plans = [
        (JOB, layout()),
        (JOB, layout(512)),
        (JOB, layout(512, tp=2, global_batch=1024)),
        (job("llama-3.1-70b"), layout(512, tp=8, pp=2)),
        (job("deepseek-v3", "mi355x", framework="torchtitan"), layout(512, ep=64)),
    ]
    plans = [(changed(planned, year=own.year), spread) for planned, spread in plans]
    factors = [speed_range(*plan, own).factor for plan in plans]
    widths = [width(own, *plan) / width(NEUTRAL, *plan) for plan in plans]
    assert factors == sorted(factors) and widths == sorted(widths)
    assert list(np.log(factors[:3]) / own.correction.errors) == pytest.approx(
        [0.99, 0.9, 0.83], abs=0.02
    )
    assert 0.97 < factors[-1] < 1 and 0.97 < widths[-1] < 1
    assert "framework (megatron)" in speed_range(*plans[-1], own).notes[-1]


def test_runs_that_contradict_each_other_settle_less(tmp_path):
    def rows(*shares):
        return calibrated(table(tmp_path, *({"tokens_per_s_per_gpu": s * USUAL} for s in shares)))

    agreeing, differing = rows(0.9, 0.9), rows(0.81, 1.0)
    assert speed(differing) == pytest.approx(speed(agreeing), rel=1e-3)
    assert width(differing) > 2 * width(agreeing)


def test_a_log_at_half_speed_may_be_another_gpu_s(tmp_path):
    assert "another kind of GPU" in calibrated(log_at(tmp_path, 0.45)).notes[0]
    assert "another kind of GPU" not in calibrated(log_at(tmp_path, 0.8)).notes[0]


def test_a_log_that_grows_is_read_again(tmp_path):
    before = speed(calibrated(log_at(tmp_path, 0.9)))
    assert speed(calibrated(log_at(tmp_path, 0.3))) < before / 2


def test_a_bare_log_takes_the_plan_s_sizes_and_says_so(tmp_path):
    log = saved(tmp_path, iterations(10, 80, step_s=TOKENS_PER_GPU / USUAL / 0.8))
    own = calibrated(log, gpus=64)
    assert "--gpus, --seq-len, --model, --gpu" in own.notes[0]
    assert speed(own) < 0.9 * USUAL
    with pytest.raises(InputError, match="does not give --gpus"):
        calibrated(log)
    with pytest.raises(InputError, match="cannot be the run's"):
        calibrated(log, gpus=256)
    with pytest.raises(InputError, match="does not describe its model"):
        calibrated(log, plan=None, gpus=64, seq_len=8192)


def test_a_log_that_the_plan_s_cluster_cannot_have_written_is_refused(tmp_path):
    with pytest.raises(InputError, match="above the peak"):
        calibrated(log_at(tmp_path, 2.4))
    with pytest.raises(InputError, match="more than 4 GPUs"):
        calibrated(log_at(tmp_path, 1, world_size=None, tensor_model_parallel_size=8), gpus=4)


def test_printed_flops_expose_a_plan_that_is_not_the_run():
    with pytest.raises(InputError, match="TFLOP/s per GPU, but with the plan's"):
        calibrated(SAMPLES / "bridge_2026_decimal_gb.log", plan=job("llama-3.1-70b"), gpus=512)


def test_a_log_of_another_shape_is_not_taken_for_the_plan_s_model(tmp_path):
    plan = calibrated(log_at(tmp_path, 1, vocab_size=None, num_layers=12))
    assert "the logged layers and the plan's vocabulary" in " ".join(plan.notes)
    with pytest.raises(InputError, match="not the plan's"):  # the vocabulary would decide its speed
        calibrated(log_at(tmp_path, 1, vocab_size=None, num_layers=4))


def long_log(folder, launches):
    """Launches of 2,000 steps of 15 s. Each restart takes 3,000 s, and loses no step."""
    parts = [
        dump(33_000 * n, resumed=2000 * n or None)
        + iterations(2000 * n + 10, 2000 * (n + 1), 33_000 * n, 15.0, total=10**5)
        for n in range(launches)
    ]
    return saved(folder, "".join(parts))


def test_speed_times_goodput_is_the_progress_on_the_clock(tmp_path, cli):
    log = long_log(tmp_path, 4)
    own = calibrated(log)
    on_the_clock = TOKENS_PER_GPU * 7990 / (7990 * 15 + 3 * 3000)
    assert speed(own) * own.goodput == pytest.approx(on_the_clock, rel=0.02)
    assert own.goodput_on(16) > own.goodput_on(64) == pytest.approx(own.goodput)
    assert own.goodput_on(4096) is None
    plan = cli(f"plan {PLAN} --calibration {log} --json").json
    assert plan["reliability"]["goodput"] == pytest.approx(own.goodput)


def test_a_short_log_says_nothing_of_goodput(tmp_path):
    assert calibrated(long_log(tmp_path, 2)).goodput is None


@pytest.mark.parametrize(
    ("text", "constant", "ratio"),
    [
        (nccl(470), "scaleup_share", 1),  # in-switch reduction does not speed up the rest
        (nccl(0.76 * 450 / 2), "scaleup_share", 0.5),
        (nccl(365, nodes=4), "nic_share", 1),
        (nccl(480, nodes=2), "nic_share", 1),  # two nodes overstate the network
        (nccl(90, nodes=4), "nic_share", 0.25),
        (nccl(22.5 * 31 / 24, nodes=4, kind="none"), "nic_share", 0.5),
        (nccl(90, nodes=4, largest=2**25), "nic_share", 1),
        (nccl(90, nodes=4, gpu="NVIDIA A100-SXM4-80GB"), "nic_share", 1),
        (nccl(90, nodes=4).replace("0 OK", "3 FAILED"), "nic_share", 1),
        (
            text_of("p2p_4x_bridged_pairs.txt").replace("GeForce RTX 3090", "H100 80GB HBM3"),
            "scaleup_share",
            11.27 / (0.8 * 450),
        ),
    ],
    ids=range(10),
)
def test_a_link_is_scaled_by_its_health(tmp_path, text, constant, ratio):
    own = calibrated(saved(tmp_path, text))
    usual = getattr(shipped_constants(), constant)
    assert getattr(own.constants, constant) == pytest.approx(ratio * usual, rel=0.01)
    assert (speed(own) < USUAL) == (ratio < 1)
    assert own.machine == JOB.machine and len(own.notes) == 1


def test_a_slow_link_counts_once_beside_a_log(tmp_path):
    network = saved(tmp_path, nccl(10, nodes=4), "nccl.txt")
    assert speed(calibrated(network)) < 0.95 * USUAL
    both = calibrated(network, log_at(tmp_path, 0.7))
    assert speed(both) == pytest.approx(0.7 * USUAL, rel=0.015)


def test_nvidia_smi_sets_the_memory(tmp_path):
    text = text_of("nvidia-smi_h100_units.csv").replace("81559", "90000")
    assert calibrated(saved(tmp_path, text)).machine.memory_bytes == pytest.approx(90000 * 2**20)


def test_a_probe_moves_the_kernels(tmp_path):
    def probed(tflops=750, gb_s=3000, device="cuda"):
        figures = {"kind": "sixnd probe", "device": device, "device_name": "NVIDIA H100 80GB HBM3"}
        figures |= {"matmul_tflops": {"bf16": tflops}, "memory_gb_s": gb_s}
        name = f"{device}-{tflops}-{gb_s}.json"
        return speed(calibrated(saved(tmp_path, json.dumps(figures), name)))

    assert probed() == pytest.approx(USUAL, rel=0.1)
    assert probed(tflops=375) < 0.7 * probed()
    assert probed(gb_s=1000) < 0.95 * probed()
    assert probed(tflops=1, device="cpu") == USUAL


@pytest.mark.parametrize("name", NAMES)
def test_every_format_is_used_or_gets_a_message_that_names_it(name):
    try:
        said = " ".join(calibrated(SAMPLES / name, gpus=64, global_batch=256).notes)
    except InputError as error:
        said = str(error)
    assert name in said


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("\0\1\2" * 50, "not a text file"),
        ("a shopping list\n", "holds no measurement"),
        ("model,gpu,gpus,seq_len,global_batch\nllama-3.1-8b,h100,8,8192,8\n", "no row with a"),
        ("model,gpu,gpus,seq_len\nllama-3.1-8b,h100,8,8192\n", "no column named global_batch"),
        (
            "model,gpu,gpus,seq_len,global_batch,tokens_per_s_per_gpu\n"
            "llama-3.1-8b,h100,8,8192,8,80000\n",
            "whole cluster",
        ),
    ],
    ids=range(6),
)
def test_a_useless_file_is_refused(tmp_path, cli, text, message):
    outcome = cli(f"plan {PLAN} --calibration {saved(tmp_path, text)}")
    assert outcome.status == 2 and message in outcome.err


@pytest.mark.parametrize(
    ("command", "speed_in"),
    [
        ("plan", lambda result: result["speed"]),
        ("layouts", lambda result: result["layouts"][0]),
        ("sweep --vary tokens=1T,2T", lambda result: result["plans"][1]["speed"]),
    ],
    ids=["plan", "layouts", "sweep"],
)
def test_each_command_takes_it(tmp_path, cli, command, speed_in):
    before, after = (
        speed_in(cli(f"{command} {PLAN} {more} --json").json)["tokens_per_s_per_gpu"]
        for more in ("", f"--calibration {log_at(tmp_path, 0.7)}")
    )
    assert 0.7 < after / before < 0.85


def test_a_name_in_a_table_means_the_preset(tmp_path):
    table = tmp_path / "runs.csv"
    table.write_text(
        "model,gpu,gpus,seq_len,global_batch,tokens_per_s_per_gpu,micro_btach\n"
        "mistral-7b,h100,8,4096,64,9000,2\n"
    )
    (run,) = read_runs(table)
    assert run.job.architecture == load_preset("mistral-7b")
    for notes in (
        sixnd.plan(model="mistral-7b", tokens="1B", gpus=8, calibration=str(table)).notes,
        sixnd.validate(table).notes,
    ):
        assert any("'micro_btach'" in note and "mean micro_batch?" in note for note in notes)
