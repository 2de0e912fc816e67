"""Answers each simulated user from their own node."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from trustveil.arrays.rows import Ints
from trustveil.recommend.answers import (
    NO_ITEM,
    Predictions,
    Profiles,
    RankingRequest,
    Rankings,
    Recommender,
)
from trustveil.recommend.provenance import Provenance


@dataclass(frozen=True, eq=False)
class RoutedRecommender:
    node_of_slot: Ints
    recommender_of: Callable[[int], Recommender]

    def predict(self, profiles: Profiles, rows: Ints, items: Ints) -> Predictions:
        values, support, parts = np.zeros(len(rows)), np.zeros(len(rows), np.int32), []
        for users, recommender in self._by_node(profiles, np.unique(rows)):
            pairs = np.flatnonzero(np.isin(rows, users))
            own_rows = np.searchsorted(users, rows[pairs])
            found = recommender.predict(profiles.take(users), own_rows, items[pairs])
            values[pairs], support[pairs] = found.values, found.support
            parts.append(found.provenance)
        return Predictions(values, support, Provenance.combine(parts))

    def recommend(self, request: RankingRequest) -> Rankings:
        profiles, parts = request.profiles, []
        width = min(request.count, profiles.ratings.item_count)
        items = np.full((len(profiles.slots), width), NO_ITEM, np.int32)
        scores = np.zeros(items.shape, np.float32)
        for users, recommender in self._by_node(profiles, np.arange(len(items))):
            found = recommender.recommend(request.take(users))
            items[users], scores[users] = found.items[:, :width], found.scores[:, :width]
            parts.append(found.provenance)
        return Rankings(items, scores, Provenance.combine(parts))

    def _by_node(self, profiles: Profiles, asking: Ints) -> Iterator[tuple[Ints, Recommender]]:
        nodes = self.node_of_slot[profiles.slots[asking]]
        for node in np.unique(nodes).tolist():
            yield asking[nodes == node], self.recommender_of(node)
