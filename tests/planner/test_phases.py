import pytest

import sixnd
from sixnd import InputError

PHASES = {
    "gpus": 32,
    "effective_tflops": 100,
    "goodput": 1,
    "price_per_gpu_hour": 2,
    "margin": "20%",
    "phases": [
        {"name": "ablations", "runs": 10, "params": "300M", "tokens": "6B", "gpus": 8},
        {"name": "main", "params": "3B", "tokens": "600B"},
    ],
}
ABLATION_GPU_HOURS, MAIN_GPU_HOURS = 30, 30_000  # 6 N D / 100e12 / 3600


def test_totals_are_the_runs_plus_the_margin():
    result = sixnd.plan(PHASES)
    gpu_hours = 1.2 * (10 * ABLATION_GPU_HOURS + MAIN_GPU_HOURS)
    assert [plan.cluster.gpus for plan in result.phases] == [8, 32]
    assert result.totals.gpu_hours == pytest.approx(gpu_hours)
    assert result.totals.node_hours == pytest.approx(gpu_hours / 8)
    assert result.totals.rental_usd == pytest.approx(2 * gpu_hours)
    assert result.grant[0].hours_per_run == pytest.approx(ABLATION_GPU_HOURS / 8)
    assert "Node-hours" in str(result)


def test_a_deadline_is_for_all_phases_and_sizes_their_cluster():
    result = sixnd.plan(PHASES, gpus="auto", days=10)
    # 200 hours less the ablations' 37.5 leave 162.5 for 30,000 GPU-hours: 185 GPUs.
    assert [plan.cluster.gpus for plan in result.phases] == [8, 192]
    assert result.totals.days <= 10


def test_flags_override_the_shared_inputs_and_not_a_phase_s_own():
    assert [plan.cluster.gpus for plan in sixnd.plan(PHASES, gpus=64).phases] == [8, 64]


def test_passing_a_limit_is_noted():
    result = sixnd.plan(PHASES, days=10, budget=1000)
    assert len(result.notes) == 2
    assert str(result).startswith("One after the other, the phases miss the deadline")


def test_one_phase_by_name_or_number():
    assert (
        sixnd.plan(PHASES, phase="main").work.params
        == sixnd.plan(PHASES, phase="2").work.params
        == 3e9
    )
    with pytest.raises(InputError, match="'ablations', 'main'"):
        sixnd.plan(PHASES, phase="other")


def test_an_error_names_its_phase():
    with pytest.raises(InputError, match=r"phase 'late'.*tokens"):
        sixnd.plan({"params": "1B", "phases": [{"name": "late", "tokns": "1B"}]})


@pytest.mark.parametrize("ending", [".toml", ".json"])
def test_phases_survive_saving(tmp_path, ending):
    result = sixnd.plan(PHASES)
    sixnd.save(result, tmp_path / f"plan{ending}")
    assert sixnd.plan(tmp_path / f"plan{ending}").totals == result.totals


def test_a_flag_overrides_the_phase_that_is_picked():
    assert sixnd.plan(PHASES, phase="main", tokens="1T").work.tokens == 1e12
    assert "keeps its own --tokens" in sixnd.plan(PHASES, tokens="1T").notes[0]


def test_an_unreachable_deadline_gives_the_nearest_phases():
    with pytest.raises(sixnd.NoPlanError, match="in 10 days") as refusal:
        sixnd.plan(PHASES, gpus="auto", days=10, power_mw=0.1)
    assert len(refusal.value.nearest.phases) == 2


def test_a_small_run_on_a_large_shared_cluster_is_pointed_out():
    phases = [{"name": "probe", "params": "100M", "tokens": "1B"}, {"params": "8B", "tokens": "5T"}]
    assert sixnd.plan({"gpus": 512, "phases": phases}).notes[0].startswith("probe reaches only")


def test_repeats_run_side_by_side_on_a_fixed_cluster():
    result = sixnd.plan(PHASES, storage_tb=0)
    hours = 1.2 * (3 * ABLATION_GPU_HOURS / 8 + MAIN_GPU_HOURS / 32)  # ten runs, four at a time
    assert [row.at_once for row in result.grant] == [4, 1]
    assert result.totals.days * 24 == pytest.approx(hours)
    assert result.totals.invoice_usd == pytest.approx(32 * hours * 2)  # the idle GPUs too


def test_a_minimum_term_is_paid_once_for_all_phases():
    totals = sixnd.plan(PHASES, min_term_days=60, storage_tb=0, prepay=0.5, budget=9e4).totals
    assert totals.invoice_usd == 2 * totals.due_at_signing_usd == pytest.approx(32 * 60 * 24 * 2)
    assert totals.margin_usd == pytest.approx(90_000 - 92_160)


def test_the_request_is_in_the_site_s_unit():
    result = sixnd.plan(PHASES, machine="lumi", budget_gpu_hours=20_000)
    billed = 1.2 * (10 * ABLATION_GPU_HOURS + MAIN_GPU_HOURS) / 2  # two devices to a GPU
    assert result.totals.allocation == pytest.approx(billed)
    assert result.totals.hour_budget.margin == pytest.approx(20_000 - billed)
    assert "18,200 GPU-hours" in str(result)
