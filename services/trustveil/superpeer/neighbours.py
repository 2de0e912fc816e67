"""Mediates one group: members name candidates, and the asker gets only their aggregate."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from trustveil.arrays.rows import Rows
from trustveil.network.roster import Role
from trustveil.recommend.rows import neighbours
from trustveil.recommend.rows.evidence import DisguisedMatrix, ItemSummary
from trustveil.recommend.rows.neighbours import Neighbourhood
from trustveil.recommend.rows.shortlist import Shortlist
from trustveil.runtime.node import Node
from trustveil.runtime.server import Call, Server, allow
from trustveil.transport.fan_out import FanOut
from trustveil.wire import evidence, streams
from trustveil.wire.arrays import bounded, pack, unpack, unpack_indices
from trustveil.wire.neighbours import NeighbourQuery
from trustveil.wire.v1 import neighbours_pb2 as pb
from trustveil.wire.v1.evidence_pb2 import ItemPage
from trustveil.wire.v1.neighbours_pb2_grpc import MemberServiceStub


def mount(node: Node, server: Server) -> None:
    server.add(pb.DESCRIPTOR.services_by_name["GroupService"], GroupServicer(node))


@dataclass(frozen=True)
class _Candidates:
    """One member's candidates for each asker, and those candidates' rows."""

    summary: ItemSummary
    candidates: Shortlist
    rows: Rows


class GroupServicer:
    def __init__(self, node: Node) -> None:
        self._node = node

    @allow(Role.PEER)
    def AskGroup(self, request: pb.AskGroupRequest, call: Call) -> Iterator[pb.AskGroupResponse]:
        query, granted = NeighbourQuery.unpack(request.query), set(request.granted)
        roster, item_count = self._node.roster, query.rows.item_count
        members = roster.members(Role.PEER, roster.member(self._node.name).group)

        def ask(member: str) -> _Candidates:
            shown = query if member in granted else query.without_askers()
            return self._candidates_of(member, shown, call.caller.name)

        outcome = FanOut.of((member.name for member in members), ask)
        matrix, picks = _pooled(outcome.answers.values(), query)
        found = Neighbourhood.of(picks)
        summary = ItemSummary.total((o.summary for o in outcome.answers.values()), item_count)
        heading = pb.GroupHeading(
            summary=evidence.pack_summary(summary),
            neighbours=pack(found.sizes, np.int32),
            similarities=pack(found.similarities, np.float32),
            missing=outcome.missing,
            refused=outcome.refused,
        )
        pages = (_page(matrix, few, query) for few in evidence.page_spans(picks, item_count))
        for first, page in streams.headed(heading, pages):
            yield pb.AskGroupResponse(heading=first, page=page)

    def _candidates_of(self, member: str, query: NeighbourQuery, asker: str) -> _Candidates:
        request = pb.FindNearestRequest(query=query.pack(), asker=asker)
        stub = self._node.channels.stub(member, MemberServiceStub)
        first, responses = streams.opened(
            stub.FindNearest(request, timeout=evidence.ANSWER_SECONDS)
        )
        heading, item_count = first.heading, query.rows.item_count
        users = unpack_indices(
            heading.candidates, max(heading.row_count, 1), (len(query.rows), None)
        )
        weights = unpack(heading.similarities, np.float32, users.shape)
        bounded(weights, 0, 1 if heading.row_count else 0)
        bounded(np.array(heading.row_count), 0, users.size)
        rows = evidence.read_rows((r.rows for r in responses), heading.row_count, item_count)
        streams.finish(responses)
        summary = evidence.unpack_summary(heading.summary, item_count)
        return _Candidates(summary, Shortlist(users, weights), rows)


def _page(matrix: DisguisedMatrix, picks: Rows, query: NeighbourQuery) -> ItemPage:
    if query.search.for_ranking:
        return evidence.pack_page(neighbours.local_choices(matrix, picks)[None])
    scores, support = neighbours.local_opinions(matrix, picks)
    return evidence.pack_page(scores[None], support)


def _pooled(members: Iterable[_Candidates], query: NeighbourQuery) -> tuple[DisguisedMatrix, Rows]:
    """All candidates' rows, and each asker's K nearest among them."""
    rows, lists = [Rows.empty(0, query.rows.item_count)], [Shortlist.empty(len(query.rows))]
    before = 0
    for member in members:
        if len(member.rows):
            lists.append(Shortlist(member.candidates.users + before, member.candidates.weights))
            rows.append(member.rows)
            before += len(member.rows)
    picks = neighbours.group_picks(Shortlist.joined(lists), before, query.search)
    return DisguisedMatrix(Rows.stack(rows)), picks
