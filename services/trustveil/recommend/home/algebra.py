"""Matrix steps that several sources share. All stay in single precision and release the GIL."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from trustveil.arrays.rows import Floats, Ints, Rows
from trustveil.arrays.sparse import Compressed, Matrix, matrix_of

_SMALL_MATRIX = 64
_COLUMNS_AT_ONCE = 128
_FIRST_LIFT, _MOST_LIFTS = np.float32(0.05), 6


@dataclass(frozen=True, eq=False)
class ItemVectors:
    """A vector for each of some items. A history maps to the weighted sum of its items' vectors."""

    places: Ints
    vectors: Floats

    @classmethod
    def of(cls, items: Ints, vectors: Floats) -> Self:
        return cls(places_of(items), np.ascontiguousarray(vectors, np.float32))

    def summed(self, rows: Rows) -> Floats:
        places = self.places.take(rows.items, mode="clip")
        weights = np.where(places < 0, 0, rows.values)
        if len(rows) == 1:  # Building a sparse matrix would take longer than the sum.
            return weights[None] @ self.vectors[places]
        placed = Rows(rows.starts, np.maximum(places, 0), weights, len(self.vectors))
        return matrix_of(placed) @ self.vectors

    def dense(self, rows: Rows) -> Floats:
        """Rows x these items."""
        places = self.places.take(rows.items, mode="clip")
        found, has_place = np.zeros((len(rows), len(self.vectors)), np.float32), places >= 0
        found[rows.row_of_cell[has_place], places[has_place]] = rows.values[has_place]
        return found


def places_of(items: Ints) -> Ints:
    """Each position's place in `items`, or -1. The last is -1, so read it with `mode="clip"`."""
    places = np.full(items.max(initial=0) + 2, -1, np.int32)
    places[items] = np.arange(len(items))
    return places


def product(sparse: Matrix, dense: Floats) -> Floats:
    """A few columns at a time, which stay in the cache while each is read many times."""
    found = np.empty((sparse.shape[0], dense.shape[1]), np.float32)
    for start in range(0, dense.shape[1], _COLUMNS_AT_ONCE):
        columns = slice(start, start + _COLUMNS_AT_ONCE)
        found[:, columns] = sparse @ dense[:, columns]
    return found


def symmetric_product(left: Compressed, right: Matrix) -> Floats:
    """Of two sparse matrices whose product is dense and symmetric, for half the work."""
    rows, by_column = left.tocsr(), right.T.tocsr()
    found = np.empty((rows.shape[0], rows.shape[0]), np.float32)
    for start in range(0, len(found), _COLUMNS_AT_ONCE):
        columns = slice(start, start + _COLUMNS_AT_ONCE)
        found[start:, columns] = rows[start:] @ by_column[columns].T.toarray(order="C")
        found[columns, start:] = found[start:, columns].T
    return found


def inverse(matrix: Floats) -> Floats:
    """Of a symmetric matrix. Its diagonal is raised if that is needed to make it positive definite.

    NumPy's own inverse would work in double precision, at several times the time and memory.
    """
    lift = np.abs(matrix.diagonal()).mean() * _FIRST_LIFT
    for _ in range(_MOST_LIFTS):
        try:
            root = _inverse_root(matrix)
            return root.T @ root
        except np.linalg.LinAlgError:
            matrix, lift = matrix + np.diag(np.full(len(matrix), lift)), 3 * lift
    raise np.linalg.LinAlgError("the matrix is far from positive definite")


def _inverse_root(matrix: Floats) -> Floats:
    """The inverse of the Cholesky factor, by halves."""
    if len(matrix) <= _SMALL_MATRIX:
        return np.linalg.inv(np.linalg.cholesky(matrix))
    first, second = slice(len(matrix) // 2), slice(len(matrix) // 2, None)
    root = np.zeros_like(matrix)
    root[first, first] = top = _inverse_root(matrix[first, first])
    side = matrix[second, first] @ top.T
    root[second, second] = bottom = _inverse_root(matrix[second, second] - side @ side.T)
    root[second, first] = -bottom @ (side @ top)
    return root
