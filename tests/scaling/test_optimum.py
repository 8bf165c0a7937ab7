"""Expected values are the papers' own, or arithmetic on their printed constants."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from sixnd.scaling.forms import Law, LossCurve
from sixnd.scaling.laws import PUBLISHED_LAWS, named_law
from sixnd.scaling.optimum import cheapest_equal, lifetime_flops, optimal_split, predicted_loss
from sixnd.scaling.repeats import loss_with_repeats, token_returns

BESIROGLU = named_law("besiroglu")
HOFFMANN_ROUNDED = Law("", "", LossCurve(1.69, 406.4, 410.7, 0.34, 0.28))
SARDANA = Law("", "", LossCurve(1.69, 406.4, 410.7, 0.336, 0.283))
MUENNIGHOFF = LossCurve(1.869144, 520.825, 1487.716, 0.3526596, 0.3526596)


def magnitudes(low, high):
    return st.floats(low, high).map(lambda exponent: 10**exponent)


@pytest.mark.parametrize(
    ("law", "params", "tokens", "loss"),
    [
        (HOFFMANN_ROUNDED, 32.19e9, 2.982e12, 1.9307),
        (named_law("hoffmann"), 40.36e9, 2.379e12, 1.9184),
        (BESIROGLU, 72.35e9, 1.327e12, 1.9740),
    ],
)
def test_the_optimum_for_chinchillas_compute(law, params, tokens, loss):
    split = optimal_split(law, 5.76e23)
    assert split == approx((params, tokens), rel=3e-4)
    assert predicted_loss(law, *split) == approx(loss, abs=1e-4)


@pytest.mark.parametrize(
    ("flops", "params"), [(1.21e20, 1e9), (1.23e22, 10e9), (5.76e23, 67e9), (1.27e26, 1e12)]
)
def test_the_default_law_is_near_hoffmanns_first_approach(flops, params):
    assert optimal_split(BESIROGLU, flops)[0] == approx(params, rel=0.16)


def test_llama3_gives_its_papers_extrapolation_and_no_loss():
    law = named_law("llama3")
    assert optimal_split(law, 3.8e25)[1] == approx(16.55e12)
    assert optimal_split(law, 3.8e24)[1] == approx(16.55e12 / 10**0.537)
    assert predicted_loss(law, *optimal_split(law, 3.8e25)) is None


def test_kaplan_gives_a_loss_at_its_optimum_only():
    law = named_law("kaplan")
    params, tokens = optimal_split(law, 1000 * 8.64e19)
    assert predicted_loss(law, params, tokens) == approx((3.1e8 / 1000) ** 0.05)
    assert predicted_loss(law, params / 2, tokens * 2) is None


@pytest.mark.parametrize(
    ("params", "tokens", "loss"), [(6.34e9, 242e9, 2.225644), (8.67e9, 178e9, 2.226963)]
)
def test_muennighoffs_published_losses(params, tokens, loss):
    assert loss_with_repeats(MUENNIGHOFF, params, tokens, 25e9) == approx(loss, abs=2e-6)
    assert MUENNIGHOFF.params_supported_by(25e9) == approx(0.050987 * 25e9, rel=1e-4)


def test_four_epochs_are_worth_93_percent_and_no_number_more_than_16_epochs():
    assert token_returns(1e9).effective(4e9) / 4e9 == approx(0.93, abs=0.005)
    assert token_returns(1e9).effective(1e18) == approx(16.4e9, rel=1e-3)


def test_ample_data_changes_nothing():
    assert optimal_split(BESIROGLU, 1e24, 1e14) == approx(optimal_split(BESIROGLU, 1e24), rel=1e-9)


@pytest.mark.parametrize(
    ("chinchilla", "served", "best", "flops_ratio", "digits"),
    [
        ((34.08e9, 1.810e12), 2e12, (24.18e9, 2.657e12), 0.9522, 5e-4),
        ((30e9, 1.556e12), 1e13, (13.6e9, 2.84 * 1.556e12), 0.72, 7e-3),
    ],
)
def test_sardanas_published_examples(chinchilla, served, best, flops_ratio, digits):
    found = cheapest_equal(SARDANA, *chinchilla, None, served)
    ratio = lifetime_flops(*found, served) / lifetime_flops(*chinchilla, served)
    assert (*found, ratio) == approx((*best, flops_ratio), rel=digits)
    assert optimal_split(SARDANA, 6 * best[0] * best[1], None, served) == approx(best, rel=digits)


@given(magnitudes(17, 27), magnitudes(8, 14))
def test_no_size_on_a_grid_beats_the_optimum_with_limited_data(flops, unique):
    best = predicted_loss(BESIROGLU, *optimal_split(BESIROGLU, flops, unique), unique)
    for params in np.geomspace(1e6, 1e13, 150):
        assert best <= predicted_loss(BESIROGLU, params, flops / 6 / params, unique) + 1e-12


@given(
    st.sampled_from(list(PUBLISHED_LAWS.values())),
    magnitudes(12, 30),
    st.none() | magnitudes(4, 18),
    st.none() | magnitudes(4, 20),
)
def test_the_split_spends_the_budget_and_serving_never_enlarges_it(law, flops, unique, served):
    params, tokens = optimal_split(law, flops, unique, served)
    assert 6 * params * tokens == approx(flops, rel=1e-12)
    assert params <= optimal_split(law, flops, unique)[0] * (1 + 1e-9)
