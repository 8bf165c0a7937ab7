"""`track` against flags and plans. Expected values are worked by hand from the logs."""

from datetime import datetime, timedelta

import pytest
from log_samples import REPORTS, SAMPLES, TIMEOUT, dump, iteration, iterations, saved, text_of

import sixnd
from sixnd.errors import InputError
from sixnd.tracking.tracker import track

DENSE_70B = SAMPLES / "megatron_0.9_srun_dense70b.log"
RESTARTED = SAMPLES / "megatron_0.12_restart_truncated.log"
BRIDGE = SAMPLES / "bridge_2025_mib.log"
SACCT = SAMPLES / "sacct_chain_with_steps.psv"
TWO_RUNS = SAMPLES / "wandb_panel_two_runs.csv"
# 100B tokens at 10,000 tokens/s on each of 64 GPUs, with a goodput of 90%: 2.009 days.
PLAN = {
    "model": "llama-3.1-8b",
    "tokens": "100B",
    "gpus": 64,
    "tokens_per_s_per_gpu": 10_000,
    "goodput": 0.9,
    "spare_nodes": 0,
    "price_per_gpu_hour": 2,
}


def test_mfu_in_each_convention():
    # Llama 3 70B multiplies a token by 69,501,714,432 weights; attention over 8,192 adds
    # 32.2 GFLOPs with the causal mask, and twice that without. The log itself prints 419.7.
    measured = track(DENSE_70B, gpu="h100").measured
    assert measured.mfu == pytest.approx(6 * 69_501_714_432 * 871.74 / 989e12, rel=1e-4)
    assert measured.causal_mfu == pytest.approx(391.605 / 989, rel=1e-4)
    assert measured.full_attention_mfu == pytest.approx(419.7 / 989, rel=1e-3)


def test_fp8_is_held_against_both_peaks():
    measured = track(SAMPLES / "torchtitan_2026_fp8_no_mfu.log").measured
    assert measured.full_attention_mfu == pytest.approx(1238.91 / 2250, rel=1e-3)
    assert measured.mfu_of_precision_peak == pytest.approx(measured.mfu / 2)


def test_what_is_unknown_names_its_flags_and_they_supply_it():
    report = track(BRIDGE)
    assert report.measured.mfu is None
    assert report.missing["tokens_per_s_per_gpu"] == ("--gpus", "--seq-len")
    assert report.missing["mfu"] == ("--gpus", "--seq-len", "--model", "--gpu")
    report = track(BRIDGE, gpus=8, seq_len="8k", model="llama-3.1-8b", gpu="h100")
    assert report.measured.tokens_per_s_per_gpu == pytest.approx(128 * 8192 / 12.7874 / 8)
    assert report.missing == {}


def test_accumulation_and_context_parallelism_do_not_change_the_tokens(tmp_path):
    text = dump(world_size=8, micro_batch_size=2, global_batch_size=64, seq_length=4096)
    log = saved(tmp_path, text + iterations(10, 30, step_s=2, batch=64))
    assert track(log).measured.tokens_per_s == 131_072
    text = dump(context_parallel_size=2, global_batch_size=32, seq_length=16384)
    log = saved(tmp_path, text + iterations(10, 30, step_s=10.28, batch=32))
    assert track(log).measured.tokens_per_s == pytest.approx(51_001, abs=0.5)


def test_time_left_after_a_resume(tmp_path):
    lines = "".join(iteration(step, 6 * (step - 900), 6) for step in range(901, 911))
    report = track(saved(tmp_path, dump(resumed=900) + lines), goodput=1)
    assert report.forecast.days_left * 86400 == pytest.approx(540)
    assert report.forecast.finish == datetime(2026, 3, 1) + timedelta(seconds=600)


def test_time_left_during_a_batch_ramp(tmp_path):
    lines = text_of("megatron_2021_rampup_fp16.log").splitlines(keepends=True)
    at_batch_128 = "".join(lines[: next(n for n, line in enumerate(lines) if " 40/" in line)])
    report = track(saved(tmp_path, at_batch_128))
    samples_left = 12_800_000 - 2560
    assert report.forecast.step_time_days == pytest.approx(samples_left / 128 * 1.5732 / 86400)
    assert any("ramping up to 256" in note for note in report.notes)


