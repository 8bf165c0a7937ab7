from typing import get_args

import pytest
from site_sheets import sections

from sixnd.scenario.site import Region
from sixnd.site.grids import GRAMS_PER_KWH


def test_peak_and_energy_of_2048_h100s():
    result = sections(
        94.736, gpus=2048, goodput=1, spare_nodes=0, node_overhead=1.25, pue=1, power_draw=1
    ).power
    assert result.facility_kw == 1792
    assert result.energy_mwh == pytest.approx(4074.42, rel=1e-4)


def test_the_mean_draw_sets_the_energy_and_not_the_peak():
    result = sections(
        100, gpus="100k", goodput=1, spare_nodes=0, node_overhead=2, pue=1, power_draw=0.5
    ).power
    assert (result.facility_kw, result.energy_mwh) == (140_000, 336_000 / 2)


@pytest.mark.parametrize(
    ("gpu", "kw", "within"),
    [("h100", 1.73, 0.02), ("mi300x", 1.79, 0.02), ("b200", 2.17, 0.15), ("gb200", 2.10, 0.21)],
)
def test_defaults_against_semianalysis_all_in_power(gpu, kw, within):
    per_gpu = sections(gpu=gpu, spare_nodes=0).power.facility_kw / 1024
    assert per_gpu == pytest.approx(kw, rel=within)


def test_spares_are_powered():
    bare, spared = (sections(gpus=80, spare_nodes=n).power.facility_kw for n in (0, 1))
    assert spared == pytest.approx(1.1 * bare)


@pytest.mark.parametrize(
    ("given", "racks", "kw", "cooling", "noted"),
    [
        ({"gpu": "b200"}, 72, 28.6, "air", False),
        ({"gpu": "b200", "rack_kw": 60}, 36, 57.2, "rear-door", True),
        ({"gpu": "h100", "rack_kw": 41}, 36, 40.8, "rear-door", True),
        ({"gpu": "gb200"}, 16, 132, "liquid", True),
    ],
)
def test_racks_as_nvidia_builds_them(given, racks, kw, cooling, noted):
    result = sections(gpus=1152, spare_nodes=0, **given).power
    assert (result.racks, result.kw_per_rack, result.cooling) == (racks, pytest.approx(kw), cooling)
    assert any("30 kW" in note for note in result.notes) == noted


@pytest.mark.parametrize(("gpu", "limit"), [("b200", 10), ("gb200", 40)])
def test_a_rack_limit_that_cannot_be_met_is_noted(gpu, limit):
    assert "above the rack limit" in sections(gpu=gpu, rack_kw=limit).power.notes[0]


def test_carbon_follows_the_region():
    assert set(GRAMS_PER_KWH) == set(get_args(Region))
    result = sections(region="France").power
    assert result.carbon_tonnes == pytest.approx(result.energy_mwh * 0.056)
    assert sections(carbon_intensity=0).power.carbon_tonnes == 0


def test_an_unpublished_rating_is_not_invented():
    unknown = sections(gpu="tpu-v5p")
    assert unknown.power.facility_kw is unknown.cost.electricity_usd is None
    assert "--tdp-w" in unknown.power.notes[0]
    assert sections(gpu="tpu-v5p", tdp_w=500, spare_nodes=0).power.gpu_kw == 512
