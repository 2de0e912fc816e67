"""The asking side: trust goes to the trustees' peers, and weighted sums for all items return."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from trustveil.arrays.lookup import positions
from trustveil.arrays.rows import Bools, Floats, Ints, Rows
from trustveil.peer.engines.base import Peer
from trustveil.peer.engines.rows.published import PublishedRows
from trustveil.peer.engines.trust.graph import TrustGraph
from trustveil.peer.engines.trust.paths import PathFinder
from trustveil.peer.sharing import Published
from trustveil.recommend.answers import Provenance
from trustveil.recommend.rows import propagation, trust
from trustveil.recommend.rows.evidence import DisguisedMatrix, ItemSummary
from trustveil.recommend.rows.recommender import Opinions, Reply
from trustveil.transport.fan_out import FanOut
from trustveil.wire import evidence, streams
from trustveil.wire.arrays import pack, pack_rows
from trustveil.wire.v1 import trust_pb2 as pb
from trustveil.wire.v1.evidence_pb2 import ItemPage, Topic
from trustveil.wire.v1.trust_pb2_grpc import TrustServiceStub

_CELLS_A_TRUSTEE = 8


def picks_in(published: Published, trustees: Ints, picks: Rows) -> Rows:
    """Picks among `trustees` as picks among a peer's rows, without any that it has retracted."""
    places = positions(published.pseudonyms, trustees)[picks.items]
    known = picks.where(places >= 0)
    return Rows.from_sizes(known.sizes, places[places >= 0], known.values, len(published.rows))


@dataclass(frozen=True)
class Trustees:
    peer: Peer
    published_rows: PublishedRows
    graph: TrustGraph
    paths: PathFinder
    published: Published
    """At the least trusted level."""

    def can_ask(self, slots: Ints) -> Bools:
        return self._numbers(slots) >= 0

    def costs(self, slots: Ints) -> Ints:
        settings = self.peer.settings.trust
        reachable = len(self.graph.pseudonyms) if settings.propagates else settings.trustees
        answers = self._item_count * len(self.published_rows.peers())
        return np.full(len(slots), max(answers, _CELLS_A_TRUSTEE * reachable))

    def opinions(self, slots: Ints, rows: Ints, items: Ints) -> Reply[Opinions]:
        shape = (2, len(slots), self._item_count)
        reply = self._consult(
            Topic.TOPIC_OPINIONS,
            self._consulted(slots),
            np.zeros((3, len(rows)), np.float32),
            at_home=lambda matrix, picks: matrix.opinions(picks)[:, rows, items],
            read=lambda pages: evidence.read_pairs(pages, shape, rows, items),
        )
        return reply.with_content(trust.referrals(reply.content))

    def choices(self, slots: Ints) -> Reply[Floats]:
        lists = self.graph.like_minded.take(self._numbers(slots))
        return self._consult(
            Topic.TOPIC_CHOICES,
            trust.like_minded(lists, len(self.graph.pseudonyms), self.peer.settings.trust),
            np.zeros((len(slots), self._item_count), np.float32),
            at_home=DisguisedMatrix.choices,
            read=lambda pages: evidence.read_shares(pages, len(slots), self._item_count),
        )

    @property
    def _item_count(self) -> int:
        return self.published.rows.item_count

    def _numbers(self, slots: Ints) -> Ints:
        """Each user's number in the graph; -1 without a row, or with one newer than the lists."""
        found = self.published.positions(slots)
        pseudonyms = np.append(self.published.pseudonyms, np.uint64(0))[found]
        return positions(self.graph.own, pseudonyms)

    def _consulted(self, slots: Ints) -> Rows:
        settings, askers = self.peer.settings.trust, self._numbers(slots)
        if not (settings.propagates and len(slots)):
            return self.graph.trustees.take(askers).picks(len(self.graph.pseudonyms))
        paths = self.paths.current(self.graph, self._item_count)
        rows = self.published.rows_of(slots)
        return propagation.widened(paths.lists, askers, rows, settings.hops, paths.top)

    def _consult(
        self,
        topic: "Topic.ValueType",
        picks: Rows,
        total: Floats,
        at_home: Callable[[DisguisedMatrix, Rows], Floats],
        read: Callable[[Iterator[ItemPage]], Floats],
    ) -> Reply[Floats]:
        """Add each peer's sums to `total`. One that has no trustees gives its summary alone."""
        own_name, adding = self.peer.node.name, threading.Lock()

        def ask(name: str) -> ItemSummary:
            trustees, there = self.graph.share_of(name, picks)
            if name == own_name:
                published, matrix = self.published_rows.at(
                    self.published_rows.level_for(name), self._item_count
                )
                summary, sums = (
                    matrix.summary,
                    at_home(matrix, picks_in(published, trustees, there)),
                )
            else:
                first, responses = streams.opened(self._call(name, topic, trustees, there))
                summary = evidence.unpack_summary(first.summary, self._item_count)
                sums = read(r.page for r in responses) if len(trustees) else np.zeros(1, np.float32)
                streams.finish(responses)
            with adding:
                np.add(total, sums, out=total)
            return summary

        outcome = FanOut.of(self.published_rows.peers(), ask)
        summary = ItemSummary.total(outcome.answers.values(), self._item_count)
        staleness = Provenance(notes=tuple(self._staleness_notes(outcome.answers)))
        return Reply(total, summary, Provenance.combine([outcome.provenance(own_name), staleness]))

    def _call(
        self, name: str, topic: "Topic.ValueType", trustees: Ints, picks: Rows
    ) -> Iterator[pb.ConsultResponse]:
        request = pb.ConsultRequest(
            topic=topic,
            item_count=self._item_count,
            trustees=pack(trustees, np.uint64),
            trust=pack_rows(picks if len(trustees) else Rows.empty(0, 0)),
        )
        stub = self.peer.node.channels.stub(name, TrustServiceStub)
        return stub.Consult(request, timeout=evidence.ANSWER_SECONDS)

    def _staleness_notes(self, summaries: dict[str, ItemSummary]) -> Iterator[str]:
        """What another training would put right."""
        name, cure = self.peer.node.name, "another training of engine trust mends that"
        if len(self.published.rows) > len(self.graph.own):
            yield f"some users of {name} have no trustees yet and get the general opinion; {cure}"
        unmet = [
            other
            for other, summary in summaries.items()
            if summary.users and other not in self.graph.spans and self.published_rows.grants(other)
        ]
        if unmet and len(self.graph.own):
            yield f"{name} has not shaken hands with {', '.join(unmet)}; {cure}"
