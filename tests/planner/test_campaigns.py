import csv
from statistics import median, quantiles

import pytest

from sixnd.reliability import campaign
from tools.campaigns import campaigns, can_be_planned, compare, paces


def named(name):
    return next(row for row in campaigns() if row["name"] == name)


def test_the_shipped_factor_is_what_the_campaigns_show():
    factors = [pace.factor for pace in paces()]
    deciles = quantiles(factors, n=10, method="inclusive")
    assert median(factors) == pytest.approx(campaign.MEDIAN_FACTOR, abs=0.002)
    assert deciles[0] == pytest.approx(campaign.P10_FACTOR, abs=0.01)
    assert deciles[-1] == pytest.approx(campaign.P90_FACTOR, abs=0.03)


def test_a_prediction_never_sees_the_published_hours():
    row = named("Llama 2 7B")
    real, altered = compare(row), compare(row | {"gpu_hours": "1"})
    assert real.p10 < real.predicted == altered.predicted < real.p90
    assert not altered.inside


def test_every_reference_campaign_is_kept(reference):
    with (reference / "evidence/campaigns.csv").open() as file:
        published = list(csv.DictReader(file))
    for ours, theirs in zip(campaigns(), published, strict=True):
        assert ours["tokens"] == theirs["tokens"]
        assert theirs["gpu_hours"] in ("", ours["gpu_hours"])
    assert sum(map(can_be_planned, campaigns())) >= 20
