"""The application, and `serve`, which runs it."""

import socket
import sys
import webbrowser
from collections.abc import MutableMapping
from contextlib import suppress
from ipaddress import ip_address
from typing import Any

import uvicorn
from fastapi import FastAPI
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

import sixnd
from sixnd.errors import InputError, SixndError, quoted
from sixnd.files import names_only
from sixnd.messages import Message
from sixnd.web import api, page
from sixnd.web.admission import Admission
from sixnd.web.openapi import with_schemas
from sixnd.web.origin import local_only
from sixnd.web.protocol import as_failure

DEFAULT_HOST = "127.0.0.1"
DEFAULT_PORT = 8000

# The browser itself then refuses anything from another site. Plotly and the tables style inline.
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data:; base-uri 'none'; form-action 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",
}


def application(loopback: str | None = None) -> FastAPI:
    """With the name of the `loopback` address that it listens on, it refuses other sites."""
    # FastAPI's own documentation pages load their scripts from the internet.
    app = FastAPI(
        title="sixnd",
        summary=sixnd.__doc__,
        version=sixnd.__version__,
        docs_url=None,
        redoc_url=None,
        exception_handlers={SixndError: as_failure, HTTPException: as_failure},
    )
    app.include_router(api.router)
    app.include_router(page.router, include_in_schema=False)
    app.add_middleware(Admission)
    if loopback:
        app.add_middleware(local_only, loopback)
    app.add_middleware(_confined)
    described = app.openapi
    app.openapi = lambda: with_schemas(described())  # type: ignore[method-assign]
    return app


def serve(
    host: str = DEFAULT_HOST, port: int = DEFAULT_PORT, *, open_browser: bool = False
) -> None:
    """Serve the page and the API until interrupted. Port 0 takes any that is free."""
    with _listening(host, port) as listener:
        shown = f"[{host}]" if ":" in host else host
        address = f"http://{shown}:{listener.getsockname()[1]}/"
        print(f"sixnd is at {address} (Ctrl+C stops it)", file=sys.stderr, flush=True)
        if open_browser:
            webbrowser.open(address)
        is_local = ip_address(listener.getsockname()[0]).is_loopback
        config = uvicorn.Config(application(host if is_local else None), log_level="warning")
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])


def _listening(host: str, port: int) -> socket.socket:
    if not host.strip():  # to the system, no name means every address
        raise InputError(Message("{--host} is empty. Leave it out for {}.", DEFAULT_HOST), "host")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, OverflowError, TypeError) as error:
        reason = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise InputError(
            Message(
                "cannot listen on {}, port {}: {}. Try another {--port} or {--host}.",
                quoted(host),
                port,
                reason,
            )
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return listener


def _confined(app: ASGIApp) -> ASGIApp:
    """Every request, and each thread that works for it, runs with files out of reach."""

    async def handle(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: MutableMapping[str, Any]) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        with names_only():
            await app(scope, receive, send_with_headers)

    return handle
