"""Looking numbers up in an array that is in ascending order."""

import numpy as np

from trustveil.arrays.rows import Bools, Ints


def positions(ascending: Ints, wanted: Ints) -> Ints:
    """Where each of `wanted` stands in `ascending`, or -1."""
    if not len(ascending):
        return np.full(wanted.shape, -1)
    found = np.minimum(np.searchsorted(ascending, wanted), len(ascending) - 1)
    return np.where(ascending[found] == wanted, found, -1)


def among(wanted: Ints, ascending: Ints) -> Bools:
    """Which of `wanted` are in `ascending`."""
    return positions(ascending, wanted) >= 0
