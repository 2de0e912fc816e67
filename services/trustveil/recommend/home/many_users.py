"""A large peer's own users, in memory that follows the data and in bounded time for each list.

EASE runs in its primal form on a fixed number of popular items. All other items are scored by the
asker's nearest neighbours. Both leave out the largest contribution that any neighbour makes.
"""

from dataclasses import dataclass, field
from typing import Self
from weakref import WeakKeyDictionary

import numpy as np

from trustveil.arrays.lookup import positions
from trustveil.arrays.rows import Floats, Ints, Rows
from trustveil.arrays.sparse import Matrix, columns_of, matrix_of
from trustveil.recommend.home.algebra import ItemVectors, inverse
from trustveil.recommend.home.contributions import Contributions
from trustveil.recommend.home.preferences import Preferences

_HEAD_ITEMS = 2500
_FEWEST_HOLDERS = 20
_HEAD_RIDGE = 400.0
_ITEM_DAMPING = 0.3
_NEIGHBOURS = 200
_HOLDERS_SEARCHED = 500
_ITEMS_SEARCHED = 64
"""A search reads so many holders of each of so many of the asker's rarest items."""
_SHARPNESS = 2


def ridge_shares(rows: Rows) -> tuple[Floats, Floats]:
    """Factors on the ridge that make long histories and popular items count for less."""
    holders = rows.item_sizes()
    users, items = np.sqrt(rows.sizes), (holders + 1.0) ** _ITEM_DAMPING
    users *= np.average(1 / users, weights=rows.sizes)
    items *= np.average(1 / items, weights=holders)
    return users.astype(np.float32), items.astype(np.float32)


@dataclass(frozen=True, eq=False)
class HeadCounts:
    """For each two popular items, the sum of n^-1/2 times both preferences over all users."""

    items: Ints
    counts: Floats

    @classmethod
    def of(cls, rows: Rows) -> Self:
        holders = rows.item_sizes()
        items = np.sort(np.argsort(-holders, kind="stable")[:_HEAD_ITEMS])
        items = items[holders[items] >= _FEWEST_HOLDERS]
        return cls(items, _pair_sums(rows, items))

    def replacing(self, before: Rows, after: Rows) -> Self:
        change = _pair_sums(after, self.items) - _pair_sums(before, self.items)
        return type(self)(self.items, self.counts + change)


def _pair_sums(rows: Rows, items: Ints) -> Floats:
    roots = np.repeat(np.maximum(rows.sizes, 1).astype(np.float32) ** -0.25, rows.sizes)
    weighted = columns_of(rows.with_values(rows.values * roots), items)
    return (weighted.T.tocsr() @ weighted).toarray()


@dataclass(frozen=True, eq=False)
class Neighbourhood:
    """The users most like one asker, who is not among them."""

    users: Ints
    overlaps: Floats
    contributions: Contributions


