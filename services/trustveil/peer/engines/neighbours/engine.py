"""Engine `neighbours` keeps nothing but the peer's rows: every answer is worked out afresh."""

from typing import cast

from trustveil.common.progress import Progress
from trustveil.network.roster import Role
from trustveil.peer.engines.base import Peer, TrainReport
from trustveil.peer.engines.neighbours.groups import Groups
from trustveil.peer.engines.neighbours.member import MemberServicer
from trustveil.peer.engines.rows.engine import RowEngine
from trustveil.peer.engines.trust import TrustEngine
from trustveil.recommend.answers import Provenance
from trustveil.recommend.rows.groups import most_trusted_first
from trustveil.runtime.server import Server
from trustveil.transport.failover import Failover
from trustveil.wire.v1 import neighbours_pb2 as pb


class NeighboursEngine(RowEngine):
    def __init__(self, peer: Peer, server: Server) -> None:
        super().__init__(peer, peer.settings.neighbours)
        self._settings = peer.settings.neighbours
        self._failover = Failover()
        servicer = MemberServicer(peer, self.published_rows)
        server.add(pb.DESCRIPTOR.services_by_name["MemberService"], servicer)

    def train(self, progress: Progress) -> TrainReport:
        """Publish the rows that are due and, to know the most trusted groups, shake hands."""
        if self._settings.groups_asked:
            return self._trust().train(progress)
        notes = self.peer.publisher.publish()
        published, _ = self.published_rows.at(self.peer.publisher.public_level, self._item_count)
        figures = {"rows": len(published.rows), "cells": float(len(published.rows.items))}
        return TrainReport(figures, Provenance(notes=notes))

    def neighbour_source(self, item_count: int) -> Groups:
        node, asked = self.peer.node, self._settings.groups_asked
        order, notes = node.roster.groups, tuple[str, ...]()
        wanted = len(order)
        if 0 < asked < len(order):
            if ties := self._trust().ties():
                group_of = {m.name: m.group for m in node.roster.members(Role.PEER) if m.group}
                order, wanted = most_trusted_first(ties, group_of), asked
            elif self.peer.publisher.public_level:
                notes = (f"{node.name} asks every group until a training has ranked them",)
        published, _ = self.published_rows.at(self.peer.publisher.public_level, item_count)
        return Groups(
            node,
            self._settings,
            self._failover,
            published,
            self.published_rows.grants,
            order,
            wanted,
            notes,
        )

    def _trust(self) -> TrustEngine:
        """Only for `groups_asked`, which asks the groups that this peer's users trust most."""
        return cast(TrustEngine, self.peer.engines["trust"])

    @property
    def _item_count(self) -> int:
        return len(self.peer.node.catalogue)
