"""The step model's constants: fitted ones in constants.toml, published ones in measured.toml."""

import tomllib
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, Self

CONSTANTS_FILE = Path(__file__).with_name("constants.toml")
MEASURED_FILE = Path(__file__).with_name("measured.toml")


class Constants:
    """Values by name, read as attributes. In a fit each is a column of trial values."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        vars(self).update(values)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"the step model has no constant named {name}")

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError("constants are read-only: use replace()")

    def replace(self, **changes: Any) -> Self:
        return type(self)(vars(self) | changes)

    def to_dict(self) -> dict[str, Any]:
        return dict(vars(self))


@cache
def constant_entries() -> dict[str, dict[str, Any]]:
    """Each constant's model (time or memory), value, prior, bounds, meaning and source."""
    models = tomllib.loads(CONSTANTS_FILE.read_text(encoding="utf-8"))
    return {
        name: entry | {"model": model}
        for model, entries in models.items()
        for name, entry in entries.items()
    }


@cache
def measured_figures() -> Constants:
    """The figures of kernels and links that are taken as published, and never fitted."""
    entries = tomllib.loads(MEASURED_FILE.read_text(encoding="utf-8"))
    return Constants({name: entry["value"] for name, entry in entries.items()})


@cache
def shipped_constants() -> Constants:
    fitted = {name: entry["value"] for name, entry in constant_entries().items()}
    return measured_figures().replace(**fitted)
