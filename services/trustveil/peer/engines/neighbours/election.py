"""Elects a group's super-peer for each request, and moves on to the next when it fails."""

import time
from collections.abc import Callable, Iterable
from typing import TypeVar

from trustveil.errors import TrustveilError
from trustveil.network.roster import elect
from trustveil.transport.requests import current_request, new_request_id

_SUSPICION_SECONDS = 10.0
Answer = TypeVar("Answer")


class Election:
    """A candidate that failed lately goes last, so that a frozen one does not slow each request."""

    def __init__(self) -> None:
        self._suspected_until: dict[str, float] = {}

    def ask(
        self, candidates: Iterable[str], ask: Callable[[str], Answer]
    ) -> tuple[Answer | None, list[str]]:
        """The first answer, if there is one, and the candidates that failed before it."""
        request, now = current_request.get(), time.monotonic()
        order = elect(candidates, request.id if request else new_request_id())
        failed: list[str] = []
        for name in sorted(order, key=lambda name: self._suspected_until.get(name, now) > now):
            try:
                return ask(name), failed
            except TrustveilError:
                self._suspected_until[name] = time.monotonic() + _SUSPICION_SECONDS
                failed.append(name)
        return None, failed
