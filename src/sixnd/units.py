"""Quantities as people type them ("70B", "38%", "8w", "80GiB") and as they read them."""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from decimal import Decimal
from numbers import Real

from sixnd.errors import InputError, quoted

TERA = 1e12
GB = 10**9
MIB = 2**20
GIB = 2**30
SECONDS_PER_HOUR = 3600
HOURS_PER_DAY = 24
SECONDS_PER_DAY = SECONDS_PER_HOUR * HOURS_PER_DAY
DAYS_PER_YEAR = 365
DAYS_PER_MONTH = DAYS_PER_YEAR / 12
HOURS_PER_MONTH = HOURS_PER_DAY * DAYS_PER_YEAR // 12
DOLLAR = "USD"
CURRENCY_SIGNS = {DOLLAR: "$", "EUR": "\u20ac", "GBP": "\u00a3", "JPY": "\u00a5", "INR": "\u20b9"}

_NUMBER = re.compile(r"([+-]?(?:\d[\d,]*\.?\d*|\.\d+)(?:e[+-]?\d{1,3})?)\s*(.*)", re.ASCII)
_GROUPED_BY_COMMAS = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
_DIGIT_SEPARATOR = re.compile(r"(?<=\d)(?:_(?=\d)|[ '\u00a0\u202f](?=\d{3}\b))")


def three_digits(value: float) -> str:
    """Three significant digits, without an exponent in the everyday range."""
    if not math.isfinite(value):
        return "n/a" if math.isnan(value) else "unbounded"
    if value and not 1e-4 <= abs(value) < 1e15:
        return f"{value:.3g}".replace("e+", "e")
    return f"{Decimal(f'{value:.3g}'):,f}"


def counted(number: float, noun: str) -> str:
    """A whole number of things: "1 GPU", "2,048 GPUs"."""
    return f"{round(number):,} {noun}{'' if round(number) == 1 else 's'}"


def listed(words: Sequence[str]) -> str:
    """A list in prose: "a, b and c"."""
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def spelt(value: object) -> str:
    """A setting as a word; a switch is yes or no."""
    return ("yes" if value else "no") if isinstance(value, bool) else str(value)


def _scaled(value: float, steps: Mapping[str, float]) -> str:
    """The value in the largest of `steps` (listed smallest first) that it fills."""
    rounded = abs(float(f"{value:.3g}"))
    filled = [suffix for suffix, size in steps.items() if rounded >= size]
    suffix = filled[-1] if filled and math.isfinite(value) else next(iter(steps))
    return three_digits(value / steps[suffix]) + suffix


def _count(value: float) -> str:
    if not 1e5 <= abs(value) < 1e16:
        return three_digits(value)
    return _scaled(value, {"k": 1e3, "M": 1e6, "B": 1e9, "T": 1e12})


@dataclass(frozen=True)
class Currency:
    code: str = DOLLAR
    usd: float = 1  # for one unit

    @property
    def sign(self) -> str:
        return CURRENCY_SIGNS.get(self.code, f"{self.code} ")

    def show(self, usd: float) -> str:
        minus, size = "-" if usd < 0 else "", abs(usd) / self.usd
        return minus + self.sign + (f"{size:.2f}" if 0.1 <= size < 100 else _count(size))


_SHOWN_IN = ContextVar("shown_in", default=Currency())  # noqa: B039 (it is frozen)


def shown_currency() -> Currency:
    return _SHOWN_IN.get()


@contextmanager
def shown_in(currency: Currency) -> Iterator[None]:
    """Inside, `USD.show` converts dollars to this currency."""
    token = _SHOWN_IN.set(currency)
    try:
        yield
    finally:
        _SHOWN_IN.reset(token)


def _days(value: float) -> str:
    if 0 < value < 1:
        return _seconds(value * SECONDS_PER_DAY)
    digits = three_digits(value)
    return f"{digits} {'day' if digits == '1' else 'days'}"


def _seconds(value: float) -> str:
    if value >= 2 * SECONDS_PER_DAY:
        return _days(value / SECONDS_PER_DAY)
    if value < 120:
        return _scaled(value, {" ms": 1e-3, " s": 1}) if value else "0 s"
    return _scaled(value, {" min": 60, " h": SECONDS_PER_HOUR})


@dataclass(frozen=True, eq=False)
class Unit:
    """How one kind of quantity is read and shown. A bare number is in `symbol`."""

    symbol: str
    show: Callable[[float], str]
    example: str
    suffixes: Mapping[str, float] = field(default_factory=dict)

    def __reduce__(self) -> tuple[Callable[[str], "Unit"], tuple[str]]:
        return unit_of, (self.symbol,)  # by name, since `show` may be a lambda

    def split(self, typed: object) -> tuple[Decimal, str]:
        """The number and the suffix of what was typed."""
        if isinstance(typed, bool) or not isinstance(typed, str | Real | Decimal):
            raise InputError(f"expected a number such as {self.example}, not {quoted(typed)}.")
        text = _DIGIT_SEPARATOR.sub("", str(typed).strip().lower())
        if self.symbol == "$":
            text = text.replace("$", "", 1).removeprefix("usd").removesuffix("usd").strip()
        match = _NUMBER.fullmatch(text) if len(text) < 100 else None
        if not match or (match[2] and match[2] not in self.suffixes):
            raise InputError(f"cannot read {quoted(typed)}. Write it like {self.example}.")
        digits, suffix = match.groups()
        if "," in digits and not _GROUPED_BY_COMMAS.fullmatch(digits):
            raise InputError(
                f"the comma in {quoted(typed)} could be a decimal mark "
                f"({digits.replace(',', '.')}) or a separator ({digits.replace(',', '')}). "
                "Write the one you mean."
            )
        return Decimal(digits.replace(",", "")), suffix

    def read(self, typed: object) -> float:
        """The value of what was typed. Decimal arithmetic keeps "1.1B" exact."""
        number, suffix = self.split(typed)
        value = float(number * Decimal(str(self.suffixes.get(suffix, 1))))
        if not math.isfinite(value):
            raise InputError(f"{quoted(typed)} is too large.")
        return value