@dataclass(frozen=True, eq=False)
class Neighbours:
    histories: Preferences
    items: Ints
    preferences: Matrix
    """Users x `items`."""
    holders: Matrix
    """For each item, its latest holders, each with their preference over their row's length."""
    rarity: Floats
    _found: WeakKeyDictionary[Preferences, list[Neighbourhood]] = field(
        default_factory=WeakKeyDictionary
    )
    """Two signals ask about each block of askers, and the search is most of their work."""

    @classmethod
    def of(cls, histories: Preferences, items: Ints) -> Self:
        rows = histories.rows
        by_item = matrix_of(rows).T.tocsr()
        sizes = np.diff(by_item.indptr)
        kept = np.minimum(sizes, _HOLDERS_SEARCHED)
        cells = np.repeat(by_item.indptr[1:] - np.cumsum(kept), kept) + np.arange(kept.sum())
        users = by_item.indices[cells]
        values = by_item.data[cells] / np.sqrt(rows.sizes)[users]
        holders = matrix_of(Rows.from_sizes(kept, users, values, len(rows)))
        rarity = np.log1p(len(rows) / (sizes + 1.0)).astype(np.float32)
        return cls(histories, items, columns_of(rows, items), holders, rarity)

    def around(self, askers: Preferences) -> list[Neighbourhood]:
        if askers not in self._found:
            own_rows = positions(self.histories.slots, askers.slots).tolist()
            self._found[askers] = [
                self._nearest(*askers.rows.row(asker), own) for asker, own in enumerate(own_rows)
            ]
        return self._found[askers]

    def scores(self, askers: Preferences) -> Floats:
        scores = np.zeros((len(askers), len(self.items)), np.float32)
        for asker, near in enumerate(self.around(askers)):
            if len(near.users):
                weights = near.overlaps[None] ** _SHARPNESS / askers.rows.sizes[asker]
                scores[asker] = near.contributions.without_largest(weights)
        return scores

    def _nearest(self, items: Ints, values: Floats, own_row: int) -> Neighbourhood:
        weights = values * self.rarity[items]
        rarest = np.argsort(-weights, kind="stable")[:_ITEMS_SEARCHED]
        overlaps = np.asarray(self.holders[items[rarest]].T @ weights[rarest])
        if own_row >= 0:
            overlaps[own_row] = 0
        users = np.flatnonzero(overlaps > 0)
        if len(users) > _NEIGHBOURS:
            users = users[np.argpartition(overlaps[users], -_NEIGHBOURS)[-_NEIGHBOURS:]]
        return Neighbourhood(users, overlaps[users], Contributions(self.preferences[users].T))


@dataclass(frozen=True, eq=False)
class HeadEase:
    neighbours: Neighbours
    head: Matrix
    """Users x popular items."""
    columns: Ints
    """Where those items are among the neighbours' items."""
    precision: ItemVectors
    ridges: Floats

    @classmethod
    def fit(cls, head: HeadCounts, neighbours: Neighbours) -> Self:
        rows = neighbours.histories.rows
        user_ridges, item_ridges = ridge_shares(rows)
        ridge = float(_HEAD_RIDGE * user_ridges[0] / np.sqrt(rows.sizes[0]))
        ridges = ridge * item_ridges[head.items]
        precision = ItemVectors.of(head.items, inverse(head.counts + np.diag(ridges)))
        columns = np.searchsorted(neighbours.items, head.items)
        return cls(neighbours, columns_of(rows, head.items), columns, precision, ridges)

    def scores(self, askers: Preferences) -> Floats:
        """An item's sum over all users follows from the solution alone, with no pass over them."""
        sizes, solutions = self.neighbours.histories.rows.sizes, self._solutions(askers)
        scores, spread = solutions * -self.ridges, np.zeros(len(self.neighbours.items), np.float32)
        for asker, near in enumerate(self.neighbours.around(askers)):
            spread[self.columns] = solutions[asker]
            weights = near.contributions.preferences.T @ spread / np.sqrt(sizes[near.users])
            scores[asker] -= near.contributions.largest(weights[None])[0, self.columns]
        scores /= self.ridges * self.precision.vectors.diagonal()
        return np.maximum(scores, 0, out=scores)

    def _solutions(self, askers: Preferences) -> Floats:
        """An asker's own stored row is taken out of the fit, by Sherman and Morrison's formula."""
        histories, solutions = self.neighbours.histories, self.precision.summed(askers.rows)
        rows = positions(histories.slots, askers.slots)
        inside, own = np.flatnonzero(rows >= 0), rows[rows >= 0]
        stored = self.head[own].toarray()
        # A stored row differs little from the asker's history, so its solution is a correction.
        changes = stored - self.precision.dense(askers.rows)[inside]
        changed = np.flatnonzero(changes.any(axis=0))
        shifts = solutions[inside] + changes[:, changed] @ self.precision.vectors[changed]
        room = np.sqrt(histories.rows.sizes[own]) - np.vecdot(stored, shifts)
        solutions[inside] += shifts * (np.vecdot(stored, solutions[inside]) / room)[:, None]
        return solutions
