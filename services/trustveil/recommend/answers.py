"""What every engine is asked and what it answers, across the network or in the lab."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from trustveil.arrays.rows import Bools, Floats, Ints, Rows
from trustveil.recommend.provenance import GroupAnswer as GroupAnswer
from trustveil.recommend.provenance import Provenance as Provenance

UNKNOWN_USER = -1
"""The slot of someone the node does not hold; their row is empty."""
NO_ITEM = -1


@dataclass(frozen=True)
class Profiles:
    """A block of asking users, with their true ratings, which never leave the node."""

    slots: Ints
    """Each user's lasting number on their node; in the lab, their row in the training set."""
    ratings: Rows
    events: Rows | None = None
    """The strength of each user's unrated contacts with an item: 1 for one recent event."""

    @cached_property
    def history(self) -> Rows:
        """Every item that each user has met. A rated item has at least one event's strength."""
        ratings, events = self.ratings, self.events
        if events is not None and not len(ratings.items):
            return events
        rated = ratings.with_values(np.ones(len(ratings.items)))
        if events is None or not len(events.items):
            return rated
        # Of a cell that is given twice the last wins, so the parts go from weak to strong.
        parts = events.where(events.values < 1), rated, events.where(~(events.values < 1))
        return Rows.from_cells(
            np.concatenate([part.row_of_cell for part in parts]),
            np.concatenate([part.items for part in parts]),
            np.concatenate([part.values for part in parts]),
            len(rated),
            rated.item_count,
        )

    @property
    def chosen(self) -> Rows:
        """The history without items that the user only rejected, as by a dislike or a refund."""
        return self.history.where(self.history.values > 0)

    def take(self, users: Ints) -> "Profiles":
        events = None if self.events is None else self.events.take(users)
        return Profiles(self.slots[users], self.ratings.take(users), events)


@dataclass(frozen=True)
class RankingRequest:
    """Top-N lists for a block of users. Engines apply it through `best_allowed`."""

    profiles: Profiles
    count: int
    reasons: int = 0
    """How many of a user's own items to name for each entry, where the engine can."""
    allowed: Bools | None = None
    """Which catalogue positions may be listed; None allows all."""

    def take(self, users: Ints) -> "RankingRequest":
        return replace(self, profiles=self.profiles.take(users))


@dataclass(frozen=True)
class Predictions:
    """One rating for each pair asked about, and how many ratings stand behind it."""

    values: Floats
    support: Ints
    provenance: Provenance = field(default_factory=Provenance)


@dataclass(frozen=True)
class Rankings:
    """Users x n catalogue positions, best first, padded with NO_ITEM."""

    items: Ints
    scores: Floats
    provenance: Provenance = field(default_factory=Provenance)
    reasons: Ints | None = None
    """Users x n x r: the user's own items that weighed most in each, padded with NO_ITEM."""


class Recommender(Protocol):
    def predict(self, profiles: Profiles, rows: Ints, items: Ints) -> Predictions:
        """Rate `items[k]` for the user in row `rows[k]` of `profiles`, inside the scale."""

    def recommend(self, request: RankingRequest) -> Rankings:
        """Each user's best items among those that the request allows."""


def best_allowed(scores: Floats, request: RankingRequest) -> tuple[Ints, Floats]:
    """Each row's highest-scoring items that are allowed and new to it. Overwrites `scores`."""
    seen = request.profiles.history
    scores[seen.row_of_cell, seen.items] = -np.inf
    if request.allowed is not None:
        # The catalogue may have grown since the mask was made.
        scores[:, len(request.allowed) :] = -np.inf
        scores[:, np.flatnonzero(~request.allowed[: scores.shape[1]])] = -np.inf
    count = min(request.count, scores.shape[1])
    rows = np.arange(len(scores))[:, None]
    best = np.argpartition(scores, -count, axis=1)[:, -count:]
    best = best[rows, np.lexsort((best, -scores[rows, best]))]
    best_scores = scores[rows, best]
    return np.where(best_scores > -np.inf, best, NO_ITEM), best_scores
