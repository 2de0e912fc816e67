"""Counts of pairs of items, which no one event can move by as much as UNIT in L2 norm.

This follows McSherry and Mironov (KDD 2009). A user with n events adds w(n) = UNIT / sqrt(n),
rounded down, to each of their n (n - 1) / 2 pairs. One more event makes n new pairs of weight
w(n + 1) and lowers the old pairs by w(n) - w(n + 1). In units of UNIT, the squared change is at
most n / (n + 1) + 1 / (8 n) and a rounding term, which is below 1 for every n up to MAX_ITEMS.

The bound needs every event to count alike. It would fail with a diagonal, with a threshold on n,
or if new events were paired with those of an earlier sum.
"""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from trustveil.arrays.rows import Floats, Rows
from trustveil.privacy.clipping import UNIT

MAX_ITEMS = 4096
_BLOCK_ITEMS = 256


def pair_weight(events: int) -> int:
    return math.isqrt(UNIT**2 // events) if events else 0


def pair_total(item_count: int) -> int:
    return item_count * (item_count - 1) // 2


def count_pairs(events: Rows) -> NDArray[np.int64]:
    """The fixed-point counts below the diagonal, row by row. The cells' values play no part."""
    sizes, size_of_user = np.unique(events.sizes, return_inverse=True)
    weights = np.array([pair_weight(size) for size in sizes.tolist()], np.int64)[size_of_user]
    shape, cells = (len(events), events.item_count), (events.items, events.starts.astype(np.int32))
    met = csr_array((np.ones(len(events.items), np.int64), *cells), shape)
    weighted = csr_array((weights[events.row_of_cell], *cells), shape).T.tocsr()
    counts = np.empty(pair_total(events.item_count), np.int64)
    for first in range(0, events.item_count, _BLOCK_ITEMS):
        end = min(first + _BLOCK_ITEMS, events.item_count)
        block = (weighted[first:end] @ met).toarray()
        counts[pair_total(first) : pair_total(end)] = block[
            np.tri(end - first, events.item_count, first - 1, dtype=bool)
        ]
    return counts


def symmetric(triangle: Floats, item_count: int) -> Floats:
    """The square matrix of values in the order of `count_pairs`, with zeros on its diagonal."""
    square, below = (
        np.zeros((item_count, item_count), np.float32),
        np.tri(item_count, k=-1, dtype=bool),
    )
    square[below] = square.T[below] = triangle
    return square
