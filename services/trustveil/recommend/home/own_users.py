"""The source that is a peer's own users: EASE (Steck, WWW 2019) with the protection of R19.

EASE predicts each item from the others by ridge regression. In its dual form a score is a weighted
sum of other users' rows, which is what lets `contributions` leave the largest term out. The dual
needs a users x users matrix, so a larger peer uses the forms in `many_users` instead.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from trustveil.arrays.lookup import positions
from trustveil.arrays.rows import Floats, Ints, Rows
from trustveil.arrays.sparse import Matrix, matrix_of
from trustveil.recommend.home.algebra import (
    ItemVectors,
    inverse,
    places_of,
    product,
    symmetric_product,
)
from trustveil.recommend.home.contributions import Contributions
from trustveil.recommend.home.many_users import (
    HeadCounts,
    HeadEase,
    ManyUsers,
    Neighbours,
    ridge_shares,
)
from trustveil.recommend.home.preferences import Preferences
from trustveil.recommend.home.signals import Signal, Source

BROAD, CLOSE, POPULARITY = "own users", "closest own users", "own popularity"
DUAL_USERS = 2500
_DUAL_CELLS = 30_000_000
"""The most users x items of the dual form, which is 120 MB."""
_BROAD_RIDGE, _CLOSE_RIDGE = 200.0, 25.0
_CLOSE_EVENTS = 60_000
"""With more events than this, the smaller ridge adds nothing that is worth its time."""


@dataclass(frozen=True, eq=False)
class OwnUsers:
    histories: Preferences
    """In order of slot, with liked items only."""
    signals: tuple[Signal, ...]
    head: HeadCounts | None = None

    @classmethod
    def fit(cls, histories: Preferences, head: HeadCounts | None = None) -> Self:
        """`head` may give the counts of a large peer's popular items, if they are known."""
        histories = histories.liked()
        holders = histories.rows.item_sizes()
        shared = np.flatnonzero(holders > 1)
        if not len(shared):
            return cls(histories, ())
        cells = len(histories) * np.count_nonzero(holders)
        popularity = _popularity(histories, shared)
        if len(histories) <= DUAL_USERS and cells <= _DUAL_CELLS:
            return cls(histories, (*_dual_signals(histories, holders, shared), popularity))
        head = head or HeadCounts.of(histories.rows)
        near = Neighbours.of(histories, np.union1d(shared, head.items))
        many = ManyUsers(near, HeadEase.fit(head, near) if len(head.items) else None)
        signals = [Signal(CLOSE, Source.OWN_USERS, 0.4, near.items, many.neighbour_scores)]
        if many.ease:
            signals.insert(0, Signal(BROAD, Source.OWN_USERS, 0.6, head.items, many.head_scores))
        return cls(histories, (*signals, popularity), head)

    def reduced_to(self, histories: Preferences, changed: Ints) -> Self:
        """The fit of `histories`, which differ from these only in the rows of slots `changed`."""
        if self.head is None:
            return self.fit(histories)
        before, after = (
            each.take(np.flatnonzero(np.isin(each.slots, changed))).liked().rows
            for each in (self.histories, histories)
        )
        return self.fit(histories, self.head.replacing(before, after))


@dataclass(frozen=True, eq=False)
class _DualEase:
    histories: Preferences
    precision: Floats
    """Users x users: the inverse of their overlaps plus the ridge."""
    user_weights: ItemVectors
    contributions: Contributions
    gains: Floats
    """For each item, what makes up for EASE's ban on predicting an item from itself."""

    def scores(self, askers: Preferences) -> Floats:
        rows = positions(self.histories.slots, askers.slots)
        weights = self._weights(askers.rows, rows)
        # An asker who is among the users gets the exact weights of a fit without them.
        inside = np.flatnonzero(rows >= 0)
        own = rows[inside]
        shares = weights[inside, own] / self.precision[own, own]
        weights[inside] -= shares[:, None] * self.precision[own]
        weights[inside, own] = 0
        scores = self.contributions.without_largest(weights)
        scores *= self.gains
        return scores

    def _weights(self, askers: Rows, rows: Ints) -> Floats:
        """Askers x users, give or take a multiple of each asker's own row of `precision`.

        That spares the sum over a history that is as it was fitted: it gives only its own user.
        """
        stored = [
            row >= 0 and _likes_the_same(askers.row(asker), self.histories.rows.row(row))
            for asker, row in enumerate(rows.tolist())
        ]
        if not any(stored):
            return self.user_weights.summed(askers)
        weights = np.zeros((len(askers), len(self.precision)), np.float32)
        weights[stored, rows[stored]] = 1
        if not all(stored):
            others = np.flatnonzero(np.logical_not(stored))
            weights[others] = self.user_weights.summed(askers.take(others))
        return weights


def _likes_the_same(asker: tuple[Ints, Floats], stored: tuple[Ints, Floats]) -> bool:
    liked = asker[1] > 0
    return all(a[liked].tobytes() == b.tobytes() for a, b in zip(asker, stored, strict=True))


def _dual_signals(histories: Preferences, holders: Ints, shared: Ints) -> list[Signal]:
    held = np.flatnonzero(holders)
    user_ridges, item_ridges = ridge_shares(histories.rows)
    by_item: Matrix = matrix_of(histories.rows).T.tocsr()[held]
    inputs = by_item.copy()
    inputs.data /= np.repeat(item_ridges[held], holders[held])
    overlaps = symmetric_product(by_item.T, inputs)
    outputs = np.flatnonzero(holders[held] > 1)
    contributions = Contributions(by_item[outputs])
    plan = [(BROAD, 0.6, _BROAD_RIDGE), (CLOSE, 0.2, _CLOSE_RIDGE)]
    affordable = by_item.nnz <= _CLOSE_EVENTS and 2 * len(held) * len(histories) <= _DUAL_CELLS
    signals = []
    for name, prior, ridge in plan[: 2 if affordable else 1]:
        precision = inverse(overlaps + np.diag(ridge * user_ridges))
        user_weights = product(inputs, precision)
        leverage: Floats = by_item.multiply(user_weights).sum(axis=1)[outputs]
        vectors = ItemVectors.of(held, user_weights)
        ease = _DualEase(histories, precision, vectors, contributions, 1 / (1 - leverage))
        signals.append(Signal(name, Source.OWN_USERS, prior, shared, ease.scores))
    return signals


def _popularity(histories: Preferences, shared: Ints) -> Signal:
    """How much the peer's users like each item, without the asker and the one who likes it most."""
    rows, places = histories.rows, places_of(shared)
    largest = np.zeros(rows.item_count, np.float32)
    np.maximum.at(largest, rows.items, rows.values)
    totals = (rows.item_sums(rows.values) - largest)[None, shared].astype(np.float32)

    def scores(askers: Preferences) -> Floats:
        found = totals.repeat(len(askers), 0)
        for asker, row in enumerate(positions(histories.slots, askers.slots).tolist()):
            if row >= 0:
                items, values = rows.row(row)
                columns = places.take(items, mode="clip")
                own, values = columns[columns >= 0], values[columns >= 0]
                found[asker, own] = np.maximum(totals[0, own] - values - 1e-4, 0)
        return found

    return Signal(POPULARITY, Source.OWN_USERS, 0.15, shared, scores)
