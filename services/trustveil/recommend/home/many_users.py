"""A large peer's own users, in memory that follows the data and in bounded time for each list.

EASE runs in its primal form on a fixed number of popular items. All other items are scored by the
asker's nearest neighbours. Both leave out the largest contribution that any neighbour makes.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Self
from weakref import WeakKeyDictionary

import numpy as np

from trustveil.arrays.lookup import positions
from trustveil.arrays.rows import Floats, Ints, Rows
from trustveil.arrays.selection import along_rows, best_columns
from trustveil.arrays.sparse import (
    CACHED_CELLS,
    Matrix,
    add_up,
    columns_of,
    matrix_of,
    picked,
    spans,
)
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


class Neighbourhoods:
    """A few askers' neighbours. Each asker has a block of one matrix, so one product serves all."""

    def __init__(self, users: Ints, preferences: Matrix) -> None:
        """`users` is askers x neighbours, and `preferences` is users x items."""
        rows, width = preferences[users.ravel()], preferences.shape[1]
        sizes = np.diff(rows.indptr[:: users.shape[1]])
        shifts = np.repeat(np.arange(len(users), dtype=np.int32) * width, sizes)
        shifts += rows.indices
        self._rows = matrix_of(Rows(rows.indptr, shifts, rows.data, len(users) * width))
        self._contributions = Contributions(self._rows.T)

    def dot(self, vectors: Floats) -> Floats:
        """Askers x neighbours, from askers x items."""
        return np.asarray(self._rows @ vectors.ravel()).reshape(len(vectors), -1)

    def without_largest(self, weights: Floats) -> Floats:
        return self._for_each(self._contributions.without_largest, weights)

    def largest(self, weights: Floats) -> Floats:
        return self._for_each(self._contributions.largest, weights)

    def _for_each(self, summed: Callable[[Floats], Floats], weights: Floats) -> Floats:
        units = np.abs(weights).max(axis=1, keepdims=True, initial=1e-20)
        scores: Floats = summed((weights / units).reshape(1, -1)).reshape(len(weights), -1) * units
        return scores


@dataclass(frozen=True, eq=False)
class Neighbours:
    histories: Preferences
    items: Ints
    preferences: Matrix
    """Users x `items`."""
    holders: Matrix
    """For each item, its latest holders, each with their preference over their row's length."""
    rarity: Floats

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

    def nearest(self, askers: Preferences) -> tuple[Ints, Floats]:
        """Askers x places: the users most like each, and their overlaps. At 0 a place is empty."""
        rows = askers.rows
        weights = rows.values * self.rarity[rows.items]
        searched = np.zeros(len(weights), bool)
        for start, stop in pairwise(rows.starts.tolist()):
            rarest = np.argsort(-weights[start:stop], kind="stable")[:_ITEMS_SEARCHED]
            searched[start + rarest] = True
        overlaps = np.empty((len(askers), len(self.histories)), np.float32)
        for span, cells, own in picked(rows.with_values(weights).where(searched), self.holders):
            add_up(cells, cells.data * own, overlaps[span])
        own_rows = positions(self.histories.slots, askers.slots)
        overlaps[own_rows >= 0, own_rows[own_rows >= 0]] = 0
        users = best_columns(overlaps, min(_NEIGHBOURS, len(self.histories)))
        return users, along_rows(overlaps, users)


@dataclass(frozen=True, eq=False)
class ManyUsers:
    """Both forms at once, since most of the work of each is to fetch the neighbours' rows."""

    neighbours: Neighbours
    ease: "HeadEase | None"
    _found: WeakKeyDictionary[Preferences, tuple[Floats, Floats]] = field(
        default_factory=WeakKeyDictionary
    )

    def head_scores(self, askers: Preferences) -> Floats:
        return self._scores(askers)[0].copy()

    def neighbour_scores(self, askers: Preferences) -> Floats:
        return self._scores(askers)[1].copy()

    def _scores(self, askers: Preferences) -> tuple[Floats, Floats]:
        if askers not in self._found:
            near, ease = self.neighbours, self.ease
            users, overlaps = near.nearest(askers)
            sizes = near.histories.rows.sizes[users]
            weights = overlaps**_SHARPNESS / np.maximum(askers.rows.sizes, 1)[:, None]
            close = np.empty((len(askers), len(near.items)), np.float32)
            head = ease.solutions(askers) if ease else close[:, :0]
            for few in spans(sizes.sum(axis=1) + len(near.items), CACHED_CELLS):
                around = Neighbourhoods(users[few], near.preferences)
                close[few] = around.without_largest(weights[few])
                if ease:
                    shares = (overlaps[few] > 0) / np.sqrt(sizes[few])
                    head[few] = ease.scores(head[few], around, shares)
            self._found[askers] = head, close
        return self._found[askers]


@dataclass(frozen=True, eq=False)
class HeadEase:
    neighbours: Neighbours
    head: Matrix
    """Users x popular items."""
    columns: Ints
    """Where those items are among the neighbours' items."""
    precision: ItemVectors
    ridges: Floats
    gains: Floats

    @classmethod
    def fit(cls, head: HeadCounts, neighbours: Neighbours) -> Self:
        rows = neighbours.histories.rows
        user_ridges, item_ridges = ridge_shares(rows)
        ridge = float(_HEAD_RIDGE * user_ridges[0] / np.sqrt(rows.sizes[0]))
        ridges = ridge * item_ridges[head.items]
        precision = ItemVectors.of(head.items, inverse(head.counts + np.diag(ridges)))
        columns = np.searchsorted(neighbours.items, head.items)
        gains = 1 / (ridges * precision.vectors.diagonal())
        return cls(neighbours, columns_of(rows, head.items), columns, precision, ridges, gains)

    def scores(self, solutions: Floats, around: Neighbourhoods, shares: Floats) -> Floats:
        """An item's sum over all users follows from the solution alone, with no pass over them.

        `shares` is how much each neighbour counted in the fit.
        """
        spread = np.zeros((len(solutions), len(self.neighbours.items)), np.float32)
        spread[:, self.columns] = solutions
        largest = around.largest(around.dot(spread) * shares).take(self.columns, axis=1)
        scores: Floats = np.maximum((solutions * -self.ridges - largest) * self.gains, 0)
        return scores

    def solutions(self, askers: Preferences) -> Floats:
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
