"""What a node keeps of a handshake: for each of its users, the best among the other's users.

A list is somewhat longer than it need be, and remembers its floor: no user who is not on it
weighs more. When rows change or are retracted they leave the lists, and only they are compared
again. A user whose list has thereby become too short is compared afresh, so the result is always
what starting over would give.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from trustveil.arrays.lookup import positions
from trustveil.arrays.rows import Bools, Floats, Ints, Rows
from trustveil.recommend.rows.shortlist import Shortlist
from trustveil.recommend.rows.trust import TrustSettings

_FEWEST_SPARE = 8


@dataclass(frozen=True)
class RowVersions:
    """A node's rows, by ascending pseudonym, each with a stamp that changes when its cells do."""

    pseudonyms: Ints
    stamps: Ints

    @classmethod
    def of(cls, pseudonyms: Ints, rows: Rows) -> Self:
        bits = rows.values.astype(np.float32).view(np.uint32).astype(np.uint64)
        cells = (bits + np.uint64(1)) * (2 * rows.items.astype(np.uint64) + np.uint64(1))
        running = np.concatenate((np.zeros(1, np.uint64), np.cumsum(cells)))
        return cls(pseudonyms.astype(np.uint64), np.diff(running[rows.starts]))

    @classmethod
    def empty(cls) -> Self:
        return cls(np.zeros(0, np.uint64), np.zeros(0, np.uint64))

    def __len__(self) -> int:
        return len(self.pseudonyms)

    def where(self, kept: Bools) -> "RowVersions":
        return RowVersions(self.pseudonyms[kept], self.stamps[kept])

    def places_in(self, other: "RowVersions") -> Ints:
        """Where each row stands in `other`; -1 if it is missing there or differs."""
        places = positions(other.pseudonyms, self.pseudonyms)
        same = np.append(other.stamps, np.uint64(0))[places] == self.stamps
        return np.where(same, places, -1)


@dataclass(frozen=True)
class KeptList:
    """For each own user, the best of the other node's users, of whom `needed` must be known."""

    entries: Shortlist
    floors: Floats
    needed: int

    @classmethod
    def empty(cls, users: int, others: int, needed: int) -> Self:
        places = min(needed + max(needed // 4, _FEWEST_SPARE), others + 1)
        return cls(Shortlist.empty(users, places), np.zeros(users, np.float32), needed)

    @property
    def too_short(self) -> Bools:
        return (self.floors > 0) & (self.entries.sizes < self.needed)

    def carried(self, sources: Ints, numbers: Ints, others: int) -> "KeptList":
        """Own user u gets the list of `sources[u]`, or none for -1, with entries renumbered."""
        carried = KeptList.empty(len(sources), others, self.needed)
        users = np.flatnonzero(sources >= 0)
        carried.floors[users] = self.floors[sources[users]]
        carried.admit(users, self.entries.take(sources[users]).renumbered(numbers))
        return carried

    def admit(self, users: Ints, candidates: Shortlist) -> None:
        """Offer the lists of `users` some candidates who are not on them."""
        places = self.entries.weights.shape[1]
        best = Shortlist.joined([self.entries.take(users), candidates]).best(places)
        floors = np.maximum(self.floors[users], best.weights.min(axis=1))
        self.floors[users] = floors
        self.entries.users[users] = best.users
        self.entries.weights[users] = best.weights * (best.weights >= floors[:, None])


@dataclass(frozen=True)
class HandshakeResult:
    """The lists that came of comparing the `own` rows with `their` rows.

    The first list is by like-mindedness. The paper's formulas need a second, by plain trust.
    """

    own: RowVersions
    their: RowVersions
    lists: tuple[KeptList, ...]

    @classmethod
    def none(cls, settings: TrustSettings) -> Self:
        lists = tuple(KeptList.empty(0, 0, needed) for needed in list_lengths(settings))
        return cls(RowVersions.empty(), RowVersions.empty(), lists)

    def carried(
        self,
        own: RowVersions,
        their: RowVersions,
        own_kept: Bools | None = None,
        their_kept: Bools | None = None,
    ) -> "HandshakeResult":
        """What still holds for these rows, leaving out any that the masks do not keep."""
        sources, numbers = own.places_in(self.own), self.their.places_in(their)
        if own_kept is not None:
            sources = np.where(own_kept, sources, -1)
        if their_kept is not None:
            numbers = np.where(np.append(their_kept, False)[numbers], numbers, -1)
        lists = tuple(kept.carried(sources, numbers, len(their)) for kept in self.lists)
        return HandshakeResult(own, their, lists)

    def outdated(self, own: RowVersions, their: RowVersions) -> tuple[Bools, Bools]:
        """Which of these rows have to be compared with all of the other side's."""
        short = np.any([kept.too_short for kept in self.carried(own, their).lists], axis=0)
        return (own.places_in(self.own) < 0) | short, their.places_in(self.their) < 0

    def covers_same_rows(self, other: "HandshakeResult") -> bool:
        versions = (self.own, other.own), (self.their, other.their)
        return all(len(a) == len(b) and np.all(a.places_in(b) >= 0) for a, b in versions)

    def without(self, pseudonyms: Ints) -> "HandshakeResult":
        """With no trace of these rows, on either side; the same object if it had none."""
        own, their = (r.where(~np.isin(r.pseudonyms, pseudonyms)) for r in (self.own, self.their))
        if (len(own), len(their)) == (len(self.own), len(self.their)):
            return self
        return self.carried(own, their)


def list_lengths(settings: TrustSettings) -> tuple[int, ...]:
    if settings.refined:
        return (max(settings.like_minded, settings.trustees),)
    return settings.like_minded, settings.trustees
