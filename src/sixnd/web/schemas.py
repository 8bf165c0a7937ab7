"""The JSON Schema of a result, read from its dataclass."""

from collections.abc import Mapping
from dataclasses import is_dataclass
from datetime import date, datetime
from types import NoneType, UnionType
from typing import Any, Literal, TypeAlias, Union, get_args, get_origin, get_type_hints

from sixnd.records import Record, json_keys

Schema: TypeAlias = dict[str, Any]

_SCALARS: dict[Any, Schema] = {
    Any: {},
    NoneType: {"type": "null"},
    bool: {"type": "boolean"},
    int: {"type": "integer"},
    float: {"type": "number"},
    str: {"type": "string"},
    date: {"type": "string", "format": "date"},
    datetime: {"type": "string"},
}


def named(name: str) -> Schema:
    return {"$ref": f"#/components/schemas/{name}"}


def object_schema(result: type) -> Schema:
    """Further keys are allowed, since later releases add them."""
    hints = get_type_hints(result)
    version = {"format_version": _SCALARS[int]} if issubclass(result, Record) else {}
    properties = version | {key: schema_of(hints[key]) for key in json_keys(result)}
    return {"type": "object", "properties": properties, "required": list(properties)}


def schema_of(hint: Any) -> Schema:
    """A command's result is referred to by name; all else is spelt out."""
    if isinstance(hint, type) and is_dataclass(hint):
        return named(hint.__name__) if issubclass(hint, Record) else object_schema(hint)
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType):
        return {"anyOf": list(map(schema_of, arguments))}
    if origin is Literal:
        return schema_of(type(arguments[0])) | {"examples": list(arguments)}
    if origin in (dict, Mapping):
        return {"type": "object", "additionalProperties": schema_of(arguments[1])}
    if origin is tuple:
        return {"type": "array", "items": schema_of(arguments[0])}
    return _SCALARS[hint]
