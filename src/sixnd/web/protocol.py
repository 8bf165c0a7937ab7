"""Requests and responses: a body in, and JSON, a file or an error out."""

import json
import re
from collections.abc import Mapping
from typing import Annotated, Any, TypeVar

from fastapi import Depends, Request, Response
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from sixnd.errors import InputError, NoPlanError, quoted
from sixnd.files import mapping_of
from sixnd.records import Record, plain
from sixnd.views.render.html import inline

BAD_INPUT, FOREIGN, TOO_SLOW, TOO_LARGE, NO_PLAN, BUSY = 400, 403, 408, 413, 422, 503
_MAX_DEPTH = 32
_HALF_A_CHARACTER = re.compile(r"[\ud800-\udfff]")  # JSON can spell it, and UTF-8 cannot


class Options(BaseModel):
    """A command's own options. The other keys of a body are inputs."""

    model_config = ConfigDict(extra="allow", strict=True)

    @property
    def inputs(self) -> dict[str, Any]:
        return self.model_extra or {}


class RunOptions(Options):
    phase: str | int | None = Field(None, description="One phase, by name or number")

    @property
    def phase_name(self) -> str | None:
        return None if self.phase is None else str(self.phase)


OptionsT = TypeVar("OptionsT", bound=Options)


async def _bytes_of(request: Request) -> bytes:
    return await request.body()


Body = Annotated[bytes, Depends(_bytes_of)]


def read(body: bytes, options: type[OptionsT], origin: str = "request.json") -> OptionsT:
    content = mapping_of(body, origin)
    if _is_deeper(content, _MAX_DEPTH):
        raise InputError(f"{origin} is nested more than {_MAX_DEPTH} deep.")
    if _HALF_A_CHARACTER.search(json.dumps(content, ensure_ascii=False, default=str)):
        raise InputError(f"{origin} has an escape that is not valid Unicode.")
    try:
        return options.model_validate(content)
    except ValidationError as invalid:
        fault = invalid.errors()[0]
        name = str(fault["loc"][0]) if fault["loc"] else None
        reason = fault["msg"].removeprefix("Input ")
        raise InputError(
            f"{name or origin}: {reason}; got {quoted(fault['input'])}.", name
        ) from None


def as_json(content: Record | Mapping[str, Any], status: int = 200) -> Response:
    return Response(json.dumps(plain(content)), status, media_type="application/json")


def as_file(name: str, content: str | bytes, media_type: str) -> Response:
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return Response(content, headers=headers, media_type=media_type)


async def as_failure(request: Request, error: Exception) -> Response:
    """The command line's message, or the page's. Where no plan exists, the nearest comes too."""
    status = NO_PLAN if isinstance(error, NoPlanError) else getattr(error, "status_code", BAD_INPUT)
    message, nearest = getattr(error, "detail", error), getattr(error, "nearest", None)
    is_for_page = request.scope["path"].startswith("/page/")
    keys = nearest.to_dict() if isinstance(nearest, Record) and not is_for_page else {}
    said = inline(message) if is_for_page else str(message)
    response = as_json(keys | {"error": said, "field": getattr(error, "field", None)}, status)
    response.headers.update(getattr(error, "headers", None) or {})
    return response


def _is_deeper(value: Any, depth: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    items = value.values() if isinstance(value, dict) else value
    return depth == 0 or any(_is_deeper(item, depth - 1) for item in items)
