"""The newest model that a peer has, on disk and ready to answer from."""

import random
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from trustveil.errors import InvalidInput, TrustveilError
from trustveil.network.catalogue import Catalogue
from trustveil.network.roster import Role
from trustveil.peer.engines.base import Peer
from trustveil.peer.engines.model.contributor import Contributor
from trustveil.peer.engines.model.messages import (
    Version,
    fits,
    pack_version,
    unpack_totals,
    version_of,
)
from trustveil.privacy.masking import MIN_NODES
from trustveil.recommend.model.fallback import Fallback
from trustveil.recommend.model.item_model import ItemModel
from trustveil.transport.gossip import sync_with
from trustveil.wire.sums import trainers
from trustveil.wire.v1 import model_pb2 as pb
from trustveil.wire.v1.model_pb2_grpc import ModelServiceStub

_SCHEMA = "CREATE TABLE IF NOT EXISTS model (only INTEGER PRIMARY KEY, message BLOB NOT NULL)"


@dataclass(frozen=True)
class _Built:
    model: pb.Model
    catalogue: Catalogue
    recommender: ItemModel


class ModelStore:
    def __init__(self, peer: Peer, contributor: Contributor) -> None:
        self._node = peer.node
        self._database = peer.database
        self._contributor = contributor
        self._built: _Built | None = None
        self._database.migrate("model", [_SCHEMA])
        stored = self._database.query("SELECT message FROM model")
        self.model = pb.Model.FromString(stored[0][0] if stored else b"")

    @property
    def version(self) -> Version:
        return version_of(self.model)

    def recommender(self) -> ItemModel | Fallback:
        model, catalogue, built = self.model, self._node.catalogue, self._built
        if not model.trainings:
            return self._fallback(catalogue)
        if built is None or built.model is not model or built.catalogue is not catalogue:
            built = self._built = _build(model, catalogue)
        return built.recommender

    def install(self, model: pb.Model, source: str) -> None:
        """Keep the model that the peer `source` sent, if it is newer and can be used."""
        node = self._node
        if version_of(model) <= self.version:
            return
        if not fits(model, node.catalogue):
            sync_with(source, node.channels, node.directory)
        built = _build(model, node.catalogue)
        with self._database.transaction() as sql:
            if version_of(model) > self.version:
                sql.execute("REPLACE INTO model VALUES (1, ?)", [model.SerializeToString()])
                self._contributor.settle(model.trainings)
                self._database.after_commit(lambda: self._use(built))

    def fetch(self, source: str) -> None:
        asked = pb.GetModelRequest(newer_than=pack_version(self.version))
        self.install(
            self._node.channels.stub(source, ModelServiceStub).GetModel(asked).model, source
        )

    def catch_up(self) -> None:
        """For a peer that was down during a training, or joined after it."""
        others = [name for name in trainers(self._node.roster) if name != self._node.name]
        for trainer in random.sample(others, len(others)):
            with suppress(TrustveilError):
                self.fetch(trainer)
                return

    def _use(self, built: _Built) -> None:
        self._built, self.model = built, built.model

    def _fallback(self, catalogue: Catalogue) -> Fallback:
        peers = len(self._node.roster.members(Role.PEER))
        cause = (
            "no model has been trained yet (`trustveil train` makes one, given enough users)"
            if peers >= MIN_NODES
            else too_few_peers(peers)
        )
        return Fallback(catalogue.scale, catalogue.popularity, cause)


def too_few_peers(count: int) -> str:
    return f"the network is too small, as masked sums need {MIN_NODES} peers and it has {count}"


def _build(model: pb.Model, catalogue: Catalogue) -> _Built:
    try:
        with np.errstate(all="raise", under="ignore"):
            recommender = ItemModel.from_totals(unpack_totals(model, catalogue), catalogue.scale)
            return _Built(model, catalogue, recommender)
    except (ArithmeticError, np.linalg.LinAlgError):
        raise InvalidInput("the model's numbers are out of range") from None
