"""What every request passes before its handler: token, scope, rate and size, and then the log."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import replace
from inspect import signature
from typing import Any

from fastapi.routing import APIRoute
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.requests import Request as HttpRequest
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Send
from starlette.types import Scope as Connection

from trustveil.api.problems import problem_of
from trustveil.errors import LimitExceeded, Refused
from trustveil.network.certificates import Holder
from trustveil.network.roster import Scope
from trustveil.network.tokens import NEW_CREDENTIAL, token_holder
from trustveil.runtime.gate import require_scope, require_unexpired
from trustveil.runtime.rate_limit import RateLimit
from trustveil.runtime.telemetry import count_call, log
from trustveil.transport.requests import REQUEST_ID_KEY, Request, accepted_id, current_request

MAX_BODY_BYTES = 4 * 2**20
CALLS_AT_ONCE = 512
DEADLINE_SECONDS = 120
SCOPE_KEY = "x-scope"
_BODY_SECONDS = 30
_CALLER = "trustveil.caller"
_ID_HEADER = REQUEST_ID_KEY.encode()


def needs(scope: Scope | None) -> dict[str, Any]:
    """A route's `openapi_extra`, which both documents its scope and makes the guard demand it."""
    return {SCOPE_KEY: scope or "none", "security": [{"token": []}] if scope else []}


class Guard:
    """The peers check each token again, and only they know which have been revoked."""

    def __init__(self, member_ca: str, calls_per_second: float) -> None:
        self._member_ca = member_ca
        self._limit = RateLimit(calls_per_second, CALLS_AT_ONCE)

    async def admit(
        self,
        request: HttpRequest,
        scope: Scope,
        handle: Callable[[HttpRequest], Awaitable[Response]],
    ) -> Response:
        caller, token = self._identify(request)
        request.scope[_CALLER] = caller.name
        require_scope(caller, scope)
        self._limit.enter(caller.serial)
        try:
            if ongoing := current_request.get():
                current_request.set(replace(ongoing, token=token))
            has_body = request.method in ("POST", "PUT")
            return await handle(await _with_bounded_body(request) if has_body else request)
        finally:
            self._limit.leave(caller.serial)

    def _identify(self, request: HttpRequest) -> tuple[Holder, str]:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not (token := token.strip()):
            raise Refused("send the header `Authorization: Bearer TOKEN`", NEW_CREDENTIAL)
        caller = token_holder(token, self._member_ca)
        require_unexpired(caller)
        return caller, token


class GuardedRoute(APIRoute):
    """A route that states no scope cannot be added."""

    def get_route_handler(self) -> Callable[[HttpRequest], Coroutine[Any, Any, Response]]:
        handle, needed = super().get_route_handler(), (self.openapi_extra or {})[SCOPE_KEY]
        if list(signature(self.endpoint).parameters) == ["request"]:
            handle = self.endpoint  # It reads its own parameters, and gives a finished response.

        async def guarded(request: HttpRequest) -> Response:
            try:
                if needed == "none":
                    return await handle(request)
                guard: Guard = request.app.state.guard
                return await guard.admit(request, needed, handle)
            except Exception as error:
                return problem_of(error)

        return guarded


class Tracing:
    """Gives each request an id and a deadline, counts it, and logs it if it fails."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, connection: Connection, receive: Receive, send: Send) -> None:
        began, status, sent = time.monotonic(), 0, 0
        headers = dict(connection["headers"])
        request_id = accepted_id(headers.get(_ID_HEADER, b"").decode("latin-1"))
        current_request.set(Request(request_id, began + DEADLINE_SECONDS))
        # Still encoded, so that the slash in an id such as a%2Fb does not divide the path.
        connection["path"] = connection["raw_path"].decode("latin-1")

        async def sending(message: Message) -> None:
            nonlocal status, sent
            if message["type"] == "http.response.start":
                status = message["status"]
                added = [(_ID_HEADER, request_id.encode()), (b"cache-control", b"no-store")]
                message["headers"] = [*message["headers"], *added]
            sent += len(message.get("body", b""))
            await send(message)

        await self._app(connection, receive, sending)
        # The route's name, and never the path, which holds a user's id.
        method = f"HTTP/{getattr(connection.get('route'), 'name', 'unknown')}"
        taken = int(headers.get(b"content-length", 0))
        count_call(method, str(status), time.monotonic() - began, taken, sent)
        if status >= 400:
            fields = {"method": method, "caller": connection.get(_CALLER, ""), "status": status}
            log.info("call", extra={"fields": fields})


async def _with_bounded_body(request: HttpRequest) -> HttpRequest:
    if (
        request.headers.get("content-type", "").partition(";")[0].strip().lower()
        != "application/json"
    ):
        raise HTTPException(415, "send JSON, with the header `Content-Type: application/json`")
    body = bytearray()
    try:
        async with asyncio.timeout(_BODY_SECONDS):
            async for chunk in request.stream():
                body += chunk
                if len(body) > MAX_BODY_BYTES:
                    raise LimitExceeded(f"a body holds at most {MAX_BODY_BYTES >> 20} MiB")
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(408, f"the body did not arrive within {_BODY_SECONDS} s") from None

    async def replay() -> Message:
        return {"type": "http.request", "body": bytes(body)}

    return HttpRequest(request.scope, replay)
