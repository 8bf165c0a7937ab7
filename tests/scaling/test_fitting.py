from dataclasses import astuple
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

from sixnd.errors import InputError
from sixnd.scaling import fitting
from sixnd.scaling.assessment import assess
from sixnd.scaling.fitting import fit_law
from sixnd.scaling.forms import LossCurve
from sixnd.scaling.laws import find_law, named_law
from sixnd.scaling.regression import log_errors
from sixnd.scaling.runs import read_runs

EXAMPLE = Path(__file__).parents[2] / "examples" / "small-runs.csv"
TRUTH = (1.6, 300.0, 900.0, 0.31, 0.33)
SIZES = (4e7, 1e8, 3e8, 1e9, 3e9)
RATIOS = (5, 15, 40, 120)


def true_loss(params, tokens):
    floor, a, b, alpha, beta = TRUTH
    return floor + a / params**alpha + b / tokens**beta


@pytest.fixture
def runs_file(tmp_path, monkeypatch):
    monkeypatch.setattr(fitting, "RESAMPLES", 30)

    def write(sizes=SIZES, ratios=RATIOS, noise=0.0, extra=""):
        random = np.random.default_rng(1)
        rows = [
            f"{size},{size * ratio},{true_loss(size, size * ratio) * random.lognormal(0, noise)}\n"
            for size in sizes
            for ratio in ratios
        ]
        path = tmp_path / "runs.csv"
        path.write_text("params,tokens,loss\n" + "".join(rows) + extra)
        return path

    return write


def test_it_recovers_known_constants(runs_file):
    fit = fit_law(runs_file())
    assert astuple(fit.constants) == approx(TRUTH, rel=1e-4)
    assert fit.holdout.mean_error < 1e-5
    assert fit.notes == ()


def test_a_diverged_run_is_named_and_does_not_bend_the_law(runs_file):
    fit = fit_law(runs_file(extra="5e8,1e10,4.5\n5e8,2e10,NaN\n"))
    assert astuple(fit.constants) == approx(TRUTH, rel=0.03)
    assert any("line 22 is more than 5%" in note for note in fit.notes)
    assert "Left out line 23: no loss is given." in fit.notes


def test_it_recovers_the_published_fit_and_its_errors(reference):
    points = reference / "facts" / "chinchilla-points.csv"
    fit = fit_law(points)
    assert fit.runs == 240
    published = (1.817236, 477.8417, 2143.8638, 0.347313, 0.367183)
    assert astuple(fit.constants) == approx(published, rel=1e-3)
    errors = np.abs(log_errors(fit.constants, read_runs(points)[0]))
    huber = np.where(errors < 1e-3, errors**2 / 2, 1e-3 * (errors - 0.5e-3))
    assert huber.sum() == approx(0.00101827, rel=1e-5)
    spread = np.std([astuple(sample) for sample in fit.law.samples], axis=0)
    assert spread == approx((0.026, 124.5, 1293, 0.015, 0.021), rel=0.25)


@pytest.mark.parametrize(("name", "error"), [("besiroglu", 0.022), ("hoffmann", 0.030)])
def test_the_published_laws_on_the_chinchilla_points(reference, name, error):
    runs, _ = read_runs(reference / "facts" / "chinchilla-points.csv")
    predicted = list(map(named_law(name).form.loss, runs.params, runs.tokens))
    assert np.sqrt(np.mean((predicted - runs.loss) ** 2)) == approx(error, abs=6e-4)


def test_ranges_are_seeded_joint_and_widen_with_reach(runs_file):
    path = runs_file(noise=0.005)
    fit = fit_law(path)
    assert fit == fit_law(path)
    assert fit.law.samples != fit_law(path, seed=1).law.samples
    a, alpha = np.array([(np.log(sample.A), sample.alpha) for sample in fit.law.samples]).T
    assert np.corrcoef(a, alpha)[0, 1] > 0.95
    widths = [best.params_p90 / best.params_p10 for best in fit.optima]
    assert 1 < widths[0] < widths[-1]


@pytest.mark.parametrize(
    ("design", "warning"),
    [
        ({"ratios": (20,)}, "rise together"),
        ({"sizes": (1e8, 1e9)}, "only 2 model sizes"),
        ({"sizes": (1e8, 1.2e8, 1.5e8, 2e8)}, "span only 2x in params"),
        ({"sizes": (1e8, 3e8, 1e9), "ratios": (10, 40)}, "6 different runs are too few"),
        ({"noise": 0.1}, "misses its own runs"),
        ({"noise": 0.05}, "without the largest runs"),
        ({"noise": 0.05}, "cannot support an extrapolation"),
    ],
)
def test_weak_runs_get_a_warning_that_follows_the_law(runs_file, tmp_path, design, warning):
    fit = fit_law(runs_file(**design))
    fit.save(tmp_path / "law.toml")
    assert warning in " ".join(fit.notes)
    assert warning in " ".join(assess(find_law(tmp_path / "law.toml"), 3e11, 6e12).notes)


def test_a_far_budget_gets_a_warning_even_from_perfect_runs(runs_file):
    [note] = fit_law(runs_file(), flops="6.48e25").notes
    assert "10,000x the highest compute" in note


@pytest.mark.parametrize(
    ("design", "message"),
    [
        ({"sizes": (1e8,)}, "4 different runs, too few"),
        ({"sizes": (), "extra": "1B,2B,\n"}, "0 different runs"),
        ({"sizes": (1e8,), "ratios": range(5, 50, 5)}, "has the same params"),
        ({"extra": "1.3,26B,2.5\n"}, "line 22, column 'params': '1.3' is below"),
        ({"extra": "1B,26B,-2\n"}, "line 22, column 'loss'"),
        ({"extra": "1B,26B,2\n" * 5000}, "limit of 5,000"),
    ],
)
def test_runs_that_give_no_law_are_refused(runs_file, design, message):
    with pytest.raises(InputError, match=message):
        fit_law(runs_file(**design))


def test_a_spreadsheets_runs_and_flops_in_place_of_tokens(tmp_path):
    path = tmp_path / "runs.csv"
    path.write_text("Sweep;;\nVal Loss;FLOPs;Model Size\n2,345;1,56E+20;1,3B\n", "utf-16")
    runs, _ = read_runs(path)
    assert [*runs.params, *runs.tokens, *runs.loss] == approx([1.3e9, 2e10, 2.345])


def test_the_command_saves_a_law_that_reads_back_whole(cli, tmp_path):
    path = tmp_path / "law.toml"
    fit = cli(["scale", "fit", EXAMPLE, "-o", path, "--json"]).json
    law = find_law(path)
    assert law.form == LossCurve(**fit["constants"])
    assert (law.form.E, law.form.alpha, law.form.beta) == approx((1.8, 0.35, 0.37), rel=0.02)
    assert (len(law.samples), law.fitted["params"]) == (200, (40e6, 1.28e9))


def test_the_command_shows_the_law_and_guards_the_runs(cli, runs_file):
    path = runs_file()
    before = path.read_text()
    assert "loss = 1.6 + 300 / params^0.310 + 900 / tokens^0.330" in cli(["scale", "fit", path]).out
    for extra, message in [(["-o", path], "overwrite"), (["--gpus", "8"], "does not use --gpus")]:
        refused = cli(["scale", "fit", path, *extra])
        assert refused.status == 2
        assert message in refused.err
    assert path.read_text() == before
