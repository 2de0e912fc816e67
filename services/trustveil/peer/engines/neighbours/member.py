"""A peer's answer to its super-peer."""

from collections.abc import Iterator

import numpy as np

from trustveil.arrays.lookup import positions
from trustveil.network.roster import Role
from trustveil.peer.engines.base import Peer
from trustveil.peer.engines.rows.published import PublishedRows
from trustveil.privacy.randomness import secure_generator
from trustveil.recommend.rows import neighbours
from trustveil.runtime.server import Call, allow
from trustveil.wire import evidence, streams
from trustveil.wire.arrays import pack
from trustveil.wire.neighbours import NeighbourQuery
from trustveil.wire.v1 import neighbours_pb2 as pb


class MemberServicer:
    def __init__(self, peer: Peer, published_rows: PublishedRows) -> None:
        self._peer = peer
        self._published = published_rows
        self._rng = secure_generator()

    @allow(Role.SUPERPEER)
    def FindNearest(
        self, request: pb.FindNearestRequest, call: Call
    ) -> Iterator[pb.FindNearestResponse]:
        query = NeighbourQuery.unpack(request.query)
        asker = self._peer.node.roster.member(request.asker).name
        level = self._published.public_level_for(asker)
        self._peer.publisher.publish_if_idle()
        published, matrix = self._published.at(level, query.rows.item_count)
        kept, matrix = neighbours.sample(matrix, query.search.keep_rate, self._rng)
        selves = positions(published.pseudonyms[kept], query.pseudonyms)
        found = neighbours.nearest(matrix, query.rows, selves, query.search)
        named, found = found.compacted(len(kept))
        heading = pb.MemberHeading(
            summary=evidence.pack_summary(matrix.summary),
            row_count=len(named),
            candidates=pack(found.users, np.int32),
            similarities=pack(found.weights, np.float32),
        )
        for first, page in streams.headed(heading, evidence.row_pages(matrix.rows.take(named))):
            yield pb.FindNearestResponse(heading=first, rows=page)
