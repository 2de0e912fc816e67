"""Asks services that can stand in for each other, such as a group's super-peers, in turn."""

import time
from collections.abc import Callable, Sequence
from typing import TypeVar

from trustveil.errors import TrustveilError, Unavailable

_SUSPICION_SECONDS = 10.0
Answer = TypeVar("Answer")


class Failover:
    """A candidate that failed lately goes last, so that a frozen one does not slow each request."""

    def __init__(self) -> None:
        self._suspected_until: dict[str, float] = {}

    def first_answer(
        self,
        candidates: Sequence[str],
        ask: Callable[[str], Answer],
        passed_over: type[Exception] = TrustveilError,
    ) -> tuple[Answer | None, list[str]]:
        """The first answer, if there is one, and the other candidates that failed before it."""
        now, failed = time.monotonic(), list[str]()
        waiting = sorted(candidates, key=lambda name: self._suspected_until.get(name, now) > now)
        while waiting:
            name = waiting.pop(0)
            try:
                return ask(name), [other for other in failed if other != name]
            except passed_over as error:
                self._suspected_until[name] = time.monotonic() + _SUSPICION_SECONDS
                if name not in failed:
                    failed.append(name)
                    # In a rolling restart, the first may be back by the time the last has gone.
                    waiting += [name] if isinstance(error, Unavailable) else []
        return None, failed
