"""Asking several peers at once, of whom some may be missing and some may refuse."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar

from trustveil.errors import Refused, TrustveilError
from trustveil.recommend.answers import Provenance
from trustveil.transport.concurrency import fan_out

Answer = TypeVar("Answer")


@dataclass(frozen=True)
class FanOut(Generic[Answer]):
    """The outcome of asking several peers."""

    answers: dict[str, Answer]
    missing: list[str]
    refused: list[str]

    @classmethod
    def of(cls, names: Iterable[str], ask: Callable[[str], Answer]) -> "FanOut[Answer]":
        """Ask all at once. One whose answer is malformed counts as missing."""
        refused = []

        def noting_refusal(name: str) -> Answer:
            try:
                return ask(name)
            except Refused:
                refused.append(name)
                raise

        answers, absent = fan_out(names, noting_refusal, absent=TrustveilError)
        return cls(answers, [name for name in absent if name not in refused], sorted(refused))

    def provenance(self, asker: str) -> Provenance:
        return Provenance(tuple(self.missing), refusal_notes(self.refused, asker))


def refusal_notes(refused: Iterable[str], asker: str) -> tuple[str, ...]:
    names = ", ".join(name for name in refused if name != asker)
    return (f"{asker} has no grant to the rows of {names}",) if names else ()
