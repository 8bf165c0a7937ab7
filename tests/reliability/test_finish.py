import random
from datetime import date

import numpy as np
import pytest
from site_sheets import sections

HARSH = {"mtbf_hours": 2, "checkpoint_seconds": 300, "restart_seconds": 1800}


def run_event_by_event(stretches, interval_s, rng):
    """Days that one run takes, with every failure drawn."""

    def until_unbroken(span_s, after_failure):
        elapsed = 0.0
        while (failure_s := rng.expovariate(1 / 7200)) < span_s:
            elapsed += failure_s + after_failure()
        return elapsed + span_s

    def restart():
        return until_unbroken(1800, lambda: 0)

    return sum(until_unbroken(interval_s + 300, restart) for _ in range(stretches)) / 86_400


def test_percentiles_match_a_simulation_of_every_event():
    rng = random.Random(1)
    runs = [run_event_by_event(48, 1800, rng) for _ in range(4000)]
    result = sections(training_days=1, checkpoint_interval_seconds=1800, **HARSH)
    found = (result.finish.days_p10, result.finish.days_p50, result.finish.days_p90)
    assert found == pytest.approx(tuple(np.quantile(runs, (0.1, 0.5, 0.9))), rel=0.012)
    assert result.days == pytest.approx(np.mean(runs), rel=0.005)


@pytest.mark.parametrize("gpus", [1, 512, 16_384, 1_000_000])
def test_the_mean_agrees_with_the_formula(gpus):
    result = sections(gpus=gpus, planned_pauses="3%", campaign_factor=0.9)
    assert result.finish.days_mean == pytest.approx(result.days, rel=0.001)


def test_the_range_of_the_speed_becomes_the_range_of_the_days():
    result = sections(goodput=1, speed=(0.8, 1.1), deadline_days=75, confidence=0.9).finish
    found = (result.days_p10, result.days_p50, result.days_p90)
    assert found == pytest.approx((60 / 1.1, 60, 75), rel=0.001)
    assert result.chance_of_deadline == pytest.approx(0.9, abs=0.001)
    assert result.days_at_confidence == pytest.approx(75, rel=0.001)
    assert sum(result.histogram_shares) == pytest.approx(0.99, abs=0.001)


def test_only_the_default_campaign_factor_widens_the_range():
    def width(**given):
        result = sections(**given)
        return (result.finish.days_p90 - result.finish.days_p10) / result.days

    assert width(gpus=1024) == pytest.approx(0.35, abs=0.05)  # paces from 66% to 92%
    assert width(gpus=1024) > width(gpus=8) > 0.01 > width(gpus=1024, campaign_factor=0.9)


def test_the_seed_decides_the_draw():
    first, again, other = (sections(seed=seed, **HARSH).finish for seed in (1, 1, 2))
    assert first == again != other


def test_lost_hours_are_the_gap_between_training_and_calendar_time():
    result = sections(gpus=16_384, planned_pauses="2%")
    assert sum(result.finish.lost_hours.values()) == pytest.approx((result.days - 60) * 24)


def test_dates_count_from_the_start_and_stop_at_the_calendars_end():
    assert sections(goodput=1, start="2027-01-01").finish.date_p50 == date(2027, 3, 2)
    assert sections(gpus=10_000_000, start="2027-01-01").finish.date_p90 is None
