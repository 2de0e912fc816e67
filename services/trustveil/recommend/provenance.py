"""How an answer came about. The client reads this too, so it needs no NumPy."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import fsum
from typing import Self


@dataclass(frozen=True)
class GroupAnswer:
    """Who answered for one peer group, and on what grounds."""

    group: str
    superpeer: str
    neighbours: float
    similarity: float


@dataclass(frozen=True)
class Provenance:
    """What the asker should know about how an answer came about."""

    missing: tuple[str, ...] = ()
    """Services that did not answer."""
    notes: tuple[str, ...] = ()
    groups: tuple[GroupAnswer, ...] = ()

    @classmethod
    def combine(cls, parts: Sequence["Provenance"]) -> Self:
        """One account of several blocks, in which a group's figures are their mean."""
        seen: dict[tuple[str, str], list[tuple[float, float]]] = {}
        for answer in (answer for part in parts for answer in part.groups):
            figures = (answer.neighbours, answer.similarity)
            seen.setdefault((answer.group, answer.superpeer), []).append(figures)
        return cls(
            tuple(sorted({name for part in parts for name in part.missing})),
            tuple(dict.fromkeys(note for part in parts for note in part.notes)),
            tuple(GroupAnswer(*who, *_means(figures)) for who, figures in seen.items()),
        )


def _means(rows: Sequence[Sequence[float]]) -> list[float]:
    return [fsum(column) / len(rows) for column in zip(*rows, strict=True)]
