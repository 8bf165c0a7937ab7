import pytest
from hypothesis import given
from hypothesis import strategies as st

from sixnd import units
from sixnd.errors import InputError


@pytest.mark.parametrize(
    ("unit", "typed", "value"),
    [
        *(
            (units.COUNT, typed, 7e10)
            for typed in ("70B", "70b", "70 billion", "7e10", " 70 bn", 7e10)
        ),
        (units.COUNT, "15_000B", 15e12),
        (units.COUNT, "1.1B", 1_100_000_000),
        (units.WHOLE, "2,048", 2048),
        (units.WHOLE, "16 384", 16_384),
        (units.WHOLE, "100k", 100_000),
        (units.TOKEN_LENGTH, "128k", 131_072),
        (units.SHARE, "38%", 0.38),
        (units.USD, "$2.60", 2.6),
        (units.USD, "$12M", 12e6),
        (units.DAYS, "8w", 56),
        (units.DAYS, "36h", 1.5),
        (units.SECONDS, "10min", 600),
        (units.BYTES, "80GB", 80e9),
        (units.BYTES, "80GiB", 85_899_345_920),
        (units.MW, "500kW", 0.5),
    ],
)
def test_reads_what_people_type(unit, typed, value):
    assert unit.read(typed) == value


@pytest.mark.parametrize(
    "typed", ["", "nan", "inf", float("nan"), "1e999", "70X", "1.2.3", True, [1], "9" * 999]
)
def test_refuses_what_is_no_number(typed):
    with pytest.raises(InputError):
        units.COUNT.read(typed)


@pytest.mark.parametrize("typed", ["1,5B", "0,380"])
def test_a_decimal_comma_shows_both_readings(typed):
    with pytest.raises(InputError, match=r"decimal mark .* or a separator"):
        units.COUNT.read(typed)


@pytest.mark.parametrize(
    ("unit", "value", "shown"),
    [
        (units.COUNT, 70_553_706_496, "70.6B"),
        (units.COUNT, 999_999_999, "1B"),
        (units.USD, 12_106_860, "$12.1M"),
        (units.USD, 2.6, "$2.60"),
        (units.DAYS, 94.736, "94.7 days"),
        (units.DAYS, 0.25, "6 h"),
        (units.GPU_BYTES, 82e9, "76.4 GiB"),
        (units.KW, 1792, "1.79 MW"),
    ],
)
def test_shows_three_digits(unit, value, shown):
    assert unit.show(value) == shown


ROUND_TRIP = "COUNT SHARE USD DAYS HOURS SECONDS BYTES GPU_BYTES FLOPS KW MW"


@given(st.sampled_from(ROUND_TRIP.split()), st.floats(1, 1e18))
def test_what_is_shown_reads_back(name, value):
    unit = getattr(units, name)
    assert unit.read(unit.show(value)) == pytest.approx(value, rel=6e-3)
