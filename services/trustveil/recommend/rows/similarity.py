"""How far apart disguised rows are over the items that they have in common."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from trustveil.arrays.rows import Bools, Floats, Ints, Rows
from trustveil.arrays.sparse import (
    CACHED_CELLS,
    Matrix,
    matrix_of,
    picked,
    resized,
)

_DENSE_SHARE = 0.25
"""Above this share of the rows, an item is quicker in a dense product than cell by cell."""
_OWN_SIZE_POWER = 0.35


@dataclass(frozen=True)
class Differences:
    """Askers x rows: a sum over each pair's common items, and the number of those items."""

    sums: Floats
    counts: Floats

    def __add__(self, other: "Differences") -> "Differences":
        return Differences(self.sums + other.sums, self.counts + other.counts)

    def transposed(self) -> "Differences":
        return Differences(np.ascontiguousarray(self.sums.T), np.ascontiguousarray(self.counts.T))


class RowIndex:
    """Rows laid out by item, to be compared with blocks of askers."""

    def __init__(self, rows: Rows) -> None:
        self.rows = rows

    def absolute_differences(self, askers: Rows) -> Differences:
        askers = resized(askers, self.rows.item_count)
        present, values = self._dense_part(askers)
        there, theirs, _ = np.split(self._powers, 3)
        # |a - b| = a + b - 2 min(a, b). With every cell above zero, an absent one adds no minimum.
        lowest = min(values.min(initial=0), theirs.min(initial=0))
        values, theirs = values - lowest * present, np.ascontiguousarray(theirs - lowest * there)
        sums = np.hstack((values, present)) @ np.vstack((there, theirs))
        twice = np.full(len(theirs), 2, np.float32)
        step = max(CACHED_CELLS // max(theirs.size, 1), 1)
        for span in (slice(start, start + step) for start in range(0, len(values), step)):
            sums[span] -= twice @ np.minimum(values[span, :, None], theirs)
        return self._with_sparse_part(sums, present @ there, askers, np.abs)

    def squared_differences(self, askers: Rows) -> Differences:
        askers = resized(askers, self.rows.item_count)
        present, values = self._dense_part(askers)
        # Over common items, sum (a - b)^2 = sum a^2 * 1 - 2 sum a * b + sum 1 * b^2.
        sums = np.hstack((values**2, -2 * values, present)) @ self._powers
        counts = present @ self._powers[: present.shape[1]]
        return self._with_sparse_part(sums, counts, askers, np.square)

    def _with_sparse_part(
        self, sums: Floats, counts: Floats, askers: Rows, measure: np.ufunc
    ) -> Differences:
        """Adds the differences over the other items, cell by cell, to those of the dense part."""
        np.maximum(sums, 0, out=sums)
        sparse = askers.where(~self._is_dense[askers.items])
        for span, cells, own in picked(sparse, self._by_item) if len(sparse.items) else ():
            own -= cells.data
            for totals, values in ((sums, measure(own, out=own)), (counts, 1)):
                cells.data[:] = values
                totals[span] += cells.toarray()
        return Differences(sums, counts)

    @cached_property
    def _by_item(self) -> Matrix:
        return matrix_of(self.rows).T.tocsr()

    @cached_property
    def _is_dense(self) -> Bools:
        return np.diff(self._by_item.indptr) > _DENSE_SHARE * len(self.rows)

    @cached_property
    def _powers(self) -> Floats:
        present, values = self._dense_part(self.rows)
        return np.vstack((present.T, values.T, values.T**2))

    def _dense_part(self, rows: Rows) -> tuple[Floats, Floats]:
        """Rows x dense items: one where there is a cell, and its value."""
        kept = np.flatnonzero(self._is_dense[rows.items])
        cells = rows.row_of_cell[kept], (np.cumsum(self._is_dense) - 1)[rows.items[kept]]
        present, values = np.zeros((2, len(rows), np.count_nonzero(self._is_dense)), np.float32)
        present[cells] = 1
        values[cells] = rows.values[kept]
        return present, values


def like_mindedness(agreement: Floats, common: Floats, own_sizes: Ints, sizes: Ints) -> Floats:
    """Trust or similarity, weighted by how much two rows overlap.

    Under noise, what two people chose says more than how they rated it, hence the square root.
    Long rows overlap with everyone, so the other's size is discounted more than the asker's.
    """
    weights: Floats = np.sqrt(agreement)
    weights *= common
    weights *= np.maximum(own_sizes, 1).astype(np.float32)[:, None] ** -_OWN_SIZE_POWER
    weights *= np.maximum(sizes, 1).astype(np.float32) ** (_OWN_SIZE_POWER - 1)
    np.minimum(weights, 1, out=weights)  # Rounding, or sizes that another node misstated.
    return weights
