"""The largest few entries in each row of a matrix."""

import math
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from trustveil.arrays.rows import Floats, Ints

Number = TypeVar("Number", bound=np.number[Any])
_WORTH_GROUPING = 16_000


def along_rows(scores: NDArray[Number], columns: Ints) -> NDArray[Number]:
    """As `np.take_along_axis`, by flat indices, which NumPy reads faster than pairs of them."""
    if not scores.strides[0]:  # One row, broadcast.
        return scores[:1].take(columns)
    starts = np.arange(len(scores))[:, None] * scores.shape[1]
    found: NDArray[Number] = scores.take(starts + columns)
    return found


def best_columns(scores: Floats, count: int) -> Ints:
    """The best columns lie in the groups with the best maxima, and maxima are far cheaper."""
    rows, width = scores.shape
    size = math.isqrt(width // count)
    if size < 4 or scores.size < _WORTH_GROUPING:
        return scores.argpartition(-count)[:, -count:]
    groups = width // size
    maxima = scores[:, : size * groups].reshape(rows, size, groups).max(axis=1)
    members = maxima.argpartition(-count)[:, None, -count:] + groups * np.arange(size)[:, None]
    ungrouped = np.tile(np.arange(size * groups, width), (rows, 1))
    columns = np.hstack((members.reshape(rows, -1), ungrouped))
    return along_rows(columns, along_rows(scores, columns).argpartition(-count)[:, -count:])
