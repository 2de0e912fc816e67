"""Matrix steps that several sources share. All stay in single precision and release the GIL."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from trustveil.arrays.rows import Floats, Ints, Rows
from trustveil.arrays.sparse import matrix_of

_SMALL_MATRIX = 96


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


def places_of(items: Ints) -> Ints:
    """Each position's place in `items`, or -1. The last is -1, so read it with `mode="clip"`."""
    places = np.full(items.max(initial=0) + 2, -1, np.int32)
    places[items] = np.arange(len(items))
    return places


def inverse(matrix: Floats) -> Floats:
    """Of a positive definite matrix, by halves. NumPy's would work in double precision."""
    if len(matrix) <= _SMALL_MATRIX:
        return np.linalg.inv(matrix)
    first, second = slice(len(matrix) // 2), slice(len(matrix) // 2, None)
    top = inverse(matrix[first, first])
    link = top @ matrix[first, second]
    bottom = inverse(matrix[second, second] - matrix[second, first] @ link)
    side = link @ bottom
    top += side @ link.T
    return np.block([[top, -side], [-side.T, bottom]])
