"""The user's own quotes: rows of a CSV file, or [[offers]] tables of a TOML, JSON or plan file."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from sixnd.errors import InputError, did_you_mean, for_input, printable, quoted, within
from sixnd.files import check_format_version, read_mapping, read_text
from sixnd.hardware.accelerators import is_catalogued
from sixnd.hardware.find import find_accelerator
from sixnd.hardware.offers import Offer, find_offer, key_of
from sixnd.messages import Message
from sixnd.scenario.failures import FailureInputs
from sixnd.scenario.fields import Day, Input, Number, declarations
from sixnd.scenario.money import amounts_in, currency_of, is_money
from sixnd.scenario.quote import PRICES, SPARES, TERMS, QuoteInputs
from sixnd.scenario.site import FabricInputs, MoneyInputs
from sixnd.scenario.work import ClusterInputs
from sixnd.tables import Column, Row, parse_table
from sixnd.units import CURRENCY_SIGNS, DOLLAR, Currency, spelt

MAX_OFFERS = 200
MAX_NAME_LENGTH = 80

_DECLARED = {
    name: input_
    for group in (ClusterInputs, QuoteInputs, MoneyInputs, FabricInputs, FailureInputs)
    for name, input_ in declarations(group).items()
}
# The ordinary inputs that an offer may supply.
_INPUTS = (
    *("gpu", "gpus_per_node", "domain_size", "nic_gbps", "oversubscription"),
    *("gpu_memory", "host_memory", *PRICES, *TERMS, "billing_gpus", "storage_price", *SPARES),
    *("spot", "eviction_hours", "max_job_hours"),
)
_KEYS: dict[str, Input] = {
    **{name: Input(name, "") for name in ("name", "provider", "based_on", "notes")},
    **dict.fromkeys(("gpus", "min_gpus", "max_gpus"), _DECLARED["gpus"]),
    **{name: _DECLARED[name] for name in (*_INPUTS, "currency", "exchange_rate")},
    "date": Day("Date", ""),
}
_FIGURE = re.compile(r"\W?\d")
_ALIASES = {"name": ("machine", "offer"), "provider": ("supplier", "vendor")}


def read_offers(sources: Iterable[str | Mapping[str, Any]], money: Currency) -> tuple[Offer, ...]:
    """`money` is the currency of an offer that names none."""
    offers: dict[str, Offer] = {}
    with for_input("offers"):
        for source in sources:
            for place, entries in _entries(source):
                if len(offers) == MAX_OFFERS:
                    raise InputError(f"there are more offers than the limit of {MAX_OFFERS}.")
                try:
                    offer = _offer(entries, money)
                except InputError as error:
                    raise InputError(Message("{}: {}", place, error)) from None
                if offers.setdefault(key_of(offer.name), offer) is not offer:
                    raise InputError(f"{place}: two offers are named {quoted(offer.name)}.")
    return tuple(offers.values())


def _entries(source: str | Mapping[str, Any]) -> Iterator[tuple[str, Mapping[str, Any]]]:
    """Each offer's keys and values, with where it stands."""
    if isinstance(source, Mapping):
        yield f"offer {quoted(source.get('name', ''))}", source
        return
    path = Path(source).expanduser()
    if path.suffix.lower() not in (".toml", ".json"):
        yield from _rows(path)
        return
    content = read_mapping(path)
    with within(path):
        check_format_version(content.pop("format_version", None))
        listed = content.pop("offers", None)
        if listed is None:
            listed, content = [{"name": path.stem} | content], {}
        if not isinstance(listed, list) or not all(isinstance(each, dict) for each in listed):
            raise InputError("offers must be a list of tables: start each with [[offers]].")
    for number, entries in enumerate(listed, 1):  # keys above the tables hold for them all
        yield f"{path}, offer {number}", content | entries


def _rows(path: Path) -> Iterator[tuple[str, Mapping[str, Any]]]:
    columns = [Column(name, _ALIASES.get(name, ()), required=False) for name in _KEYS]
    text = read_text(path)
    table, lines = parse_table(text, columns, str(path)), text.split("\n")
    for line in table.skipped:  # a note or a total, unless it names a GPU
        if any(map(is_catalogued, re.split(r'[,;\t|"]', lines[line - 1].partition("#")[0]))):
            raise InputError(f"{path}, line {line}: has no price. Add one, or remove the row.")
    read = {table.positions[name] for name in _KEYS if name in table}
    for position, header in enumerate(table.headers):
        # A column of remarks is harmless. One of figures may be a term that would go unbilled.
        has_figures = any(_FIGURE.match(row.cells[position]) for row in table)
        if position not in read and (has_figures or did_you_mean(header, _KEYS)):
            raise InputError(f"{path}: {_unknown('column', header)}")
    for row in table:
        yield (
            f"{path}, line {row.line}",
            {name: _cell(row, name) for name in _KEYS if name in table},
        )


