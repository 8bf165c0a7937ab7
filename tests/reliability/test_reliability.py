import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import lambertw
from scipy.stats import poisson
from site_sheets import sections

from sixnd.reliability.spares import chance_whole


def own_figures(mtbf_s, stall_s, restart_s, **more):
    return sections(
        mtbf_hours=mtbf_s / 3600, checkpoint_seconds=stall_s, restart_seconds=restart_s, **more
    ).reliability


@pytest.mark.parametrize(
    ("mtbf_s", "stall_s", "restart_s", "young_s", "exact_s", "goodput"),
    [
        (11_135.08, 60, 600, 1155.95, 1116.30, 0.8526),
        (6490.38, 300, 300, 1973.38, 1778.66, 0.6932),
        (6490.38, 10, 300, 360.29, 353.65, 0.9028),
        (1080, 10, 600, 146.97, 140.38, 0.4992),
    ],
)
def test_three_figures_give_the_exact_formula(
    mtbf_s, stall_s, restart_s, young_s, exact_s, goodput
):
    result = own_figures(mtbf_s, stall_s, restart_s)
    assert result.young_daly_interval_s == pytest.approx(young_s, abs=0.01)
    assert result.checkpoint_interval_s == pytest.approx(exact_s, abs=0.01)
    assert result.goodput == pytest.approx(goodput, abs=5e-5)


@pytest.mark.parametrize("ratio", [1e-7, 1e-4, 0.01, 0.3, 1, 1.99, 2.01, 5, 100])
def test_the_interval_is_the_lambert_optimum(ratio):
    exact_s = 20_000 * (1 + lambertw(-math.exp(-ratio - 1)).real)
    interval_s = own_figures(20_000, 20_000 * ratio, 60).checkpoint_interval_s
    assert interval_s == pytest.approx(exact_s, rel=2e-4)


@pytest.mark.parametrize(("gpus", "hours"), [(16_384, 1.80), (131_072, 0.225)])
def test_metas_projected_time_between_failures(gpus, hours):
    mtbf_hours = sections(gpus=gpus, failure_rate=6.5).reliability.mtbf_hours
    assert mtbf_hours == pytest.approx(hours, rel=0.005)


def test_an_expert_team_reproduces_llama_3():
    result = sections(params="405B", gpus=16_384, execution="expert").reliability
    assert result.mtbf_hours == pytest.approx(54 * 24 / 419, rel=0.001)
    assert result.failure_goodput > 0.9
    assert result.goodput == pytest.approx(0.887, abs=0.03)  # its GPU-hours at its steady speed


def test_a_blocking_save_waits_for_storage_as_blooms_did():
    bloom = {"params": "176B", "checkpoint_bytes_per_param": 13, "storage_gb_s": 57}
    modes = {
        mode: sections(checkpoint_mode=mode, **bloom).reliability
        for mode in ("blocking", "async", "in-memory")
    }
    assert modes["blocking"].checkpoint_write_s == pytest.approx(40, rel=0.01)
    assert modes["blocking"].checkpoint_seconds > 40 > modes["async"].checkpoint_seconds
    assert modes["blocking"].goodput < modes["async"].goodput < modes["in-memory"].goodput


def test_saves_come_no_faster_than_storage_or_steps_allow():
    slow = sections(gpus=16_384, storage_gb_s=0.5).reliability
    assert slow.checkpoint_interval_s == 70e9 * 14 / 0.5e9
    assert sections(gpus=16_384, step_seconds=900).reliability.checkpoint_interval_steps == 1


def test_a_given_interval_is_used_and_is_no_better_than_the_best():
    hourly = own_figures(11_135, 60, 600, checkpoint_interval_seconds="1h")
    assert hourly.checkpoint_interval_s == 3600
    assert hourly.goodput < own_figures(11_135, 60, 600).goodput


def test_pauses_and_a_given_campaign_factor_are_items_of_their_own():
    result = own_figures(11_135.08, 60, 600, planned_pauses="5%", campaign_factor="90%")
    assert result.goodput == pytest.approx(0.8526 * 0.95 * 0.9, abs=1e-4)
    assert result.lost_shares["planned_pauses"] == 0.05


def test_a_pair_of_gpus_is_no_campaign():
    assert sections(gpus=2).reliability.goodput > 0.999


def test_a_given_goodput_replaces_the_model():
    result = sections(goodput=0.8, planned_pauses="5%", mtbf_hours=0.1)
    assert result.reliability.goodput == 0.8
    assert result.finish.days_p10 == result.finish.days_p90 == 75


@given(
    mtbf_hours=st.floats(0.001, 1e7),
    stall_s=st.floats(0, 1e6),
    restart_s=st.floats(0, 1e6),
    pauses=st.floats(0, 0.9),
)
def test_any_figures_give_finite_shares_that_add_up(mtbf_hours, stall_s, restart_s, pauses):
    result = sections(
        mtbf_hours=mtbf_hours,
        checkpoint_seconds=stall_s,
        restart_seconds=restart_s,
        planned_pauses=pauses,
    )
    goodput, lost = result.reliability.goodput, result.reliability.lost_shares.values()
    assert 0 < goodput <= 1
    assert min(lost) >= 0
    assert goodput + sum(lost) == pytest.approx(1, abs=1e-4)
    assert 0 < result.finish.days_p10 <= result.days <= result.finish.days_p90 < math.inf


def test_a_cluster_too_large_to_progress_says_so():
    result = sections(gpus=10_000_000).reliability
    assert 0 < result.goodput < 1e-3
    assert "almost no progress" in result.notes[0]


@pytest.mark.parametrize("confidence", [0.9, 0.99, 0.999])
def test_spares_are_the_poisson_quantile_or_one_more(confidence):
    differences = []
    for nodes in (9, 16, 32, 50, 64, 128, 256, 500, 1024, 2048, 4096, 12_500, 100_000):
        result = sections(gpus=8 * nodes, spare_confidence=confidence)
        exact = poisson.ppf(confidence, nodes * 3.79 / 1000 * 3)
        differences.append(result.spare_nodes - exact)
    assert set(differences) <= {0, 1}


def test_2000_nodes_with_three_day_repairs_have_39_out():
    assert sections(gpus=16_000, failure_rate=6.5).reliability.nodes_in_repair == pytest.approx(39)


@pytest.mark.parametrize(("spares", "mean"), [(0, 0.3), (20, 23.3), (1100, 1050), (10**6, 5)])
def test_the_chance_that_spares_suffice(spares, mean):
    assert chance_whole(spares, mean) == pytest.approx(poisson.cdf(spares, mean), abs=2e-3)


def test_small_jobs_get_no_spares_and_a_given_count_stands():
    assert sections(gpus=1).spare_nodes == sections(gpus=64).spare_nodes == 0
    assert sections(gpus=4096, repair_days=0).spare_nodes == 0
    assert sections(gpus=8, spare_nodes=2).spare_nodes == 2
