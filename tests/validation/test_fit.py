from collections import defaultdict
from dataclasses import replace

import numpy as np
import pytest

from sixnd.evidence.replay import RunPredictions, predict_runs
from sixnd.evidence.runs import shipped_runs
from sixnd.step.inputs.constants import shipped_constants
from sixnd.step.predict import describe
from sixnd.units import GIB
from sixnd.validation.folds import SPLITS, configuration, folds_of
from sixnd.validation.held_out import fold_constants, held_out, stored_held_out
from sixnd.validation.scores import (
    first_ranked_losses,
    is_tuned_dense_recipe,
    score,
    searched_over_measured,
)
from tools.fit import fit, weights_of


def test_accuracy_on_runs_that_the_constants_have_not_seen():
    scores = score(shipped_runs(), held_out("five_fold"))
    assert (scores.timed_runs, scores.memory_runs, scores.oom_runs) == (690, 166, 55)
    assert scores.speed_error_median <= 0.07
    assert scores.speed_error_p90 <= 0.22
    assert scores.dense_error_median <= 0.06
    assert scores.moe_error_median <= 0.11
    assert scores.memory_error_median <= 0.06
    assert scores.oom_called_share >= 0.90
    assert scores.ok_called_share >= 0.97


def test_accuracy_on_another_teams_runs():
    assert score(shipped_runs(), held_out("family_out")).speed_error_median <= 0.09


def test_the_layout_ranked_first_is_nearly_the_fastest():
    losses = first_ranked_losses(shipped_runs(), held_out("five_fold"))
    sweeps = [loss for job, loss in losses.items() if job.startswith("aleph")]
    assert len(sweeps) >= 10 and max(sweeps) <= 0.05


def test_the_search_does_not_live_off_the_models_errors():
    tuned = [run for run in shipped_runs() if is_tuned_dense_recipe(run)]
    assert 0.95 <= np.median(searched_over_measured(tuned[::8], shipped_constants())) <= 1.15


@pytest.mark.parametrize("split", SPLITS)
def test_the_stored_predictions_are_those_of_this_model(split):
    """If not, run `make fit`."""
    stored, now = stored_held_out(split), held_out(split)
    np.testing.assert_allclose(stored.tokens_per_s_per_gpu, now.tokens_per_s_per_gpu, rtol=1e-4)
    np.testing.assert_allclose(stored.peak_memory_gib, now.peak_memory_gib, rtol=1e-4)


def test_a_folds_constants_come_from_the_other_folds_alone():
    runs = shipped_runs()
    refitted = fit([run for run in runs if run.family != "bridge"])
    stored, shipped = fold_constants("family_out")["bridge"], shipped_constants()
    assert refitted.to_dict() == pytest.approx(stored.to_dict(), rel=0.02)
    assert refitted.to_dict() != pytest.approx(shipped.to_dict(), rel=0.02)


def test_near_copies_share_a_fold():
    runs, folds = shipped_runs(), defaultdict(set)
    for run, fold in zip(runs, folds_of(runs, "five_fold"), strict=True):
        folds[configuration(run)].add(fold)
    assert {len(each) for each in folds.values()} == {1}
    assert len(set().union(*folds.values())) == 5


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
