"""Answers for a row engine, whichever neighbours it asks."""

from abc import ABC, abstractmethod

from trustveil.arrays.rows import Ints
from trustveil.peer.engines.base import Peer
from trustveil.peer.engines.rows.published import PublishedRows
from trustveil.recommend.answers import Predictions, Profiles, RankingRequest, Rankings
from trustveil.recommend.rows.recommender import NeighbourSource, RowRecommender, RowSettings


class RowEngine(ABC):
    def __init__(self, peer: Peer, settings: RowSettings) -> None:
        self.peer = peer
        self.published_rows = PublishedRows(peer)
        self._refined = settings.refined

    def predict(self, profiles: Profiles, rows: Ints, items: Ints) -> Predictions:
        return self._recommender(profiles).predict(profiles, rows, items)

    def recommend(self, request: RankingRequest) -> Rankings:
        return self._recommender(request.profiles).recommend(request)

    @abstractmethod
    def neighbour_source(self, item_count: int) -> NeighbourSource:
        """Whom to ask for one request."""

    def _recommender(self, profiles: Profiles) -> RowRecommender:
        notes = self.peer.publisher.publish_if_idle()
        item_count = profiles.ratings.item_count
        home = self.published_rows.home(item_count)
        return RowRecommender(self.neighbour_source(item_count), home, self._refined, notes)
