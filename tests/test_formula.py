import pytest

from sixnd.formula import Worksheet, ceil, recalculate
from sixnd.units import RATIO


@pytest.fixture
def abc():
    sheet = Worksheet({})
    return sheet, *(
        sheet.enter(name, value, RATIO, name, "given")
        for name, value in zip("abc", (8, 4, 2), strict=True)
    )


def test_brackets_stand_only_where_they_matter(abc):
    _, a, b, c = abc
    formula = (a - (b - c)) / (b * c) + a * b / c
    assert formula.value == 16.75
    assert formula.in_names() == "(a - (b - c)) / (b x c) + a x b / c"
    assert formula.in_values() == "(8 - (4 - 2)) / (4 x 2) + 8 x 4 / 2"
    assert formula.in_spreadsheet(lambda figure: figure.name) == "(a-(b-c))/(b*c)+a*b/c"


def test_rounding_noise_does_not_buy_a_server():
    assert ceil(0.1 * 3 / 0.3 * 35).value == 35


def test_a_change_flows_through(abc):
    sheet, a, b, c = abc
    sheet.derive("e", sheet.derive("d", a / b, RATIO, "d") + c, RATIO, "e")
    assert recalculate(sheet, {"a": 40})["e"] == 12
    assert recalculate(sheet, {"d": 1})["e"] == 3
