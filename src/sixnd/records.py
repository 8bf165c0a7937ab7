"""Results as JSON."""

import json
import math
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from datetime import date
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

JSON_FORMAT_VERSION = 1

# As `field(metadata=NOT_IN_JSON)`: an object that views need and the JSON leaves out.
NOT_IN_JSON = {"json": False}


class Record:
    """Base of the frozen dataclass that a command returns."""

    def to_dict(self) -> dict[str, Any]:
        return {"format_version": JSON_FORMAT_VERSION, **_fields_of(self)}

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=2, allow_nan=False)

    # Showing is the one call upward, into the views, so it is made by name and only when asked.
    def __str__(self) -> str:
        return str(import_module("sixnd.views.notebook").as_text(self))

    def to_pandas(self) -> Any:
        """A DataFrame of a sweep, offers, layouts, a validation, GPUs or phases. Needs pandas."""
        return import_module("sixnd.views.tabular").as_frame(self)

    def _repr_html_(self) -> str:
        return str(import_module("sixnd.views.notebook").as_html(self))

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))


def plain(value: Any) -> Any:
    """`value` in JSON's own types. A number that is not finite becomes null."""
    if isinstance(value, Record):
        return value.to_dict()
    if is_dataclass(value):
        return _fields_of(value)
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [plain(item) for item in value]
    if isinstance(value, np.generic):
        return plain(value.item())
    if isinstance(value, float) and not math.isfinite(value):
        return None
    if isinstance(value, date):
        return value.isoformat()
    return str(value) if isinstance(value, Path | str) else value


def json_keys(record: Any) -> list[str]:
    """Of a dataclass, or an instance of one."""
    return [field.name for field in fields(record) if field.metadata.get("json", True)]


def _fields_of(record: Any) -> dict[str, Any]:
    return {name: plain(getattr(record, name)) for name in json_keys(record)}
