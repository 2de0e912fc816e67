"""Sums over users in fixed point, which no one user can move by more than UNIT in L2 norm.

A user's term is the outer product of two vectors. Each is clipped and then rounded towards zero,
which can only shorten it, so the term is a matrix of integers whose norm is the product of two
bounded norms. Floats hold these integers and their sums exactly for up to 2^24 users, so nothing
is rounded after the clip. `clip_norms` gives each user their own limit, as a part of UNIT.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from trustveil.arrays.rows import Floats, Rows

UNIT = 2**28
_FACTOR_UNIT = 2**14
_MARGIN = 1 - 1e-9  # Far more than the rounding error of a norm.


def outer_sum(rows: Rows, vectors: Floats, clip_norms: Floats) -> NDArray[np.int64]:
    """The items x k sum of each user's row times their k-vector."""
    values = _finite(rows.values)
    factors = clip_norms * _shrink(rows.row_sums(values * values))
    cells = (np.trunc(values * np.repeat(factors, rows.sizes)), rows.items, rows.starts)
    left = csr_array(cells, shape=(len(rows), rows.item_count))
    return np.asarray(left.T @ _clipped(vectors, np.ones(len(rows))), np.int64)


def second_moment_sum(vectors: Floats, clip_norms: Floats) -> NDArray[np.int64]:
    """The sum of each user's vector times itself, above the diagonal, scaled by sqrt(2).

    That triangle holds at most half of the product's squared norm, which pays for the scale.
    """
    clipped = _clipped(vectors, np.sqrt(clip_norms * np.sqrt(2)))
    above_diagonal = ~np.tri(vectors.shape[1], dtype=bool)
    total: Floats = (clipped.T @ clipped)[above_diagonal]
    return total.astype(np.int64)


def _clipped(vectors: Floats, limits: Floats) -> Floats:
    vectors = _finite(vectors)
    vectors *= (limits * _shrink((vectors * vectors).sum(axis=1)))[:, None]
    return np.trunc(vectors, out=vectors)


def _shrink(squared_norms: Floats) -> Floats:
    return _FACTOR_UNIT * _MARGIN / np.sqrt(np.maximum(squared_norms, 1))


def _finite(values: Floats) -> NDArray[np.float64]:
    """Hostile values must neither pass the clip nor raise: an error would be an unnoised answer."""
    return np.where(np.abs(values) < 1e30, values, 0).astype(np.float64)
