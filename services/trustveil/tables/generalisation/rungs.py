"""The values of k at which a table is partitioned, whatever levels are later granted."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

from trustveil.arrays.rows import Ints

RUNGS = (2, 5, 10, 20, 50, 100)


@dataclass(frozen=True, eq=False)
class Rung:
    """Classes made of whole classes of the rung below, which is why pooled copies gain nothing."""

    parents: Ints
    """The class of each class of the rung below; for the lowest rung, of each profile."""
    floors: Ints
    """For each column, the lowest level of its tree that a label may come from."""
    suppresses: bool = False
    """Whether class 0 is hidden in every column."""


def _every_rung() -> Iterator[int]:
    return (step * 10**power for power in count() for step in (1, 2, 5))


def rung_for(k: int) -> int:
    """The first of 1, 2, 5, 10, 20, 50, 100, 200, ... that is at least k."""
    return next(rung for rung in _every_rung() if rung >= k)


def rungs_up_to(k: int) -> list[int]:
    """Every rung from 2 to the one that serves k."""
    rungs = [RUNGS[0]]
    while rungs[-1] < k:
        rungs.append(rung_for(rungs[-1] + 1))
    return rungs
