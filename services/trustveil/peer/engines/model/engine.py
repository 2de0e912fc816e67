"""The network's model by itself, as an engine."""

from trustveil.arrays.rows import Ints
from trustveil.common.progress import Progress
from trustveil.peer.engines.base import Peer, TrainReport
from trustveil.peer.engines.model.sums import NetworkSums
from trustveil.recommend.answers import Predictions, Profiles, RankingRequest, Rankings
from trustveil.runtime.server import Server


class ModelEngine:
    def __init__(self, peer: Peer, server: Server) -> None:
        self.sums = NetworkSums(peer, server)

    def train_network(self, progress: Progress) -> TrainReport:
        return self.sums.train(progress)

    def train(self, progress: Progress) -> TrainReport:
        return TrainReport()

    def predict(self, profiles: Profiles, rows: Ints, items: Ints) -> Predictions:
        return (self.sums.model() or self.sums.fallback()).predict(profiles, rows, items)

    def recommend(self, request: RankingRequest) -> Rankings:
        return (self.sums.model() or self.sums.fallback()).recommend(request)
