"""Keeps the page to the operator's own browser tab.

The token travels in a header and not in a cookie: a browser sends a cookie to every port of the
same host, and attaches it to requests that other sites make.
"""

import hmac
import re
from collections.abc import Awaitable, Callable

from fastapi import FastAPI, HTTPException, Request, Response

from trustveil.api.problems import problem_of

_LOOPBACK = re.compile(r"http://(localhost|127\.0\.0\.1|\[::1\])(:\d+)?")
_MAX_BODY_BYTES = 1 << 16
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def guard(app: FastAPI, token: str) -> None:
    @app.middleware("http")
    async def admit(
        request: Request, proceed: Callable[[Request], Awaitable[Response]]
    ) -> Response:
        refusal = _refusal(request, token)
        response = problem_of(HTTPException(*refusal)) if refusal else await proceed(request)
        response.headers.update(_HEADERS)
        return response


def _refusal(request: Request, token: str) -> tuple[int, str] | None:
    headers, path = request.headers, request.scope["path"]
    own = f"http://{headers.get('Host', '')}"
    # Another site's name may be made to resolve to this machine.
    if not _LOOPBACK.fullmatch(own):
        return 403, "The dashboard answers only as localhost; from elsewhere, use a tunnel."
    site = headers.get("Sec-Fetch-Site", "none")
    if site not in ("none", "same-origin") or headers.get("Origin", own) != own:
        return 403, "The dashboard refuses requests from other sites; paste its address."
    offered = headers.get("Authorization", "").removeprefix("Bearer ")
    if path == "/":
        offered = request.query_params.get("token", "")
    if not (path.startswith("/static/") or hmac.compare_digest(offered.encode(), token.encode())):
        return 401, "Open the address that `trustveil dashboard` prints; it holds the token."
    if int(headers.get("Content-Length", 0)) > _MAX_BODY_BYTES or "Transfer-Encoding" in headers:
        return 413, f"A request states its length, which is at most {_MAX_BODY_BYTES >> 10} KiB."
    return None
