"""Training shakes hands with every peer; answering consults the trustees that it found."""

import threading
from collections.abc import Iterator
from itertools import count

import numpy as np

from trustveil.common.progress import Progress
from trustveil.errors import LimitExceeded, NotReady
from trustveil.peer.engines.base import Peer, TrainReport
from trustveil.peer.engines.rows.engine import RowEngine
from trustveil.peer.engines.trust.graph import TrustGraph
from trustveil.peer.engines.trust.handshakes import Handshakes
from trustveil.peer.engines.trust.paths import PathFinder
from trustveil.peer.engines.trust.servicer import TrustServicer
from trustveil.peer.engines.trust.store import TrustListStore
from trustveil.peer.engines.trust.trustees import Trustees
from trustveil.recommend.answers import Provenance
from trustveil.recommend.rows.groups import Tie
from trustveil.recommend.rows.handshake import require_within_limit
from trustveil.recommend.rows.trust_lists import HandshakeResult
from trustveil.runtime.server import Server
from trustveil.transport.fan_out import FanOut
from trustveil.wire.v1 import trust_pb2 as pb

_HANDSHAKES_AT_ONCE = 2


class TrustEngine(RowEngine):
    def __init__(self, peer: Peer, server: Server) -> None:
        super().__init__(peer, peer.settings.trust)
        self._name = peer.node.name
        self._store = TrustListStore(peer)
        self._handshakes = Handshakes(peer, self.published_rows, self._store)
        self._paths = PathFinder(peer, self.published_rows)
        self._merged: tuple[object, TrustGraph] | None = None
        servicer = TrustServicer(peer, self.published_rows, self._handshakes, self._graph)
        server.add(pb.DESCRIPTOR.services_by_name["TrustService"], servicer)

    def train(self, progress: Progress) -> TrainReport:
        notes = self.peer.publisher.publish()
        if not self.peer.publisher.public_level:
            return TrainReport({"rows": 0}, Provenance(notes=notes))
        totals = self._trustees(len(self.peer.node.catalogue)).choices(np.zeros(0, np.int64))
        require_within_limit(totals.summary.users, self.peer.settings.trust)
        partners = [name for name in self._partners() if name not in totals.provenance.missing]
        outcome = self._shake_hands(partners, progress)
        for name in set(self._store.peers()).difference(self._partners()):
            self._store.drop(name)
        for name in outcome.refused:
            self._store.drop(name)
        pairs, mean_trust = self._handshakes.take_figures()
        figures = {
            "rows": len(self._graph().own),
            "peers": len(outcome.answers) - 1,
            "pairs_compared": pairs,
            "mean_trust": round(mean_trust, 4),
        }
        sources = [Provenance(totals.provenance.missing, notes), outcome.provenance(self._name)]
        return TrainReport(figures, Provenance.combine(sources))

    def neighbour_source(self, item_count: int) -> Trustees:
        trustees = self._trustees(item_count)
        if len(trustees.published.rows) and not trustees.graph.spans:
            raise NotReady(
                f"{self._name} has no trust lists for its present settings and levels",
                "train-trust",
            )
        return trustees

    def ties(self) -> dict[str, Tie]:
        """How much this peer's users trust each peer's; nothing before a training."""
        return self._graph().ties

    def _trustees(self, item_count: int) -> Trustees:
        published, _ = self.published_rows.at(self.peer.publisher.public_level, item_count)
        return Trustees(self.peer, self.published_rows, self._graph(), self._paths, published)

    def _partners(self) -> list[str]:
        """This peer and those it has granted a level, in an order that spreads the load."""
        names = sorted(self.published_rows.peers(), key=lambda name: name < self._name)
        return [name for name in names if self.published_rows.grants(name)]

    def _shake_hands(self, partners: list[str], progress: Progress) -> FanOut[None]:
        turns, finished = threading.Semaphore(_HANDSHAKES_AT_ONCE), count(1)
        too_many: list[LimitExceeded] = []

        def shake(name: str) -> None:
            with turns:
                try:
                    self._handshakes.shake(name)
                except LimitExceeded as refusal:
                    too_many.append(refusal)
                finally:
                    progress("handshakes", next(finished), len(partners))

        progress("handshakes", 0, len(partners))
        outcome = FanOut.of(partners, shake)
        if too_many:
            raise too_many[0]
        return outcome

    def _graph(self) -> TrustGraph:
        basis = (self._store.revision, self._store.terms, self._partners())
        merged = self._merged
        if merged is None or merged[0] != basis:
            with self.peer.database.snapshot():
                home = self._store.read(self._name)
                own = home.own.pseudonyms if home else np.zeros(0, np.uint64)
                met = self._stored_handshakes() if home else iter(())
                merged = self._merged = basis, TrustGraph.of(own, met, self.peer.settings.trust)
        return merged[1]

    def _stored_handshakes(self) -> Iterator[tuple[str, HandshakeResult]]:
        for name in self._partners():
            if lists := self._store.read(name):
                yield name, lists
