"""How an input is declared. Flags, plan files, the JSON Schema and the form all read this."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date, datetime
from decimal import Decimal
from typing import Any, get_args

from pydantic import BaseModel, ConfigDict, GetCoreSchemaHandler, GetJsonSchemaHandler
from pydantic_core import CoreSchema, core_schema

from sixnd.errors import InputError, did_you_mean, quoted
from sixnd.messages import Message
from sixnd.units import BYTES, COUNT, GPU_BYTES, SHARE, TOKEN_LENGTH, WHOLE, Unit, spelt

UNSOURCED = "unsourced default"
UNSET = "auto"  # as a value, takes back what a plan file says
MAX_TEXT_LENGTH = 4096


class Inputs(BaseModel):
    """A group of inputs. `Scenario` is all the groups together."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


@dataclass(frozen=True)
class Input:
    """Put in a field's `Annotated`. On its own it declares free text, a switch or a list."""

    label: str
    help: str
    source: str = ""  # of the default

    def read(self, typed: Any) -> Any:
        if isinstance(typed, str) and len(typed) > MAX_TEXT_LENGTH:
            raise InputError(f"is longer than the limit of {MAX_TEXT_LENGTH:,} characters.")
        return typed

    def written(self, value: Any) -> Any:
        """A value in a form that `read` takes back."""
        return value

    def shown(self, value: Any) -> str:
        return UNSET if value is None else spelt(value)

    def __get_pydantic_core_schema__(self, kind: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_before_validator_function(
            lambda typed: None if typed is None else self.read(typed), handler(kind)
        )

    def __get_pydantic_json_schema__(
        self, schema: CoreSchema, handler: GetJsonSchemaHandler
    ) -> dict[str, Any]:
        return handler(schema) | {"title": self.label, "description": self.help}


@dataclass(frozen=True, kw_only=True)
class Choice(Input):
    """One of the values of a `Literal`, or of the keys of a registry, in any case."""

    of: Any
    refused: Mapping[str, str] = field(default_factory=dict, hash=False)  # why, by value

    @property
    def choices(self) -> tuple[str, ...]:
        return tuple(self.of) if isinstance(self.of, Mapping) else get_args(self.of)

    def read(self, typed: Any) -> str:
        def squeezed(text: object) -> str:
            return "".join(filter(str.isalnum, str(text).lower()))

        for choice in self.choices:
            if squeezed(choice) == squeezed(typed):
                return choice
        if why := self.refused.get(squeezed(typed)):
            raise InputError(why)
        raise InputError(
            f"{quoted(typed)} is not one of {', '.join(self.choices)}."
            + did_you_mean(str(typed), self.choices)
        )

    def __get_pydantic_json_schema__(
        self, schema: CoreSchema, handler: GetJsonSchemaHandler
    ) -> dict[str, Any]:
        described = super().__get_pydantic_json_schema__(schema, handler)
        described.get("anyOf", [described])[0]["enum"] = list(self.choices)
        return described


@dataclass(frozen=True, kw_only=True)
class Number(Input):
    """A quantity from `low` to `high`, typed as a number or with a suffix of its unit."""

    unit: Unit
    low: float
    high: float

    def read(self, typed: Any) -> float:
        value = self.unit.read(typed)
        if not self.unit.split(typed)[1]:
            value = self._bare(value)
        if value <= 0 < self.low:
            raise InputError(f"must be above zero, not {quoted(typed)}.")
        if value < 0 <= self.low:
            raise InputError(f"cannot be negative: {quoted(typed)}.")
        if not self.low <= value <= self.high:
            side, limit = ("below", self.low) if value < self.low else ("above", self.high)
            raise InputError(f"{quoted(typed)} is {side} the limit of {self.unit.show(limit)}.")
        if self.unit not in (WHOLE, TOKEN_LENGTH):
            return value
        if value != round(value):
            raise InputError(f"must be a whole number, not {quoted(typed)}.")
        return round(value)

    def written(self, value: float) -> float | str:
        return f"{Decimal(repr(value)).scaleb(2):f}%" if self.unit is SHARE and value > 1 else value

    def shown(self, value: float | None) -> str:
        return UNSET if value is None else self.unit.show(value)

    def _bare(self, value: float) -> float:
        """A number without a suffix, refused where a forgotten suffix is as likely."""
        if self.unit is SHARE and value > 1:
            if value < 10 or value <= self.high:
                raise InputError(
                    f"{value:g} could mean {value:g}% or {100 * value:g}%. Add the percent sign."
                )
            return value / 100
        if 0 < value < self.low and self.unit is COUNT:
            raise InputError(
                f"{value:g} could mean just {value:g}, or {value:g}B ({value:g} billion). "
                "Add M, B or T."
            )
        if 0 < value < self.low and self.unit in (BYTES, GPU_BYTES):
            raise InputError(f"{value:g} could mean {value:g}GB or {value:g}GiB. Add the unit.")
        return value

    def __get_pydantic_json_schema__(
        self, schema: CoreSchema, handler: GetJsonSchemaHandler
    ) -> dict[str, Any]:
        described = super().__get_pydantic_json_schema__(schema, handler)
        kinds = described.pop("anyOf", None) or [{"type": described.pop("type")}]
        return described | {"anyOf": [*kinds, {"type": "string"}]}


@dataclass(frozen=True)
class Reference(Input):
    """A name that may be a file's. In a plan file, a path starts at the file's own folder."""

    many: bool = False

    def read(self, typed: Any) -> Any:
        if self.many:
            items = typed if isinstance(typed, list | tuple) else [typed]
            return tuple(self._one(item) for item in items)
        if isinstance(typed, str) and typed.startswith("{"):  # a whole config, kept in a plan file
            try:
                return json.loads(typed)
            except (ValueError, RecursionError) as error:
                raise InputError(Message("is not valid JSON: {}.", error)) from None
        return dict(typed) if isinstance(typed, Mapping) else self._one(typed)

    def _one(self, typed: Any) -> Any:
        if typed == "":
            raise InputError("is empty.")
        return super().read(os.fspath(typed) if isinstance(typed, os.PathLike) else typed)


@dataclass(frozen=True)
class Day(Input):
    def read(self, typed: Any) -> date:
        try:
            day = date.today() if typed == "today" else datetime.fromisoformat(str(typed)).date()
        except ValueError:
            raise InputError(f"cannot read {quoted(typed)}. Write it like 2027-03-01.") from None
        if not 2000 <= day.year <= 2200:
            raise InputError(f"{day} is outside the years 2000 to 2200.")
        return day


def declarations(inputs: type[Inputs]) -> dict[str, Input]:
    """Each input's declaration, by name."""
    return {
        name: next(item for item in declared.metadata if isinstance(item, Input))
        for name, declared in inputs.model_fields.items()
    }
