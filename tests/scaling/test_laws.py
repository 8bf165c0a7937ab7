import math
from itertools import product

import pytest

from sixnd.errors import InputError
from sixnd.scaling.assessment import assess
from sixnd.scaling.forms import Law, LossCurve
from sixnd.scaling.law_file import CONSTANT_LIMITS
from sixnd.scaling.laws import find_law, named_law

CONSTANTS = "E = 1.69\nA = 406.4\nB = 410.7\nalpha = 0.34\nbeta = 0.28\n"


@pytest.fixture
def law_file(tmp_path):
    def write(text):
        (tmp_path / "law.toml").write_text(text)
        return tmp_path / "law.toml"

    return write


def test_names_are_forgiving_and_a_typo_gets_the_nearest():
    assert find_law("Llama-3").name == "llama3"
    with pytest.raises(InputError, match="Did you mean hoffmann"):
        find_law("hofman")
    with pytest.raises(InputError, match=r"cannot read absent\.toml"):
        find_law("absent.toml")


def test_five_constants_make_a_law_but_only_for_find_law(law_file):
    law = find_law(law_file(CONSTANTS))
    assert law.form == LossCurve(1.69, 406.4, 410.7, 0.34, 0.28)
    assert "not known" in str(law.reach(1e9, 2e10))
    with pytest.raises(InputError, match="is not one of"):
        named_law(str(law_file(CONSTANTS)))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("format_version = 2\n", "needs a newer sixnd"),
        ("gpus = 8\n", "has no E or A"),
        (CONSTANTS.replace("0.34", "-0.34"), "alpha must be from"),
        (CONSTANTS.replace("1.69", "nan"), "E must be a number"),
        (CONSTANTS + "sample = []\n", "Did you mean samples"),
        (CONSTANTS + "samples = [[1, 2]]\n", "list of 5 numbers"),
        (CONSTANTS + "fitted.params = 3\n", "list of 2 numbers"),
        (CONSTANTS + "fitted = 3\n", "must be a table"),
    ],
)
def test_a_bad_file_names_its_fault(law_file, text, message):
    with pytest.raises(InputError, match=message) as raised:
        find_law(law_file(text))
    assert raised.value.field == "law"


def test_no_law_within_the_limits_overflows():
    for constants, weighed in product(product(*CONSTANT_LIMITS.values()), [None, 1e9]):
        law = Law("", "", LossCurve(*constants))
        assert math.isfinite(assess(law, 7e10, 1e13, None, weighed, weighed).loss_penalty)
