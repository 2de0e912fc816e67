"""What a peer answers other peers, and the admin, for engine `trust`."""

from collections.abc import Callable, Iterator

import numpy as np

from trustveil.arrays.rows import Rows
from trustveil.errors import InvalidInput, NotReady
from trustveil.network.roster import Role
from trustveil.peer.engines.base import Peer
from trustveil.peer.engines.rows.published import PublishedRows
from trustveil.peer.engines.trust.graph import TrustGraph
from trustveil.peer.engines.trust.handshakes import Handshakes
from trustveil.peer.engines.trust.paths import top_raters
from trustveil.peer.engines.trust.trustees import picks_in
from trustveil.recommend.rows.evidence import DisguisedMatrix
from trustveil.recommend.rows.trust import MOST_TOP_TRUSTEES
from trustveil.runtime.server import Call, allow
from trustveil.wire import evidence, streams
from trustveil.wire.arrays import ascending, bounded, pack, pack_rows, unpack, unpack_rows
from trustveil.wire.v1 import trust_pb2 as pb
from trustveil.wire.v1.evidence_pb2 import ItemPage

_LISTS_IN_A_MESSAGE = 512


class TrustServicer:
    def __init__(
        self,
        peer: Peer,
        published_rows: PublishedRows,
        handshakes: Handshakes,
        graph: Callable[[], TrustGraph],
    ) -> None:
        self._peer = peer
        self._published = published_rows
        self._handshakes = handshakes
        self._graph = graph

    @allow(Role.PEER)
    def Handshake(
        self, requests: Iterator[pb.HandshakeRequest], call: Call
    ) -> Iterator[pb.HandshakeResponse]:
        for step in self._handshakes.exchange(call.caller.name, (r.step for r in requests)):
            yield pb.HandshakeResponse(step=step)

    @allow(Role.PEER)
    def Consult(self, request: pb.ConsultRequest, call: Call) -> Iterator[pb.ConsultResponse]:
        level, ranking = (
            self._published.level_for(call.caller.name),
            evidence.is_ranking(request.topic),
        )
        trustees = ascending(unpack(request.trustees, np.uint64))
        picks = unpack_rows(request.trust, len(trustees))
        evidence.check_block(len(picks), request.item_count)
        bounded(picks.values, 0, 1)
        self._peer.publisher.publish_if_idle()
        published, matrix = self._published.at(level, request.item_count)
        parts = evidence.page_spans(picks_in(published, trustees, picks), request.item_count)
        pages = (_page(matrix, few, ranking) for few in parts)
        for summary, page in streams.headed(evidence.pack_summary(matrix.summary), pages):
            yield pb.ConsultResponse(summary=summary, page=page)

    @allow(Role.PEER)
    def ShareLists(
        self, request: pb.ShareListsRequest, call: Call
    ) -> Iterator[pb.ShareListsResponse]:
        self._published.level_for(call.caller.name)
        graph = self._graph()
        if request.edition == graph.edition:
            return
        for start in range(0, max(len(graph.own), 1), _LISTS_IN_A_MESSAGE):
            span = slice(start, start + _LISTS_IN_A_MESSAGE)
            lists = graph.trustees.take(span)
            yield pb.ShareListsResponse(
                edition=graph.edition,
                trusters=pack(graph.own[span], np.uint64),
                trustees=pack(graph.pseudonyms[lists.users] * (lists.weights > 0), np.uint64),
                trust=pack(lists.weights, np.float32),
            )

    @allow(Role.PEER)
    def NameTopTrustees(
        self, request: pb.NameTopTrusteesRequest, call: Call
    ) -> pb.NameTopTrusteesResponse:
        evidence.check_block(0, request.item_count)
        if not 0 < request.count <= MOST_TOP_TRUSTEES:
            raise InvalidInput(f"a TopTrustee list holds 1 to {MOST_TOP_TRUSTEES} users")
        raters = top_raters(self._published, call.caller.name, request)
        return pb.NameTopTrusteesResponse(raters=pack_rows(raters))

    @allow(Role.ADMIN)
    def ListTies(self, request: pb.ListTiesRequest, call: Call) -> pb.ListTiesResponse:
        graph = self._graph()
        if self._peer.publisher.public_level and not graph.spans:
            raise NotReady(f"{self._peer.node.name} has no trust lists yet", "train-trust")
        return pb.ListTiesResponse(ties={name: tie.strength for name, tie in graph.ties.items()})


def _page(matrix: DisguisedMatrix, picks: Rows, ranking: bool) -> ItemPage:
    if ranking:
        return evidence.pack_page(matrix.choices(picks)[None])
    planes = matrix.opinions(picks)
    return evidence.pack_page(planes[:2], planes[2])
