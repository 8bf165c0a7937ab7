import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sixnd.architecture.config import MAX_LAYERS
from sixnd.architecture.conventional import conventional_shape
from sixnd.errors import InputError


def powers_of_ten(low, high):
    return st.floats(low, high).map(lambda exponent: 10**exponent)


@settings(max_examples=300)
@given(powers_of_ten(5, 15))
def test_a_dense_shape_has_the_size_asked_for(params):
    model = conventional_shape(params)
    assert model.params == pytest.approx(params, rel=0.015)
    assert not model.is_moe and len(model.blocks) <= MAX_LAYERS


@settings(max_examples=300)
@given(powers_of_ten(7, 12.5), powers_of_ten(0, 2.3))
def test_a_mixture_has_both_sizes_asked_for(active, sparsity):
    model = conventional_shape(active * sparsity, active)
    assert model.params == pytest.approx(active * sparsity, rel=0.015)
    assert model.active_params == pytest.approx(active, rel=0.015)


@given(powers_of_ten(10, 13), st.sampled_from([1, 4, 18, 32]))
def test_large_shapes_divide_among_eight_gpus(active, sparsity):
    model = conventional_shape(active * sparsity, active)
    block = model.blocks[0]
    assert block.mixer.heads % block.mixer.kv_heads == block.mixer.kv_heads % 8 == 0
    assert len(model.blocks) % 4 == 0
    assert (block.experts.count if block.experts else block.feed_forward.width) % 8 == 0


def test_70b_is_shaped_like_llama():
    model = conventional_shape(70e9)
    block = model.blocks[0]
    shape = (len(model.blocks), model.hidden, block.mixer.heads, block.feed_forward.width)
    assert shape == (80, 8192, 64, 28672)


@pytest.mark.parametrize(
    ("params", "active", "message"),
    [
        (70, None, "from 100k to 1,000T parameters"),
        (1e16, None, "from 100k to 1,000T parameters"),
        (float("nan"), None, "from 100k to 1,000T parameters"),
        (7e9, 8e9, "--active-params 8B is more than --params 7B"),
        (1e15, 1e6, "too sparse"),
    ],
)
def test_impossible_sizes_are_refused(params, active, message):
    with pytest.raises(InputError, match=message):
        conventional_shape(params, active)
