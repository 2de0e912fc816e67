"""EASE as published (Steck, WWW 2019), with no protection: what a site could run by itself."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from trustveil.arrays.rows import Floats, Ints, Rows
from trustveil.arrays.sparse import Matrix, columns_of
from trustveil.recommend.answers import Profiles, RankingRequest, best_allowed
from trustveil.recommend.home.algebra import inverse

RIDGES = (30, 100, 300, 900)
_LARGEST_SIDE = 6000
"""Where both users and items are more than this, only so many popular items are used."""
_BLOCK = 256


@dataclass(frozen=True, eq=False)
class PlainEase:
    """Each item in a history counts as 1. It is solved over the fewer of users and items."""

    histories: Rows

    def lists(self, ridge: float, count: int, baskets: Rows | None = None) -> Ints:
        """For each of its own users or, if they are given, for each basket."""
        askers = self.histories if baskets is None else baskets
        lists = []
        for block, scores in self._scores(ridge, baskets):
            everything = np.full((len(block), askers.item_count), -1e9, np.float32)
            everything[:, self._items] = scores
            request = RankingRequest(Profiles(block, askers.take(block)), count)
            lists.append(best_allowed(everything, request)[0])
        return np.vstack(lists)

    def _scores(self, ridge: float, baskets: Rows | None) -> Iterator[tuple[Ints, Floats]]:
        held = self._matrix
        asked = held if baskets is None else self._binary(baskets)
        blocks = np.array_split(np.arange(asked.shape[0]), 1 + asked.shape[0] // _BLOCK)
        precision = inverse(self._gram + np.diag(np.full(len(self._gram), ridge, np.float32)))
        if not self._is_dual:
            precision /= -precision.diagonal()
            yield from ((block, asked[block] @ precision) for block in blocks)
            return
        solved = held.T @ precision
        solved /= 1 - held.T.multiply(solved).sum(axis=1)[:, None]
        for block in blocks:
            # For a user of the fit, the product below comes to this on every unseen item.
            if baskets is None:
                yield block, -ridge * solved[:, block].T
            else:
                yield block, (asked[block] @ held.T).toarray() @ solved.T

    @cached_property
    def _items(self) -> Ints:
        holders = self.histories.item_sizes()
        count = int(np.count_nonzero(holders))
        most = count if len(self.histories) <= _LARGEST_SIDE else min(count, _LARGEST_SIDE)
        return np.sort(np.argsort(-holders, kind="stable")[:most])

    @property
    def _is_dual(self) -> bool:
        return len(self.histories) < len(self._items)

    @cached_property
    def _matrix(self) -> Matrix:
        return self._binary(self.histories)

    @cached_property
    def _gram(self) -> Floats:
        held = self._matrix
        return (held @ held.T if self._is_dual else held.T @ held).toarray()

    def _binary(self, rows: Rows) -> Matrix:
        return columns_of(rows.with_values(np.ones(len(rows.items))), self._items)
