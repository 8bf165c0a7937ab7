"""Quotes as they are written. The run of the worked examples is 64 H100s for 250 hours."""

import pytest

import sixnd
from sixnd import InputError, NoPlanError, Scenario
from sixnd.formula import recalculate

# 6 x 10e9 x 384e9 FLOPs at 400 TFLOP/s are 16,000 GPU-hours.
RUN = {"params": "10B", "tokens": "384B", "gpus": 64, "effective_tflops": 400, "goodput": 1}
OPEN = {name: RUN[name] for name in RUN if name != "tokens"}


def cents(usd):
    return pytest.approx(usd, abs=0.01)


def test_by_the_week():
    cost = sixnd.plan(
        **RUN,
        machine="1-click-cluster-h100",  # $5.85 from 64 GPUs, by the week, for two at the least
        storage_tb=20,
        storage_price=200 * 730 / 720,  # $0.20 a GiB for 720 h
    ).cost
    assert (cost.billed_days, cost.price_per_gpu_hour) == (14, pytest.approx(5.85))
    assert cost.billed_rent_usd == cents(125_798.40)
    assert cost.invoice_usd == cents(127_665.07)
    assert cost.idle_days * 24 == pytest.approx(336 - 250)


@pytest.mark.parametrize(
    ("gpus", "price", "billed"), [(8, 6.16, 16), (56, 6.16, 56), (256, 5.54, 256)]
)
def test_a_cluster_has_a_least_size_and_gets_cheaper_with_size(gpus, price, billed):
    cost = sixnd.plan(**RUN | {"gpus": gpus}, machine="1-click-cluster-h100", spare_nodes=0).cost
    assert (cost.price_per_gpu_hour, cost.billed_gpus) == (pytest.approx(price), billed)


def test_a_capacity_block():
    terms = {"price_per_gpu_hour": 5.191, "billing_days": 1, "prepay": "100%", "fees": 171}
    cost = sixnd.plan(**RUN, **terms, machine="p5.48xlarge", storage_tb=20, storage_price=23).cost
    assert cost.billed_days == 11
    assert cost.invoice_usd == cost.due_at_signing_usd == cents(88_044.49)


def test_by_the_node_month():
    terms = {"price_per_node_month": "$21,000", "min_term_days": "3mo", "prepay": "20%"}
    plan = sixnd.plan(**RUN, **terms, spare_share="10%", storage_tb=50, storage_price=70)
    assert plan.cluster.spare_nodes == 1
    assert plan.cost.invoice_usd == cents(
        577_500
    )  # before the uptime credit, which is claimed later
    assert plan.cost.due_at_signing_usd == cents(115_500)
    assert plan.cost.total_usd == cents(577_500 * 250 / 2190)
    assert "for an invoice of $57" in str(plan)
    assert "72 GPUs, 8 spare" in str(plan)


def test_spot_with_ten_evictions_of_45_minutes():
    run = {name: RUN[name] for name in RUN if name != "goodput"} | {"machine": "gd-8xh100ib-i128"}
    # An eviction loses half of the hour between saves, and a restart.
    losses = {"checkpoint_interval_seconds": "1h", "checkpoint_seconds": 0, "restart_seconds": 900}
    spot = sixnd.plan(**run, **losses, mtbf_hours=1e7, spot=True, eviction_hours=8 * 25.75)
    assert spot.schedule.days * 24 == pytest.approx(257.5, rel=1e-3)
    assert spot.cost.rental_usd == pytest.approx(40_602.60, rel=1e-3)
    assert sixnd.plan(**run, goodput=1).cost.rental_usd == cents(98_480)


def test_without_terms_the_invoice_is_rent_and_storage():
    cost = sixnd.plan(**RUN, price_per_gpu_hour=2, storage_tb=73, storage_price=100).cost
    assert cost.invoice_usd == cost.total_usd == cents(32_000 + 2_500)


def test_overrunning_the_term_costs_whole_periods():
    plan = sixnd.plan(**RUN, price_per_gpu_hour=2, billing_days="1w", storage_tb=0)
    assert plan.cost.overrun_usd == 0
    late = recalculate(plan.figures, {"days_p90_ratio": 1.4})  # 350 h: a third week
    assert late["overrun_usd"] == cents(64 * 168 * 2)


def test_whole_racks_and_whole_nodes_are_billed():
    racks = sixnd.plan(**RUN | {"gpus": 80}, gpu="gb200", billing_gpus=72)
    assert racks.cost.billed_gpus == 144
    one = sixnd.plan(**RUN | {"gpus": 1}, price_per_node_hour=24)
    assert (one.cost.billed_gpus, one.cost.rental_usd_per_hour) == (8, 24)
    assert "7 unused" in str(one)


def test_a_budget_pays_for_whole_periods_and_the_minimum_term():
    terms = {"price_per_gpu_hour": 2, "billing_days": 7, "min_term_days": 14}
    week_usd = 64 * 168 * 2
    assert sixnd.plan(**OPEN, **terms, budget=3.9 * week_usd).schedule.days == pytest.approx(21)
    assert sixnd.plan(**RUN, **terms, budget=40_000).verdict.margin_usd == 40_000 - 2 * week_usd
    with pytest.raises(NoPlanError, match="shortest time"):
        sixnd.plan(**OPEN, **terms, budget=1.9 * week_usd)


def test_another_currency_is_typed_and_shown_and_the_json_stays_in_dollars(tmp_path):
    euros = {"currency": "eur", "exchange_rate": 1.25, "price_per_gpu_hour": "€2", "budget": "30k"}
    plan = sixnd.plan(**RUN, **euros)
    assert plan.to_dict()["cost"]["rental_usd"] == cents(40_000)
    assert plan.verdict.margin_usd == cents(-2_500)
    assert "€32,000 in rent" in str(plan)
    assert "$" not in str(plan)
    sixnd.save(plan, tmp_path / "plan.toml")
    assert sixnd.plan(tmp_path / "plan.toml").cost == plan.cost


def test_limits_on_prices_are_in_dollars():
    yen = Scenario.of({"currency": "JPY", "exchange_rate": 0.0065, "electricity_price": 20})
    assert yen.electricity_price == pytest.approx(0.13)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"currency": "EUR"}, "needs --exchange-rate"),
        ({"exchange_rate": 1.1}, "needs a --currency"),
        ({"currency": "euros"}, "not a currency's code"),
        ({"currency": "EUR", "exchange_rate": 1.1, "budget": "$1M"}, "is in USD"),
        ({"price_per_gpu_hour": 2, "price_per_node_hour": 16}, "same thing"),
        ({"spare_nodes": 2, "spare_share": "5%"}, "same thing"),
        ({"machine": "p5.48"}, "Did you mean p5.48xlarge"),
        ({"machine": "p5.48xlarge", "spot": True}, "no spot price"),
        ({"tokens_done": "384B"}, "leaves none"),
    ],
)
def test_bad_terms_are_refused(inputs, message):
    with pytest.raises(InputError, match=message):
        sixnd.plan(**RUN, **inputs)


def test_a_run_continues_from_a_checkpoint():
    plan = sixnd.plan(**RUN, tokens_done="288B")
    assert plan.schedule.days * 24 == pytest.approx(250 / 4)
    assert "the last 96B of 384B tokens" in str(plan)
    assert sixnd.plan(**OPEN, days="250h", tokens_done="1T").work.tokens == pytest.approx(1.384e12)
