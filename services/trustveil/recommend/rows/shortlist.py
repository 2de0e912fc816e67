"""Each asker's few best candidates, which is all that is ever kept of a comparison."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from trustveil.arrays.rows import Floats, Ints, Rows
from trustveil.arrays.selection import along_rows, best_columns


@dataclass(frozen=True)
class Shortlist:
    """Askers x places, in no order. A place of weight zero is empty, whichever user it names."""

    users: Ints
    weights: Floats

    @classmethod
    def empty(cls, askers: int, places: int = 0) -> Self:
        return cls(np.zeros((askers, places), np.int32), np.zeros((askers, places), np.float32))

    @classmethod
    def of(cls, users: Ints, weights: Floats) -> Self:
        """The same candidates for every asker; `weights` is askers x `users`."""
        return cls(np.broadcast_to(users.astype(np.int32), weights.shape), weights)

    @classmethod
    def joined(cls, lists: Sequence["Shortlist"]) -> Self:
        """The same askers' candidates from several sources."""
        return cls(np.hstack([s.users for s in lists]), np.hstack([s.weights for s in lists]))

    @classmethod
    def stacked(cls, lists: Sequence["Shortlist"]) -> Self:
        """Lists of equal length for several blocks of askers."""
        return cls(np.vstack([s.users for s in lists]), np.vstack([s.weights for s in lists]))

    def __len__(self) -> int:
        return len(self.users)

    @property
    def sizes(self) -> Ints:
        sizes: Ints = np.count_nonzero(self.weights, axis=1)
        return sizes

    def take(self, askers: Ints | slice) -> "Shortlist":
        return Shortlist(self.users[askers], self.weights[askers])

    def best(self, count: int) -> "Shortlist":
        if self.weights.shape[1] <= count:
            return self
        places = best_columns(self.weights, count)
        return Shortlist(along_rows(self.users, places), along_rows(self.weights, places))

    def renumbered(self, numbers: Ints) -> "Shortlist":
        """User u becomes `numbers[u]`, or leaves the lists if that is -1."""
        users = np.append(numbers, -1).astype(np.int32)[np.where(self.weights > 0, self.users, -1)]
        return Shortlist(np.maximum(users, 0), self.weights * (users >= 0))

    def compacted(self, user_count: int) -> tuple[Ints, "Shortlist"]:
        """The users who are on any list, and the lists as positions among those."""
        named = np.bincount(self.users[self.weights > 0], minlength=user_count) > 0
        return np.flatnonzero(named), self.renumbered(np.cumsum(named) - 1)

    def of_askers(self, askers: Ints, first_user: int) -> "Shortlist":
        """These askers' lists, an empty one for -1, with users counted from `first_user`."""
        found, known = Shortlist.empty(len(askers), self.users.shape[1]), askers >= 0
        found.weights[known] = self.weights[askers[known]]
        found.users[known] = self.users[askers[known]] + first_user
        found.users[found.weights == 0] = 0
        return found

    def tapered(self, count: int) -> "Shortlist":
        """The best `count`, each weighted by its lead over the last, so that the cut is smooth."""
        best = self.best(count)
        if best.weights.shape[1] < count:
            return best
        return Shortlist(best.users, best.weights - best.weights.min(axis=1, keepdims=True))

    def picks(self, user_count: int) -> Rows:
        """The lists as sparse rows whose items are users."""
        order = np.argsort(self.users, axis=1)
        weights = along_rows(self.weights, order)
        users = along_rows(self.users, order)
        return Rows.from_sizes(self.sizes, users[weights > 0], weights[weights > 0], user_count)
