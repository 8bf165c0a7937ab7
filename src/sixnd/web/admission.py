"""Which requests run, and for how long: a few at once, each within an allowance, none abandoned."""

from collections import Counter
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager

import anyio
from fastapi import HTTPException, Request
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sixnd.allowance import Allowance, limited_to
from sixnd.web.protocol import BUSY, TOO_LARGE, TOO_SLOW, as_failure

MAX_BODY_BYTES = 10**6
MAX_FILES_BYTES = 20 * 10**6  # of a body that holds logs
MAX_BODY_SECONDS = 60
MAX_TEXT_BYTES = 100 * 10**6
MAX_CPU_SECONDS = 15
MAX_SEARCHED_LAYOUTS = 50_000  # about 300 MB
MAX_RUNNING = 4
MAX_RUNNING_LONG = 2  # so that single plans always find a place
MAX_WAITING = 32

_WITH_LOGS = ("/api/track", "/page/track")
_LONG = (
    "/api/sweep",
    "/api/rent",
    "/api/download/",
    "/page/download/",
    "/page/chapter/rent",
    *_WITH_LOGS,
)


class Admission:
    """ASGI middleware for the requests that compute, which are the POSTs."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._places = anyio.Semaphore(MAX_RUNNING)
        self._long_places = anyio.Semaphore(MAX_RUNNING_LONG)
        self._admitted = Counter[bool]()  # by whether they are long

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") != "POST":
            return await self._app(scope, receive, send)
        request = Request(scope, receive)
        is_long = scope["path"].startswith(_LONG)
        try:
            with self._admitting(is_long):
                await self._run(request, await _body_of(request), is_long, send)
        except ClientDisconnect:
            return None
        except HTTPException as refusal:
            await (await as_failure(request, refusal))(scope, receive, send)

    @contextmanager
    def _admitting(self, is_long: bool) -> Iterator[None]:
        if self._admitted[is_long] >= MAX_WAITING + (MAX_RUNNING_LONG if is_long else MAX_RUNNING):
            reason = f"the server is busy, with {MAX_WAITING} requests waiting. Try again shortly."
            raise HTTPException(BUSY, reason, {"Retry-After": str(MAX_CPU_SECONDS)})
        self._admitted[is_long] += 1
        try:
            yield
        finally:
            self._admitted[is_long] -= 1

    async def _run(self, request: Request, body: bytes, is_long: bool, send: Send) -> None:
        allowance = Allowance(MAX_CPU_SECONDS, MAX_SEARCHED_LAYOUTS, MAX_TEXT_BYTES)
        waiting = anyio.CancelScope()

        async def replay() -> Message:
            return {"type": "http.request", "body": body}

        async def notice_leaving() -> None:
            await request.receive()  # after the body, only a disconnect is left to come
            allowance.abandoned.set()
            waiting.cancel()

        async with anyio.create_task_group() as tasks, AsyncExitStack() as held:
            tasks.start_soon(notice_leaving)
            with waiting:
                if is_long:
                    await held.enter_async_context(self._long_places)
                await held.enter_async_context(self._places)
            if not allowance.abandoned.is_set():
                with limited_to(allowance):
                    await self._app(request.scope, replay, send)
            tasks.cancel_scope.cancel()


async def _body_of(request: Request) -> bytes:
    limit = MAX_FILES_BYTES if request.scope["path"] in _WITH_LOGS else MAX_BODY_BYTES
    refusal = HTTPException(
        TOO_LARGE, f"the request is larger than the limit of {limit / 1e6:g} MB."
    )
    if int(request.headers.get("content-length", 0)) > limit:
        raise refusal
    data = bytearray()
    with anyio.move_on_after(MAX_BODY_SECONDS):
        async for chunk in request.stream():
            data += chunk
            if len(data) > limit:
                raise refusal
        return bytes(data)
    raise HTTPException(TOO_SLOW, f"the request did not arrive within {MAX_BODY_SECONDS} s.")
