"""What an engine is given, and what it offers."""

from dataclasses import dataclass, field
from typing import Protocol

from trustveil.common.progress import Progress
from trustveil.peer.sharing import Publisher
from trustveil.peer.store import RatingStore
from trustveil.recommend.answers import Provenance, Recommender
from trustveil.recommend.settings import Settings
from trustveil.runtime.node import Node
from trustveil.storage.database import Database


@dataclass(frozen=True)
class Peer:
    node: Node
    database: Database
    store: RatingStore
    publisher: Publisher
    settings: Settings


@dataclass(frozen=True)
class TrainReport:
    figures: dict[str, float] = field(default_factory=dict)
    provenance: Provenance = field(default_factory=Provenance)


class Engine(Recommender, Protocol):
    """Built as `Engine(peer, server)`, where it mounts the RPCs of its own conversation."""

    def train(self, progress: Progress) -> TrainReport:
        """Do whatever the engine needs before it can answer."""
