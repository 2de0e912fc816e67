"""What an engine is given, and what it offers."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol, runtime_checkable

from trustveil.common.progress import Progress
from trustveil.peer.sharing import Publisher
from trustveil.peer.store import InteractionStore
from trustveil.recommend.answers import Provenance, Recommender
from trustveil.recommend.settings import Settings
from trustveil.runtime.node import Node
from trustveil.storage.database import Database


@dataclass(frozen=True)
class Peer:
    node: Node
    database: Database
    store: InteractionStore
    publisher: Publisher
    settings: Settings
    engines: dict[str, "Engine"] = field(default_factory=dict)
    """By name. An engine that is being built finds here those that are listed before it."""
    exports: dict[str, Callable[[int], object]] = field(default_factory=dict)
    """For each way in which data leaves the peer, what has left about a user's slot, as JSON."""


@dataclass(frozen=True)
class TrainReport:
    figures: dict[str, float] = field(default_factory=dict)
    provenance: Provenance = field(default_factory=Provenance)


class Engine(Recommender, Protocol):
    """Built as `Engine(peer, server)`, where it mounts the RPCs of its own conversation."""

    def train(self, progress: Progress) -> TrainReport:
        """Do whatever this peer needs before the engine can answer."""


@runtime_checkable
class NetworkTrainer(Protocol):
    """An engine that also has a part which one peer runs for the whole network."""

    def train_network(self, progress: Progress) -> TrainReport:
        """Raises an error if the training is refused or fails."""
