"""The default engine as a peer sees it, and its RPCs."""

from dataclasses import asdict

from trustveil.arrays.rows import Ints
from trustveil.common.progress import Progress
from trustveil.network.roster import Role
from trustveil.peer.engines.base import Peer, TrainReport
from trustveil.peer.engines.home.learner import Learner
from trustveil.peer.engines.home.renumbering import answering_for
from trustveil.peer.engines.model.sums import NetworkSums
from trustveil.recommend.answers import (
    Predictions,
    Profiles,
    RankingRequest,
    Rankings,
    Recommender,
)
from trustveil.recommend.home.benefit import FEWEST_USERS
from trustveil.recommend.home.model import HomeModel
from trustveil.recommend.home.signals import Source
from trustveil.recommend.provenance import Provenance
from trustveil.runtime.server import Call, Server, allow
from trustveil.wire.v1 import home_pb2 as pb

_IS_OFF = "learning at home is off, so answers use nothing of this peer's other users"
_ABSENT = {
    Source.TEXT: "the items have no titles or attributes to learn from",
    Source.PAIRS: "this peer holds no pair counts that stand clear of their noise",
}


class HomeEngine:
    def __init__(self, peer: Peer, server: Server) -> None:
        self._store = peer.store
        self.sums = NetworkSums(peer, server)
        self._learner = learner = Learner(peer, self.sums)
        server.add(pb.DESCRIPTOR.services_by_name["HomeService"], HomeServicer(learner))
        peer.node.report("learning_at_home", lambda: learner.enabled)
        peer.node.report("home_users", lambda: len(learner.current.model.batch.users.histories))

    @property
    def model_in_use(self) -> object:
        return self._learner.current

    def train_network(self, progress: Progress) -> TrainReport:
        return self.sums.train(progress)

    def train(self, progress: Progress) -> TrainReport:
        progress("learning at home", 0, 1)
        users = len(self._learner.fit().model.batch.users.histories)
        progress("learning at home", 1, 1)
        notes = () if self._learner.enabled else (_IS_OFF,)
        return TrainReport({"home_users": users}, Provenance(notes=notes))

    def predict(self, profiles: Profiles, rows: Ints, items: Ints) -> Predictions:
        return self._recommender().predict(profiles, rows, items)

    def recommend(self, request: RankingRequest) -> Rankings:
        return self._recommender().recommend(request)

    def _recommender(self) -> Recommender:
        fitted = self._learner.current
        return answering_for(fitted.model, fitted.outside.items, self._store.items)


class HomeServicer:
    def __init__(self, learner: Learner) -> None:
        self._learner = learner

    @allow(Role.OPERATOR)
    def SetLearning(self, request: pb.SetLearningRequest, call: Call) -> pb.SetLearningResponse:
        if request.HasField("enabled"):
            self._learner.switch(request.enabled)
        return pb.SetLearningResponse(enabled=self._learner.enabled)

    @allow(Role.OPERATOR)
    def GetBenefit(self, request: pb.GetBenefitRequest, call: Call) -> pb.GetBenefitResponse:
        if not self._learner.enabled:
            return pb.GetBenefitResponse(notes=[_IS_OFF])
        fitted = self._learner.current
        if not fitted.has_batch:
            return pb.GetBenefitResponse(notes=["the peer is still fitting its first home model"])
        model = fitted.model
        users, rows = model.benefit
        too_few = (
            f"measuring needs {FEWEST_USERS} users who have items in common, and two or more each"
        )
        return pb.GetBenefitResponse(
            users=users,
            notes=_notes_on_sources(model) if rows else [too_few],
            rows=[pb.SourceBenefit(**asdict(row)) for row in rows],
        )


def _notes_on_sources(model: HomeModel) -> list[str]:
    offered = {signal.source for signal in model.signals}
    used = {signal.source for signal in model.ranker.proposers.signals}
    absent = _ABSENT | {Source.SUMS: model.absence}
    return [
        f"the source {source.value!r} did not help here, so it has no weight"
        if source in offered
        else absent[source]
        for source in Source
        if source not in used
    ]
