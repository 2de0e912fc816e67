"""What a round can ask of a node's users, and the node's clipped sum in answer.

A query is public and may be hostile. Whatever it holds, a user's term depends on that user's row
alone, passes through `privacy.clipping`, and is computed by steps that cannot fail on some rows and
succeed on others. No dense matrix product is among them: its rounding depends on where a row stands
in the block, so one user's presence could change the terms of others.
"""

from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from trustveil.arrays.rows import Floats, Ints, Rows, Scale
from trustveil.arrays.sparse import CACHED_CELLS, matrix_of, part, resized, spans
from trustveil.privacy.clipping import outer_sum, second_moment_sum
from trustveil.privacy.pair_counts import pair_total
from trustveil.recommend.answers import Profiles

MAX_FACTORS = 40
HEAD_COUNT_SIZE = 3
_STRENGTH_POWER = 0.5
_PREFERENCE_SLOPE = 1.6
_MEAN_PRIOR_RATINGS = 4
_LARGEST_RESIDUAL = 0.4


class Statistic(IntEnum):
    HEAD_COUNT = 1
    """The number of users, how much of their histories is rated, and their mean ratings."""
    ITEM_COUNTS = 2
    """How many users met each item."""
    RESIDUALS = 3
    """How far each item's ratings lie from what is expected; with a basis, by user factor."""
    SECOND_MOMENTS = 4
    """The products of users' preference weights for each two items."""
    PREFERENCES = 5
    """Each item's preference weights, by user factor."""


@dataclass(frozen=True, eq=False)
class ItemQuery:
    statistic: Statistic
    expected: Floats
    """Each catalogue item's expected rating, on the unit scale."""
    weights: Floats
    """How much of a user's norm each catalogue item should get. Those at zero are left out."""
    basis: Floats = field(default_factory=lambda: np.zeros((0, 0)))
    """Items that are left in x k: the map from a user's row to their factors. May be empty.

    For second moments, the directions to take out of each row instead.
    """

    @cached_property
    def items(self) -> Ints:
        return np.flatnonzero(self.weights)

    @property
    def size(self) -> int:
        """How many numbers the answer holds."""
        if self.statistic is Statistic.HEAD_COUNT:
            return HEAD_COUNT_SIZE
        if self.statistic is Statistic.SECOND_MOMENTS:
            return pair_total(len(self.items))
        return len(self.items) * max(1, self.basis.shape[1])


def on_unit_scale(users: Profiles, scale: Scale) -> Profiles:
    """Ratings from -1/2 to 1/2, so that one set of constants suits every scale."""
    ratings = users.ratings
    return replace(
        users, ratings=ratings.with_values((ratings.values - scale.middle) / scale.width)
    )


def preference_weights(users: Profiles, expected: Floats | float) -> Rows:
    """Each item in a history: about 1, more if the user rated it highly, and down to 0 if not."""
    # Repeats count for something, but a thousand plays must not drown the rest of a history.
    history, ratings = (
        users.history.with_values(users.history.values**_STRENGTH_POWER),
        users.ratings,
    )
    if not len(ratings.items):
        return history
    residuals = _centred(ratings, ratings.values - expected)
    factors = np.maximum(0, 1 + _PREFERENCE_SLOPE * residuals)
    if len(factors) == len(history.items):
        return history.with_values(history.values * factors)
    weights = history.values.copy()
    weights[np.searchsorted(_cell_keys(history), _cell_keys(ratings))] *= factors
    return history.with_values(weights)


def clipped_sum(query: ItemQuery, users: Profiles, clip_norms: Floats) -> NDArray[np.int64]:
    """The fixed-point sum over `users`, whose ratings are on the unit scale."""
    if users.ratings.item_count > (known := len(query.weights)):
        events = None if users.events is None else resized(users.events, known)
        users = Profiles(users.slots, resized(users.ratings, known), events)
    with np.errstate(all="ignore"):
        if query.statistic is Statistic.HEAD_COUNT:
            return _head_count(users, clip_norms)
        rows = among_items(_cells(query, users), query.items)
        weighted = rows.values * query.weights[query.items][rows.items]
        norms = np.sqrt(rows.row_sums(weighted * weighted))
        terms = rows.with_values(weighted / np.repeat(np.maximum(norms, 1e-9), rows.sizes))
        if query.statistic is Statistic.SECOND_MOMENTS:
            total = np.zeros(query.size, np.int64)
            for few in spans(np.full(len(terms), len(query.items)), CACHED_CELLS):
                vectors = _directions(_without(part(terms, few), query.basis))
                total += second_moment_sum(vectors, clip_norms[few])
            return total
        return outer_sum(terms, _user_factors(rows, query.basis), clip_norms).ravel()


def among_items(rows: Rows, items: Ints) -> Rows:
    """The cells of these ascending catalogue positions, numbered by their place among them."""
    places = np.full(rows.item_count, -1, np.int32)
    listed = items[items < rows.item_count]
    places[listed] = np.arange(len(listed))
    if len(listed) < rows.item_count:
        rows = rows.where(places[rows.items] >= 0)
    return Rows(rows.starts, places[rows.items], rows.values, len(items))


def _head_count(users: Profiles, clip_norms: Floats) -> NDArray[np.int64]:
    """Each user adds (1, r, 2 r mean) / sqrt(3), r being the root of the part that they rated."""
    sizes = users.history.sizes
    present, rated = (
        (sizes > 0).astype(np.int64),
        np.sqrt(users.ratings.sizes / np.maximum(sizes, 1)),
    )
    ones = Rows.from_sizes(present, np.zeros(present.sum()), np.ones(present.sum()), 1)
    vectors = np.column_stack((present, rated, 2 * rated * users.ratings.means()))
    return outer_sum(ones, vectors / np.sqrt(HEAD_COUNT_SIZE), clip_norms).ravel()


def _cells(query: ItemQuery, users: Profiles) -> Rows:
    if query.statistic is Statistic.ITEM_COUNTS:
        return users.history.with_values(users.history.values > 0)
    ratings, expected = users.ratings, query.expected[users.ratings.items]
    if query.statistic is Statistic.RESIDUALS:
        residuals = _centred(ratings, ratings.values - expected)
        return ratings.with_values(np.clip(residuals, -_LARGEST_RESIDUAL, _LARGEST_RESIDUAL))
    return preference_weights(users, expected)


def _cell_keys(rows: Rows) -> Ints:
    return rows.row_of_cell.astype(np.int64) << 32 | rows.items


def _centred(rows: Rows, values: Floats) -> Floats:
    means = rows.row_sums(values) / (rows.sizes + _MEAN_PRIOR_RATINGS)
    return values - np.repeat(means, rows.sizes)


def _user_factors(rows: Rows, basis: Floats) -> Floats:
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