def test_the_forecast_keeps_the_goodput_of_a_log_with_restarts():
    report = track(RESTARTED)
    ahead = report.forecast
    assert ahead.days_left == pytest.approx(48_900 * 3.7158 / 0.577436 / 86400, rel=1e-5)
    assert ahead.step_time_days < ahead.days_left_p10 < ahead.days_left < ahead.days_left_p90
    assert ahead.finish_p10 < ahead.finish < ahead.finish_p90
    # 50 min 35 s and 38 min 13 s inside launches; 1 h 53 min 58 s from first to last.
    assert report.measured.mtbf_hours == pytest.approx((3035 + 2293) / 3600)
    assert report.measured.gpu_hours == pytest.approx(64 * 6838 / 3600)


def test_a_short_clean_log_does_not_promise_a_run_without_failures(tmp_path):
    log = saved(
        tmp_path, dump(world_size=4096, global_batch_size=4096) + iterations(10, 50, total=10**5)
    )
    report = track(log)
    assert report.measured.goodput == 1
    assert (report.forecast.goodput_origin, report.forecast.goodput < 0.99) == ("modelled", True)


@pytest.mark.parametrize(("days", "budget", "holds"), [(4, 12_000, True), (3, 10_000, False)])
def test_slip_deadline_and_budget(days, budget, holds):
    standing = track(RESTARTED, plan=PLAN | {"days": days, "budget": budget}).against_plan
    left_days = (100e9 - 2_306_867_200) / (64 * 8818.56) / 0.577436 / 86400
    assert standing.days == pytest.approx(6838 / 86400 + left_days, rel=1e-5)
    assert standing.slip_days == pytest.approx(standing.days - 2.00939, rel=1e-4)
    assert standing.rental_usd == pytest.approx(standing.days * 24 * 64 * 2)
    assert (standing.meets_deadline, standing.meets_budget) == (holds, holds)


def test_a_start_date_counts_the_days_before_the_log():
    standing = track(RESTARTED, plan=PLAN, start="2025-06-01").against_plan
    assert standing.days_so_far == pytest.approx(2 + (34 * 60 + 3) / 86400)


def test_steps_before_the_log_are_counted():
    log = SAMPLES / "torchtitan_0.2.2_all_ranks_resumed.log"
    standing = track(log, days=1, goodput=1).against_plan
    assert standing.days_so_far * 86400 == pytest.approx(400 * 2.53172 + 75.746, rel=1e-4)


def test_flags_come_before_the_log_and_the_log_before_the_plan():
    assert track(RESTARTED, plan=PLAN | {"gpus": 128}).measured.gpus == 64
    report = track(RESTARTED, gpus=128)
    assert report.measured.tokens_per_s_per_gpu == pytest.approx(8818.56 / 2)
    assert "--gpus 128 is used in place of the log's 64." in report.notes


def test_a_plans_defaults_never_stand_in_for_the_runs_sizes():
    report = track(BRIDGE, plan=PLAN)
    assert (report.measured.gpus, report.measured.tokens_per_s) == (64, None)


def test_a_plan_object():
    assert track(RESTARTED, plan=sixnd.plan(**PLAN)) == track(RESTARTED, plan=PLAN)


def test_a_speed_above_the_peak_gives_no_mfu():
    report = track(DENSE_70B, gpu="a100")
    assert (report.measured.mfu, report.predicted) == (None, None)
    assert "above the A100" in report.notes[0]


def test_slurms_account():
    measured = track(SACCT, price_per_gpu_hour="$2").measured
    assert measured.spent_usd == pytest.approx(2 * 9789.12)
    assert measured.mtbf_hours == pytest.approx(9789.12 / 128)
    assert track(SACCT, price_per_gpu_hour=2, budget=10_000).against_plan.meets_budget is False
    assert track(SACCT, price_per_gpu_hour=2, budget=30_000).against_plan.meets_budget is None


def test_slurm_supplies_the_gpus_of_a_log():
    measured = track(BRIDGE, SACCT, seq_len=8192).measured
    assert measured.tokens_per_s_per_gpu == pytest.approx(128 * 8192 / 12.7874 / 128)


def test_waits_between_jobs_slow_the_forecast():
    report = track(DENSE_70B, SACCT)
    assert report.forecast.goodput == pytest.approx(18.7946 / 19.8333 * 0.919818, rel=1e-4)


