"""Numbers to normal scores and back, so that Gaussian noise hides skewed columns as well.

The way back is a table over evenly spaced scores. It interpolates between knots that each
average many rows, because a map through single rows would publish their values verbatim.
One person may have the same value in many rows, so a knot must span several people as well. An
average follows an outlier, so the few most extreme people are first pulled in to the next one.
"""

import math
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from trustveil.privacy.nested_noise import Noise
from trustveil.tables.resolution import Doubles

People: TypeAlias = NDArray[np.integer[Any]]
"""A number for the person of each value."""
FEWEST_IN_KNOT = 3
_MOST_PULLED_IN = 4
_MOST_IN_KNOT = 100
_MOST_MARKS = 2**16
_ROWS_AT_ONCE = 2**16
"""Working arrays this small are reused; large ones are mapped afresh, which costs more."""
_REACH = 5.0
"""The table covers scores within this many deviations; the outer knots lie inside it."""


def normal_scores(
    values: Doubles, reference: Doubles, jitter: NDArray[np.float32]
) -> NDArray[np.float32]:
    """Each value's place among the sorted `reference`; uniform `jitter` places it among ties."""
    count, marks = len(reference), np.append(_marks(reference), np.inf)
    below, upto = (np.searchsorted(reference, marks, side) for side in ("left", "right"))
    ties = upto - below

    def score(rank: NDArray[Any]) -> NDArray[np.float32]:
        return np.asarray(ndtri(rank.clip(0.5, count - 0.5) / count), np.float32)

    on_mark, before_mark = score(below + ties / 2), score((np.append(0, upto[:-1]) + below) / 2)
    scores = np.empty(len(values), np.float32)
    for start in range(0, len(values), _ROWS_AT_ONCE):
        rows = start + _like_with_like(values[start : start + _ROWS_AT_ONCE])
        block = values.take(rows)
        at = np.searchsorted(marks, block)
        is_mark = marks.take(at) == block
        scores[rows] = np.where(is_mark, on_mark.take(at), before_mark.take(at))
        tied = np.flatnonzero(is_mark & (ties.take(at) > 1))
        scores[rows[tied]] = score(below[at[tied]] + ties[at[tied]] * jitter[rows[tied]])
    return scores


def winsorised(ascending: Doubles, people: People | None = None) -> Doubles:
    """With the lowest and the highest few people's values pulled in to the next person's."""
    if people is None:
        lows, highs = ascending, ascending[::-1]
    else:
        lows, highs = (
            ascending[order][np.sort(np.unique(people[order], return_index=True)[1])]
            for order in (slice(None), slice(None, None, -1))
        )
    pulled = min(_pulled_in(len(lows)), max(len(lows) - 2, 0) // 2)
    return ascending.clip(lows[pulled], highs[pulled])


def quantile_table(reference: Doubles, size: int, people: People | None = None) -> Doubles:
    """The smoothed value at each of `size` evenly spaced scores, from the sorted `reference`."""
    count, reference = len(reference), winsorised(reference, people)
    knots = max(count // min(max(count // 10, FEWEST_IN_KNOT), _MOST_IN_KNOT), 1)
    edges = np.arange(knots + 1) * count // knots
    weights = np.ones(count)
    if people is not None:
        edges = _spanning_people(edges, people)
        weights /= _rows_in_own_knot(edges, people)
    means = np.add.reduceat(reference * weights, edges[:-1]) / np.add.reduceat(weights, edges[:-1])
    scores = ((np.arange(size) + 0.5) / size * 2 - 1) * _REACH
    return np.asarray(np.interp(ndtr(scores), (edges[:-1] + edges[1:]) / (2 * count), means))


def even_sample(table: Doubles) -> Doubles:
    """Ascending values with the distribution that a table of quantiles describes."""
    scores = ndtri((np.arange(len(table)) + 0.5) / len(table)).astype(np.float32)
    return look_up(table, scores, np.zeros_like(scores), 0)


def table_size(rows: int) -> int:
    """Fine enough for the knots, and no larger than a large column itself."""
    return min(max(rows, 2**12), 2**16)


def look_up(table: Doubles, scores: NDArray[np.float32], noise: Noise, level: float) -> Doubles:
    """The values at the noisy scores, shrunk to unit variance so that the column keeps shape."""
    position = scores + noise
    position *= len(table) / (2 * _REACH * math.sqrt(1 + level))
    position += len(table) / 2
    return table.take(position.astype(np.intp), mode="clip")


def _marks(reference: Doubles) -> Doubles:
    """The distinct values or, of a long column, those at evenly spaced scores, which fit a cache.

    The values between two of those share a score, which is off by about a ten-thousandth.
    """
    if len(reference) > _MOST_MARKS:
        reach = -ndtri(0.5 / len(reference))
        places = ndtr(np.linspace(-reach, reach, _MOST_MARKS)) * len(reference)
        reference = reference[places.astype(np.intp)]
    return np.unique(reference)


def _like_with_like(values: Doubles) -> NDArray[np.int64]:
    """An order in which searches are predictable. Sorting keys is far faster than an argsort."""
    position_bits = (1 << len(values).bit_length()) - 1
    keys = values.view(np.int64) & ~position_bits
    keys |= np.arange(len(values))
    keys.sort()
    keys &= position_bits
    return keys


def _pulled_in(people: int) -> int:
    """How many at each end: always well under a knot's worth, which would be one person's value."""
    return min(max(people // 20 - 1, 1), _MOST_PULLED_IN)


def _spanning_people(edges: NDArray[np.int64], people: People) -> NDArray[np.int64]:
    """The edges that are left when each knot with too few people is merged with a neighbour."""
    ends, seen, fewest = [], set[int](), _pulled_in(len(np.unique(people))) + 2
    for start, end in pairwise(edges):
        seen.update(people[start:end].tolist())
        if len(seen) >= fewest:
            ends.append(end)
            seen.clear()
    return np.array([0, *ends[:-1], len(people)])


def _rows_in_own_knot(edges: NDArray[np.int64], people: People) -> NDArray[np.intp]:
    """For each row, how many its person has in its knot."""
    pairs = people.astype(np.int64) * len(people) + edges[:-1].repeat(np.diff(edges))
    _, pair, counts = np.unique(pairs, return_inverse=True, return_counts=True)
    return counts[pair]
