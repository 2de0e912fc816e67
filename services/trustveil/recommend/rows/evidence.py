"""What a set of disguised rows says about every item, so that nobody need name one."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from trustveil.arrays.rows import Floats, Rows
from trustveil.arrays.sparse import Matrix, add_up, matrix_of, picked, ratio
from trustveil.recommend.rows.similarity import RowIndex

_DENSE_PICKS = 0.15
"""Askers who pick over this share of the rows, as long paths do, are quicker by products."""
_PATTERNS = 16
_ROWS_A_PATTERN = 8
_DISLIKE = 3
"""A cell this many deviations below its user's mean no longer counts as a choice."""


@dataclass(frozen=True)
class ItemSummary:
    """Each item's sum and number of disguised cells, over `users` rows."""

    sums: Floats
    counts: Floats
    users: int

    @classmethod
    def total(cls, parts: Iterable["ItemSummary"], item_count: int) -> Self:
        sums, counts = np.zeros((2, item_count))
        users = 0
        for part in parts:
            sums += part.sums
            counts += part.counts
            users += part.users
        return cls(sums, counts, users)

    @property
    def shares(self) -> Floats:
        """How strongly the average user chose each item."""
        shares: Floats = np.maximum(self.counts + self.sums / _DISLIKE, 0) / max(self.users, 1)
        return shares


class DisguisedMatrix(RowIndex):
    """Disguised rows that answer askers. In `picks`, each asker gives some of them a weight."""

    @cached_property
    def summary(self) -> ItemSummary:
        rows = self.rows
        counts = rows.item_sizes().astype(np.float64)
        return ItemSummary(rows.item_sums(rows.values), counts, int(np.count_nonzero(rows.sizes)))

    def opinions(self, picks: Rows) -> Floats:
        """3 x askers x items: sums of weight * z' and of weight, and the number of cells."""
        if len(picks.items) > _DENSE_PICKS * len(picks) * len(self.rows):
            weights = picks.dense()
            is_picked = picks.with_values(np.ones_like(picks.values)).dense()
            products = weights @ self._values, weights @ self._cells, is_picked @ self._cells
            return np.array(products)
        planes = np.empty((3, len(picks), self.rows.item_count), np.float32)
        for span, cells, weights in picked(picks, self._values):
            add_up(cells, cells.data * weights, planes[0, span])
            add_up(cells, weights, planes[1, span])
            add_up(cells, 1, planes[2, span])
        return planes

    def choices(self, picks: Rows) -> Floats:
        """Askers x items: the weighted sum of how strongly the picked users chose each item."""
        plane = np.empty((len(picks), self.rows.item_count), np.float32)
        for span, cells, weights in picked(picks, self._choices):
            add_up(cells, cells.data * weights, plane[span])
        return plane

    @cached_property
    def patterns(self) -> Floats:
        """Items x patterns: which items go together in these rows.

        These are the leading singular vectors, found by subspace iteration from the most chosen
        items, and scaled so that a pattern no stronger than the last counts for nothing.
        """
        chosen = self._cells
        count = int(np.clip(self.summary.users // _ROWS_A_PATTERN, 1, _PATTERNS))
        users = chosen[:, np.argsort(-self.summary.counts, kind="stable")[:count]].toarray()
        for _ in range(3):
            basis = np.linalg.qr(chosen.T @ users).Q
            users = chosen @ basis
        strengths, rotation = np.linalg.eigh(users.T @ users)
        floor = max(strengths[0], 1)
        patterns: Floats = basis @ rotation * np.sqrt(1 - floor / np.maximum(strengths, floor))
        return patterns

    @cached_property
    def _values(self) -> Matrix:
        return matrix_of(self.rows)

    @cached_property
    def _cells(self) -> Matrix:
        return matrix_of(self.rows.with_values(np.ones(len(self.rows.items))))

    @cached_property
    def _choices(self) -> Matrix:
        return matrix_of(strength_of_choice(self.rows))


def strength_of_choice(scores: Rows) -> Rows:
    """Having rated an item counts for one; liking it counts for more, disliking it for less."""
    return scores.with_values(np.maximum(0, 1 + scores.values / _DISLIKE))


def as_shares(picks: Rows) -> Rows:
    """Weights that add up to one for each asker."""
    return picks.with_values(ratio(picks.values, picks.row_sums(picks.values)[picks.row_of_cell]))
