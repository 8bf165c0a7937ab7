"""On loopback, only this machine's own pages and programs are answered.

Any site that the user visits can make the browser send a request here, and can read the reply by
pointing a name of its own at 127.0.0.1. The first shows in Origin, and the second in Host.
"""

import re

from fastapi import HTTPException, Request
from starlette.types import ASGIApp, Receive, Scope, Send

from sixnd.errors import quoted
from sixnd.web.protocol import FOREIGN, as_failure

_LOOPBACK = re.compile(r"([\w-]+\.)*localhost\.?|127(\.\d{1,3}){1,3}|\[::1\]|0\.0\.0\.0")


def local_only(app: ASGIApp, name: str) -> ASGIApp:
    """`name` is what the server was told to listen on, which may be an alias of loopback."""

    async def handle(scope: Scope, receive: Receive, send: Send) -> None:
        reply = app
        if scope["type"] == "http" and (reason := _refusal(request := Request(scope), name)):
            reply = await as_failure(request, HTTPException(FOREIGN, reason))
        await reply(scope, receive, send)

    return handle


def _refusal(request: Request, name: str) -> str:
    host, origin = request.headers.get("host", name).lower(), request.headers.get("origin")
    host_name = re.sub(r":\d*$", "", host)
    if host_name != name.lower() and not _LOOPBACK.fullmatch(host_name):
        return (
            f"this server answers only to localhost, not to {quoted(host)}. To reach it by "
            "another name or through a proxy, start it with --host 0.0.0.0."
        )
    if origin is not None and origin.lower().partition("://")[2] != host:
        return f"this server answers only its own page, not one from {quoted(origin)}."
    return ""
