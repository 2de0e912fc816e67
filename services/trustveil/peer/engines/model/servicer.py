"""A peer's RPCs for the masked sums."""

from collections.abc import Callable
from dataclasses import asdict, dataclass

import numpy as np

from trustveil.network.roster import Role, Scope
from trustveil.peer.engines.base import Peer
from trustveil.peer.engines.model.admission import Admission
from trustveil.peer.engines.model.contributor import Contributor
from trustveil.peer.engines.model.messages import pack_version, unpack_version, version_of
from trustveil.peer.engines.model.pair_store import PairStore
from trustveil.peer.engines.model.schedule import Schedule
from trustveil.peer.engines.model.shares import ShareStore
from trustveil.peer.engines.model.store import ModelStore
from trustveil.peer.engines.model.trainer import Trainer
from trustveil.recommend.model.budget_status import BudgetStatus
from trustveil.runtime.server import Call, allow
from trustveil.transport.gossip import sync_with
from trustveil.wire.arrays import pack
from trustveil.wire.sums import PROTOCOL, require_protocol, require_trainer, trainers
from trustveil.wire.v1 import model_pb2 as pb


@dataclass(frozen=True)
class ModelServicer:
    peer: Peer
    admission: Admission
    shares: ShareStore
    contributor: Contributor
    models: ModelStore
    pairs: PairStore
    trainer: Trainer
    schedule: Schedule
    budget_of: Callable[[int], BudgetStatus]

    @allow(Role.PEER)
    def Enlist(self, request: pb.EnlistRequest, call: Call) -> pb.EnlistResponse:
        node, trainer = self.peer.node, call.caller.name
        require_trainer(node.roster, trainer)
        require_protocol(trainer, request.protocol)
        node.require_latest()
        if (
            request.roster_version > node.roster.version
            or request.catalogue_version > node.catalogue.version
        ):
            sync_with(trainer, node.channels, node.directory)
        offer = self.admission.enlist(trainer, request.training, request.pairs)
        offer.protocol = PROTOCOL
        # In this order, a training that has just ended shows in the version.
        offer.is_training = self.trainer.is_training
        offer.model.CopyFrom(pack_version(version_of(self.models.newest)))
        offer.can_resume = self.trainer.journals[request.pairs].plan() is not None
        answered = self.shares.open_training(request.pairs)
        # A head count alone is not worth waiting for.
        if answered and (request.pairs or answered.rounds > 1):
            offer.awaited_trainer = answered.terms.trainer
        return offer

    @allow(Role.PEER)
    def GetPairsGrant(
        self, request: pb.GetPairsGrantRequest, call: Call
    ) -> pb.GetPairsGrantResponse:
        return pb.GetPairsGrantResponse(granted=self.admission.pairs_grant.is_given)

    @allow(Role.SUPERPEER)
    def Contribute(self, request: pb.ContributeRequest, call: Call) -> pb.ContributeResponse:
        share = self.contributor.share(request.round, request.seal, request.part)
        return pb.ContributeResponse(share=pack(share))

    @allow(Role.PEER)
    def InstallModel(self, request: pb.InstallModelRequest, call: Call) -> pb.InstallModelResponse:
        require_trainer(self.peer.node.roster, call.caller.name)
        self.models.install(request.model, call.caller.name)
        return pb.InstallModelResponse()

    @allow(Role.PEER)
    def GetModel(self, request: pb.GetModelRequest, call: Call) -> pb.GetModelResponse:
        newest = self.models.newest
        is_newer = version_of(newest) > unpack_version(request.newer_than)
        return pb.GetModelResponse(model=newest if is_newer else None)

    @allow(Role.PEER)
    def CollectPairTotal(
        self, request: pb.CollectPairTotalRequest, call: Call
    ) -> pb.CollectPairTotalResponse:
        require_trainer(self.peer.node.roster, call.caller.name)
        self.pairs.collect()
        return pb.CollectPairTotalResponse()

    @allow(Role.PEER)
    def GetPairTotal(self, request: pb.GetPairTotalRequest, call: Call) -> pb.GetPairTotalResponse:
        counts = self.pairs.total_for(call.caller.name, request.training, request.part)
        return pb.GetPairTotalResponse(counts=pack(counts, np.float32))

    @allow(Role.OPERATOR, Role.APPLICATION, scope=Scope.ADMIN)
    def GetBudget(self, request: pb.GetBudgetRequest, call: Call) -> pb.GetBudgetResponse:
        slot = self.peer.store.users.slot_of(request.user)
        return pb.GetBudgetResponse(**asdict(self.budget_of(slot)))

    @allow(Role.OPERATOR)
    def ListVersions(self, request: pb.ListVersionsRequest, call: Call) -> pb.ListVersionsResponse:
        kept = self.models.versions.kept() + self.pairs.versions.kept()
        return pb.ListVersionsResponse(versions=kept)

    @allow(Role.OPERATOR)
    def UseVersion(self, request: pb.UseVersionRequest, call: Call) -> pb.UseVersionResponse:
        (self.pairs if request.pairs else self.models).versions.use(request.name)
        self.models.item_model()
        return pb.UseVersionResponse()

    @allow(Role.OPERATOR)
    def AbandonTraining(
        self, request: pb.AbandonTrainingRequest, call: Call
    ) -> pb.AbandonTrainingResponse:
        self.trainer.abandon()
        return pb.AbandonTrainingResponse()

    @allow(Role.OPERATOR)
    def ScheduleTraining(
        self, request: pb.ScheduleTrainingRequest, call: Call
    ) -> pb.ScheduleTrainingResponse:
        if request.HasField("days"):
            self.schedule.set_days(request.days)
        is_trainer = self.peer.node.name in trainers(self.peer.node.roster)
        return pb.ScheduleTrainingResponse(days=self.schedule.days, trainer=is_trainer)
