"""Execution: what a typical campaign loses, and the record on published ones."""

import csv
from dataclasses import astuple, replace

import pytest

import sixnd
from sixnd.evidence.campaigns import CAMPAIGNS_FILE, shipped_campaigns
from sixnd.reliability.campaign import campaign_model
from sixnd.validation.campaigns import validate_campaigns
from tools.campaigns import fit, outcomes

LARGE = {"model": "llama-3.1-70b", "tokens": "15T", "gpus": 2048}


def width(plan):
    return plan.schedule.days_p90 / plan.schedule.days_p10


@pytest.mark.parametrize("without_team", [None, "Meta"])
def test_the_shipped_figures_are_what_the_campaigns_show(without_team):
    fitted, shipped = astuple(fit(without_team)), astuple(campaign_model(without_team))
    assert sum(fitted, ()) == pytest.approx(sum(shipped, ()), abs=0.002), "run make fit"
    assert fit("Meta") != fit(None) and len(outcomes(False)) > 50


def test_teams_keep_the_published_share_of_their_steady_rate():
    plan = sixnd.plan(model="llama-3.1-8b", tokens="2T", gpus=256, mfu=0.4)
    assert plan.reliability.goodput == pytest.approx(0.82, abs=0.015)


def test_a_prediction_never_sees_the_published_hours():
    real = shipped_campaigns()[0]
    first, second = validate_campaigns([real, replace(real, gpu_hours=1)], True).campaigns
    assert first.predicted.gpu_hours == second.predicted.gpu_hours
    assert not second.predicted.inside_range


def test_every_reference_campaign_is_kept(reference):
    def rows(path):
        with path.open(encoding="utf-8") as file:
            return [row | {"team": ""} for row in csv.DictReader(file)]

    assert rows(CAMPAIGNS_FILE) == rows(reference / "evidence/campaigns/campaigns.csv")


def test_every_sound_campaign_has_a_plan(cli):
    campaigns = cli("validate --json").json["campaigns"]["campaigns"]
    sound = {campaign.id for campaign in shipped_campaigns() if campaign.is_sound}
    assert len(sound) == 80
    assert all(each["predicted"] for each in campaigns if each["id"] in sound)


def test_a_table_of_campaigns_is_scored(cli, tmp_path):
    table = tmp_path / "ours.csv"
    table.write_text("id,model,tokens,gpu,gpus,days\nours,llama-3.1-8b,1T,h100,256,10\n")
    (scored,) = sixnd.validate(table).campaigns.campaigns
    plan = sixnd.plan(model="llama-3.1-8b", tokens="1T", gpu="h100", gpus=256)
    assert scored.gpu_hours == 256 * 10 * 24
    assert scored.predicted.gpu_hours == plan.schedule.gpu_hours
    assert "1 whole campaign" in cli(["validate", table]).out


def test_the_two_causes_stand_apart():
    typical, expert, ideal = (
        sixnd.plan(**LARGE, execution=level) for level in ("typical", "expert", "ideal")
    )
    steady = sixnd.layouts(**LARGE).layouts[0].tokens_per_s_per_gpu
    assert expert.speed.tokens_per_s_per_gpu == ideal.speed.tokens_per_s_per_gpu == steady
    assert typical.speed.tokens_per_s_per_gpu == steady * typical.execution.step_factor < steady
    assert typical.reliability.goodput < expert.reliability.goodput < ideal.reliability.goodput == 1
    assert typical.execution.expert_days == expert.schedule.days
    assert typical.execution.expert_rental_usd == pytest.approx(expert.cost.rental_usd)
    assert "--execution expert" in str(typical) and "--calibration" in str(typical)


def test_a_given_speed_is_not_slowed_and_narrows_the_range():
    predicted = sixnd.plan(**LARGE)
    given = sixnd.plan(**LARGE, mfu=predicted.speed.mfu)
    assert given.execution.step_factor == 1
    assert given.schedule.days == pytest.approx(predicted.schedule.days, rel=1e-3)
    assert width(given) < 1.5 < 2.2 < width(predicted) <= 2.8