def _cell(row: Row, name: str) -> Any:
    input_, text = _KEYS[name], row.text(name)
    if name == "spot":
        return row.switch(name)
    if not isinstance(input_, Number):
        return text or None
    sign = next((sign for sign in CURRENCY_SIGNS.values() if sign in text), "")
    if is_money(input_) and text.startswith("$") and row.table.separator == ",":
        return text  # its commas group digits
    if is_money(input_) and sign:  # kept, so that it is held against the offer's currency
        bare = replace(row, cells=[cell.replace(sign, "") for cell in row.cells])
        return f"{sign}{bare.number(name, input_.unit)}"
    value = row.optional_number(name, input_.unit)
    return input_.written(value) if value is not None and "%" in text else value


def _unknown(kind: str, name: str) -> str:
    hint = did_you_mean(name, _KEYS) or f" The {kind}s are {', '.join(_KEYS)}."
    return f"unknown {kind} {quoted(name)}.{hint}"


def _offer(entries: Mapping[str, Any], money: Currency) -> Offer:
    typed = {
        re.sub("[- ]", "_", str(key).lower()): value
        for key, value in entries.items()
        if value is not None
    }
    if unknown := [key for key in typed if key not in _KEYS]:
        raise InputError(_unknown("key", unknown[0]))
    code, rate = (_read(key, typed.get(key)) for key in ("currency", "exchange_rate"))
    if code not in (None, money.code) or rate:
        if code not in (None, DOLLAR) and not rate:
            raise InputError(f"its currency is {code}: add exchange_rate, the dollars per {code}.")
        money = currency_of(code or money.code, None if code == DOLLAR else rate)
    typed |= {key: amount * money.usd for key, amount in amounts_in(money, typed, _KEYS).items()}
    values = {key: _read(key, value) for key, value in typed.items()}

    name = _text(values.get("name") or values.get("provider") or "")
    if not key_of(name):
        raise InputError("give it a name.")
    base = Offer(name=name, provider="", inputs={})
    if "based_on" in values:
        base = find_offer(str(values["based_on"]))
    least = values.get("min_gpus") or values.get("gpus") or base.min_gpus
    most = values.get("max_gpus") or values.get("gpus") or base.max_gpus
    if most and least > most:
        raise InputError(f"its least size, {least:,} GPUs, is above its largest, {most:,}.")
    inputs = _inputs(values, base)
    return replace(
        base,
        name=name,
        provider=_text(values.get("provider", base.provider)),
        inputs=inputs,
        from_nodes={
            key: steps
            for key, steps in base.from_nodes.items()
            if inputs.get(key) is base.inputs[key]
        },
        spot_price_per_node_hour=None,
        min_gpus=least,
        max_gpus=most,
        date=str(values.get("date", "")),
        second_hand=tuple(key for key in base.second_hand if key not in values),
        unverified=tuple(key for key in base.unverified if key not in values),
        notes=_text(values.get("notes", "")),
        entries=(entries,),
    )


def _inputs(values: Mapping[str, Any], base: Offer) -> dict[str, Any]:
    inputs = dict(base.inputs)
    for rivals in (PRICES, SPARES):
        given = [key for key in rivals if key in values]
        if len(given) > 1:
            raise InputError(f"{' and '.join(given)} each settle the same thing. Give one of them.")
        inputs = {key: value for key, value in inputs.items() if not (given and key in rivals)}
    inputs |= {key: values[key] for key in _INPUTS if key in values}
    if "gpu" not in inputs:
        raise InputError("give its gpu, or a known machine as based_on.")
    if not values.keys() & PRICES and not base.billing_unit:
        raise InputError(f"give its {', '.join(PRICES[:-1])} or {PRICES[-1]}.")
    inputs["gpu"] = str(inputs["gpu"])
    find_accelerator(inputs["gpu"])
    if spelt(inputs.get("spot", False)) not in ("yes", "no"):
        raise InputError(f"spot must be true or false, not {quoted(inputs['spot'])}.")
    return inputs | ({"spot": spelt(inputs["spot"]) == "yes"} if "spot" in inputs else {})


def _read(key: str, typed: Any) -> Any:
    with within(key):
        return None if typed is None else _KEYS[key].read(typed)


def _text(value: object) -> str:
    return " ".join(printable(str(value)).split())[:MAX_NAME_LENGTH]
