import pytest
from site_sheets import sections

from sixnd.formula import recalculate
from sixnd.hardware.accelerators import accelerators

PRICES = (
    *("price_per_gpu_hour", "gpu_price", "switch_price", "optic_price", "cable_price"),
    *("storage_price", "storage_purchase_price", "colocation_price", "electricity_price"),
)


def test_rent_covers_the_spares_and_storage_stands_apart():
    result = sections(
        50, gpus=1000, spare_nodes=3, goodput=1, price_per_gpu_hour="$2.50", storage_tb=365
    ).cost
    assert result.rental_usd == 1024 * 1200 * 2.5
    assert result.storage_usd == pytest.approx(60_000)
    assert result.total_usd == pytest.approx(3_132_000)


def test_640_servers_with_20_spares():
    result = sections(gpu="b200", gpus=5120, node_price=457_798, spare_nodes=20).cost
    assert result.servers_usd == 302_146_680


def test_capital_and_electricity_of_16000_h100s():
    result = sections(
        54,
        **{"gpus": 16_000, "goodput": 1, "spare_nodes": 0},
        **{"gpu_price": 30_000, "facility_capex_ratio": 1, "electricity_price": 0.083},
        **{"node_overhead": 2, "pue": 1, "power_draw": 1},
    ).cost
    assert (result.servers_usd, result.capex_usd) == (480e6, 960e6)
    assert result.electricity_usd == pytest.approx(2_409_523, abs=1)
    assert result.colocation_usd_per_year is None


@pytest.mark.parametrize(("days", "term"), [(60, 77), (8.1, 11), (0.1, 3 / 24)])
def test_the_term_covers_p90_in_bookable_units(days, term):
    result = sections(days, goodput=1, speed=(0.8, 1.1)).cost
    assert result.reservation_days == pytest.approx(term)
    assert result.reservation_usd >= result.rental_usd_p90 > result.rental_usd


@pytest.mark.parametrize(
    ("gpu", "hyperscaler", "neocloud"),
    [
        ("h100", 1.30, 1.69),
        ("h200", 1.41, 1.74),
        ("b200", 1.95, 2.34),
        ("gb200", 2.21, 2.75),
        ("mi300x", 1.12, 1.40),
        ("mi355x", 1.48, 1.90),
    ],
)
def test_owning_is_near_semianalysis_estimates(gpu, hyperscaler, neocloud):
    hourly = sections(gpu=gpu, gpus=8192).cost.owned_usd_per_gpu_hour
    assert 0.85 * hyperscaler < hourly < 1.2 * neocloud


def test_at_the_break_even_utilisation_buying_costs_what_renting_does():
    even = sections(utilization=sections().cost.break_even_utilization).cost
    assert even.owned_usd == pytest.approx(even.total_usd)


def test_without_resale_the_break_even_repays_the_capital_over_the_service_life():
    level = sections(resale_share=0).cost.break_even_utilization
    assert sections(resale_share=0, utilization=level).cost.break_even_months == pytest.approx(60)


def test_zero_prices_cost_nothing_and_never_break_even():
    result = sections(**dict.fromkeys(PRICES, 0)).cost
    assert result.total_usd == result.capex_usd == result.owned_usd == 0
    assert result.break_even_utilization is result.break_even_months is None


def test_one_gpu_is_billed_as_one():
    result = sections(1, gpus=1, goodput=1).cost
    assert result.rental_usd == pytest.approx(24 * 4.39)
    assert result.servers_usd == 285_000 / 8
    assert "switch_price" not in {price.name for price in result.prices}


def test_default_prices_are_dated_or_marked():
    prices = {price.name: price for price in sections(gpu="b300").cost.prices}
    assert "2026-11-28" in prices["price_per_gpu_hour"].source
    assert not prices["price_per_gpu_hour"].placeholder
    assert prices["gpu_price"].placeholder and prices["storage_price"].placeholder


@pytest.mark.parametrize("gpu", accelerators(), ids=lambda gpu: gpu.id)
def test_every_part_gives_a_plan_and_a_missing_price_is_not_invented(gpu):
    result = sections(gpu=gpu.id).cost
    assert (result.rental_usd is None) == (gpu.rent is None)
    assert (result.capex_usd is None) == (gpu.purchase is None)
    assert "--price-per-gpu-hour" in result.notes[0]


@pytest.mark.parametrize("topology", ["fat-tree", "dragonfly"])
@pytest.mark.parametrize("gpus", [8, 64, 760, 100_000])
def test_a_spreadsheet_follows_a_change_of_size(topology, gpus):
    edited = recalculate(sections(gpus=2048, topology=topology).sheet, {"gpus": gpus})
    planned = sections(gpus=gpus, topology=topology).sheet
    for name in ("spare_nodes", "days", "switches", "racks", "energy_mwh", "owned_usd"):
        assert edited[name] == pytest.approx(planned[name].value), name
