import subprocess
import sys

import pytest
from pytest import approx

from sixnd.scaling.assessment import assess
from sixnd.scaling.batch import critical_batch_tokens, default_batch_tokens, wasted_tokens
from sixnd.scaling.laws import named_law

LAW = named_law("besiroglu")


@pytest.mark.parametrize(
    ("tokens", "batch"), [(1.7e9, 756 * 512), (1e11, 2.63e6), (1e12, 7.75e6), (15e12, 27.7e6)]
)
def test_zhangs_critical_batch(tokens, batch):
    assert critical_batch_tokens(tokens) == approx(batch, rel=2e-3)


def test_the_default_batch_is_a_power_of_two_that_wastes_nothing():
    assert [default_batch_tokens(70e9, each) for each in (1e8, 1e12, 15e12)] == [
        2**19,
        2**23,
        2**23,
    ]
    assert wasted_tokens(1e5, 2**16) == wasted_tokens(15e12, 2**24) == 0


def test_a_batch_beyond_the_critical_one_is_noted_with_its_waste():
    # Seven times the critical batch needs 2.4 times the fewest tokens, and the critical one 1.2.
    scaling = assess(LAW, 54e9, 1e12, batch_tokens=7 * 7.75e6)
    assert scaling.wasted_tokens == approx(0.5e12, rel=1e-3)
    [note] = scaling.notes
    assert "critical batch of about 7.75M" in note
    assert "500B tokens" in note


def test_the_optimum_costs_nothing_and_gets_no_note():
    scaling = assess(LAW, 72.35e9, 1.327e12, 4e6)
    assert (scaling.loss_penalty, scaling.compute_overhead) == approx((0, 0), abs=1e-6)
    assert scaling.notes == ()


@pytest.mark.parametrize(
    ("params", "tokens", "verdict"), [(8e9, 15e12, "over-trained"), (280e9, 300e9, "under-trained")]
)
def test_an_unbalanced_run_is_named(params, tokens, verdict):
    scaling = assess(LAW, params, tokens)
    assert verdict in scaling.notes[0]
    assert scaling.loss_penalty > 0.01
    # Along the optimum, loss - E falls as C^-(alpha beta / (alpha + beta)).
    excess = (scaling.loss - 1.81686) / (scaling.optimal_loss - 1.81686)
    assert 1 + scaling.compute_overhead == approx(excess ** (1 / 0.34781 + 1 / 0.36585), rel=1e-6)


def test_enough_serving_makes_a_long_run_balanced():
    assert assess(LAW, 70e9, 15e12, inference_tokens=7e13).notes == ()


def test_repeats_are_counted_under_every_law():
    scaling = assess(named_law("llama3"), 100e9, 4e12, unique_tokens=1e12)
    assert (scaling.epochs, scaling.effective_tokens) == approx((4, 3.72e12), rel=2e-3)
    assert scaling.loss is None
    assert "4 epochs" in scaling.notes[0]
    assert "takes no account of --unique-tokens" in scaling.notes[1]


@pytest.mark.parametrize(
    ("params", "tokens", "words"),
    [
        (1e9, 2e10, "within the range of the fitted runs"),
        (32e9, 6.5e11, "9.6x the highest compute and 2x the highest size fitted"),
        (28.5e6, 9e9, "1/2 of the lowest size fitted"),
    ],
)
def test_reach_beyond_the_fitted_runs(params, tokens, words):
    assert str(assess(LAW, params, tokens).reach) == words


def test_assessing_does_not_import_scipy():
    code = "import sys, sixnd.scaling.assessment, sixnd.scaling.laws; print('scipy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
