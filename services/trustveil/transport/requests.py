"""The request that a thread is working for: its id and its deadline follow it across services."""

import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

REQUEST_ID_KEY = "x-request-id"
TOKEN_KEY = "trustveil-token"
_REQUEST_ID = re.compile(r"[A-Za-z0-9_-]{1,64}")


@dataclass(frozen=True)
class Request:
    id: str
    deadline: float | None = None
    """By `time.monotonic`."""
    token: str | None = field(default=None, repr=False)
    """In the HTTP service: the bearer token of the application for which it calls."""


current_request: ContextVar[Request | None] = ContextVar("current_request", default=None)


def new_request_id() -> str:
    return secrets.token_hex(8)


def accepted_id(given: object) -> str:
    """The id that a caller chose, if it is fit for a log, or else a new one."""
    return given if isinstance(given, str) and _REQUEST_ID.fullmatch(given) else new_request_id()


@contextmanager
def traced() -> Iterator[str]:
    """Make the calls inside one request, and give its id."""
    request = Request(new_request_id())
    token = current_request.set(request)
    try:
        yield request.id
    finally:
        current_request.reset(token)