def _spellings(sizes: Mapping[str, float], per: float = 1) -> dict[str, float]:
    return {word: size / per for words, size in sizes.items() for word in words.split()}


_MAGNITUDES = _spellings(
    {"k thousand": 1e3, "m mm million": 1e6, "b bn g billion": 1e9, "t tn trillion": 1e12}
)
_DURATIONS_S = {
    "s sec secs second seconds": 1,
    "min mins minute minutes": 60,
    "h hr hrs hour hours": SECONDS_PER_HOUR,
    "d day days": SECONDS_PER_DAY,
    "w wk week weeks": 7 * SECONDS_PER_DAY,
    "mo month months": DAYS_PER_MONTH * SECONDS_PER_DAY,
    "y yr year years": DAYS_PER_YEAR * SECONDS_PER_DAY,
}
_DECIMAL_BYTES = {" B": 1, " kB": 1e3, " MB": 1e6, " GB": 1e9, " TB": 1e12, " PB": 1e15}
_BYTE_SUFFIXES = _spellings(
    {"b bytes": 1, "kb": 1e3, "mb": 1e6, "gb": GB, "tb": 1e12, "pb": 1e15}
    | {"kib": 2**10, "mib": MIB, "gib": GIB, "tib": 2**40}
)
_FLOP_SUFFIXES = _MAGNITUDES | _spellings(
    {"flop flops": 1, "pflop pflops": 1e15, "eflop eflops": 1e18, "zflop zflops": 1e21}
)
_WATTS = {"w": 1, "kw": 1e3, "mw": 1e6, "gw": 1e9}

COUNT = Unit("count", _count, "70B or 7e10", _MAGNITUDES)
WHOLE = Unit("whole", lambda value: f"{value:,.0f}", "2,048 or 100k", _MAGNITUDES)
TOKEN_LENGTH = Unit("tokens", WHOLE.show, "8192 or 8k", {"k": 2**10, "m": 2**20})
RATIO = Unit("ratio", three_digits, "1.25", {"x": 1, "%": 0.01})
SHARE = Unit("share", lambda value: three_digits(100 * value) + "%", "38% or 0.38", {"%": 0.01})
USD = Unit("$", lambda usd: _SHOWN_IN.get().show(usd), "$2.60 or $12M", _MAGNITUDES)
DAYS = Unit("days", _days, "60, 8w or 36h", _spellings(_DURATIONS_S, SECONDS_PER_DAY))
HOURS = Unit(
    "hours",
    lambda value: _seconds(value * SECONDS_PER_HOUR),
    "3.1, 90min or 2d",
    _spellings(_DURATIONS_S, SECONDS_PER_HOUR),
)
SECONDS = Unit("seconds", _seconds, "60 or 10min", _spellings(_DURATIONS_S))
BYTES = Unit("bytes", lambda value: _scaled(value, _DECIMAL_BYTES), "80GB or 80GiB", _BYTE_SUFFIXES)
GPU_BYTES = Unit(
    "bytes on a GPU", lambda value: three_digits(value / GIB) + " GiB", "80GiB", _BYTE_SUFFIXES
)
FLOPS = Unit("FLOPs", lambda value: f"{value:.3g}".replace("e+", "e"), "3.8e25", _FLOP_SUFFIXES)
KW = Unit(
    "kW",
    lambda value: _scaled(value, {" kW": 1, " MW": 1e3, " GW": 1e6}),
    "40 or 40kW",
    _spellings(_WATTS, 1e3),
)
MW = Unit("MW", lambda value: KW.show(value * 1e3), "20 or 500kW", _spellings(_WATTS, 1e6))
MWH = Unit("MWh", lambda value: _scaled(value, {" kWh": 1e-3, " MWh": 1, " GWh": 1e3}), "120")
GBPS = Unit(
    "Gbit/s",
    lambda value: f"{value:,.0f} Gbit/s",
    "400 or 400G",
    _spellings({"g gbps gbit gbit/s": 1, "t tbps tbit/s": 1e3}),
)

_BY_SYMBOL = {unit.symbol: unit for unit in list(globals().values()) if isinstance(unit, Unit)}


def unit_of(symbol: str) -> Unit:
    """The unit with this symbol. Any other symbol ("GB/s") is shown after a plain number."""
    if symbol not in _BY_SYMBOL:
        suffixes = _MAGNITUDES | {symbol.lower(): 1}
        _BY_SYMBOL[symbol] = Unit(
            symbol, lambda value: f"{_count(value)} {symbol}", "400", suffixes
        )
    return _BY_SYMBOL[symbol]


def lower_first(label: str) -> str:
    """A label in the middle of a sentence. An initialism stays as it is."""
    return label if label[:2].isupper() else label[0].lower() + label[1:]
