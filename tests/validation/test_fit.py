from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import sixnd
from sixnd.evidence.replay import RunPredictions, predict_runs
from sixnd.evidence.runs import shipped_runs
from sixnd.step.inputs.constants import shipped_constants
from sixnd.step.predict import describe
from sixnd.units import GIB
from sixnd.validation.held_out import held_out_fits
from sixnd.validation.scores import score
from tools.accuracy import campaigns, figures_by_kind
from tools.fit import fit, weights_of
from tools.scoring import first_ranked_losses, is_tuned_recipe, searched_over_measured

# The first release's table. Runs that are added later, however hard, cannot set off the alarm.
FROZEN = slice(836)


def test_the_model_is_not_broken():
    runs = shipped_runs()[FROZEN]
    predictions = predict_runs(runs, shipped_constants())
    scores = score(runs, predictions)
    assert (scores.timed_runs, scores.memory_runs, scores.oom_runs) == (690, 166, 55)
    assert max(scores.speed_error_median, scores.memory_error_median) < 0.15
    assert min(scores.oom_called_share, scores.ok_called_share) > 0.7
    assert np.median(first_ranked_losses(runs, predictions)) < 0.05
    tuned = [run for run in runs if is_tuned_recipe(run)]
    assert 0.85 < np.median(searched_over_measured(tuned[::12], shipped_constants())) < 1.3


def test_the_documented_figures_are_those_of_this_model():
    page = (Path(__file__).parents[2] / "docs" / "accuracy.md").read_text("utf-8")
    result = sixnd.validate()
    assert campaigns(result.campaigns) in page and figures_by_kind(result) in page, "run `make fit`"


def test_a_publisher_s_constants_come_from_the_others_alone():
    refitted = fit([run for run in shipped_runs() if run.team != "NVIDIA"]).to_dict()
    assert refitted == pytest.approx(held_out_fits()["NVIDIA"].constants.to_dict(), rel=0.05)
    assert refitted != pytest.approx(shipped_constants().to_dict(), rel=0.05)


def test_a_repeat_weighs_less_than_a_new_run():
    first, other = shipped_runs()[:2]
    weights = weights_of([first, first, first, first, other])
    assert weights[0] == pytest.approx(weights[-1] / 2)


def test_many_runs_are_predicted_as_each_alone_and_by_no_name():
    runs = shipped_runs()[::12]
    forecasts = predict_runs(runs, shipped_constants())
    for index, run in enumerate(runs):
        nameless = replace(run.job, architecture=replace(run.job.architecture, name="", family=""))
        alone = describe(nameless, run.layout, shipped_constants())
        assert forecasts.tokens_per_s_per_gpu[index] == pytest.approx(alone.tokens_per_s_per_gpu)
        peak_gib = alone.peak_bytes_by_kind[run.memory_kind] / GIB
        assert forecasts.peak_memory_gib[index] == pytest.approx(peak_gib)


def test_scores_of_a_worked_example():
    run = replace(shipped_runs()[220], tokens_per_s_per_gpu=100.0, peak_memory_gib=None)
    failed = replace(run, outcome="oom", tokens_per_s_per_gpu=None)
    speeds, fits = np.array([110.0, 80.0, 105.0, 1.0]), np.array([True, True, False, False])
    scores = score([run, run, run, failed], RunPredictions(speeds, np.ones(4), fits))
    assert (scores.speed_error_median, scores.speed_error_p90) == pytest.approx((0.10, 0.18))
    assert (scores.oom_called_share, scores.ok_called_share) == pytest.approx((1, 2 / 3))
    assert scores.moe_error_median is scores.memory_error_median is None
