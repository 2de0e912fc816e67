"""The network's noisy pair counts: which items to count, and how trainings add up."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from trustveil.arrays.rows import Floats, Ints
from trustveil.privacy.pair_counts import symmetric
from trustveil.recommend.model.item_model import ItemModel

_CLEAR_DEVIATIONS = 4
"""A sum of all cells that is smaller than this may be nothing but noise."""


@dataclass(frozen=True, eq=False)
class PairCounts:
    """For each two items, the sum of n^-1/2 over users who met both, n being a user's events.

    A peer holds the other members' counts: its own part and its own noise are taken off.
    """

    items: Ints
    """Catalogue positions, ascending."""
    counts: Floats
    """Symmetric, with a zero diagonal. They are unbiased, so noise makes many of them negative."""
    variances: Floats
    """For each item. A cell's noise has the smaller variance of its two items, because an item
    that was first counted in a later training has collected less noise."""

    @classmethod
    def from_total(cls, items: Ints, triangle: Floats, variance: float) -> Self:
        return cls(items, symmetric(triangle, len(items)), np.full(len(items), variance))

    @property
    def noise_variance(self) -> float:
        return float(self.variances.mean())

    @property
    def triangle(self) -> Floats:
        below: Floats = self.counts[np.tri(len(self.items), k=-1, dtype=bool)]
        return below

    @property
    def mass(self) -> float:
        return float(self.counts.sum(dtype=np.float64)) / 2

    def merged(self, new: "PairCounts") -> "PairCounts":
        """The counts of both, on the items of `new`.

        Every training adds the same noise, however few events it had. Each side is therefore
        weighted by its signal over its noise variance, and the result keeps the mass of both.
        """
        masses = np.maximum([self.mass, new.mass], 1e-9)
        weights = masses / [self.noise_variance, new.noise_variance]
        old_weight, new_weight = (weights * masses.sum() / (weights @ masses)).tolist()
        _, old_at, new_at = np.intersect1d(self.items, new.items, return_indices=True)
        counts, variances = new_weight * new.counts, new_weight**2 * new.variances
        counts[np.ix_(new_at, new_at)] += old_weight * self.counts[np.ix_(old_at, old_at)]
        variances[new_at] += old_weight**2 * self.variances[old_at]
        return PairCounts(new.items, counts, variances)


def holds_signal(triangle: Floats, variance: float) -> bool:
    noise = np.sqrt(variance * len(triangle))
    return bool(triangle.sum(dtype=np.float64) > _CLEAR_DEVIATIONS * noise)


def items_to_count(model: ItemModel, most: int) -> Ints:
    """The most popular items by the model's noised totals, less those that the noise hides."""
    clear = np.count_nonzero(model.popularity > 1.5 * model.popularity_noise)
    return np.sort(np.argsort(-model.popularity, kind="stable")[: min(most, max(clear, 2))])
