"""Pairs of popular items that go together far more than their factors explain, such as a sequel.

They are read from the second moments, which a training measures anyway, so they cost no budget.
"""

import numpy as np

from trustveil.arrays.rows import Floats, Ints, Rows
from trustveil.arrays.sparse import matrix_of

_CLEAR_DEVIATIONS = 3.0
_FAINTEST_DEVIATIONS = 2.3
_RIDGE = 10.0


def neighbour_weights(moments: Floats, item_weights: Floats) -> Floats:
    """What having each item adds to the score of each other, which is mostly nothing.

    `moments` is symmetric, has noise of variance 1, and was measured under `item_weights`.
    """
    seen, axes = np.linalg.eigh(moments)
    noise_edge = 2 * np.sqrt(len(moments))
    seen, axes = seen[seen > noise_edge], axes[:, seen > noise_edge]
    # Noise adds to an eigenvalue by a known amount (Benaych-Georges and Nadakuditi, 2011).
    excess = moments - axes * (seen + np.sqrt(seen**2 - noise_edge**2)) / 2 @ axes.T
    belief = 0.5 + 0.5 * np.tanh(1.5 * (excess - _CLEAR_DEVIATIONS))
    kept = np.where(excess > _FAINTEST_DEVIATIONS, excess * belief, 0)
    np.fill_diagonal(kept, 0)
    scales = item_weights * (np.linalg.norm(kept, axis=0) + _RIDGE)
    weights: Floats = item_weights[:, None] * kept / scales
    return weights


def merged_neighbours(earlier: Rows, items: Ints, weights: Floats, new_share: float) -> Rows:
    """A weighted mean of two trainings' neighbours, among the later one's `items`."""
    mean = new_share * weights + (1 - new_share) * matrix_of(earlier)[items][:, items].toarray()
    sources, targets = np.nonzero(mean)
    count = earlier.item_count
    return Rows.from_cells(items[sources], items[targets], mean[sources, targets], count, count)
