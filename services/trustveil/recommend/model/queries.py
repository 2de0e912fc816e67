"""What a round can ask of a node's users, and the node's clipped sum in answer.

A query is public and may be hostile. Whatever it holds, a user's term depends on that user's row
alone, passes through `privacy.clipping`, and is computed by steps that cannot fail on some rows and
succeed on others. No dense matrix product is among them: its rounding depends on where a row stands
in the block, so one user's presence could change the terms of others.
"""

from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from trustveil.arrays.rows import Floats, Ints, Rows, Scale
from trustveil.arrays.sparse import matrix_of
from trustveil.privacy.clipping import outer_sum, pair_sum

MAX_TASTES = 40
_LIKING_SLOPE = 1.6
_MEAN_PRIOR_RATINGS = 4
_LARGEST_RESIDUAL = 0.4


class Kind(IntEnum):
    CENSUS = 1
    """The number of users, and the sum of their mean ratings."""
    COUNTS = 2
    """How many rated each item."""
    RESIDUALS = 3
    """How far each item's ratings lie from what is expected; with a basis, by taste."""
    PAIRS = 4
    """How often each two items are liked together."""
    LIKINGS = 5
    """How much each item is liked, by taste."""


@dataclass(frozen=True, eq=False)
class Query:
    kind: Kind
    expected: Floats
    """Each catalogue item's expected rating, on the unit scale."""
    weights: Floats
    """How much of a user's norm each catalogue item should get. Those at zero are left out."""
    basis: Floats = field(default_factory=lambda: np.zeros((0, 0)))
    """Items that are left in x k: the map from a user's row to their taste. May be empty.

    For pairs, the directions to take out of each row instead.
    """

    @cached_property
    def items(self) -> Ints:
        return np.flatnonzero(self.weights)

    @property
    def size(self) -> int:
        """How many numbers the answer holds."""
        if self.kind is Kind.CENSUS:
            return 2
        if self.kind is Kind.PAIRS:
            return len(self.items) * (len(self.items) - 1) // 2
        return len(self.items) * max(1, self.basis.shape[1])


def on_unit_scale(ratings: Rows, scale: Scale) -> Rows:
    """Ratings from -1/2 to 1/2, so that one set of constants suits every scale."""
    return ratings.with_values((ratings.values - scale.middle) / scale.width)


def likings(ratings: Rows, expected: Floats | float) -> Floats:
    """About 1 for a rated item: more if the user liked it, and down to 0 if not."""
    return np.maximum(0, 1 + _LIKING_SLOPE * _centred(ratings, ratings.values - expected))


def answer(query: Query, ratings: Rows, reach: Floats) -> NDArray[np.int64]:
    """The fixed-point sum over `ratings` (unit scale), each user within their `reach`."""
    if ratings.item_count > len(query.weights):
        ratings = ratings.where(ratings.items < len(query.weights))
    if query.kind is Kind.CENSUS:
        return _census(ratings, reach)
    with np.errstate(all="ignore"):
        rows = _asked_cells(query, ratings.with_values(_cell_values(query, ratings)))
        weighted = rows.values * query.weights[query.items][rows.items]
        norms = np.sqrt(rows.row_sums(weighted * weighted))
        terms = rows.with_values(weighted / np.repeat(np.maximum(norms, 1e-9), rows.sizes))
        if query.kind is Kind.PAIRS:
            return pair_sum(_directions(_without(terms, query.basis)), reach)
        return outer_sum(terms, _tastes(rows, query.basis), reach).ravel()


def _census(ratings: Rows, reach: Floats) -> NDArray[np.int64]:
    """Each user adds (1, twice their mean) / sqrt(2)."""
    present = (ratings.sizes > 0).astype(np.int64)
    ones = Rows.from_sizes(present, np.zeros(present.sum()), np.ones(present.sum()), 1)
    vectors = np.column_stack((present, 2 * ratings.means())) / np.sqrt(2)
    return outer_sum(ones, vectors, reach).ravel()


def _cell_values(query: Query, ratings: Rows) -> Floats:
    if query.kind is Kind.COUNTS:
        return np.ones(len(ratings.items))
    expected = query.expected[ratings.items]
    if query.kind is Kind.RESIDUALS:
        residuals = _centred(ratings, ratings.values - expected)
        return np.clip(residuals, -_LARGEST_RESIDUAL, _LARGEST_RESIDUAL)
    return likings(ratings, expected)


def _centred(rows: Rows, values: Floats) -> Floats:
    means = rows.row_sums(values) / (rows.sizes + _MEAN_PRIOR_RATINGS)
    return values - np.repeat(means, rows.sizes)


def _asked_cells(query: Query, rows: Rows) -> Rows:
    """The cells of the query's items, numbered as in `query.items`."""
    asked = query.weights != 0
    if not asked.all():
        rows = rows.where(asked[rows.items])
    places = np.cumsum(asked, dtype=np.int32) - 1
    return Rows(rows.starts, places[rows.items], rows.values, len(query.items))


def _tastes(rows: Rows, basis: Floats) -> Floats:
    if not basis.size:
        return np.ones((len(rows), 1))
    return _directions(matrix_of(rows) @ basis)


def _without(rows: Rows, basis: Floats) -> Floats:
    """Dense rows that spend no norm on the directions that are already known."""
    vectors = rows.dense()
    for direction in basis.T:
        vectors -= np.outer(matrix_of(rows) @ direction, direction)
    return vectors


def _directions(vectors: Floats) -> Floats:
    lengths: Floats = np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors / np.maximum(lengths, 1e-9)
