"""Ratings and events as one preference for each item that a user has met."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from trustveil.arrays.rows import Floats, Ints, Rows, Scale
from trustveil.recommend.answers import Profiles

STRONGEST = 2.0
_WEAKEST = 0.05
_RATING_SLOPE = 1.4
_USUAL_RATING = 0.65
"""As a share of the scale. A user's mean is shrunk towards it as if by `_PRIOR_RATINGS` ratings."""
_PRIOR_RATINGS = 4


@dataclass(frozen=True, eq=False)
class Preferences:
    """Some users' preferences: about 1 for a usual item, at most 2, and 0 for a disliked one."""

    slots: Ints
    rows: Rows

    @classmethod
    def of(cls, profiles: Profiles, scale: Scale) -> Self:
        """Each row depends on its own user alone. A rating overrules events with the same item."""
        ratings, events = profiles.ratings, profiles.events
        if events is None or not len(events.items):
            return cls(profiles.slots, _from_ratings(ratings, scale))
        if not len(ratings.items):
            return cls(profiles.slots, _from_events(events))
        return cls(profiles.slots, _overlaid(_from_events(events), _from_ratings(ratings, scale)))

    def __len__(self) -> int:
        return len(self.slots)

    def take(self, users: Ints) -> Self:
        return type(self)(self.slots[users], self.rows.take(users))

    def liked(self) -> Self:
        """Only the items that count for something, and the users who have one."""
        if self.rows.values.all() and self.rows.sizes.all():
            return self
        rows = self.rows.where(self.rows.values > 0)
        return type(self)(self.slots, rows).take(np.flatnonzero(rows.sizes))


def _from_ratings(ratings: Rows, scale: Scale) -> Rows:
    shares = (ratings.values - scale.low) / scale.width
    sums = ratings.row_sums(shares) + _PRIOR_RATINGS * _USUAL_RATING
    means = sums / (ratings.sizes + _PRIOR_RATINGS)
    return _bounded(ratings, 1 + _RATING_SLOPE * (shares - means[ratings.row_of_cell]))


def _from_events(events: Rows) -> Rows:
    """Someone who repeats everything, as listeners do, counts no more than someone who does not."""
    usual = np.maximum(events.means(), 1).astype(np.float32)
    return _bounded(events, events.values / usual[events.row_of_cell])


def _bounded(rows: Rows, values: Floats) -> Rows:
    return rows.with_values(np.where(values < _WEAKEST, 0, np.minimum(values, STRONGEST)))


def _overlaid(below: Rows, above: Rows) -> Rows:
    return Rows.from_cells(
        np.concatenate((below.row_of_cell, above.row_of_cell)),
        np.concatenate((below.items, above.items)),
        np.concatenate((below.values, above.values)),
        len(above),
        above.item_count,
    )
