"""Amounts that are typed in another currency. Past this point, all are dollars."""

from collections.abc import Mapping
from typing import Any

from sixnd.errors import InputError, InvalidValueError, quoted
from sixnd.messages import Message
from sixnd.scenario.fields import Input, Number
from sixnd.units import CURRENCY_SIGNS, DOLLAR, USD, Currency


def currency_of(code: str, exchange_rate: float | None) -> Currency:
    if code == DOLLAR and exchange_rate not in (None, 1):
        raise InputError(
            Message("{--exchange-rate} needs a {--currency}, such as EUR."), "currency"
        )
    if code != DOLLAR and exchange_rate is None:
        raise InputError(
            Message("{--currency} {} needs {--exchange-rate}, the dollars per {}.", code, code),
            "exchange_rate",
        )
    return Currency(code, exchange_rate or 1)


def amounts_in(
    currency: Currency, typed: Mapping[str, Any], declared: Mapping[str, Input]
) -> dict[str, float]:
    """Those of the inputs that are money, as numbers of `currency`."""
    return {
        name: _amount(name, value, currency)
        for name, value in typed.items()
        if value is not None and is_money(declared.get(name))
    }


def is_money(input_: Input | None) -> bool:
    return isinstance(input_, Number) and input_.unit is USD


def _amount(name: str, typed: Any, currency: Currency) -> float:
    if isinstance(typed, str):
        for code, sign in CURRENCY_SIGNS.items():
            if code != currency.code and (sign in typed or code in typed.upper()):
                reason = f"{quoted(typed)} is in {code}, but the currency is {currency.code}."
                raise InvalidValueError(reason, name)
        typed = typed.upper().replace(currency.code, "").replace(currency.sign, "").lower()
    try:
        return USD.read(typed)
    except InputError as error:
        raise InvalidValueError(error.message, name) from None
