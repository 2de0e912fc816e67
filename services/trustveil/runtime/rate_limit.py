"""How often, and how many at once, each caller may call."""

import threading
import time
from collections.abc import Hashable
from dataclasses import dataclass

from trustveil.errors import LimitExceeded
from trustveil.transport.status import SLOW_DOWN


@dataclass
class _Bucket:
    """A token bucket, and the number of calls under way."""

    calls_left: float
    refilled: float
    open_calls: int = 0


class RateLimit:
    def __init__(self, calls_per_second: float, calls_at_once: int) -> None:
        self._rate = calls_per_second
        self._burst = max(calls_per_second, 1)
        self._at_once = calls_at_once
        self._lock = threading.Lock()
        self._buckets: dict[Hashable, _Bucket] = {}

    def enter(self, caller: Hashable) -> None:
        """Admit one call, which `leave` must end."""
        with self._lock:
            now = time.monotonic()
            bucket = self._buckets.setdefault(caller, _Bucket(self._burst, now))
            earned = max(now - bucket.refilled, 0) * self._rate
            bucket.calls_left, bucket.refilled = min(self._burst, bucket.calls_left + earned), now
            if bucket.calls_left < 1:
                raise LimitExceeded(f"more than {self._rate:g} calls a second", SLOW_DOWN)
            if bucket.open_calls >= self._at_once:
                raise LimitExceeded(f"more than {self._at_once} calls at once", SLOW_DOWN)
            bucket.calls_left -= 1
            bucket.open_calls += 1

    def leave(self, caller: Hashable) -> None:
        with self._lock:
            self._buckets[caller].open_calls -= 1
