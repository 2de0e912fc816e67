"""All that trainings have learned. It is public, and made from noised totals alone."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from trustveil.arrays.rows import Floats, Ints, Rows, Scale


def spread(values: Floats, items: Ints, item_count: int) -> Floats:
    """Some items' values in their catalogue positions, with zeros for the rest."""
    everything = np.zeros((item_count, *values.shape[1:]), np.float32)
    everything[items] = values
    return everything


@dataclass(frozen=True, eq=False)
class Estimate:
    """Unbiased, noisy values for each item. Keeping them unshrunk is what lets trainings merge."""

    values: Floats
    """Items x k."""
    precision: Floats
    """One over the variance of the noise in each item's values; 0 where nothing is known."""

    @classmethod
    def at(cls, items: Ints, values: Floats, precision: Floats, item_count: int) -> Self:
        return cls(spread(values, items, item_count), spread(precision, items, item_count))

    @property
    def known(self) -> Ints:
        return np.flatnonzero(self.precision)

    def only(self, items: Ints) -> "Estimate":
        return Estimate.at(items, self.values[items], self.precision[items], len(self.values))

    def times(self, factor: float) -> "Estimate":
        return Estimate(self.values * factor, self.precision / factor**2)

    def merged(self, other: "Estimate") -> "Estimate":
        """The average of two estimates of the same values, each weighted by its precision."""
        precision = self.precision + other.precision
        part = other.precision / np.where(precision > 0, precision, 1)
        return Estimate(self.values + part[:, None] * (other.values - self.values), precision)

    def merged_up_to_rotation(self, other: "Estimate") -> "Estimate":
        """The same for factors, on the items of `other`, whose axes are turned to fit first."""
        items, width = other.known, max(self.values.shape[1], other.values.shape[1])
        own, new = self._part(items, width), other._part(items, width)
        weights = np.sqrt(own.precision) * np.sqrt(new.precision)
        left, _, right = np.linalg.svd((new.values * weights[:, None]).T @ own.values)
        merged = own.merged(Estimate(new.values @ (left @ right), new.precision))
        return Estimate.at(items, merged.values, merged.precision, len(self.values))

    def _part(self, items: Ints, width: int) -> "Estimate":
        more = width - self.values.shape[1]
        return Estimate(np.pad(self.values[items], ((0, 0), (0, more))), self.precision[items])


@dataclass(frozen=True, eq=False)
class Totals:
    users: float
    """How many have taken part, counted with noise, and once for each training."""
    raters: float
    """The same, with each user counted by how much of their history is rated."""
    mean: float
    """Their mean rating, on the unit scale."""
    popularity: Estimate
    """The mean over users of 1 / sqrt(the size of their history) for each item in it."""
    effects: Estimate
    """How far above or below its raters' other ratings an item is rated."""
    preference_factors: Estimate
    """Item factors of the preference weights: what kind of user chooses an item."""
    residual_factors: Estimate
    """Item factors of the rating residuals: what kind of user rates an item highly."""
    neighbours: Rows
    """Items x items, sparse: what having one item adds to another's score, beyond the factors."""

    @classmethod
    def nothing(cls, item_count: int) -> Self:
        unknown = np.zeros(item_count)
        values, factors = (Estimate(np.zeros((item_count, k)), unknown) for k in (1, 0))
        return cls(0, 0, 0, values, values, factors, factors, Rows.empty(item_count, item_count))

    @property
    def item_count(self) -> int:
        return len(self.popularity.values)

    def rescaled(self, old: Scale, new: Scale) -> Self:
        """The same ratings, on the unit scale of `new`."""
        factor = old.width / new.width
        return replace(
            self,
            mean=self.mean * factor + (old.middle - new.middle) / new.width,
            effects=self.effects.times(factor),
            residual_factors=self.residual_factors.times(factor),
        )
