"""The protection of R19: the user who adds most to an item's score is left out of it.

A score is a sum over other users, each adding their weight times their preference for the item.
The 8-norm of the positive terms is at least the largest of them, and it is one more matrix
product. Taking it off the sum therefore removes the largest contribution to every item, however
many look-alike accounts outweigh the person who made it. An item on one person's word scores zero.
"""

from copy import copy
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from trustveil.arrays.rows import Floats
from trustveil.arrays.sparse import Compressed

_RANGE = 1e4
"""Weights are scaled up to this, so that their eighth powers fit in single precision."""
_MARGIN = 1.2
"""Once the largest term is gone, its owner still lets the next one in. Taking off a fifth more
offsets that on average, and leaves no trace of rounding."""


@dataclass(frozen=True, eq=False)
class Contributions:
    preferences: Compressed
    """Items x users."""

    def without_largest(self, weights: Floats) -> Floats:
        """Askers x items, from askers x users. It is never negative, which would also tell."""
        scaled, unit = _scaled(weights)
        sums = self.preferences @ scaled
        sums -= self._largest(scaled)
        return _per_asker(np.maximum(sums, 0, out=sums), unit)

    def largest(self, weights: Floats) -> Floats:
        """Askers x items: at least the largest contribution."""
        scaled, unit = _scaled(weights)
        return _per_asker(self._largest(scaled), unit)

    def _largest(self, scaled: Floats) -> Floats:
        norms: Floats = self._eighth_powers @ _eighth_power(_MARGIN * np.maximum(scaled, 0))
        for _ in range(3):
            np.sqrt(norms, out=norms)
        return norms

    @cached_property
    def _eighth_powers(self) -> Compressed:
        powers = copy(self.preferences)  # The indices are shared.
        powers.data = _eighth_power(powers.data).astype(np.float32, copy=False)
        return powers


def _scaled(weights: Floats) -> tuple[Floats, Floats]:
    """Users x askers. A weight too small for the norm to see is dropped from the sum as well."""
    unit = np.abs(weights).max(axis=1, keepdims=True, initial=1e-20) / _RANGE
    scaled = np.ascontiguousarray((weights / unit).T, np.float32)
    scaled *= np.abs(scaled) >= 1
    return scaled, unit


def _per_asker(scores: Floats, unit: Floats) -> Floats:
    return np.multiply(scores.T, unit, order="C", dtype=np.float32)


def _eighth_power(values: Floats) -> Floats:
    powers = np.square(values)
    return np.square(np.square(powers, out=powers), out=powers)
