"""The request that a thread is working for: its id and its deadline follow it across services."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

REQUEST_ID_KEY = "x-request-id"


@dataclass(frozen=True)
class Request:
    id: str
    deadline: float | None = None
    """By `time.monotonic`."""


current_request: ContextVar[Request | None] = ContextVar("current_request", default=None)


def new_request_id() -> str:
    return secrets.token_hex(8)


@contextmanager
def traced() -> Iterator[str]:
    """Make the calls inside one request, and give its id."""
    request = Request(new_request_id())
    token = current_request.set(request)
    try:
        yield request.id
    finally:
        current_request.reset(token)
