"""Services that fell silent, so that one request waits for such a service and not every request."""

import threading
from collections.abc import Callable
from contextlib import suppress

from trustveil.errors import TrustveilError


class CircuitBreaker:
    """A silent service is watched while anyone asks for it, and is back once it answers."""

    def __init__(self, answers: Callable[[str], bool]) -> None:
        self._answers = answers
        self._lock = threading.Lock()
        self._asked_for: dict[str, bool] = {}

    def is_silent(self, name: str) -> bool:
        with self._lock:
            if name in self._asked_for:
                self._asked_for[name] = True
            return name in self._asked_for

    def note(self, name: str) -> None:
        with self._lock:
            if name not in self._asked_for:
                self._asked_for[name] = True
                threading.Thread(target=self._watch, args=(name,), daemon=True).start()

    def _watch(self, name: str) -> None:
        try:
            with suppress(TrustveilError):
                while self._asked_for[name]:
                    self._asked_for[name] = False
                    if self._answers(name):
                        return
        finally:
            with self._lock:
                del self._asked_for[name]
