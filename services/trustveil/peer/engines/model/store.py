"""The network's models that a peer has kept, and the one in use, ready to answer from."""

import random
import sqlite3
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from trustveil.errors import InvalidInput, TrustveilError
from trustveil.network.catalogue import Catalogue
from trustveil.peer.engines.model.contributor import Contributor
from trustveil.peer.engines.model.messages import fits, pack_version, unpack_totals, version_of
from trustveil.peer.engines.model.versions import LATEST, Versions, insert_version, name_of
from trustveil.recommend.model.item_model import ItemModel
from trustveil.runtime.node import Node
from trustveil.storage.database import Database
from trustveil.transport.gossip import sync_with
from trustveil.wire.sums import trainers
from trustveil.wire.v1 import model_pb2 as pb
from trustveil.wire.v1.model_pb2_grpc import ModelServiceStub

_KEPT_MODELS = 8
_FIRST_SCHEMA = "CREATE TABLE IF NOT EXISTS model (only INTEGER PRIMARY KEY, message BLOB NOT NULL)"


@dataclass(frozen=True)
class _Built:
    name: str
    catalogue: Catalogue
    item_model: ItemModel


class ModelStore:
    def __init__(self, node: Node, database: Database, contributor: Contributor) -> None:
        self.versions = Versions(database, "model", _KEPT_MODELS, [_FIRST_SCHEMA, _keep_as_version])
        self.newest = self.read(self.versions.latest)
        self._node = node
        self._database = database
        self._contributor = contributor
        self._built: _Built | None = None

    def read(self, name: str) -> pb.Model:
        return pb.Model.FromString(self.versions.content(name))

    def item_model(self) -> ItemModel | None:
        """The model in use, over the present catalogue."""
        name, catalogue, built = self.versions.in_use, self._node.catalogue, self._built
        if not name:
            return None
        if built is None or built.name != name or built.catalogue is not catalogue:
            built = self._built = _build(self.read(name), catalogue)
        return built.item_model

    def install(self, model: pb.Model, source: str) -> None:
        """Keep the model that the peer `source` sent, if it is newer and can be used.

        A peer that went back to an earlier model stays with it, unless it trained this one itself.
        """
        node = self._node
        if version_of(model) <= version_of(self.newest):
            return
        if not fits(model, len(node.catalogue), node.catalogue.scale):
            sync_with(source, node.channels, node.directory)
        built = _build(model, node.catalogue)

        def adopt() -> None:
            self.newest = model
            if self.versions.in_use == self.versions.latest:
                self._built = built

        with self._contributor.finishing(model.trainings):
            if version_of(model) > version_of(self.newest):
                self._database.after_commit(adopt)
                self.versions.add(built.name, source, model.SerializeToString())
                if source == node.name:
                    self.versions.use(LATEST)

    def fetch(self, source: str) -> None:
        asked = pb.GetModelRequest(newer_than=pack_version(version_of(self.newest)))
        self.install(
            self._node.channels.stub(source, ModelServiceStub).GetModel(asked).model, source
        )

    def catch_up(self) -> None:
        """For a peer that was down during a training, or joined after it."""
        self.item_model()  # Built here, so that no request has to after a start or a new item.
        others = [name for name in trainers(self._node.roster) if name != self._node.name]
        for trainer in random.sample(others, len(others)):
            with suppress(TrustveilError):
                self.fetch(trainer)
                return

    def warning(self) -> str | None:
        if self.versions.in_use == self.versions.latest:
            return None
        return f"{self._node.name} has set the network's latest model aside, as its operator chose"


def _build(model: pb.Model, catalogue: Catalogue) -> _Built:
    try:
        with np.errstate(all="raise", under="ignore"):
            totals = unpack_totals(model, len(catalogue), catalogue.scale)
            item_model = ItemModel.from_totals(totals, catalogue.scale)
    except (ArithmeticError, np.linalg.LinAlgError):
        raise InvalidInput("the model's numbers are out of range") from None
    return _Built(name_of(model.trainings), catalogue, item_model)


def _keep_as_version(sql: sqlite3.Connection) -> None:
    for (content,) in sql.execute("SELECT message FROM model").fetchall():
        insert_version(sql, "model", name_of(pb.Model.FromString(content).trainings), "", content)
    sql.execute("DROP TABLE model")