def test_a_measured_pace_is_not_slowed_to_a_typical_campaigns():
    typical, own = (
        track(DENSE_70B, gpu="h100", plan={"tokens": "15T"} | more).forecast
        for more in ({}, {"campaign_factor": 1})
    )
    assert typical.days_left == pytest.approx(own.days_left)
    assert typical.days_left_p90 > own.days_left_p90


def test_without_a_clock_only_a_long_run_gets_a_campaigns_pace():
    def goodput(tokens):
        log = REPORTS / "gpt-neox.log"
        return track(log, params="1.4B", gpu="a100", tokens=tokens).forecast.goodput

    assert goodput("1T") < 0.9 < 0.97 < goodput("1B")


def test_a_phase_of_a_plan():
    phases = [{"name": "base", "tokens": "90B"}, {"name": "long", "tokens": "10B"}]
    assert track(RESTARTED, plan=PLAN | {"phases": phases}, phase="long").forecast.tokens == 10e9
    with pytest.raises(InputError, match="--phase"):
        track(RESTARTED, plan=PLAN | {"phases": phases})


def test_the_prediction_is_the_planners_for_the_same_configuration():
    report = track(DENSE_70B, gpu="h100")
    predicted, layout = report.predicted, {"tp": 8, "pp": 4, "vp": 5, "cp": 1, "zero": 1}
    planned = sixnd.plan(
        model="llama-3.1-70b",
        gpus=512,
        seq_len=8192,
        global_batch=1024,
        micro_batch=1,
        recompute="none",
        sequence_parallel=True,
        framework="megatron",
        year=2024.84,
        execution="expert",
        **layout,
    )
    assert predicted.tokens_per_s_per_gpu == pytest.approx(
        planned.speed.tokens_per_s_per_gpu, rel=0.01
    )
    assert predicted.assumed == ()
    assert sum(predicted.parts_s.values()) == pytest.approx(18.7946)


def test_needless_recomputation_is_named_and_a_better_layout_offered(tmp_path):
    text = dump(recompute_granularity="full") + iterations(10, 50, step_s=20)
    predicted = track(saved(tmp_path, text), gpu="h200").predicted
    assert predicted.verdict == "slow"
    assert predicted.parts_s["recompute"] > 0.15 * predicted.step_s
    assert predicted.better.layout.recompute != "full"
    assert predicted.better.gain > 0.15


def test_one_run_of_an_export():
    assert track(TWO_RUNS, run="fsdp, compiled").measured.tokens_per_s_per_gpu == 6665.5685
    with pytest.raises(InputError, match="Did you mean fsdp - baseline"):
        track(TWO_RUNS, run="fsdp baseline")


def test_the_command(cli, tmp_path):
    plan = tmp_path / "plan.toml"
    plan.write_text('model = "llama-3.1-8b"\ntokens = "100B"\ngpus = 64\ndays = 1\n')
    log = saved(tmp_path, text_of(RESTARTED.name).rpartition("\n")[0] + f"\n{TIMEOUT}\n")
    shown = " ".join(cli(["track", log, "--plan", plan]).out.split())
    assert "The deadline is missed by" in shown
    assert "an NCCL timeout, first reported by rank 5" in shown
    assert "Is the speed normal?" in shown


def test_the_wrong_command_for_a_file(cli):
    assert "sixnd audit" in cli(["track", SAMPLES / "nvidia-smi_h100_units.csv"]).err
    assert "sixnd track" in cli(["audit", BRIDGE]).err
    assert cli("track").status == cli("audit").status == 2


def test_the_progress_bar_shows_on_a_terminal_only(cli, monkeypatch):
    monkeypatch.setattr("sixnd.cli.reading.SHOWN_FROM_BYTES", 100)
    assert cli(["track", BRIDGE, "--json"]).err == ""
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    outcome = cli(["track", BRIDGE, "--json"])
    assert BRIDGE.name in outcome.err
    assert outcome.json["measured"]["last_step"] == 60


def test_a_rate_alone_names_the_flags_for_its_step_time():
    rate_only = SAMPLES / "wandb_panel_two_runs.csv"
    lacking = track(rate_only, run="fsdp - baseline").missing
    assert lacking["step_time_s"] == ("--gpus", "--seq-len", "--global-batch")
    assert lacking["tokens_per_s"] == ("--gpus",)
    sized = track(rate_only, run="fsdp - baseline", gpus=8, seq_len=8192, global_batch=8)
    assert sized.measured.step_time_s == pytest.approx(8192 / 5764.34, rel=1e-5)
