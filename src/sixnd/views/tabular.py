"""Results that are lists, as rows of plain values: for CSV and for pandas."""

import csv
import io
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from sixnd.errors import InputError
from sixnd.records import Record, plain

Row = dict[str, Any]


def _sweep_rows(sweep: Any) -> list[Row]:
    from sixnd.views.results.sweep import rows

    return rows(sweep)


def _listed_in(name: str) -> Callable[[Any], list[Row]]:
    return lambda result: [dict(_flat(item)) for item in plain(getattr(result, name))]


# By the result's class.
_ROWS: dict[str, Callable[[Any], list[Row]]] = {
    "Sweep": _sweep_rows,
    "Rentals": _listed_in("offers"),
    "RankedLayouts": _listed_in("layouts"),
    "Validation": _listed_in("runs"),
    "Gpus": lambda result: _listed_in("machines" if result.machines else "gpus")(result),
    "PhasedPlan": _listed_in("grant"),
}


def has_rows(result: Record) -> bool:
    return type(result).__name__ in _ROWS


def rows_of(result: Record) -> list[Row]:
    """Headings are the JSON keys; those of nested values are joined with a dot."""
    if not has_rows(result):
        raise InputError(f"a {type(result).__name__} is not a table. Use to_dict().")
    return _ROWS[type(result).__name__](result)


def as_frame(result: Record) -> Any:
    rows = rows_of(result)
    try:
        import pandas
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError("to_pandas() needs pandas: pip install pandas") from error
    return pandas.DataFrame(rows)


def as_csv(result: Record) -> str:
    """With every digit."""
    rows, text = rows_of(result), io.StringIO()
    headings = dict.fromkeys(name for row in rows for name in row)
    writer = csv.DictWriter(text, headings, lineterminator="\n")
    writer.writeheader()
    writer.writerows({name: _inert(value) for name, value in row.items()} for row in rows)
    return text.getvalue()


def _flat(item: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in item.items():
        if isinstance(value, Mapping):
            yield from _flat(value, f"{prefix}{name}.")
        else:
            yield prefix + name, "; ".join(map(str, value)) if isinstance(value, list) else value


def _inert(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    is_live = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return "'" + value if is_live else value
