"""Asks services that can stand in for each other, such as a group's super-peers, in turn."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from typing import TypeVar

from trustveil.errors import TrustveilError, Unavailable

_SUSPICION_SECONDS = 10.0
_HANDOVER_SECONDS = 3.0
"""Longer than an attempt to reach a restarted service at its old address."""
_PAUSE_SECONDS = 0.05
Answer = TypeVar("Answer")


class Failover:
    """A candidate that failed lately goes last, so that a frozen one does not slow each request."""

    def __init__(self) -> None:
        self._suspected_until: dict[str, float] = {}
        self._failing_since: dict[str, float] = {}

    def first_answer(
        self,
        candidates: Sequence[str],
        ask: Callable[[str], Answer],
        passed_over: type[Exception] = TrustveilError,
    ) -> tuple[Answer | None, list[str]]:
        """The first answer, if there is one, and the other candidates that failed before it."""
        now, failures = time.monotonic(), Counter[str]()
        waiting = sorted(candidates, key=lambda name: self._suspected_until.get(name, now) > now)
        all_tried = now
        while waiting:
            name = waiting.pop(0)
            if failures[name] > 1:
                time.sleep(_PAUSE_SECONDS)
            try:
                answer = ask(name)
            except passed_over as error:
                now = time.monotonic()
                self._suspected_until[name] = now + _SUSPICION_SECONDS
                self._failing_since.setdefault(name, now)
                failures[name] += 1
                all_tried = now if failures[name] == 1 else all_tried
                # In a rolling restart, the first is coming back just as the last goes down.
                last_down = max(self._failing_since.get(each, now) for each in candidates)
                # Other requests' answers clear `_failing_since`, so it alone would set no end.
                give_up = min(last_down, all_tried) + _HANDOVER_SECONDS
                may_return = failures[name] == 1 or now < give_up
                waiting += [name] if may_return and isinstance(error, Unavailable) else []
            else:
                self._failing_since.pop(name, None)
                return answer, [other for other in failures if other != name]
        return None, list(failures)
