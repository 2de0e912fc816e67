"""The `model` engine as a peer sees it, and its RPCs."""

import threading
from dataclasses import asdict

import numpy as np

from trustveil.arrays.rows import Ints
from trustveil.common.progress import Progress
from trustveil.errors import Conflict
from trustveil.network.roster import Role
from trustveil.peer.engines.base import Peer, TrainReport
from trustveil.peer.engines.model.budget import Budgets
from trustveil.peer.engines.model.contributor import Contributor
from trustveil.peer.engines.model.messages import pack_version, unpack_version
from trustveil.peer.engines.model.store import ModelStore
from trustveil.peer.engines.model.trainer import Training
from trustveil.recommend.answers import Predictions, Profiles, RankingRequest, Rankings
from trustveil.runtime.server import Call, Server, allow
from trustveil.transport.gossip import sync_with
from trustveil.wire.arrays import pack
from trustveil.wire.sums import require_trainer
from trustveil.wire.v1 import model_pb2 as pb

_CATCH_UP_SECONDS = 3.0


class ModelEngine:
    def __init__(self, peer: Peer, server: Server) -> None:
        self._peer = peer
        self._budgets = Budgets(peer.database, peer.settings.model)
        contributor = Contributor(peer, self._budgets)
        self._models = ModelStore(peer, contributor)
        self._training = threading.Lock()
        servicer = ModelServicer(peer, self._budgets, contributor, self._models, self._training)
        server.add(pb.DESCRIPTOR.services_by_name["ModelService"], servicer)
        peer.store.on_forget(self._budgets.forget)
        peer.node.every(_CATCH_UP_SECONDS, self._models.catch_up)
        peer.node.report("budget", self._budget_status)
        peer.node.report("model_trainings", lambda: len(self._models.model.trainings))

    def train(self, progress: Progress) -> TrainReport:
        if not self._training.acquire(blocking=False):
            raise Conflict(f"{self._peer.node.name} is training already; wait for it to finish")
        try:
            return Training(self._peer, self._models, progress).run()
        finally:
            self._training.release()

    def predict(self, profiles: Profiles, rows: Ints, items: Ints) -> Predictions:
        return self._models.recommender().predict(profiles, rows, items)

    def recommend(self, request: RankingRequest) -> Rankings:
        return self._models.recommender().recommend(request)

    def _budget_status(self) -> dict[str, float]:
        """The budget of whoever has spent most."""
        slots = self._peer.store.users.slots()
        used_up = self._budgets.count_used_up(slots)
        return asdict(self._budgets.standing(slots)) | {"users_used_up": used_up}


class ModelServicer:
    def __init__(
        self,
        peer: Peer,
        budgets: Budgets,
        contributor: Contributor,
        models: ModelStore,
        training: threading.Lock,
    ) -> None:
        self._node = peer.node
        self._store = peer.store
        self._budgets = budgets
        self._models = models
        self._contributor = contributor
        self._training = training

    @allow(Role.PEER)
    def Enlist(self, request: pb.EnlistRequest, call: Call) -> pb.EnlistResponse:
        node = self._node
        require_trainer(node.roster, call.caller.name)
        node.require_latest()
        if (
            request.roster_version > node.roster.version
            or request.catalogue_version > node.catalogue.version
        ):
            sync_with(call.caller.name, node.channels, node.directory)
        # In this order, a training that has just ended shows in the version.
        is_training, version = self._training.locked(), pack_version(self._models.version)
        return pb.EnlistResponse(
            training_cost=self._budgets.training_cost, model=version, is_training=is_training
        )

    @allow(Role.SUPERPEER)
    def Contribute(self, request: pb.ContributeRequest, call: Call) -> pb.ContributeResponse:
        return pb.ContributeResponse(
            share=pack(self._contributor.share(request.round, request.seal))
        )

    @allow(Role.PEER)
    def InstallModel(self, request: pb.InstallModelRequest, call: Call) -> pb.InstallModelResponse:
        require_trainer(self._node.roster, call.caller.name)
        self._models.install(request.model, call.caller.name)
        return pb.InstallModelResponse()

    @allow(Role.PEER)
    def GetModel(self, request: pb.GetModelRequest, call: Call) -> pb.GetModelResponse:
        newer = self._models.version > unpack_version(request.newer_than)
        return pb.GetModelResponse(model=self._models.model if newer else None)

    @allow(Role.OPERATOR, Role.APPLICATION)
    def GetBudget(self, request: pb.GetBudgetRequest, call: Call) -> pb.GetBudgetResponse:
        slots = np.array([self._store.users.slot_of(request.user)])
        return pb.GetBudgetResponse(**asdict(self._budgets.standing(slots)))