def test_the_range_is_skewed_about_the_headline():
    schedule = sixnd.plan(**LARGE).schedule
    assert schedule.days_p50 == pytest.approx(schedule.days, rel=0.01)
    assert schedule.days_p90 / schedule.days > 1.2 * schedule.days / schedule.days_p10


@pytest.mark.parametrize("small", [{"tokens": "10B", "gpus": 8}, {"tokens": "50B", "gpus": 1}])
def test_small_or_short_runs_go_as_planned(small):
    plan = sixnd.plan(model="llama-3.2-1b", **small)
    assert plan.execution.step_factor == plan.reliability.campaign_factor == 1
    assert "Expert" not in str(plan)


def test_ideal_is_the_textbook_sum():
    """6 x 70e9 x 15e12 / (2,048 x 989e12 x 0.38) is 94.7 days; at $2.60 that is $12.1M."""
    plan = sixnd.plan(
        params="70B", tokens="15T", gpus=2048, mfu="38%", price_per_gpu_hour=2.6, execution="ideal"
    )
    assert plan.schedule.days == plan.schedule.days_p90 == pytest.approx(94.7, abs=0.05)
    assert plan.cost.rental_usd == pytest.approx(12.1e6, abs=0.05e6)
    assert plan.cluster.spare_nodes == 0
    assert plan.indicative.hfu > 0.38 and plan.indicative.mean_network_gbps > 0
    assert "Indicative" in str(plan)


def test_deepseek_v3_spends_its_published_time_in_steps():
    """2.664M GPU-hours on 2,048 H800s (arXiv 2412.19437)."""
    inputs = {"model": "deepseek-v3", "tokens": "14.8T", "gpu": "h800", "gpus": 2048}
    inputs |= {"precision": "fp8", "global_batch": 15360, "execution": "expert"}
    plan = sixnd.plan(**inputs)
    assert plan.schedule.training_days == pytest.approx(54.2, rel=0.1)
    assert plan.layout.options["ep_overlap"]
    assert "ep_overlap" not in sixnd.plan(**inputs, ep_overlap=False).layout.options
    pinned = sixnd.plan(**inputs, pin=True)
    assert pinned.scenario.ep_overlap and pinned.schedule.days == plan.schedule.days


def test_a_batch_that_divides_badly_is_named():
    inputs = {"params": "7B", "tokens": "3.5T", "gpus": 432, "framework": "nanotron"}
    assert any(
        "--global-batch 864" in note for note in sixnd.plan(**inputs, global_batch=854).notes
    )
    assert not any("divides" in note for note in sixnd.plan(**inputs, global_batch=864).notes)


def test_the_launch_floor_is_named():
    inputs = {"params": "100M", "tokens": "1B", "gpus": 8, "seq_len": 256, "framework": "fsdp"}
    assert any("launch" in note for note in sixnd.plan(**inputs, micro_batch=1).notes)
    assert not any("launch" in note for note in sixnd.plan(**inputs, micro_batch=128).notes)


def test_a_near_tie_goes_to_the_usual_layout():
    plan = sixnd.plan(model="llama-3.1-70b", tokens="15T", gpus=3072)
    layout = plan.layout
    assert layout.pp in (1, 2, 4, 8, 16) and 80 % (layout.pp * layout.vp) == 0
    assert plan.memory.peak_bytes <= 0.9 * plan.memory.gpu_bytes
    assert 1.01 < layout.fastest.speed_factor < 1 / 0.95 and layout.fastest.name in " ".join(
        str(plan).split()
    )


def test_a_typical_team_is_never_faster_than_an_expert_can_be():
    typical, expert = (
        sixnd.plan(**LARGE, execution=level).speed for level in ("typical", "expert")
    )
    assert typical.mfu_p90 == pytest.approx(expert.mfu_p90) and typical.mfu_p10 < expert.mfu_p10


def test_other_sizes_and_the_expert_are_billed_by_the_same_terms():
    plan = sixnd.plan(**LARGE, price_per_gpu_hour=2, min_term_days=365, show="sizes")
    assert plan.execution.expert_invoice_usd == plan.cost.invoice_usd
    assert all(size.invoice_usd >= size.gpus * 365 * 24 * 2 for size in plan.sizes)
