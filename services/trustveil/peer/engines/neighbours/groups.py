"""The asking side: disguised rows go to each group, and local recommendations return."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from trustveil.arrays.rows import Bools, Floats, Ints
from trustveil.network.roster import Role, elect
from trustveil.peer.sharing import Published
from trustveil.recommend.answers import GroupAnswer, Provenance
from trustveil.recommend.rows import neighbours
from trustveil.recommend.rows.evidence import ItemSummary
from trustveil.recommend.rows.neighbours import (
    MOST_NEAREST,
    Neighbourhood,
    NeighboursSettings,
    Search,
)
from trustveil.recommend.rows.recommender import Opinions, Reply
from trustveil.runtime.node import Node
from trustveil.transport.concurrency import fan_out
from trustveil.transport.failover import Failover
from trustveil.transport.fan_out import refusal_notes
from trustveil.transport.requests import current_request, new_request_id
from trustveil.wire import evidence, streams
from trustveil.wire.arrays import bounded, unpack, unpack_indices
from trustveil.wire.neighbours import NeighbourQuery
from trustveil.wire.v1 import neighbours_pb2 as pb
from trustveil.wire.v1.evidence_pb2 import ItemPage
from trustveil.wire.v1.neighbours_pb2_grpc import GroupServiceStub

Local = TypeVar("Local")
_CELLS_A_ROW_CELL = 8


@dataclass(frozen=True)
class _GroupReply(Generic[Local]):
    found: Neighbourhood
    local: Local
    summary: ItemSummary
    provenance: Provenance


@dataclass(frozen=True)
class Groups:
    node: Node
    settings: NeighboursSettings
    failover: Failover
    published: Published
    """At the least trusted level."""
    grants: Callable[[str], bool]
    order: list[str]
    """The groups, the most trusted first."""
    wanted: int
    """How many of them to hear."""
    notes: tuple[str, ...]

    def can_ask(self, slots: Ints) -> Bools:
        return self.published.positions(slots) >= 0

    def costs(self, slots: Ints) -> Ints:
        sizes = np.append(self.published.rows.sizes, 0)[self.published.positions(slots)]
        answer = self.published.rows.item_count * max(self.wanted, 1)
        costs: Ints = np.maximum(_CELLS_A_ROW_CELL * sizes, answer)
        return costs

    def opinions(self, slots: Ints, rows: Ints, items: Ints) -> Reply[Opinions]:
        def read(pages: Iterator[ItemPage]) -> Opinions:
            shape = (1, len(slots), self.published.rows.item_count)
            scores, support = evidence.read_pairs(pages, shape, rows, items)
            return Opinions(scores, support.astype(np.int32))

        reply = self._ask(slots, Search.for_opinions(self.settings), read)
        return reply.with_content(neighbours.global_opinions(reply.content, rows))

    def choices(self, slots: Ints) -> Reply[Floats]:
        shape = (len(slots), self.published.rows.item_count)
        search = Search.for_choices(self.settings, self.wanted)
        reply = self._ask(slots, search, lambda pages: evidence.read_shares(pages, *shape))
        return reply.with_content(neighbours.global_choices(reply.content, shape))

    def _ask(
        self, slots: Ints, search: Search, read: Callable[[Iterator[ItemPage]], Local]
    ) -> Reply[list[tuple[Neighbourhood, Local]]]:
        own = self.published.positions(slots)
        query = NeighbourQuery(
            self.published.rows.take(own), self.published.pseudonyms[own], search
        )

        request = current_request.get()

        def ask_group(group: str) -> tuple[_GroupReply[Local] | None, list[str]]:
            candidates = (member.name for member in self.node.roster.members(Role.SUPERPEER, group))
            order = elect(candidates, request.id if request else new_request_id())
            return self.failover.first_answer(order, lambda name: self._reply(name, query, read))

        replies: list[_GroupReply[Local]] = []
        sources, waiting = [Provenance(notes=self.notes)], self.order
        # A group that cannot be reached gives its turn to the next most trusted.
        while waiting and (count := self.wanted - len(replies)):
            outcomes, _ = fan_out(waiting[:count], ask_group)
            waiting = waiting[count:]
            for group, (reply, failed) in outcomes.items():
                sources.append(_failover_notes(group, failed, answered=reply is not None))
                replies += [reply] if reply else []
        return Reply(
            [(reply.found, reply.local) for reply in replies],
            ItemSummary.total((reply.summary for reply in replies), query.rows.item_count),
            Provenance.combine([*sources, *(reply.provenance for reply in replies)]),
        )

    def _reply(
        self, superpeer: str, query: NeighbourQuery, read: Callable[[Iterator[ItemPage]], Local]
    ) -> _GroupReply[Local]:
        group = self.node.roster.member(superpeer).group or ""
        members = {member.name for member in self.node.roster.members(Role.PEER, group)}
        granted = sorted(filter(self.grants, members))
        askers = len(query.rows)
        request = pb.AskGroupRequest(query=query.pack(), granted=granted)
        stub = self.node.channels.stub(superpeer, GroupServiceStub)
        first, responses = streams.opened(stub.AskGroup(request, timeout=evidence.ANSWER_SECONDS))
        heading = first.heading
        found = Neighbourhood(
            unpack_indices(heading.neighbours, MOST_NEAREST + 1, (askers,)),
            bounded(unpack(heading.similarities, np.float32, (askers,)), 0, 1),
        )
        summary = evidence.unpack_summary(heading.summary, query.rows.item_count)
        local = read(response.page for response in responses)
        streams.finish(responses)
        figures = (
            float(np.sum(each)) / max(askers, 1) for each in (found.sizes, found.similarities)
        )
        provenance = Provenance(
            tuple(sorted(members.intersection(heading.missing))),
            refusal_notes(sorted(members.intersection(heading.refused)), self.node.name),
            (GroupAnswer(group, superpeer, *figures),),
        )
        return _GroupReply(found, local, summary, provenance)


def _failover_notes(group: str, failed: list[str], answered: bool) -> Provenance:
    if not answered:
        return Provenance(tuple(failed), (f"no super-peer answered for group {group}",))
    return Provenance(notes=tuple(f"{name} did not answer; another took over" for name in failed))
